"""Find the entries of a whole store that repeat or contradict one another.

Each text is paired with its few nearest, by words and by meaning. The table of all pairs is
computed a tile at a time, which bounds the memory.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer

from budmem.comparing.comparison import Cosines, can_read, relation
from budmem.comparing.services import are_apart, differ_in_scope, named_services
from budmem.entry import Entry, fingerprint, has_own_title
from budmem.filenames import is_curated
from budmem.findings import Finding
from budmem.recall import tfidf
from budmem.recall.corpus import Corpus
from budmem.recall.model import Floats
from budmem.recall.tfidf import analyze
from budmem.store.location import log_date
from budmem.text.words import is_name, typed_words
from budmem.writing.lookup import name_and_place, name_of

if TYPE_CHECKING:
    pass

# A whole store has far more pairs than one `add` meets, so a review asks more of a pair's score.
# These were set on the additions of Payments, Clinic and Robots: see docs/benchmarks.md.
CONFLICTING = 0.3  # from this score, a text may contradict its nearest
RELATED = 0.5  # from this score, a text and its nearest are worth a look
STANDING_OUT = 0.18  # the lead that a related pair needs, which entries of one pattern lack
ALIKE = 0.65  # from this score, similar texts are called duplicates
NEARLY_EQUAL = 0.85  # from this score, two groups of duplicates are joined

_EMBEDDED_UNASKED = 2000  # entries; a longer backlog is left to `budmem index`
_NAMED_IN_MESSAGE = 4
_SHORTEST_SERIES = 5  # texts; a setting seldom has that many values that are all current
_FEWEST_TERMS = 3  # a bullet such as "Done" or "Status: open" means nothing apart from its heading
# A line of a table of contents, as in Claude Code's own MEMORY.md, repeats the file that it points
# to on purpose.
_POINTER = re.compile(r"\[[^\]\n]{1,200}\]\([^)\s:]{1,200}\.md\)")
_TILE = 1024  # 4 MB of scores
_PARTNERS = 4
# Cosines by words run lower than those by meaning. This lifts the scores of a text without a vector
# to the same scale.
_WORDS_ALONE = 0.2
Rows = NDArray[np.int64]


class Pair(NamedTuple):
    """Two positions in the list of texts, scored by the mean of their two cosines."""

    first: int
    second: int
    score: float
    rank: int  # 0 if either text is the other's nearest, 1 if its second nearest
    by_meaning: float | None  # the cosine of their vectors, if both have one
    lead: float  # how far the score is above that of the text's fourth nearest

    @property
    def cosines(self) -> Cosines:
        if self.by_meaning is None:
            return Cosines((self.score - _WORDS_ALONE) / (1 - _WORDS_ALONE), None)
        return Cosines(2 * self.score - self.by_meaning, self.by_meaning)


def age(entry: Entry) -> tuple[str, str, str, int]:
    """Return a key that sorts the oldest entry first. An entry without a date counts as oldest."""
    return entry.date or "", entry.time or "", entry.path, entry.line


def find_overlaps(corpus: Corpus, entries: Mapping[int, Entry], rules: set[Entry]) -> list[Finding]:
    """Compare entries, given by their rows. Two entries that are both `rules` are not compared."""
    if not (same_text := _rows_by_text(entries)):
        return []
    copies = [[entries[row] for row in rows] for rows in same_text]
    distinct = {rows[0]: entries[rows[0]] for rows in same_text}
    texts = list(distinct.values())
    pairs = close_pairs([entry.wording for entry in texts], _vectors(corpus, distinct), CONFLICTING)
    pairs = [
        pair
        for pair in pairs
        if (pair.score >= RELATED or pair.rank == 0)
        and _are_comparable(copies[pair.first] + copies[pair.second], pair.score, rules)
    ]
    pairs = _outside_series(pairs, texts)
    relations = {
        pair: relation(corpus, texts[pair.second], texts[pair.first], pair.cosines)
        for pair in pairs
    }
    opposed = [pair for pair in pairs if relations[pair] == "conflict"]
    repeats = [
        pair for pair in pairs if relations[pair] == "similar" and _repeats(corpus, pair, texts)
    ]
    groups = _groups(len(texts), repeats, opposed)
    clusters = [
        [entry for at in group for entry in copies[at] if _stands_alone(entry)] for group in groups
    ]

    def as_entries(chosen: Sequence[Pair]) -> list[tuple[Entry, Entry]]:
        latest = (_latest_pair(copies[pair.first], copies[pair.second], rules) for pair in chosen)
        return list(filter(None, latest))

    unopposed = [pair for pair in pairs if relations[pair] != "conflict"]
    related = as_entries(_related(unopposed, groups))
    return [
        *(_finding("conflict", "contradicts", *pair) for pair in as_entries(opposed)),
        *(_duplicate(each) for each in clusters if len(each) > 1 and not rules.issuperset(each)),
        *(
            _finding("related", "is on the same subject as", *pair)
            for pair in related
            if all(map(_stands_alone, pair))
        ),
    ]


def _finding(kind: str, verb: str, newer: Entry, older: Entry) -> Finding:
    return Finding.on(kind, [newer, older], f"{name_of(newer)} {verb} {name_and_place(older)}")


def _duplicate(cluster: Sequence[Entry]) -> Finding:
    """Report a cluster of duplicates, with the entry to keep first.

    That is the entry that agents already see, or else the longest, or else the earliest.
    """
    first, *others = sorted(
        cluster,
        key=lambda e: (
            not e.is_rule,
            not is_curated(e.path),
            -len(e.text),
            e.date or "",
            e.path,
            e.line,
        ),
    )
    named = ", ".join(map(name_and_place, others[:_NAMED_IN_MESSAGE]))
    if len(others) > _NAMED_IN_MESSAGE:
        named += f" and {len(others) - _NAMED_IN_MESSAGE:,} more"
    return Finding.on("duplicate", [first, *others], f"{name_of(first)} is repeated by {named}")


def _rows_by_text(entries: Mapping[int, Entry]) -> list[list[int]]:
    """The rows that hold each text, the oldest first."""
    rows = defaultdict(list)
    for row in sorted(entries, key=lambda row: age(entries[row])):
        if not _POINTER.match(entries[row].text):
            rows[fingerprint(entries[row].text)].append(row)
    return list(rows.values())


def _outside_series(pairs: Sequence[Pair], entries: Sequence[Entry]) -> list[Pair]:
    """Drop the pairs within a series, such as "Released 1.4.2", whose texts are all true.

    A series is many texts that differ only in their numbers.
    """
    patterns = [fingerprint(re.sub(r"\d+", "0", entry.text)) for entry in entries]
    sizes = Counter(patterns)
    return [
        p
        for p in pairs
        if patterns[p.first] != patterns[p.second] or sizes[patterns[p.first]] < _SHORTEST_SERIES
    ]


def _vectors(corpus: Corpus, entries: dict[int, Entry]) -> Floats:
    """A row for each entry, of zeros where the model has not read it or cannot."""
    if (meaning := corpus.meaning) is None:
        return np.zeros((len(entries), 1), np.float32)
    if 0 < len(meaning.unembedded()) <= _EMBEDDED_UNASKED:
        meaning.complete()
    meaning.catch_up()
    found = meaning.pooled(entries)
    vectors = np.zeros((len(entries), meaning.model.dimensions), np.float32)
    for at, (row, entry) in enumerate(entries.items()):
        if row in found and can_read(meaning, entry.text):
            vectors[at] = found[row]
    return vectors


def _are_comparable(entries: Sequence[Entry], score: float, rules: set[Entry]) -> bool:
    """Whether entries are worth comparing. One document's paragraphs need a higher score."""
    if rules.issuperset(entries):
        return False
    path = entries[0].path
    parts = all(entry.path == path and not has_own_title(entry) for entry in entries)
    return score >= ALIKE or not parts or is_curated(path) or bool(log_date(path))


def _stands_alone(entry: Entry) -> bool:
    loose = entry.section and not has_own_title(entry)
    return not loose or len(tfidf.bag(entry.text).tokens) >= _FEWEST_TERMS


def _latest_pair(
    copies: Sequence[Entry], others: Sequence[Entry], rules: set[Entry]
) -> tuple[Entry, Entry] | None:
    """Return the latest pair that is about the same part of the project, the newer entry first."""
    for pair in product(reversed(copies), reversed(others)):
        if not rules.issuperset(pair) and not differ_in_scope(*pair):
            return max(pair, key=age), min(pair, key=age)
    return None


def _groups(size: int, repeats: Sequence[Pair], opposed: Sequence[Pair]) -> list[list[int]]:
    """Cluster duplicates around their closest pair, so that A~B and B~C do not join A and C.

    Texts are named by their positions, and pairs come best first. No group holds both sides of a
    conflict.
    """
    groups, rivals = [[at] for at in range(size)], defaultdict[int, set[int]](set)
    for pair in opposed:
        rivals[pair.first].add(pair.second)
        rivals[pair.second].add(pair.first)
    for pair in repeats:
        host, guest = sorted((pair.first, pair.second), key=lambda at: -len(groups[at]))
        group, guests = groups[host], groups[guest]
        near = pair.score >= NEARLY_EQUAL or (len(guests) == 1 and host in group[:2])
        clashes = any(groups[rival] is group for at in guests for rival in rivals.get(at, ()))
        if near and not clashes and group is not guests:
            group += guests
            for at in guests:
                groups[at] = group
    return [group for at, group in enumerate(groups) if at == group[0]]


def _related(pairs: Sequence[Pair], groups: Sequence[Sequence[int]]) -> list[Pair]:
    """Each text with its nearest, if that stands out and is not in its group of duplicates."""
    group_of = {at: number for number, group in enumerate(groups) for at in group}
    nearest = (pair for pair in pairs if pair.rank == 0 and pair.score >= RELATED)
    outstanding = (pair for pair in nearest if pair.lead >= STANDING_OUT)
    return [pair for pair in outstanding if group_of[pair.first] != group_of[pair.second]]


def _repeats(corpus: Corpus, pair: Pair, texts: Sequence[Entry]) -> bool:
    """Whether similar texts say the same: neither has its own service, scope, name or number."""
    first, second = texts[pair.first], texts[pair.second]
    if pair.score < ALIKE or (first.scope and second.scope and first.scope != second.scope):
        return False
    if are_apart(named_services(corpus, first.text), named_services(corpus, second.text)):
        return False
    return not (_has_own_name(first, second) and _has_own_name(second, first))


def _has_own_name(entry: Entry, other: Entry) -> bool:
    known = other.wording.lower()
    own = (word for word in typed_words(entry.text) if word.lower() not in known)
    return any(is_name(word, opens_sentence=entry.text.startswith(word)) for word in own)


def close_pairs(texts: Sequence[str], vectors: Floats, floor: float) -> list[Pair]:
    """Pair each text with its few nearest that score `floor` or more, best first.

    Each row of `vectors` has unit length, or is all zeros.
    """
    try:
        terms = TfidfVectorizer(analyzer=analyze, dtype=np.float32).fit_transform(texts)
    except ValueError:  # no text has a term
        return []
    embedded = np.linalg.norm(vectors, axis=1) > 0

    def scores(rows: slice, columns: slice) -> Floats:
        words: Floats = (terms[rows] @ terms[columns].T).toarray()
        tile: Floats = vectors[rows] @ vectors[columns].T
        tile += words
        tile /= 2
        for unread in (np.s_[~embedded[rows]], np.s_[:, ~embedded[columns]]):
            tile[unread] = _WORDS_ALONE + (1 - _WORDS_ALONE) * words[unread]
        return tile

    best, partners = _best(len(texts), scores, floor)
    pairs: dict[tuple[int, int], Pair] = {}
    for rank, places in enumerate(np.argsort(-best, axis=1).T):
        for row, place in enumerate(places.tolist()):
            one, other = sorted((row, int(partners[row, place])))
            # Rounded, so that equal pairs keep their order whichever processor computed them.
            if (score := round(float(best[row, place]), 4)) >= floor:
                lead = round(score - max(0, float(best[row].min())), 4)
                cosine = (
                    float(vectors[one] @ vectors[other])
                    if embedded[one] and embedded[other]
                    else None
                )
                pairs.setdefault((one, other), Pair(one, other, score, rank, cosine, lead))
    return sorted(pairs.values(), key=lambda pair: (-pair.score, pair.first, pair.second))


def _best(size: int, scores: Callable[[slice, slice], Floats], floor: float) -> tuple[Floats, Rows]:
    """Each row's best scores, and their columns. Only the upper half of the table is computed."""
    best = np.full((size, _PARTNERS), -np.inf, np.float32)
    partners = np.zeros((size, _PARTNERS), np.int64)
    for top in range(0, size, _TILE):
        for left in range(top, size, _TILE):
            tile = scores(slice(top, top + _TILE), slice(left, left + _TILE))
            if left == top:
                np.fill_diagonal(tile, -np.inf)
            else:
                _keep_best(
                    best[left : left + _TILE], partners[left : left + _TILE], tile.T, top, floor
                )
            _keep_best(best[top : top + _TILE], partners[top : top + _TILE], tile, left, floor)
    return best, partners


def _keep_best(best: Floats, partners: Rows, tile: Floats, start: int, floor: float) -> None:
    """Update, in place, the rows whose best so far a tile can better."""
    rows = np.flatnonzero(tile.max(axis=1) >= np.maximum(best.min(axis=1), floor))
    scores = np.hstack([best[rows], tile[rows]])
    kept = np.argpartition(scores, -_PARTNERS, axis=1)[:, -_PARTNERS:]
    earlier = np.take_along_axis(partners[rows], np.minimum(kept, _PARTNERS - 1), axis=1)
    partners[rows] = np.where(kept < _PARTNERS, earlier, kept - _PARTNERS + start)
    best[rows] = np.take_along_axis(scores, kept, axis=1)
