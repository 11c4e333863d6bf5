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
from budmem.bridges import import_sources
from budmem.entry import Candidate, fingerprint
from budmem.errors import BudmemError
from budmem.learning import batches
from budmem.learning.batches import Batch, Quote, fitting
from budmem.learning.lesson_phrases import find_in_message
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, hashlist
from budmem.store.local.read_turns import Bookmark, Ledger, Progress

log = logging.getLogger(__name__)

# How many characters at the end of an agent's answer go through the secret filter. Only the
# answer's last few words are quoted, but the filter needs this much context to see the whole of a
# secret that overlaps them.
_FILTERED_END = 20_000


def next_batch(store: Store, ledger: Ledger, conversations: Sequence[FoundConversation]) -> Batch:
    """Return the next batch of the user's unread turns, for an agent to search for lessons.

    The newest conversation comes first, and within a conversation the oldest turn comes first.
    """
    quotes, reached = fitting(_unread_quotes(store, ledger, conversations))
    left = ledger.unread_count() - sum(each.is_read for each in reached)
    return Batch(quotes, ledger.open_batch(reached), left) if quotes else Batch([], None, 0)


def _unread_quotes(
    store: Store, ledger: Ledger, conversations: Sequence[FoundConversation]
) -> Iterator[tuple[Quote, Progress]]:
    secrets, forgotten = SecretFilter(store), hashlist.read(store, hashlist.FORGOTTEN)
    for found, turn, words, parts_read in _unread_turns(ledger, conversations):
        # Hide secrets before shortening the text, since shortening could remove the context by
        # which the filter recognises a secret.
        text = batches.without_pastes(_without_forgotten(secrets.hide(turn.text), forgotten))
        before = batches.last_words(secrets.hide(turn.before[-_FILTERED_END:]))
        day = date.fromtimestamp(turn.time or found.changed).isoformat()
        group = f"Conversation {found.name} with {found.client.TITLE}, {day}"
        details = {"conversation": found.name, "client": found.client.TITLE, "day": day}
        parts, count = list(batches.parts(text)), ledger.times_said(words)
        # Skip the parts of a long turn that were already read. But always yield the last part,
        # because only that part marks the turn as read. This matters if the secret filter's
        # settings have changed, since the turn may now split into fewer parts than were read.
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
    """Yield the user's turns that no agent has searched for lessons yet, newest conversation first.

    A turn is skipped if one with the same text was already yielded. Each tuple has the
    conversation, the turn, the hash of its text, and the number of its parts that were already
    read. A long turn is split into parts, and an agent may have read only the first few.
    """
    starts, bookmarks = ledger.unread_starts(), ledger.bookmarks()
    unread = [each for each in conversations if each.name in starts]
    unread.sort(
        key=lambda each: (bookmarks.get(each.name, Bookmark()).latest, each.changed), reverse=True
    )
    given: set[str] = set()
    for found in unread:
        try:
            # Passing a counter makes `turns` parse every line, including the agent's, so that each
            # turn comes with the agent's answer before it.
            for turn in found.turns(starts[found.name], Counter()):
                key, words, _ = found.listed(turn)
                parts_read = None if words in given else ledger.parts_read(key)
                if parts_read is not None:
                    given.add(words)
                    yield found, turn, words, parts_read
        except (BudmemError, OSError) as error:
            log.warning("%s", error)


def _without_forgotten(text: str, forgotten: set[str]) -> str:
    """Replace whatever the user deleted with `budmem forget` by "[forgotten]" in a turn's text.

    This keeps it from being proposed as a lesson again. `forgotten` has the deleted texts' hashes.
    """
    if forgotten:
        for said in (text, *(candidate.text for candidate in find_in_message(text))):
            if fingerprint(said) in forgotten:
                text = text.replace(said, "[forgotten]")
    return text


def agents_notes(store: Store, project: Project) -> list[Candidate]:
    """Return the notes in an agent's built-in memory for a project, to propose as entries.

    An agent may use the same memory folder for two projects, so a note can belong to the other
    project. Each note is therefore only offered for the user's approval, never saved directly.
    """
    found = []
    for folder in clients.memory_folders(project):
        try:
            # Read notes that git ignores too. That is safe, because they only go to the inbox (the
            # list of proposed entries), and the inbox is never committed.
            rows = import_sources.read_path(store, folder, include_private=True)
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
