"""Vectors on disk, keyed by a hash of their text. A failure of this cache never reaches callers.

It lies among the clone's local state. So nothing is embedded again when an entry is moved, the
branch changes, or `.budmem/` is deleted.
"""

import json
import sqlite3
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from budmem.recall.model import Embedding, Floats, Model, unit
from budmem.store.local import state

_BUSY_SECONDS = 2
_SPARE = 1000  # unneeded vectors to keep, since other branches may still use them
_SCHEMA = """
    PRAGMA synchronous = OFF;
    PRAGMA page_size = 16384;
    CREATE TABLE IF NOT EXISTS vectors(content TEXT PRIMARY KEY, chunks NOT NULL, tokens NOT NULL)
"""

# A token keeps two bits for each dimension, which ranks about as well as floats. The levels and the
# step between them are optimal for a normal distribution.
_LEVELS, _STEP = np.array([-1.51, -0.453, 0.453, 1.51], np.float32), 0.98
_SHIFTS = np.array([0, 2, 4, 6], np.uint8)
_UNPACKED = _LEVELS[(np.arange(256)[:, None] >> _SHIFTS) & 3]


class VectorCache:
    """One file for each model, shared by all the worktrees of a repository."""

    def __init__(self, folder: Path, model: Model) -> None:
        self._path = folder / f"vectors-1-{model.digest}-{model.dimensions}.sqlite"
        self._db: sqlite3.Connection | None = None
        self.is_in_memory = False  # because the file cannot be used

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
        """The keys that have vectors, oldest first."""
        return [key for (key,) in self._run("SELECT content FROM vectors ORDER BY rowid", [()])]

    def prune(self, needed: Collection[str]) -> None:
        """Delete other models' files, and the oldest unneeded vectors if there are too many."""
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
        """Run a statement for each set of parameters, in one transaction.

        A damaged file is replaced. After any other failure, the cache is kept in memory.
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
