"""Earlier conversations as clients keep them, and how one is known to be a project's."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from budmem.store import location

Record = dict[str, Any]

_OPENING_LINES = 50
_OPENING_LINE_BYTES = 1024 * 1024


class Project(NamedTuple):
    folders: tuple[Path, ...]  # one in each worktree

    def has(self, folder: object) -> bool:
        """Whether an agent that worked in a folder, which may be gone by now, worked on this project."""
        if not isinstance(folder, str) or not os.path.isabs(folder) or "\0" in folder:
            return False
        real = Path(os.path.realpath(folder))
        homes = (home for home in self.folders if real.is_relative_to(home))
        return any(not location.find_repo(home) or location.clone_of(home) == location.clone_of(real) for home in homes)


class Rows(NamedTuple):
    """A conversation in a database, where the others are files of JSON Lines."""

    key: str
    changed: float  # in seconds
    read: Callable[[], Iterator[Record | None]]  # None for a damaged one


Conversation = Path | Rows


def opening(path: Path) -> Iterator[Record]:
    """The first records of a transcript, which say where it was held."""
    with suppress(OSError), path.open("rb") as file:
        for line in islice(iter(lambda: file.readline(_OPENING_LINE_BYTES), b""), _OPENING_LINES):
            if record := parsed(line):
                yield record


def first_record(path: Path, kind: str) -> Record:
    return next((record for record in opening(path) if record.get("type") == kind), {})


def parsed(line: bytes) -> Record | None:
    try:
        record = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def files(folder: Path, *patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern) if os.path.isfile(path))
