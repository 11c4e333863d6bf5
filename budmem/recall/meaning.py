"""The entries' vectors: keeping them in sync with the index, and comparing texts with them.

`VectorCache` keys vectors by a hash of their text, and is stored with the clone's local state. So
nothing is embedded again when an entry moves, the branch changes, or `.budmem/` is deleted. The
index holds a copy of each entry's chunk vectors, so that a query reads them in one scan. The
vectors of an entry's cues are stored under the negative of its row number.
"""

import json
import math
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from budmem.entry import Entry, cue_text
from budmem.errors import warn
from budmem.recall.index.database import content_key
from budmem.recall.index.filters import Filters
from budmem.recall.index.index import Index
from budmem.recall.index.word_index import Selection
from budmem.recall.model import Embedding, Floats, Model, chunk_starts, unit
from budmem.store.local import state

_MOMENT_SECONDS = 0.5  # how long an interactive command may spend embedding new entries
_MOMENT_ROWS = 512
# Interactive commands skip entries of this many characters or more, since embedding just one would
# exceed their time limit.
_MOMENT_TEXT = 16_000
_BATCH_TEXT = 6_000  # how many characters to embed between checks of the deadline
_SAVE_EVERY = 128  # entries to embed per batch, and so the most that an interrupted run loses
_BLOCK = 256  # vectors to multiply at a time; as floats, this many fit in the CPU cache
_MEAN_SAMPLE = 1000
# The mean of the entries' vectors is computed as sum / (count + this number). That pulls the mean
# towards zero in a small store. With few entries, a plain mean would reflect individual entries,
# and not what all entries have in common.
_MEAN_DAMPING = 20


_BUSY_SECONDS = 2
_SPARE = 1000  # keep at least this many unused vectors cached, since other branches may need them
_SCHEMA = """
    PRAGMA synchronous = OFF;
    PRAGMA page_size = 16384;
    CREATE TABLE IF NOT EXISTS vectors(content TEXT PRIMARY KEY, chunks NOT NULL, tokens NOT NULL)
"""

# Token vectors are quantised to two bits per dimension, which ranks about as well as floats. These
# four levels and the threshold between them are optimal for a normal distribution.
_LEVELS, _STEP = np.array([-1.51, -0.453, 0.453, 1.51], np.float32), 0.98
_SHIFTS = np.array([0, 2, 4, 6], np.uint8)
_UNPACKED = _LEVELS[(np.arange(256)[:, None] >> _SHIFTS) & 3]


class Closeness(NamedTuple):
    """The cosine similarity between one query and the closest chunk of each entry.

    `rows` are the entries' row numbers in the index. An entry's "Applies when" phrases are embedded
    separately from its text, under the negated number: -7 for the entry in row 7.
    """

    rows: NDArray[np.int64]  # in ascending order
    cosines: Floats

    def of(self, row: int) -> float | None:
        at = self.rows.searchsorted(row)
        return float(self.cosines[at]) if at < len(self.rows) and self.rows[at] == row else None

    def ranked(self) -> Iterator[tuple[int, float]]:
        """Yield the rows with their cosines, the closest first."""
        for at in np.argsort(-self.cosines):
            yield int(self.rows[at]), float(self.cosines[at])


class _Matrix:
    """The vectors of all entries, loaded into one array by a single query of the index.

    A long text is embedded in chunks, so one entry may have several vectors.
    """

    def __init__(self, index: Index, model: Model, cues: bool) -> None:
        # Concatenate everything into one result row, which is twice as fast as a row per entry.
        rows, sizes, data = index.db.execute(
            """SELECT group_concat(row), group_concat(length(chunks) / ?2),
                CAST(group_concat(chunks, '') AS BLOB)
            FROM vectors NOT INDEXED
            WHERE row > ?3 AND model = ?1 AND length(chunks) AND length(chunks) % ?2 = 0""",
            (model.digest, model.dimensions, -math.inf if cues else 0),
        ).fetchone()
        self.rows = np.fromstring(rows or "", np.int64, sep=",")
        # The vectors of `rows[i]` are `vectors[bounds[i] : bounds[i + 1]]`.
        self.bounds = np.fromstring(f"0,{sizes or ''}", np.int64, sep=",").cumsum()
        self.vectors = np.frombuffer(data or b"", np.int8).reshape(-1, model.dimensions)

    @cached_property
    def mean(self) -> Floats:
        sample = self.vectors[:: len(self.vectors) // _MEAN_SAMPLE + 1].astype(np.float32)
        mean: Floats = unit(sample).sum(axis=0) / (len(sample) + _MEAN_DAMPING)
        return mean

    def cosines(self, queries: Floats, origin: Floats) -> Floats:
        """Return the cosine similarity of each query with each entry.

        An entry has one vector for each chunk of its text, and the chunk closest to the query
        counts. The vectors are compared as if `origin` had been subtracted from all of them.
        """
        queries = unit(queries - origin)
        probes = np.vstack([queries, origin]).T
        dots = np.empty((len(self.vectors), len(queries) + 1), np.float32)
        for start in range(0, len(dots), _BLOCK):
            block = self.vectors[start : start + _BLOCK].astype(np.float32)
            lengths = np.sqrt(np.vecdot(block, block) + 1e-9)
            dots[start : start + _BLOCK] = block @ probes / lengths[:, None]
        # The cosines must be those of `vector - origin`. Derive them from the dot products above,
        # which is cheaper than subtracting `origin` from every stored vector.
        distances = np.sqrt(np.maximum(1 - 2 * dots[:, -1:] + origin @ origin, 1e-6))
        cosines = (dots[:, :-1] - queries @ origin) / distances
        return np.maximum.reduceat(cosines, self.bounds[:-1]).T


class Meaning:
    def __init__(self, index: Index, model: Model) -> None:
        self.index, self.model, self.embed = index, model, model.embed_one
        self._cache = VectorCache(index.store.state_dir, model)
        self._told_of_backlog = False
        self._matrix: tuple[object, _Matrix] | None = None

    def closeness(
        self, queries: Iterable[Floats], *, centred: bool, cues: bool = True
    ) -> list[Closeness]:
        """Return each query vector's cosine similarity with every entry.

        With `centred`, the entries' mean vector is subtracted first, to ignore what all entries
        have in common. With `cues`, the entries' "Applies when" phrases are compared too.
        """
        matrix = self._current_matrix(cues)
        origin = matrix.mean if centred else np.zeros(self.model.dimensions, np.float32)
        tables = matrix.cosines(np.array(list(queries)), origin)
        return [Closeness(matrix.rows, cosines) for cosines in tables]

    def nearest(
        self, vector: Floats, filters: Filters, limit: int, also: Iterable[int]
    ) -> dict[int, float | None]:
        """Return the cosines with `vector` of the `limit` closest entries, keyed by row number.

        The rows in `also` are always included, with None if they have no vector yet.
        """
        (closeness,) = self.closeness([vector], centred=False, cues=False)
        best = Selection.of(self.index, filters).first(closeness.ranked(), limit)
        return {row: closeness.of(row) for row in (*also, *best)}

    def vector(self, text: str, *, keep: bool = False) -> Floats:
        """Return one vector for a whole text, from the cache if possible.

        With `keep`, a newly computed vector is added to the cache.
        """
        found = self.stored([text]) if keep else self._cached([text])
        if not found:
            return self.embed(text).pooled
        return unit(unpack_chunks(found[text][1], self.model.dimensions).sum(axis=0))

    def pooled(self, rows: Iterable[int]) -> dict[int, Floats]:
        """Return one vector for each entry's whole text, by row. Unembedded entries are omitted."""
        matrix, found = self._current_matrix(cues=False), {}
        wanted = np.array(list(rows), np.int64)
        for at in np.flatnonzero(np.isin(matrix.rows, wanted)):
            chunks = matrix.vectors[matrix.bounds[at] : matrix.bounds[at + 1]].astype(np.float32)
            found[int(matrix.rows[at])] = unit(unit(chunks).sum(axis=0))
        return found

    def _current_matrix(self, cues: bool) -> _Matrix:
        state = self.index.db, self.index.generation, self._count(), cues
        if not self._matrix or self._matrix[0] != state:
            self._matrix = state, _Matrix(self.index, self.model, cues)
        return self._matrix[1]

    def _count(self) -> int:
        query = "SELECT count(*) FROM vectors WHERE model = ? AND row > 0"
        return self.index.number(query, self.model.digest)

    def stored(self, texts: Collection[str]) -> dict[str, tuple[list[int], bytes, bytes]]:
        """Return each text's token ids, packed chunk vectors and packed token vectors.

        Texts that are not in the cache yet are embedded and added to it.
        """
        found = self._cached(texts)
        if missing := [text for text in texts if text not in found]:
            embeddings = self.model.embed(missing)
            self._cache.put(dict(zip(map(content_key, missing), embeddings, strict=True)))
            found |= self._cached(missing)
        return found

    def _cached(self, texts: Collection[str]) -> dict[str, tuple[list[int], bytes, bytes]]:
        keys, size, found = {content_key(text): text for text in texts}, self.model.dimensions, {}
        chunks, tokens = self._cache.get("chunks", keys), self._cache.get("tokens", keys)
        for key in chunks.keys() & tokens.keys():
            ids = self.model.encode(keys[key])
            whole = len(chunk_starts(len(ids))) * size, len(ids) * token_bytes(size)
            if (len(chunks[key]), len(tokens[key])) == whole:
                found[keys[key]] = ids, chunks[key], tokens[key]
        return found

    def catch_up(self) -> None:
        """Spend a short, fixed time embedding entries that lack vectors, and warn if any remain.

        The newest entries go first. Call this before reading any entries from the index, not
        between two reads. It writes to the index, and a write ends SQLite's read snapshot. A later
        read could then see other processes' changes, and disagree with an earlier read.
        """
        rows = self.unembedded()
        if not rows:
            return
        newest = self.index.load(rows[:_MOMENT_ROWS])
        short = [each for each in map(newest.get, rows) if each and len(each.text) < _MOMENT_TEXT]
        self._embed(short, time.monotonic() + _MOMENT_SECONDS)
        if (left := len(self.unembedded())) and not self._told_of_backlog:
            self._told_of_backlog = True
            subject = "1 entry is" if left == 1 else f"{left:,} entries are"
            advice = "Run `budmem index` to finish the vectors."
            warn(__name__, "%s found by keywords only so far. %s", subject, advice)

    def complete(self, progress: Callable[[int, int], None] | None = None) -> None:
        """Embed every entry that lacks vectors. No lock is held while the model runs."""
        waiting, cached = self.unembedded(), {None, *self._cache.keys()}
        listed = self.index.db.execute("SELECT row, content, cues FROM entries").fetchall()
        lost = (row for row, *keys in listed if not cached.issuperset(keys))
        rows = list(dict.fromkeys([*waiting, *lost]))
        for start in range(0, len(rows), _SAVE_EVERY):
            if progress:
                progress(start, len(rows))
            self._embed(self.index.load(rows[start : start + _SAVE_EVERY]).values())
        self.unembedded()
        self._cache.prune({key for _, *keys in listed for key in keys})
        if progress and rows:
            progress(len(rows), len(rows))
        if self._cache.is_in_memory:
            folder = self.index.store.state_dir
            warn(
                __name__, "Vectors cannot be saved in %s, so every command makes them anew.", folder
            )

    def _embed(self, entries: Iterable[Entry], deadline: float = math.inf) -> None:
        """Embed and cache each entry's text and "Applies when" phrases. Stop after `deadline`."""
        texts = [text for entry in entries for text in (entry.wording, cue_text(entry)) if text]
        ends = zip(texts, accumulate(map(len, texts)), strict=True)
        for _, batch in groupby(ends, key=lambda pair: pair[1] // _BATCH_TEXT):
            if time.monotonic() < deadline:
                self.stored({text for text, _ in batch})

    def unembedded(self) -> list[int]:
        """Copy cached vectors into the index, and return the rows that still lack vectors.

        Undated entries, such as those written directly in MEMORY.md, come first, then the newest.
        """
        if self._count() == self.index.count():
            return []
        digest = self.model.digest
        listed = self.index.db.execute(
            """SELECT row, content, cues FROM entries WHERE row IN (
                SELECT row FROM entries EXCEPT SELECT row FROM vectors WHERE model = ?
            ) ORDER BY date IS NULL DESC, date DESC, row DESC""",
            (digest,),
        ).fetchall()
        cached = self._cache.get("chunks", [key for _, *keys in listed for key in keys if key])
        sound = {
            key for key, data in cached.items() if data and not len(data) % self.model.dimensions
        }
        copies, waiting = [], []
        for row, content, cues in listed:
            keys = {row: content, -row: cues} if cues else {row: content}
            if sound.issuperset(keys.values()):
                copies += [(signed, digest, cached[key]) for signed, key in keys.items()]
            else:
                waiting.append(row)
        if copies:
            # Ignore a failed write, as on a full disk: keyword search still finds the entries. The
            # SELECT skips any entry that another process has removed meanwhile.
            with suppress(sqlite3.OperationalError), self.index.writing() as db:
                copy = "REPLACE INTO vectors SELECT ?1, ?2, ?3 FROM entries WHERE row = abs(?1)"
                db.executemany(copy, copies)
        return waiting

    def close(self) -> None:
        self.embed.cache_clear()
        self._cache.close()


class VectorCache:
    """An SQLite cache of embeddings, with one file per model, shared by all git worktrees.

    It never raises a storage error: if the file is unusable, it falls back to memory.
    """

    def __init__(self, folder: Path, model: Model) -> None:
        self._path = folder / f"vectors-1-{model.digest}-{model.dimensions}.sqlite"
        self._db: sqlite3.Connection | None = None
        self.is_in_memory = False  # set when the cache file turns out to be unusable

    def get(self, column: Literal["chunks", "tokens"], keys: Collection[str]) -> dict[str, bytes]:
        query = f"""SELECT content, CAST({column} AS BLOB) FROM vectors
            WHERE content IN (SELECT value FROM json_each(?))"""
        return dict(self._run(query, [(json.dumps(list(keys)),)]))

    def put(self, embeddings: Mapping[str, Embedding]) -> None:
        rows = [
            (key, _pack_chunks(each.chunks), _pack_tokens(each.tokens))
            for key, each in embeddings.items()
        ]
        self._run("REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def keys(self) -> list[str]:
        """Return the keys of all cached vectors, oldest first."""
        return [key for (key,) in self._run("SELECT content FROM vectors ORDER BY rowid", [()])]

    def prune(self, needed: Collection[str]) -> None:
        """Delete the cache files of other models, and trim this model's cache.

        Of the vectors whose keys are not in `needed`, only the newest are kept.
        """
        spare = [(key,) for key in self.keys() if key not in needed]
        self._run("DELETE FROM vectors WHERE content = ?", spare[: -max(_SPARE, len(needed))])
        with suppress(OSError):
            for path in self._path.parent.glob("vectors-*.sqlite*"):
                if not path.name.startswith(self._path.name):
                    path.unlink()

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def _run(self, sql: str, parameter_sets: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Run a statement once per set of parameters, in one transaction, and return all rows.

        If the file is damaged, delete it and retry. After any other failure, switch to an in-memory
        database and retry. Return [] if every attempt fails.
        """
        for attempt in range(3):
            try:
                with self._connection() as db:
                    return [row for each in parameter_sets for row in db.execute(sql, each)]
            except (OSError, *state.FAILURES) as error:
                self.close()
                self.is_in_memory = attempt > 0 or not state.is_damage(error)
                if not self.is_in_memory:
                    with suppress(OSError):
                        self._path.unlink()
        return []

    def _connection(self) -> sqlite3.Connection:
        if not self._db:
            if not self.is_in_memory:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            place = ":memory:" if self.is_in_memory else self._path
            self._db = sqlite3.connect(place, timeout=_BUSY_SECONDS, check_same_thread=False)
            self._db.executescript(_SCHEMA)
        return self._db


def token_bytes(dimensions: int) -> int:
    return -(-dimensions // 4)


def unpack_tokens(data: bytes, dimensions: int) -> Floats:
    values = _UNPACKED.take(np.frombuffer(data, np.uint8), axis=0)
    return unit(values.reshape(-1, 4 * token_bytes(dimensions))[:, :dimensions])


def unpack_chunks(data: bytes, dimensions: int) -> Floats:
    return unit(np.frombuffer(data, np.int8).reshape(-1, dimensions).astype(np.float32))


def _pack_tokens(tokens: Floats) -> bytes:
    count, dimensions = tokens.shape
    codes = np.zeros((count, 4 * token_bytes(dimensions)), np.uint8)
    codes[:, :dimensions] = np.digitize(tokens * dimensions**0.5, [-_STEP, 0, _STEP])
    return bytes((codes.reshape(-1, 4) << _SHIFTS).sum(axis=1, dtype=np.uint8))


def _pack_chunks(chunks: Floats) -> bytes:
    peaks = np.maximum(np.abs(chunks).max(axis=1, keepdims=True), 1e-9)
    return bytes(np.round(chunks / peaks * 127).astype(np.int8))
