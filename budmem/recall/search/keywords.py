"""Finding entries by their words: BM25 over the FTS5 index, and exact matches on top of it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

from budmem.entry import Entry, normalise
from budmem.recall.index import frequencies
from budmem.recall.index.frequencies import match_phrase, match_term
from budmem.recall.index.index import Index
from budmem.recall.search.query import Query, holds
from budmem.recall.search.scope import Scope
from budmem.text.terms import indexable, words

_MAX_TERMS = 48  # the rarest; the others of a long query cost time and decide nothing
# An entry's own words and cues count twice as much as its headings and tags.
_RANK = "bm25(words, 1.0, 0.5, 1.0)"
NEAR_PERIOD = 0.3  # entries this close to a date in the query get a search of their own

# Bonuses for exact matches, on the scale of scores by meaning, where 0.1 separates a good hit from
# a poor hit.
_NAME = 0.3
_PHRASE_WORD = 0.025
_PHRASE_MOST = 0.2
_VERBATIM = 0.03


@dataclass(frozen=True)
class Keywords:
    """What the index knows of a query. `rows` are the entries in scope that are worth scoring."""

    query: Query
    rows: list[int]
    holders: dict[str, set[int]]
    rarity: dict[str, float]
    bm25: dict[int, float]
    phrase_holders: set[int]
    phrase_worth: float
    name_worth: dict[str, float]
    size: int

    def coverage(self, row: int) -> float:
        """The share of the query's terms that an entry has, weighted by their rarity."""
        held = sum(self.rarity[term] for term, rows in self.holders.items() if row in rows)
        return held and held / sum(self.rarity.values())

    def strength(self, row: int) -> float:
        """BM25, scaled so that an entry of usual length with every term gets about 1 in any store.

        FTS5 gives no weight to a term in half of the entries, which in a small store is every term,
        and almost none to a match in a very long entry. So FTS5's score is used only for how
        densely the matched terms occur.
        """
        usual = sum(
            _fts5_rarity(len(rows), self.size) for rows in self.holders.values() if row in rows
        )
        density = self.bm25[row] / usual if usual and row in self.bm25 else 0.5
        return self.coverage(row) * (1 + density) / 2

    def exact(self, row: int, entry: Entry) -> float:
        """The worth of having the query's names as they are spelt, and its words in their order."""
        whole = row in self.phrase_holders
        if not whole and not self.name_worth:
            return 0.0
        text = normalise(" ".join((entry.wording, *entry.links, *entry.tags, *entry.when)))
        names = sum(worth for name, worth in self.name_worth.items() if holds(text, name))
        phrase = self.phrase_worth if whole else 0.0
        if whole and holds(text, normalise(self.query.text)):
            phrase += _VERBATIM
        return min(names, _NAME) + phrase


def look_up(scope: Scope, query: Query, limit: int) -> Keywords:
    index, size = scope.index, scope.index.count()
    if not query.terms:
        rows = _spelt_like(scope, query.text, limit)
        return Keywords(query, rows, {}, {}, {}, set(rows), _PHRASE_MOST, {}, size)
    holders = {term: _holders(index, match_term(term)) for term in _rarest(index, query.terms)}
    rarity = {term: frequencies.rarity(len(rows), size) for term, rows in holders.items()}
    any_term = " OR ".join(match_term(term) for term, rows in holders.items() if rows)
    bm25 = best_rows(scope, any_term, limit)
    if query.period:
        bm25 |= best_rows(scope.around(query.period, NEAR_PERIOD), any_term, limit)
    phrase = match_phrase(query.text)
    phrase_holders = _holders(index, phrase)
    rows = list(bm25)
    if phrase_holders - bm25.keys() and " " in phrase:
        rows += best_rows(scope, phrase, limit)
    name_worth = {}
    for name in query.names:
        if count := frequencies.count(index, match_phrase(name)):
            rows += _best_in_scope(scope, match_phrase(name), limit, spelling=indexable(name))
            share = min(1, len(words(name)) / len(query.terms))
            name_worth[normalise(name)] = (
                _NAME
                * math.sqrt(share)
                * frequencies.rarity(count, size)
                / frequencies.rarity(1, size)
            )
    phrase_worth = min(_PHRASE_MOST, _PHRASE_WORD * (phrase.count(" ") + 1))
    return Keywords(
        query,
        list(dict.fromkeys(rows)),
        holders,
        rarity,
        bm25,
        phrase_holders,
        phrase_worth,
        name_worth,
        size,
    )


def _fts5_rarity(count: int, size: int) -> float:
    return max(1e-6, math.log((max(size - count, 0) + 0.5) / (count + 0.5)))


def _rarest(index: Index, terms: Sequence[str]) -> Sequence[str]:
    if len(terms) <= _MAX_TERMS:
        return terms
    counts = {term: frequencies.count(index, match_term(term)) or math.inf for term in terms}
    return sorted(terms, key=counts.__getitem__)[:_MAX_TERMS]


def _holders(index: Index, match: str) -> set[int]:
    found = index.db.execute(
        "SELECT json_group_array(rowid) FROM words WHERE words MATCH ?", (match,)
    )
    return set(json.loads(found.fetchone()[0]))


def best_rows(scope: Scope, match: str, limit: int) -> dict[int, float]:
    """The rows in scope that best match some FTS5 syntax, with their BM25 scores."""
    if not match:
        return {}
    # Most searches exclude few entries, and looking each match up to see would take as long as
    # scoring it.
    query = f"SELECT rowid, -{_RANK} FROM words WHERE words MATCH ? ORDER BY 2 DESC LIMIT ?"
    best = scope.index.db.execute(query, (match, 2 * limit)).fetchall()
    allowed = scope.among(row for row, _ in best)
    if len(best) < 2 * limit or len(allowed) >= limit:
        return dict([(row, score) for row, score in best if row in allowed][:limit])
    return _best_in_scope(scope, match, limit)


def _best_in_scope(scope: Scope, match: str, limit: int, spelling: str = "") -> dict[int, float]:
    """Like `best_rows`, but filtering before ranking. Rows that contain `spelling` come first."""
    query = f"""
        SELECT row, -{_RANK} FROM words
        CROSS JOIN (SELECT row FROM entries WHERE {scope.condition}) ON row = words.rowid
        WHERE words MATCH ? ORDER BY ? != '' AND instr(body, ?) DESC, 2 DESC LIMIT ?
    """
    return dict(
        scope.index.db.execute(query, (*scope.parameters, match, spelling, spelling, limit))
    )


def _spelt_like(scope: Scope, text: str, limit: int) -> list[int]:
    """Rows that contain a text of nothing but symbols, which the index does not hold."""
    if not text:
        return []
    query = f"""
        SELECT row FROM entries WHERE instr(json_extract(data, '$.text'), ?) AND {scope.condition}
        ORDER BY length(data) LIMIT ?
    """
    return scope.index.column(query, text, *scope.parameters, limit)
