"""Detect files that git tracks but has not checked out.

A new file at such a path would erase the tracked content at the next commit.
"""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from budmem import config
from budmem.config import CURATED
from budmem.errors import GitError, StoreError
from budmem.store import disk, location


def refuse_if_hidden(file: Path) -> None:
    """Raise if git tracks `file` but has not checked it out. Call this before creating a file."""
    if (repo := location.find_repo(file.parent)) is None:
        return
    path = file.relative_to(repo).as_posix()
    # Ask git about the file's whole folder, because the answer is cached. Importing a thousand logs
    # into one folder then starts git only once.
    if path in _hidden(repo, path.rpartition("/")[0] or path):
        raise StoreError(
            f"{path} is in git but not checked out, so a new one would replace it. "
            f"{_remedy(repo, path)} first."
        )


def warnings(root: Path, repo: Path | None) -> list[str]:
    """Return a warning if a sparse checkout leaves out some of a store's files, or else [].

    Git is not run unless the checkout is sparse.
    """
    if repo is None or not _is_sparse(repo):
        return []
    own = (
        (root / name).relative_to(repo).as_posix()
        for name in (location.LOGS, CURATED, config.FILE_NAME)
    )
    if not (hidden := _hidden(repo, *own)):
        return []
    path = min(hidden, key=lambda path: (path.count("/"), "/." in path, path))
    others = f" and {len(hidden) - 1:,} more" if len(hidden) > 1 else ""
    return [f"A sparse checkout hides part of the store: {path}{others}. {_remedy(repo, path)}."]


def _is_sparse(repo: Path) -> bool:
    with suppress(OSError):
        return (location.git_dir(repo) / "info" / "sparse-checkout").exists()
    return False


def _remedy(repo: Path, path: str) -> str:
    import shlex  # imported here to keep hooks fast: they all load this module, and rarely get here

    if _is_sparse(repo):
        command = f"git sparse-checkout add {shlex.quote(path.rpartition('/')[0] or f'/{path}')}"
    else:
        quoted = shlex.quote(path)
        command = f"git update-index --no-skip-worktree -- {quoted} && git restore -- {quoted}"
    return f"Run `{command}` at the top of the repository"


def _hidden(repo: Path, *paths: str) -> list[str]:
    # A hidden file is one that git tracks but has not checked out. If budmem created a file at that
    # path, the next commit would overwrite the tracked content. An error here suggests that git or
    # its index is missing. No commit can be made then, so report no hidden files.
    with suppress(OSError, GitError):
        skipped = _skipped(repo, paths, disk.stamp((location.git_dir(repo) / "index").stat()))
        return [path for path in skipped if not os.path.lexists(repo / path)]
    return []


@lru_cache(maxsize=16)
def _skipped(repo: Path, paths: tuple[str, ...], index_stamp: str) -> list[str]:
    # Imported here because it is slow to import, and every hook loads this module.
    from budmem.store.git import git

    return git.skipped(repo, *paths)
