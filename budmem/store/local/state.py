"""The SQLite databases of local state, which is one clone's own and never committed.

They are separate files, because they differ in how long a writer may hold their lock, and in
whether they must survive a power cut. The vector cache and the index belong to `recall/`.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from budmem.errors import StoreError
from budmem.store.store import Store

# How each database's failures are handled. For a "needed" database they are raised. For an
# "optional" or a "cache" database they are ignored, and a corrupt "cache" is also deleted, so that
# its next use recreates it.
DATABASES: dict[str, Literal["needed", "optional", "cache"]] = {
    "inbox": "needed",  # proposed entries that wait for the user to save or decline them
    "history": "needed",  # which turns of past conversations have been read
    "reviews": "needed",  # fetched pull request comments, and which have been read
    "sync": "needed",  # the contents of git notes and Mem0 at the last sync
    "undo": "needed",  # what the last writes changed
    "guards": "optional",  # how often guards fired, and which the user has suspended
    "uses": "optional",  # how often entries were recalled
    "sessions": "optional",  # the events that hooks answered, and what was sent to agents
    "turns": "cache",  # what guard checks remember between hook calls, such as questions asked
    "verdicts": "cache",  # whether each entry still agreed with the code when last checked
}

# The exceptions that a sqlite3 call can raise. UnicodeDecodeError occurs when SQLite's error
# message quotes bytes from a corrupt schema.
FAILURES = (sqlite3.Error, UnicodeDecodeError)


class DamagedError(StoreError):
    """A file of local state is corrupt."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged. Move it away, and budmem starts a new one.")
        self.path = path


def is_damage(error: Exception) -> bool:
    """Whether an error comes from a damaged file, and not from the disk or a lock."""
    # A text decoding error has no SQLite error code, and is treated as corruption.
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    return isinstance(error, FAILURES) and code in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
        sqlite3.SQLITE_ERROR,
    )


class Database(NamedTuple):
    """Describes a SQLite database, whose file is `<name>.sqlite` in the folder given to each call.

    `schema` is run on every open, so it must create only what does not exist yet.
    """

    name: str
    schema: str = ""
    timeout: float = 5  # seconds to wait for a writer

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.sqlite"

    @contextmanager
    def open(self, folder: Path) -> Iterator[sqlite3.Connection]:
        """Open a connection that commits on leaving. Any failure raises StoreError."""
        path = self.path(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(path, timeout=self.timeout)) as db, db:
                db.executescript(self.schema)
                yield db
        except (OSError, *FAILURES) as error:
            if is_damage(error):
                if DATABASES.get(self.name) == "cache":
                    with suppress(OSError):
                        path.unlink()
                raise DamagedError(path) from None
            # Detect a read-only folder to give a clear cause: SQLite says only "unable to open".
            is_refused = os.path.isdir(folder) and not os.access(folder, os.W_OK)
            cause = "its folder is read-only" if is_refused else error
            raise StoreError(f"{path} cannot be used: {cause}.") from None

    def run(self, folder: Path, statement: str, *values: object) -> list[Any]:
        """Run a SELECT or DELETE and return its rows. A missing database is not created."""
        if os.path.exists(self.path(folder)):
            with self._unless_needed(), self.open(folder) as db:
                return db.execute(statement, values).fetchall()
        return []

    def write(self, folder: Path, statement: str, *rows: Sequence[object]) -> int:
        """Run a statement for each row, in one transaction, and return how many rows it changed."""
        if rows:
            with self._unless_needed(), self.open(folder) as db:
                return db.executemany(statement, rows).rowcount
        return 0

    def _unless_needed(self) -> AbstractContextManager[None]:
        return nullcontext() if DATABASES[self.name] == "needed" else suppress(StoreError)


def verify_all(store: Store) -> None:
    """Read every database other than the caches in full, and raise if one is corrupt."""
    lasting = [Database(name) for name, worth in DATABASES.items() if worth != "cache"]
    for folder in {store.state_dir, store.clone_state_dir}:
        for database in (each for each in lasting if each.path(folder).exists()):
            with database.open(folder) as db:
                if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
                    raise sqlite3.DatabaseError
                list(db.iterdump())


def wipe(folder: Path, name: str, table: str, condition: str, values: Iterable[str]) -> None:
    """Delete the rows that meet a condition for any of the values, and erase their bytes."""
    database = Database(name)
    if not database.path(folder).exists():
        return
    with database.open(folder) as db:
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone():
            db.executemany(f"DELETE FROM {table} WHERE {condition}", [(value,) for value in values])
            db.commit()
            db.execute("VACUUM")
