"""Record which rule files were indexed, so that a hook can notice changes by `stat` alone."""

import json
import os
import sqlite3
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from budmem import config
from budmem.recall.index.database import decoding
from budmem.store import disk, listing, location
from budmem.store.location import IMPORTED
from budmem.store.store import Store

if TYPE_CHECKING:
    from budmem.store.rule_files import RuleFile

_MISSING = "missing"


def are_current(db: sqlite3.Connection, store: Store) -> bool:
    """Return whether the indexed rule files are up to date, judging by `stat` alone.

    This checks the rule files themselves. It also checks the paths where a change could add or
    remove a rule file, such as budmem.toml and the folders that hold rule files.
    """
    stamps = _read(db, "rule stamps")
    return stamps is not None and all(
        stamp and _stamp(store, path) == stamp for path, stamp in stamps.items()
    )


def find_again(
    db: sqlite3.Connection, store: Store, memory_files: Iterable[str]
) -> "list[RuleFile]":
    """Find the rule files without walking the repository, starting from the paths known before.

    The store may refer to a rule file such as CLAUDE.md: it may add guards to that file's rules,
    hold entries imported from it, or list it in memory/.shared-rules. That file may have been
    renamed since. So if the store may have such references, also search git's tracked files.
    """
    from budmem.store import hashlist, rule_files

    names = [name for file in read(db) for name in file.names]
    refers_to_rules = any(
        path == listing.ANNOTATIONS or path.startswith(IMPORTED) for path in memory_files
    )
    if refers_to_rules or os.path.exists(store.root / hashlist.SHARED_RULES):
        names += listing.in_repository(store, only_tracked=True)
    return rule_files.find(store, names)


def read(db: sqlite3.Connection) -> "list[RuleFile]":
    from budmem.markdown.rule_file import Scope
    from budmem.store.rule_files import RuleFile

    with decoding():
        return [
            RuleFile(path, Scope(folder, tuple(links)), tuple(names), tuple(imported_by), is_shared)
            for path, (folder, links), names, imported_by, is_shared in _read(db, "rule files")
            or ()
        ]


def stamps_of(store: Store, files: "list[RuleFile]") -> dict[str, str]:
    """Return a `stat` signature for each path whose change could affect the rules.

    Paths are relative to the store. Call this before reading the rule files, so that a change made
    during the read is noticed next time.
    """
    from budmem.store import hashlist, other_stores, rule_files

    if store.personal or store.included_by:
        return {}
    paths = [listing.ANNOTATIONS, config.FILE_NAME, *(file.path for file in files)]
    from_root = [
        *rule_files.AT_TOP,
        *rule_files.FOLDERS,
        *(name for file in files for name in file.names),
    ]
    from_root += [
        path for each in (store, *other_stores.above(store)) for path in hashlist.shared_paths(each)
    ]
    # A store in a parent folder can list rule files in its memory/.shared-rules, and those then
    # apply to this store too. So watch that path in every parent folder. Do so even where there is
    # no store yet, in order to notice when one is created.
    folders = (
        each for each in (store.root, *store.root.parents) if each.is_relative_to(store.base)
    )
    from_root += [str(folder / hashlist.SHARED_RULES) for folder in folders]
    paths += [os.path.relpath(store.base / path, store.root) for path in from_root]
    return {path: _stamp(store, path) for path in paths}


def record(
    db: sqlite3.Connection, store: Store, files: "list[RuleFile]", stamps: dict[str, str]
) -> None:
    if store.repo and db.execute("SELECT 1 FROM ties WHERE fate = 'gone'").fetchone():
        # The store holds guards or other fields for a rule that can no longer be found. Perhaps the
        # rule's file, such as CLAUDE.md, was moved. So watch .git/index for changes too. When the
        # file's new path is staged, the next hook then searches for rule files again.
        git_index = str(location.git_dir(store.repo) / "index")
        stamps = stamps | {git_index: _stamp(store, git_index)}
    values = {
        "rule files": json.dumps(sorted(files)),
        "rule stamps": json.dumps(stamps, sort_keys=True),
    }
    if dict(db.execute("SELECT key, value FROM meta WHERE key LIKE 'rule %'")) != values:
        with db:
            db.execute("BEGIN IMMEDIATE")
            db.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", values.items())


def _read(db: sqlite3.Connection, key: str) -> Any:
    row = db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
    with decoding():
        return json.loads(row[0]) if row else None


def _stamp(store: Store, path: str) -> str:
    """Return a signature of a file's size, times and inode, or `_MISSING` if `stat` fails.

    Return "" if the file changed a moment ago. Timestamps are coarse, so a second change might then
    leave the signature the same, and go unnoticed.
    """
    try:
        status = os.stat(os.path.join(store.root, path))
    except (OSError, ValueError):
        return _MISSING
    return "" if listing.is_racy(status) else disk.stamp(status)
