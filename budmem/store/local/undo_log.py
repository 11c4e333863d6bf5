"""What this clone's last writes changed, so that `undo` can take them back.

A step is all that one command, tool call or form did. Each change of a step is recorded before it
is made, so a step that a crash cut short can be taken back too. The record holds the text of whole
files, and so stays beside the store that they belong to: a personal entry never enters a
repository.
"""

import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Literal, NamedTuple

from budmem.errors import StoreError, warn
from budmem.store import location
from budmem.store.local import state
from budmem.store.store import Store

# How many operations can be undone. They are counted separately for each worktree or project that
# shares the undo log.
MOST_STEPS = 20
KEPT_DAYS = 30

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA secure_delete = ON;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, step TEXT NOT NULL, time REAL NOT NULL,
    folder BLOB NOT NULL, kind TEXT NOT NULL, root BLOB NOT NULL, path BLOB NOT NULL,
    before BLOB, after BLOB
);
"""
_DATABASE = state.Database("undo", _SCHEMA)

# An `answer` is the user's saving or declining of an entry that budmem proposed. The last two kinds
# are only markers. `undoing` records that an undo of the step has begun. `forget` records that
# `budmem forget` emptied the undo log.
Kind = Literal["file", "move", "answer", "undoing", "forget"]

_UNRECORDED = ""
_step: ContextVar[str | None] = ContextVar("step", default=None)


class RecordedChange(NamedTuple):
    """One change in the undo log. What `before` and `after` hold depends on `kind`.

    For "file" they are the file's old and new text, and for "move" its old and new path.

    An "answer" means that the user saved or declined an entry that budmem had proposed. `before`
    then holds the proposal's database rows, and `after` is "saved" or "declined".
    """

    kind: Kind
    root: Path  # the store's root folder
    path: str
    before: str | None  # None for a file that was not there
    after: str


class Step(NamedTuple):
    id: str
    time: float
    is_forget: bool


def step() -> AbstractContextManager[str]:
    """Group the writes in a `with` block into one step, so that one `undo` reverts them all.

    A write that is made outside such a block is a step of its own.
    """
    return _named_step(_new_id())


def unrecorded() -> AbstractContextManager[str]:
    return _named_step(_UNRECORDED)


@contextmanager
def _named_step(step_id: str) -> Iterator[str]:
    token = _step.set(step_id)
    try:
        yield step_id
    finally:
        _step.reset(token)


def _new_id() -> str:
    return os.urandom(4).hex()


def rewrite(store: Store, path: str, change: Callable[[str], str]) -> bool:
    """Rewrite a file like `Store.rewrite`, and record the change so that it can be undone."""
    numbers: list[int] = []

    def recorded(old: str) -> str:
        # If an editor saves the file during the rewrite, `store.rewrite` discards this function's
        # result and calls it again. So drop the undo record of any earlier call.
        _drop_changes(store, numbers)
        new = change(old)
        if new != old:
            before = old if os.path.lexists(store.root / path) else None
            numbers[:] = record(store, [RecordedChange("file", store.root, path, before, new)])
        return new

    with store.locked():
        try:
            changed = store.rewrite(path, recorded)
        except StoreError:
            _drop_changes(store, numbers)
            raise
        for number in numbers:
            _join_to_previous(store, number)
    return changed


@contextmanager
def by_hand(store: Store, path: str) -> Iterator[None]:
    """Record for undo how a file changes during the `with` block, while the user edits it."""
    before = store.read(path)
    yield
    after = store.read(path)
    if after != before:
        record(store, [RecordedChange("file", store.root, path, before, after)])


def record(store: Store, changes: Iterable[RecordedChange]) -> list[int]:
    """Add changes to the current step in the undo log of `store`, and return their row numbers.

    Return an empty list if recording is switched off or the log cannot be written.
    """
    step_id = _step.get()
    if step_id == _UNRECORDED:
        return []
    head = (step_id or _new_id(), time.time(), os.fsencode(_working_folder(store)))
    rows = [
        (
            *head,
            each.kind,
            os.fsencode(each.root),
            os.fsencode(each.path),
            _packed(each.before),
            _packed(each.after),
        )
        for each in changes
    ]
    try:
        with _DATABASE.open(store.clone_state_dir) as db:
            insert = "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)"
            numbers = [db.execute(insert, row).lastrowid or 0 for row in rows]
            _drop_old_steps(db, head[2])
            return numbers
    except StoreError as error:
        warn(__name__, "`budmem undo` will not know of this write. %s", error)
        return []


def _expiry() -> float:
    """Return the time before which a step is no longer kept."""
    return time.time() - KEPT_DAYS * 24 * 3600


def _drop_old_steps(db: sqlite3.Connection, folder: bytes) -> None:
    db.execute("DELETE FROM changes WHERE time < ?", (_expiry(),))
    newest = (
        "SELECT step FROM changes WHERE folder = ?1 GROUP BY step ORDER BY max(number) DESC "
        "LIMIT ?2"
    )
    db.execute(
        f"DELETE FROM changes WHERE folder = ?1 AND step NOT IN ({newest})", (folder, MOST_STEPS)
    )


def _drop_changes(store: Store, numbers: list[int]) -> None:
    with suppress(StoreError):
        _DATABASE.write(
            store.clone_state_dir, "DELETE FROM changes WHERE number = ?", *zip(numbers)
        )
    numbers.clear()


def _join_to_previous(store: Store, number: int) -> None:
    """Merge a recorded change into the same step's previous change of that file, if there is one.

    Undo needs only the file's first and last text, not the versions in between.
    """
    query = """SELECT old.number, new.after
        FROM changes AS new JOIN changes AS old USING (step, kind, root, path)
        WHERE new.number = ? AND old.number < new.number AND old.after = new.before
        ORDER BY 1 DESC"""
    with suppress(StoreError), _DATABASE.open(store.clone_state_dir) as db:
        if found := db.execute(query, (number,)).fetchone():
            previous, after = found
            db.execute("UPDATE changes SET after = ? WHERE number = ?", (after, previous))
            db.execute("DELETE FROM changes WHERE number = ?", (number,))


def mark_as_undoing(store: Store, step_id: str) -> None:
    """Record that the undo of a step has begun.

    This makes it the newest step, so that after a crash the next `undo` picks it and finishes it.
    """
    with _named_step(step_id):
        record(store, [RecordedChange("undoing", store.root, "", None, "")])


def clear(store: Store) -> None:
    """Empty the undo log for the `forget` command, since any step may hold the forgotten text."""
    _DATABASE.run(store.clone_state_dir, "DELETE FROM changes")
    with step():
        record(store, [RecordedChange("forget", store.root, "", None, "")])


def steps(store: Store, *, made_in: Path | None) -> list[Step]:
    """Return the steps recorded in the working folder `made_in`, or in any folder if it is None."""
    query = (
        "SELECT step, max(time), max(kind = 'forget') FROM changes "
        "WHERE (?1 IS NULL OR folder = ?1) AND time >= ?2 GROUP BY step"
    )
    rows = _DATABASE.run(store.clone_state_dir, query, made_in and os.fsencode(made_in), _expiry())
    return [Step(step_id, moment, bool(is_forget)) for step_id, moment, is_forget in rows]


def changes_of(store: Store, step_id: str) -> list[RecordedChange]:
    """Return the recorded changes of a step, in the order in which they happened."""
    query = "SELECT kind, root, path, before, after FROM changes WHERE step = ? ORDER BY number"
    rows = _DATABASE.run(store.clone_state_dir, query, step_id)
    try:
        return [
            RecordedChange(
                kind,
                Path(os.fsdecode(root)),
                os.fsdecode(path),
                before and _unpacked(before),
                _unpacked(after),
            )
            for kind, root, path, before, after in rows
        ]
    except (zlib.error, TypeError, ValueError):
        raise state.DamagedError(_DATABASE.path(store.clone_state_dir)) from None


def drop_step(store: Store, step_id: str) -> None:
    _DATABASE.run(store.clone_state_dir, "DELETE FROM changes WHERE step = ?", step_id)


def _working_folder(store: Store) -> Path:
    """Return the worktree or project folder in which the user is working.

    Several worktrees or projects can share one undo log. Each change is recorded with this folder,
    so that the changes made in one of them can be told from the rest.
    """
    if not store.personal:
        return store.base
    return store.seen_from.base if store.seen_from else location.find_repo(Path.cwd()) or Path.cwd()


def _packed(text: str | None) -> bytes | None:
    return None if text is None else zlib.compress(text.encode(errors="surrogateescape"), 1)


def _unpacked(data: bytes) -> str:
    return zlib.decompress(data).decode(errors="surrogateescape")
