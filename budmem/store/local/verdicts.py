"""A cache of each entry's last comparison with the code. A failure to use it costs only time."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from math import inf
from typing import NamedTuple

from budmem.entry import Entry, confirmed_on, derived_id
from budmem.errors import StoreError
from budmem.findings import Evidence
from budmem.store.local import state
from budmem.store.store import Store

_VERSION = "3"  # change this whenever the way of judging entries changes
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS verdicts (
    key TEXT PRIMARY KEY, code TEXT NOT NULL, verdict TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS given_up (code TEXT NOT NULL, entries INTEGER NOT NULL);
"""


class CodeState(NamedTuple):
    """The code that an entry was compared with."""

    commit: str
    is_shallow: bool
    uncommitted: str = ""  # a digest of the work that is not committed, if there is any
    by_hook: bool = False  # a hook builds on earlier verdicts, so `verify` reuses none of a hook's


class Verdict(NamedTuple):
    evidence: tuple[Evidence, ...] = ()
    is_dated: bool = True  # by a date or a commit
    is_early: bool = False  # as old as the clone's first commit
    is_whole: bool = True  # false if the entry is so long that only a part of it was read
    lacks_files: bool = False  # the clone lacked some versions of files, which were passed over


def read(store: Store, entries: Iterable[Entry]) -> dict[Entry, tuple[CodeState, Verdict]]:
    """Return each entry's last verdict, after the code that it was about."""
    keys = {entry: _key(entry) for entry in entries}
    with suppress(StoreError, ValueError, TypeError), _database(store) as db:
        query = "SELECT * FROM verdicts WHERE key IN (SELECT value FROM json_each(?))"
        rows = {
            key: (CodeState(*json.loads(code)), _load(text))
            for key, code, text in db.execute(query, [json.dumps([*keys.values()])])
        }
        return {entry: rows[key] for entry, key in keys.items() if key in rows}
    return {}


def write(
    store: Store, code: CodeState, verdicts: Mapping[Entry, Verdict], *, are_all: bool = False
) -> None:
    with suppress(StoreError), _database(store) as db:
        if are_all:
            db.execute("DELETE FROM verdicts")
        rows = [
            (_key(entry), json.dumps(code), json.dumps(verdict))
            for entry, verdict in verdicts.items()
        ]
        db.executemany("INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?)", rows)


def give_up(store: Store, code: str, entries: int) -> None:
    """Note that a hook could not compare so many entries in time."""
    with suppress(StoreError), _database(store) as db:
        db.execute("DELETE FROM given_up")
        db.execute("INSERT INTO given_up VALUES (?, ?)", [code, entries])


def too_many(store: Store, code: str) -> float:
    """Return the number of entries at which a hook gave up for this state of the code."""
    with suppress(StoreError), _database(store) as db:
        return min(
            (row[0] for row in db.execute("SELECT entries FROM given_up WHERE code = ?", [code])),
            default=inf,
        )
    return inf


def _database(store: Store) -> AbstractContextManager[sqlite3.Connection]:
    return state.database_in(store.state_dir, "verdicts", _SCHEMA, timeout=0.1, is_disposable=True)


def _key(entry: Entry) -> str:
    return entry.id + derived_id(
        _VERSION, entry.wording, entry.date or "", confirmed_on(entry) or "", *entry.links
    )


def _load(text: str) -> Verdict:
    evidence, *rest = json.loads(text)
    return Verdict(tuple(Evidence(*each) for each in evidence), *rest)
