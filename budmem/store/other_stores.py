"""The stores that are read together with a store: inherited, included, package and personal."""

import os
import posixpath
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from budmem import config
from budmem.config import CURATED, is_curated
from budmem.errors import BudmemError
from budmem.store import listing, location
from budmem.store.store import Store


def read_with(
    store: Store, paths: Iterable[str] = (), problems: list[str] | None = None
) -> list[Store]:
    """Return the stores whose entries apply to `paths`, which are relative to the git root.

    First come the stores of subfolders that contain the paths, such as services/api/. Then come
    `store`, the stores in the folders above it, and the user's personal store. A store's `include`
    setting can name further stores, such as a team's shared rules, and those come right after it.

    If a store has to be left out, the reason is appended to `problems`.
    """
    if store.personal or store.included_by:
        return [store]
    problems = [] if problems is None else problems
    paths, own = list(paths), list(_with_ancestors(store, store, problems))
    holders = dict.fromkeys(filter(None, (holder_of(store, path) for path in paths)))
    inherited_by_holders = (
        each for root in holders for each in _ancestry_at(root, store, problems)
    )
    # A store in a subfolder can set `inherit = false` to ignore the stores above it. That setting
    # covers only the files in that subfolder. If a path is outside it, add the stores above.
    is_outside = any(not (store.base / path).is_relative_to(own[-1].folder) for path in paths)
    outer = _ancestry_at(_parent(own[-1].root, store), store, problems) if is_outside else ()
    projects = [*(each for each in inherited_by_holders if each.label == "package"), *own, *outer]
    # Several stores may name the same shared store in their `include` setting. Attach the shared
    # store to the outermost of them. That one comes last in `projects`, so it wins in this dict.
    shared = {
        each.root: each for project in projects for each in _included(project, store, problems)
    }
    found: dict[Path, Store] = {}
    for project in projects:
        found[project.root] = shared.get(project.root, project)
        found |= {root: each for root, each in shared.items() if each.included_by is project}
    stores = list(found.values())
    personal = location.personal_root()
    if location.is_store(personal):
        stores += _opened(personal, store, problems)
    return stores


def read_with_packages(
    store: Store, problems: list[str] | None = None, listed: list[str] | None = None
) -> list[Store]:
    """Return every store that applies to some part of the repository, ordered as by `read_with`."""
    roots = _roots(store, listed or listing.in_repository(store))
    return read_with(
        store, ["", *(root.relative_to(store.base).as_posix() for root in roots)], problems
    )


def above(store: Store) -> list[Store]:
    """Return the stores that `store` inherits from, the nearest first."""
    return list(_with_ancestors(store, store, []))[1:]


def _with_ancestors(store: Store, seen_from: Store, problems: list[str]) -> Iterator[Store]:
    yield store
    if store.config.inherit:
        yield from _ancestry_at(_parent(store.root, seen_from), seen_from, problems)


def _ancestry_at(root: Path | None, seen_from: Store, problems: list[str]) -> Iterator[Store]:
    """Yield the store at `root`, and the stores that it inherits from."""
    if root and (opened := _opened(root, seen_from, problems)):
        yield from _with_ancestors(opened[0], seen_from, problems)
    elif root:
        yield from _ancestry_at(_parent(root, seen_from), seen_from, problems)


def _parent(root: Path, within: Store) -> Path | None:
    return location.store_above(root) if within.repo else None


def _opened(root: Path, seen_from: Store, problems: list[str]) -> list[Store]:
    """Return a list of just the store at `root`, or [] if it is unusable, as with bad settings.

    The error is appended to `problems` and not raised, so that the other stores still work.
    """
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
        return (
            f"The included folder {name} has no {CURATED} and no daily log, "
            "so it holds no rules for budmem."
        )
    advice = "Clone or copy the store there."
    if is_inside:
        command = (
            f"git submodule update --init {shlex.quote(root.relative_to(store.base).as_posix())}"
        )
        advice = (
            f"If it is a submodule, run `{command}` at the top of the repository. If not, "
            "copy the store there."
        )
    return (
        f"The included folder {name} is missing or empty, so its rules are not in force. {advice}"
    )


def holder_of(store: Store, path: str) -> Path | None:
    """Return the root of the innermost subfolder store that contains `path`, or None.

    For services/api/app.py, that could be a store in services/api/. `path` is relative to the git
    root. `store` itself and the stores above it do not count.
    """
    if store.repo is None:
        return None
    holder, folder = None, store.base
    for part in filter(None, path.split("/")):
        folder /= part
        if part.startswith(".") or not os.path.isdir(folder) or os.path.islink(folder):
            break
        if os.path.exists(folder / ".git") or folder == store.root / location.LOGS:
            break
        if not store.folder.is_relative_to(folder):
            holder = _package_in(store, folder) or holder
    return holder


def _package_in(store: Store, folder: Path) -> Path | None:
    """Return the root of a subfolder's own store, such as that of services/api/, or None."""
    # Listing a folder of thousands of files is slow, so first check for a few names of a store's
    # files.
    signs = (CURATED, config.FILE_NAME, location.LOGS, location.OLDER_HOME)
    if not any(os.path.lexists(folder / name) for name in signs):
        return None
    if store.excludes(folder.relative_to(store.base).as_posix()):
        return None
    root = location.find_store(folder)
    shared = (location.included_root(store.root, name) for name in store.config.include)
    return root if root and location.folder_of(root) == folder and root not in shared else None


def kept_within(
    store: Store, changed: Sequence[str] | None = None, problems: list[str] | None = None
) -> list[Store]:
    """Return the other stores below this store's folder, found from the files that git lists.

    The result has even the stores that an `include` setting names, such as a team's shared rules.
    It also has stores that git tracks but that were deleted from the disk.

    `changed` is a list of paths relative to the git root. If it is given, return only the stores
    that contain one of those paths.
    """
    found = []
    for root in _roots(store, [*listing.in_repository(store), *(changed or ())]):
        prefix = f"{root.relative_to(store.base).as_posix()}/"
        is_wanted = changed is None or any(path.startswith(prefix) for path in changed)
        if is_wanted and root.is_relative_to(store.folder):
            found += _opened(root, store, [] if problems is None else problems)
    return found


def packages(store: Store) -> list[Store]:
    """Return the writable stores in this store's subfolders, such as one in services/api/.

    A store is read-only, and so is left out, if another store names it in its `include` setting.
    """
    found = [each for each in kept_within(store) if each.exists]
    includers = (store, *above(store), *found)
    shared = {
        location.included_root(each.root, name)
        for each in includers
        for name in each.config.include
    }
    return [each for each in found if each.root not in shared]


def _roots(store: Store, paths: Iterable[str]) -> list[Path]:
    """Find stores from a list of file paths, and return their root folders, except that of `store`.

    The paths are relative to the git root. A store is recognised by its MEMORY.md, its budmem.toml
    or one of its daily logs.
    """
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
    """Return the folder that a nested store covers, such as "services/api/", from the git root.

    Return "" if the store is not nested, that is, if no folder above it has a store.
    """
    return (
        f"{store.folder.relative_to(store.base).as_posix()}/" if _parent(store.root, store) else ""
    )
