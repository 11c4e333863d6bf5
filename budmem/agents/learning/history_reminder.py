"""Tell the user when enough turns are unread for `flush --history` to be worth running."""

import time
from contextlib import suppress
from typing import NamedTuple

from budmem.agents.conversations import OutOfTime
from budmem.agents.learning import history
from budmem.errors import BudmemError
from budmem.learning import batches
from budmem.store import Store
from budmem.store.local import read_turns
from budmem.store.local.read_turns import Bookmark, Ledger

ENOUGH_TURNS = 30  # about one real turn in ten holds a lesson
# Counting stops after this much processor time, however large the transcripts are.
SECONDS_AT_START = 0.05
_SECONDS_IN_STATUS = 0.5
# The clock is read only between turns, so this bounds how much of one transcript is read.
_BYTES_A_SECOND = 200_000_000


class Unread(NamedTuple):
    turns: int
    is_exact: bool  # False if counting ran out of time

    @property
    def number(self) -> str:
        return f"{self.turns:,}" if self.is_exact else f"At least {self.turns:,}"

    @property
    def advice(self) -> str:
        if self.turns < ENOUGH_TURNS:
            return ""
        return (
            f"{self.number} of your turns with agents are unread."
            " `/budmem flush --history` finds the lessons in them."
        )


def unread(store: Store, seconds: float = _SECONDS_IN_STATUS) -> Unread:
    if store.personal:
        return Unread(0, is_exact=True)
    # `doctor` reports a ledger that is damaged.
    with suppress(BudmemError), read_turns.ledger(store, timeout=2 * seconds) as ledger:
        return _count(store, ledger, seconds)
    return Unread(0, is_exact=False)


def _count(store: Store, ledger: Ledger, seconds: float) -> Unread:
    """Count the ledger's unread turns and those typed since, without recording anything."""
    listed, bookmarks = ledger.unread_count(), ledger.bookmarks()
    project = history.project_of(store)._replace(deadline=time.process_time() + seconds)
    new: set[str] = set()
    is_exact = True
    try:
        for found in history.conversations(project):
            bookmark = bookmarks.get(found.name, Bookmark())
            if bookmark.version == found.version:
                continue
            with suppress(BudmemError, OSError):
                resume = found.resume_at(bookmark)
                tail = found.size - int(seconds * _BYTES_A_SECOND)
                is_exact = is_exact and tail <= resume
                for turn in found.turns(max(resume, tail)):
                    project.check_time()
                    key, words, _ = found.listed(turn)
                    if batches.has_prose(turn.text) and not (
                        ledger.knows(key) or ledger.times_said(words)
                    ):
                        new.add(words)
    except OutOfTime:
        is_exact = False
    return Unread(listed + len(new), is_exact)
