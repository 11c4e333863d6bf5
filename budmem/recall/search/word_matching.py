"""Gather a text's candidates, and match each of its words with the closest word of each candidate.

The model's vectors stand for words in their context. This method is known as late interaction.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from budmem.entry import Entry, cue_text
from budmem.recall.index import word_index
from budmem.recall.index.word_index import Selection
from budmem.recall.meaning import Closeness, Meaning, token_bytes, unpack_chunks, unpack_tokens
from budmem.recall.model import STRIDE, WINDOW, Embedding, Floats, Model, chunk_starts, unit
from budmem.text.terms import STOP_WORDS, words

# Words that carry no subject still say what kind of answer is wanted.
_STOP_WEIGHT = 0.4
_STOP_COVER = 0.15  # the weight of an entry's stop word in `covered`
# Unmatched words that are added to each cue, so that a one-word cue is not covered too easily.
_UNMATCHED = 0.5
_FOREIGN_PIECES = 3  # the model spells a word that it does not know with at least this many tokens


class Likeness(NamedTuple):
    """How well an entry matches a query."""

    words: Floats  # for each word of the query
    cosine: float  # of the two as wholes
    is_long: bool = False
    covered: float = 0.0  # how well the query matches the entry's words, or those of its best cue


class _Words:
    """A stretch of text as words, each with a unit vector: the sum of its tokens' vectors."""

    def __init__(self, model: Model, ids: list[int], tokens: Floats) -> None:
        starts = model.word_starts(ids)
        self.vectors = unit(np.add.reduceat(tokens, starts) if len(starts) < len(ids) else tokens)
        self.pieces = [ids[start:end] for start, end in pairwise([*starts, len(ids)])]
        self._model = model

    @cached_property
    def spelt(self) -> list[str]:
        """Each word in lower case. It is empty where the tokenizer does not know the word."""
        return [self._model.tokenizer.decode(ids).strip().lower() for ids in self.pieces]

    def covered(self, best: Iterable[float], *, as_cues: bool) -> float:
        """The mean of the words' `best` cosines, in the whole text or in its best cue."""
        phrases = [[0.0, _UNMATCHED]]
        for word, cosine in zip(self.spelt, best, strict=True):
            if as_cues and ";" in word:
                phrases.append([0.0, _UNMATCHED])
            elif word.isalnum():
                weight = _STOP_COVER if word in STOP_WORDS else 1
                phrases[-1][0] += weight * cosine
                phrases[-1][1] += weight
        return max(total / weight for total, weight in phrases)


class _Stored:
    """A text's vectors from the cache. Of a long text, only the chunks in use are unpacked."""

    def __init__(self, model: Model, ids: list[int], chunks: bytes, tokens: bytes) -> None:
        self._model, self._ids, self._tokens = model, ids, tokens
        self.chunks = unpack_chunks(chunks, model.dimensions)
        self._unpacked: dict[int, _Words] = {}

    def words_for(self, query: Embedding) -> _Words:
        """The words of the chunk that suits a query best."""
        start = self._best_chunk(query) * STRIDE if len(self.chunks) > 1 else 0
        if start not in self._unpacked:
            size = token_bytes(self._model.dimensions)
            data = self._tokens[start * size : (start + WINDOW) * size]
            tokens = unpack_tokens(data, self._model.dimensions)
            self._unpacked[start] = _Words(self._model, self._ids[start : start + WINDOW], tokens)
        return self._unpacked[start]

    def _best_chunk(self, query: Embedding) -> int:
        """Judge each chunk by its cosine, and by the query's tokens that few other chunks have."""
        windows = (set(self._ids[start : start + WINDOW]) for start in chunk_starts(len(self._ids)))
        held = np.array([[token in window for token in set(query.ids)] for window in windows])
        worth = held.any(axis=0) / np.maximum(held.sum(axis=0), 1)
        return int(np.argmax(self.chunks @ query.pooled + held @ worth / max(1, worth.sum())))


class Probe:
    """A query as words, each with a weight. The weights sum to 1, and rare words weigh more."""

    def __init__(
        self,
        meaning: Meaning,
        embedding: Embedding,
        closeness: Closeness,
        known: dict[str, _Stored],
    ) -> None:
        self.meaning, self.embedding, self.closeness = meaning, embedding, closeness
        self._known = known  # by text, shared with the other parts of the query
        own = _Words(meaning.model, embedding.ids, embedding.tokens)
        kept = [at for at, word in enumerate(own.spelt) if words(word)]
        self.words = [" ".join(words(own.spelt[at])) for at in kept]
        self._vectors = own.vectors[kept]
        size = meaning.index.count()
        weight = {
            word: word_index.rarity(word_index.frequency(meaning.index, word), size) ** 0.5
            * (_STOP_WEIGHT if word in STOP_WORDS else 1)
            for word in set(self.words)
        }
        self.weights = np.array([weight[word] for word in self.words], np.float32)
        self.weights /= self.weights.sum()
        # The share of the weight on words that the model does not know.
        is_strange = [len(own.pieces[at]) >= _FOREIGN_PIECES for at in kept]
        self.unfamiliar = float(self.weights @ is_strange)

    def closest(self, selection: Selection, limit: int) -> set[int]:
        """The selected rows whose wording or cues are closest to the query as a whole."""
        return set(selection.first(self.closeness.ranked(), limit))

    def match(self, entries: Mapping[int, Entry], *, cover: bool = False) -> dict[int, Likeness]:
        """The likeness of each entry that the model has read, by its wording or by its cues.

        A word's match is the square root of a cosine. That favours an entry which matches every
        word somewhat over an entry which matches a few words exactly. `cover` sets `covered`.
        """
        texts = {
            row: [entry.wording, cue_text(entry)]
            for row, entry in entries.items()
            if self.closeness.of(row) is not None
        }
        new = {text for pair in texts.values() for text in pair if text and text not in self._known}
        for text, packed in self.meaning.stored(new).items():
            self._known[text] = _Stored(self.meaning.model, *packed)
        found = {}
        for row, pair in texts.items():
            best, cosine, covered = np.zeros(len(self.words), np.float32), -1.0, 0.0
            for as_cues, stored in zip((False, True), map(self._known.get, pair), strict=True):
                if stored:
                    own = stored.words_for(self.embedding)
                    table = own.vectors @ self._vectors.T
                    best = np.maximum(best, table.max(axis=0, initial=0))
                    cosine = max(cosine, *(stored.chunks @ self.embedding.pooled).tolist())
                    if cover:
                        matched = table.max(axis=1, initial=0).tolist()
                        covered = max(covered, own.covered(matched, as_cues=as_cues))
            wording = self._known.get(pair[0])
            found[row] = Likeness(
                np.sqrt(best), cosine, bool(wording and len(wording.chunks) > 1), covered
            )
        return found


def probes(meaning: Meaning, texts: Iterable[str]) -> dict[str, Probe]:
    """Prepare texts for matching, in one pass over the entries' vectors.

    A text is left out if the model can read no word of it.
    """
    embeddings = {text: meaning.embed(text, True) for text in texts}
    if not embeddings:
        return {}
    closeness = meaning.closeness((each.pooled for each in embeddings.values()), centred=True)
    known: dict[str, _Stored] = {}
    found = {
        text: Probe(meaning, embeddings[text], each, known)
        for text, each in zip(embeddings, closeness, strict=True)
    }
    return {text: probe for text, probe in found.items() if probe.words}
