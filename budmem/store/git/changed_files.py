"""The blobs of the files that differ from a commit. `diffs` has their lines."""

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


def since(repo: Path, commit: str) -> list[Changed]:
    """As the files are on disk, with those that git does not track yet."""
    untracked = git.paths(repo, "ls-files", "--others", "--exclude-standard", "-z")
    return [*_differences(repo, commit), *(Changed(path, path, None, "") for path in untracked)]


def blobs_in(header: str) -> tuple[str | None, str | None]:
    """The old and the new blob of a file's header in git's raw format, as `Changed` has them."""
    old_mode, new_mode, old, new, _ = header.lstrip("\n:").split()
    held = new if new.strip("0") else ""
    return old if old_mode.startswith(REGULAR) else None, held if new_mode.startswith(REGULAR) else None


def _differences(repo: Path, against: str) -> Iterator[Changed]:
    parts = iter(git.paths(repo, "diff", "--raw", "-z", "--find-renames", "--no-abbrev", against, "--"))
    for header in parts:
        old_path, is_rename = next(parts), header.split()[-1].startswith("R")
        yield Changed(next(parts) if is_rename else old_path, old_path, *blobs_in(header))
