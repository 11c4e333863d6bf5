"""Find a project's conversations, with every agent and in every worktree, and track their turns."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from budmem.agents import clients, transcripts
from budmem.agents.conversations import Conversation, OutOfTime, Project, Rows
from budmem.agents.events import Client
from budmem.agents.transcripts import TypedTurn
from budmem.entry import Candidate, derived_id, fingerprint
from budmem.errors import BudmemError, GitError, InvalidInputError
from budmem.learning import batches
from budmem.learning.lesson_phrases import find_in_message
from budmem.store import Store
from budmem.store.git import git
from budmem.store.local import read_turns
from budmem.store.local.read_turns import Bookmark, Ledger, Listed

log = logging.getLogger(__name__)

# The most possible lessons that one scan of past conversations queues for the user to review.
# Lessons past this limit are not lost: an agent is later given the same turns to read, and can find
# the lessons there.
MOST_CANDIDATES = 1000
# A scan writes turns to the database in groups of this size, which bounds its memory use and how
# long it locks the database.
_TURNS_AT_ONCE = 20_000

# Suggest `flush --history` once this many turns are unread. About one real turn in ten holds a
# lesson.
ENOUGH_TURNS = 30
# Limits, in seconds of CPU time, on counting the user's past turns that have not yet been searched
# for lessons. `SECONDS_AT_START` applies when a session starts, and `_SECONDS_IN_STATUS` in a
# status report. Both are fixed, however large the transcripts are.
SECONDS_AT_START = 0.05
_SECONDS_IN_STATUS = 0.5
# Counting a transcript's unread turns has a time limit, but the clock is checked only between
# turns. One long stretch without a turn could overrun the limit. So the count also reads at most
# this many bytes of a transcript for each second of the limit.
_BYTES_A_SECOND = 200_000_000


class FoundConversation(NamedTuple):
    """A past conversation with an agent, with its current size and modification time."""

    client: Client
    source: Conversation
    name: str  # stays the same when an agent archives, compresses or copies the transcript
    changed: float  # when it last changed, as a Unix timestamp
    size: int  # in bytes, or 1 for a conversation in a database

    @property
    def version(self) -> str:
        return f"{self.changed} {self.size}"

    def turns(self, offset: int, skipped: Counter[str] | None = None) -> Iterator[TypedTurn]:
        return transcripts.read_turns(self.client, self.source, offset, skipped)

    def listed(self, turn: TypedTurn) -> Listed:
        words = fingerprint(turn.text)
        return Listed(
            fingerprint(f"{turn.identity or (self.name, turn.place)} {words}"), words, turn.start
        )

    def resume_at(self, bookmark: Bookmark) -> int:
        """Return the offset at which to resume reading, or 0 if the transcript was rewritten.

        A rewrite is detected by a checksum of the bytes just before the bookmark.
        """
        return bookmark.resume if bookmark.mark == self.mark(bookmark.resume) else 0

    def mark(self, offset: int) -> str:
        if offset and isinstance(self.source, Path):
            return transcripts.mark(self.source, offset)
        return ""


@dataclass
class Scan:
    """The totals and candidate lessons from one scan of conversations for new turns."""

    conversations: list[FoundConversation]
    read: Counter[str] = field(default_factory=Counter)  # conversations read, for each agent
    size: int = 0  # in bytes
    skipped: Counter[str] = field(default_factory=Counter)  # lines that are "damaged" or "too long"
    candidates: dict[Candidate, None] = field(default_factory=dict)


def project_of(store: Store) -> Project:
    tops = [store.base]
    if store.repo:
        with suppress(GitError):
            tops += git.worktrees(store.repo)
    inside = store.folder.relative_to(store.base)
    return Project(tuple(dict.fromkeys((top / inside).resolve() for top in tops)))


def conversations(project: Project) -> Iterator[FoundConversation]:
    for client in map(clients.named, clients.NAMES):
        try:
            for source in client.conversations(project):
                # The agent may have deleted the transcript since it was listed.
                with suppress(FileNotFoundError):
                    yield _found(client, source)
        except (BudmemError, OSError) as error:
            log.warning("Not all conversations with %s were found. %s", client.TITLE, error)


def _found(client: Client, source: Conversation) -> FoundConversation:
    if isinstance(source, Rows):
        return FoundConversation(
            client, source, derived_id(client.TITLE, source.key), source.changed, 1
        )
    name = source.parent.name if source.stem == "events" else source.name.removesuffix(".zst")
    status = source.stat()
    return FoundConversation(
        client, source, derived_id(client.TITLE, ascii(name)), status.st_mtime, status.st_size
    )


def scan(
    project: Project, ledger: Ledger, progress: Callable[[int, int], None], *, dry_run: bool = False
) -> Scan:
    """Record in `ledger` the user's turns that are new since the last scan, and return totals.

    A dry run does not save how far each transcript was read, so the next scan reads the same turns
    and finds their candidate lessons again.
    """
    by_age = sorted(conversations(project), key=lambda each: each.changed)
    latest_copies = {each.name: each for each in by_age}
    result, bookmarks = Scan(list(reversed(latest_copies.values()))), ledger.bookmarks()
    for name in ledger.unread_starts().keys() - latest_copies.keys():
        ledger.start_over(name)
    changed = [
        each
        for each in result.conversations
        if each.version != bookmarks.get(each.name, Bookmark()).version
    ]
    total, done = sum(each.size for each in changed), 0
    for each in changed:
        progress(done, total)
        try:
            bookmark = _scan_one(each, bookmarks.get(each.name, Bookmark()), ledger, result)
        except (InvalidInputError, OSError) as error:
            log.warning("%s", error)
        else:
            ledger.move_bookmark(
                each.name, Bookmark(latest=bookmark.latest) if dry_run else bookmark
            )
        done += each.size
    ledger.drop_lost()
    if changed:
        progress(total, total)
    return result


def _scan_one(
    found: FoundConversation, bookmark: Bookmark, ledger: Ledger, result: Scan
) -> Bookmark:
    start = resume = found.resume_at(bookmark)
    if not start:
        ledger.start_over(found.name)
    latest = bookmark.latest
    listed: list[Listed] = []
    try:
        for turn in found.turns(start, result.skipped):
            resume = turn.start
            if not batches.has_prose(turn.text):
                continue
            latest = turn.time or found.changed
            if len(result.candidates) < MOST_CANDIDATES:
                result.candidates |= dict.fromkeys(find_in_message(turn.text))
            listed.append(found.listed(turn))
            if len(listed) == _TURNS_AT_ONCE:
                ledger.add(found.name, listed)
                listed = []
    finally:  # even if a compressed transcript is truncated, record the turns read before the error
        ledger.add(found.name, listed)
    result.read[found.client.TITLE] += 1
    result.size += max(0, found.size - start)
    return Bookmark(found.version, resume, found.mark(resume), latest)


class Unread(NamedTuple):
    """A count of the user's past turns that no agent has yet searched for lessons."""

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
    # If the database of read turns cannot be used, return an inexact 0 without a warning. `budmem
    # doctor` reports a damaged database.
    with suppress(BudmemError), read_turns.ledger(store, timeout=2 * seconds) as ledger:
        return _count(store, ledger, seconds)
    return Unread(0, is_exact=False)


def _count(store: Store, ledger: Ledger, seconds: float) -> Unread:
    """Count the user's turns that no agent has yet searched for lessons. Write nothing.

    `ledger` lists such turns up to the last scan of the transcripts. Newer turns are counted from
    the transcripts themselves. Counting stops after `seconds` of CPU time, and the result is then
    marked as inexact.
    """
    listed, bookmarks = ledger.unread_count(), ledger.bookmarks()
    project = project_of(store)._replace(deadline=time.process_time() + seconds)
    new: set[str] = set()
    is_exact = True
    try:
        for found in conversations(project):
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
