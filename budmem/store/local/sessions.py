"""What hooks know of running sessions: who acts on an event, what each agent was told, how far transcripts are read.

Losing any of it only repeats something, so a database that cannot be used stops nothing.
"""

import hashlib
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from budmem.errors import StoreError
from budmem.store import location
from budmem.store.local import state
from budmem.store.store import Store

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS events (event TEXT PRIMARY KEY, callers TEXT NOT NULL, busy_until REAL NOT NULL);
CREATE TABLE IF NOT EXISTS told (agent TEXT, note TEXT, time REAL NOT NULL, PRIMARY KEY (agent, note)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS transcripts (path TEXT PRIMARY KEY, offset INTEGER, mark TEXT, time REAL NOT NULL);
CREATE TABLE IF NOT EXISTS held (agent TEXT NOT NULL, text TEXT NOT NULL, time REAL NOT NULL);
"""
# No hook's time-out is longer, so by then one that never finished has been killed.
_EVENT_SECONDS = 60
_KEPT_SECONDS = 60 * 24 * 3600
_HELD_SECONDS = 24 * 3600


@contextmanager
def turn(store: Store, payload: bytes, caller: str, started: float) -> Iterator[bool]:
    """Whether this process is the one to act on an event, when a hook may be registered several times.

    The client starts all of an event's hooks together. So this one is a twin if it `started` before another had
    finished, or is the first from its kind of `caller`. Otherwise the event has truly come again.
    """
    ours, event = True, hashlib.sha256(payload).hexdigest()
    with suppress(StoreError), state.database(store, "sessions", _SCHEMA) as db:
        ours = _claim(db, event, caller, started)
    try:
        yield ours
    finally:
        if ours:
            with suppress(StoreError), state.database(store, "sessions", _SCHEMA) as db:
                db.execute("UPDATE events SET busy_until = ? WHERE event = ?", (time.time(), event))


def _claim(db: sqlite3.Connection, event: str, caller: str, started: float) -> bool:
    db.execute("BEGIN IMMEDIATE")
    # Those far ahead are left from before the clock was set back.
    db.execute("DELETE FROM events WHERE abs(busy_until - ?) > ?", (started, 2 * _EVENT_SECONDS))
    known = db.execute("SELECT callers, busy_until FROM events WHERE event = ?", (event,)).fetchone()
    if known and (caller not in known[0].split() or started < known[1]):
        db.execute("UPDATE events SET callers = callers || ' ' || ? WHERE event = ?", (caller, event))
        return False
    db.execute("REPLACE INTO events VALUES (?, ?, ?)", (event, caller, started + _EVENT_SECONDS))
    return True


def tell(store: Store, agent: str, notes: Collection[str]) -> set[str]:
    """Record that an agent is given some notes. Returns those that it had not been given."""
    if notes:
        with suppress(StoreError), _of_clone(store) as db:
            insert = "INSERT OR IGNORE INTO told VALUES (?, ?, ?)"
            return {note for note in notes if db.execute(insert, (agent, note, time.time())).rowcount}
    return set(notes)


def take_back(store: Store, agent: str, notes: Collection[str]) -> None:
    """These were not given after all."""
    if notes:
        with suppress(StoreError), _of_clone(store) as db:
            db.executemany("DELETE FROM told WHERE agent = ? AND note = ?", [(agent, note) for note in notes])


def _of_clone(store: Store) -> AbstractContextManager[sqlite3.Connection]:
    """One record for all the stores of a clone, so that starting afresh need not find its packages."""
    return state.database_in(location.state_dir(store.base, store.repo), "sessions", _SCHEMA)


def start_afresh(store: Store, agent: str) -> None:
    """An agent has lost what it was told. Sessions long past are dropped on the way."""
    long_ago = time.time() - _KEPT_SECONDS
    with suppress(StoreError), _of_clone(store) as db:
        db.execute("DELETE FROM told WHERE agent = ? OR time < ?", (agent, long_ago))
    with suppress(StoreError), state.database(store, "sessions", _SCHEMA) as db:
        db.execute("DELETE FROM held WHERE agent = ? OR time < ?", (agent, time.time() - _HELD_SECONDS))
        db.execute("DELETE FROM transcripts WHERE time < ?", (long_ago,))


def hold(store: Store, agent: str, text: str) -> None:
    """Keep a text for an agent that cannot be told it yet."""
    if text:
        with suppress(StoreError), state.database(store, "sessions", _SCHEMA) as db:
            db.execute("DELETE FROM held WHERE agent = ? AND text = ?", (agent, text))
            db.execute("INSERT INTO held VALUES (?, ?, ?)", (agent, text, time.time()))


def release(store: Store, agent: str, room: int) -> list[str]:
    """Take the held texts that fit into so many bytes, with a line end each, the oldest first."""
    texts = []
    with suppress(StoreError), state.database(store, "sessions", _SCHEMA) as db:
        for row, text in db.execute("SELECT rowid, text FROM held WHERE agent = ? ORDER BY 1", (agent,)).fetchall():
            size = len(text.encode()) + 1
            if size <= room and db.execute("DELETE FROM held WHERE rowid = ?", (row,)).rowcount:
                texts.append(text)
                room -= size
    return texts


def bookmark(store: Store, transcript: str) -> tuple[int, str]:
    """The offset that a transcript was read to, and the mark of the bytes before it."""
    found = None
    with suppress(StoreError), state.database(store, "sessions", _SCHEMA) as db:
        found = db.execute("SELECT offset, mark FROM transcripts WHERE path = ?", (transcript,)).fetchone()
    return found or (0, "")


def move_bookmark(store: Store, transcript: str, offset: int, mark: str) -> None:
    with suppress(StoreError), state.database(store, "sessions", _SCHEMA) as db:
        db.execute("REPLACE INTO transcripts VALUES (?, ?, ?, ?)", (transcript, offset, mark, time.time()))
