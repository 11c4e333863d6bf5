"""Read a store's guards from its index.

This runs before every tool call, so it imports little unless a file has changed.
"""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress

from budmem.guards.guard import Guard
from budmem.recall.index import database
from budmem.store import Store
from budmem.store.listing import survey
from budmem.store.local.state import FAILURES


def guards_of(stores: Iterable[Store]) -> dict[Store, list[Guard]]:
    """Return each store's active guards, each marked with the folders where it applies.

    A package is a subfolder with its own store, such as `packages/api`. A guard from a package's
    store applies only in that folder, which is put in the guard's `only_in`. A guard's
    `overridden_in` lists the packages where it does not apply. Such a package either supersedes the
    guard's entry, or has turned off its `inherit` setting.
    """
    held = {store: _guards_and_superseded(store) for store in stores}
    found = {}
    for store, (guards, _) in held.items():
        all_ids = {guard.id for guard in guards}
        within = {
            _name(other): ids if other.config.inherit else all_ids
            for other, (_, ids) in held.items()
            if other.lies_within(store)
            or (not other.config.inherit and _is_under_includer(other, store))
        }
        only_in = _name(store) if store.is_for_a_package else ""
        found[store] = [
            guard._replace(
                origin=store.label,
                store=store.place,
                only_in=only_in,
                overridden_in=tuple(name for name, ids in within.items() if guard.id in ids),
            )
            for guard in guards
        ]
    return found


def _is_under_includer(package: Store, shared: Store) -> bool:
    return bool(shared.included_by and package.lies_within(shared.included_by))


def _name(store: Store) -> str:
    return store.folder.relative_to(store.base).as_posix()


def _guards_and_superseded(store: Store) -> tuple[list[Guard], set[str]]:
    """Return a store's guards, and the ids that its entries supersede.

    Read SQLite directly if the index is up to date, which is fast. Otherwise update it first.
    """
    with suppress(OSError, *FAILURES), closing(database.connect(database.locate(store))) as db:
        db.execute("BEGIN")
        changed, gone = survey(store).differences(db.execute(database.STAMPS))
        if not (changed or gone) and _annotations_are_current(db, store):
            return _read(db)
    from budmem.recall.corpus import Corpus, rebuilding

    with closing(Corpus(store, reads_rules=False)) as corpus:
        return rebuilding(lambda corpus: _read(corpus.index.db))(corpus)


def _annotations_are_current(db: sqlite3.Connection, store: Store) -> bool:
    """Return whether the index is up to date for guards on rules in files such as AGENTS.md.

    Such a guard is not kept in the rule file, but in a separate entry called an annotation. The
    guard stops applying when its rule is removed from the rule file. So if the store has any
    annotations, return True only if the rule files are unchanged since they were indexed.
    """
    if not db.execute("SELECT 1 FROM ties").fetchone():
        return True
    from budmem.recall.index import known_rule_files

    return known_rule_files.are_current(db, store)


def _read(db: sqlite3.Connection) -> tuple[list[Guard], set[str]]:
    rows = db.execute("SELECT data FROM entries WHERE guarded ORDER BY path, line").fetchall()
    is_clean = not db.execute("SELECT 1 FROM places WHERE suspect").fetchone()
    with database.decoding():
        guards = [
            Guard.of(json.loads(data))._replace(is_free_of_secrets=is_clean) for (data,) in rows
        ]
    return guards, database.superseded_ids(db)
