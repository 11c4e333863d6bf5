"""The index's SQLite file: its schema, and opening or discarding it."""

import json
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from budmem.errors import StoreError
from budmem.store.local.state import FAILURES
from budmem.store.store import Store

if TYPE_CHECKING:
    from budmem.entry import Entry

# Increase this whenever the schema, the markdown parser or the splitting into search terms changes,
# so that existing indexes are rebuilt.
VERSION = 19

# An SQL condition for the entries whose `repeats` list is not empty. That list records each time
# that a user had to tell an agent what the entry already says. A partial index is defined with this
# same expression, so a query that uses the condition needs no table scan.
HAS_REPEATS = """instr(data, '"repeats":["')"""

_SCHEMA = f"""
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES ('generation', abs(random() >> 16));
CREATE TABLE files (
    path TEXT PRIMARY KEY, stamp TEXT, digest TEXT, warnings TEXT, outline TEXT
) WITHOUT ROWID;
CREATE TABLE places (
    id TEXT, path TEXT, line INTEGER, form TEXT, context TEXT, data TEXT, role TEXT, suspect INTEGER
);
CREATE INDEX places_by_role ON places (role) WHERE role IS NOT NULL;
CREATE TABLE ties (annotation TEXT, rule TEXT, path TEXT, line INTEGER, fate TEXT);
CREATE INDEX ties_by_annotation ON ties (annotation);
CREATE INDEX ties_by_rule ON ties (rule);
CREATE INDEX places_by_id ON places (id);
CREATE INDEX places_by_path ON places (path);
CREATE INDEX places_with_secrets ON places (id) WHERE suspect;
CREATE TABLE entries (
    row INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, path TEXT, line INTEGER, form TEXT,
    section TEXT, date TEXT, time TEXT, importance INTEGER, promoted INTEGER, superseded INTEGER,
    stale INTEGER, origin TEXT, category TEXT, services TEXT, tags TEXT, kind TEXT, links TEXT,
    fingerprint TEXT, content TEXT, cues TEXT, guarded INTEGER, supersedes TEXT,
    annotated INTEGER, words TEXT, data TEXT
);
CREATE INDEX entries_by_id ON entries (id);
CREATE INDEX entries_by_place ON entries (path, line);
CREATE INDEX entries_by_date ON entries (date, time);
CREATE INDEX entries_by_fingerprint ON entries (fingerprint);
CREATE INDEX entries_by_services ON entries (services);
CREATE INDEX entries_with_links ON entries (links) WHERE links IS NOT NULL;
CREATE INDEX entries_without_cues ON entries (origin)
    WHERE cues IS NULL AND NOT superseded AND NOT stale;
CREATE INDEX entries_with_guards ON entries (path, line) WHERE guarded;
CREATE INDEX entries_with_repeats ON entries (path, line) WHERE {HAS_REPEATS};
CREATE INDEX entries_that_supersede ON entries (supersedes)
    WHERE supersedes IS NOT NULL AND NOT stale;
CREATE INDEX entries_of_rule_files ON entries (fingerprint) WHERE origin = 'instructions';
CREATE TABLE vectors (row INTEGER PRIMARY KEY, model TEXT, chunks BLOB);
CREATE INDEX vectors_by_model ON vectors (model);
CREATE VIRTUAL TABLE words USING fts5 (body, context, cues, tokenize = "{{tokenizer}}");
PRAGMA user_version = {VERSION}
"""
STAMPS = "SELECT path, stamp FROM files"
_BUSY_SECONDS = 120
_COMPACT_WAIT_MS = 2000


def locate(store: Store) -> Path:
    """Return the path of the store's index file.

    The name includes a hash of the folder's path and its inode, so an index file that came with a
    clone or a copy is never opened.
    """
    folder = store.index_dir()
    return folder / f"index-{zlib.crc32(bytes(folder)):08x}{folder.stat().st_ino:x}.sqlite"


def connect(path: Path | None) -> sqlite3.Connection:
    """Open the index at `path`, creating it if needed. If `path` is None, create it in memory."""
    if path and not path.exists():
        _remove(path.parent, keep=path.name)
    db = sqlite3.connect(
        path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        db.execute("PRAGMA synchronous = NORMAL")
        if _version(db) == 0:
            _create(db)
        if _version(db) != VERSION:
            raise sqlite3.DatabaseError("the index is of another version")
    except FAILURES as error:
        db.close()
        if "no such module: fts5" in str(error):
            raise StoreError(
                "This Python's SQLite was built without FTS5. Use another Python."
            ) from None
        raise
    return db


def discard(path: Path) -> bool:
    """Delete an index and return whether that worked. Windows cannot delete an open file."""
    return path not in _remove(path.parent)


def compact(db: sqlite3.Connection) -> bool:
    """Rewrite the index file so that deleted data is erased from the disk.

    Return False if that fails, as when the disk is full or another process is reading.
    """
    db.commit()
    db.execute(f"PRAGMA busy_timeout = {_COMPACT_WAIT_MS}")
    try:
        # FTS5 keeps deleted words until it is optimised.
        db.execute("INSERT INTO words (words) VALUES ('optimize')")
        db.execute("VACUUM")
        is_blocked, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.OperationalError:
        return False
    finally:
        db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    return not is_blocked


def content_key(text: str) -> str:
    """Return a hash of a text, which is the cache key for its embedding vectors."""
    import hashlib

    return hashlib.sha256(text.encode()).hexdigest()[:24]


def read_entry(data: str) -> "Entry":
    """Parse the JSON of a `data` column into an entry.

    SQLite has no checksums, so corruption may first show here. It raises `sqlite3.DatabaseError`.
    """
    from budmem.entry import from_json

    with decoding():
        return from_json(json.loads(data))


def places_in_role(db: sqlite3.Connection, role: Literal["rule", "annotation"]) -> "list[Entry]":
    """Return all the rules, or all the annotations, exactly as parsed from their files.

    A rule comes from a file such as CLAUDE.md. An annotation is an entry in the store that adds
    fields, such as guards, to a rule. The rules returned here do not have those added fields.
    """
    found = db.execute("SELECT data FROM places WHERE role = ? ORDER BY path, line", (role,))
    return [read_entry(data) for (data,) in found]


def superseded_ids(db: sqlite3.Connection) -> set[str]:
    """Return the ids that this store's entries supersede, ignoring entries that are retired.

    The ids come from each entry's Supersedes field. An id need not be in this store: in a monorepo,
    an entry can supersede an entry of the store in a parent folder.
    """
    rows = db.execute("SELECT supersedes FROM entries WHERE supersedes IS NOT NULL AND NOT stale")
    return {entry_id for (ids,) in rows for entry_id in ids.split("\n")}


@contextmanager
def decoding() -> Iterator[None]:
    """Turn a decoding error in the block into `DatabaseError`, so that the index gets rebuilt."""
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise sqlite3.DatabaseError("a value is damaged") from error


def is_damage(error: Exception) -> bool:
    """Return whether an SQLite error suggests corruption, which rebuilding the index would fix.

    Rebuilding would not help with a busy, locked, read-only or unopenable database, or a full disk.
    """
    name = getattr(error, "sqlite_errorname", "")
    return not name.startswith(
        ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_READONLY", "SQLITE_CANTOPEN")
    )


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _create(db: sqlite3.Connection) -> None:
    from budmem.text.terms import TOKENIZER

    # Retry by hand: unlike other statements, changing the journal mode fails at once if another
    # connection holds a lock.
    for _ in range(100):
        with suppress(sqlite3.OperationalError):
            db.execute("PRAGMA journal_mode = WAL")
            break
        time.sleep(0.01)
    with db:
        db.execute("BEGIN IMMEDIATE")
        if _version(db) == 0:
            for statement in _SCHEMA.format(tokenizer=TOKENIZER).split(";\n"):
                db.execute(statement)


def _remove(folder: Path, keep: str | None = None) -> list[Path]:
    """Delete the index files in a folder, and return those that could not be deleted."""
    left = []
    for file in sorted(folder.glob("index-*.sqlite*"), reverse=True):
        if keep is None or not file.name.startswith(keep):
            try:
                file.unlink(missing_ok=True)
            except OSError:
                left.append(file)
    return left
