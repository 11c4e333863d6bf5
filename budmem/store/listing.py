"""List the files that hold a store's entries, and detect which have changed.

A file counts as unchanged only if its size, mtime, ctime and inode are the same, and it did not
change within the clock tick in which it was read. So a hand edit or a checkout shows at once, with
no daemon.
"""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from budmem import config
from budmem.config import is_curated
from budmem.errors import GitError, StoreError
from budmem.store import disk
from budmem.store.location import LOGS
from budmem.store.store import Store

if TYPE_CHECKING:
    from budmem.markdown.rule_file import Scope

# Maps a rule file's path, relative to the store, to the paths that its rules apply to.
Rules = dict[str, "Scope"]
Listing = dict[str, os.stat_result]
Refusals = list[tuple[str, str]]

README = "memory/README.md"
# Rule files such as CLAUDE.md are never edited, so the cues and guards that are added to their
# rules are stored in this file.
ANNOTATIONS = "memory/rule-annotations.md"
# Agents load a file with one of these names as instructions, in whichever folder it is.
RULE_FILES = ("claude.md", "claude.local.md", "agents.md", "gemini.md")
_AGENT_FOLDERS = (".claude", ".cursor", ".agents")
_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_000_000_000


def is_memory_file(path: str) -> bool:
    """Whether a path inside a store is a markdown file under `memory/` that is read for entries.

    MEMORY.md is read too, but this returns False for it.
    """
    lower = path.lower()
    return (
        path.startswith(f"{LOGS}/")
        and lower.endswith(".md")
        and "/." not in path
        and lower != README.lower()
    )


def quotes_rules(path: str) -> bool:
    """Whether a path looks like a memory file of any store, or an instruction file of any agent."""
    *folders, name = path.lower().split("/")
    holds_rules = LOGS in folders or any(folder in _AGENT_FOLDERS for folder in folders)
    has_rule_name = name in (*RULE_FILES, "memory.md", ".cursorrules") or name.endswith(
        "instructions.md"
    )
    return has_rule_name or (holds_rules and name.endswith((".md", ".mdc")))


def memory_files(store: Store, refused: Refusals | None = None) -> Listing:
    """Return the `os.stat` result of each memory file, by its path in the store.

    Each path that cannot be read is added to `refused`, with the reason.
    """
    refused = [] if refused is None else refused
    files, vanished = _list(store, refused)
    # A file disappeared during the listing. It may have moved to a new folder that the listing
    # missed, so list everything once more.
    if vanished:
        refused.clear()
        files, _ = _list(store, refused)
    return files


def _list(store: Store, refused: Refusals) -> tuple[Listing, bool]:
    files: Listing = {}
    links, vanished = [store.curated], False
    try:
        store.resolve(LOGS)
    except StoreError:
        _add_linked(store, [*links, LOGS], files, refused)
        return files, False
    for path, item in walk(os.path.join(store.root, LOGS), LOGS, refused):
        if item.is_symlink():
            if is_memory_file(path) or os.path.isdir(item):
                links.append(path)
        elif is_memory_file(path):
            try:
                # Not `item.stat()`, which on Windows has no inode and can be out of date.
                files[path] = os.stat(item.path)
            except FileNotFoundError:
                vanished = True
            except OSError as error:
                folder = path.rpartition("/")[0]
                refused.append((path, f"{folder} cannot be read: {error.strerror}."))
    _add_linked(store, links, files, refused)
    return files, vanished


def _add_linked(store: Store, links: list[str], files: Listing, refused: Refusals) -> None:
    """Add the paths in `links`, which may be symlinks, to `files`.

    A link is skipped if the file that it points to is already in `files`. A broken or forbidden
    link is added to `refused`, with the reason.
    """
    for path in links:
        try:
            real = store.resolve(path)
            if real.is_file() and real.relative_to(store.root).as_posix() not in files:
                files[path] = real.stat()
            elif not real.exists() and (store.root / path).is_symlink():
                refused.append((path, f"{path} is a link to nothing."))
            elif path == store.curated and real.exists() and not real.is_file():
                refused.append((path, f"{path} is not a regular file."))
        except (StoreError, OSError) as error:
            refused.append((path, str(error)))


def in_repository(store: Store, *, only_tracked: bool = False) -> list[str]:
    """Return the repository's markdown, rule and budmem.toml files, except those git ignores.

    The paths are relative to the git root, and the list is empty without git. `only_tracked` is for
    hooks: finding untracked files makes git walk the whole tree, which is too slow for them.
    """
    # Imported here because it is slow to import, and most hooks never run git.
    from budmem.store.git import git

    wanted = ("*.[mM][dD]", "*.[mM][dD][cC]", "*.cursorrules", f"*{config.FILE_NAME}")
    if store.repo:
        with suppress(GitError):
            paths = git.files(store.repo, *wanted, untracked=not only_tracked)
            return list(filter(_is_utf8, paths))
    return []


def _is_utf8(path: str) -> bool:
    return path.isascii() or path.encode(errors="replace").decode() == path


def walk(folder: str, prefix: str, refused: Refusals) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield (path, directory entry) for each file below `folder`, with `prefix` starting the path.

    Symlinks are not followed, and hidden folders are skipped. Whatever cannot be read is added to
    `refused`.
    """
    pending = [(folder, prefix)]
    while pending:
        folder, prefix = pending.pop()
        try:
            items = list(os.scandir(folder))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            refused.append((prefix, f"{prefix} cannot be read: {error.strerror}."))
            continue
        for item in items:
            path = f"{prefix}/{item.name}"
            if not _is_utf8(path):
                refused.append(
                    (prefix, f"The name of {path!a} is not UTF-8, so it is not read. Rename it.")
                )
            elif not item.is_dir(follow_symlinks=False):
                yield path, item
            elif not item.name.startswith("."):
                pending.append((item.path, path))


class Survey(NamedTuple):
    """A listing of the files to index, each with a stamp: its size, mtime, ctime and inode."""

    stamps: dict[str, str]
    rules: Rules | None  # None if rule files were not listed, so the index keeps those it has
    refused: Refusals

    def differences(self, stamps: Iterable[tuple[str, str]]) -> tuple[list[str], list[str]]:
        """Compare this listing with the (path, stamp) pairs of an earlier one.

        A stamp is a string that changes whenever the file does. Return two lists: the new or
        changed paths, and the deleted paths. The first list has the newest daily log first.
        """
        known = dict(stamps)
        changed = [path for path, stamp in self.stamps.items() if known.pop(path, None) != stamp]
        gone = [
            path
            for path in known
            if self.rules is not None or is_curated(path) or is_memory_file(path)
        ]
        return sorted(changed, reverse=True), gone

    def after(self, store: Store, written: Collection[str]) -> "Survey":
        """Return a copy of this listing, with new `stat` data for the files that were just written.

        List the whole store again instead if a written path is a symlink, or differs from a listed
        path only in letter case. The same file could otherwise be listed under two paths.
        """
        files = {path: store.root / path for path in written}
        spellings = {path.lower(): path for path in self.stamps}
        if any(
            store.resolve(path) != file or spellings.get(path.lower(), path) != path
            for path, file in files.items()
        ):
            return survey(store)
        stamps = {path: disk.stamp(file.stat()) for path, file in files.items()}
        return self._replace(stamps=self.stamps | stamps)

    def with_rules(self, store: Store, rules: "Rules") -> "Survey":
        """Return a copy of this listing that also covers the given rule files."""
        rules = {path: scope for path, scope in rules.items() if path not in self.stamps}
        stamps = dict(self.stamps)
        for path, scope in rules.items():
            with suppress(OSError):
                stamps[path] = stamp_of((store.root / path).stat(), scope)
        return Survey(stamps, rules, self.refused)


def survey(store: Store, rules: "Rules | None" = None) -> Survey:
    refused: Refusals = []
    stamps = {path: disk.stamp(status) for path, status in memory_files(store, refused).items()}
    seen = Survey(stamps, None, refused)
    return seen if rules is None else seen.with_rules(store, rules)


def is_racy(status: os.stat_result) -> bool:
    """Whether a file changed so recently that another write could leave its timestamps the same."""
    tick = _TICK_NS if status.st_mtime_ns % 10**9 or status.st_ctime_ns % 10**9 else _COARSE_TICK_NS
    return any(
        abs(time.time_ns() - moment) < tick for moment in (status.st_mtime_ns, status.st_ctime_ns)
    )


def stamp_of(status: os.stat_result, scope: "Scope | None") -> str:
    """Return a string that changes whenever a file or its scope (the paths it applies to) does.

    A rule file's scope depends on the files that `@import` it, so it can need reindexing although
    it has not changed itself.
    """
    return disk.stamp(status) + (ascii(scope) if scope else "")
