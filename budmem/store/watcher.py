"""Wait for a store's files to change."""

import os
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from budmem.errors import StoreError
from budmem.store import rule_files
from budmem.store.location import LOGS
from budmem.store.snapshot import LISTS
from budmem.store.store import WORK_DIR, Store

# A save or a checkout is a burst of events. A burst ends after a quiet moment, or at a time limit.
_QUIET_SECONDS = 0.2
_LONGEST_SECONDS = 3.0
_ENDINGS = (".md", ".mdc", ".cursorrules", *(path.rpartition("/")[2] for path in LISTS), LOGS)
# Opening a file is an event too, and every check would set off the next.
_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]


class _ChangeHandler(events.FileSystemEventHandler):
    def __init__(self) -> None:
        self.changed = threading.Event()
        self.folders_changed = True

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        names = [
            os.path.basename(os.fsdecode(path)).lower()
            for path in (event.src_path, event.dest_path)
        ]
        if event.is_directory and WORK_DIR not in names:
            self.folders_changed = True
            self.changed.set()
        elif any(name.endswith(_ENDINGS) for name in names):
            self.changed.set()

    def wait(self) -> None:
        while not self.changed.wait(1):  # on Windows, Ctrl-C does not end a wait
            pass
        deadline = time.monotonic() + _LONGEST_SECONDS
        self.changed.clear()
        while self.changed.wait(_QUIET_SECONDS) and time.monotonic() < deadline:
            self.changed.clear()


def saves(store: Store) -> Generator[None, None, None]:
    """Yield once watching has begun, and then after each burst of changes."""
    observer, handler = Observer(), _ChangeHandler()
    observer.start()
    try:
        while True:
            if handler.folders_changed:
                handler.folders_changed = False
                _watch(observer, handler, store)
            yield
            handler.wait()
    finally:
        observer.stop()
        observer.join()


def _watch(observer: BaseObserver, handler: _ChangeHandler, store: Store) -> None:
    """Watch anew: a checkout removes and makes folders, and a watch ends with its folder."""
    observer.unschedule_all()
    for folder, recursive in _folders(store).items():
        try:
            observer.schedule(handler, str(folder), recursive=recursive, event_filter=_WRITES)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise StoreError(
                f"{folder} cannot be watched: {error.strerror}. Other commands need no watch."
            ) from None


def _folders(store: Store) -> dict[Path, bool]:
    """Return the folders to watch, each with whether to watch it recursively.

    Only folders of memory or rules are watched recursively, since their parents may be vast.
    """
    holding = [store.root / LOGS, *(store.base / name for name in rule_files.FOLDERS)]
    folders = {
        above: False
        for folder in holding
        for above in folder.parents
        if above.is_relative_to(store.base)
    }
    real = {}
    for folder, recursive in (dict(sorted(folders.items())) | dict.fromkeys(holding, True)).items():
        with suppress(StoreError):
            if (found := store.resolve(str(folder), within=store.base)).is_dir():
                real[found] = recursive
    return real
