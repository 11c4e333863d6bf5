"""How often each entry was recalled in this clone: found by a search, or given unasked by a hook."""

from collections.abc import Collection
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from budmem.errors import StoreError
from budmem.store.local import state
from budmem.store.store import Store

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS uses (id TEXT PRIMARY KEY, times INTEGER NOT NULL, last TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS searched (id TEXT PRIMARY KEY, times INTEGER NOT NULL) WITHOUT ROWID;
"""


class Use(NamedTuple):
    # Only searches show an entry's worth. If being given unasked counted, what is given would rise for being given.
    times: int  # that a search found it
    recalls: int  # those, and the times that a hook gave it
    last: str  # the ISO date of the latest recall


def record(store: Store, ids: Collection[str], *, asked: bool = True) -> None:
    """Count a recall. If the database is busy or cannot be written, the count is dropped: no search waits for it."""
    if not ids:
        return
    with suppress(StoreError), state.database(store, "uses", _SCHEMA, timeout=0) as db:
        db.executemany(
            "INSERT INTO uses VALUES (?, 1, ?) ON CONFLICT (id) DO UPDATE SET times = times + 1, last = excluded.last",
            [(entry_id, date.today().isoformat()) for entry_id in ids],
        )
        if asked:
            db.executemany(
                "INSERT INTO searched VALUES (?, 1) ON CONFLICT (id) DO UPDATE SET times = times + 1",
                [(entry_id,) for entry_id in ids],
            )


def read(store: Store) -> dict[str, Use]:
    query = "SELECT id, coalesce(searched.times, 0), uses.times, last FROM uses LEFT JOIN searched USING (id)"
    with suppress(StoreError), state.database(store, "uses", _SCHEMA) as db:
        return {entry_id: Use(*counts) for entry_id, *counts in db.execute(query)}
    return {}
