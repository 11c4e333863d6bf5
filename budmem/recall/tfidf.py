"""TF-IDF from the index's term counts.

The cosine equals scikit-learn's, without the second that importing scikit-learn takes.
"""

import heapq
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate, combinations

from budmem.entry import Entry, fingerprint
from budmem.recall.corpus import Corpus
from budmem.text import terms

# Bounds on the search for candidates, which keep its cost the same in a store of any size.
_MAX_TERMS = 16
_ENOUGH_SEEDS = 150
_SHORTLIST = 32


@dataclass(frozen=True, eq=False)
class Bag:
    """A text's terms: `tokens` are all of them, and `counts` leaves out the stop words."""

    tokens: frozenset[str]
    counts: Counter[str]


def analyze(text: str) -> list[str]:
    """The terms that TF-IDF counts. Give this to scikit-learn as its `analyzer`."""
    stop = _stop_terms()
    return [term for term in terms.stems(text) if term not in stop]


@lru_cache(maxsize=16_384)
def bag(text: str) -> Bag:
    stems, stop = terms.stems(text), _stop_terms()
    return Bag(frozenset(stems), Counter(term for term in stems if term not in stop))


def jaccard(first: Bag, second: Bag) -> float:
    shared = len(first.tokens & second.tokens)
    return shared / (len(first.tokens) + len(second.tokens) - shared) if shared else 0.0


class Counts:
    """Which entries hold which terms. Entries that are not written yet have negative rows."""

    def __init__(self, corpus: Corpus) -> None:
        self._db = corpus.index.db
        self._db.execute(
            "CREATE VIRTUAL TABLE IF NOT EXISTS temp.term_counts USING fts5vocab(main, words, col)"
        )
        self._db.execute(
            "CREATE VIRTUAL TABLE IF NOT EXISTS temp.term_rows USING fts5vocab(main, "
            "words, instance)"
        )
        self._stored = corpus.index.count()
        self._frequencies: dict[str, int] = {}
        self._rows: dict[str, frozenset[int]] = {}
        self._lengths: dict[int, int | None] = {}
        self.pending: list[Entry] = []
        self.pending_by_fingerprint: dict[str, Entry] = {}
        self._pending_rows: defaultdict[str, set[int]] = defaultdict(set)

    def expect(self, pending: Sequence[Entry]) -> None:
        """Count entries that are about to be written. Only the new end of a list is read."""
        if list(pending[: len(self.pending)]) != self.pending:
            self.pending, self.pending_by_fingerprint, self._pending_rows = [], {}, defaultdict(set)
        for entry in pending[len(self.pending) :]:
            row = ~len(self.pending)
            self.pending.append(entry)
            self._lengths[row] = None if entry.superseded else len(entry.wording)
            if not entry.superseded:
                self.pending_by_fingerprint.setdefault(fingerprint(entry.text), entry)
            for term in bag(entry.wording).tokens:
                self._pending_rows[term].add(row)

    def frequency(self, term: str) -> int:
        """How many entries hold a term."""
        if term not in self._frequencies:
            found = self._db.execute(
                "SELECT doc FROM term_counts WHERE term = ? AND col = 'body'", (term,)
            ).fetchone()
            self._frequencies[term] = found[0] if found else 0
        return self._frequencies[term] + len(self._pending_rows.get(term, ()))

    def vector(self, text: Bag, new: Bag | None = None) -> dict[str, float]:
        """A text's unit vector. `new` is an unsaved text that also counts in the frequencies."""
        size, extra = self._stored + len(self.pending), Counter[str]()
        if new:
            size, extra = size + 1, new.counts
        weights = {
            term: count * (1 + math.log((1 + size) / (1 + self.frequency(term) + (term in extra))))
            for term, count in text.counts.items()
        }
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}

    def candidates(self, wanted: Iterable[str], length: int, limit: int) -> list[int]:
        """Rows that share the most weight with the terms of a text of `length` characters."""
        known = heapq.nsmallest(
            _MAX_TERMS, ((count, term) for term in wanted if (count := self.frequency(term)))
        )
        seeds = self._seeds(known)
        shared: defaultdict[int, float] = defaultdict(float)
        for count, term in known:
            weight = (1 + math.log((self._stored + len(self.pending)) / count)) ** 2
            for row in self._holding(term, seeds):
                shared[row] += weight
        best = sorted(shared, key=shared.__getitem__, reverse=True)[:_SHORTLIST]
        self._measure(best)
        fit = {
            row: shared[row] / math.sqrt(max(size, length))
            for row in best
            if (size := self._lengths[row])
        }
        return sorted(fit, key=fit.__getitem__, reverse=True)[:limit]

    def _seeds(self, known: list[tuple[int, str]]) -> set[int]:
        """The entries that hold one of the rarest terms, or two of the next three."""
        rare = sum(total <= _ENOUGH_SEEDS for total in accumulate(count for count, _ in known))
        seeds = set[int]().union(*(self._holding(term) for _, term in known[:rare]))
        common = [term for _, term in known[rare : rare + 3]]
        for first, second in combinations(common, 2):
            seeds |= self._holding(second, self._holding(first))
        return seeds or (self._holding(common[0]) if common else seeds)

    def _holding(self, term: str, among: set[int] | None = None) -> set[int]:
        if term not in self._rows:
            query = "SELECT json_group_array(doc) FROM term_rows WHERE term = ? AND col = 'body'"
            self._rows[term] = frozenset(json.loads(self._db.execute(query, (term,)).fetchone()[0]))
        stored, pending = self._rows[term], self._pending_rows.get(term, set())
        return pending | stored if among is None else (among & pending) | (among & stored)

    def _measure(self, rows: list[int]) -> None:
        """Look up the entries' lengths. A superseded entry has none."""
        if missing := [row for row in rows if row not in self._lengths]:
            query = """SELECT row, length(body) FROM json_each(?) CROSS JOIN entries ON row = value
                CROSS JOIN words ON words.rowid = row WHERE NOT superseded"""
            self._lengths |= dict.fromkeys(missing) | dict(
                self._db.execute(query, (json.dumps(missing),))
            )


def counts(corpus: Corpus) -> Counts:
    return corpus.derived(Counts)


def cosine(first: dict[str, float], second: dict[str, float]) -> float:
    return min(1.0, sum(first[term] * second[term] for term in first.keys() & second.keys()))


@cache
def _stop_terms() -> frozenset[str]:
    return frozenset(terms.stems(" ".join(terms.STOP_WORDS)))
