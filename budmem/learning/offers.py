"""Put candidates in the inbox, each under an id that its words decide."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from budmem.entry import Candidate, derived_id, fingerprint
from budmem.errors import InvalidInputError, SecretError
from budmem.learning.learnings import is_own_taste
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store import hashlist
from budmem.store.local import inbox, journal
from budmem.store.local.inbox import Item
from budmem.text.lines import well_formed
from budmem.writing import lookup
from budmem.writing.drafts import Draft, accepted

# How a note starts in what an agent is given.
_NOTE = re.compile(r"\[([a-z0-9-]{1,64})\] ")


def as_item(corpus: Corpus, secrets: SecretFilter, draft: Draft, reason: str) -> Item:
    fields = accepted(corpus.store, secrets, {"text": draft.text, **draft.fields})
    return Item(candidate_id(secrets, draft.text), fields.pop("text"), reason, fields=fields)


def candidate_id(secrets: SecretFilter, text: str) -> str:
    """Return an id that depends only on a text's words, and gives no clue to a secret in them."""
    words = secrets.hide(well_formed(text))
    return derived_id("candidate", fingerprint(words.strip().rstrip(".!")))


def put(
    corpus: Corpus, items: Iterable[Item], *, despite: Iterable[inbox.Outcome] = ()
) -> list[Item]:
    added = inbox.put(corpus.store, items, despite=tuple(despite))
    if added:
        journal.record(
            corpus.store, "offer", candidates=[item.id for item in added[: journal.MOST_IDS]]
        )
    return added


@reconciled
def unsettled(corpus: Corpus, candidates: Iterable[Candidate], *, live: bool = False) -> list[Item]:
    """Return the candidates that are neither stored nor answered, as items.

    A candidate that was saved and then removed counts only if `live`, which means that the user has
    just said it again, and it was not read from a record.
    """
    secrets, states = SecretFilter(corpus.store), inbox.states(corpus.store)
    forgotten = set() if live else hashlist.read(corpus.store, hashlist.FORGOTTEN)
    answered = ("declined",) if live else ("declined", "saved")
    saved_as = inbox.saved_as(corpus.store)
    items: dict[str, Item] = {}
    for candidate in candidates:
        key = candidate_id(secrets, candidate.text)
        # `is_stored` misses a candidate that was reworded or merged when it was saved.
        holders = lookup.with_prefix(corpus, saved_as.get(key, ""))
        if states.get(key) in answered or any(entry.state == "current" for entry in holders):
            continue
        reason = inbox.PREFERENCE if is_own_taste(candidate.text.lower()) else inbox.SAID
        # A text that could never be saved is not worth a question.
        with suppress(SecretError, InvalidInputError):
            item = as_item(corpus, secrets, Draft(candidate.text), reason)
            is_known = is_stored(corpus, item.text, or_retired=not live)
            if not is_known and fingerprint(item.text) not in forgotten:
                items.setdefault(key, replace(item, action=candidate.action))
    return list(items.values())


def is_stored(corpus: Corpus, text: str, *, or_retired: bool = False) -> bool:
    """Whether a text is a current entry already, or a copy of a note that an agent was given."""
    note = _NOTE.match(text)
    for each in corpus.stores:
        same = queries.with_text(each.index, text)
        if any(not entry.superseded and (or_retired or not entry.stale) for entry in same):
            return True
        if note and queries.with_id(each.index, note[1]):
            return True
    return False
