"""Check the files as they are, those that are staged, or a text."""

import logging
from collections.abc import Callable

from budmem.config import FILE_NAME
from budmem.file_checks.damage import Checker
from budmem.file_checks.scanned_file import Scanned
from budmem.findings import Finding
from budmem.secrets.filter import SecretFilter
from budmem.store import relatives, snapshot
from budmem.store.git import diffs, git, trees
from budmem.store.store import Store

log = logging.getLogger(__name__)


def check_files(store: Store) -> list[Finding]:
    """Check the files of the store and of its packages, as they are on disk."""
    for message in store.hidden:
        log.warning("%s", message)
    if store.repo and (refusal := git.refusal(store.repo)):
        log.warning("The stores of packages are not checked. %s", refusal)
    return _on_disk(store) + _in_packages(store, None, _on_disk)


def check_staged(store: Store) -> list[Finding]:
    """Check the staged files that the next commit changes, and what it breaks in other files."""
    return _staged(store) + _in_packages(store, diffs.paths_of(diffs.staged(store.base)), _staged)


def _in_packages(
    store: Store, paths: list[str] | None, check: Callable[[Store], list[Finding]]
) -> list[Finding]:
    problems: list[str] = []
    found = [
        each.within(one.place)
        for one in relatives.kept_within(store, paths, problems)
        for each in check(one)
    ]
    return found + [
        Finding.of("unreadable", FILE_NAME, 1, problem, about=[problem]) for problem in problems
    ]


def _on_disk(store: Store) -> list[Finding]:
    return Checker(store).check(snapshot.on_disk(store))


def _staged(store: Store) -> list[Finding]:
    new, old = trees.staged(store), trees.committed(store)
    if new == old:
        return []
    before = old.memory | old.lists
    changed = {path for path, blob in (new.memory | new.lists).items() if before.get(path) != blob}
    checker = Checker(store)
    findings = checker.check(trees.read(store, new), changed)
    if all(finding.path in changed for finding in findings):
        return findings
    standing = {finding.id for finding in checker.check(trees.read(store, old), ())}
    return [
        finding for finding in findings if finding.path in changed or finding.id not in standing
    ]


def check_text(store: Store, text: str) -> list[Finding]:
    """Find the secrets in a text. Nothing else can be wrong with a text that budmem writes."""
    return [finding for _, finding in Scanned("-", text, SecretFilter(store)).secrets()]
