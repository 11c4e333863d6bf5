"""Every chunk's vector, packed into blocks in the index so that a query reads few rows.

The chunks of an entry's cues are filed under the negative of its row.

Triggers mark a block stale when one of its entries changes, in any process. So one `add` repacks
one block.
"""

import json
import logging
import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from budmem.recall.embedding.model import Floats, Model, unit
from budmem.recall.embedding.vector_cache import VectorCache, unpack_chunks
from budmem.recall.index.index import Index

log = logging.getLogger(__name__)

# Rows in a block: few enough to repack after each add, and to fit the processor's cache as floats.
_BLOCK = 256
_BLOCKS_AT_ONCE = 32  # in one transaction, so that a writer never waits long
# Shrinks the mean vector of a small store, where the mean would reflect single entries and not what
# all entries share.
_MEAN_DAMPING = 20

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS vector_model(name TEXT, digest TEXT, dimensions INTEGER)",
    "CREATE TABLE IF NOT EXISTS vector_blocks(block INTEGER PRIMARY KEY, total BLOB, "
    "rows BLOB, vectors BLOB)",
    "CREATE TABLE IF NOT EXISTS stale_blocks(block INTEGER PRIMARY KEY)",
    "CREATE TABLE IF NOT EXISTS unembedded(row INTEGER PRIMARY KEY, date TEXT)",
    *(
        f"DELETE FROM {table}"
        for table in ("vector_model", "vector_blocks", "stale_blocks", "unembedded")
    ),
    *(
        f"CREATE TRIGGER IF NOT EXISTS stale_on_{event} AFTER {event} ON entries BEGIN"
        f" INSERT INTO stale_blocks VALUES ({side}.row / {_BLOCK}) ON CONFLICT DO NOTHING; END"
        for event, side in (("insert", "new"), ("delete", "old"))
    ),
    f"INSERT INTO stale_blocks SELECT DISTINCT row / {_BLOCK} FROM entries",
)


class _Block(NamedTuple):
    rows: NDArray[np.int64]
    vectors: NDArray[np.int8]
    lengths: Floats


class Matrix:
    def __init__(self, index: Index, cache: VectorCache, model: Model) -> None:
        self._index, self._cache, self._model = index, cache, model
        self._kept: dict[bytes, _Block] | None = None

    def refresh(self, rows: Collection[int] = ()) -> bool:
        """Repack stale blocks and those of `rows`. False if there is no matrix for this model."""
        db = self._index.db
        try:
            if not self._is_set_up():
                self._set_up()
            if rows:
                with self._index.writing():
                    db.executemany(
                        "INSERT OR IGNORE INTO stale_blocks VALUES (?)",
                        {(row // _BLOCK,) for row in rows},
                    )
            while db.execute("SELECT 1 FROM stale_blocks").fetchone():
                self._repack_some()
        except sqlite3.OperationalError as error:
            log.debug("Cannot update the index's vectors: %s", error)
            return self._is_set_up()
        return True

    def repack_all(self) -> None:
        self.refresh(self._index.column("SELECT block * ? FROM vector_blocks", _BLOCK))

    def counts_on(self, rows: Collection[int]) -> bool:
        """Whether the matrix believes that any of the rows has vectors."""
        query = """SELECT 1 FROM json_each(?) LEFT JOIN unembedded ON row = value
                   WHERE row IS NULL AND value / ? NOT IN stale_blocks"""
        return self._is_set_up() and bool(
            self._index.db.execute(query, (json.dumps(list(rows)), _BLOCK)).fetchone()
        )

    def waiting(self, limit: int) -> list[int]:
        """The newest rows without vectors. Undated rows lead, as curated entries are among them."""
        query = "SELECT row FROM unembedded ORDER BY date IS NULL DESC, date DESC, row DESC LIMIT ?"
        return self._index.column(query, limit)

    def count_waiting(self) -> int:
        return self._index.number("SELECT count(*) FROM unembedded")

    def cosines(self, queries: Floats, *, centred: bool) -> tuple[NDArray[np.int64], Floats]:
        """Each chunk's row, and its cosine with each query. `centred` subtracts the mean vector."""
        dimensions = self._model.dimensions
        mean = self._mean() if centred else np.zeros(dimensions, np.float32)
        queries = unit(queries - mean)
        probes = np.vstack([queries, mean])
        rows, products = [np.zeros(0, np.int64)], [np.zeros((0, len(probes)), np.float32)]
        for block in self._blocks():
            rows.append(block.rows)
            products.append(
                np.vecdot(block.vectors.astype(np.float32)[:, None], probes)
                / block.lengths[:, None]
            )
        dots = np.concatenate(products)
        distances = np.sqrt(np.maximum(1 - 2 * dots[:, -1:] + mean @ mean, 1e-6))
        cosines = np.asarray((dots[:, :-1] - queries @ mean) / distances, np.float32)
        return np.concatenate(rows), cosines.T

    def _blocks(self) -> Iterator[_Block]:
        """Yield the blocks. From the second call on, as in a server, they are kept in memory."""
        db, dimensions, known = self._index.db, self._model.dimensions, self._kept
        self._kept = {}
        for number, rows, total in db.execute("SELECT block, rows, total FROM vector_blocks"):
            block = known.get(rows + total) if known else None
            if not block:
                (data,) = db.execute(
                    "SELECT vectors FROM vector_blocks WHERE block = ?", (number,)
                ).fetchone()
                if len(data) * 8 != len(rows) * dimensions:
                    continue
                vectors = np.frombuffer(data, np.int8).reshape(-1, dimensions)
                floats = vectors.astype(np.float32)
                block = _Block(
                    np.frombuffer(rows, np.int64),
                    vectors,
                    np.sqrt(np.vecdot(floats, floats)) + 1e-9,
                )
            if known is not None:
                self._kept[rows + total] = block
            yield block

    def _mean(self) -> Floats:
        total, count = np.zeros(self._model.dimensions, np.float32), _MEAN_DAMPING
        for data, size in self._index.db.execute(
            "SELECT total, length(rows) / 8 FROM vector_blocks"
        ):
            if len(data) == total.nbytes:
                total += np.frombuffer(data, np.float32)
                count += size
        return total / np.float32(count)

    def _is_set_up(self) -> bool:
        db = self._index.db
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'stale_on_insert'").fetchone():
            return False
        recorded = db.execute("SELECT digest, dimensions FROM vector_model").fetchone()
        return bool(recorded == (self._model.digest, self._model.dimensions))

    def _set_up(self) -> None:
        model = self._model
        with self._index.writing() as db:
            if self._is_set_up():  # by another process, while we waited
                return
            for statement in _SCHEMA:
                db.execute(statement)
            db.execute(
                "INSERT INTO vector_model VALUES (?, ?, ?)",
                (model.name, model.digest, model.dimensions),
            )

    def _repack_some(self) -> None:
        with self._index.writing() as db:
            stale = db.execute("SELECT block FROM stale_blocks LIMIT ?", (_BLOCKS_AT_ONCE,))
            for (block,) in stale.fetchall():
                self._repack(block)
                db.execute("DELETE FROM stale_blocks WHERE block = ?", (block,))

    def _repack(self, block: int) -> None:
        db, dimensions = self._index.db, self._model.dimensions
        span = (block * _BLOCK, (block + 1) * _BLOCK - 1)
        query = """
            SELECT row, content, date FROM entries WHERE row BETWEEN ? AND ? UNION ALL
            SELECT -row, cues, date FROM entries WHERE row BETWEEN ? AND ? AND cues IS NOT NULL
        """
        entries = db.execute(query, span * 2).fetchall()
        cached = self._cache.get("chunks", [content for _, content, _ in entries])
        cached = {
            content: data
            for content, data in cached.items()
            if data and len(data) % dimensions == 0
        }
        db.execute("DELETE FROM unembedded WHERE row BETWEEN ? AND ?", span)
        db.executemany(
            "INSERT INTO unembedded VALUES (?, ?)",
            {(abs(r), date) for r, key, date in entries if key not in cached},
        )
        present = [(row, cached[content]) for row, content, _ in entries if content in cached]
        if not present:
            db.execute("DELETE FROM vector_blocks WHERE block = ?", (block,))
            return
        data = b"".join(chunks for _, chunks in present)
        rows = np.repeat(
            np.array([row for row, _ in present], np.int64),
            [len(c) // dimensions for _, c in present],
        )
        total = unpack_chunks(data, dimensions).sum(axis=0)
        db.execute(
            "REPLACE INTO vector_blocks VALUES (?, ?, ?, ?)",
            (block, total.tobytes(), rows.tobytes(), data),
        )
