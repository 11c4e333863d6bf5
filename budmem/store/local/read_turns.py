"""Track which of the user's past messages (turns) an agent has read for lessons, in this clone.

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

# In `turns`, `key` is a hash that identifies a user's message, and is the same for its copy in a
# forked conversation. `words` is a hash of the text alone, so repeated messages share it. A message
# that is too long for one batch is read in parts, which `parts_read` counts.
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
_LOST = -1  # stored as a turn's `start` offset when its transcript was deleted or rewritten


class Bookmark(NamedTuple):
    """How far a conversation's transcript has been scanned for the user's turns."""

    version: str = ""  # changes whenever the conversation does
    resume: int = 0  # the offset at which the next scan starts
    mark: str = ""  # a hash of the bytes just before `resume`, to detect a rewritten transcript
    latest: float = 0  # when the user's last turn was typed, as a Unix time


class Listed(NamedTuple):
    key: str
    words: str
    # The offset in the transcript to read from, to get this turn and the agent's message before it.
    start: int


class Progress(NamedTuple):
    """How much of a user's message will have been read once an agent finishes its current batch.

    A batch is a group of past messages that the agent searches for lessons. A long message is split
    into parts, and may span several batches. `words` is a hash of the message's text.
    """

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
        """Record a conversation's turns as unread.

        A turn that is already recorded keeps its progress. A turn that was read in another
        conversation, of which this one is a fork, is recorded as read.
        """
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
        """Reset the scan of a conversation whose transcript was rewritten or deleted.

        Its unread turns are marked as `_LOST`. The next scan removes that mark from each turn that
        is still in the transcript. `drop_lost` then deletes the turns that are still marked.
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
        """Return the offset of the first unread turn in each conversation that has one."""
        return dict(
            self._db.execute(
                "SELECT conversation, min(start) FROM turns WHERE NOT is_read GROUP BY 1"
            )
        )

    def parts_read(self, key: str) -> int | None:
        """Return how many parts of a turn were read, or None if it is fully read or unknown."""
        query = "SELECT min(parts_read) FROM turns WHERE key = ? AND NOT is_read"
        parts: int | None = self._db.execute(query, (key,)).fetchone()[0]
        return parts

    def times_said(self, words: str) -> int:
        """Count how often the user typed the text whose hash is `words`, in turns that are unread.

        A turn is read once an agent has searched it for lessons. Read turns are not counted again,
        because the agent was given their count at that time.
        """
        query = "SELECT count(DISTINCT key) FROM turns WHERE words = ? AND NOT is_read"
        return int(self._db.execute(query, (words,)).fetchone()[0])

    def unread_count(self) -> int:
        """Count the unread turns. Turns with the same text count once."""
        return int(
            self._db.execute(
                "SELECT count(DISTINCT words) FROM turns WHERE NOT is_read"
            ).fetchone()[0]
        )

    def open_batch(self, progress: Sequence[Progress]) -> str:
        """Record which user turns an agent is given to read, and return an id for this batch.

        `close_batch` takes the id and marks the turns as read. It finds them by their text. The
        highest turn id is saved too, so that a later turn with the same text stays unread.

        A long turn is read in parts, each with an item in `progress`. Its last item is kept.
        """
        (last_id,) = self._db.execute("SELECT max(id) FROM turns").fetchone()
        cursor = "h" + derived_id(repr(progress), str(last_id))
        rows = [(cursor, *each, last_id) for each in progress]
        self._db.executemany("REPLACE INTO batches VALUES (?, ?, ?, ?, ?)", rows)
        return cursor

    def close_batch(self, cursor: str, *, dry_run: bool) -> int | None:
        """Mark the turns of a batch as read, and return how many there were.

        `cursor` is the id that `open_batch` returned. Return None if no batch has that id.
        """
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
