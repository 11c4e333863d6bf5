"""Databases of local state: one clone's own, and never committed."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from budmem.errors import StoreError
from budmem.store.store import Store

# What SQLite raises, which includes failing to decode a message that quotes a damaged schema.
FAILURES = (sqlite3.Error, UnicodeDecodeError)


class DamagedError(StoreError):
    """A file of local state that no longer reads as it was written."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged. Move it away, and budmem starts a new one.")
        self.path = path


def is_damage(error: Exception) -> bool:
    """Whether an error comes from a damaged file, and not from the disk or a lock."""
    # An error in decoding text has no code.
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
    return isinstance(error, FAILURES) and code in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
        sqlite3.SQLITE_ERROR,
    )


def verify(store: Store, name: str) -> None:
    """Read all of a database, if there is one."""
    if (store.state_dir / f"{name}.sqlite").exists():
        with database(store, name, "") as db:
            if db.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError
            list(db.iterdump())


def wipe(folder: Path, name: str, table: str, condition: str, values: Iterable[str]) -> None:
    """Delete the rows that meet a condition for any of the values, and erase their bytes."""
    if not (folder / f"{name}.sqlite").exists():
        return
    with database_in(folder, name, "") as db:
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchone():
            db.executemany(f"DELETE FROM {table} WHERE {condition}", [(value,) for value in values])
            db.commit()
            db.execute("VACUUM")


def database(
    store: Store, name: str, schema: str, *, timeout: float = 5
) -> AbstractContextManager[sqlite3.Connection]:
    return database_in(store.state_dir, name, schema, timeout=timeout)


@contextmanager
def database_in(
    folder: Path, name: str, schema: str, *, timeout: float = 5, is_disposable: bool = False
) -> Iterator[sqlite3.Connection]:
    """Open a connection that commits on leaving. `schema` creates what does not exist.

    A disposable database is deleted when it is found damaged, so that the next use starts afresh.
    """
    path = folder / f"{name}.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=timeout)) as db, db:
            db.executescript(schema)
            yield db
    except (OSError, *FAILURES) as error:
        if is_damage(error):
            if is_disposable:
                with suppress(OSError):
                    path.unlink()
            raise DamagedError(path) from None
        # For a read-only folder, SQLite says only "unable to open".
        is_refused = os.path.isdir(folder) and not os.access(folder, os.W_OK)
        cause = "its folder is read-only" if is_refused else error
        raise StoreError(f"{path} cannot be used: {cause}.") from None
