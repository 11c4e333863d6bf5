"""Changes to files that belong to other programs. All are worked out before any is made."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from budmem.errors import StoreError
from budmem.store import disk, sparse_checkout

UNCHANGED = "Nothing was changed."


class Edit(NamedTuple):
    """A planned change to a file's text.

    `old` is None if the file does not exist yet, and `new` is None if it is to be deleted. `what`
    describes budmem's part of the file, for messages.
    """

    path: Path
    old: str | None
    new: str | None
    what: str


def confined(path: Path, repository: Path | None) -> Path:
    """Return a path with symlinks resolved, and raise `StoreError` if it is unsafe to write.

    Symlinks in a cloned repository are untrusted, so the target must be inside `repository`,
    outside .git, and have the same suffix. If `repository` is None, the links are the user's own,
    and any target is accepted.
    """
    real = Path(os.path.realpath(path))
    if repository and not (
        real.is_relative_to(repository)
        and ".git" not in (part.lower() for part in real.relative_to(repository).parts)
        and real.suffix == path.suffix
    ):
        raise StoreError(
            f"{path} leads through a link to {real}, so budmem leaves it alone.", UNCHANGED
        )
    return real


def read(path: Path) -> str | None:
    if not path.exists():
        return None
    if not path.is_file():
        raise StoreError(f"{path} is not a regular file.", UNCHANGED)
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise StoreError(f"{path} is not UTF-8. Save it as UTF-8.", UNCHANGED) from None


def apply(edits: Iterable[Edit]) -> list[Edit]:
    """Make the edits, and return those that changed a file.

    If two paths lead to the same file, only the first edit is made.
    """
    distinct: dict[Path, Edit] = {}
    for edit in edits:
        if edit.new != edit.old:
            distinct.setdefault(edit.path, edit)
    for edit in distinct.values():
        if edit.old is not None and not os.access(edit.path, os.W_OK):
            raise StoreError(f"{edit.path} is read-only.", UNCHANGED)
        if edit.old is None:
            sparse_checkout.refuse_if_hidden(edit.path)
    for edit in distinct.values():
        old = None if edit.old is None else edit.old.encode()
        if edit.new is None:
            edit.path.unlink()
        elif not disk.replace(edit.path, old, edit.new.encode(errors="backslashreplace")):
            raise StoreError(
                f"{edit.path} has just been changed by another program. Run this again."
            )
    return list(distinct.values())
