"""Gather what `flush --history` hands over: a batch of unread turns, and an agent's own notes."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice

from budmem.agents import clients
from budmem.agents.conversations import Project
from budmem.agents.learning.history import FoundConversation
from budmem.agents.transcripts import TypedTurn
from budmem.bridges import sources
from budmem.entry import Candidate, fingerprint
from budmem.errors import BudmemError
from budmem.learning import batches
from budmem.learning.batches import Batch, Quote, fitting
from budmem.learning.learnings import find_in_message
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, hashlist
from budmem.store.local.read_turns import Bookmark, Ledger, Progress

log = logging.getLogger(__name__)

# This much of the end of an agent's answer is filtered for secrets. A secret that reaches into the
# answer's last words lies whole within this many characters.
_FILTERED_END = 20_000


def next_batch(store: Store, ledger: Ledger, conversations: Sequence[FoundConversation]) -> Batch:
    """The newest conversation comes first, and its turns in order."""
    quotes, reached = fitting(_unread_quotes(store, ledger, conversations))
    left = ledger.unread_count() - sum(each.is_read for each in reached)
    return Batch(quotes, ledger.open_batch(reached), left) if quotes else Batch([], None, 0)


def _unread_quotes(
    store: Store, ledger: Ledger, conversations: Sequence[FoundConversation]
) -> Iterator[tuple[Quote, Progress]]:
    secrets, forgotten = SecretFilter(store), hashlist.read(store, hashlist.FORGOTTEN)
    for found, turn, words, parts_read in _unread_turns(ledger, conversations):
        # The filter comes first, since a cut could take away what shows a value to be a secret.
        text = batches.without_pastes(_without_forgotten(secrets.hide(turn.text), forgotten))
        before = batches.last_words(secrets.hide(turn.before[-_FILTERED_END:]))
        day = date.fromtimestamp(turn.time or found.changed).isoformat()
        group = f"Conversation {found.name} with {found.client.TITLE}, {day}"
        details = {"conversation": found.name, "client": found.client.TITLE, "day": day}
        parts, count = list(batches.parts(text)), ledger.times_said(words)
        # The last part always comes, even if a change of the filter's settings has made the parts
        # fewer.
        for number, part in islice(enumerate(parts, 1), min(parts_read, len(parts) - 1), None):
            if number == 1:
                quote = Quote(part, group, before=before, count=count, details=details)
            else:
                quote = Quote(
                    part, group, "User, continued", count=count, details={**details, "part": number}
                )
            yield quote, Progress(words, number, is_read=number == len(parts))


def _unread_turns(
    ledger: Ledger, conversations: Sequence[FoundConversation]
) -> Iterator[tuple[FoundConversation, TypedTurn, str, int]]:
    """Each text once, with its hash and the number of its parts that have been read."""
    starts, bookmarks = ledger.unread_starts(), ledger.bookmarks()
    unread = [each for each in conversations if each.name in starts]
    unread.sort(
        key=lambda each: (bookmarks.get(each.name, Bookmark()).latest, each.changed), reverse=True
    )
    given: set[str] = set()
    for found in unread:
        try:
            # Given a counter, `turns` parses the agent's lines too.
            for turn in found.turns(starts[found.name], Counter()):
                key, words, _ = found.listed(turn)
                parts_read = None if words in given else ledger.parts_read(key)
                if parts_read is not None:
                    given.add(words)
                    yield found, turn, words, parts_read
        except (BudmemError, OSError) as error:
            log.warning("%s", error)


def _without_forgotten(text: str, forgotten: set[str]) -> str:
    """What the user had budmem forget is not offered as a lesson again."""
    if forgotten:
        for said in (text, *(candidate.text for candidate in find_in_message(text))):
            if fingerprint(said) in forgotten:
                text = text.replace(said, "[forgotten]")
    return text


def agents_notes(store: Store, project: Project) -> list[Candidate]:
    """Return the notes that an agent has kept on a project in a memory of its own.

    An agent may give two projects one folder, so a note can be another project's.
    """
    found = []
    for folder in clients.memory_folders(project):
        try:
            # Private notes are read too, because the inbox stays in this clone.
            rows = sources.read_path(store, folder, include_private=True)
        except BudmemError as error:
            log.warning("%s", error)
            continue
        for row in rows:
            if row.problem:
                log.warning("%s is skipped. %s", row.place, row.problem)
            else:
                text = ": ".join(filter(None, (row.record.get("section"), row.record["text"])))
                found.append(Candidate(text, "offer"))
    return found
