"""Search, in each of its modes. Nothing here imports numpy until a mode needs the model."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from budmem.entry import Hit
from budmem.recall.corpus import Corpus
from budmem.recall.index.filters import Filters
from budmem.recall.index.word_index import Selection
from budmem.recall.search.keywords import Keywords, best_first, for_size, hit, standing
from budmem.recall.search.parse_query import Query, corrected, read_query

if TYPE_CHECKING:
    from budmem.recall.meaning import Meaning
    from budmem.recall.search.hybrid import Scored

_CANDIDATES = 50
_RRF_K = 60

# Each hit has an `evidence` score, which measures whether the hit is relevant to the query at all.
# If no hit reaches this threshold, all the hits are marked as weak. The threshold depends on the
# store's size: the four values are for 1, 30, 150 and 1,000 entries. In a store of 150 entries or
# more, nine in ten off-topic queries fall below it. The cost is that some relevant queries fall
# below it too, if their words are far from the entry's.
_CONVINCING = (0.67, 0.83, 1.015, 1.015)
# A query returns no hits at all if its best relevance score (`evidence`) is below both this value
# and the `_CONVINCING` threshold. Such a query is taken to be off-topic.
_OFF_TOPIC = 0.94
_WEAK_HITS = 5

# A hit is dropped if it scores more than `_TRAILING` below the best hit, and also contains less
# than `_TRAILING_COVERAGE` of the query's terms.
_TRAILING, _TRAILING_COVERAGE = 0.2, 0.25


def search(
    corpus: Corpus, query: str, *, mode: str = "hybrid", filters: Filters, limit: int | None
) -> list[Hit]:
    """Return the best entries that pass the filters, best first. With no `limit`, return all.

    Scores from different stores are comparable, as long as the mode is the same.
    """
    selection, asked = Selection.of(corpus.index, filters), read_query(query)
    size = corpus.index.count()
    if not size:
        return []
    wanted = max(limit or size, _CANDIDATES)
    if mode == "keyword" or not asked.terms or asked.is_only_a_date:
        return best_first(_by_keywords(selection, asked, wanted).values())[:limit]
    meaning = corpus.meaning
    if not (meaning and asked.suits(meaning.model)):
        found = _by_keywords(selection, asked, wanted) or _by_keywords(
            selection, read_query(corrected(corpus.index, query, lambda _: False)), wanted
        )
        return best_first(found.values())[:limit]
    from budmem.recall.search import hybrid

    encode = meaning.model.encode
    asked = read_query(corrected(corpus.index, query, lambda word: len(encode(word)) == 1))
    meaning.catch_up()
    scored = hybrid.score(meaning, selection, asked, limit)
    needed = for_size(_CONVINCING, size)
    # `evidence` measures how relevant the best hit is, and decides below whether the query is
    # off-topic. An entry that contains every term of the query always counts as relevant enough.
    evidence = max(
        (needed if each.coverage > 0.999 else each.evidence for each in scored), default=0
    )
    if evidence < min(needed, _OFF_TOPIC):
        return []
    hits = best_first(
        _fused(meaning, selection, asked, wanted) if mode == "rrf" else _near_best(scored)
    )
    if evidence < needed:
        hits = [replace(each, weak=True) for each in hits[:_WEAK_HITS]]
    return hits[:limit]


def _by_keywords(selection: Selection, query: Query, wanted: int) -> dict[int, Hit]:
    """Return the keyword hits, keyed by index row.

    A query that is only a date returns the entries dated then, and those that mention the date.
    """
    found = Keywords(selection, query, wanted)
    rows = found.rows
    if (period := query.period) and query.is_only_a_date:
        on_those_days = selection.on_days(lambda day: period.closeness(day) == 1)
        rows = {*on_those_days.rows(limit=wanted), *rows & found.phrase_holders}
    return {
        # Scores in this keyword search span twice the range that they do in a search with the
        # embedding model. So double the bonus for an exact match, to give it the same weight in
        # both kinds of search.
        row: hit(
            entry,
            keywords=found.strength(row),
            exact=2 * found.exact(row, entry),
            date=query.date_worth(entry.date),
        )
        for row, entry in selection.index.load(rows).items()
    }


def _near_best(scored: "list[Scored]") -> Iterable[Hit]:
    floor = max(each.hit.score - each.hit.parts.get("exact", 0) for each in scored) - _TRAILING
    return (
        each.hit
        for each in scored
        if each.hit.score >= floor or each.coverage >= _TRAILING_COVERAGE
    )


def _fused(meaning: "Meaning", selection: Selection, query: Query, wanted: int) -> Iterable[Hit]:
    """Yield hits scored by reciprocal rank fusion of the keyword and the cosine rankings.

    Each score is then scaled by the entry's importance.
    """
    hits = _by_keywords(selection, query, wanted)
    (closeness,) = meaning.closeness([meaning.embed(query.text, True).pooled], centred=False)
    rankings = {
        "keywords": sorted(hits, key=lambda row: standing(hits[row]), reverse=True),
        "vectors": list(selection.first(closeness.ranked(), wanted)),
    }
    shares = {
        name: {row: 1 / rank for rank, row in enumerate(rows, _RRF_K + 1)}
        for name, rows in rankings.items()
    }
    for row, entry in selection.index.load({*hits, *rankings["vectors"]}).items():
        parts = {name: share.get(row, 0) for name, share in shares.items()}
        importance = sum(parts.values()) * (0.1 * entry.importance - 0.2)
        yield hit(entry, **parts, importance=importance, curated=0)
