"""What hooks remember of sessions: answered events, what agents were told, and bookmarks.

Losing any of this only repeats something or leaves a text in the inbox, so a database that cannot
be used stops nothing. A "twin" is a second run for one event, of a hook that is installed twice.
"""

import hashlib
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from budmem.errors import StoreError
from budmem.store.local import state
from budmem.store.store import Store

_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS answered (
    event TEXT PRIMARY KEY, callers TEXT NOT NULL, time REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS told (
    agent TEXT, note TEXT, time REAL NOT NULL, PRIMARY KEY (agent, note)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS transcripts (
    path TEXT PRIMARY KEY, offset INTEGER, mark TEXT, time REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS held (agent TEXT NOT NULL, text TEXT NOT NULL, time REAL NOT NULL);
CREATE TABLE IF NOT EXISTS turns (agent TEXT PRIMARY KEY, turn TEXT NOT NULL, time REAL NOT NULL);
"""
_DATABASE = state.Database("sessions", _SCHEMA)
_LONGEST_HOOK_SECONDS = 60  # the longest time-out that an install writes
_KEPT_SECONDS = 60 * 24 * 3600
_HELD_SECONDS = 24 * 3600

# What this process has put in its answer, by the folder of the database that will record it.
# It is kept in memory until the answer is sent, so that it dies with a hook that is killed.
_unsent_notes: defaultdict[Path, set[str]] = defaultdict(set)
_unsent_texts: defaultdict[Path, set[str]] = defaultdict(set)


class HookRun(NamedTuple):
    """One process's call to answer an event."""

    payload: bytes
    caller: str  # which registration of the hook this is
    started: float


class Turn(NamedTuple):
    """Where a conversation stands, in an agent that sends a hook's text as a prompt."""

    has_stopped: bool = False  # the agent has ended a turn, and no prompt has come since
    doubted_prompt: str = ""  # a digest of the latest prompt, if it came after a stop
    marked: Sequence[str] = ()  # the inbox's ids for what that prompt asked to save
    added: Sequence[str] = ()  # the ids that wait in the inbox only because of that prompt


@contextmanager
def answering(store: Store, agent: str, queue: str, run: HookRun) -> Iterator[bool]:
    """Whether this process is to answer an event. If so, it must send the answer in the block.

    The event, the notes and the held texts count as delivered only when the block ends well. So
    after a hook is killed or fails, its twin or a retry does the work again. An agent's hooks
    that name the same `queue` run one after another, so that each knows what the others sent.
    """
    # Queues share 256 lock files, so that none ever has to be cleaned up.
    with _one_at_a_time(store, hashlib.sha256(f"{agent} {queue}".encode()).hexdigest()[:2]):
        if _is_twin(store, run):
            yield False
            return
        _unsent_notes.clear()
        _unsent_texts.clear()
        yield True
        _mark_sent(agent)
        _mark_answered(store, run)


def is_first(store: Store, run: HookRun) -> bool:
    """Whether no twin has met this event. It never waits for a hook that is at work."""
    with _one_at_a_time(store, "twins"):
        if _is_twin(store, run):
            return False
        _mark_answered(store, run)
    return True


@contextmanager
def _one_at_a_time(store: Store, name: str) -> Iterator[None]:
    """Wait for other hooks that use this name. The system frees a killed hook's lock.

    The lock is SQLite's, on a file that stays empty, because `filelock` is too slow to import in a
    hook.
    """
    folder = store.state_dir / "hook-locks"
    with ExitStack() as stack:
        with suppress(OSError, *state.FAILURES):
            folder.mkdir(parents=True, exist_ok=True)
            lock = sqlite3.connect(folder / name, timeout=_LONGEST_HOOK_SECONDS)
            stack.callback(lock.close)
            lock.executescript("PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE")
        yield


def _is_twin(store: Store, run: HookRun) -> bool:
    """Whether another installation of the hook has already answered this event.

    An agent starts all of an event's hooks together. So a run is a twin if it started before the
    answer was sent, or is the first from its caller. Otherwise the event has truly come again.
    """
    event = hashlib.sha256(run.payload).hexdigest()
    with suppress(StoreError), _DATABASE.open(store.state_dir) as db:
        # Rows far in the future are left from before the clock was set back.
        db.execute(
            "DELETE FROM answered WHERE abs(time - ?) > ?", (run.started, 2 * _LONGEST_HOOK_SECONDS)
        )
        known = db.execute(
            "SELECT callers, time FROM answered WHERE event = ?", (event,)
        ).fetchone()
        if known and (run.caller not in known[0].split() or run.started < known[1]):
            db.execute(
                "UPDATE answered SET callers = callers || ' ' || ? WHERE event = ?",
                (run.caller, event),
            )
            return True
    return False


def _mark_answered(store: Store, run: HookRun) -> None:
    row = hashlib.sha256(run.payload).hexdigest(), run.caller, time.time()
    _DATABASE.write(store.state_dir, "REPLACE INTO answered VALUES (?, ?, ?)", row)


def _mark_sent(agent: str) -> None:
    for folder, notes in _unsent_notes.items():
        rows = ((agent, note, time.time()) for note in notes)
        _DATABASE.write(folder, "REPLACE INTO told VALUES (?, ?, ?)", *rows)
    for folder, texts in _unsent_texts.items():
        sent = ((agent, text) for text in texts)
        _DATABASE.write(folder, "DELETE FROM held WHERE agent = ? AND text = ?", *sent)


def untold(store: Store, agent: str, notes: Collection[str]) -> set[str]:
    """Return the notes that the agent has not been given, by an earlier hook or by this one."""
    if not notes:
        return set()
    # All the stores of a clone share this table, so that `start_afresh` need not find packages.
    told = _DATABASE.run(store.clone_state_dir, "SELECT note FROM told WHERE agent = ?", agent)
    return set(notes).difference(_unsent_notes[store.clone_state_dir], *told)


def tell(store: Store, agent: str, notes: Collection[str]) -> set[str]:
    """Record that this hook's reply has some notes. Return those that are new to the agent."""
    new = untold(store, agent, notes)
    _unsent_notes[store.clone_state_dir] |= new
    return new


def is_first_today(store: Store, job: str) -> bool:
    """True once a day for each job, however many conversations start together."""
    row = job, time.strftime("%Y-%m-%d"), time.time()
    return _DATABASE.write(store.state_dir, "INSERT OR IGNORE INTO told VALUES (?, ?, ?)", row) == 1


def start_afresh(store: Store, agent: str) -> None:
    """Forget what an agent was told, after it lost its context. Also drop old sessions."""
    long_ago = time.time() - _KEPT_SECONDS
    _DATABASE.run(
        store.clone_state_dir, "DELETE FROM told WHERE agent = ? OR time < ?", agent, long_ago
    )
    _unsent_notes.pop(store.clone_state_dir, None)
    with suppress(StoreError), _DATABASE.open(store.state_dir) as db:
        db.execute(
            "DELETE FROM held WHERE agent = ? OR time < ?", (agent, time.time() - _HELD_SECONDS)
        )
        db.execute("DELETE FROM transcripts WHERE time < ?", (long_ago,))
        db.execute("DELETE FROM turns WHERE time < ?", (long_ago,))


def hold(store: Store, agent: str, text: str) -> None:
    """Keep a text for an agent that cannot be told it yet."""
    if text:
        with suppress(StoreError), _DATABASE.open(store.state_dir) as db:
            db.execute("DELETE FROM held WHERE agent = ? AND text = ?", (agent, text))
            db.execute("INSERT INTO held VALUES (?, ?, ?)", (agent, text, time.time()))


def release(store: Store, agent: str, room: int) -> list[str]:
    """Take the held texts that fit into so many bytes, with a line end each, the oldest first."""
    texts = []
    for (text,) in _DATABASE.run(
        store.state_dir, "SELECT text FROM held WHERE agent = ? ORDER BY rowid", agent
    ):
        size = len(text.encode()) + 1
        if size <= room:
            _unsent_texts[store.state_dir].add(text)
            texts.append(text)
            room -= size
    return texts


def turn(store: Store, agent: str) -> Turn:
    """Return the conversation's state. If the database fails, assume that the agent has stopped."""
    with suppress(StoreError), _DATABASE.open(store.state_dir) as db:
        found = db.execute("SELECT turn FROM turns WHERE agent = ?", (agent,)).fetchone()
        return Turn(*json.loads(found[0])) if found else Turn()
    return Turn(has_stopped=True)


def set_turn(store: Store, agent: str, turn: Turn) -> None:
    _DATABASE.write(
        store.state_dir,
        "REPLACE INTO turns VALUES (?, ?, ?)",
        (agent, json.dumps(turn), time.time()),
    )


def drop_turn(store: Store, agent: str) -> None:
    _DATABASE.run(store.state_dir, "DELETE FROM turns WHERE agent = ?", agent)


def bookmark(store: Store, transcript: str) -> tuple[int, str]:
    """The offset that a transcript was read to, and the mark of the bytes before it."""
    rows = _DATABASE.run(
        store.state_dir, "SELECT offset, mark FROM transcripts WHERE path = ?", transcript
    )
    return rows[0] if rows else (0, "")


def move_bookmark(store: Store, transcript: str, offset: int, mark: str) -> None:
    statement = "REPLACE INTO transcripts VALUES (?, ?, ?, ?)"
    _DATABASE.write(store.state_dir, statement, (transcript, offset, mark, time.time()))
