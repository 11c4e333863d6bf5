"""How often each entry was recalled in this clone, by a search or by a hook."""

from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from budmem.store.local import state
from budmem.store.store import Store

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS uses (
    id TEXT PRIMARY KEY, times INTEGER NOT NULL, last TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS searched (id TEXT PRIMARY KEY, times INTEGER NOT NULL) WITHOUT ROWID;
"""
_DATABASE = state.Database("uses", _SCHEMA)


class Use(NamedTuple):
    # Searches are counted apart from hooks, because only searches show that an entry is useful. If
    # hooks counted too, an entry would rank higher just because a hook had sent it to an agent.
    times: int  # how often a search found the entry
    recalls: int  # `times`, plus how often a hook sent the entry to an agent
    last: str  # the ISO date of the latest recall


def record(store: Store, ids: Collection[str], *, asked: bool = True) -> None:
    """Count one recall of each entry. `asked` is true for a search, and false for a hook.

    If the database is busy or unwritable, the count is dropped, so that a search never waits.
    """
    folder, database = store.state_dir, _DATABASE._replace(timeout=0)
    counted = "ON CONFLICT (id) DO UPDATE SET times = times + 1"
    rows = ([each, date.today().isoformat()] for each in ids)
    database.write(folder, f"INSERT INTO uses VALUES (?1, 1, ?2) {counted}, last = ?2", *rows)
    if asked:
        database.write(folder, f"INSERT INTO searched VALUES (?, 1) {counted}", *zip(ids))


def read(store: Store) -> dict[str, Use]:
    query = """SELECT id, coalesce(searched.times, 0), uses.times, last
        FROM uses LEFT JOIN searched USING (id)"""
    return {entry_id: Use(*counts) for entry_id, *counts in _DATABASE.run(store.state_dir, query)}
