"""Make git merge a store's files through budmem."""

import logging
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from shutil import which

from budmem.errors import BudmemError, StoreError
from budmem.store import hashlist, location, other_stores
from budmem.store.git import git, runner
from budmem.store.listing import README
from budmem.store.store import Store
from budmem.text.lines import lf_or_crlf, with_lines, without_bom

log = logging.getLogger(__name__)

ATTRIBUTES = ".gitattributes"
# The merge driver's shell command. If a driver crashes, git leaves only our side in the file. So
# this falls back to `git merge-file` unless budmem exits with 0 (clean) or 3 (conflicts).
COMMAND = (
    "budmem merge-driver -- %O %A %B %L %P; case $? in 0) ;; 3) exit 1 ;; "
    "*) git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1 ;; esac"
)
_DRIVER = "merge.budmem.driver"
_SETTINGS = {"merge.budmem.name": "budmem: merge by entry", _DRIVER: COMMAND}
_MERGE_ATTRIBUTE = re.compile(r"(?m)^[ \t]*(\S+)[ \t](?:.*[ \t])?[-!]?merge\b")


def repo_of(store: Store) -> Path | None:
    """Return the root of the store's git repository, or None.

    For the user's personal store, a repository in a parent folder does not count. The store's own
    folder must be the git root.
    """
    return store.root if os.path.exists(store.root / ".git") else store.repo


def missing(store: Store) -> str | None:
    """Return a message on what the merge driver's set-up lacks, or None if nothing is needed."""
    if (repo := repo_of(store)) is None:
        return None
    lacks = []
    try:
        stores = (store, *other_stores.packages(store))
        lacking = [each for each in stores if _absent(_rules_for(each), _read_attributes(each))]
        if lacking:
            others = f", as do {len(lacking) - 1:,} more" if len(lacking) > 1 else ""
            lacks.append(f"{_attributes_of(lacking[0])} lacks budmem's rules{others}")
        if not git.setting(repo, _DRIVER):
            lacks.append("this clone has no merge driver")
    except BudmemError as error:
        return f"Git may not merge memory files by entry: {error}"
    if not lacks:
        return None
    return f"Git will not merge memory files by entry: {' and '.join(lacks)}."


def set_up(store: Store) -> list[str]:
    """Register the merge driver in git's config and .gitattributes. Return the changed files.

    A failure is logged as a warning, and is not raised.
    """
    if (repo := repo_of(store)) is None:
        return []
    written = []
    try:
        for name, value in _SETTINGS.items():
            if git.setting(repo, name) != value:
                runner.output(repo, "config", "--local", "--replace-all", name, value)
        for each in (store, *other_stores.packages(store)):
            if _add_rules(each, _rules_for(each)):
                written.append(_attributes_of(each))
    except BudmemError as error:
        log.warning("Git is not set up to merge memory files by entry. %s", error)
    if not which("budmem"):
        log.warning("`budmem` is not on PATH. Until it is, git merges memory files by line.")
    return written


def cover_published(store: Store, patterns: Iterable[str]) -> bool:
    """Make git use budmem's merge driver for the rule files that `budmem publish` writes.

    `patterns` match those files, and are added to .gitattributes. Nothing is done unless the store
    already uses the driver. Return whether .gitattributes changed.
    """
    if store.repo is None or "merge=budmem" not in _read_attributes(store):
        return False
    return _add_rules(Store(store.repo), dict.fromkeys(patterns, "merge=budmem"))


def _rules_for(store: Store) -> dict[str, str]:
    return {
        store.curated: "merge=budmem",
        f"{location.LOGS}/**/*.[mM][dD]": "merge=budmem",
        README: "merge=text",
        **dict.fromkeys(hashlist.OF_HASHES, "merge=union"),
    }


def _add_rules(store: Store, rules: Mapping[str, str]) -> bool:
    """Add the rules that .gitattributes lacks, and return whether there were any."""
    return bool(_absent(rules, _read_attributes(store))) and store.rewrite(
        ATTRIBUTES, lambda text: with_lines(text, _absent(rules, text), lf_or_crlf(text))
    )


def _attributes_of(store: Store) -> str:
    return posixpath.join(store.place, ATTRIBUTES)


def _read_attributes(store: Store) -> str:
    if (store.root / ATTRIBUTES).is_symlink():
        raise StoreError(
            f"{ATTRIBUTES} is a symbolic link, which git does not follow. Make it a file."
        )
    return store.read(ATTRIBUTES)


def _absent(rules: Mapping[str, str], text: str) -> list[str]:
    """Return the lines for `rules` that must be added to `text`, the content of .gitattributes.

    A pattern that already has any merge attribute is skipped, so that the user's choice is kept.
    """
    ruled = {pattern.removeprefix("/") for pattern in _MERGE_ATTRIBUTE.findall(without_bom(text))}
    return [f"/{pattern} {rule}" for pattern, rule in rules.items() if pattern not in ruled]
