"""The model, and the entries' vectors kept in step with the index."""

import json
import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from budmem.entry import Entry, cue_text
from budmem.recall.embedding.matrix import Matrix
from budmem.recall.embedding.model import (
    STRIDE,
    WINDOW,
    Embedding,
    Floats,
    Model,
    chunk_starts,
)
from budmem.recall.embedding.vector_cache import (
    VectorCache,
    token_bytes,
    unpack_chunks,
)
from budmem.recall.index.index import Index

log = logging.getLogger(__name__)

_MOMENT_SECONDS = 0.5  # what an interactive command gives to a backlog
_MOMENT_ROWS = 512
_MOMENT_TEXT = 16_000  # characters; a longer entry alone would outlast the moment
_BATCH_TEXT = 3_000  # characters that are embedded between two looks at the clock
_HELD_TEXT = 30_000  # characters whose vectors are in memory at once, as floats
_SAVE_EVERY = 128  # entries; what an interrupted `index` can lose

Progress = Callable[[int, int], None]
Key = TypeVar("Key")


@dataclass(frozen=True, eq=False)
class Stored:
    """An entry's vectors. Tokens stay packed, so that a long entry can be unpacked in part."""

    ids: list[int]
    chunks: Floats
    data: bytes

    def packed(self, chunk: int) -> tuple[list[int], bytes]:
        size, start = token_bytes(self.chunks.shape[1]), chunk * STRIDE
        return self.ids[start : start + WINDOW], self.data[start * size : (start + WINDOW) * size]


class Meaning:
    def __init__(self, index: Index, model: Model) -> None:
        self.index, self.model = index, model
        self._cache = VectorCache(index.store.state_dir, model)
        self._matrix = Matrix(index, self._cache, model)
        self._told_of_backlog = False
        self.embed: Callable[[str], Embedding] = model.embed_one

    def nearest(self, embedding: Embedding, limit: int) -> list[tuple[int, float]]:
        """The rows whose wording is closest to a text, best first, with their cosines."""
        rows, cosines = self.cosines(embedding.pooled[None], centred=False)
        return best_rows(rows[rows > 0], cosines[0][rows > 0], limit)

    def cosines(self, queries: Floats, *, centred: bool) -> tuple[NDArray[np.int64], Floats]:
        """Each chunk's row (negative for a chunk of cues), and its cosine with each query."""
        if not self._matrix.refresh():
            return np.zeros(0, np.int64), np.zeros((len(queries), 0), np.float32)
        return self._matrix.cosines(queries, centred=centred)

    def packed(self, entries: dict[int, Entry], *, cues: bool = False) -> dict[int, Stored]:
        """Packed vectors of entries, or of their cues. Vectors lost from the cache are remade."""
        entries = {row: entry for row, entry in entries.items() if entry.when} if cues else entries
        found = self._read(entries, cues)
        if len(found) < len(entries) and self._matrix.counts_on(entries.keys() - found.keys()):
            self._matrix.repack_all()
            self.catch_up()
            return self._read(entries, cues)
        return found

    def openings(self, rows: Collection[int]) -> dict[int, Floats]:
        """Each row's first chunk vector, if cached. Neither entries nor tokens are read."""
        contents, size = self._contents(rows), self.model.dimensions
        chunks = self._cache.get("chunks", contents.values())
        whole = {content: data for content, data in chunks.items() if data and not len(data) % size}
        return {
            row: unpack_chunks(whole[key][:size], size)[0]
            for row, key in contents.items()
            if key in whole
        }

    def words(self, embedding: Embedding) -> tuple[list[int], list[str]]:
        """Where each word of an embedded text starts among its tokens, and how it is spelt."""
        ids = embedding.ids.tolist()
        starts = self.model.word_starts(ids)
        return starts, [
            self.model.spell(ids[start:end]) for start, end in pairwise([*starts, len(ids)])
        ]

    def catch_up(self) -> None:
        """Embed the newest entries without vectors for a moment, and warn if some are left.

        This writes to the index, which makes other processes' changes visible. So call it before
        reading the entries to compare.
        """
        if not self._matrix.refresh():
            return
        deadline, done = time.monotonic() + _MOMENT_SECONDS, list[int]()
        rows = self._matrix.waiting(_MOMENT_ROWS)
        entries = self.index.load(rows)
        texts = {row: entry.text + cue_text(entry) for row, entry in entries.items()}
        fitting = [row for row in rows if row in entries and len(entries[row].text) < _MOMENT_TEXT]
        for batch in _batches(fitting, texts, _BATCH_TEXT):
            if time.monotonic() > deadline:
                break
            self._embed_rows({row: entries[row] for row in batch})
            done += batch
        if done:
            self._matrix.refresh(done)
        if rows and not self._told_of_backlog and (left := self._matrix.count_waiting()):
            self._told_of_backlog = True
            subject = "1 entry is" if left == 1 else f"{left:,} entries are"
            log.warning(
                "%s found by keywords only so far. Run `budmem index` to finish the vectors.",
                subject,
            )

    def complete(self, progress: Progress | None = None) -> None:
        """Embed every entry without vectors, saving in batches.

        No lock is held while the model runs.
        """
        rows = self.unembedded()
        for start in range(0, len(rows), _SAVE_EVERY):
            if progress:
                progress(start, len(rows))
            entries = self.index.load(rows[start : start + _SAVE_EVERY])
            self._embed_rows(entries)
            self._matrix.refresh(entries)
        if self._matrix.refresh():
            self._matrix.refresh(self._matrix.waiting(self.index.count()))
        keys = self.index.db.execute("SELECT content, cues FROM entries")
        self._cache.prune({key for pair in keys for key in pair})
        if progress and rows:
            progress(len(rows), len(rows))
        if self._cache.has_unsaved:
            log.warning(
                "Vectors cannot be saved in %s, so every command makes them anew.",
                self.index.store.state_dir,
            )

    def unembedded(self) -> list[int]:
        """The rows whose wording or cues the cache has no vectors for, newest first."""
        listed = self.index.db.execute(
            "SELECT row, content, cues FROM entries ORDER BY date IS NULL DESC, date DESC"
        )
        cached = {None, *self._cache.contents()}
        return [row for row, *contents in listed.fetchall() if not cached.issuperset(contents)]

    def close(self) -> None:
        self.model.embed_one.cache_clear()
        self._cache.close()

    def _read(self, entries: dict[int, Entry], cues: bool) -> dict[int, Stored]:
        contents = self._contents(entries, cues)
        chunks = self._cache.get("chunks", contents.values())
        tokens = self._cache.get("tokens", contents.values())
        dimensions, whole, damaged = self.model.dimensions, {}, []
        for row, content in contents.items():
            if content in chunks and content in tokens:
                ids = self.model.encode(cue_text(entries[row]) if cues else entries[row].wording)
                sizes = len(chunk_starts(len(ids))) * dimensions, len(ids) * token_bytes(dimensions)
                if sizes == (len(chunks[content]), len(tokens[content])):
                    whole[row] = ids
                else:
                    damaged.append(content)
        if damaged:
            self._cache.discard(damaged)
        vectors = unpack_chunks(b"".join(chunks[contents[row]] for row in whole), dimensions)
        bounds = pairwise(
            accumulate((len(chunk_starts(len(ids))) for ids in whole.values()), initial=0)
        )
        return {
            row: Stored(ids, vectors[start:end], tokens[contents[row]])
            for (row, ids), (start, end) in zip(whole.items(), bounds, strict=True)
        }

    def _embed_rows(self, entries: dict[int, Entry]) -> None:
        texts = {content: entries[row].wording for row, content in self._contents(entries).items()}
        texts |= {
            content: cue_text(entries[row])
            for row, content in self._contents(entries, cues=True).items()
        }
        cached = self._cache.get("chunks", texts)
        missing = [
            key for key in texts if not cached.get(key) or len(cached[key]) % self.model.dimensions
        ]
        for batch in _batches(missing, texts, _HELD_TEXT):
            self._cache.put(
                dict(zip(batch, self.model.embed([texts[key] for key in batch]), strict=True))
            )

    def _contents(self, rows: Collection[int], cues: bool = False) -> dict[int, str]:
        query = f"""SELECT row, {"cues" if cues else "content"} AS key FROM entries
                    WHERE row IN (SELECT value FROM json_each(?)) AND key IS NOT NULL"""
        return dict(self.index.db.execute(query, (json.dumps(list(rows)),)).fetchall())


def best_rows(rows: NDArray[np.int64], scores: Floats, limit: int) -> list[tuple[int, float]]:
    """The best distinct rows, each with the score of its best chunk."""
    reach = 2 * limit
    while True:
        top = (
            np.argpartition(-scores, reach)[:reach]
            if reach < len(scores)
            else np.arange(len(scores))
        )
        top = top[np.argsort(-scores[top], kind="stable")]
        best: dict[int, float] = {}
        for row, score in zip(rows[top].tolist(), scores[top].tolist(), strict=True):
            best.setdefault(row, score)
        if len(best) >= limit or reach >= len(scores):
            return list(best.items())[:limit]
        reach *= 8


def _batches(keys: Sequence[Key], texts: Mapping[Key, str], size: int) -> Iterator[list[Key]]:
    """Runs of keys whose texts come to about `size` characters."""
    batch: list[Key] = []
    filled = 0
    for key in keys:
        batch.append(key)
        filled += len(texts[key])
        if filled >= size:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch
