"""Run `review` in a child process.

In the server itself, a review would block the page for seconds, and its memory would not be freed.
"""

import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from budmem.errors import BudmemError
from budmem.findings import Finding
from budmem.operations import review_actions
from budmem.operations.review import review_with_gaps, state_of
from budmem.recall.corpus import Corpus, opened

# A review that finished this recently is shown once even if files have changed since. Otherwise
# constant edits would keep restarting it, and no result would ever be shown.
_JUST_NOW = 2.0  # seconds


class Surveyed(NamedTuple):
    cases: list[Finding]
    unchecked: list[str]  # what could not be done, and why
    failed: bool = False


class BackgroundReview:
    """Caches the review findings of the given kinds, and reruns when the store or code changes."""

    def __init__(self, background: Executor, kinds: Sequence[str]) -> None:
        self._background, self._kinds = background, kinds
        self.found: Surveyed | None = None  # the latest result, which may be out of date
        self.job: Future[tuple[Surveyed, float]] | None = None
        self._state: object = None
        self._stopped = False
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def count(self) -> int | None:
        return None if self.found is None or self.found.failed else len(self.found.cases)

    def current(self, corpus: Corpus) -> Surveyed | None:
        """Return the findings if they are up to date, or None while a review is running.

        If they are out of date, start a new review in the background.
        """
        if self.job:
            if not self.job.done():
                return None
            (self.found, finished), self.job = self.job.result(), None
            if time.monotonic() - finished < _JUST_NOW:
                return self.found
        state = state_of(corpus, self._kinds)
        if state == self._state:
            return self.found
        self._state, self.job = state, self._background.submit(self._run, corpus.store.root)
        return None

    def forget(self) -> None:
        self._state = None

    @contextmanager
    def answering(self, corpus: Corpus, case: Finding) -> Iterator[None]:
        """Remove the finding `case` from the cache after the `with` block has resolved it.

        Resolving it changes the store, which would normally start a new review. To avoid that, a
        cache that was up to date before the block is marked as up to date again.
        """
        was_current = state_of(corpus, self._kinds) == self._state
        yield
        assert self.found
        others = [each for each in self.found.cases if each.id != case.id]
        self.found = self.found._replace(cases=review_actions.still_open(corpus, others))
        if was_current and not self.job:
            self._state = state_of(corpus, self._kinds)

    def stop(self) -> None:
        self._stopped = True
        if self._process:
            self._process.kill()

    def _run(self, root: Path) -> tuple[Surveyed, float]:
        # -P keeps the working directory off sys.path. It is an untrusted clone, whose files must
        # not be imported.
        command = [
            sys.executable,
            "-P",
            "-c",
            f"from {__name__} import report; report()",
            str(root),
            *self._kinds,
        ]
        found = Surveyed(
            [], ["The review failed. Run `budmem review` at a terminal to see why."], failed=True
        )
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            self._process = subprocess.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL)
            if self._stopped:
                self._process.kill()
            found = pickle.loads(self._process.communicate()[0])
        return found, time.monotonic()


def report() -> None:
    """Run the review in the child process, and write the pickled result to standard output."""
    root, *kinds = sys.argv[1:]
    try:
        with opened(Path(root), screens=True) as corpus:
            found = Surveyed(*review_with_gaps(corpus, kinds))
    except BudmemError as error:
        found = Surveyed([], [str(error)], failed=True)
    pickle.dump(found, sys.stdout.buffer)
