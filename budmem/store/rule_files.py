"""Find a repository's rule files, the files that they import, and the paths that each covers."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from budmem.config import is_curated
from budmem.errors import StoreError
from budmem.markdown import rule_file
from budmem.markdown.rule_file import Scope
from budmem.store import hashlist, listing, other_stores
from budmem.store.store import Store

# These rule files are always looked for at the repository root, even if git ignores them or there
# is no git repository.
AT_TOP = (
    "CLAUDE.md",
    "AGENTS.md",
    "GEMINI.md",
    ".cursorrules",
    ".claude/CLAUDE.md",
    ".github/copilot-instructions.md",
)
FOLDERS = (".claude/rules", ".cursor/rules", ".github/instructions")
_MAX_IMPORT_DEPTH = 4  # how many levels of `@path` imports Claude Code 2.1 follows
_TOP_NAMES = "|".join(map(re.escape, AT_TOP))
_FOLDER_NAMES = "|".join(map(re.escape, FOLDERS))
_RULE_FILE = re.compile(rf"(?:(.*?)/)??(?:{_TOP_NAMES}|(?:{_FOLDER_NAMES})/.+\.(?i:mdc?))")

# A function that resolves a path's symlinks. It returns None if the result is not a file in the
# repository.
Follow = Callable[[str], str | None]
Read = Callable[[str], str]


class RuleFile(NamedTuple):
    """A file with rules for agents, such as CLAUDE.md.

    `names` and `imported_by` are paths from the git root, with their symlinks not resolved.
    """

    path: str  # relative to the store, with symlinks resolved
    scope: Scope
    # The paths under which agents load this file directly. Empty if other rule files only import it
    # or link to it.
    names: tuple[str, ...] = ()
    imported_by: tuple[str, ...] = ()  # the rule files whose `@path` imports reach it
    is_shared: bool = False  # whether budmem also sends its rules to agents that do not load it


def scope_of(path: str) -> Scope | None:
    """Return the part of the repository that a rule file applies to, judging by its path alone.

    `path` is relative to the git root. Return None if it is not the path of a rule file.
    """
    found = _RULE_FILE.fullmatch(path)
    return found and (Scope(found[1], (f"{found[1]}/",)) if found[1] else Scope())


def on_disk(store: Store, *, without: Collection[Path] = ()) -> dict[str, Scope]:
    """Return the scope of each rule file in the working tree, by its path from the store."""
    return scopes_of(find(store, listing.in_repository(store), without=without))


def scopes_of(files: Iterable[RuleFile]) -> dict[str, Scope]:
    return {file.path: file.scope for file in files}


def find(store: Store, listed: Iterable[str], *, without: Collection[Path] = ()) -> list[RuleFile]:
    """Return the rule files on disk: those in the standard places, and those among `listed`.

    The files in `without` are treated as missing. Return [] for the user's personal store, and for
    a store that is read through another store's `include` setting.
    """
    if store.personal or store.included_by:
        return []

    def under(name: str) -> list[str]:
        folder = store.base / name
        if not os.path.isdir(folder) or not folder.resolve().is_relative_to(store.base):
            return []
        return [path for path, _ in listing.walk(str(folder), name, [])]

    paths = [*AT_TOP, *listed, *in_folders(under)]
    follow = skipping(partial(follow_on_disk, store), store.base, without)
    return among(store, paths, follow, partial(read_on_disk, store))


def skipping(follow: Follow, top: Path, files: Collection[Path]) -> Follow:
    """Wrap the path resolver `follow` to treat `files` as missing. `top` is the git root."""

    def follow_others(path: str) -> str | None:
        real = follow(path)
        return None if real and top / real in files else real

    return follow_others


def in_folders(under: Callable[[str], list[str]]) -> list[str]:
    """Return the files in rule folders such as .claude/rules, and in folders symlinked from them.

    `under` lists the files below a folder.
    """
    paths = [path for name in FOLDERS for path in under(name)]
    return paths + [inner for path in paths if not scope_of(path) for inner in under(path)]


def follow_on_disk(store: Store, path: str) -> str | None:
    with suppress(StoreError, OSError, ValueError):
        if (real := store.resolve(str(store.base / path), within=store.base)).is_file():
            return real.relative_to(store.base).as_posix()
    return None


def read_on_disk(store: Store, path: str) -> str:
    return store.read(str(store.base / path)) if os.path.lexists(store.base / path) else ""


def among(store: Store, paths: Iterable[str], follow: Follow, read: Read) -> list[RuleFile]:
    """Return the rule files among `paths` that apply to a store, and the files that they import.

    Also return the files listed in `.shared-rules`, which budmem sends to agents that do not load
    them. A store in a subfolder, such as services/api/, gets only the rule files that are inside
    that subfolder or in the folders above it.
    """
    package, stores = other_stores.package_of(store), [store, *other_stores.above(store)]

    def is_wanted(path: str) -> bool:
        return not any(each.excludes(path) for each in stores)

    def follow_wanted(path: str) -> str | None:
        real = follow(path)
        return real if real and is_wanted(real) else None

    shared: list[str] = []
    # Some agents do not load a given rule file by themselves. If the file is listed in
    # `.shared-rules`, budmem sends them its rules. A store in a subfolder uses its own
    # `.shared-rules`, and also those of the stores that it inherits from.
    for each in stores:
        with suppress(StoreError):
            shared += hashlist.shared_paths_in(
                read((each.root / hashlist.SHARED_RULES).relative_to(store.base).as_posix())
            )
    near = {}
    for path in (*paths, *shared):
        if (scope := scope_of(path)) and is_wanted(path):
            folder = "".join(scope.links)
            if package.startswith(folder) or folder.startswith(package):
                near[path] = scope
    files = with_imports(near, follow_wanted, read)
    files += _shared_documents(files, shared, follow_wanted, read)
    listed = set(shared)
    listed |= {name for file in files if file.path in listed for name in file.names}
    return [
        file._replace(
            path=from_store(store, file.path),
            is_shared=not listed.isdisjoint((file.path, *file.names)),
        )
        for file in files
    ]


def from_store(store: Store, path: str) -> str:
    """Convert a path relative to the git root into one relative to the store, as the index uses."""
    return posixpath.relpath(f"/{path}", f"/{store.root.relative_to(store.base).as_posix()}")


def with_imports(scopes: dict[str, Scope], follow: Follow, read: Read) -> list[RuleFile]:
    """Return the rule files and the files that they import with `@path`, each once.

    Symlinks are resolved. An imported file applies wherever any file that imports it applies.
    """
    own: dict[str, Scope] = {}
    names, importers = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for path, scope in scopes.items():
        if real := follow(path):
            own[real] = _widened(own.get(real), scope)
            names[real].append(path)

    @cache
    def imported_by(path: str) -> list[str]:
        with suppress(StoreError):  # the error is reported when the rules are parsed
            named = (name for name in rule_file.imports(read(path)) if _is_followed(name))
            return list(filter(None, (follow(_beside(path, name)) for name in named)))
        return []

    imported: dict[str, Scope] = {}
    for path, scope in own.items():
        reached, latest = set[str](), {path}
        for _ in range(_MAX_IMPORT_DEPTH):
            latest = {each for importer in latest for each in imported_by(importer)} - reached
            reached |= latest
        passed_on = Scope("", rule_file.links_of(read(path), scope)) if reached else scope
        for each in sorted(reached - {path}):
            importers[each] += names[path]
            if each not in own:
                imported[each] = _widened(imported.get(each), passed_on)
            elif passed_on.links:
                # The imported file is also a rule file in its own right, so it already has a scope.
                # Widen that scope to cover the paths that the importing file applies to. Keep the
                # scope's `folder`, because the globs in the imported file are relative to that
                # folder.
                widened = _widened(imported.get(each, own[each]), passed_on)
                imported[each] = widened._replace(folder=own[each].folder)
    return [
        RuleFile(path, scope, tuple(sorted(names[path])), tuple(sorted(importers[path])))
        for path, scope in (own | imported).items()
    ]


def linked_from(files: Mapping[str, Scope], follow: Follow, read: Read) -> dict[str, Scope]:
    """Return the markdown files that rule files link to, each with the linking files' scopes."""
    linked: dict[str, Scope] = {}
    for path, scope in files.items():
        with suppress(StoreError):  # the error is reported when the rules are parsed
            text = read(path)
            for name in rule_file.linked_files(text):
                # A link may be relative to the linking file or to the git root, so try both.
                real = follow(_beside(path, name)) or follow(posixpath.normpath(name.lstrip("/")))
                if real and real not in files and can_be_shared(real):
                    linked[real] = _widened(
                        linked.get(real), Scope("", rule_file.links_of(text, scope))
                    )
    return linked


def can_be_shared(path: str) -> bool:
    """Whether budmem may read a file for rules and send them to agents.

    It must be a prose file, such as markdown, and not one of budmem's own memory files. `path` is
    relative to the git root.
    """
    return _is_followed(path) and not listing.is_memory_file(path) and path != listing.README


def _shared_documents(
    files: list[RuleFile], shared: list[str], follow: Follow, read: Read
) -> list[RuleFile]:
    """Return the files in `shared` that no agent loads by itself, such as a style guide.

    `shared` lists the files whose rules budmem sends to agents. A file is left out if its path is
    one that agents load, such as CLAUDE.md, or if it is already in `files`.
    """
    known = scopes_of(files)
    documents = [path for path in shared if not scope_of(path) and can_be_shared(path)]
    if not documents:
        return []
    present = [real for real in map(follow, documents) if real]
    linked = linked_from(known, follow, read)
    # A shared document may itself link to other documents, so follow its links too.
    linked = (
        linked_from({path: linked.get(path, Scope()) for path in present}, follow, read) | linked
    )
    found = {path: linked.get(path, Scope()) for path in present}
    # A document in `shared` that no longer exists may have been renamed or moved. So also return
    # each linked file that has the same name or is in the same folder. budmem can then find the
    # document's rules there, and reattach the guards and "Applies when" phrases that it keeps for
    # them.
    for gone in (PurePosixPath(path) for path in documents if not follow(path)):
        for path, scope in linked.items():
            if gone.name == PurePosixPath(path).name or gone.parent == PurePosixPath(path).parent:
                found.setdefault(path, scope)
    return [RuleFile(path, scope) for path, scope in found.items() if path not in known]


def _beside(file: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), relative))


def _is_followed(name: str) -> bool:
    """Whether to read the target of an `@path` import for rules.

    Only prose files with a relative path are read. MEMORY.md is not, since it is read as memory.
    """
    is_inside = not name.startswith(("/", "~"))
    return (
        is_inside
        and name.lower().endswith(rule_file.PROSE)
        and not is_curated(posixpath.basename(name))
    )


def _widened(known: Scope | None, more: Scope) -> Scope:
    """Return a scope that covers the paths of both `known` and `more`.

    A scope's `links` are the paths that a rule file applies to. Empty `links` mean the whole
    repository, so if either scope has none, the result has none.
    """
    if known is None or known == more:
        return more
    return Scope(
        "", tuple(sorted({*known.links, *more.links})) if known.links and more.links else ()
    )
