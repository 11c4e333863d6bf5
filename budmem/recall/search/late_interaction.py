"""Late interaction: how well each word of a query is matched by the closest word of an entry."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise

import numpy as np

from budmem.entry import Entry
from budmem.recall.embedding.meaning import Meaning, Stored
from budmem.recall.embedding.model import Embedding, Floats, unit
from budmem.recall.embedding.vector_cache import unpack_tokens
from budmem.recall.index import frequencies
from budmem.text.terms import STOP_WORDS, words

# Words that carry no subject still say what kind of answer is wanted.
_STOP_WEIGHT = 0.4
_STOP_COVER = 0.15  # the weight of an entry's stop word in `covered`
# Unmatched words that are added to each cue, so that a one-word cue is not covered too easily.
_UNMATCHED = 0.5
_FOREIGN_PIECES = 3  # the model spells a word that it does not know with at least this many tokens
_WORTH_BLAS = 24  # query words; for fewer, waking BLAS's threads costs more than they save
_AT_ONCE = 12  # entries whose tokens are unpacked together; more would not fit the CPU's cache


@dataclass(frozen=True, eq=False)
class Probe:
    """A query as words, each with a unit vector and a weight. The weights sum to 1."""

    embedding: Embedding
    words: list[str]
    vectors: Floats
    weights: Floats
    unfamiliar: float  # the share of the weight on words that the model does not know


@dataclass(frozen=True, eq=False)
class Likeness:
    """How well an entry matches each word of a query, and the cosine of the two as wholes.

    `crowding` is the share of query words whose closest word in the entry is already another query
    word's. `covered` is how well the query matches the words of the entry, or of its best cue.
    """

    words: Floats
    cosine: float
    crowding: float = 0.0
    is_long: bool = False
    covered: float = 0.0


def probe(meaning: Meaning, text: str) -> Probe | None:
    """Prepare a query for matching. None if the model can read no word of the text."""
    embedding = meaning.embed(text)
    starts, spelt = meaning.words(embedding)
    weights = np.sqrt(np.array(frequencies.rarities(meaning.index, spelt), np.float32))
    weights *= np.array(
        [_STOP_WEIGHT if word.lower() in STOP_WORDS else 1 for word in spelt], np.float32
    )
    kept = np.flatnonzero(weights)
    if not len(kept):
        return None
    weights /= weights.sum()
    unfamiliar = float(weights[np.diff([*starts, len(embedding.ids)]) >= _FOREIGN_PIECES].sum())
    vectors = unit(np.add.reduceat(embedding.tokens, starts))
    return Probe(
        embedding,
        [" ".join(words(spelt[n])) for n in kept],
        vectors[kept],
        weights[kept],
        unfamiliar,
    )


def match(
    meaning: Meaning, probe: Probe, entries: dict[int, Entry], *, cover: bool = False
) -> dict[int, Likeness]:
    """Each embedded entry's likeness to the query, by wording or cues. `cover` sets `covered`."""
    matches = _compare(meaning, probe, meaning.packed(entries), cues=False, cover=cover)
    by_cues = _compare(meaning, probe, meaning.packed(entries, cues=True), cues=True, cover=cover)
    for row, cued in by_cues.items():
        if own := matches.get(row):
            matches[row] = replace(
                own,
                words=np.maximum(own.words, cued.words),
                cosine=max(own.cosine, cued.cosine),
                crowding=min(own.crowding, cued.crowding),
                covered=max(own.covered, cued.covered),
            )
    return matches


def _compare(
    meaning: Meaning, probe: Probe, stored: Mapping[int, Stored], *, cues: bool, cover: bool
) -> dict[int, Likeness]:
    """Compare a query with stored vectors. A long entry is represented by its best chunk.

    A word's match is the square root of a cosine. That favours an entry which matches every word
    somewhat over an entry which matches a few words exactly.
    """
    compared = {}
    remaining = iter((row, item) for row, item in stored.items() if item.ids)
    while batch := dict(islice(remaining, _AT_ONCE)):
        chunks = {row: _best_chunk(probe, item) for row, item in batch.items()}
        packed = [item.packed(chunks[row]) for row, item in batch.items()]
        tokens = unpack_tokens(b"".join(data for _, data in packed), meaning.model.dimensions)
        offsets = accumulate((len(ids) for ids, _ in packed), initial=0)
        own_starts = [meaning.model.word_starts(ids) for ids, _ in packed]
        starts = [
            start + offset
            for each, offset in zip(own_starts, offsets, strict=False)
            for start in each
        ]
        cosines = _word_cosines(tokens, np.array(starts), probe.vectors)
        tables = (
            cosines[first:last]
            for first, last in pairwise(accumulate(map(len, own_starts), initial=0))
        )
        for (row, item), table, (ids, _), at in zip(
            batch.items(), tables, packed, own_starts, strict=True
        ):
            crowding = 1 - len(set(table.argmax(axis=0).tolist())) / min(table.shape)
            cosine = float((item.chunks @ probe.embedding.pooled).max())
            covered = 0.0
            if cover:
                best = table.max(axis=1, initial=0).tolist()
                covered = _covered(meaning.model.pieces(ids), at, best, cues)
            compared[row] = Likeness(
                np.sqrt(table.max(axis=0, initial=0)),
                cosine,
                crowding,
                len(item.chunks) > 1,
                covered,
            )
    return compared


def _covered(pieces: list[str], starts: list[int], best: list[float], cues: bool) -> float:
    """The mean of the words' `best` cosines, in the whole text or in the best cue."""
    phrases = [[0.0, _UNMATCHED]]
    for start, end, cosine in zip(starts, [*starts[1:], len(pieces)], best, strict=True):
        word = pieces[start].lstrip("Ġ▁").lower()
        if cues and ";" in word:
            phrases.append([0.0, _UNMATCHED])
        elif word.isalnum() or end - start > 1:
            weight = _STOP_COVER if end - start == 1 and word in STOP_WORDS else 1
            phrases[-1][0] += weight * cosine
            phrases[-1][1] += weight
    return max(total / weight for total, weight in phrases)


def _word_cosines(tokens: Floats, starts: np.ndarray, vectors: Floats) -> Floats:
    """A word's vector is the sum of its tokens'."""
    sizes = np.diff(starts, append=len(tokens))
    sums = tokens[starts]
    for place in range(1, int(sizes.max())):
        longer = np.flatnonzero(sizes > place)
        sums[longer] += tokens[starts[longer] + place]
    products = sums @ vectors.T if len(vectors) > _WORTH_BLAS else np.vecdot(sums[:, None], vectors)
    return np.asarray(
        products / np.maximum(np.sqrt(np.vecdot(sums, sums)), 1e-9)[:, None], np.float32
    )


def _best_chunk(probe: Probe, item: Stored) -> int:
    if len(item.chunks) == 1:
        return 0
    wanted = set(probe.embedding.ids.tolist())
    held = [wanted.intersection(item.packed(chunk)[0]) for chunk in range(len(item.chunks))]
    worth = {token: 1 / sum(token in tokens for tokens in held) for token in set().union(*held)}
    shared = np.array([sum(worth[token] for token in tokens) for tokens in held])
    shared = shared / max(1.0, sum(worth.values()))
    return int(np.argmax(item.chunks @ probe.embedding.pooled + shared))
