"""The files of a repository that the next commit changes, or that differ from a commit."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from budmem.store.git import git

REGULAR = "100"  # how the mode of a file starts, and not that of a link or a submodule


class Changed(NamedTuple):
    """Paths are from the git root. A blob is None where there is no regular file."""

    path: str
    old_path: str  # another, after a rename
    old_blob: str | None
    new_blob: str | None  # empty if git does not hold it yet, so that it is read from the disk


def staged(repo: Path) -> list[Changed]:
    return list(_differences(repo, "--cached"))


def since(repo: Path, commit: str) -> list[Changed]:
    """As the files are on disk, with those that git does not track yet."""
    untracked = git.paths(repo, "ls-files", "--others", "--exclude-standard", "-z")
    return [*_differences(repo, commit), *(Changed(path, path, None, "") for path in untracked)]


def _differences(repo: Path, against: str) -> Iterator[Changed]:
    parts = iter(git.paths(repo, "diff", "--raw", "-z", "--find-renames", "--no-abbrev", against, "--"))
    for header in parts:
        old_mode, new_mode, old, new, status = header.removeprefix(":").split()
        old_path = next(parts)
        yield Changed(
            next(parts) if status.startswith("R") else old_path,
            old_path,
            old if old_mode.startswith(REGULAR) else None,
            (new if new.strip("0") else "") if new_mode.startswith(REGULAR) else None,
        )
