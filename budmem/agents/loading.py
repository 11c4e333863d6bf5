"""The terms in which a client's module says which rule files that client loads."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Loaded(NamedTuple):
    """A rule file that a client loads itself, at the start or when the agent reaches its scope."""

    pattern: str  # a name or a glob, from the folder that was asked about
    follows_imports: bool = False
    most_bytes: int | None = None  # the client drops the rest of the file


class Folder(NamedTuple):
    """A folder that may hold rule files: the client's start folder, or one above or below it."""

    path: Path
    start: Path  # where the user started the client
    top: Path  # the git root

    @property
    def is_below_start(self) -> bool:
        return self.start in self.path.parents

    @property
    def down_to_start(self) -> list[Path]:
        """The folders from the git root to the start. Empty if the start is above the git root."""
        folders = (*reversed(self.start.parents), self.start)
        return [each for each in folders if each.is_relative_to(self.top)]


def first_present(folder: Path, names: Iterable[str]) -> list[str]:
    """The first of some files that a folder has, for a client that loads only one of them."""
    return [name for name in names if os.path.isfile(folder / name)][:1]
