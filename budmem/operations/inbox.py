"""The inbox: offer lessons under ids that their words decide, and carry out the user's answers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from budmem.entry import AddResult, Candidate, by_prefix, derived_id, fingerprint, shorten
from budmem.errors import InvalidInputError, SecretError
from budmem.learning.learnings import is_own_taste
from budmem.operations import repeats
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store import hashlist
from budmem.store.local import inbox, journal, undo_log
from budmem.store.local.inbox import Item
from budmem.text.lines import well_formed
from budmem.text.repeats import gathered, read_note, repeat_notes
from budmem.writing import lookup
from budmem.writing.drafts import Draft, accepted

_MAX_NOTE = 2000  # characters
# How a note starts in what an agent is given.
_NOTE = re.compile(r"\[([a-z0-9-]{1,64})\] ")


class Lesson(NamedTuple):
    """A rule that an agent has worded from what people wrote, with a note for each saying."""

    draft: Draft
    evidence: list[str]


@reconciled
def waiting(corpus: Corpus) -> list[Item]:
    """Return the inbox's items, after settling any that have since been stored in another way.

    New lessons come before repeats, and within each group the most often said come first.
    """
    items = sorted(
        inbox.waiting(corpus.store), key=lambda item: (is_repeat(item), -len(item.evidence))
    )
    stored = {item.id for item in items if not is_repeat(item) and is_stored(corpus, item.text)}
    if stored:
        inbox.settle(corpus.store, stored, "saved")
    return [item for item in items if item.id not in stored]


def is_repeat(item: Item) -> bool:
    """Whether an item reports that somebody had to repeat an entry that is already stored."""
    return bool(repeat_notes(item.evidence))


def count(corpus: Corpus) -> int:
    """Return an upper bound on the number of waiting items, without reading the store's files."""
    return len(inbox.waiting(corpus.store))


def pick(items: Sequence[Item], ids: Sequence[str]) -> list[Item]:
    """Return the items with these ids, or with these unique id prefixes."""
    by_id = {item.id: item for item in items}
    picked = (
        by_prefix(by_id, each, "lesson in the inbox", "`budmem flush` lists them.") for each in ids
    )
    return [by_id[key] for key in dict.fromkeys(picked)]


def decline(corpus: Corpus, items: Sequence[Item]) -> None:
    if ids := [item.id for item in items]:
        _record_answers(corpus, corpus, ids, "declined")
        inbox.settle(corpus.store, ids, "declined")
        journal.record(corpus.store, "decline", candidates=ids[: journal.MOST_IDS])


def accept(
    source: Corpus, target: Corpus, items: Sequence[Item], *, dry_run: bool = False, **answer: Any
) -> list[AddResult]:
    """Add items from the inbox of `source` to `target`.

    An item that is refused or needs a decision stays in the inbox.
    """
    from budmem.operations.add import add_all  # a hook that only offers need not load it

    drafts = [_draft(item, answer) for item in items]
    results = add_all(target, drafts, dry_run=dry_run) if items else []
    done = [replace(each, candidate=item.id) for item, each in zip(items, results, strict=True)]
    saved = {each.candidate: each.entry.id for each in done if each.candidate and each.entry}
    if saved and not dry_run:
        _record_answers(source, target, saved, "saved")
        inbox.settle_as_saved(source.store, saved)
    return done


def accept_repeats(
    corpus: Corpus, items: Sequence[Item], others: Sequence[str] = (), *, dry_run: bool = False
) -> list[repeats.Recorded]:
    """Record the repeats that the items' evidence names, and `others`. No entry is added."""
    notes = [note for item in items for note in repeat_notes(item.evidence)]
    given = [*others, *(f"{note.repeats}@{note.day}@{note.link}" for note in notes)]
    recorded = repeats.record(corpus, given, dry_run=dry_run) if given else []
    if items and not dry_run:
        ids = [item.id for item in items]
        _record_answers(corpus, corpus, ids, "saved")
        inbox.settle(corpus.store, ids, "saved")
    return recorded


def _record_answers(
    source: Corpus, target: Corpus, ids: Iterable[str], outcome: inbox.Outcome
) -> None:
    """Record inbox answers for `undo`. `target` keeps the record, since it quotes the text."""
    root = source.store.root
    answers = [
        undo_log.RecordedChange("answer", root, key, inbox.rows_of(source.store, key), outcome)
        for key in ids
    ]
    undo_log.record(target.store, answers)


def _draft(item: Item, answer: Mapping[str, Any]) -> Draft:
    known = {"category": "preference"} if item.reason == inbox.PREFERENCE else {}
    return Draft(item.text, known | dict(item.fields), **answer)


def needs_audience(item: Item, target: Corpus) -> bool:
    """Whether an item is a preference, for which the user must say if it is the team's."""
    return item.reason == inbox.PREFERENCE and not is_repeat(item) and not target.store.personal


def needs_own_answer(item: Item, target: Corpus) -> bool:
    """Whether an item stays waiting after `--yes`, which an agent may give without asking."""
    return (
        item.reason in (inbox.UNCONFIRMED, inbox.CLIENT_NOTE)
        or is_repeat(item)
        or needs_audience(item, target)
    )


def offer(
    corpus: Corpus, candidates: Iterable[Candidate], *, dry_run: bool = False, reason: str = ""
) -> list[Item]:
    """Return the unanswered candidates of a conversation, and put new ones in the inbox.

    A dry run leaves the inbox unchanged.
    """
    items = [replace(item, reason=reason or item.reason) for item in unsettled(corpus, candidates)]
    held = {item.id: item for item in inbox.waiting(corpus.store)}
    if not dry_run:
        put(corpus, [item for item in items if item.id not in held])
    return [held.get(item.id, item) for item in items]


def hold(corpus: Corpus, lessons: Iterable[Lesson], *, dry_run: bool = False) -> list[Item]:
    """Put lessons in the inbox for the user to decide on.

    The first review comment in a lesson's evidence becomes its source. A lesson that comes again
    gains the new evidence. A declined lesson stays out, unless it is a repeat.
    """
    secrets, states = SecretFilter(corpus.store), inbox.states(corpus.store)
    known = {item.id: item for item in inbox.waiting(corpus.store)}
    held: dict[str, Item] = {}
    for draft, evidence in lessons:
        notes = [shorten(secrets.hide(note), _MAX_NOTE) for note in evidence]
        if links := [note.link for note in map(read_note, notes) if note.link]:
            draft = replace(draft, fields={**draft.fields, "source": links[0]})
        reason = (
            inbox.PREFERENCE
            if str(draft.fields.get("category")).lower() == "preference"
            else inbox.SAID
        )
        item = as_item(corpus, secrets, draft, reason)
        # A waiting item keeps its reason, which may exclude the item from a yes to all.
        earlier = known.get(item.id, item)
        item = replace(
            earlier,
            fields={**item.fields, **earlier.fields},
            evidence=gathered(earlier.evidence, notes),
        )
        if is_repeat(item) or states.get(item.id) != "declined":
            known[item.id] = held[item.id] = item
    if not dry_run:
        put(corpus, held.values(), despite=["saved", "declined"])
    return list(held.values())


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
