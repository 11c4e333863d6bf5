"""How often each entry was recalled in this clone, by a search or by a hook."""

from collections.abc import Collection
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from budmem.errors import StoreError
from budmem.store.local import state
from budmem.store.store import Store

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS uses (
    id TEXT PRIMARY KEY, times INTEGER NOT NULL, last TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS searched (id TEXT PRIMARY KEY, times INTEGER NOT NULL) WITHOUT ROWID;
"""


class Use(NamedTuple):
    # Only searches show an entry's worth. If hooks counted, an entry would rank higher just for
    # having been given.
    times: int  # how often a search found the entry
    recalls: int  # `times`, plus how often a hook gave the entry
    last: str  # the ISO date of the latest recall


def record(store: Store, ids: Collection[str], *, asked: bool = True) -> None:
    """Count a recall. A busy or unwritable database drops the count, so that no search waits."""
    if not ids:
        return
    with suppress(StoreError), state.database(store, "uses", _SCHEMA, timeout=0) as db:
        db.executemany(
            "INSERT INTO uses VALUES (?, 1, ?) ON CONFLICT (id) DO UPDATE SET times = times + 1, "
            "last = excluded.last",
            [(entry_id, date.today().isoformat()) for entry_id in ids],
        )
        if asked:
            db.executemany(
                "INSERT INTO searched VALUES (?, "
                "1) ON CONFLICT (id) DO UPDATE SET times = times + 1",
                [(entry_id,) for entry_id in ids],
            )


def read(store: Store) -> dict[str, Use]:
    query = (
        "SELECT id, coalesce(searched.times, 0), uses.times, "
        "last FROM uses LEFT JOIN searched USING (id)"
    )
    with suppress(StoreError), state.database(store, "uses", _SCHEMA) as db:
        return {entry_id: Use(*counts) for entry_id, *counts in db.execute(query)}
    return {}
