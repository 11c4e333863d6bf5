"""Edit an entry, or fold another into it."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from budmem.entry import (
    FIELDS,
    GUARD_FIELDS,
    MEM0_SOURCE,
    NOTES_SOURCE,
    Entry,
    heading_of,
    normalise,
)
from budmem.errors import InvalidInputError, StoreError, UnknownEntryError, blaming
from budmem.markdown.log_entries import asides
from budmem.operations.guard_reach import tell_reach
from budmem.operations.show import get
from budmem.recall.corpus import Corpus, reconciled
from budmem.secrets.edits import refuse_to_reveal, with_secrets
from budmem.secrets.filter import SecretFilter
from budmem.store import writer
from budmem.store.local import journal, undo_log
from budmem.writing import annotating, guarding, life_cycle, lookup, promoting
from budmem.writing.drafts import accepted, warn_of_missing_files, warn_of_near_misses
from budmem.writing.editing import as_shown, change, logged_wording

log = logging.getLogger(__name__)

# These hold one value, so a merge cannot unite them.
_SINGLE_FIELDS = [name for name, field in FIELDS.items() if field.shape in ("name", "line")]
# Such a Source says that the entry's copy is another tool's, which forgetting the entry would then leave in place.
_FROM_A_BRIDGE = (NOTES_SOURCE, MEM0_SOURCE)


@reconciled
def edit(
    corpus: Corpus,
    entry_id: str,
    fields: Mapping[str, Any],
    *,
    merge: str | None = None,
    was: str | None = None,
    seen: Entry | None = None,
    filters: bool = True,
) -> Entry:
    """Set attributes of an entry, after folding in the one that `merge` names. None unsets an attribute.

    Only the user's commands edit, so it may weaken a guard, and says so. `was` is its text from before an editor
    changed it in one file. With `seen`, the entry as the user saw it, no attribute is set that somebody else has
    changed since. `filters` is off for values that come from the entry itself.
    """
    entry = lookup.get(corpus, entry_id)
    is_rule = entry.is_rule
    if is_rule:
        annotating.refuse_other_fields(entry, [*fields, "merge"] if merge else fields)
    owner = lookup.owner_of_cues(corpus, entry)
    changes = _as_typed(owner, entry, fields) if filters else accepted(owner.store, None, fields)
    warn_of_near_misses(owner, changes)
    if merge is not None:
        entry = fold(corpus, entry.id, merge)
    with (
        journal.timed(owner.store, "edit", id=entry.id, fields=sorted(changes)),
        owner.store.locked(),
    ):
        shown = as_shown(owner, entry)
        if seen and any(getattr(shown, name) != getattr(seen, name) for name in changes):
            raise StoreError(f"{entry.id} has just been changed in {shown.path}. Look at it again.")
        before = promoting.tied(owner, entry)
        if guarded := any(map(changes.get, GUARD_FIELDS)):
            guarding.refuse_idle(owner.store, vars(before) | changes)
        elif (
            before.forbid_in
            and changes.keys() & GUARD_FIELDS
            and not guarding.is_limited(replace(before, **changes))
        ):
            changes["forbid_in"] = ()
        if is_rule:
            (entry,) = annotating.annotate(corpus, {before: changes}, by_user=True)
        elif was is None:
            entry = life_cycle.edit(corpus, before, changes)
        else:  # the editor has made the change already, in one of the copies
            entry = change(owner, replace(before, text=was), changes, by_user=True)
    if guarded:
        tell_reach(corpus.store, [entry])
    if was is not None and entry.state != "current":
        log.info(
            "%s is %s, so agents do not get it until `budmem restore %s`.",
            entry.id,
            entry.state,
            entry.id,
        )
    if "text" in changes and "tags" not in changes:
        _tell_of_outdated_tags(entry, was or before.text)
    if changes.get("links"):
        warn_of_missing_files(corpus.store, entry)
    return entry


def _as_typed(corpus: Corpus, shown: Entry, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields as they may be written, with the secrets that the user saw hidden as the file has them."""
    secrets = SecretFilter(corpus.store)
    with corpus.screening(False):
        typed = lookup.get(corpus, shown.id)
    changes: dict[str, Any] = {}
    for name, value in fields.items():
        old, old_shown = getattr(typed, name), getattr(shown, name)
        if old == old_shown or not value:
            # The title can be what makes the text a secret.
            label = (
                {"title": fields.get("title") or heading_of(shown) or None}
                if name == "text"
                else {}
            )
            changes[name] = accepted(corpus.store, secrets, {name: value, **label})[name]
        elif isinstance(old, tuple):
            changes[name] = _items_as_typed(
                corpus, name, old, [value] if isinstance(value, str) else value
            )
        elif value != old_shown:
            edited = accepted(corpus.store, secrets, {name: value})[name]
            lead = f"{typed.title}: " if name == "text" and heading_of(typed) else ""
            with blaming(name):
                changes[name] = with_secrets(secrets, old, old_shown, edited, lead=lead)
    if "title" in changes and heading_of(typed):
        with blaming("title"):
            refuse_to_reveal(secrets, typed.wording, replace(typed, **changes).wording)
    return changes


def _items_as_typed(
    corpus: Corpus, name: str, old: Sequence[str], given: Sequence[str]
) -> tuple[str, ...]:
    """A list of which each item that is given as it was shown stays as it was typed."""
    secrets = SecretFilter(corpus.store)
    hidden = {item: secrets.hide(item) for item in old if secrets.find(item)}
    kept = [item for item, shown in hidden.items() if shown in given]
    others = [item for item in given if item not in hidden.values()]
    return (*accepted(corpus.store, secrets, {name: others})[name], *kept)


def _tell_of_outdated_tags(entry: Entry, old_text: str) -> None:
    """Somebody may have chosen them, so they stay. But the word may be the very thing that was to go."""
    old, new = normalise(old_text), normalise(entry.text)
    if outdated := [
        tag for tag in entry.tags if normalise(tag) in old and normalise(tag) not in new
    ]:
        log.info(
            "Its tags still have words of the old text: %s. Edit the tags to drop them.",
            ", ".join(outdated),
        )


@reconciled
def fold(corpus: Corpus, entry_id: str, other_id: str) -> Entry:
    """Fold another entry into this one, which then stands for both."""

    entry, other = lookup.get(corpus, entry_id), lookup.get(corpus, other_id)
    if entry.id == other.id:
        raise InvalidInputError("An entry cannot be merged into itself.")
    if lookup.owner(corpus, entry) is not lookup.owner(corpus, other):
        raise InvalidInputError(
            "Entries of two stores cannot be merged. Edit one and forget the other."
        )
    owner = lookup.owner(corpus, entry)
    with journal.timed(owner.store, "merge", id=entry.id, merged=other.id), owner.store.locked():
        with corpus.screening(False):
            is_one_entry = promoting.other_copy(owner, entry) == lookup.get(owner, other.id)
            entry = promoting.tied(owner, entry)
            if not is_one_entry:
                _fold(corpus, entry, promoting.tied(owner, other))
        return as_shown(owner, entry)


def _fold(corpus: Corpus, entry: Entry, other: Entry) -> None:
    owner = lookup.owner(corpus, entry)
    life_cycle.check_fold(corpus, entry, other)
    paths = life_cycle.removals(owner, [other])
    carried, lost = _carried(owner, entry, other, paths)
    # The other goes last: a crash before that leaves a copy too many.
    for wording in filter(None, (other, logged_wording(owner, other))):
        entry = life_cycle.merge(corpus, entry, wording, by_user=True)
    if carried:
        entry = change(owner, entry, carried)
    life_cycle.take_place(owner, other, entry)
    life_cycle.remove(owner, [other], heir=entry)
    if lost:
        log.warning("%s has no room for this of %s: %s", entry.id, other.id, "; ".join(lost))


def _carried(
    corpus: Corpus, entry: Entry, other: Entry, paths: Iterable[str]
) -> tuple[dict[str, Any], list[str]]:
    """The single fields that `entry` gains from `other`; and what it cannot, unknown fields and comments among that."""
    secrets, carried, lost = SecretFilter(corpus.store), dict[str, Any](), []
    for name in _SINGLE_FIELDS:
        own, theirs = getattr(entry, name), getattr(other, name)
        if theirs and not own and not theirs.startswith(_FROM_A_BRIDGE):
            with suppress(InvalidInputError):  # typed by hand, and past the limit
                carried |= accepted(corpus.store, None, {name: theirs})
        if theirs and theirs != own and name not in carried:
            lost.append(f"{name.title()}: {theirs}")
    for path in paths:
        document = writer.load(corpus.store, path)
        lost += [
            line
            for span in document.spans
            if span.entry.id == other.id
            for line in asides(document, span)
        ]
    return carried, list(map(secrets.hide, lost))


def edit_by_hand(
    corpus: Corpus, entry_id: str, open_at: Callable[[Path, int], None]
) -> Entry | None:
    """Have a person change an entry, given its file and line. None if they removed it."""
    with corpus.screening(False):
        edited = _edit_by_hand(corpus, entry_id, open_at)
    return edited and get(corpus, edited.id)


def _edit_by_hand(
    corpus: Corpus, entry_id: str, open_at: Callable[[Path, int], None]
) -> Entry | None:
    entry = get(corpus, entry_id)
    if entry.is_rule:
        raise InvalidInputError(
            f"{entry.id} is in {entry.path}:{entry.line}, which budmem never writes to. Edit that file by hand,"
            " or give the rule cues and guards with options such as --when."
        )
    entry = edit(corpus, entry_id, {})  # writes its id, by which it is found again
    store = lookup.owner(corpus, entry).store
    with undo_log.by_hand(store, entry.path):
        open_at(store.resolve(entry.path), entry.line)
    try:
        edited = get(corpus, entry.id)
    except UnknownEntryError:
        guarding.tell_of_loss(store, entry, [])
        return None
    guarding.tell_of_loss(store, entry, [edited])
    if (edited.title, edited.text) == (entry.title, entry.text):
        return edited
    # The new wording passes the secret filter, and reaches the log of a promoted entry.
    return edit(corpus, edited.id, {"text": edited.text, "title": edited.title}, was=entry.text)
