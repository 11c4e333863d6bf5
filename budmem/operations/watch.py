"""Wait for a store's files to change, and each time update the index and check them."""

import logging
import os
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from budmem.errors import StoreError
from budmem.file_checks.damage import Checker
from budmem.findings import Finding
from budmem.recall.corpus import Corpus, reconciled
from budmem.store import rule_files, snapshot
from budmem.store.location import LOGS
from budmem.store.snapshot import LISTS
from budmem.store.store import WORK_DIR, Store

log = logging.getLogger(__name__)


# A save or a checkout causes a burst of file events, which is handled once: when no event has come
# for `_QUIET_SECONDS`, or after `_LONGEST_SECONDS` at most.
_QUIET_SECONDS = 0.2
_LONGEST_SECONDS = 3.0
_ENDINGS = (".md", ".mdc", ".cursorrules", *(path.rpartition("/")[2] for path in LISTS), LOGS)
# Subscribe to writes only. Opening a file is an event too, so otherwise each check, by reading the
# files, would trigger another.
_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]


@dataclass(frozen=True)
class Round:
    changed: list[str]  # the paths that changed since the last report; empty in the first report
    entries: int
    findings: list[Finding]


def watch(corpus: Corpus, report: Callable[[Round], None]) -> None:
    """Check the store and call `report` now and after each file change, until interrupted."""
    checker = Checker(corpus.store)
    known: dict[str, str] | None = None
    with closing(saves(corpus.store)) as bursts:
        for _ in bursts:
            files = snapshot.on_disk(corpus.store, rules=True)
            texts = {**files.memory, **files.rules, **files.lists, **files.unreadable}
            if texts == known:
                continue
            changed = (
                [] if known is None else sorted({path for path, _ in texts.items() ^ known.items()})
            )
            try:
                report(Round(changed, _reindex(corpus), checker.check(files)))
                _embed(corpus)
                known = texts
            except StoreError as error:
                log.warning("%s", error)


@reconciled
def _reindex(corpus: Corpus) -> int:
    return corpus.index.count(instructions=False)


@reconciled
def _embed(corpus: Corpus) -> None:
    if corpus.meaning:
        corpus.meaning.complete()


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
        # Wait a second at a time, because on Windows Ctrl-C cannot interrupt a wait.
        while not self.changed.wait(1):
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
    """Replace all of the observer's watches with new ones on the store's folders.

    A watch ends when its folder is deleted, and a git checkout may delete and recreate folders.
    """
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

    Folders that hold logs or rule files are watched recursively. Their parents are not, since they
    may be very large.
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
