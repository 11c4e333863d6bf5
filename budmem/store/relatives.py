"""The stores that are read with one: those above it, those that it includes, its packages, and the personal one."""

import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from budmem import config
from budmem.errors import BudmemError
from budmem.filenames import CURATED
from budmem.store import listing, location
from budmem.store.store import Store


def read_with(store: Store, paths: Iterable[str] = (), problems: list[str] | None = None) -> list[Store]:
    """In order: the packages that hold some paths from the git root, the store, those above it, and the personal one.

    Each is followed by those that it includes. Why one is left out goes to `problems`.
    """
    if store.personal:
        return [store]
    problems = [] if problems is None else problems
    own = list(_line(store, store, problems))
    holders = dict.fromkeys(filter(None, (holder_of(store, path) for path in paths)))
    lines = (_line(each, store, problems) for root in holders for each in _opened(root, store, problems))
    projects = [*(each for line in lines for each in line if each.label == "package"), *own]
    # One that several include counts as the widest one's.
    shared = {each.root: each for project in projects for each in _included(project, store, problems)}
    found = {
        each.root: shared.get(each.root, each)
        for project in projects
        for each in (project, *(other for other in shared.values() if other.included_by is project))
    }
    personal = location.personal_root()
    return [*found.values(), *(_opened(personal, store, problems) if location.is_store(personal) else ())]


def read_with_packages(store: Store) -> list[Store]:
    """As `read_with`, for all its packages."""
    return read_with(store, [each.root.relative_to(store.base).as_posix() for each in packages(store)])


def above(store: Store) -> list[Store]:
    """Those that it inherits from, the nearest first."""
    return list(_line(store, store, []))[1:]


def _line(store: Store, seen_from: Store, problems: list[str]) -> Iterator[Store]:
    yield store
    if store.config.inherit and (root := _parent(store)):
        for parent in _opened(root, seen_from, problems):
            yield from _line(parent, seen_from, problems)


def _parent(store: Store) -> Path | None:
    return location.find_store(store.folder.parent) if store.repo and store.folder != store.repo else None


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
        is_inside = root.is_relative_to(store.base) and ".git" not in root.relative_to(store.base).parts
        if not (is_inside or name in store.config.users_include):
            advice = f"Only your own settings can include it: {config.user_file()}"
            problems.append(f"{config.FILE_NAME} includes {name}, which is outside the repository. {advice}")
        elif not location.is_store(root):
            problems.append(_missing(store, name, root, is_inside))
        elif not (store.root.is_relative_to(root) or root in (seen_from.root, location.personal_root())):
            yield Store(root, seen_from=seen_from, included_by=store)


def _missing(store: Store, name: str, root: Path, is_inside: bool) -> str:
    if set(location.names_in(root)) - {".git"}:
        return f"The included folder {name} has no {CURATED} and no daily log, so it holds no rules for budmem."
    advice = "Clone or copy the store there."
    if is_inside:
        command = f"git submodule update --init {shlex.quote(root.relative_to(store.base).as_posix())}"
        advice = f"If it is a submodule, run `{command}` at the top of the repository. If not, copy the store there."
    return f"The included folder {name} is missing or empty, so its rules are not in force. {advice}"


def holder_of(store: Store, path: str) -> Path | None:
    """The store of the package that a file or folder is in, unless that is this store or one above it."""
    holder, folder = None, store.base
    for part in filter(None, path.split("/")) if store.repo else ():
        folder /= part
        if part.startswith(".") or not os.path.isdir(folder) or os.path.islink(folder):
            break
        if os.path.exists(folder / ".git") or folder == store.root / location.LOGS:
            break
        if not store.folder.is_relative_to(folder) and _is_package(store, folder):
            holder = folder
    return holder


def _is_package(store: Store, folder: Path) -> bool:
    """A folder is listed only if it has a sign of a store, since it may hold thousands of files."""
    if not any(os.path.lexists(folder / name) for name in (CURATED, config.FILE_NAME, location.LOGS)):
        return False
    is_wanted = not store.excludes(folder.relative_to(store.base).as_posix())
    shared = (location.included_root(store.root, name) for name in store.config.include)
    return is_wanted and folder not in shared and location.find_store(folder) == folder


def packages(store: Store, paths: Iterable[str] | None = None, problems: list[str] | None = None) -> list[Store]:
    """The stores that lie within one; or only those whose files are among some paths from the git root."""
    if store.repo is None:
        return []
    listed = listing.in_repository(store) if paths is None else paths
    folders = {folder for path in listed for folder in _possible_roots(path)}
    roots = {root for folder in folders if (root := holder_of(store, folder)) and root.is_relative_to(store.folder)}
    return [each for root in sorted(roots) for each in _opened(root, store, [] if problems is None else problems)]


def _possible_roots(path: str) -> Iterator[str]:
    *folders, name = path.split("/")
    if name.lower() in (CURATED.lower(), config.FILE_NAME):
        yield "/".join(folders)
    yield from ("/".join(folders[:depth]) for depth, folder in enumerate(folders) if folder == location.LOGS)


def package_of(store: Store) -> list[str]:
    """For a store that lies within another, its folder from the git root; otherwise nothing."""
    return [f"{store.folder.relative_to(store.base).as_posix()}/"] if _parent(store) else []
