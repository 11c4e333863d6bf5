"""Search, in each of its modes. Nothing here imports numpy until a mode needs the model."""

from typing import TYPE_CHECKING

from budmem.entry import Entry, Hit
from budmem.recall.corpus import Corpus
from budmem.recall.index.filters import Filters
from budmem.recall.search import keywords, ranking
from budmem.recall.search.query import Query, read_query
from budmem.recall.search.scope import Scope

if TYPE_CHECKING:
    from budmem.recall.embedding.meaning import Meaning
    from budmem.recall.search.hybrid import Scored

_CANDIDATES = 50
_RRF_K = 60

# The evidence that the best hit needs, for each size of store. Up to 30 entries, it rejects 19 in
# 20 queries from an unrelated field. From 150, it rejects nine in ten on a subject that the store
# lacks. It stops rising there, since a paraphrase scores no higher in a larger store.
_ON_TOPIC = (0.67, 0.83, 1.015, 1.015)

# A hit is dropped if it is this far behind the best and has less than this share of the query's
# words.
_TRAILING, _TRAILING_COVERAGE = 0.2, 0.25


def search(
    corpus: Corpus, query: str, *, mode: str = "hybrid", filters: Filters, limit: int
) -> list[Hit]:
    """The best entries that pass the filters, best first.

    Scores of one mode can be compared between stores.
    """
    scope, asked = Scope(corpus.index, *corpus.index.where(filters)), read_query(query)
    if not corpus.index.count():
        return []
    if asked.is_only_a_date:
        return _by_date(scope, asked, limit)
    if mode == "keyword" or not asked.terms:
        return _by_keywords(scope, asked, limit)
    meaning = corpus.meaning
    if meaning is None or not can_read(meaning, asked):
        return _by_keywords(scope, asked, limit) or _by_keywords(
            scope, _corrected(corpus, asked, None), limit
        )
    asked = _corrected(corpus, asked, meaning)
    from budmem.recall.search import hybrid

    meaning.catch_up()
    scored = hybrid.score(meaning, scope, asked, limit)
    hits = _on_topic(list(scored.values()), corpus.index.count())
    return _fused(meaning, scope, asked, limit) if hits and mode == "rrf" else hits[:limit]


def _by_keywords(scope: Scope, query: Query, limit: int) -> list[Hit]:
    found = keywords.look_up(scope, query, max(limit, _CANDIDATES))
    return _keyword_hits(scope, found, found.rows)[:limit]


def _keyword_hits(scope: Scope, found: keywords.Keywords, rows: list[int]) -> list[Hit]:
    return ranking.best_first(
        _keyword_hit(found, row, entry) for row, entry in scope.index.load(rows).items()
    )


def _keyword_hit(found: keywords.Keywords, row: int, entry: Entry) -> Hit:
    # Keyword scores spread over twice the range of those by meaning.
    parts = {"keywords": found.strength(row), "exact": 2 * found.exact(row, entry)}
    return ranking.hit(entry, parts | ranking.boosts(entry, found.query))


def _by_date(scope: Scope, query: Query, limit: int) -> list[Hit]:
    """The entries of the days that a query names, and those that mention them."""
    assert query.period
    found = keywords.look_up(scope, query, max(limit, _CANDIDATES))
    rows = scope.around(query.period, 1.0).newest(limit)
    rows += [row for row in found.rows if row in found.phrase_holders]
    return _keyword_hits(scope, found, rows)[:limit]


def _on_topic(scored: "list[Scored]", size: int) -> list[Hit]:
    """The hits worth showing: none, unless an entry has every query word or enough evidence."""
    needed = ranking.for_size(_ON_TOPIC, size)
    if not any(item.evidence >= needed or item.coverage > 0.999 for item in scored):
        return []
    floor = max(item.hit.score - item.hit.parts.get("exact", 0) for item in scored) - _TRAILING
    kept = (
        item for item in scored if item.hit.score >= floor or item.coverage >= _TRAILING_COVERAGE
    )
    return ranking.best_first(item.hit for item in kept)


def _fused(meaning: "Meaning", scope: Scope, query: Query, limit: int) -> list[Hit]:
    """Fuse the rankings by keywords and by cosine (reciprocal rank), scaled by importance."""
    from budmem.recall.search import hybrid

    wanted = max(limit, _CANDIDATES)
    found = keywords.look_up(scope, query, wanted)
    rows, cosines = meaning.cosines(meaning.embed(query.text).pooled[None], centred=False)
    by_vectors = hybrid.closest(scope, rows, cosines[0], wanted)
    entries = scope.index.load({*found.rows, *by_vectors})
    hits = {row: _keyword_hit(found, row, entries[row]) for row in found.rows if row in entries}
    by_keywords = sorted(hits, key=lambda row: ranking.standing(hits[row]), reverse=True)
    parts: dict[int, dict[str, float]] = {row: {} for row in entries}
    for name, ranked in (("keywords", by_keywords), ("vectors", by_vectors)):
        for rank, row in enumerate((row for row in ranked if row in entries), 1):
            parts[row][name] = 1 / (_RRF_K + rank)
    for row, entry in entries.items():
        parts[row]["importance"] = sum(parts[row].values()) * (0.8 + 0.1 * entry.importance - 1)
    return ranking.best_first(ranking.hit(entries[row], parts[row]) for row in entries)[:limit]


def can_read(meaning: "Meaning", query: Query) -> bool:
    """Whether the model can read a query. An English model finds all non-Latin texts alike."""
    foreign = sum(not term.isascii() for term in query.terms)
    return meaning.model.multilingual or 3 * foreign < len(query.terms)


def _corrected(corpus: Corpus, query: Query, meaning: "Meaning | None") -> Query:
    from budmem.recall.search import typos

    text = typos.corrected(
        corpus.index, query.text, lambda word: bool(meaning and len(meaning.model.split(word)) == 1)
    )
    return query if text == query.text else read_query(text)
