"""Which of the user's turns an agent has read for lessons, in this clone.

The turns stay in their transcripts. Only hashes are kept here, so there is no secret or forgotten
text to wipe.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from budmem.entry import derived_id
from budmem.store.local import state
from budmem.store.store import Store

# A turn's `key` is the same in a fork of its conversation, and `words` is the same wherever the
# text is.
# A turn that is too long for one batch is read in parts.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS conversations (
    name TEXT PRIMARY KEY, version TEXT, resume INTEGER, mark TEXT, latest REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT, key TEXT, words TEXT, start INTEGER,
    parts_read INTEGER DEFAULT 0, is_read INTEGER, UNIQUE (key, conversation));
CREATE INDEX IF NOT EXISTS turns_by_words ON turns (words);
CREATE INDEX IF NOT EXISTS unread_turns ON turns (conversation, start) WHERE NOT is_read;
CREATE TABLE IF NOT EXISTS batches (
    cursor TEXT, words TEXT, parts_read INTEGER, is_read INTEGER, last_id INTEGER,
    PRIMARY KEY (cursor, words));
"""
_LOST = -1  # in the place of a turn's `start`


class Bookmark(NamedTuple):
    """How far a conversation's turns have been listed."""

    version: str = ""  # differs once the conversation has changed
    resume: int = 0  # the offset from which to go on
    mark: str = ""  # of the bytes before that offset
    latest: float = 0  # when its last turn was typed, in seconds


class Listed(NamedTuple):
    key: str
    words: str
    start: int  # the offset from which the turn can be read with the agent's words before it


class Progress(NamedTuple):
    """How far a text will have been read once its batch is done."""

    words: str
    parts_read: int
    is_read: bool


class Ledger:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def bookmarks(self) -> dict[str, Bookmark]:
        return {
            name: Bookmark(*rest) for name, *rest in self._db.execute("SELECT * FROM conversations")
        }

    def add(self, conversation: str, turns: Iterable[Listed]) -> None:
        """List turns. A known turn keeps its progress, and a fork's copy of a read turn is read."""
        self._db.executemany(
            """INSERT INTO turns (conversation, key, words, start, is_read)
            VALUES (:conversation, :key, :words, :start,
                EXISTS (SELECT 1 FROM turns WHERE key = :key AND is_read))
            ON CONFLICT (key, conversation) DO UPDATE SET start = :start""",
            ({"conversation": conversation, **turn._asdict()} for turn in turns),
        )
        self._db.commit()

    def move_bookmark(self, conversation: str, bookmark: Bookmark) -> None:
        self._db.execute(
            "REPLACE INTO conversations VALUES (?, ?, ?, ?, ?)", (conversation, *bookmark)
        )
        self._db.commit()

    def start_over(self, conversation: str) -> None:
        """Mark the unread turns of a deleted or rewritten transcript as lost.

        `drop_lost` then drops the turns that were not listed again.
        """
        self._db.execute(
            "UPDATE turns SET start = ? WHERE conversation = ? AND NOT is_read",
            (_LOST, conversation),
        )
        self._db.execute("DELETE FROM conversations WHERE name = ?", (conversation,))
        self._db.commit()

    def drop_lost(self) -> None:
        self._db.execute("DELETE FROM turns WHERE start = ? AND NOT is_read", (_LOST,))
        self._db.commit()

    def knows(self, key: str) -> bool:
        return self._db.execute("SELECT 1 FROM turns WHERE key = ?", (key,)).fetchone() is not None

    def unread_starts(self) -> dict[str, int]:
        """For each conversation that has unread turns, the offset of the first."""
        return dict(
            self._db.execute(
                "SELECT conversation, min(start) FROM turns WHERE NOT is_read GROUP BY 1"
            )
        )

    def parts_read(self, key: str) -> int | None:
        """How many parts of an unread turn are done. None for any other turn."""
        query = "SELECT min(parts_read) FROM turns WHERE key = ? AND NOT is_read"
        parts: int | None = self._db.execute(query, (key,)).fetchone()[0]
        return parts

    def times_said(self, words: str) -> int:
        """Count the unread turns with these words. Read turns were already counted as repeats."""
        query = "SELECT count(DISTINCT key) FROM turns WHERE words = ? AND NOT is_read"
        return int(self._db.execute(query, (words,)).fetchone()[0])

    def unread_count(self) -> int:
        """Count the unread turns. Turns with the same words count once."""
        return int(
            self._db.execute(
                "SELECT count(DISTINCT words) FROM turns WHERE NOT is_read"
            ).fetchone()[0]
        )

    def open_batch(self, progress: Sequence[Progress]) -> str:
        """Record a batch, and return its cursor.

        The batch covers no turn that is listed later, even with the same words. Of several parts of
        one text, the last counts.
        """
        (last_id,) = self._db.execute("SELECT max(id) FROM turns").fetchone()
        cursor = "h" + derived_id(repr(progress), str(last_id))
        rows = [(cursor, *each, last_id) for each in progress]
        self._db.executemany("REPLACE INTO batches VALUES (?, ?, ?, ?, ?)", rows)
        return cursor

    def close_batch(self, cursor: str, *, dry_run: bool) -> int | None:
        """Mark a batch as read, and return how many turns it had. None if the cursor is unknown."""
        query = "SELECT parts_read, is_read, words, last_id FROM batches WHERE cursor = ?"
        rows = self._db.execute(query, (cursor,)).fetchall()
        if not dry_run:
            self._db.executemany(
                """UPDATE turns SET parts_read = max(parts_read, ?), is_read = ?
                WHERE words = ? AND id <= ? AND NOT is_read""",
                rows,
            )
        return len(rows) or None


@contextmanager
def ledger(store: Store, *, timeout: float = 30) -> Iterator[Ledger]:
    with state.Database("history", _SCHEMA, timeout).open(store.state_dir) as db:
        yield Ledger(db)
