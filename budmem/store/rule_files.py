"""The files that tell a repository's agents what to do, with what they import and the paths that each is for."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from budmem.errors import StoreError
from budmem.filenames import is_curated
from budmem.markdown import rule_scope
from budmem.markdown.rule_scope import Scope
from budmem.store import listing, relatives
from budmem.store.store import Store

# These count even where git ignores them, or there is no git.
AT_TOP = ("CLAUDE.md", "AGENTS.md", "GEMINI.md", ".cursorrules", ".claude/CLAUDE.md", ".github/copilot-instructions.md")
FOLDERS = (".claude/rules", ".cursor/rules", ".github/instructions")
_HOPS = 4  # as Claude Code 2.1 follows them
_RULE_FILE = re.compile(
    rf"(?:(.*?)/)??(?:{'|'.join(map(re.escape, AT_TOP))}|(?:{'|'.join(map(re.escape, FOLDERS))})/.+\.(?i:mdc?))"
)

Follow = Callable[[str], str | None]  # from a path to the file that it leads to, if that is inside the repository
Read = Callable[[str], str]


def scope_of(path: str) -> Scope | None:
    """For the path of a rule file, from the git root."""
    found = _RULE_FILE.fullmatch(path)
    return found and (Scope(found[1], (f"{found[1]}/",)) if found[1] else Scope())


def on_disk(store: Store, listed: list[str] | None = None, *, without: Collection[Path] = ()) -> dict[str, Scope]:
    """By their paths from the store. `listed` is what `listing.in_repository` has just given."""
    if store.personal or store.included_by:
        return {}
    paths = [*AT_TOP, *(listed or listing.in_repository(store))]

    def under(name: str) -> list[str]:
        is_inside = os.path.isdir(store.base / name) and (store.base / name).resolve().is_relative_to(store.base)
        return [path for path, _ in listing.walk(os.path.join(store.base, name), name, [])] if is_inside else []

    paths += in_folders(under)
    follow = partial(follow_on_disk, store)
    return among(store, paths, skipping(follow, store.base, without), partial(read_on_disk, store))


def skipping(follow: Follow, top: Path, files: Collection[Path]) -> Follow:
    """Return a `follow` for which some files are not there. `top` is the git root."""

    def follow_others(path: str) -> str | None:
        real = follow(path)
        return None if real and top / real in files else real

    return follow_others


def in_folders(under: Callable[[str], list[str]]) -> list[str]:
    """The paths in the top's folders of rules, and in the folders that are linked from there."""
    paths = [path for name in FOLDERS for path in under(name)]
    return paths + [inner for path in paths if not scope_of(path) for inner in under(path)]


def follow_on_disk(store: Store, path: str) -> str | None:
    with suppress(StoreError, OSError, ValueError):
        if (real := store.resolve(str(store.base / path), within=store.base)).is_file():
            return real.relative_to(store.base).as_posix()
    return None


def read_on_disk(store: Store, path: str) -> str:
    return store.read(str(store.base / path))


def among(store: Store, paths: Iterable[str], follow: Follow, read: Read) -> dict[str, Scope]:
    """Those that bear on a store, by their paths from it. A package's are those above it and within it."""
    package, stores = relatives.package_of(store), [store, *relatives.above(store)]

    def wanted(path: str | None) -> str | None:
        return None if not path or any(each.excludes(path) for each in stores) else path

    scopes = {path: scope for path in paths if (scope := scope_of(path)) and wanted(path)}
    near = {
        path: scope
        for path, scope in scopes.items()
        if package.startswith("".join(scope.links)) or "".join(scope.links).startswith(package)
    }
    found = with_imports(near, lambda path: wanted(follow(path)), read)
    home = f"/{store.root.relative_to(store.base).as_posix()}"
    return {posixpath.relpath(f"/{path}", home): scope for path, scope in found.items()}


def with_imports(scopes: dict[str, Scope], follow: Follow, read: Read) -> dict[str, Scope]:
    """Each file once, where its links lead. An imported one is for the paths of all that import it."""
    own: dict[str, Scope] = {}
    for path, scope in scopes.items():
        if real := follow(path):
            own[real] = _widened(own.get(real), scope)

    @cache
    def imported_by(path: str) -> list[str]:
        with suppress(StoreError):  # whoever reads its rules says why that fails
            named = (name for name in rule_scope.imports(read(path)) if _is_followed(name))
            inside = (posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in named)
            return [real for each in inside if (real := follow(each))]
        return []

    imported: dict[str, Scope] = {}
    for path, scope in own.items():
        reached, latest = set[str](), {path}
        for _ in range(_HOPS):
            latest = {each for importer in latest for each in imported_by(importer)} - reached
            reached |= latest
        passed_on = Scope("", rule_scope.links_of(read(path), scope)) if reached else scope
        for each in sorted(reached - {path}):
            if each not in own:
                imported[each] = _widened(imported.get(each), passed_on)
            elif passed_on.links:  # one that is named as a rule file stays for its folder, whoever else reads it
                imported[each] = _widened(imported.get(each, own[each]), passed_on)._replace(folder=own[each].folder)
    return own | imported


def _is_followed(name: str) -> bool:
    """Code and data hold no rules, and a store's MEMORY.md is read as memory."""
    is_inside = not name.startswith(("/", "~"))
    return is_inside and name.lower().endswith(rule_scope.PROSE) and not is_curated(posixpath.basename(name))


def _widened(known: Scope | None, more: Scope) -> Scope:
    if known is None or known == more:
        return more
    return Scope("", tuple(sorted({*known.links, *more.links})) if known.links and more.links else ())
