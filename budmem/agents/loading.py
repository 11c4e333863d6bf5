"""The terms in which a client's module says which rule files that client loads."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Loaded(NamedTuple):
    """A rule file that a client loads by itself, either at the start or when the agent first works on its files."""

    pattern: str  # a name or a glob, from the folder that was asked about
    follows_imports: bool = False
    most_bytes: int | None = None  # the client drops the rest of the file


class Folder(NamedTuple):
    """A folder that may hold rule files. It is the one where the client was started, or lies above or below that."""

    path: Path
    start: Path  # where the user started the client
    top: Path  # the git root

    @property
    def is_below_start(self) -> bool:
        return self.start in self.path.parents

    @property
    def down_to_start(self) -> list[Path]:
        """The folders from the git root to the start. None, if the client was started above the repository."""
        return [
            each
            for each in (*reversed(self.start.parents), self.start)
            if each.is_relative_to(self.top)
        ]


def first_present(folder: Path, names: Iterable[str]) -> list[str]:
    """The first of some files that a folder has, for a client that loads only one of them."""
    return [name for name in names if os.path.isfile(folder / name)][:1]
