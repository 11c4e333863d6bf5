"""The review comments that this clone has fetched, and which of them have been read."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from budmem.entry import derived_id
from budmem.store.local import state
from budmem.store.store import Store

CURSOR_LETTER = "r"
MOMENT = "%Y-%m-%dT%H:%M:%SZ"  # GitHub's timestamp format, in UTC

_SCHEMA = """
CREATE TABLE IF NOT EXISTS comments (
    repository TEXT, id INTEGER, created TEXT, data TEXT, PRIMARY KEY (repository, id)
);
CREATE TABLE IF NOT EXISTS fetched (repository TEXT PRIMARY KEY, since TEXT, until TEXT);
CREATE TABLE IF NOT EXISTS batches (cursor TEXT PRIMARY KEY, repository TEXT, ids TEXT);
"""
_DATABASE = state.Database("reviews", _SCHEMA)


class Comment(NamedTuple):
    """A comment on some lines of a pull request. Its texts have passed the secret filter."""

    id: int
    thread: int  # the id of the comment that began its thread
    created: str  # a UTC timestamp in the MOMENT format
    author: str
    is_from_team: bool
    is_from_bot: bool
    text: str
    path: str
    start_line: int | None  # None for a comment on a whole file
    line: int | None
    code: str  # the last lines of the diff hunk that the comment is on
    link: str


class FetchedSpan(NamedTuple):
    """A time range such that every comment last updated within it has been fetched."""

    since: str
    until: str


def fetched_span(store: Store, repository: str) -> FetchedSpan | None:
    query = "SELECT since, until FROM fetched WHERE repository = ?"
    rows = _DATABASE.run(store.state_dir, query, repository)
    return FetchedSpan(*rows[0]) if rows else None


def keep_page(
    store: Store, repository: str, comments: Iterable[Comment], span: FetchedSpan
) -> None:
    """Store a page of fetched comments, and the time range that has been fetched so far.

    A comment that is already marked as read is not made unread again.
    """
    rows = [(repository, each.id, each.created, json.dumps(each)) for each in comments]
    with _DATABASE.open(store.state_dir) as db:
        db.executemany(
            "INSERT INTO comments VALUES (?, ?, ?, ?)"
            " ON CONFLICT (repository, id)"
            " DO UPDATE SET data = excluded.data WHERE data IS NOT NULL",
            rows,
        )
        db.execute("REPLACE INTO fetched VALUES (?, ?, ?)", (repository, *span))


def unread(store: Store, repository: str, since: str) -> list[Comment]:
    query = "SELECT data FROM comments WHERE repository = ? AND created >= ? AND data IS NOT NULL"
    rows = _DATABASE.run(store.state_dir, query, repository, since)
    return [Comment(*json.loads(data)) for (data,) in rows]


def new_cursor(store: Store, repository: str, comments: Sequence[Comment]) -> str:
    """Record the ids of comments that are about to be given to an agent, and return a cursor.

    The cursor is an id for that group. Passing it to `mark_read` marks those comments as read.
    """
    ids = json.dumps([comment.id for comment in comments])
    cursor = CURSOR_LETTER + derived_id(repository, ids)
    _DATABASE.write(
        store.state_dir, "REPLACE INTO batches VALUES (?, ?, ?)", (cursor, repository, ids)
    )
    return cursor


def mark_read(store: Store, cursor: str, *, dry_run: bool) -> int | None:
    """Mark a batch of comments as read by deleting their stored text.

    Return the number of comments in the batch, or None if the cursor is unknown.
    """
    with _DATABASE.open(store.state_dir) as db:
        batch = db.execute(
            "SELECT repository, ids FROM batches WHERE cursor = ?", (cursor,)
        ).fetchone()
        if batch is None:
            return None
        repository, ids = batch[0], json.loads(batch[1])
        if not dry_run:
            query = "UPDATE comments SET data = NULL WHERE repository = ? AND id = ?"
            db.executemany(query, [(repository, comment_id) for comment_id in ids])
    return len(ids)
