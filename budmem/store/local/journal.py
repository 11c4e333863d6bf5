"""The local log of writes, captures, injections and filter actions. Callers filter any text that they put in it."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from budmem.store.store import Store

# The log is this file and the one before it, so it never passes twice this size by more than a record.
MAX_BYTES = 1024 * 1024
MOST_IDS = 20  # for a record of a step that may take in thousands
_CURRENT, _PREVIOUS = "log.jsonl", "log.1.jsonl"


def record(store: Store, kind: str, /, **details: object) -> None:
    record_in(store.state_dir, kind, **details)


def record_in(folder: Path, kind: str, /, **details: object) -> None:
    """Append a record. A log that cannot be written stops nothing."""
    line = json.dumps({"time": datetime.now().astimezone().isoformat(timespec="seconds"), "kind": kind, **details})
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / _CURRENT).open("ab") as file:
            file.write(line.encode() + b"\n")
            full = file.tell() > MAX_BYTES
        if full:
            os.replace(folder / _CURRENT, folder / _PREVIOUS)


@contextmanager
def timed(store: Store, kind: str, /, **details: object) -> Iterator[dict[str, object]]:
    """Record a step with its duration, unless it fails. The step may add details."""
    started = time.perf_counter()
    yield details
    record(store, kind, **details, ms=round(1000 * (time.perf_counter() - started)))


def read(store: Store) -> list[dict[str, Any]]:
    """The records, oldest first."""
    records = []
    for name in (_PREVIOUS, _CURRENT):
        with suppress(OSError):
            for line in (store.state_dir / name).read_bytes().splitlines():
                with suppress(ValueError):  # a line that a kill cut short
                    records.append(json.loads(line))
    return [record for record in records if isinstance(record, dict)]
