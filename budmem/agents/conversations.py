"""Earlier conversations as agents keep them, and how to tell which belong to a project."""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, cast

from budmem.store import location

Record = dict[str, Any]
# The author and text of a transcript record, or None if the record is not a message. The author
# "hook" means that an end-of-turn hook sent the text. A later record will show the same text again,
# as if the user had typed it.
Said = tuple[Literal["user", "agent", "hook"], str] | None

_OPENING_LINES = 50
_OPENING_LINE_BYTES = 1024 * 1024


class OutOfTime(Exception):  # noqa: N818
    """A search for conversations has reached its deadline."""


class Project(NamedTuple):
    folders: tuple[Path, ...]  # the project's folder in each git worktree
    # When to stop searching for conversations, as a `time.process_time()` value. A search can be
    # slow, because some agents keep thousands of other projects' transcripts in the same folder.
    deadline: float = math.inf

    def check_time(self) -> None:
        if time.process_time() > self.deadline:
            raise OutOfTime

    def has(self, folder: object) -> bool:
        """Whether a folder, which may have been deleted since, belongs to this project."""
        self.check_time()
        if not isinstance(folder, str) or not os.path.isabs(folder) or "\0" in folder:
            return False
        real = Path(os.path.realpath(folder))
        homes = (home for home in self.folders if real.is_relative_to(home))
        return any(
            not location.find_repo(home) or location.clone_of(home) == location.clone_of(real)
            for home in homes
        )


class Rows(NamedTuple):
    """A conversation that an agent stores in a database, rather than in a JSON Lines file."""

    key: str
    changed: float  # when it last changed, as a Unix timestamp
    read: Callable[[], Iterator[Record | None]]  # yields None for a damaged record


Conversation = Path | Rows


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Open a transcript, which Codex may have compressed. Damage raises `OSError`."""
    if path.suffix != ".zst":
        with path.open("rb") as file:
            yield file
        return
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.ZstdFile(path) as unpacked:
            yield cast(BinaryIO, unpacked)
    except (zstd.ZstdError, EOFError) as error:
        raise OSError(0, "its compressed data is damaged") from error


def opening(path: Path) -> Iterator[Record]:
    """Yield a transcript's first few records. They say which folder the agent was working in."""
    with suppress(OSError), opened(path) as file:
        for line in islice(iter(lambda: file.readline(_OPENING_LINE_BYTES), b""), _OPENING_LINES):
            if record := parsed(line):
                yield record


def first_record(path: Path, kind: str) -> Record:
    return next((record for record in opening(path) if record.get("type") == kind), {})


def is_subagents(head: Record) -> bool:
    """Whether a transcript is a subagent's, judging by its first record.

    The "user" messages of such a transcript were written by the parent agent. Only Codex, Gemini
    CLI and OpenCode show this in the first record. Other agents flag each of a subagent's records.
    """
    match head:
        case {"payload": {"source": {"subagent": _}}} | {"kind": "subagent"}:
            return True
        case {"info": {"parentID": str(parent)}}:
            return bool(parent)
    return False


def parsed(line: bytes) -> Record | None:
    try:
        record = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def files(folder: Path, *patterns: str) -> list[Path]:
    return sorted(
        path for pattern in patterns for path in folder.glob(pattern) if os.path.isfile(path)
    )
