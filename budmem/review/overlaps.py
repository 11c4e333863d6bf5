"""Find the entries of a whole store that repeat or contradict one another.

Each text is paired with its few nearest, by words and by meaning. The table of all pairs is
computed a tile at a time, which bounds the memory.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction import DictVectorizer

from budmem.config import is_curated
from budmem.duplicate_check import (
    Cosines,
    are_apart,
    can_read,
    differ_in_scope,
    named_services,
    relation,
)
from budmem.entry import Entry, fingerprint, has_own_title
from budmem.findings import Finding
from budmem.recall import tfidf
from budmem.recall.corpus import Corpus
from budmem.recall.model import Floats
from budmem.store.location import log_date
from budmem.text.sentences import is_name, typed_words
from budmem.writing.lookup import name_and_place, name_of

# Score thresholds for pairs of entries. They are stricter than those of `add`, because a review
# compares far more pairs and so meets more chance matches. They were tuned on the Payments, Clinic
# and Robots data sets: see docs/benchmarks.md.
CONFLICTING = 0.3  # the lowest score at which a text and its nearest neighbour may conflict
RELATED = 0.5  # the lowest score at which a text and its nearest neighbour count as related
# How far a related pair must score above the text's fourth nearest neighbour. This excludes entries
# written to one template, which are all about equally close to each other.
STANDING_OUT = 0.18
ALIKE = 0.65  # the lowest score at which similar texts are reported as duplicates
NEARLY_EQUAL = 0.85  # the lowest score at which two groups of duplicates are merged

# A review embeds the entries that lack vectors, if there are at most this many. A larger backlog is
# left to `budmem index`.
_EMBEDDED_UNASKED = 2000
_NAMED_IN_MESSAGE = 4
# If at least this many texts differ only in their numbers, they are taken to be a series, such as
# release notes. They are then not reported as conflicting values of one setting.
_SHORTEST_SERIES = 5
# A bullet under a heading needs this many terms to be reported as a duplicate or as related. A
# shorter one, such as "Done" or "Status: open", means nothing without its heading.
_FEWEST_TERMS = 3
# Matches a table-of-contents line that links to a markdown file, as in Claude Code's own MEMORY.md.
# Such lines repeat that file on purpose, so they are not compared.
_POINTER = re.compile(r"\[[^\]\n]{1,200}\]\([^)\s:]{1,200}\.md\)")
_TILE = 1024  # the score matrix is computed in square tiles of this side, 4 MB each
_PARTNERS = 4
# TF-IDF cosines are lower than embedding cosines. A text with no embedding has only the TF-IDF
# cosine, which is rescaled to run from this value to 1 so that the same thresholds apply.
_WORDS_ALONE = 0.2
Rows = NDArray[np.int64]


class Pair(NamedTuple):
    """Two similar texts, given by their positions in the list of texts.

    `score` is the mean of their TF-IDF cosine and their embedding cosine.
    """

    first: int
    second: int
    score: float
    rank: int  # 0 if either text is the other's nearest, 1 if its second nearest
    by_meaning: float | None  # the cosine of their embeddings, or None if either has no embedding
    # How much this pair stands out: `score`, minus the score that one of the two texts has with its
    # fourth nearest neighbour.
    lead: float

    @property
    def cosines(self) -> Cosines:
        if self.by_meaning is None:
            return Cosines((self.score - _WORDS_ALONE) / (1 - _WORDS_ALONE), None)
        return Cosines(2 * self.score - self.by_meaning, self.by_meaning)


def _age(entry: Entry) -> tuple[str, str, str, int]:
    """Return a key that sorts the oldest entry first. An entry without a date counts as oldest."""
    return entry.date or "", entry.time or "", entry.path, entry.line


def find_overlaps(corpus: Corpus, entries: Mapping[int, Entry], rules: set[Entry]) -> list[Finding]:
    """Report the conflicts, duplicates and related pairs among `entries`, which are keyed by row.

    Two entries that are both in `rules` are not compared with each other.
    """
    rows_by_text = defaultdict(list)
    for row in sorted(entries, key=lambda row: _age(entries[row])):
        if not _POINTER.match(entries[row].text):
            rows_by_text[fingerprint(entries[row].text)].append(row)
    copies = [[entries[row] for row in rows] for rows in rows_by_text.values()]
    oldest = {rows[0]: entries[rows[0]] for rows in rows_by_text.values()}
    opposed, repeats, outstanding = _sorted_pairs(corpus, oldest, copies, rules)
    groups = _groups(len(copies), repeats, opposed)
    found = _on_pairs("conflict", "contradicts", opposed, copies, rules)
    for at, group in enumerate(groups):
        if at == group[0]:
            cluster = [entry for each in group for entry in copies[each] if _stands_alone(entry)]
            if len(cluster) > 1 and not rules.issuperset(cluster):
                found.append(_duplicate(cluster))
    apart = [pair for pair in outstanding if groups[pair.first] is not groups[pair.second]]
    related = _on_pairs("related", "is on the same subject as", apart, copies, rules)
    return found + [each for each in related if all(map(_stands_alone, each.entries))]


def _sorted_pairs(
    corpus: Corpus, by_row: dict[int, Entry], copies: Sequence[list[Entry]], rules: set[Entry]
) -> tuple[list[Pair], list[Pair], list[Pair]]:
    """Return three lists of pairs: conflicts, duplicates, and pairs that are unusually close.

    `by_row` has one entry for each distinct text. `copies` has, in the same order, all the entries
    with that text.
    """
    texts = list(by_row.values())
    # Many texts that differ only in their numbers, such as "Released 1.4.2", form a series in which
    # all are true. So they are not compared with each other.
    shapes = [fingerprint(re.sub(r"\d+", "0", entry.text)) for entry in texts]
    series = {shape for shape, size in Counter(shapes).items() if size >= _SHORTEST_SERIES}
    opposed, repeats, outstanding = [], [], []
    counts = tfidf.counts(corpus)
    weights = [counts.vector(tfidf.bag(entry.wording)) for entry in texts]
    for pair in _close_pairs(weights, _vectors(corpus, by_row)):
        first, second, is_nearest = pair.first, pair.second, pair.rank == 0
        if (
            (pair.score < RELATED and not is_nearest)
            or (shapes[first] == shapes[second] and shapes[first] in series)
            or not _are_comparable(copies[first] + copies[second], pair.score, rules)
        ):
            continue
        kind = relation(corpus, texts[second], texts[first], pair.cosines)
        if kind == "conflict":
            opposed.append(pair)
        elif is_nearest and pair.score >= RELATED and pair.lead >= STANDING_OUT:
            outstanding.append(pair)
        if kind == "similar" and _repeats(corpus, pair, texts):
            repeats.append(pair)
    return opposed, repeats, outstanding


def _on_pairs(
    kind: str, verb: str, pairs: Sequence[Pair], copies: Sequence[list[Entry]], rules: set[Entry]
) -> list[Finding]:
    """Return a finding of `kind` for each pair of texts.

    Several entries may have the same text, and `copies` lists them for each text. A finding names
    one entry for each of the two texts, preferring the newest. The two entries must not have
    different scopes, and must not both be in `rules`. If no two entries qualify, the pair is
    skipped.
    """
    found = []
    for pair in pairs:
        for both in product(reversed(copies[pair.first]), reversed(copies[pair.second])):
            if not rules.issuperset(both) and not differ_in_scope(*both):
                older, newer = sorted(both, key=_age)
                message = f"{name_of(newer)} {verb} {name_and_place(older)}"
                found.append(Finding.on(kind, [newer, older], message))
                break
    return found


def _duplicate(cluster: Sequence[Entry]) -> Finding:
    """Report a cluster of duplicates, listing first the entry that should be kept.

    That is an entry that agents already see (in a rule file, or else in MEMORY.md), or else the
    longest, or else the oldest.
    """
    first, *others = sorted(
        cluster,
        key=lambda each: (not each.is_rule, not is_curated(each.path), -len(each.text), _age(each)),
    )
    named = ", ".join(map(name_and_place, others[:_NAMED_IN_MESSAGE]))
    if len(others) > _NAMED_IN_MESSAGE:
        named += f" and {len(others) - _NAMED_IN_MESSAGE:,} more"
    return Finding.on("duplicate", [first, *others], f"{name_of(first)} is repeated by {named}")


def _vectors(corpus: Corpus, entries: dict[int, Entry]) -> Floats:
    """Return each entry's embedding, or zeros if it has none yet or the model cannot read it."""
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
    """Whether entries should be compared, given their similarity `score`.

    `rules` holds the entries that come from rule files such as CLAUDE.md. Return False if all the
    entries are in it.

    If all are untitled paragraphs of one file, return True only if `score` is at least `ALIKE`.
    MEMORY.md and the daily logs are exempt: their paragraphs are compared at any score.
    """
    if rules.issuperset(entries):
        return False
    path = entries[0].path
    parts = all(entry.path == path and not has_own_title(entry) for entry in entries)
    return score >= ALIKE or not parts or is_curated(path) or bool(log_date(path))


def _stands_alone(entry: Entry) -> bool:
    """Whether an entry says enough to be compared without the heading above it."""
    loose = entry.section and not has_own_title(entry)
    return not loose or len(tfidf.bag(entry.text).tokens) >= _FEWEST_TERMS


def _groups(size: int, repeats: Sequence[Pair], opposed: Sequence[Pair]) -> list[list[int]]:
    """Cluster duplicate texts, and return each text's group as a list of text positions.

    `repeats` are the duplicate pairs, best first. If A is like B and B is like C, A may still be
    unlike C. To limit such chains, a text joins a group only if it duplicates one of the group's
    first two texts. A pair that scores `NEARLY_EQUAL` is exempt, and can even merge two whole
    groups. Two texts that conflict (a pair in `opposed`) are never put in the same group.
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
    return groups


def _repeats(corpus: Corpus, pair: Pair, texts: Sequence[Entry]) -> bool:
    """Whether two similar texts are duplicates.

    They are not if their score is too low, if their scopes or services differ, or if each has a
    name or number that the other lacks.
    """
    first, second = texts[pair.first], texts[pair.second]
    if pair.score < ALIKE or (first.scope and second.scope and first.scope != second.scope):
        return False
    if are_apart(named_services(corpus, first.text), named_services(corpus, second.text)):
        return False
    return not (_has_own_name(first, second) and _has_own_name(second, first))


def _has_own_name(entry: Entry, other: Entry) -> bool:
    """Whether an entry has a name or a number that the other lacks."""
    known = other.wording.lower()
    own = (word for word in typed_words(entry.text) if word.lower() not in known)
    return any(is_name(word, opens_sentence=entry.text.startswith(word)) for word in own)


def _close_pairs(weights: Sequence[Mapping[str, float]], vectors: Floats) -> list[Pair]:
    """Pair each text with its few nearest neighbours that score `CONFLICTING` or more, best first.

    `weights` are the texts' TF-IDF vectors. `vectors` has their embeddings, each of unit length, or
    all zeros for a text with no embedding.
    """
    if not any(weights):
        return []
    terms = DictVectorizer(dtype=np.float32).fit_transform(weights)
    embedded = np.linalg.norm(vectors, axis=1) > 0

    def scores(rows: slice, columns: slice) -> Floats:
        words: Floats = (terms[rows] @ terms[columns].T).toarray()
        tile: Floats = vectors[rows] @ vectors[columns].T
        tile += words
        tile /= 2
        for unread in (np.s_[~embedded[rows]], np.s_[:, ~embedded[columns]]):
            tile[unread] = _WORDS_ALONE + (1 - _WORDS_ALONE) * words[unread]
        return tile

    best, partners = _best(len(weights), scores)
    pairs: dict[tuple[int, int], Pair] = {}
    for rank, places in enumerate(np.argsort(-best, axis=1).T):
        for row, place in enumerate(places.tolist()):
            one, other = sorted((row, int(partners[row, place])))
            # Rounded, so that equal pairs keep their order whichever processor computed them.
            if (score := round(float(best[row, place]), 4)) >= CONFLICTING:
                lead = round(score - max(0, float(best[row].min())), 4)
                cosine = (
                    float(vectors[one] @ vectors[other])
                    if embedded[one] and embedded[other]
                    else None
                )
                pairs.setdefault((one, other), Pair(one, other, score, rank, cosine, lead))
    return sorted(pairs.values(), key=lambda pair: (-pair.score, pair.first, pair.second))


def _best(size: int, scores: Callable[[slice, slice], Floats]) -> tuple[Floats, Rows]:
    """Return the highest few scores in each row of a score matrix, and their column numbers.

    `scores` computes one tile of the matrix. The matrix is symmetric, so only its upper half is
    computed.
    """
    best = np.full((size, _PARTNERS), -np.inf, np.float32)
    partners = np.zeros((size, _PARTNERS), np.int64)
    for top in range(0, size, _TILE):
        for left in range(top, size, _TILE):
            tile = scores(slice(top, top + _TILE), slice(left, left + _TILE))
            if left == top:
                np.fill_diagonal(tile, -np.inf)
            else:
                _keep_best(best[left : left + _TILE], partners[left : left + _TILE], tile.T, top)
            _keep_best(best[top : top + _TILE], partners[top : top + _TILE], tile, left)
    return best, partners


def _keep_best(best: Floats, partners: Rows, tile: Floats, start: int) -> None:
    """Merge a tile of scores into each row's top scores (`best`) and their columns (`partners`).

    Both are updated in place. `start` is the column of the whole matrix at which the tile begins.
    """
    rows = np.flatnonzero(tile.max(axis=1) >= np.maximum(best.min(axis=1), CONFLICTING))
    scores = np.hstack([best[rows], tile[rows]])
    kept = np.argpartition(scores, -_PARTNERS, axis=1)[:, -_PARTNERS:]
    earlier = np.take_along_axis(partners[rows], np.minimum(kept, _PARTNERS - 1), axis=1)
    partners[rows] = np.where(kept < _PARTNERS, earlier, kept - _PARTNERS + start)
    best[rows] = np.take_along_axis(scores, kept, axis=1)
