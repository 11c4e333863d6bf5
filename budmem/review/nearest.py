"""Find each entry's nearest neighbours by words and by meaning, a tile of pairs at a time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer

from budmem.comparing.comparison import Cosines
from budmem.recall.embedding.model import Floats
from budmem.recall.tfidf import analyze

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
