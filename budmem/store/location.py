"""Find a store, its repository and its local state, without the cost of starting git."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from budmem import config
from budmem.config import is_curated
from budmem.errors import InvalidInputError, NoStoreError
from budmem.text import date_formats

if TYPE_CHECKING:
    from budmem.entry import Entry

LOGS = "memory"
ARCHIVE = "memory/archive"
IMPORTED = "memory/imported-"  # path prefix of the files that hold imported entries
OLDER_HOME = Path(".claude", "skills", "budmem")


def find_repo(start: Path) -> Path | None:
    return next(
        (folder for folder in (start, *start.parents) if os.path.exists(folder / ".git")), None
    )


def git_dir(repo: Path) -> Path:
    """Return this worktree's own git folder, following `.git` if that is a `gitdir:` file."""
    link = repo / ".git"
    return (
        link
        if link.is_dir()
        else repo / os.fsdecode(link.read_bytes()).removeprefix("gitdir:").strip()
    )


def common_dir(repo: Path) -> Path:
    """Return the git folder that all of a repository's worktrees share."""
    own = git_dir(repo)
    with suppress(FileNotFoundError):
        return (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
    return own


def main_checkout(folder: Path) -> Path:
    """Return the main checkout if `folder` is the root of a linked worktree, or else `folder`."""
    shared = common_dir(folder) if (folder / ".git").is_file() else None
    return shared.parent if shared and shared.name == ".git" else folder


def clone_of(folder: Path) -> Path:
    """Return a path that identifies a folder's clone, and is the same for all its worktrees."""
    return common_dir(repo) if (repo := find_repo(folder)) else folder


def state_dir(root: Path, repo: Path | None) -> Path:
    if repo is None:
        return config.data_dir() / "stores" / path_key(root)
    shared = common_dir(repo) / "budmem"
    return shared if root == repo else shared / "stores" / path_key(root.relative_to(repo))


def path_key(path: Path) -> str:
    import hashlib

    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def personal_root() -> Path:
    return (config.data_dir() / "personal").resolve()


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def log_date(name: str) -> str | None:
    """Return the date in a daily log's file name, or None if the name is not a daily log's."""
    try:
        return date_formats.date_in_name(name) if name.lower().endswith(".md") else None
    except InvalidInputError:
        return None


def imported_path(name: str) -> str:
    """Return the store path in which to save the entries imported from the outside file `name`.

    The name gets a prefix, so that the copy is never called CLAUDE.md, which an agent would load as
    instructions.
    """
    stem = (name.rpartition(".")[0] or name).lower().encode(errors="replace").decode()
    slug = re.sub(r"[\W_]+", "-", stem).strip("-")
    return f"{IMPORTED}{slug[-60:]}.md"


def is_imported(entry: "Entry") -> bool:
    """Whether an entry was imported from a file outside any store, such as a CLAUDE.md.

    An imported entry may since have been promoted, that is, copied to MEMORY.md. Its `log_path`
    then names the file that it was first saved in.
    """
    return (entry.log_path or entry.path).startswith(IMPORTED)


def is_store(folder: Path) -> bool:
    if any(name == config.FILE_NAME or is_curated(name) for name in names_in(folder)):
        return True
    return any(map(log_date, names_in(folder / LOGS)))


def find_store(start: Path) -> Path | None:
    """Return the root of the nearest store from `start` up to the git root, or None."""
    start = start.resolve()
    top = find_repo(start) or start
    outer = find_repo(top.parent) if os.path.isfile(top / ".git") else None
    # `top` may be a git submodule of shared rules, which a store in the outer repository lists in
    # its `include` setting. Such rules are only read, and new entries should not be saved among
    # them. So search the outer repository instead.
    if outer and _is_included(top, outer):
        return find_store(top.parent)
    for folder in (start, *start.parents):
        for candidate in (folder, folder / OLDER_HOME):
            if (
                is_store(candidate)
                and candidate.resolve().is_relative_to(top)
                and not _is_included(candidate, top)
            ):
                return candidate
        if folder == top:
            break
    return None


def store_above(root: Path) -> Path | None:
    """Return the nearest store above this store, in the same repository."""
    folder, repo = folder_of(root), find_repo(root)
    return find_store(folder.parent) if repo and repo in folder.parents else None


def _is_included(root: Path, top: Path) -> bool:
    """Whether a store in a parent folder, up to `top`, lists `root` in its `include` setting.

    That makes `root` a shared store, which budmem writes to only if --store names it.
    """
    for folder in (folder for folder in root.parents if folder.is_relative_to(top)):
        with suppress(InvalidInputError):
            names = config.load(folder).include if os.path.isfile(folder / config.FILE_NAME) else ()
            if any(root == included_root(folder, name) for name in names):
                return True
    return False


def included_root(root: Path, name: str) -> Path:
    """Resolve the path `name` from the `include` setting of the store at `root`.

    The path is relative to the store if it exists there or starts with `../`. Otherwise it is
    relative to the git root.
    """
    near = root / os.path.expanduser(name)
    is_near = os.path.lexists(near) or name.startswith("../")
    return Path(
        os.path.realpath(near if is_near else (find_repo(root) or root) / os.path.expanduser(name))
    )


def folder_of(root: Path) -> Path:
    """Return the folder that a store applies to, which is normally the store's root.

    For a store in the older location, `<folder>/.claude/skills/budmem`, return `<folder>`.
    """
    return root.parents[len(OLDER_HOME.parts) - 1] if root.match(OLDER_HOME.as_posix()) else root


def require_store(start: Path) -> Path:
    if (root := find_store(start)) is None:
        raise NoStoreError(
            "There is no memory store here. Run `budmem init`, or name one with --store."
        )
    return root


def require_named(folder: Path) -> Path:
    """Return the folder that the user named as a store, with `~` expanded.

    Raise if it does not exist, so that a mistyped path is not treated as an empty store.
    """
    if not folder.expanduser().exists():
        raise NoStoreError(f"{folder} does not exist. `budmem --store {folder} init` creates it.")
    return folder.expanduser()


def find_or_choose_store(start: Path) -> Path:
    """Return the nearest store's root, or else the folder in which to create a new store."""
    if root := find_store(start):
        return root
    root = find_repo(start.resolve()) or start
    logs = root / LOGS
    foreign = [
        name
        for name in names_in(logs)
        if not name.lower().endswith(".md") and not name.startswith(".")
    ]
    if logs.is_file() or set(foreign) - {"archive"}:
        raise NoStoreError(
            f"{logs} holds something other than notes. Name another folder with --store."
        )
    return root
