"""Make git merge a store's files through budmem."""

import logging
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from budmem.errors import BudmemError, StoreError
from budmem.markdown.document import Document
from budmem.store import hashlist, location, relatives
from budmem.store.listing import README
from budmem.store.store import Store
from budmem.text.lines import BOM, lf_or_crlf, with_lines

log = logging.getLogger(__name__)

ATTRIBUTES = ".gitattributes"
# A driver that fails leaves only our side in the file. So unless budmem says clean (0) or conflicts (3), git merges.
COMMAND = (
    "budmem merge-driver -- %O %A %B %L %P; case $? in 0) ;; 3) exit 1 ;; "
    "*) git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1 ;; esac"
)
_SETTINGS = {"merge.budmem.name": "budmem: merge by entry", "merge.budmem.driver": COMMAND}
_CONFIGURED = re.compile(r'(?m)^\s*\[merge "budmem"\][^\[]*^\s*driver\s*=\s*\S')
_MERGE_ATTRIBUTE = re.compile(r"(?m)^[ \t]*(\S+)[ \t](?:.*[ \t])?[-!]?merge\b")


def repo_of(store: Store) -> Path | None:
    """The repository that shares the store. A personal store has one only if it was made one itself."""
    return store.root if os.path.exists(store.root / ".git") else store.repo


def clone_config(repo: Path) -> str:
    with suppress(OSError):
        return (location.common_dir(repo) / "config").read_text("utf-8", "replace")
    return ""


def missing(store: Store) -> str | None:
    """What the driver's set-up lacks, as a sentence of advice, or None if it is complete or there is no git."""
    if (repo := repo_of(store)) is None:
        return None
    lacks = []
    try:
        stores = (store, *relatives.packages(store))
        if lacking := [
            _attributes_of(each) for each in stores if _absent_rules(each, _read_attributes(each))
        ]:
            others = f", as do {len(lacking) - 1:,} more" * (len(lacking) > 1)
            lacks.append(f"{lacking[0]} lacks budmem's rules{others}")
    except StoreError as error:
        return f"Git may not merge memory files by entry: {error}"
    if not _CONFIGURED.search(clone_config(repo)):
        lacks.append("this clone has no merge driver")
    if not lacks:
        return None
    return f"Git will not merge memory files by entry: {' and '.join(lacks)}. Run `budmem init`."


def set_up(store: Store) -> list[str]:
    """Set the driver up, as far as that can be done, and say which of the store's files that changed."""
    from shutil import which

    from budmem.store.git import git

    if (repo := repo_of(store)) is None:
        return []
    written = []
    try:
        for name, value in _SETTINGS.items():
            if git.answer(repo, "config", "--local", "--get", name) != value:
                git.output(repo, "config", "--local", "--replace-all", name, value)
        for each in (store, *relatives.packages(store)):
            written += [_attributes_of(each)] * _add_rules(each)
    except BudmemError as error:
        log.warning("Git is not set up to merge memory files by entry. %s", error)
    if not which("budmem"):
        log.warning("`budmem` is not on PATH. Until it is, git merges memory files by line.")
    return written


def follow_parent(store: Store) -> None:
    """Have a new package's files merged by entry, in a clone that is set up for it."""
    if store.repo and relatives.package_of(store) and _CONFIGURED.search(clone_config(store.repo)):
        with suppress(StoreError):  # `status` says so
            _add_rules(store)


def cover_published(store: Store, patterns: Iterable[str]) -> bool:
    """Have git merge published files, named from its root, through budmem too. Says whether that is new."""
    if store.repo is None or "merge=budmem" not in _read_attributes(store):
        return False
    top, rules = Store(store.repo), dict.fromkeys(patterns, "merge=budmem")
    if not _absent(rules, _read_attributes(top)):
        return False
    return top.rewrite(
        ATTRIBUTES, lambda text: with_lines(text, _absent(rules, text), lf_or_crlf(text))
    )


def _add_rules(store: Store) -> bool:
    is_lacking = _absent_rules(store, _read_attributes(store))
    return bool(is_lacking) and store.rewrite(ATTRIBUTES, lambda text: _with_rules(store, text))


def _attributes_of(store: Store) -> str:
    return posixpath.join(store.place, ATTRIBUTES)


def _read_attributes(store: Store) -> str:
    if (store.root / ATTRIBUTES).is_symlink():
        raise StoreError(
            f"{ATTRIBUTES} is a symbolic link, which git does not follow. Make it a file."
        )
    return store.read(ATTRIBUTES)


def _absent_rules(store: Store, text: str) -> list[str]:
    rules = {
        store.curated: "merge=budmem",
        f"{location.LOGS}/**/*.[mM][dD]": "merge=budmem",
        README: "merge=text",
        **dict.fromkeys(hashlist.OF_HASHES, "merge=union"),
    }
    return _absent(rules, text)


def _absent(rules: Mapping[str, str], text: str) -> list[str]:
    """The rules for the patterns on whose merging the file says nothing. One that somebody changed is theirs."""
    ruled = {
        pattern.removeprefix("/") for pattern in _MERGE_ATTRIBUTE.findall(text.removeprefix(BOM))
    }
    return [f"/{pattern} {rule}" for pattern, rule in rules.items() if pattern not in ruled]


def _with_rules(store: Store, text: str) -> str:
    newline = "\r\n" if Document.of(text, ATTRIBUTES).newline == "\r\n" else "\n"
    return with_lines(text, _absent_rules(store, text), newline)
