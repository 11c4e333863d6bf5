"""The files that hold a store's entries, and the repository's instruction files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from budmem.errors import StoreError
from budmem.store import disk, listing
from budmem.store.location import LOGS
from budmem.store.store import Store

Listing = dict[str, os.stat_result]
Refusals = list[tuple[str, str]]

README = "memory/README.md"
INSTRUCTION_FILES = ("CLAUDE.md", "AGENTS.md", ".claude/CLAUDE.md")
INSTRUCTION_FOLDERS = (".claude/rules", ".cursor/rules")
# Agents take a file of such a name for orders, wherever it lies.
RULE_FILES = ("claude.md", "claude.local.md", "agents.md", "gemini.md")
_AGENT_FOLDERS = (".claude", ".cursor", ".agents")


def is_memory_file(path: str) -> bool:
    """Whether a path inside a store, other than MEMORY.md, is read as memory."""
    lower = path.lower()
    return path.startswith(f"{LOGS}/") and lower.endswith(".md") and "/." not in path and lower != README.lower()


def quotes_rules(path: str) -> bool:
    """Whether a path is that of memory or of instructions for an agent, in any store and for any agent."""
    *folders, name = path.lower().split("/")
    holds_rules = LOGS in folders or any(folder in _AGENT_FOLDERS for folder in folders)
    is_named_so = name in (*RULE_FILES, "memory.md", ".cursorrules") or name.endswith("instructions.md")
    return is_named_so or (holds_rules and name.endswith((".md", ".mdc")))


def memory_files(store: Store, refused: Refusals | None = None) -> Listing:
    """Each memory file by its path in the store. What cannot be read goes to `refused`, with the reason."""
    refused = [] if refused is None else refused
    files, vanished = _list(store, refused)
    if vanished:  # it may have moved to a folder that is newer than the listing
        refused.clear()
        files, _ = _list(store, refused)
    return files


def _list(store: Store, refused: Refusals) -> tuple[Listing, bool]:
    files: Listing = {}
    links, vanished = [store.curated], False
    try:
        store.resolve(LOGS)
        for path, item in _walk(os.path.join(store.root, LOGS), LOGS, refused):
            if item.is_symlink():
                links += [path] if is_memory_file(path) or os.path.isdir(item) else []
            elif is_memory_file(path):
                try:
                    files[path] = os.stat(item.path)  # on Windows, `item.stat()` has no inode and can be out of date
                except FileNotFoundError:
                    vanished = True
                except OSError as error:
                    refused.append((path, f"{path.rpartition('/')[0]} cannot be read: {error.strerror}."))
    except StoreError:
        links.append(LOGS)
    for path in links:
        try:
            real = store.resolve(path)
            if real.is_file() and real.relative_to(store.root).as_posix() not in files:
                files[path] = real.stat()
            elif not real.exists() and (store.root / path).is_symlink():
                refused.append((path, f"{path} is a link to nothing."))
        except (StoreError, OSError) as error:
            refused.append((path, str(error)))
    return files, vanished


def instruction_files(store: Store) -> Listing:
    """The repository's rules for agents, each once, by its path from the store."""
    if store.personal:
        return {}
    paths = [os.path.join(store.base, name) for name in INSTRUCTION_FILES]
    for name in INSTRUCTION_FOLDERS:
        folder = os.path.join(store.base, name)
        if os.path.isdir(folder) and (store.base / name).resolve().is_relative_to(store.base):
            paths += [item.path for path, item in _walk(folder, name, []) if path.lower().endswith((".md", ".mdc"))]
    files: Listing = {}
    for path in filter(os.path.isfile, paths):
        with suppress(StoreError, OSError):
            real = store.resolve(path, within=store.base)
            files[os.path.relpath(real, store.root).replace(os.sep, "/")] = real.stat()
    return files


def _walk(folder: str, prefix: str, refused: Refusals) -> Iterator[tuple[str, os.DirEntry[str]]]:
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
            if not path.isascii() and path.encode(errors="replace").decode() != path:
                refused.append((prefix, f"The name of {path!a} is not UTF-8, so it is not read. Rename it."))
            elif not item.is_dir(follow_symlinks=False):
                yield path, item
            elif not item.name.startswith("."):
                pending.append((item.path, path))


class Survey(NamedTuple):
    """The files that an index stands for, as they were listed at one moment."""

    files: listing.Listing
    rules: listing.Listing
    refused: listing.Refusals

    def differences(self, stamps: Iterable[tuple[str, str]]) -> tuple[list[str], list[str]]:
        """The paths that have changed since they had these stamps, newest log first, and those that are gone."""
        known = dict(stamps)
        listed = self.files | self.rules
        changed = [path for path, status in listed.items() if known.pop(path, None) != disk.stamp(status)]
        return sorted(changed, reverse=True), list(known)


def survey(store: Store) -> Survey:
    refused: listing.Refusals = []
    files = listing.memory_files(store, refused)
    rules = {path: status for path, status in listing.instruction_files(store).items() if path not in files}
    return Survey(files, rules, refused)
