"""Find a project's conversations, in every client and worktree, and list the user's turns."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from budmem.agents import clients, transcripts
from budmem.agents.conversations import Conversation, Project, Rows
from budmem.agents.events import Client
from budmem.agents.messages import find_learnings
from budmem.agents.transcripts import Turn
from budmem.entry import Candidate, derived_id, fingerprint
from budmem.errors import BudmemError, GitError, InvalidInputError
from budmem.learning import batches
from budmem.store import Store
from budmem.store.git import git
from budmem.store.local.read_turns import Bookmark, Ledger, Listed

log = logging.getLogger(__name__)

# The most that one scan puts in the inbox. The turns of further candidates still come in a batch.
MOST_CANDIDATES = 1000
_TURNS_AT_ONCE = 20_000  # which bounds the memory of a scan, and how long it locks the ledger

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Found:
    """A conversation as it is now."""

    client: Client
    source: Conversation
    name: str  # stays the same when a client archives, compresses or copies the transcript
    changed: float  # in seconds
    size: int  # in bytes, or 1 for a conversation in a database

    @property
    def version(self) -> str:
        return f"{self.changed} {self.size}"

    def turns(self, offset: int, skipped: Counter[str] | None = None) -> Iterator[Turn]:
        return transcripts.read_turns(self.client, self.source, offset, skipped)

    def listed(self, turn: Turn) -> Listed:
        words = fingerprint(turn.text)
        return Listed(
            fingerprint(f"{turn.identity or (self.name, turn.place)} {words}"), words, turn.start
        )

    def resume_at(self, bookmark: Bookmark) -> int:
        """The offset from which the turns are new. It is 0 if the transcript was written anew."""
        return bookmark.resume if bookmark.mark == self.mark(bookmark.resume) else 0

    def mark(self, offset: int) -> str:
        if offset and isinstance(self.source, Path):
            return transcripts.mark(self.source, offset)
        return ""


@dataclass
class Scan:
    """What listing the new turns has found."""

    conversations: list[Found]
    read: Counter[str] = field(default_factory=Counter)  # conversations, by their client's title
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


def conversations(project: Project) -> Iterator[Found]:
    for client in map(clients.named, clients.NAMES):
        try:
            for source in client.conversations(project):
                with suppress(FileNotFoundError):  # its client has just removed it
                    yield _found(client, source)
        except (BudmemError, OSError) as error:
            log.warning("Not all conversations with %s were found. %s", client.TITLE, error)


def _found(client: Client, source: Conversation) -> Found:
    if isinstance(source, Rows):
        return Found(client, source, derived_id(client.TITLE, source.key), source.changed, 1)
    name = source.parent.name if source.stem == "events" else source.name.removesuffix(".zst")
    status = source.stat()
    return Found(
        client, source, derived_id(client.TITLE, ascii(name)), status.st_mtime, status.st_size
    )


def scan(project: Project, ledger: Ledger, progress: Progress, *, dry_run: bool = False) -> Scan:
    """List the turns that are new since the last scan.

    A dry run moves no bookmark, so that the next scan finds its candidates again.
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


def _scan_one(found: Found, bookmark: Bookmark, ledger: Ledger, result: Scan) -> Bookmark:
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
                result.candidates |= dict.fromkeys(find_learnings(turn.text))
            listed.append(found.listed(turn))
            if len(listed) == _TURNS_AT_ONCE:
                ledger.add(found.name, listed)
                listed = []
    finally:  # a compressed transcript that breaks off still gives the turns before the break
        ledger.add(found.name, listed)
    result.read[found.client.TITLE] += 1
    result.size += max(0, found.size - start)
    return Bookmark(found.version, resume, found.mark(resume), latest)
