"""A cache of each entry's last comparison with the code. If it fails, the work is just redone."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf
from typing import NamedTuple

from budmem.entry import Entry, confirmed_on, derived_id
from budmem.findings import Evidence
from budmem.store.local import state
from budmem.store.store import Store

_VERSION = "3"  # part of every cache key: bump it whenever the comparison logic changes
_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS verdicts (
    key TEXT PRIMARY KEY, code TEXT NOT NULL, verdict TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS given_up (code TEXT NOT NULL, entries INTEGER NOT NULL);
"""
_DATABASE = state.Database("verdicts", _SCHEMA, timeout=0.1)


class CodeState(NamedTuple):
    """The code that an entry was compared with."""

    commit: str
    is_shallow: bool
    uncommitted: str = ""  # a digest of the work that is not committed, if there is any
    # Whether a hook made the comparison. A hook takes a shortcut by building on earlier results, so
    # `budmem verify` does not reuse a hook's results.
    by_hook: bool = False


class Verdict(NamedTuple):
    evidence: tuple[Evidence, ...] = ()
    is_dated: bool = True  # whether a date or a commit shows when the entry was written
    is_early: bool = False  # whether the entry is as old as the clone's first commit
    is_whole: bool = True  # false if the entry is so long that only a part of it was read
    lacks_files: bool = False  # whether old file versions were skipped because the clone lacks them


def read(store: Store, entries: Iterable[Entry]) -> dict[Entry, tuple[CodeState, Verdict]]:
    """Return the cached result of each entry's last comparison with the project's code.

    A result is (the version of the code, the verdict). An entry with no cached result is left out.
    """
    keys = defaultdict(list)
    for entry in entries:
        keys[_key(entry)].append(entry)
    query = "SELECT * FROM verdicts WHERE key IN (SELECT value FROM json_each(?))"
    rows = _DATABASE.run(store.state_dir, query, json.dumps(list(keys)))
    with suppress(ValueError, TypeError):
        return {
            entry: (CodeState(*json.loads(code)), _load(text))
            for key, code, text in rows
            for entry in keys[key]
        }
    return {}


def write(
    store: Store, code: CodeState, verdicts: Mapping[Entry, Verdict], *, are_all: bool = False
) -> None:
    if are_all:
        _DATABASE.run(store.state_dir, "DELETE FROM verdicts")
    rows = ((_key(entry), json.dumps(code), json.dumps(each)) for entry, each in verdicts.items())
    _DATABASE.write(store.state_dir, "REPLACE INTO verdicts VALUES (?, ?, ?)", *rows)


def give_up(store: Store, code: str, entries: int) -> None:
    """Record that a hook ran out of time while checking whether entries still agree with the code.

    `entries` is how many it tried to check. `code` identifies the version of the project's code,
    including its commit. Until the code changes, later hooks skip the check if they have at least
    that many entries to check.
    """
    _DATABASE.write(
        store.state_dir,
        "REPLACE INTO given_up (rowid, code, entries) VALUES (1, ?, ?)",
        (code, entries),
    )


def too_many(store: Store, code: str) -> float:
    """Return how many entries a hook was checking against the code when it ran out of time.

    `code` identifies the state of the code, including its commit. Return infinity if no timeout is
    recorded for that state.
    """
    rows = _DATABASE.run(store.state_dir, "SELECT entries FROM given_up WHERE code = ?", code)
    return float(rows[0][0]) if rows else inf


def _key(entry: Entry) -> str:
    return entry.id + derived_id(
        _VERSION, entry.wording, entry.date or "", confirmed_on(entry) or "", *entry.links
    )


def _load(text: str) -> Verdict:
    evidence, *rest = json.loads(text)
    return Verdict(tuple(Evidence(*each) for each in evidence), *rest)
