"""The index: a cache of a store's entries, which `refresh` brings up to date with the files.

Every operation refreshes it first, so a hand edit or a checkout shows at once, with no daemon. It
holds each entry twice. The table `places` has a row for each occurrence in a file. In `entries`, a
MEMORY.md bullet and its log entry are merged into one row. An operation reads from one SQLite
snapshot, so its counts and rows agree.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from budmem.config import is_curated
from budmem.entry import GENERAL, ID_PATTERN, Entry, Tie
from budmem.errors import StoreError, warn
from budmem.recall.index import database, known_rule_files
from budmem.recall.index.filters import CURRENT, Filters
from budmem.store import listing
from budmem.store.listing import Survey, survey
from budmem.store.local.state import FAILURES
from budmem.store.store import Store

if TYPE_CHECKING:
    from budmem.store.rule_files import RuleFile


# An SQL condition that hides duplicate rules from files such as AGENTS.md. A rule is called
# annotated if budmem has saved extra data for it, such as a guard. The store's own entries and
# annotated rules are never hidden. Any other rule is hidden if it has the same text as a current
# entry, an annotated rule or an earlier rule.
ONCE = """(entries.origin != 'instructions' OR entries.annotated OR NOT EXISTS (
    SELECT 1 FROM entries AS copy
    WHERE copy.fingerprint = entries.fingerprint AND NOT copy.superseded AND NOT copy.stale
    AND (copy.origin != 'instructions' OR copy.annotated
        OR (copy.path, copy.line) < (entries.path, entries.line))
))"""
NEWEST_FIRST = "ORDER BY entries.date DESC, entries.time DESC, entries.path DESC, entries.line DESC"
_SUSPECTS = """
    SELECT id FROM places WHERE suspect
    UNION SELECT annotation FROM ties WHERE rule IN (SELECT id FROM places WHERE suspect)
"""


class IndexFile:
    """The connection to a store's index, which `refresh` keeps in sync with the markdown files.

    Queries go through the `Index` class.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.suspects: Collection[str] = ()  # the ids of the entries that may hold a secret
        # Redacts an entry's secrets; created on first use.
        self.screen: Callable[[Entry], Entry] | None = None
        # Values computed from the index, which `Corpus.derived` caches here. The pair is (the state
        # of the index when they were computed, the values).
        self.derived: tuple[object, dict[object, Any]] = None, {}
        # Whether the repository was already searched for rule files, such as AGENTS.md, inside the
        # current `with self.steady()` block. One search is enough for the whole block.
        self._has_searched = False
        self._seen = Survey({}, None, [])  # the file listing from the last refresh
        # The markdown and settings files that the last search for rule files found.
        self.listed: list[str] = []
        self.path: Path | None = None
        self.warnings: list[str] = []  # problems with the files, found by the last refresh
        self.faults: list[str] = []  # the warnings that mean part of the store is misread
        self.db: sqlite3.Connection | None = None
        self._inode = 0
        self._unwritable = False
        self.is_steady = False
        self._said: set[str] = set()

    def close(self) -> None:
        if self.db is not None:
            self.db.close()
            self.db = None

    def discard(self) -> bool:
        """Delete the index file and return whether that worked.

        If the file cannot be deleted, the index is built in memory from then on.
        """
        self.close()
        stayed = self.path is not None and not database.discard(self.path)
        self._unwritable |= stayed
        return not stayed

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Make the reads in this block use one SQLite snapshot.

        Other processes' changes become visible only after a call to `refresh` or `Index.writing`.
        """
        outer, self.is_steady = self.is_steady, True
        try:
            yield
        finally:
            self.is_steady = outer
            self._has_searched = self._has_searched and outer
            if not outer and self.db is not None:
                self.db.commit()

    def hold_view(self, db: sqlite3.Connection) -> None:
        """Inside a `with self.steady()` block, begin a read transaction. Otherwise do nothing.

        The transaction keeps the block's queries from seeing other processes' writes. A commit ends
        the transaction, so call this after each commit.
        """
        # Only in WAL mode: in other journal modes, an open read transaction would block writers.
        if self.is_steady and db.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
            db.execute("BEGIN")

    def refresh(self, *, reads_rules: bool, written: Collection[str] = ()) -> None:
        """Reindex the files that changed.

        A damaged index is rebuilt. If the index cannot be written, it is built in memory instead.

        If `written` is given, only those paths are checked for changes. Pass it only if you hold
        the store's lock, and have refreshed once since taking the lock. No other budmem process can
        then have changed the remaining files.
        """
        found = None
        if reads_rules and not self._has_searched:
            from budmem.store import rule_files

            self.listed = listing.in_repository(self.store)
            found = rule_files.find(self.store, self.listed)
            self._has_searched = self.is_steady
        seen = self._seen = self._seen.after(self.store, written) if written else survey(self.store)
        for attempt in range(3):
            try:
                faults, doubts = self._reconcile(seen, found)
                break
            except (OSError, *FAILURES) as error:
                if attempt == 2:
                    raise StoreError(f"The index cannot be built: {error}.") from None
                if not attempt and isinstance(error, FAILURES) and database.is_damage(error):
                    self.discard()
                else:
                    self.close()
                    self._unwritable = True
        where = f"In {self.store.place}: " if self.store.place else ""
        self.faults = [where + message for message in (*self.store.hidden, *faults)]
        self.warnings = [*self.faults, *(where + message for message in doubts)]
        self.warn(self.warnings)

    def warn(self, messages: Iterable[str]) -> None:
        """Log each warning only once, since a long-running program refreshes many times."""
        for message in messages:
            if message not in self._said:
                self._said.add(message)
                warn(__name__, "%s", message)

    def _reconcile(
        self, seen: Survey, found: "list[RuleFile] | None"
    ) -> tuple[list[str], list[str]]:
        """Update the index, and return two lists of warnings.

        The first has lasting problems, which mean that a file is skipped or misread. The second has
        minor parsing problems, only in the files that this call read.

        `seen` lists the memory files. `found` lists the rule files, or is None if the repository
        was not searched for them.
        """
        db = self._connection(has_files=bool(seen.stamps))
        db.commit()
        if found is None and not known_rule_files.are_current(db, self.store):
            found = known_rule_files.find_again(db, self.store, seen.stamps)
        if found is not None:
            rule_stamps = known_rule_files.stamps_of(self.store, found)
            seen = seen.with_rules(self.store, {file.path: file.scope for file in found})
        doubts: list[str] = []
        changed, gone = seen.differences(db.execute(database.STAMPS))
        if changed or gone:
            from budmem.recall.index.reconcile import reconcile

            seen, doubts = reconcile(db, self.store, seen, changed, moved=bool(gone))
        if found is not None:
            known_rule_files.record(db, self.store, found, rule_stamps)
        self.hold_view(db)
        standing = db.execute("SELECT CAST(warnings AS TEXT) FROM files WHERE warnings IS NOT NULL")
        self.suspects, self.screen = {id_ for (id_,) in db.execute(_SUSPECTS)}, None
        refusals = [reason for _, reason in seen.refused]
        faults = [line for (warnings,) in standing for line in warnings.split("\n")]
        return refusals + faults, doubts

    def _connection(self, *, has_files: bool) -> sqlite3.Connection:
        """Return the connection, reopened if the index file was deleted or replaced.

        A store that does not exist yet gets an in-memory index, which moves to disk once it exists.
        """
        on_disk = (has_files or self.store.exists) and not self._unwritable
        path = database.locate(self.store) if on_disk else None
        if path != self.path or (
            path and not (path.exists() and path.stat().st_ino == self._inode)
        ):
            self.close()
        if self.db is None:
            self.path = path
            self.db = database.connect(path)
            self._inode = path.stat().st_ino if path else 0
        return self.db


@dataclass(frozen=True, eq=False)
class Index:
    """Runs queries on a store's index.

    Each caller can have its own `Index` on the same `file`, with its own options. For example,
    `screens` redacts the secrets in the entries that are returned.
    """

    file: IndexFile
    screens: bool = False
    reads_rules: bool = True
    # A store in a subfolder, such as `packages/api`, can supersede entries of this store. This
    # function returns the ids of those entries.
    overridden: Callable[[], Collection[str]] = set

    @property
    def store(self) -> Store:
        return self.file.store

    @property
    def db(self) -> sqlite3.Connection:
        if self.file.db is None:
            self.refresh()
        assert self.file.db is not None
        return self.file.db

    def refresh(self, written: Collection[str] = ()) -> None:
        self.file.refresh(reads_rules=self.reads_rules, written=written)
        self.file.warn(self.secrets())

    def compact(self) -> bool:
        """Erase removed entries from the index's files, and return whether that worked."""
        try:
            return database.compact(self.db)
        finally:
            self.file.hold_view(self.db)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Run the block in one write transaction, which sees other processes' latest changes."""
        db = self.db
        db.commit()
        try:
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db
        finally:
            self.file.hold_view(db)

    def secrets(self) -> list[str]:
        """Return a warning that says which entries have secrets, as a list of one message.

        The list is empty if no entry has a secret, or if this reader does not redact secrets.
        """
        if not (self.screens and self.file.suspects):
            return []
        from budmem.recall.index import typed_secrets

        found = self.db.execute(
            "SELECT data FROM places INDEXED BY places_with_secrets WHERE suspect ORDER "
            "BY path, line"
        )
        places = (
            replace(database.read_entry(data), store=self.store.place)
            for (data,) in found.fetchall()
        )
        return typed_secrets.warnings(self.store, (each for each in places if not each.is_rule))

    def column(self, query: str, *parameters: object) -> list[Any]:
        """Run a query that selects one column, and return its values."""
        return [value for (value,) in self.db.execute(query, parameters)]

    def number(self, query: str, *parameters: object) -> int:
        """Run a query that selects a single integer, and return it."""
        return int(self.db.execute(query, parameters).fetchone()[0])

    @property
    def generation(self) -> int:
        """A number that changes whenever the entries do."""
        return self.number("SELECT value FROM meta WHERE key = 'generation'")

    def count(self, *, instructions: bool = True) -> int:
        """Count the entries, including superseded ones.

        The rules of rule files are counted too, unless `instructions` is false.
        """
        query = "SELECT (SELECT count(*) FROM entries)"
        if not instructions:
            query += " - (SELECT count(*) FROM entries WHERE origin = 'instructions')"
        return self.number(query)

    def where(self, filters: Filters) -> tuple[str, list[str]]:
        """Return an SQL condition for the entries that pass the filters, and its parameters."""
        condition, parameters = filters.sql()
        if self.store.seen_from:
            # This store is only being read alongside the one that the user opened. Both have
            # indexed the same rule files, such as AGENTS.md. Leave out this store's copy of those
            # rules, or each would appear twice.
            condition += " AND entries.origin != 'instructions'"
        elif filters.instructions:
            condition += f" AND {ONCE}"
        if not filters.superseded:
            condition += f" AND {self._in_force}"
        return condition, parameters

    @property
    def current(self) -> str:
        """An SQL condition for the store's entries that are neither superseded nor retired.

        Rules from files such as AGENTS.md are left out.
        """
        return f"{CURRENT} AND {self._in_force}"

    @property
    def _in_force(self) -> str:
        listed = ", ".join(
            f"'{each}'" for each in self.overridden() if re.fullmatch(ID_PATTERN, each)
        )
        return f"entries.id NOT IN ({listed})" if listed else "1"

    def _decode(self, found: Iterable[Any], overrides: bool = True) -> list[Entry]:
        """Parse the JSON in each row's last column into an entry, and apply this `Index`'s options.

        If this store is not the one that the user opened, each entry is labelled with the store.
        Secrets are redacted if `screens` is set. With `overrides`, an entry is marked as superseded
        if a nested store, such as one in `packages/api`, supersedes it.
        """
        entries, store = [], self.store
        overridden = self.overridden() if overrides else ()
        for *_, data in found:
            entry = database.read_entry(data)
            if store.place:
                origin = entry.origin if entry.is_rule else store.label
                entry = replace(entry, origin=origin, store=store.place)
            if self.screens and entry.id in self.file.suspects:
                entry = self._screened(entry)
            entries.append(replace(entry, superseded=True) if entry.id in overridden else entry)
        return entries

    def _screened(self, entry: Entry) -> Entry:
        from budmem.recall.index import typed_secrets

        self.file.screen = self.file.screen or typed_secrets.screen_for(self.store)
        return self.file.screen(entry)

    def count_without_cues(self) -> int:
        return self.number(f"SELECT count(*) FROM entries WHERE cues IS NULL AND {CURRENT}")

    def rule_files(self) -> "list[RuleFile]":
        """Return the indexed rule files, sorted by path."""
        return known_rule_files.read(self.db)

    def rules(self) -> list[Entry]:
        """Return the rules as parsed from the rule files.

        Their annotations (saved cues and guards) are not merged in, and secrets are not redacted.
        """
        return database.places_in_role(self.db, "rule")

    def annotations(self) -> list[Entry]:
        """Return all annotations (cues and guards saved for rules), even if the rule is gone."""
        found = self.db.execute(
            "SELECT data FROM places WHERE role = 'annotation' ORDER BY path, line"
        )
        return self._decode(found)

    def detached(self) -> list[Tie]:
        """Return the annotations whose rule was removed from its file, or now says the opposite.

        An annotation is an entry that holds extra data, such as a guard, for a rule in a file such
        as AGENTS.md. Some annotations hold only `repeats`: the days on which the user had to tell
        an agent the rule again. Those are left out, because they have nothing that needs moving to
        another rule.
        """
        found = self.db.execute(
            "SELECT annotation, fate, path, line FROM ties WHERE fate != 'followed'"
        ).fetchall()
        ties = []
        for annotation_id, fate, *place in found:
            rule = next(iter(self.select("path = ? AND line = ?", *place)), None)
            ties += [Tie(each, fate, rule) for each in self.places(annotation_id)[:1]]
        ties = [tie for tie in ties if not tie.is_only_history]
        return sorted(ties, key=lambda tie: (tie.annotation.path, tie.annotation.line))

    def paths(self) -> list[str]:
        """Return the sorted paths of the store's own indexed files, leaving out rule files."""
        found = self.column("SELECT CAST(path AS TEXT) FROM files ORDER BY path")
        return [path for path in found if listing.is_memory_file(path) or is_curated(path)]

    def load(self, rows: Iterable[int]) -> dict[int, Entry]:
        found = self.db.execute(
            "SELECT row, data FROM entries WHERE row IN (SELECT value FROM json_each(?))",
            (json.dumps([int(row) for row in rows]),),
        ).fetchall()
        return dict(zip((row for row, _ in found), self._decode(found), strict=True))

    def select(self, clause: str, *parameters: object) -> list[Entry]:
        """Return the entries that `SELECT ... FROM entries WHERE <clause>` finds."""
        found = self.db.execute(f"SELECT data FROM entries WHERE {clause}", parameters)
        return self._decode(found)

    def entries(self, filters: Filters, limit: int | None = None) -> list[Entry]:
        """Return the entries that pass the filters, newest first."""
        condition, parameters = filters.sql()
        return self.select(
            f"{condition} {NEWEST_FIRST} LIMIT ?", *parameters, -1 if limit is None else limit
        )

    def places(self, entry_id: str, *, overrides: bool = True) -> list[Entry]:
        """Return a separate entry for each place in the store's files that has this id.

        For example, an entry can be in both MEMORY.md and a daily log. The copy in MEMORY.md comes
        first.

        A nested store, such as one in `packages/api`, can supersede the entry. If `overrides` is
        false, that is ignored, and only this store's files decide whether the entry is marked as
        superseded.
        """
        found = self.db.execute(
            "SELECT data FROM places WHERE id = ? ORDER BY path, line", (entry_id,)
        )
        return [entry for entry in self._decode(found, overrides) if not entry.is_rule]

    def outline(self) -> dict[str, Any]:
        """Return MEMORY.md's `headings`, as (level, name, line), and the `services` they name."""
        found = self.column("SELECT outline FROM files WHERE outline IS NOT NULL")
        with database.decoding():
            listed, services = json.loads(found[0]) if found else ([], [])
            headings = [(level, name, line) for level, name, line in listed]
        if self.screens and self.file.suspects:
            headings = [(level, self._hidden(name), line) for level, name, line in headings]
        return {"headings": headings, "services": services}

    def _hidden(self, text: str) -> str:
        return self._screened(Entry(id="", title="", text=text)).text

    def services(self) -> list[str]:
        """Return every service that MEMORY.md, the settings or an entry names, `general` last."""
        used = self.select("row IN (SELECT min(row) FROM entries GROUP BY services)")
        names = [*self.outline()["services"], *self.store.config.services]
        names += [service for entry in used for service in entry.services]
        spellings = {name.lower(): name for name in reversed(names) if name.lower() != GENERAL}
        return [*sorted(spellings.values(), key=str.lower), GENERAL]
