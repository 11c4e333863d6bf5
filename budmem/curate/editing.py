"""Change, fold together and forget entries, in every place that holds them."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from budmem.curate import lookup
from budmem.curate.describing.misspellings import warn_of_near_misses
from budmem.curate.drafts import accepted
from budmem.entry import (
    GENERAL,
    MEM0_SOURCE,
    NOTES_SOURCE,
    TITLE_WIDTH,
    Entry,
    fingerprint,
    has_own_title,
    is_curated,
    normalise,
    opens,
    shorten,
)
from budmem.errors import InvalidInputError
from budmem.guard.filter import Guard
from budmem.markdown.headed import asides
from budmem.recall.corpus import Corpus, rebuilding, reconciled
from budmem.store import documents, hashlist
from budmem.store.local import journal

log = logging.getLogger(__name__)

# All that a bullet holds, when its log entry has the rest.
_BULLET_FIELDS = ("title", "text", "superseded")
# These hold one value, so a merge cannot unite them.
_SINGLE_FIELDS = ("source", "kind", "scope")
# Such a Source says that the entry's copy is another tool's, which forgetting the entry would then leave in place.
_FROM_A_BRIDGE = (NOTES_SOURCE, MEM0_SOURCE)


@reconciled
def edit(
    corpus: Corpus, entry_id: str, fields: Mapping[str, Any], *, merge: str | None = None, was: str | None = None
) -> Entry:
    """Set attributes of an entry, after folding in the one that `merge` names. None unsets an attribute.

    `was` is its text from before an editor changed it in one file.
    """
    entry = lookup.get(corpus, entry_id)
    owner = lookup.owner(corpus, entry)
    changes = accepted(owner.store, Guard(owner.store), fields)
    warn_of_near_misses(owner, changes)
    if merge is not None:
        fold(corpus, entry.id, merge)
    with journal.timed(owner.store, "edit", id=entry.id, fields=sorted(changes)), owner.store.locked():
        before = current(owner, entry)
        before = replace(before, text=was or before.text)
        entry = change(owner, before, changes)
    if "text" in changes and "tags" not in changes:
        _tell_of_outdated_tags(entry, before.text)
    return entry


def _tell_of_outdated_tags(entry: Entry, old_text: str) -> None:
    """Somebody may have chosen them, so they stay. But the word may be the very thing that was to go."""
    old, new = normalise(old_text), normalise(entry.text)
    if outdated := [tag for tag in entry.tags if normalise(tag) in old and normalise(tag) not in new]:
        log.info("Its tags still have words of the old text: %s. `--tag` sets them anew.", ", ".join(outdated))


def current(corpus: Corpus, entry: Entry) -> Entry:
    """An entry as it is now that the lock is held."""
    corpus.index.refresh()
    return lookup.get(corpus, entry.id)


def change(corpus: Corpus, entry: Entry, changes: Mapping[str, Any]) -> Entry:
    """Write fields that have passed the filter. The caller holds the lock."""
    changes = dict(changes)
    if changes.get("services") == ():
        changes["services"] = (GENERAL,)
    if "text" in changes and "title" not in changes and has_own_title(entry):
        changes["title"] = _title_for(entry, changes["text"])
    paths = _writable_paths(corpus, entry)
    for path in reversed(paths):
        shared = is_curated(path) and len(paths) > 1
        own = {name: value for name, value in changes.items() if not shared or name in _BULLET_FIELDS}
        documents.revise(corpus.store, path, {entry.id: partial(_with, own, entry.text)})
    return current(corpus, entry)


def _with(changes: Mapping[str, Any], shown: str, place: Entry) -> Entry:
    """A log may word an entry otherwise than its bullet does. What is added to the one is added to the other."""
    new = replace(place, **changes)
    if is_curated(place.path) or place.text in (shown, new.text):
        return new
    if new.text.startswith(f"{shown}\n\n"):
        addition = new.text.removeprefix(shown)
        return replace(new, text=place.text.removesuffix(addition) + addition)
    log.warning("%s had a wording of its own, which is replaced too: %s", place.path, place.text)
    return new


@rebuilding
def logged_wording(corpus: Corpus, entry: Entry) -> Entry | None:
    """A promoted entry as its log has it, if the text differs there."""
    places = lookup.owner(corpus, entry).index.places(entry.id) if entry.log_path else ()
    return next((place for place in places if place.path == entry.log_path and place.text != entry.text), None)


def _title_for(entry: Entry, text: str) -> str:
    """A title that only opened the old text follows the new one."""
    from budmem.curate.describing.metadata import derive_title

    if not opens(entry.title, entry.text) or opens(entry.title, text):
        return entry.title
    return title if opens(title := derive_title(text), text) else shorten(text, TITLE_WIDTH)


def _writable_paths(corpus: Corpus, entry: Entry) -> list[str]:
    """The files that hold an entry. If one cannot be written to, that is said before another is."""
    paths = list(dict.fromkeys(place.path for place in corpus.index.places(entry.id)))
    for path in paths if len(paths) > 1 else ():
        documents.load(corpus.store, path)
    return paths


def holds(entry: Entry, other: Entry) -> bool:
    """Whether the other's text is an entry's, or was folded into it."""
    known = {fingerprint(part) for part in (entry.text, *entry.text.split("\n\n"))}
    texts = (other.text, other.wording)
    return any(fingerprint(text) in known or f"\n\n{text}\n\n" in f"\n\n{entry.text}\n\n" for text in texts)


def united(corpus: Corpus, entry: Entry, other: Entry) -> dict[str, Any]:
    """The changes that fold `other` into `entry`: texts joined, lists united, the higher numbers."""
    services = tuple(service for service in (*entry.services, *other.services) if service != GENERAL)
    confidences = [value for value in (entry.confidence, other.confidence) if value is not None]
    fields = {
        "text": entry.text if holds(entry, other) else f"{entry.text}\n\n{other.wording}",
        "services": services or (GENERAL,),
        "tags": entry.tags + other.tags,
        "links": entry.links + other.links,
        "supersedes": tuple(old for old in entry.supersedes + other.supersedes if old != entry.id),
        "importance": max(entry.importance, other.importance),
        "confidence": max(confidences, default=None),
    }
    changed = {name: value for name, value in fields.items() if value != getattr(entry, name)}
    return accepted(corpus.store, Guard(corpus.store), changed)


@reconciled
def fold(corpus: Corpus, entry_id: str, other_id: str) -> Entry:
    """Fold another entry into this one, which then stands for both."""
    from budmem.curate.promotion import promote

    entry, other = lookup.get(corpus, entry_id), lookup.get(corpus, other_id)
    if entry.id == other.id:
        raise InvalidInputError("An entry cannot be merged into itself.")
    if lookup.owner(corpus, entry) is not lookup.owner(corpus, other):
        raise InvalidInputError("A personal entry and the project's cannot be merged. Edit one and forget the other.")
    corpus = lookup.owner(corpus, entry)
    with journal.timed(corpus.store, "merge", id=entry.id, merged=other.id), corpus.store.locked():
        entry, other = current(corpus, entry), lookup.get(corpus, other.id)
        paths = _removals(corpus, corpus.index.places(other.id))
        carried, lost = _carried(corpus, entry, other, paths)
        # The other goes last: a crash before that leaves a copy too many.
        for wording in filter(None, (other, logged_wording(corpus, other))):
            entry = change(corpus, entry, united(corpus, entry, wording))
        if carried:
            entry = change(corpus, entry, carried)
        if other.promoted and not entry.promoted and not entry.superseded:
            promote(corpus, entry.id)
        _remove(corpus, [other])
        if lost:
            log.warning("%s has no room for this of %s: %s", entry.id, other.id, "; ".join(lost))
        return current(corpus, entry)


def _carried(corpus: Corpus, entry: Entry, other: Entry, paths: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
    """The single fields that `entry` gains from `other`; and what it cannot, unknown fields and comments among that."""
    guard, carried, lost = Guard(corpus.store), dict[str, Any](), []
    for name in _SINGLE_FIELDS:
        own, theirs = getattr(entry, name), getattr(other, name)
        if theirs and not own and not theirs.startswith(_FROM_A_BRIDGE):
            with suppress(InvalidInputError):  # typed by hand, and past the limit
                carried |= accepted(corpus.store, guard, {name: theirs})
        if theirs and theirs != own and name not in carried:
            lost.append(f"{name.title()}: {theirs}")
    for path in paths:
        document = documents.load(corpus.store, path)
        lost += [line for span in document.spans if span.entry.id == other.id for line in asides(document, span)]
    return carried, list(map(guard.hide, lost))


@reconciled
def forget(corpus: Corpus, entry_ids: Sequence[str]) -> list[Entry]:
    """Remove entries from their logs and from MEMORY.md, and keep imports from bringing them back."""
    entries = [lookup.get(corpus, entry_id) for entry_id in entry_ids]
    owners = [lookup.owner(corpus, entry) for entry in entries]
    for owner in dict.fromkeys(owners):
        own = [entry for entry, each in zip(entries, owners, strict=True) if each is owner]
        with journal.timed(owner.store, "forget", ids=[entry.id for entry in own]), owner.store.locked():
            owner.index.refresh()
            _remove(owner, own)
            owner.index.refresh()
        for entry in own:
            _tell_of_superseded(owner, entry)
    return entries


def _tell_of_superseded(corpus: Corpus, forgotten: Entry) -> None:
    for old_id in forgotten.supersedes:
        for old in corpus.index.select("id = ?", old_id):
            log.info("%s stays superseded. To bring it back, `budmem add` its text again: %s", old.id, old.label)


def _remove(corpus: Corpus, entries: Sequence[Entry]) -> None:
    places = [place for entry in entries for place in corpus.index.places(entry.id)]
    removals = _removals(corpus, places)
    marks = [mark for place in places for mark in (place.id, fingerprint(place.text))]
    hashlist.add(corpus.store, hashlist.FORGOTTEN, marks)
    for path, changes in removals.items():
        documents.revise(corpus.store, path, changes)


def _removals(corpus: Corpus, places: Sequence[Entry]) -> dict[str, dict[str, Callable[[Entry], None]]]:
    """Each file's changes. If one file cannot take its own, that is said before another is written."""
    removals = defaultdict[str, dict[str, Callable[[Entry], None]]](dict)
    for place in places:
        removals[place.path][place.id] = lambda _: None
    for path, changes in removals.items():
        documents.revised(documents.load(corpus.store, path), changes)
    return dict(sorted(removals.items()))
