"""The entries of a whole store that repeat or contradict one another."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from budmem.curate.conflicts.conflicts import new_specifics
from budmem.curate.review.nearest import Pair, close_pairs
from budmem.curate.services import are_apart, differ_in_scope, named_services
from budmem.curate.similarity import likeness, tfidf
from budmem.curate.similarity.duplicates import contradicts
from budmem.entry import Entry, fingerprint, has_own_title
from budmem.filenames import is_curated
from budmem.recall.corpus import Corpus
from budmem.recall.embedding.model import Floats, unit
from budmem.store.location import log_date

if TYPE_CHECKING:
    from budmem.recall.embedding.meaning import Meaning

# Set on the `additions` data, planted in a store of 1,000 entries. They are stricter than the check before an append,
# whose rate of false alarms would flood a review of a whole store.
RELATED = 0.35  # a pair's score from which it may be related
CONFLICTING = 0.45  # from which it may be a conflict
RESEMBLING = 0.5  # from which the model's tokens decide
ALIKE = 0.7  # from which it is a duplicate
ALIKE_IN_TOKENS = 0.65
RELATED_IN_TOKENS = 0.58
STANDING_OUT = 0.18  # the lead of a related pair; where many entries follow one pattern, none has it
# Copies that are this close to one another belong together, even if they are not close to the same first entry.
NEARLY_EQUAL = 0.85

_RANKS_FOR_CONFLICT = 2  # reading clauses is most of the time, and a contradiction is among a text's nearest
_EMBEDDED_UNASKED = 2000  # entries; a longer backlog is left to `budmem index`
_ROWS_AT_ONCE = 1000
_SERIES = 5  # texts; a setting is seldom changed that often without one being superseded
_FEWEST_TERMS = 3  # a bullet such as "Done" or "Status: open" means nothing apart from its heading
# A line of a table of contents, as in Claude Code's own MEMORY.md, repeats the file that it points to on purpose.
_POINTER = re.compile(r"\[[^\]\n]{1,200}\]\([^)\s:]{1,200}\.md\)")


@dataclass(frozen=True)
class Overlaps:
    clusters: list[list[Entry]]
    conflicts: list[tuple[Entry, Entry]]  # the newer first
    related: list[tuple[Entry, Entry]]  # on one subject, but not plainly either of those


def age(entry: Entry) -> tuple[str, str, str, int]:
    """Sorts the oldest first. What has no date, as in an instruction file, counts as older than what has."""
    return entry.date or "", entry.time or "", entry.path, entry.line


def find_overlaps(corpus: Corpus, entries: Mapping[int, Entry], rules: set[Entry]) -> Overlaps:
    """Compare entries, given by their rows. The `rules` among them are compared with the rest, not with one another."""
    if not (same_text := _rows_by_text(entries)):
        return Overlaps([], [], [])
    copies = [[entries[row] for row in rows] for rows in same_text]
    distinct = {rows[0]: entries[rows[0]] for rows in same_text}
    pairs = close_pairs([entry.wording for entry in distinct.values()], _vectors(corpus, distinct), RELATED)
    pairs = [pair for pair in pairs if not rules.issuperset(copies[pair.first] + copies[pair.second])]
    pairs = [pair for pair in pairs if _are_comparable(copies[pair.first] + copies[pair.second], pair.score)]
    pairs = _outside_series(pairs, list(distinct.values()))
    comparison = _Comparison(corpus, list(distinct), list(distinct.values()))
    opposed = comparison.conflicts(pairs)
    groups = comparison.groups(pairs, opposed)
    clusters = [[entry for at in group for entry in copies[at] if _stands_alone(entry)] for group in groups]
    conflicts, related = (
        [found for pair in chosen for found in _latest(copies[pair.first], copies[pair.second], rules)]
        for chosen in (opposed, comparison.related(pairs, groups))
    )
    related = [pair for pair in related if all(map(_stands_alone, pair))]
    return Overlaps([each for each in clusters if len(each) > 1 and not rules.issuperset(each)], conflicts, related)


def _rows_by_text(entries: Mapping[int, Entry]) -> list[list[int]]:
    """The rows that hold each text, the oldest first."""
    rows = defaultdict(list)
    for row in sorted(entries, key=lambda row: age(entries[row])):
        if not _POINTER.match(entries[row].text):
            rows[fingerprint(entries[row].text)].append(row)
    return list(rows.values())


def _outside_series(pairs: Sequence[Pair], entries: Sequence[Entry]) -> list[Pair]:
    """Many texts that differ only in their numbers are records, such as "Released 1.4.2", and all true."""
    patterns = [fingerprint(re.sub(r"\d+", "0", entry.text)) for entry in entries]
    sizes = Counter(patterns)
    return [p for p in pairs if patterns[p.first] != patterns[p.second] or sizes[patterns[p.first]] < _SERIES]


def _vectors(corpus: Corpus, entries: dict[int, Entry]) -> Floats:
    """A row for each entry, of zeros where the model has not read it or cannot."""
    if (meaning := corpus.meaning) is None:
        return np.zeros((len(entries), 1), np.float32)
    found = _pooled(meaning, entries)
    if missing := {row: entry for row, entry in entries.items() if row not in found}:
        if len(missing) <= _EMBEDDED_UNASKED:
            meaning.complete()
        else:
            meaning.catch_up()
        found |= _pooled(meaning, missing)
    vectors = np.zeros((len(entries), meaning.model.dimensions), np.float32)
    for at, (row, entry) in enumerate(entries.items()):
        if row in found and likeness.understands(meaning, entry.text):
            vectors[at] = found[row]
    return vectors


def _pooled(meaning: "Meaning", entries: dict[int, Entry]) -> dict[int, Floats]:
    rows, found = list(entries), dict[int, Floats]()
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        packed = meaning.packed({row: entries[row] for row in rows[start : start + _ROWS_AT_ONCE]})
        found |= {row: unit(stored.chunks.sum(axis=0)) for row, stored in packed.items()}
    return found


def _are_comparable(entries: Sequence[Entry], score: float) -> bool:
    """The paragraphs of one document go over the same ground as a matter of course, so more is asked of them."""
    path = entries[0].path
    parts = all(entry.path == path and not has_own_title(entry) for entry in entries)
    return score >= ALIKE or not parts or is_curated(path) or bool(log_date(path))


def _stands_alone(entry: Entry) -> bool:
    loose = entry.section and not has_own_title(entry)
    return not loose or len(tfidf.bag(entry.text).tokens) >= _FEWEST_TERMS


def _latest(copies: Sequence[Entry], others: Sequence[Entry], rules: set[Entry]) -> list[tuple[Entry, Entry]]:
    """The latest pair that are for the same part of the project, if any."""
    for pair in product(reversed(copies), reversed(others)):
        if not rules.issuperset(pair) and not differ_in_scope(*pair):
            return [(max(pair, key=age), min(pair, key=age))]
    return []


class _Comparison:
    """Judges pairs of distinct texts, which come best first and name them by position."""

    def __init__(self, corpus: Corpus, rows: list[int], entries: list[Entry]) -> None:
        self._corpus, self._rows, self._entries = corpus, rows, entries
        self._verdicts: dict[Pair, bool] = {}

    def conflicts(self, pairs: Sequence[Pair]) -> list[Pair]:
        close = (pair for pair in pairs if pair.score >= (CONFLICTING if pair.rank < _RANKS_FOR_CONFLICT else ALIKE))
        return list(filter(self._contradicts, close))

    def groups(self, pairs: Sequence[Pair], opposed: Sequence[Pair]) -> list[list[int]]:
        """Each grows around its closest pair, so that no chain of likenesses leads to another subject."""
        groups, rivals = [[at] for at in range(len(self._rows))], defaultdict[int, set[int]](set)
        for first, second, *_ in opposed:
            rivals[first].add(second)
            rivals[second].add(first)
        for pair in pairs:
            host, guest = sorted(pair[:2], key=lambda at: -len(groups[at]))
            group, guests = groups[host], groups[guest]
            near = pair.score >= NEARLY_EQUAL or (len(guests) == 1 and host in group[:2])
            apart = group is guests or any(groups[rival] is group for at in guests for rival in rivals.get(at, ()))
            if near and not apart and self._repeats(pair):
                group += guests
                for at in guests:
                    groups[at] = group
        return [group for at, group in enumerate(groups) if at == group[0]]

    def related(self, pairs: Sequence[Pair], groups: Sequence[Sequence[int]]) -> Iterator[Pair]:
        """A text and its nearest, where that is near enough for a look, and no other finding has the two."""
        group_of = {at: number for number, group in enumerate(groups) for at in group}
        for pair in pairs:
            stands_out = pair.rank == 0 and pair.lead >= STANDING_OUT
            if stands_out and group_of[pair.first] != group_of[pair.second] and not self._verdicts.get(pair):
                short, long = self._by_length(pair)
                if pair.score >= ALIKE or (pair.by_meaning and self._likeness(short, long) >= RELATED_IN_TOKENS):
                    yield pair

    def _by_length(self, pair: Pair) -> list[int]:
        return sorted(pair[:2], key=lambda at: len(self._entries[at].wording))

    def _contradicts(self, pair: Pair) -> bool:
        if pair not in self._verdicts:
            newer, older = self._entries[pair.second], self._entries[pair.first]
            meaning = self._corpus.meaning if pair.by_meaning else None
            self._verdicts[pair] = contradicts(self._corpus, newer.text, older.text, meaning)
        return self._verdicts[pair]

    def _repeats(self, pair: Pair) -> bool:
        short, long = self._by_length(pair)
        plain = pair.score >= ALIKE
        if not (plain or (pair.by_meaning and pair.score >= RESEMBLING and pair.rank == 0)):
            return False
        if self._contradicts(pair) or _are_other_facts(self._corpus, self._entries[short], self._entries[long]):
            return False
        return plain or self._likeness(short, long) >= ALIKE_IN_TOKENS

    def _likeness(self, short: int, long: int) -> float:
        meaning, rows = self._corpus.meaning, (self._rows[short], self._rows[long])
        assert meaning
        if any(len(self._entries[at].wording) > likeness.OPENING for at in (short, long)):
            return 0.0  # a long text holds something like each token of any other
        stored = meaning.packed({row: self._entries[at] for row, at in zip(rows, (short, long), strict=True)})
        return likeness.likeness(meaning, *(stored[row].unpacked() for row in rows)) if len(stored) == 2 else 0.0


def _are_other_facts(corpus: Corpus, first: Entry, second: Entry) -> bool:
    """Whether two texts of one pattern are about different things: each has a service, name or number of its own."""
    mine, theirs = named_services(corpus, first.text), named_services(corpus, second.text)
    if are_apart(mine, theirs) or (first.scope and second.scope and first.scope != second.scope):
        return True
    return bool(new_specifics(first.text, second.wording) and new_specifics(second.text, first.wording))
