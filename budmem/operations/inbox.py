"""What waits in the inbox, and the user's answers to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from budmem.curate.capture import offers
from budmem.curate.drafts import Draft
from budmem.entry import AddResult, Candidate
from budmem.errors import UnknownEntryError
from budmem.operations.add import Outcome, add_all
from budmem.recall.corpus import Corpus, reconciled
from budmem.secrets.filter import SecretFilter
from budmem.store.local import inbox, journal, undo_log
from budmem.store.local.inbox import Item


@dataclass
class Heard:
    """What a reading of earlier conversations gave."""

    sayings: dict[Candidate, dict[str, str]] = field(default_factory=dict)  # each conversation, with its turn
    notes: dict[Candidate, str] = field(default_factory=dict)  # of a client's own memory, each with that reason
    bookmarks: dict[str, tuple[int, str]] = field(default_factory=dict)


@reconciled
def waiting(corpus: Corpus) -> list[Item]:
    """The inbox, less what has been stored since by another way. What was said most often comes first."""
    items = inbox.waiting(corpus.store)
    if stored := {item.id for item in items if offers.is_stored(corpus, item.text)}:
        inbox.settle(corpus.store, stored, "saved")
    return _ranked(item for item in items if item.id not in stored)


def count(corpus: Corpus) -> int:
    """At most so many wait. No file of the store is read."""
    return len(inbox.waiting(corpus.store))


def _ranked(items: Iterable[Item]) -> list[Item]:
    return sorted(items, key=lambda item: -max(1, item.conversations))


def pick(items: Sequence[Item], ids: Sequence[str]) -> list[Item]:
    """The items with these ids, or the only ones whose ids start so."""
    picked = {}
    for given in ids:
        found = [item for item in items if given.strip() and item.id.startswith(given.strip().lower())]
        if len(found) > 1:
            raise UnknownEntryError(f"{given!r} matches {len(found)} candidates. Give more of the id.")
        if not found:
            raise UnknownEntryError(f"No waiting candidate has the id {given[:70]!r}. `budmem flush` lists them.")
        picked[found[0].id] = found[0]
    return list(picked.values())


def decline(corpus: Corpus, items: Sequence[Item]) -> None:
    if ids := [item.id for item in items]:
        _record_answers(corpus, corpus, ids, "declined")
        inbox.settle(corpus.store, ids, "declined")
        journal.record(corpus.store, "decline", candidates=ids[: journal.MOST_IDS])


def accept(
    source: Corpus, target: Corpus, items: Sequence[Item], *, dry_run: bool = False, **answer: Any
) -> list[Outcome]:
    """Add items of the inbox of `source` to `target`. One that is refused or needs a decision goes on waiting."""
    done = add_all(target, [_draft(item, answer) for item in items], dry_run=dry_run) if items else []
    done = [Outcome(item.text, outcome.result, item.id) for item, outcome in zip(items, done, strict=True)]
    saved = {key: each.entry.id for _, each, key in done if key and isinstance(each, AddResult) and each.entry}
    if saved and not dry_run:
        _record_answers(source, target, saved, "saved")
        inbox.settle_as_saved(source.store, saved)
    return done


def _record_answers(source: Corpus, target: Corpus, ids: Iterable[str], outcome: inbox.Outcome) -> None:
    """The undo record holds the candidates' text, so it is that of the store which the text went to."""
    root = source.store.root
    answers = [undo_log.Change("answer", root, key, inbox.rows_of(source.store, key), outcome) for key in ids]
    undo_log.record(target.store, answers)


def _draft(item: Item, answer: Mapping[str, Any]) -> Draft:
    known = {"category": "preference"} if item.reason == inbox.PREFERENCE else {}
    return Draft(item.text, known | dict(item.fields), **answer)


def needs_audience(item: Item, target: Corpus) -> bool:
    """Whether a preference is the team's is a question that a plain yes does not answer."""
    return item.reason == inbox.PREFERENCE and not target.store.personal


def needs_own_answer(item: Item, target: Corpus) -> bool:
    """Whether a yes to all candidates, which an agent may give unasked, leaves this one waiting."""
    return item.reason == inbox.UNCONFIRMED or needs_audience(item, target)


def offer(corpus: Corpus, candidates: Iterable[Candidate], *, dry_run: bool = False) -> list[Item]:
    """The candidates from a record of a conversation that are still open. A dry run adds none to the inbox."""
    items = offers.unsettled(corpus, candidates)
    held = {item.id: item for item in inbox.waiting(corpus.store)}
    if not dry_run:
        offers.put(corpus, [item for item in items if item.id not in held])
    return [held.get(item.id, item) for item in items]


@reconciled
def offer_history(corpus: Corpus, heard: Heard, *, dry_run: bool = False) -> tuple[list[Item], int]:
    """All that waits once those candidates are in the inbox, ranked; and how many of these are new."""
    from budmem.curate.capture import repeats

    store, before = corpus.store, {item.id for item in waiting(corpus)}
    secrets, said = SecretFilter(store), inbox.sayings(store)
    ids = {each: offers.candidate_id(secrets, each.text) for each in (*heard.notes, *heard.sayings)}
    for candidate, own in heard.sayings.items():
        said[ids[candidate]] = own | said.get(ids[candidate], {})
    held = {item.id: item for item in inbox.every_wording(store)}
    reasons = {ids[candidate]: reason for candidate, reason in heard.notes.items()}
    found = offers.unsettled(corpus, (candidate for candidate in ids if ids[candidate] not in held))
    new = [
        replace(item, reason=reasons.get(item.id, item.reason)) if item.reason == inbox.SAID else item for item in found
    ]
    # An id that the user has been shown goes on standing for its group. Otherwise the commonest wording does.
    items = sorted([*held.values(), *new], key=lambda item: (item.id not in before, -len(said.get(item.id, ()))))
    leaders = inbox.leaders(store)
    if new or heard.sayings:
        places = repeats.leaders(corpus, [item.text for item in items])
        leaders = {item.id: items[at].id for item, at in zip(items, places, strict=True) if items[at] is not item}
    if not dry_run:
        offers.put(corpus, new)
        inbox.note_history(store, said, leaders, heard.bookmarks)
    ranked = _ranked(inbox.grouped([*held.values(), *new], said, leaders))
    return ranked, sum(item.id not in held for item in ranked)
