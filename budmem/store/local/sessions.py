"""What hooks remember between runs: handled events, text sent to agents, and transcript offsets.

Losing any of this only repeats something or leaves a text in the inbox, so database errors are
ignored. A hook that is installed twice runs twice for each event, and the second run is skipped.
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
_LONGEST_HOOK_SECONDS = 60  # the longest timeout that budmem configures for any of its hooks
_KEPT_SECONDS = 60 * 24 * 3600
_HELD_SECONDS = 24 * 3600

# The notes in the reply that this hook is building, and the texts that earlier hooks queued for
# that reply. They are kept in memory, and are recorded as sent only after the reply has gone out.
# So a hook that is killed marks nothing as sent. Each key is the folder of the database in which to
# record them.
_unsent_notes: defaultdict[Path, set[str]] = defaultdict(set)
_unsent_texts: defaultdict[Path, set[str]] = defaultdict(set)


class HookRun(NamedTuple):
    """One run of a hook process for an event."""

    payload: bytes
    caller: str  # tells apart the copies of a hook that is installed more than once
    started: float


class Turn(NamedTuple):
    """The state used to tell whether the user or a hook wrote a conversation's latest prompt.

    It is needed for agents that submit a stop hook's output as if it were a prompt from the user.
    """

    has_stopped: bool = False  # the agent has ended a turn, and no prompt has come since
    # A hash of the latest prompt, if it followed a stop and so may have come from a hook.
    doubted_prompt: str = ""
    # The ids of the lessons that the latest prompt explicitly asked budmem to save. They are not
    # saved until it is known that the user wrote the prompt. Meanwhile they wait in the inbox, the
    # list of unconfirmed lessons.
    marked: Sequence[str] = ()
    # The ids of the unconfirmed lessons that the latest prompt added to the inbox. A lesson that
    # was already waiting there is not included.
    added: Sequence[str] = ()


@contextmanager
def answering(store: Store, agent: str, queue: str, run: HookRun) -> Iterator[bool]:
    """Yield whether this process should reply to an event.

    Yield False if the hook is installed twice, and the other copy has already replied.

    The caller must send its reply inside the `with` block. The event and the reply's contents are
    recorded as delivered only if the block ends without an error. So if this hook is killed or
    fails, the other copy or a retry does the work again.

    Hooks that pass the same `agent` and `queue` run one at a time, so that each sees what the
    earlier ones sent.
    """
    # Hash the queue to one of 256 lock files, so that lock files never pile up and need no cleanup.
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
    """Mark an event as handled, and return whether this process is the first to do so.

    If the hook is installed twice, both copies get the event, and the second gets False. Unlike
    `answering`, this does not wait for the other copy to finish its work.
    """
    with _one_at_a_time(store, "twins"):
        if _is_twin(store, run):
            return False
        _mark_answered(store, run)
    return True


@contextmanager
def _one_at_a_time(store: Store, name: str) -> Iterator[None]:
    """Hold the cross-process lock `name` during the block, or go on unlocked if that fails.

    The operating system releases the lock if a hook is killed. It is a SQLite lock on an empty
    file, because `filelock` is too slow to import in a hook.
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
    """Whether another installed copy of this hook has already answered this event.

    A payload that was already answered can arrive again for two reasons: the hook is installed
    twice, or the same event has really happened again. `run.caller` says which copy of the hook
    this is.

    For such a payload, return True in two cases. One is that this copy of the hook has not seen the
    payload before. The other is that this run started before the first answer was sent: an agent
    starts all of an event's hooks together, so both runs are for one event. Otherwise the event has
    happened again, and needs a new answer.
    """
    event = hashlib.sha256(run.payload).hexdigest()
    with suppress(StoreError), _DATABASE.open(store.state_dir) as db:
        # Delete expired rows. `abs` also catches future times, left after the clock was set back.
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
    """Return the `notes` that no earlier hook sent to the agent, and that are not in this reply."""
    if not notes:
        return set()
    # A clone can have several stores, such as one for each package of a monorepo. They all use one
    # table, so that `start_afresh` can clear it without having to find every store.
    told = _DATABASE.run(store.clone_state_dir, "SELECT note FROM told WHERE agent = ?", agent)
    return set(notes).difference(_unsent_notes[store.clone_state_dir], *told)


def tell(store: Store, agent: str, notes: Collection[str]) -> set[str]:
    """Record that this hook's reply includes `notes`, and return the notes new to the agent."""
    new = untold(store, agent, notes)
    _unsent_notes[store.clone_state_dir] |= new
    return new


def is_first_today(store: Store, job: str) -> bool:
    """Return True for only the first call of the day for `job`, even among concurrent processes."""
    row = job, time.strftime("%Y-%m-%d"), time.time()
    return _DATABASE.write(store.state_dir, "INSERT OR IGNORE INTO told VALUES (?, ?, ?)", row) == 1


def start_afresh(store: Store, agent: str) -> None:
    """Forget what was sent to an agent that has lost its context, so that it can be sent again.

    Also delete the expired rows of old sessions.
    """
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
    """Queue a text for a later hook to send, when the current hook cannot send it to the agent."""
    if text:
        with suppress(StoreError), _DATABASE.open(store.state_dir) as db:
            db.execute("DELETE FROM held WHERE agent = ? AND text = ?", (agent, text))
            db.execute("INSERT INTO held VALUES (?, ?, ?)", (agent, text, time.time()))


def release(store: Store, agent: str, room: int) -> list[str]:
    """Return the texts that earlier hooks queued for an agent, oldest first, up to `room` bytes.

    One extra byte is counted for each text, to allow for a newline. The texts leave the queue only
    after this hook's reply has been sent.
    """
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
    """Return the saved state of a conversation's turn.

    If the database fails, report that the agent has just stopped, so that the next prompt is not
    assumed to come from the user.
    """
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
    """Return the offset up to which a transcript was read, and a hash of the bytes just before it.

    Return (0, "") for a transcript that has not been read.
    """
    rows = _DATABASE.run(
        store.state_dir, "SELECT offset, mark FROM transcripts WHERE path = ?", transcript
    )
    return rows[0] if rows else (0, "")


def move_bookmark(store: Store, transcript: str, offset: int, mark: str) -> None:
    statement = "REPLACE INTO transcripts VALUES (?, ?, ?, ?)"
    _DATABASE.write(store.state_dir, statement, (transcript, offset, mark, time.time()))
