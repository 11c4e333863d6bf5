"""The index: a cache of a store's entries, which `refresh` makes agree with the files."""

import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from budmem.entry import GENERAL, Entry
from budmem.errors import StoreError
from budmem.filenames import is_curated
from budmem.recall.index import database
from budmem.recall.index.filters import Filters
from budmem.store import listing
from budmem.store.listing import Survey, survey
from budmem.store.local.state import FAILURES
from budmem.store.store import Store

log = logging.getLogger(__name__)

# The entries that an agent may be given unasked.
CURRENT = "NOT superseded AND NOT stale AND origin != 'instructions'"
NEWEST_FIRST = "ORDER BY entries.date DESC, entries.time DESC, entries.path DESC, entries.line DESC"


class Index:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.path: Path | None = None
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._unwritable = False
        self._steady = False
        self._said: set[str] = set()

    @property
    def db(self) -> sqlite3.Connection:
        if self._db is None:
            self.refresh()
        assert self._db is not None
        return self._db

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def discard(self) -> bool:
        """Throw the index away, and say whether it went. The next use builds it anew, in memory if it stayed."""
        self.close()
        stayed = self.path is not None and not database.discard(self.path)
        self._unwritable |= stayed
        return not stayed

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Reads in here agree with each other: others' changes show only after our own `refresh` or `writing`."""
        outer, self._steady = self._steady, True
        try:
            yield
        finally:
            self._steady = outer
            if not outer and self._db is not None:
                self._db.commit()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, on the index as it is now."""
        db = self.db
        db.commit()
        try:
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db
        finally:
            self._hold_view(db)

    def _hold_view(self, db: sqlite3.Connection) -> None:
        # In any other journal mode, a reader would hold up writers.
        if self._steady and db.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
            db.execute("BEGIN")

    def refresh(self) -> None:
        """Read the files that changed. A damaged index is built anew; one that cannot be written, in memory."""
        seen = survey(self.store)
        for attempt in range(3):
            try:
                warnings = self._reconcile(seen)
                break
            except (OSError, *FAILURES) as error:
                if attempt == 2:
                    raise StoreError(f"The index cannot be built: {error}.") from None
                if not attempt and isinstance(error, FAILURES) and database.is_damage(error):
                    self.discard()
                else:
                    self.close()
                    self._unwritable = True
        for message in (*self.store.hidden, *warnings):
            if message not in self._said:
                self._said.add(message)
                log.warning("%s", message)

    def _reconcile(self, seen: Survey) -> list[str]:
        """Returns what is to be said about the files."""
        db = self._connection(has_files=bool(seen.files))
        db.commit()
        doubts: list[str] = []
        changed, gone = seen.differences(db.execute(database.STAMPS))
        if changed or gone:
            from budmem.recall.index.reconcile import reconcile

            seen, doubts = reconcile(db, self.store, seen, changed, moved=bool(gone))
        self._hold_view(db)
        standing = db.execute("SELECT CAST(warnings AS TEXT) FROM files WHERE warnings IS NOT NULL")
        refusals = [reason for _, reason in seen.refused]
        return refusals + [line for (warnings,) in standing for line in warnings.split("\n")] + doubts

    def _connection(self, *, has_files: bool) -> sqlite3.Connection:
        """The open connection, unless its file was deleted, or a store has come to be since it was opened."""
        on_disk = (has_files or self.store.exists) and not self._unwritable
        path = database.locate(self.store) if on_disk else None
        if path != self.path or (path and not (path.exists() and path.stat().st_ino == self._inode)):
            self.close()
        if self._db is None:
            self.path = path
            self._db = database.connect(path)
            self._inode = path.stat().st_ino if path else 0
        return self._db

    @property
    def generation(self) -> int:
        """A number that changes whenever the entries do."""
        return int(self.db.execute("SELECT value FROM meta WHERE key = 'generation'").fetchone()[0])

    def count(self, *, instructions: bool = True) -> int:
        """How many entries there are, the superseded among them."""
        condition = "" if instructions else "WHERE origin != 'instructions'"
        return int(self.db.execute(f"SELECT count(*) FROM entries {condition}").fetchone()[0])

    def count_without_cues(self) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM entries WHERE cues IS NULL AND {CURRENT}").fetchone()[0])

    def paths(self) -> list[str]:
        """The memory files, in order."""
        found = self.db.execute("SELECT CAST(path AS TEXT) FROM files ORDER BY path")
        return [path for (path,) in found if listing.is_memory_file(path) or is_curated(path)]

    def load(self, rows: Iterable[int]) -> dict[int, Entry]:
        found = self.db.execute(
            "SELECT row, data FROM entries WHERE row IN (SELECT value FROM json_each(?))",
            (json.dumps([int(row) for row in rows]),),
        )
        return {row: database.read_entry(data) for row, data in found}

    def select(self, clause: str, *parameters: object) -> list[Entry]:
        """The entries that an SQL clause, which follows WHERE, picks."""
        found = self.db.execute(f"SELECT data FROM entries WHERE {clause}", parameters)
        return [database.read_entry(data) for (data,) in found]

    def entries(self, filters: Filters, limit: int | None = None) -> list[Entry]:
        """Newest first."""
        condition, parameters = filters.sql()
        return self.select(f"{condition} {NEWEST_FIRST} LIMIT ?", *parameters, -1 if limit is None else limit)

    def places(self, entry_id: str) -> list[Entry]:
        """An id's entries as each file of the store has them, MEMORY.md's first."""
        found = self.db.execute("SELECT data FROM places WHERE id = ? ORDER BY path, line", (entry_id,))
        return [entry for (data,) in found if (entry := database.read_entry(data)).origin != "instructions"]

    def outline(self) -> dict[str, Any]:
        """MEMORY.md's `headings`, each as level, name and line, and the `services` among them."""
        found = self.db.execute("SELECT outline FROM files WHERE outline IS NOT NULL").fetchone()
        return database.read_outline(found[0]) if found else {"headings": [], "services": []}

    def services(self) -> list[str]:
        """Every service that MEMORY.md, the settings or an entry names, with `general` last."""
        used = self.select("row IN (SELECT min(row) FROM entries GROUP BY services)")
        names = [*self.outline()["services"], *self.store.config.services]
        names += [service for entry in used for service in entry.services]
        spellings = {name.lower(): name for name in reversed(names) if name.lower() != GENERAL}
        return [*sorted(spellings.values(), key=str.lower), GENERAL]
