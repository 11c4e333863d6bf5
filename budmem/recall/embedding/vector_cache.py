"""A cache of vectors on disk, keyed by a hash of their text. Its failures never reach callers."""

import json
import logging
import sqlite3
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from budmem.recall.embedding.model import Embedding, Floats, Model, unit
from budmem.store.local import state

log = logging.getLogger(__name__)

_FORMAT = 1
_BUSY_SECONDS = 2
# How many unneeded vectors to keep, since other branches may still use them.
_SPARE = 1000

# A token keeps two bits for each dimension, which ranks about as well as floats. The levels and the
# step between them are optimal for a normal distribution.
_LEVELS = np.array([-1.51, -0.453, 0.453, 1.51], np.float32)
_STEP = 0.98
_SHIFTS = np.array([0, 2, 4, 6], np.uint8)
_UNPACKED = _LEVELS[(np.arange(256)[:, None] >> _SHIFTS) & 3]

Column = Literal["chunks", "tokens"]


class VectorCache:
    """One file for each model, shared by all the worktrees of a repository."""

    def __init__(self, folder: Path, model: Model) -> None:
        self._path = folder / f"vectors-{_FORMAT}-{model.digest}-{model.dimensions}.sqlite"
        self._db: sqlite3.Connection | None = None
        self._unsaved: dict[str, dict[Column, bytes]] = {}

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def get(self, column: Column, contents: Collection[str]) -> dict[str, bytes]:
        rows = self._run(
            f"SELECT content, CAST({column} AS BLOB) FROM vectors WHERE content IN "
            "(SELECT value FROM json_each(?))",
            [(json.dumps(list(contents)),)],
        )
        return dict(rows or ()) | {
            key: self._unsaved[key][column] for key in contents if key in self._unsaved
        }

    def put(self, embeddings: Mapping[str, Embedding]) -> None:
        rows = [
            (key, _pack_chunks(value.chunks), _pack_tokens(value.tokens))
            for key, value in embeddings.items()
        ]
        if self._run("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows) is None:
            self._unsaved |= {
                key: {"chunks": chunks, "tokens": tokens} for key, chunks, tokens in rows
            }

    def contents(self) -> list[str]:
        """The keys that have vectors, oldest first."""
        saved = self._run("SELECT content FROM vectors ORDER BY rowid", [()]) or []
        return [*(key for (key,) in saved), *self._unsaved]

    def discard(self, contents: Collection[str]) -> None:
        self._run("DELETE FROM vectors WHERE content = ?", [(key,) for key in contents])

    def prune(self, needed: Collection[str]) -> None:
        """Delete other models' files, and the oldest unneeded vectors if there are too many."""
        spare = [key for key in self.contents() if key not in needed]
        self.discard(spare[: -max(_SPARE, len(needed))])
        with suppress(OSError):
            for path in self._path.parent.glob("vectors-*.sqlite*"):
                if not path.name.startswith(self._path.name):
                    path.unlink()

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _run(self, sql: str, parameter_sets: Sequence[tuple[Any, ...]]) -> list[Any] | None:
        """Run a statement for each set of parameters in one transaction.

        Return rows, or None on failure.
        """
        for _ in range(2):
            try:
                with self._connection() as db:
                    return [
                        row for parameters in parameter_sets for row in db.execute(sql, parameters)
                    ]
            except (OSError, *state.FAILURES) as error:
                log.debug("Cannot use %s: %s", self._path, error)
                if not state.is_damage(error):
                    break
                self.close()
                with suppress(OSError):
                    self._path.unlink()
        return None

    def _connection(self) -> sqlite3.Connection:
        if not self._db:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, check_same_thread=False)
            try:
                self._db.executescript(
                    """
                    PRAGMA synchronous = OFF;
                    PRAGMA page_size = 16384;
                    CREATE TABLE IF NOT EXISTS vectors(
                        content TEXT PRIMARY KEY, chunks NOT NULL, tokens NOT NULL
                    )
                    """
                )
            except state.FAILURES:
                self.close()
                raise
        return self._db


def token_bytes(dimensions: int) -> int:
    return -(-dimensions // 4)


def unpack_tokens(data: bytes, dimensions: int) -> Floats:
    codes = np.frombuffer(data, np.uint8)
    return unit(
        _UNPACKED.take(codes, axis=0).reshape(-1, 4 * token_bytes(dimensions))[:, :dimensions]
    )


def unpack_chunks(data: bytes, dimensions: int) -> Floats:
    return unit(np.frombuffer(data, np.int8).reshape(-1, dimensions).astype(np.float32))


def _pack_tokens(tokens: Floats) -> bytes:
    count, dimensions = tokens.shape
    codes = np.zeros((count, 4 * token_bytes(dimensions)), np.uint8)
    codes[:, :dimensions] = np.digitize(tokens * dimensions**0.5, [-_STEP, 0, _STEP])
    packed: NDArray[np.uint8] = (codes.reshape(-1, 4) << _SHIFTS).sum(axis=1, dtype=np.uint8)
    return packed.tobytes()


def _pack_chunks(chunks: Floats) -> bytes:
    peaks = np.maximum(np.abs(chunks).max(axis=1, keepdims=True), 1e-9)
    packed: NDArray[np.int8] = np.round(chunks / peaks * 127).astype(np.int8)
    return packed.tobytes()
