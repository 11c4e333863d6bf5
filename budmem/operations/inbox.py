"""Put proposed lessons in the inbox, and save or decline them as the user decides.

An item's id is a hash of its text, so a lesson that is proposed again gets the same id.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from budmem.entry import AddResult, Candidate, by_prefix, derived_id, fingerprint, shorten
from budmem.errors import InvalidInputError, SecretError
from budmem.learning.lesson_phrases import is_own_taste
from budmem.operations import repeats
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store import hashlist
from budmem.store.local import activity_log, inbox, undo_log
from budmem.store.local.inbox import Item
from budmem.text.lines import well_formed
from budmem.text.repeats import gathered, read_note, repeat_notes
from budmem.writing import lookup
from budmem.writing.drafts import Draft, accepted

_MAX_NOTE = 2000  # the most characters kept of each note of evidence for a lesson
# Matches the `[id] ` prefix that an entry has when it is sent to an agent.
_NOTE = re.compile(r"\[([a-z0-9-]{1,64})\] ")


class Lesson(NamedTuple):
    """A rule that an agent has drafted from what people wrote.

    `evidence` has a note for each time that somebody said it.
    """

    draft: Draft
    evidence: list[str]


@reconciled
def waiting(corpus: Corpus) -> list[Item]:
    """Return the inbox items that still need the user's decision.

    If an item's text has meanwhile been saved another way, mark the item as saved and leave it out.

    New lessons come first. Then come repeats, which report that somebody had to tell an agent again
    what a stored entry says. Within each group, the items with the most evidence come first.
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
    """Count the inbox items, without reading the store's files.

    The count may be too high, since it includes items whose text was meanwhile saved another way.
    """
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
        activity_log.record(corpus.store, "decline", candidates=ids[: activity_log.MOST_IDS])


def accept(
    source: Corpus, target: Corpus, items: Sequence[Item], *, dry_run: bool = False, **answer: Any
) -> list[AddResult]:
    """Save items from the inbox of `source` as entries in `target`, and return a result for each.

    An item stays in the inbox if it is refused, or if it matches an entry and the user must decide
    what to do. `answer` passes that decision on, as `force`, `merge` or `supersedes`.
    """
    # Imported late, so that a hook that only puts items in the inbox does not load it.
    from budmem.operations.add import add_all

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
    """Record repeats: times when somebody had to tell an agent what a stored entry already says.

    Each repeat is recorded on that entry, and no entry is added. The repeats have two sources. One
    is the evidence of the inbox `items`, and those items are then marked as saved. The other is
    `others`, whose strings have the form `ID`, `ID@DAY` or `ID@DAY@LINK`.
    """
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
    """Record in the undo log that the user is saving or declining these proposed lessons.

    The lessons wait in the inbox of `source`, and `target` is the store that they are saved to. The
    record quotes their texts, so it goes in the undo log of `target`. A text that is saved to the
    personal store then leaves no copy in the project's undo log.
    """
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
    """Return whether the user must be asked "Is this for the team, or only for you?".

    That is asked about a newly proposed preference, unless `target` is already the personal store.
    """
    return item.reason == inbox.PREFERENCE and not is_repeat(item) and not target.store.personal


def needs_own_answer(item: Item, target: Corpus) -> bool:
    """Return whether the user must be asked about an inbox item even under `budmem flush --yes`.

    `--yes` is not enough for such an item, since an agent may pass it without asking the user.
    """
    return (
        item.reason in (inbox.UNCONFIRMED, inbox.CLIENT_NOTE)
        or is_repeat(item)
        or needs_audience(item, target)
    )


def offer(
    corpus: Corpus, candidates: Iterable[Candidate], *, dry_run: bool = False, reason: str = ""
) -> list[Item]:
    """Put lessons found in a conversation in the inbox, where they wait for the user's decision.

    A lesson is skipped if it is already an entry, or if the user has saved or declined it before.
    Return the items for the rest, including any that were in the inbox already. A dry run leaves
    the inbox unchanged.
    """
    items = [replace(item, reason=reason or item.reason) for item in unsettled(corpus, candidates)]
    held = {item.id: item for item in inbox.waiting(corpus.store)}
    if not dry_run:
        put(corpus, [item for item in items if item.id not in held])
    return [held.get(item.id, item) for item in items]


def hold(corpus: Corpus, lessons: Iterable[Lesson], *, dry_run: bool = False) -> list[Item]:
    """Put lessons in the inbox, where they wait for the user's decision, and return their items.

    If a lesson's evidence links to review comments, the first link becomes its `source` field. If a
    lesson is in the inbox already, the new evidence is added to it.

    A lesson that the user has declined before is skipped, unless it is a repeat. A repeat reports
    that somebody had to tell an agent again what a stored entry already says.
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
        # If the item is in the inbox already, keep its earlier `reason`, which says why it was not
        # saved at once. `budmem flush --yes` does not accept items with certain reasons, such as
        # "may have come from a hook". If that reason were overwritten, `--yes` could save the item
        # without the user being asked.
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
    """Return an inbox id for a text: a hash of its normalised words.

    Secrets are redacted before hashing, so that the id reveals nothing about them.
    """
    words = secrets.hide(well_formed(text))
    return derived_id("candidate", fingerprint(words.strip().rstrip(".!")))


def put(
    corpus: Corpus, items: Iterable[Item], *, despite: Iterable[inbox.Outcome] = ()
) -> list[Item]:
    added = inbox.put(corpus.store, items, despite=tuple(despite))
    if added:
        activity_log.record(
            corpus.store, "offer", candidates=[item.id for item in added[: activity_log.MOST_IDS]]
        )
    return added


@reconciled
def unsettled(corpus: Corpus, candidates: Iterable[Candidate], *, live: bool = False) -> list[Item]:
    """Return an inbox item for each proposed lesson that the user still has to save or decline.

    A lesson is skipped if it is already an entry, or if the user has saved or declined it before.

    `live` is true if the lessons come from a prompt that the user has just typed, rather than from
    an old conversation. A lesson that was saved before is then proposed again, if its entry has
    since been retired or removed.
    """
    secrets, states = SecretFilter(corpus.store), inbox.states(corpus.store)
    forgotten = set() if live else hashlist.read(corpus.store, hashlist.FORGOTTEN)
    answered = ("declined",) if live else ("declined", "saved")
    saved_as = inbox.saved_as(corpus.store)
    items: dict[str, Item] = {}
    for candidate in candidates:
        key = candidate_id(secrets, candidate.text)
        # Look up the entry that the candidate was saved as. `is_stored` compares texts, so it
        # misses a candidate that was reworded or merged when it was saved.
        holders = lookup.with_prefix(corpus, saved_as.get(key, ""))
        if states.get(key) in answered or any(entry.state == "current" for entry in holders):
            continue
        reason = inbox.PREFERENCE if is_own_taste(candidate.text.lower()) else inbox.SAID
        # Skip a text that is invalid or is refused for a secret, since the user could not save it.
        with suppress(SecretError, InvalidInputError):
            item = as_item(corpus, secrets, Draft(candidate.text), reason)
            is_known = is_stored(corpus, item.text, or_retired=not live)
            if not is_known and fingerprint(item.text) not in forgotten:
                items.setdefault(key, replace(item, action=candidate.action))
    return list(items.values())


def is_stored(corpus: Corpus, text: str, *, or_retired: bool = False) -> bool:
    """Return whether some store has a current entry with this text.

    With `or_retired`, a retired entry counts too. Agents are sent entries as `[k3f6a2xq] Use uv`.
    So a text that starts with a stored entry's id in brackets is a copy of that entry, and counts.
    """
    note = _NOTE.match(text)
    for each in corpus.stores:
        same = queries.with_text(each.index, text)
        if any(not entry.superseded and (or_retired or not entry.stale) for entry in same):
            return True
        if note and queries.with_id(each.index, note[1]):
            return True
    return False
