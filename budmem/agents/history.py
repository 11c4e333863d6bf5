"""Gather the candidates in a project's earlier conversations, with every client and in every worktree."""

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
from budmem.bridges.files import sources
from budmem.entry import Candidate
from budmem.errors import BudmemError
from budmem.operations.inbox import Heard
from budmem.store import Store, location
from budmem.store.git import git
from budmem.store.local import inbox

log = logging.getLogger(__name__)

MOST_CANDIDATES = 20_000  # in one run, which bounds its memory

Progress = Callable[[int, int], None]


@dataclass
class Reading:
    heard: Heard = field(default_factory=Heard)
    read: Counter[str] = field(default_factory=Counter)  # conversations, by their client's title
    unchanged: int = 0
    size: int = 0  # in bytes
    damaged: int = 0  # lines
    too_long: int = 0
    notes: int = 0  # in a client's own memory
    is_whole: bool = True


def project_of(store: Store) -> Project:
    listed = git.answer(store.repo, "worktree", "list", "--porcelain").split("\n") if store.repo else []
    tops = [store.base, *(Path(line.removeprefix("worktree ")) for line in listed if line.startswith("worktree "))]
    return Project(tuple(dict.fromkeys((top / store.folder.relative_to(store.base)).resolve() for top in tops)))


def conversations(project: Project) -> Iterator[tuple[Client, Conversation]]:
    for client in map(clients.named, clients.NAMES):
        try:
            yield from ((client, each) for each in client.conversations(project))
        except (BudmemError, OSError) as error:
            log.warning("Not all conversations with %s were found. %s", client.TITLE, error)


def read(store: Store, progress: Progress) -> Reading:
    """What is new since the inbox last took in a reading, the latest conversation first."""
    project, bookmarks, reading = project_of(store), inbox.bookmarks(store), Reading()
    found = (_Unread.of(client, each, bookmarks) for client, each in conversations(project))
    listed = sorted(filter(None, found), key=lambda each: -each.changed)
    unread = [each for each in listed if each.size]
    reading.unchanged, total = len(listed) - len(unread), sum(each.size for each in unread)
    if unread:
        progress(0, total)
    for each in unread:
        try:
            _read(each, reading, lambda done: progress(max(1, min(total, reading.size + done)), total))
        except (BudmemError, OSError) as error:
            log.warning("%s", error)
        reading.size += each.size
        if not reading.is_whole:
            break
    _read_notes(store, project, reading)
    return reading


@dataclass(frozen=True)
class _Unread:
    client: Client
    conversation: Conversation
    key: str
    changed: float
    start: int
    size: int

    @classmethod
    def of(cls, client: Client, each: Conversation, bookmarks: dict[str, tuple[int, str]]) -> "_Unread | None":
        # A client may move a transcript to its archive, and copy one to a worktree's folder.
        key = location.path_key(Path(client.TITLE, each.key if isinstance(each, Rows) else _name(each)))
        offset, mark = bookmarks.get(key, (0, ""))
        if isinstance(each, Rows):
            return cls(client, each, key, each.changed, 0, int(mark != str(each.changed)))
        with suppress(OSError):  # its client has just removed it
            status, start = each.stat(), offset if mark == transcripts.mark(each, offset) else 0
            return cls(client, each, key, status.st_mtime, start, max(0, status.st_size - start))
        return None


def _name(path: Path) -> str:
    return f"{path.parent.name}/{path.name}" if path.stem == "events" else path.name


def _read(unread: _Unread, reading: Reading, progress: Callable[[int], None]) -> None:
    client, each, skipped, offset = unread.client, unread.conversation, Counter[str](), unread.start
    if isinstance(each, Rows):
        turns = transcripts.turns_of(client, each.read(), skipped)
    else:
        turns = transcripts.audited_turns(client, each, unread.start, skipped)
    for turn in turns:
        _hear(reading.heard, unread.key, turn)
        progress((offset := turn.offset) - unread.start)
        if offset and len(reading.heard.sayings) >= MOST_CANDIDATES:
            reading.is_whole = False
            break
    mark = str(each.changed) if isinstance(each, Rows) else transcripts.mark(each, offset)
    reading.heard.bookmarks[unread.key] = offset, mark
    reading.read[client.TITLE] += 1
    reading.damaged += skipped["damaged"]
    reading.too_long += skipped["too long"]


def _hear(heard: Heard, conversation: str, turn: Turn) -> None:
    for candidate in find_learnings(turn.text):
        heard.sayings.setdefault(candidate, {}).setdefault(conversation, turn.identity or conversation)


def _read_notes(store: Store, project: Project, reading: Reading) -> None:
    for title, folder in clients.memory_folders(project):
        try:
            rows = sources.read_path(store, folder, include_private=True)  # the inbox stays in this clone
        except BudmemError as error:
            log.warning("%s", error)
            continue
        for row in rows:
            if row.problem:
                log.warning("%s is skipped. %s", row.place, row.problem)
            else:
                text = ": ".join(filter(None, (row.record.get("section"), row.record["text"])))
                reading.heard.notes[Candidate(text, "offer")] = f"in {title}'s memory"
                reading.notes += 1
