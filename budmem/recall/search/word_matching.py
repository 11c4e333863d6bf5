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

# The relative weight of a stop word in a query. It is not 0, because words such as "when" or "why"
# still say what kind of answer is wanted.
_STOP_WEIGHT = 0.4
# The weight of a stop word in an entry, when measuring how much of the entry a query matches.
_STOP_COVER = 0.15
# A cue is a phrase that says when an entry applies, such as "slow tests". Its score is the share of
# its words that the query matches. Each cue is scored as if it had this many extra unmatched words,
# so that a one-word cue does not get a full score too easily. An entry's text is scored in the same
# way.
_UNMATCHED = 0.5
_FOREIGN_PIECES = 3  # a word split into this many tokens or more counts as unknown to the model


class Likeness(NamedTuple):
    """How well an entry matches a query."""

    words: Floats  # for each word of the query, how well the entry's closest word matches it
    cosine: float  # the cosine between the whole query and the entry's closest chunk
    is_long: bool = False
    # How much of the entry's text the query matches, or of one of its "Applies when" phrases if
    # that share is higher.
    covered: float = 0.0


class _Words:
    """A stretch of text as words, each with a unit vector: the sum of its tokens' vectors."""

    def __init__(self, model: Model, ids: list[int], tokens: Floats) -> None:
        starts = model.word_starts(ids)
        self.vectors = unit(np.add.reduceat(tokens, starts) if len(starts) < len(ids) else tokens)
        self.pieces = [ids[start:end] for start, end in pairwise([*starts, len(ids)])]
        self._model = model

    @cached_property
    def spelt(self) -> list[str]:
        """Each word's text in lower case, or "" for a word that the tokenizer does not know."""
        return [self._model.tokenizer.decode(ids).strip().lower() for ids in self.pieces]

    def covered(self, best: Iterable[float], *, as_cues: bool) -> float:
        """Return how much of this text a query matches, as a weighted mean of `best`.

        `best` has, for each word of this text, its highest cosine with a query word. With
        `as_cues`, the text is a list of phrases that say when an entry applies, such as "slow
        tests; flaky CI". Each phrase then gets its own mean, and the highest is returned.
        """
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
    """A text's cached vectors. Token vectors are unpacked lazily, one chunk at a time."""

    def __init__(self, model: Model, ids: list[int], chunks: bytes, tokens: bytes) -> None:
        self._model, self._ids, self._tokens = model, ids, tokens
        self.chunks = unpack_chunks(chunks, model.dimensions)
        self._unpacked: dict[int, _Words] = {}

    def words_for(self, query: Embedding) -> _Words:
        """Return the word vectors of the chunk of this text that best matches the query."""
        start = self._best_chunk(query) * STRIDE if len(self.chunks) > 1 else 0
        if start not in self._unpacked:
            size = token_bytes(self._model.dimensions)
            data = self._tokens[start * size : (start + WINDOW) * size]
            tokens = unpack_tokens(data, self._model.dimensions)
            self._unpacked[start] = _Words(self._model, self._ids[start : start + WINDOW], tokens)
        return self._unpacked[start]

    def _best_chunk(self, query: Embedding) -> int:
        """Return the index of the chunk that best matches the query.

        A chunk scores its cosine with the query, plus a bonus for containing query tokens that few
        other chunks contain.
        """
        windows = (set(self._ids[start : start + WINDOW]) for start in chunk_starts(len(self._ids)))
        held = np.array([[token in window for token in set(query.ids)] for window in windows])
        worth = held.any(axis=0) / np.maximum(held.sum(axis=0), 1)
        return int(np.argmax(self.chunks @ query.pooled + held @ worth / max(1, worth.sum())))


class Probe:
    """A query prepared for word-by-word matching: a vector and a weight for each of its words.

    The weights sum to 1, and rare words weigh more.
    """

    def __init__(
        self,
        meaning: Meaning,
        embedding: Embedding,
        closeness: Closeness,
        known: dict[str, _Stored],
    ) -> None:
        self.meaning, self.embedding, self.closeness = meaning, embedding, closeness
        # A cache of entries' vectors, keyed by text. One search may build a `Probe` for each part
        # of its query, and they all share this cache.
        self._known = known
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
        # `unfamiliar` is the share of the query's weight on words that the model does not know.
        is_strange = [len(own.pieces[at]) >= _FOREIGN_PIECES for at in kept]
        self.unfamiliar = float(self.weights @ is_strange)

    def closest(self, selection: Selection, limit: int) -> set[int]:
        """Return the index rows of the `limit` entries in `selection` nearest to the whole query.

        An entry can be near by its text, or by its cues (its "Applies when" phrases).
        """
        return set(selection.first(self.closeness.ranked(), limit))

    def match(self, entries: Mapping[int, Entry], *, cover: bool = False) -> dict[int, Likeness]:
        """Return how well each entry's text or cues match the query, keyed by row.

        Entries with no vectors yet are left out. Each query word scores the square root of its best
        cosine with a word of the entry. The root favours an entry that matches every word somewhat
        over one that matches a few words exactly. `Likeness.covered` is computed only if `cover` is
        true.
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
    """Return a `Probe` for each query text, comparing all with the entries' vectors in one pass.

    A text is left out if the model can read none of its words.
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
