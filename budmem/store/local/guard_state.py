"""Count how often each entry's guards have fired, and record which are temporarily lifted."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from budmem import config
from budmem.store import location
from budmem.store.local import state
from budmem.store.store import Store

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS denials (id TEXT PRIMARY KEY, times INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS raised (id TEXT PRIMARY KEY, times INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS changed (id TEXT PRIMARY KEY, times INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS lifts (
    id TEXT, clone TEXT, until REAL NOT NULL, PRIMARY KEY (id, clone)
) WITHOUT ROWID;
"""
_DATABASE = state.Database("guards", _SCHEMA)


# What is counted for each rule. "denials": its guard blocked a tool call. "raised": the agent was
# asked to check its changes against the rule. "changed": the agent then changed the flagged code.
Event = Literal["denials", "raised", "changed"]


def count(store: Store, ids: Collection[str], event: Event = "denials") -> None:
    insert = f"INSERT INTO {event} VALUES (?, 1) ON CONFLICT (id) DO UPDATE SET times = times + 1"
    keys = ([prefix + each] for each in ids for prefix in {"", _prefix(store)})
    _DATABASE.write(store.state_dir, insert, *keys)


def counts(store: Store, event: Event) -> dict[str, int]:
    """Return, by entry id, how often `event` has happened in the current git clone.

    For example, "denials" gives the number of tool calls that each entry's guards have blocked.
    """
    rows = _DATABASE.run(store.state_dir, f"SELECT id, times FROM {event}")
    prefix = _prefix(store)
    return {key.removeprefix(prefix): times for key, times in rows if key.startswith(prefix)}


def _prefix(store: Store) -> str:
    """Return the prefix that marks a database key as a count for the current git clone.

    Only the user's personal store needs a prefix, because several clones use that store. It keeps a
    count for each clone as well as the total. For any other store, return "".
    """
    if store.personal and store.seen_from:
        return _key(store, location.clone_of(store.seen_from.root))
    return ""


def lift(store: Store, entry_id: str, clone: Path, until: float) -> None:
    with _DATABASE.open(store.state_dir) as db:
        db.execute("REPLACE INTO lifts VALUES (?, ?, ?)", (entry_id, _key(store, clone), until))
        db.execute("DELETE FROM lifts WHERE until <= ?", (time.time(),))


def lifts(store: Store, clone: Path) -> dict[str, float]:
    """Map the id of each entry whose guards are suspended to the time when the suspension ends.

    The user suspends guards with `budmem allow`.
    """
    query = "SELECT id, until FROM lifts WHERE clone = ? AND until > ?"
    return dict(_DATABASE.run(store.state_dir, query, _key(store, clone), time.time()))


def _key(store: Store, clone: Path) -> str:
    """Return the string that identifies a clone in this store's database.

    It is "" except in the personal store, which is the only store shared by several clones.
    """
    return ascii(str(clone)) if store.personal else ""


def package_mark() -> Path:
    """Return the path of a flag file that tells hooks to look for guards in monorepo packages.

    The file is created once an agent writes in a package, such as `packages/api`, that has its own
    guards. Until then, hooks save time by not looking up which packages the agent has written in.
    """
    return config.data_dir() / "guarded-packages"
