"""Candidates that wait for the user's yes or no, in this clone. Callers filter any text that they put in it."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from budmem.store.local import state
from budmem.store.store import Store

Outcome = Literal["saved", "declined"]

SAID = "said in conversation"
PREFERENCE = "a preference, for the team or personal"
UNCONFIRMED = "may have come from a hook"

# A settled candidate leaves only its id. Its bytes are wiped, since it may have gone to the personal store.
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS candidates (id TEXT PRIMARY KEY, state TEXT NOT NULL, data TEXT);
CREATE TABLE IF NOT EXISTS saved_as (id TEXT PRIMARY KEY, entry TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS repeats (id TEXT PRIMARY KEY, leader TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS repeats_by_leader ON repeats (leader);
CREATE TABLE IF NOT EXISTS sayings (id TEXT, conversation TEXT, turn TEXT, PRIMARY KEY (id, conversation));
CREATE TABLE IF NOT EXISTS bookmarks (conversation TEXT PRIMARY KEY, offset INTEGER, mark TEXT) WITHOUT ROWID;
"""
_STORED = ("id", "text", "reason", "action")
_MOST_WORDINGS = 3

Sayings = dict[str, dict[str, str]]  # by a candidate's id: each conversation that has it, with its first turn there


@dataclass(frozen=True)
class Item:
    """A candidate. `reason` says why it waits, and `fields` are those that its entry will have."""

    id: str
    text: str
    reason: str
    action: Literal["save", "offer"] = "offer"
    fields: Mapping[str, Any] = field(default_factory=dict)
    conversations: int = 0  # that are known to have it, in these words or in others
    wordings: tuple[str, ...] = ()  # some of those others

    @property
    def why(self) -> str:
        if self.conversations < 2:
            return self.reason
        return f"{self.reason}; " * (self.reason != SAID) + f"said in {self.conversations:,} conversations"


def put(store: Store, items: Iterable[Item], *, despite: Collection[Outcome] = ()) -> list[Item]:
    """Add the items that were never settled, or only as `despite` names. Returns those that now wait."""
    added = []
    with _database(store) as db:
        db.execute("BEGIN IMMEDIATE")
        for item in items:
            known = db.execute("SELECT state FROM candidates WHERE id = ?", (item.id,)).fetchone()
            if not known or known[0] in ("waiting", *despite):
                data = json.dumps({name: getattr(item, name) for name in _STORED} | {"fields": dict(item.fields)})
                db.execute("REPLACE INTO candidates VALUES (?, 'waiting', ?)", (item.id, data))
                added.append(item)
    return added


def settle(store: Store, ids: Iterable[str], outcome: Outcome) -> None:
    """Record an answer for good, whether or not the candidate was waiting. It holds for its other wordings too."""
    with _database(store) as db:
        for key in ids:
            same = [key, *(each for (each,) in db.execute("SELECT id FROM repeats WHERE leader = ?", (key,)))]
            db.executemany("REPLACE INTO candidates VALUES (?, ?, NULL)", [(each, outcome) for each in same])
            db.execute("DELETE FROM repeats WHERE id = ? OR leader = ?", (key, key))


def rows_of(store: Store, key: str) -> str:
    """A waiting candidate with its other wordings, as JSON that `put_back` takes."""
    with _database(store) as db:
        repeats = db.execute("SELECT id, leader FROM repeats WHERE leader = ?", (key,)).fetchall()
        query = "SELECT id, data FROM candidates WHERE id = ? AND state = 'waiting'"
        rows = [row for each in (key, *(other for other, _ in repeats)) for row in db.execute(query, (each,))]
    return json.dumps({"candidates": rows, "repeats": repeats})


def put_back(store: Store, key: str, rows: str) -> None:
    """Take back the answer to a candidate. `rows` is what `rows_of` gave before it."""
    saved = json.loads(rows)
    with _database(store) as db:
        db.execute("DELETE FROM candidates WHERE id = ? AND state != 'waiting'", (key,))
        db.executemany("REPLACE INTO candidates VALUES (?, 'waiting', ?)", saved["candidates"])
        db.executemany("REPLACE INTO repeats VALUES (?, ?)", saved["repeats"])
        db.executemany("DELETE FROM saved_as WHERE id = ?", [(each,) for each, _ in saved["candidates"]])


def settle_as_saved(store: Store, entries: Mapping[str, str]) -> None:
    """`entries` has, for each candidate's id, the id of the entry that took it in."""
    with _database(store) as db:
        for key, entry_id in entries.items():
            db.execute("REPLACE INTO saved_as VALUES (?, ?)", (key, entry_id))
            db.execute("REPLACE INTO saved_as SELECT id, ? FROM repeats WHERE leader = ?", (entry_id, key))
    settle(store, entries, "saved")


def saved_as(store: Store) -> dict[str, str]:
    return dict(_read(store, "SELECT id, entry FROM saved_as"))


def note_history(
    store: Store, sayings: Sayings, leaders: Mapping[str, str], bookmarks: Mapping[str, tuple[int, str]]
) -> None:
    """Record in one step where candidates were said, which of them repeat another, and how far all was read."""
    with _database(store) as db:
        said = ((key, *saying) for key, own in sayings.items() for saying in own.items())
        db.executemany("INSERT OR IGNORE INTO sayings VALUES (?, ?, ?)", said)
        db.execute("DELETE FROM repeats")
        db.executemany("INSERT INTO repeats VALUES (?, ?)", leaders.items())
        db.executemany("REPLACE INTO bookmarks VALUES (?, ?, ?)", [(key, *at) for key, at in bookmarks.items()])


def bookmarks(store: Store) -> dict[str, tuple[int, str]]:
    return {key: (offset, mark) for key, offset, mark in _read(store, "SELECT * FROM bookmarks")}


def sayings(store: Store) -> Sayings:
    """Of the candidates that wait."""
    found: Sayings = {}
    for key, conversation, turn in _read(
        store, "SELECT sayings.* FROM sayings JOIN candidates USING (id) WHERE data NOTNULL"
    ):
        found.setdefault(key, {})[conversation] = turn
    return found


def waiting(store: Store) -> list[Item]:
    """Oldest first, and each once, however many wordings it has."""
    items = every_wording(store)
    return grouped(items, sayings(store), leaders(store)) if items else []


def leaders(store: Store) -> dict[str, str]:
    """By the id of each candidate that repeats another, that other's."""
    return dict(_read(store, "SELECT id, leader FROM repeats"))


def grouped(items: Sequence[Item], said: Sayings, leaders: Mapping[str, str]) -> list[Item]:
    groups = {item.id: [item] for item in items if item.id not in leaders}
    for item in (item for item in items if item.id in leaders):
        if leaders[item.id] in groups:
            groups[leaders[item.id]].append(item)
        else:  # its leader no longer waits
            groups[item.id] = [item]
    return [_as_one(group, said) for group in groups.values()]


def _as_one(group: Sequence[Item], said: Sayings) -> Item:
    """A fork of a conversation repeats its turns, and counts with it."""
    pairs = sorted((pair for item in group for pair in said.get(item.id, {}).items()), reverse=True)
    conversations = set({turn: conversation for conversation, turn in pairs}.values())
    wordings = tuple(item.text for item in group[1 : 1 + _MOST_WORDINGS])
    return replace(group[0], conversations=len(conversations), wordings=wordings)


def every_wording(store: Store) -> list[Item]:
    rows = _read(store, "SELECT data FROM candidates WHERE state = 'waiting' ORDER BY rowid")
    try:
        return [Item(**json.loads(data)) for (data,) in rows]
    except (ValueError, TypeError):
        raise state.DamagedError(store.state_dir / "inbox.sqlite") from None


def states(store: Store) -> dict[str, str]:
    """Each known id, as waiting, saved or declined."""
    return dict(_read(store, "SELECT id, state FROM candidates"))


def _read(store: Store, query: str) -> list[Any]:
    if not (store.state_dir / "inbox.sqlite").exists():
        return []
    with _database(store) as db:
        return db.execute(query).fetchall()


def _database(store: Store) -> AbstractContextManager[sqlite3.Connection]:
    return state.database(store, "inbox", _SCHEMA)
