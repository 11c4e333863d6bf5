"""Find entries by their words: BM25, and exact matches on top of it. Also the order of hits."""

import math
import re
from collections.abc import Iterable

from budmem.config import is_curated
from budmem.entry import DEFAULT_IMPORTANCE, Entry, Hit, normalise
from budmem.recall.index import word_index
from budmem.recall.index.word_index import Selection, phrase
from budmem.recall.search.query import Query
from budmem.text.terms import indexable, words

_MAX_TERMS = 48  # the rarest; the others of a long query cost time and decide nothing
_NEAR_PERIOD = 0.3  # entries this close to a date in the query get a search of their own

# Bonuses for exact matches, on the scale of scores by meaning, where 0.1 separates a good hit from
# a poor hit.
_NAME, _PHRASE_WORD, _PHRASE_MOST, _VERBATIM = 0.3, 0.025, 0.2, 0.03
_IMPORTANCE_STEP, _CURATED = 0.01, 0.002  # these only settle near ties

# A smaller store has fewer chance matches, so a threshold has a level for each of these sizes.
_SIZES = (1, 30, 150, 1000)


class Keywords:
    """What the index knows of a query. `rows` are the selected entries that are worth scoring."""

    def __init__(self, selection: Selection, query: Query, limit: int) -> None:
        index, terms = selection.index, list(query.terms)
        self.query, self.size = query, index.count()
        if len(terms) > _MAX_TERMS:
            terms.sort(key=lambda term: word_index.frequency(index, term) or math.inf)
        self.holders = {
            term: word_index.holders(index, phrase(term)) for term in terms[:_MAX_TERMS]
        }
        self.rarity = {
            term: word_index.rarity(len(rows), self.size) for term, rows in self.holders.items()
        }
        # Each of these gets candidates of its own.
        self.selections = [selection]
        if period := query.period:
            near = selection.on_days(lambda day: period.closeness(day) >= _NEAR_PERIOD)
            self.selections.append(near)
        self._bm25: dict[int, float] = {}
        for each in self.selections:
            self._bm25 |= each.best(map(phrase, self.holders), limit)
        self.rows = set(self._bm25)
        self._phrase_worth = min(_PHRASE_MOST, _PHRASE_WORD * len(words(query.text)))
        self.phrase_holders = word_index.holders(index, phrase(query.text))
        if not terms and query.text:  # the full-text index holds no symbols
            holding = selection.narrowed("instr(json_extract(data, '$.text'), ?)", query.text)
            self.rows = self.phrase_holders = set(holding.rows("ORDER BY length(data)", limit))
            self._phrase_worth = _PHRASE_MOST
        elif self.phrase_holders - self.rows:
            self.rows.update(selection.best([phrase(query.text)], limit))
        self._name_worth = {}
        for name in query.names:
            if count := word_index.frequency(index, name):
                self.rows.update(selection.best([phrase(name)], limit, indexable(name)))
                share = math.sqrt(min(1, len(words(name)) / len(terms)))
                rarity = word_index.relative_rarity(count, self.size)
                self._name_worth[normalise(name)] = _NAME * share * rarity

    def held_by(self, row: int) -> list[str]:
        """The query's terms that an entry has."""
        return [term for term, rows in self.holders.items() if row in rows]

    def coverage(self, row: int) -> float:
        """The share of the query's terms that an entry has, weighted by their rarity."""
        held = sum(self.rarity[term] for term in self.held_by(row))
        return held and held / sum(self.rarity.values())

    def strength(self, row: int) -> float:
        """BM25, scaled so that an entry of usual length with every term gets about 1 in any store.

        FTS5 gives no weight to a term in half of the entries, which in a small store is every term,
        and almost none to a match in a very long entry. So FTS5's score is used only for how
        densely the matched terms occur.
        """
        counts = (len(self.holders[term]) for term in self.held_by(row))
        usual = sum(max(1e-6, math.log((self.size - n + 0.5) / (n + 0.5))) for n in counts)
        density = self._bm25[row] / usual if usual and row in self._bm25 else 0.5
        return self.coverage(row) * (1 + density) / 2

    def exact(self, row: int, entry: Entry) -> float:
        """The worth of having the query's names as they are spelt, and its words in their order."""
        if row not in self.phrase_holders and not self._name_worth:
            return 0.0
        text = normalise(" ".join((entry.wording, *entry.links, *entry.tags, *entry.when)))
        worth = min(_NAME, sum(each for name, each in self._name_worth.items() if _has(text, name)))
        if row in self.phrase_holders:
            worth += self._phrase_worth + (
                _VERBATIM if _has(text, normalise(self.query.text)) else 0
            )
        return worth


def _has(text: str, name: str) -> bool:
    """Whether a text has a name, and not only as part of a longer name."""
    before = "(?<![a-z0-9_])" if name[:1].isalnum() else ""
    after = "(?![a-z0-9_])" if name[-1:].isalnum() else ""
    return name in text and bool(re.search(before + re.escape(name) + after, text))


def hit(entry: Entry, **parts: float) -> Hit:
    """A hit whose score is the sum of these parts and of the entry's own merits."""
    merits = {
        "importance": _IMPORTANCE_STEP * (entry.importance - DEFAULT_IMPORTANCE),
        "curated": _CURATED if is_curated(entry.path) else 0.0,
    }
    parts = merits | parts
    return Hit(entry, round(sum(parts.values()), 6), {k: v for k, v in parts.items() if v})


def best_first(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=standing, reverse=True)


def standing(hit: Hit) -> tuple[object, ...]:
    """Among equal scores, current entries lead, then curated ones, then the newest."""
    entry = hit.entry
    age = entry.date or "", entry.time or "", entry.path, -entry.line
    return hit.score, not entry.superseded, is_curated(entry.path), age


def for_size(levels: tuple[float, ...], size: int) -> float:
    """Interpolate a threshold's levels for a store's size, on a logarithmic scale."""
    step = sum(size > each for each in _SIZES[1:-1])
    share = math.log(max(size, 1) / _SIZES[step], _SIZES[step + 1] / _SIZES[step])
    return levels[step] + min(1, share) * (levels[step + 1] - levels[step])
