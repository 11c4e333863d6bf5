"""The stores that are read with one: those above it, those that it includes, its packages, and the personal one."""

import os
import posixpath
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from budmem import config
from budmem.errors import BudmemError
from budmem.filenames import CURATED, is_curated
from budmem.store import listing, location
from budmem.store.store import Store


def read_with(
    store: Store, paths: Iterable[str] = (), problems: list[str] | None = None
) -> list[Store]:
    """In order: the packages that hold some paths from the git root, the store, those above it, and the personal one.

    Each is followed by those that it includes. Why one is left out goes to `problems`.
    """
    if store.personal or store.included_by:
        return [store]
    problems = [] if problems is None else problems
    paths, own = list(paths), list(_line(store, store, problems))
    holders = dict.fromkeys(filter(None, (holder_of(store, path) for path in paths)))
    lines = (each for root in holders for each in _from(root, store, problems))
    # What lies outside a package is under the rules above it, even if the package does not inherit them.
    is_outside = any(not (store.base / path).is_relative_to(own[-1].folder) for path in paths)
    outer = _from(_parent(own[-1].root, store), store, problems) if is_outside else ()
    projects = [*(each for each in lines if each.label == "package"), *own, *outer]
    # One that several include counts as the widest one's.
    shared = {
        each.root: each for project in projects for each in _included(project, store, problems)
    }
    found = {
        each.root: shared.get(each.root, each)
        for project in projects
        for each in (project, *(other for other in shared.values() if other.included_by is project))
    }
    personal = location.personal_root()
    return [
        *found.values(),
        *(_opened(personal, store, problems) if location.is_store(personal) else ()),
    ]


def read_with_packages(
    store: Store, problems: list[str] | None = None, listed: list[str] | None = None
) -> list[Store]:
    """As `read_with`, for all paths of the repository."""
    roots = _roots(store, listed or listing.in_repository(store))
    return read_with(
        store, ["", *(root.relative_to(store.base).as_posix() for root in roots)], problems
    )


def above(store: Store) -> list[Store]:
    """Those that it inherits from, the nearest first."""
    return list(_line(store, store, []))[1:]


def _line(store: Store, seen_from: Store, problems: list[str]) -> Iterator[Store]:
    yield store
    if store.config.inherit:
        yield from _from(_parent(store.root, seen_from), seen_from, problems)


def _from(root: Path | None, seen_from: Store, problems: list[str]) -> Iterator[Store]:
    """The store at `root`, and those that it inherits from."""
    if root and (opened := _opened(root, seen_from, problems)):
        yield from _line(opened[0], seen_from, problems)
    elif root:
        yield from _from(_parent(root, seen_from), seen_from, problems)


def _parent(root: Path, within: Store) -> Path | None:
    return location.store_above(root) if within.repo else None


def _opened(root: Path, seen_from: Store, problems: list[str]) -> list[Store]:
    """Nothing, if its settings cannot be read: one store's mistake must not stop the others."""
    try:
        return [seen_from if root == seen_from.root else Store(root, seen_from=seen_from)]
    except BudmemError as error:
        problems.append(f"The store in {root} is left out. {error}")
        return []


def _included(store: Store, seen_from: Store, problems: list[str]) -> Iterator[Store]:
    for name in store.config.include:
        root = location.included_root(store.root, name)
        is_inside = (
            root.is_relative_to(store.base) and ".git" not in root.relative_to(store.base).parts
        )
        if not (is_inside or name in store.config.users_include):
            advice = f"Only your own settings can include it: {config.user_file()}"
            problems.append(
                f"{config.FILE_NAME} includes {name}, which is outside the repository. {advice}"
            )
        elif not location.is_store(root):
            problems.append(_missing(store, name, root, is_inside))
        elif not (
            store.root.is_relative_to(root) or root in (seen_from.root, location.personal_root())
        ):
            yield Store(root, seen_from=seen_from, included_by=store)


def _missing(store: Store, name: str, root: Path, is_inside: bool) -> str:
    if set(location.names_in(root)) - {".git"}:
        return f"The included folder {name} has no {CURATED} and no daily log, so it holds no rules for budmem."
    advice = "Clone or copy the store there."
    if is_inside:
        command = (
            f"git submodule update --init {shlex.quote(root.relative_to(store.base).as_posix())}"
        )
        advice = f"If it is a submodule, run `{command}` at the top of the repository. If not, copy the store there."
    return (
        f"The included folder {name} is missing or empty, so its rules are not in force. {advice}"
    )


def holder_of(store: Store, path: str) -> Path | None:
    """The store of the package that a file or folder is in, unless that is this store or one above it."""
    holder, folder = None, store.base
    for part in filter(None, path.split("/")) if store.repo else ():
        folder /= part
        if part.startswith(".") or not os.path.isdir(folder) or os.path.islink(folder):
            break
        if os.path.exists(folder / ".git") or folder == store.root / location.LOGS:
            break
        if not store.folder.is_relative_to(folder):
            holder = _package_in(store, folder) or holder
    return holder


def _package_in(store: Store, folder: Path) -> Path | None:
    """A folder is listed only if it has a sign of a store, since it may hold thousands of files."""
    signs = (CURATED, config.FILE_NAME, location.LOGS, location.OLDER_HOME)
    if not any(os.path.lexists(folder / name) for name in signs):
        return None
    root = (
        None
        if store.excludes(folder.relative_to(store.base).as_posix())
        else location.find_store(folder)
    )
    shared = (location.included_root(store.root, name) for name in store.config.include)
    return root if root and location.folder_of(root) == folder and root not in shared else None


def kept_within(
    store: Store, changed: Sequence[str] | None = None, problems: list[str] | None = None
) -> list[Store]:
    """The other stores whose files are committed in this one's folder, shared ones too. They may be gone from the disk.

    With `changed`, only those that hold one of these paths from the git root.
    """
    roots = _roots(store, [*listing.in_repository(store), *(changed or ())])
    starts = {
        root: f"{root.relative_to(store.base).as_posix()}/"
        for root in roots
        if root.is_relative_to(store.folder)
    }
    wanted = (
        root
        for root, start in starts.items()
        if changed is None or any(p.startswith(start) for p in changed)
    )
    return [
        each
        for root in wanted
        for each in _opened(root, store, [] if problems is None else problems)
    ]


def packages(store: Store) -> list[Store]:
    """Those within it that may be written to."""
    found = [each for each in kept_within(store) if each.exists]
    includers = (store, *above(store), *found)
    shared = {
        location.included_root(each.root, name)
        for each in includers
        for name in each.config.include
    }
    return [each for each in found if each.root not in shared]


def _roots(store: Store, paths: Iterable[str]) -> list[Path]:
    """Of the other stores that some files from the git root show."""
    names, with_logs = set(), set()
    for folder, _, name in (path.rpartition("/") for path in paths):
        if is_curated(name) or name == config.FILE_NAME:
            names.add(folder)
        elif (
            folder not in with_logs
            and posixpath.basename(folder) == location.LOGS
            and location.log_date(name)
        ):
            with_logs.add(folder)
            names.add(posixpath.dirname(folder))
    roots = (store.base / name for name in sorted(names) if name and not store.excludes(name))
    return [
        root
        for root in roots
        if root == root.resolve() != store.root
        and not root.is_relative_to(store.root / location.LOGS)
        if not any(
            part.startswith(".") for part in location.folder_of(root).relative_to(store.base).parts
        )
    ]


def package_of(store: Store) -> str:
    """For a store that lies within another, its folder from the git root; otherwise nothing."""
    return (
        f"{store.folder.relative_to(store.base).as_posix()}/" if _parent(store.root, store) else ""
    )
