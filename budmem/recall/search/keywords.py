"""Find entries by their words: BM25, and exact matches on top of it. Also the order of hits."""

import math
import re
from collections.abc import Iterable

from budmem.config import is_curated
from budmem.entry import DEFAULT_IMPORTANCE, Entry, Hit, normalise
from budmem.recall.index import word_index
from budmem.recall.index.word_index import Selection, phrase
from budmem.recall.search.parse_query import Query
from budmem.text.terms import indexable, words

# Only this many of a query's rarest terms are searched for. More would cost time without changing
# the ranking.
_MAX_TERMS = 48
# If a query names a date, a second search covers only the entries from around that date, so that
# better keyword matches from other days cannot crowd them out. An entry is in that search if its
# `Period.closeness`, from 0 (far from the date) to 1 (on it), is at least this.
_NEAR_PERIOD = 0.3

# Score bonuses for an entry that contains the query's exact identifier or phrase. They are on the
# scale of the embedding model's scores, where a good hit and a poor hit differ by about 0.1.
_NAME, _PHRASE_WORD, _PHRASE_MOST, _VERBATIM = 0.3, 0.025, 0.2, 0.03
_IMPORTANCE_STEP, _CURATED = 0.01, 0.002  # bonuses so small that they only break near ties

# A match must reach a minimum score to count as relevant. That threshold is given for stores with
# these numbers of entries, and `for_size` interpolates between them. A smaller store has fewer
# chance matches, so its threshold can be lower.
_SIZES = (1, 30, 150, 1000)


class Keywords:
    """The keyword index's matches for a query. `rows` are the candidate entries worth scoring."""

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
        # Fetch the best matches among all the selected entries. If the query names a date, also
        # fetch the best among the entries near that date, so that the others cannot crowd them out.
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
        # The query is only symbols, which FTS5 does not index, so search for it as a substring.
        if not terms and query.text:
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
        """Return the query terms that the entry in `row` contains."""
        return [term for term, rows in self.holders.items() if row in rows]

    def coverage(self, row: int) -> float:
        """Return the share of the query's terms that an entry contains, weighted by rarity."""
        held = sum(self.rarity[term] for term in self.held_by(row))
        return held and held / sum(self.rarity.values())

    def strength(self, row: int) -> float:
        """Return a BM25 score, scaled to about 1 for an average-length entry with every query term.

        The score of SQLite's full-text index (FTS5) is unreliable by itself. It gives no weight to
        a term that half of the entries contain, and in a small store that is every term. It also
        gives almost no weight to a match in a very long entry. So the result is based on
        `coverage`, and FTS5's score only measures how densely the matched terms occur.
        """
        counts = (len(self.holders[term]) for term in self.held_by(row))
        usual = sum(max(1e-6, math.log((self.size - n + 0.5) / (n + 0.5))) for n in counts)
        density = self._bm25[row] / usual if usual and row in self._bm25 else 0.5
        return self.coverage(row) * (1 + density) / 2

    def exact(self, row: int, entry: Entry) -> float:
        """Return an entry's score bonus for exact matches with the query.

        The entry earns a bonus for each of the query's identifiers that it contains, such as
        `MAX_RETRIES`. It earns another if it contains the whole query as a phrase.
        """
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
    """Whether a text contains `name` as a whole identifier, and not just inside a longer one."""
    before = "(?<![a-z0-9_])" if name[:1].isalnum() else ""
    after = "(?![a-z0-9_])" if name[-1:].isalnum() else ""
    return name in text and bool(re.search(before + re.escape(name) + after, text))


def hit(entry: Entry, **parts: float) -> Hit:
    """Return a hit scored as the sum of `parts`, plus bonuses for importance and for MEMORY.md."""
    merits = {
        "importance": _IMPORTANCE_STEP * (entry.importance - DEFAULT_IMPORTANCE),
        "curated": _CURATED if is_curated(entry.path) else 0.0,
    }
    parts = merits | parts
    return Hit(entry, round(sum(parts.values()), 6), {k: v for k, v in parts.items() if v})


def best_first(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=standing, reverse=True)


def standing(hit: Hit) -> tuple[object, ...]:
    """Return a hit's sort key, in which greater is better.

    Hits are ordered by score. Ties go to entries that are not superseded, then to entries in
    MEMORY.md, then to the newest.
    """
    entry = hit.entry
    age = entry.date or "", entry.time or "", entry.path, -entry.line
    return hit.score, not entry.superseded, is_curated(entry.path), age


def for_size(levels: tuple[float, ...], size: int) -> float:
    """Return the score that a match needs to count as relevant in a store of `size` entries.

    `levels` has that score for each store size in `_SIZES`. For a size in between, the score is
    interpolated by the logarithm of the size.
    """
    step = sum(size > each for each in _SIZES[1:-1])
    share = math.log(max(size, 1) / _SIZES[step], _SIZES[step + 1] / _SIZES[step])
    return levels[step] + min(1, share) * (levels[step + 1] - levels[step])
