"""How often each entry was recalled in this clone."""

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
"""


class Use(NamedTuple):
    times: int
    last: str  # an ISO date


def record(store: Store, ids: Collection[str]) -> None:
    """Count a recall. If the database is busy or cannot be written, the count is dropped: no search waits for it."""
    if ids:
        with suppress(StoreError), state.database(store, "uses", _SCHEMA, timeout=0) as db:
            db.executemany(
                "INSERT INTO uses VALUES (?, 1, ?)"
                " ON CONFLICT (id) DO UPDATE SET times = times + 1, last = excluded.last",
                [(entry_id, date.today().isoformat()) for entry_id in ids],
            )


def read(store: Store) -> dict[str, Use]:
    with suppress(StoreError), state.database(store, "uses", _SCHEMA) as db:
        return {entry_id: Use(times, last) for entry_id, times, last in db.execute("SELECT * FROM uses")}
    return {}
