"""The server's access to the store: looked up at each call, by one thread at a time."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from budmem.agents import clients
from budmem.agents.notices import Gatherer
from budmem.recall.corpus import Corpus, renewed
from budmem.store import location


class Access:
    def __init__(self, named: Path | None) -> None:
        project = clients.project_folder()
        self._start = Path(project or ".").absolute()
        self._in_project = bool(project) and self._start.is_dir()
        self._named = self._start / named.expanduser() if named else None
        self._lock = threading.Lock()
        self._corpus: Corpus | None = None

    @contextmanager
    def turn(self) -> Iterator[list[str]]:
        """Lock the store for one call, and gather what a command would print on stderr."""
        with self._lock, Gatherer(logging.INFO).listening("budmem") as notices:
            yield notices

    def corpus(self, *, create: bool = False) -> Corpus:
        """Return the current corpus. Call this only inside `turn`."""
        self._corpus = renewed(self._corpus, self._root(create), screens=True)
        return self._corpus

    def close(self) -> None:
        if self._corpus:
            self._corpus.close()
            self._corpus = None

    def _root(self, create: bool) -> Path:
        if self._named:
            return self._named if create else location.require_named(self._named)
        # Some clients start their servers in a folder that the user never chose, which is no place
        # for a new store.
        if create and (self._in_project or location.find_repo(self._start)):
            return location.find_or_choose_store(self._start)
        return location.require_store(self._start)
