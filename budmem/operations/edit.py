"""Edit an entry, or merge another entry into it."""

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
from budmem.markdown.annotations import ADDED_FIELDS
from budmem.markdown.log_entries import asides
from budmem.operations.guard_reach import tell_reach
from budmem.operations.show import get
from budmem.recall.corpus import Corpus, reconciled
from budmem.secrets.filter import SecretFilter, refuse_to_reveal, with_secrets
from budmem.store import writer
from budmem.store.local import undo_log
from budmem.writing import editing, guard_safety, life_cycle, lookup
from budmem.writing.drafts import accepted, warn_of_missing_files, warn_of_near_misses

log = logging.getLogger(__name__)

# The fields that hold a single value and not a list. When two entries are merged, only one entry's
# value can be kept.
_SINGLE_FIELDS = [name for name, field in FIELDS.items() if field.shape in ("name", "line")]
# An entry whose Source field starts with one of these prefixes was imported from git notes or Mem0,
# where another tool wrote it. After `budmem forget`, a sync does not delete such an entry's copy
# there. So when entry A is merged into entry B, B must not take such a Source from A. Otherwise
# forgetting B would leave B's copy behind, although budmem wrote that copy.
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
) -> Entry:
    """Set fields of an entry, and return the edited entry. A value of None unsets its field.

    An edit that weakens a guard is allowed, and logs a warning. That is safe because only the
    user's commands call this function.

    `merge` is the id of another entry to merge into this entry first.

    `was` is the entry's old text. Pass it if the user has already changed the text in an editor.

    `seen` is the entry as the user last saw it. If somebody has changed any of `fields` since then,
    the edit is refused.
    """
    entry = lookup.get(corpus, entry_id)
    if entry.is_rule and (merge or fields.keys() - set(ADDED_FIELDS)):
        raise InvalidInputError(
            f"{entry.id} is in {entry.path}, which budmem never writes to. Edit that file by hand."
            " Only cues and guards can be given to its rules."
        )
    owner = lookup.owner_of_cues(corpus, entry)
    changes = _as_typed(owner, entry, fields)
    warn_of_near_misses(owner, changes)
    if merge is not None:
        entry = fold(corpus, entry.id, merge)
    with (
        editing.journaled(corpus, "edit", [entry], fields=sorted(changes)),
        editing.locked(corpus, [entry]) as (before,),
    ):
        if seen:
            _refuse_if_changed(lookup.get(owner, before.id), seen, changes)
        guarded = any(map(changes.get, GUARD_FIELDS))
        if guarded:
            guard_safety.refuse_idle(owner.store, vars(before) | changes)
        elif (
            before.forbid_in
            and changes.keys() & GUARD_FIELDS
            and not guard_safety.is_limited(replace(before, **changes))
        ):
            changes["forbid_in"] = ()
        # `before` was read after the user saved the file in a text editor, so it already has the
        # new text. Put the old text back in `before`, so that the edit is seen as a change.
        if was is not None:
            before = replace(before, text=was)
        elif changes.get("text", before.text) != before.text:
            (before,) = life_cycle.made_current(corpus, [before], by_user=True)
        life_cycle.check_cues_and_guards(corpus, before, changes)
        entry = editing.change(corpus, before, changes, by_user=True)
    if guarded:
        tell_reach(corpus.store, [entry])
    if was is not None and entry.state != "current":
        log.info(
            "%s is %s, so agents do not get it until `budmem restore %s`.",
            entry.id,
            entry.state,
            entry.id,
        )
    _warn_after_edit(corpus, entry, changes, before.text)
    return entry


def _refuse_if_changed(now: Entry, seen: Entry, fields: Iterable[str]) -> None:
    if any(getattr(now, name) != getattr(seen, name) for name in fields):
        raise StoreError(f"{now.id} has just been changed in {now.path}. Look at it again.")


def _as_typed(corpus: Corpus, shown: Entry, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Validate and filter the edited fields, and return the values to write.

    `shown` is the entry as the user saw it, with its secrets redacted. Where an edited value still
    has a redaction, the stored secret is put back in its place.
    """
    secrets = SecretFilter(corpus.store)
    typed = lookup.get(corpus.unscreened, shown.id)
    changes: dict[str, Any] = {}
    for name, value in fields.items():
        old, old_shown = getattr(typed, name), getattr(shown, name)
        if old == old_shown or not value:
            # Give the secret filter the title along with the text. The title may be the only sign
            # that the text is a secret, as with the title "Password".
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
    """Validate the new items of a list field, redact their secrets, and return the items to write.

    The user saw the `old` items with their secrets redacted. If `given` still has such a redacted
    item unchanged, the stored original is written instead, so that its secret is not lost.
    """
    secrets = SecretFilter(corpus.store)
    hidden = {item: secrets.hide(item) for item in old if secrets.find(item)}
    kept = [item for item, shown in hidden.items() if shown in given]
    others = [item for item in given if item not in hidden.values()]
    return (*accepted(corpus.store, secrets, {name: others})[name], *kept)


def _warn_after_edit(
    corpus: Corpus, entry: Entry, changes: Mapping[str, Any], old_text: str
) -> None:
    """Tell the user about leftover tags, and about links to missing files.

    A tag is left over if it is a word of the old text, but not of the new text. The user may have
    made the edit to get rid of that very word. The tag is still not removed, since somebody may
    have chosen it on purpose.
    """
    if "text" in changes and "tags" not in changes:
        old, new = normalise(old_text), normalise(entry.text)
        tags = [tag for tag in entry.tags if normalise(tag) in old and normalise(tag) not in new]
        if tags:
            log.info(
                "Its tags still have words of the old text: %s. Edit the tags to drop them.",
                ", ".join(tags),
            )
    if changes.get("links"):
        warn_of_missing_files(corpus.store, entry)


@reconciled
def fold(corpus: Corpus, entry_id: str, other_id: str) -> Entry:
    """Merge the entry `other_id` into `entry_id`, delete `other_id`, and return the result."""
    entry, other = lookup.get(corpus, entry_id), lookup.get(corpus, other_id)
    if entry.id == other.id:
        raise InvalidInputError("An entry cannot be merged into itself.")
    owner = lookup.owner(corpus, entry)
    if owner is not lookup.owner(corpus, other):
        raise InvalidInputError(
            "Entries of two stores cannot be merged. Edit one and forget the other."
        )
    with editing.journaled(corpus, "merge", [entry], merged=other.id), owner.store.locked():
        owner.index.refresh()
        copy = editing.other_copy(owner, entry)
        entry = editing.tied(owner, entry)
        if not copy or copy.id != other.id:
            _fold(corpus.unscreened, entry, editing.tied(owner, other))
        return editing.as_shown(corpus, [entry])[0]


def _fold(corpus: Corpus, entry: Entry, other: Entry) -> None:
    """Move the texts and fields of `other` into `entry`, and delete `other`."""
    owner = lookup.owner(corpus, entry)
    life_cycle.check_fold(corpus, entry, other)
    paths = life_cycle.removals(owner, [other])
    carried, lost = _carried(owner, entry, other, paths)
    # Copy everything into `entry` before removing `other`. A crash in between then leaves a
    # duplicate, and loses nothing.
    for wording in filter(None, (other, editing.logged_wording(owner, other))):
        entry = life_cycle.merge(corpus, entry, wording, by_user=True)
    if carried:
        entry = editing.change(owner, entry, carried)
    life_cycle.take_place(owner, other, entry)
    life_cycle.remove(owner, [other], heir=entry)
    if lost:
        log.warning("%s has no room for this of %s: %s", entry.id, other.id, "; ".join(lost))


def _carried(
    corpus: Corpus, entry: Entry, other: Entry, paths: Iterable[str]
) -> tuple[dict[str, Any], list[str]]:
    """Work out what is kept and what is lost when `other` is merged into `entry`.

    Return two things. The first has the single-value fields, such as Source, that `entry` lacks and
    takes from `other`. The second lists the lines of `other` that will be lost. Those are its
    remaining single-value fields, any fields that budmem does not know, and its comments.
    """
    secrets, carried, lost = SecretFilter(corpus.store), dict[str, Any](), []
    for name in _SINGLE_FIELDS:
        own, theirs = getattr(entry, name), getattr(other, name)
        if theirs and not own and not theirs.startswith(_FROM_A_BRIDGE):
            # A value written by hand may exceed the length limit. It is then reported as lost.
            with suppress(InvalidInputError):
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
    """Let the user edit an entry in its file, and return it, or None if the user deleted it.

    `open_at(path, line)` must open a text editor and return when the user has finished.
    """
    edited = _edit_by_hand(corpus.unscreened, entry_id, open_at)
    return edited and get(corpus, edited.id)


def _edit_by_hand(
    corpus: Corpus, entry_id: str, open_at: Callable[[Path, int], None]
) -> Entry | None:
    entry = get(corpus, entry_id)
    if entry.is_rule:
        raise InvalidInputError(
            f"{entry.id} is in {entry.path}:{entry.line}, which budmem never writes to. Edit that"
            " file by hand, or give the rule cues and guards with options such as --when."
        )
    # If the file has no id for the entry, its id is derived from its text. The user's edit would
    # then change the id, and the entry could not be found afterwards. So first write the id into
    # the file, which `edit` does even when it is given no fields.
    entry = edit(corpus, entry_id, {})
    store = lookup.owner(corpus, entry).store
    with undo_log.by_hand(store, entry.path):
        open_at(store.resolve(entry.path), entry.line)
    try:
        edited = get(corpus, entry.id)
    except UnknownEntryError:
        guard_safety.tell_of_loss(store, entry, [])
        return None
    guard_safety.tell_of_loss(store, entry, [edited])
    if (edited.title, edited.text) == (entry.title, entry.text):
        return edited
    # Save the new wording through `edit`, which runs the secret filter. If the entry is in both
    # MEMORY.md and a daily log, `edit` also updates the log's copy.
    return edit(corpus, edited.id, {"text": edited.text, "title": edited.title}, was=entry.text)
