"""The local log of writes, captures, injections and filter actions.

Callers filter secrets out of any text that they record.
"""

import json
import os
import time
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from budmem.store.store import Store

# The log is rotated at this size, and one earlier file is kept.
MAX_BYTES = 1024 * 1024
MOST_IDS = 20  # the most ids to list in one record, since an operation may affect thousands
_CURRENT, _PREVIOUS = "log.jsonl", "log.1.jsonl"
# The keys of a log record whose values may contain text from an entry.
_TEXT_DETAILS = ("title", "text", "patterns")


def record(store: Store, kind: str, /, **details: object) -> None:
    record_in(store.state_dir, kind, **details)


def record_in(folder: Path, kind: str, /, **details: object) -> None:
    """Append a record to the log in `folder`. Write errors are ignored, so logging never fails."""
    line = json.dumps(
        {"time": datetime.now().astimezone().isoformat(timespec="seconds"), "kind": kind, **details}
    )
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / _CURRENT).open("ab") as file:
            file.write(line.encode() + b"\n")
            full = file.tell() > MAX_BYTES
        if full:
            os.replace(folder / _CURRENT, folder / _PREVIOUS)


@contextmanager
def timed(store: Store, kind: str, /, **details: object) -> Iterator[dict[str, object]]:
    """Time the `with` block and log a record for it, unless it raises.

    The block can add to the record through the dict that is yielded.
    """
    started = time.perf_counter()
    yield details
    record(store, kind, **details, ms=round(1000 * (time.perf_counter() - started)))


def drop_texts(store: Store, ids: Set[str], is_theirs: Callable[[str], bool]) -> None:
    """Erase the text of some entries from the log, keeping the records with their ids and times.

    A record loses its text if it names one of `ids`, or if `is_theirs` is true of any of its texts.
    """
    for name in (_PREVIOUS, _CURRENT):
        path = store.state_dir / name
        records = _records_in(path)
        for each in records:
            named = {each.get("id"), *each.get("ids", ())}
            if not ids.isdisjoint(named) or any(
                is_theirs(str(each.get(key, ""))) for key in _TEXT_DETAILS
            ):
                for key in _TEXT_DETAILS:
                    each.pop(key, None)
        if path.exists():
            path.write_bytes("".join(f"{json.dumps(each)}\n" for each in records).encode())


def read(store: Store) -> list[dict[str, Any]]:
    """Return all the log's records, oldest first."""
    return _records_in(store.state_dir / _PREVIOUS) + _records_in(store.state_dir / _CURRENT)


def _records_in(path: Path) -> list[dict[str, Any]]:
    records = []
    with suppress(OSError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # skip a line that a killed process left incomplete
                records.append(json.loads(line))
    return [record for record in records if isinstance(record, dict)]
