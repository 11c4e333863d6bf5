"""TF-IDF from the index's term counts.

The cosine equals scikit-learn's, without the second that importing scikit-learn takes.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate, combinations
from typing import NamedTuple

from budmem.entry import Entry, fingerprint
from budmem.recall.corpus import Corpus
from budmem.recall.index import word_index
from budmem.recall.index.filters import Filters
from budmem.recall.index.word_index import Selection, phrase
from budmem.text import terms

# Two limits that keep the search for similar entries equally fast in a store of any size. The
# search uses only the `_MAX_TERMS` rarest terms of a text. An entry that shares just one term with
# the text is a candidate only if that term is very rare. Terms count as very rare, starting from
# the rarest, until together they occur in more than `_MOST_HOLDERS` entries.
_MAX_TERMS, _MOST_HOLDERS = 16, 200


class Bag(NamedTuple):
    """A text's stemmed terms: `tokens` has all of them, and `counts` leaves out the stop words."""

    tokens: frozenset[str]
    counts: Counter[str]
    # An original word for each stem, for use in FTS5 queries. FTS5 stems the query, and stemming a
    # stem again may change it.
    spelt: dict[str, str]


@lru_cache(maxsize=16_384)
def bag(text: str) -> Bag:
    stems, stop = terms.stems(text), _stop_terms()
    spelt = dict(zip(stems, terms.words(text), strict=False))
    return Bag(frozenset(stems), Counter(term for term in stems if term not in stop), spelt)


def jaccard(first: Bag, second: Bag) -> float:
    return len(first.tokens & second.tokens) / (len(first.tokens | second.tokens) or 1)


class Counts:
    """Document frequencies over a store's entries, and over pending entries not yet written.

    A pending entry has no index row, so it is identified by a negative number.
    """

    def __init__(self, corpus: Corpus) -> None:
        self._index, self._size = corpus.index, corpus.index.count()
        self._frequency = cache(partial(word_index.stem_frequency, corpus.index))
        self._pending: list[Entry] = []
        self._pending_rows: defaultdict[str, list[int]] = defaultdict(list)
        self.pending_by_fingerprint: dict[str, Entry] = {}

    def expect(self, pending: Sequence[Entry]) -> None:
        """Count the `pending` entries, which are about to be saved, in the document frequencies.

        If `pending` is the previous call's list with more entries appended, only the new entries
        are processed.
        """
        if list(pending[: len(self._pending)]) != self._pending:
            for each in (self._pending, self._pending_rows, self.pending_by_fingerprint):
                each.clear()
        for entry in pending[len(self._pending) :]:
            for term in bag(entry.wording).tokens:
                self._pending_rows[term].append(~len(self._pending))
            self._pending.append(entry)
            if not entry.superseded:
                self.pending_by_fingerprint.setdefault(fingerprint(entry.text), entry)

    def vector(self, text: Bag, new: Bag | None = None) -> dict[str, float]:
        """Return a text's TF-IDF vector, normalised to unit length.

        `new` is an unsaved text to count as one more document in the document frequencies.
        """
        size, weights = self._size + len(self._pending) + bool(new), {}
        for term, count in text.counts.items():
            holders = self._frequency(term) + len(self._pending_rows.get(term, ()))
            if new and term in new.counts:
                holders += 1
            weights[term] = count * (1 + math.log((1 + size) / (1 + holders)))
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}

    def candidates(self, filters: Filters, text: Bag, limit: int) -> list[int]:
        """Return the index row numbers of the entries that share the most rare terms with a text.

        Up to `limit` stored entries come first. Then come up to `limit` pending entries, which are
        about to be written. Those have no row yet, so they get negative numbers.
        """
        wanted = sorted(text.counts or text.tokens)
        known = sorted(filter(self._frequency, wanted), key=self._frequency)[:_MAX_TERMS]
        rare = sum(total <= _MOST_HOLDERS for total in accumulate(map(self._frequency, known)))
        matches = [f"body: {phrase(text.spelt[term])}" for term in known]
        # A candidate must contain one of the rarest terms, or two of the next three rarest.
        pairs = [f"({one} AND {other})" for one, other in combinations(matches[rare:][:3], 2)]
        selection = Selection.of(self._index, filters)
        stored = selection.best(matches[:rare] + pairs, limit) or selection.best(matches[:1], limit)
        holders = sorted(filter(None, map(self._pending_rows.get, wanted)), key=len)[:_MAX_TERMS]
        pending = Counter(row for rows in holders for row in rows[-_MOST_HOLDERS:])
        return [*stored, *(row for row, _ in pending.most_common(limit))]


def counts(corpus: Corpus) -> Counts:
    return corpus.derived(Counts)


def cosine(first: dict[str, float], second: dict[str, float]) -> float:
    return min(1.0, sum(first[term] * second[term] for term in first.keys() & second.keys()))


@cache
def _stop_terms() -> frozenset[str]:
    return frozenset(terms.stems(" ".join(terms.STOP_WORDS)))
