"""Remove an entry: forget it, or fold it into another."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from budmem.curate import lookup
from budmem.curate.drafts import accepted
from budmem.curate.editing import change, current, logged_wording, united
from budmem.curate.promotion import promote
from budmem.entry import (
    FIELDS,
    MEM0_SOURCE,
    NOTES_SOURCE,
    Entry,
    fingerprint,
)
from budmem.errors import InvalidInputError
from budmem.markdown.log_entries import asides
from budmem.recall.corpus import Corpus, reconciled
from budmem.secrets.filter import SecretFilter
from budmem.store import hashlist, writer
from budmem.store.local import journal

log = logging.getLogger(__name__)

# These hold one value, so a merge cannot unite them.
_SINGLE_FIELDS = [name for name, field in FIELDS.items() if field.shape in ("name", "line")]
# Such a Source says that the entry's copy is another tool's, which forgetting the entry would then leave in place.
_FROM_A_BRIDGE = (NOTES_SOURCE, MEM0_SOURCE)


@reconciled
def fold(corpus: Corpus, entry_id: str, other_id: str) -> Entry:
    """Fold another entry into this one, which then stands for both."""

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
    secrets, carried, lost = SecretFilter(corpus.store), dict[str, Any](), []
    for name in _SINGLE_FIELDS:
        own, theirs = getattr(entry, name), getattr(other, name)
        if theirs and not own and not theirs.startswith(_FROM_A_BRIDGE):
            with suppress(InvalidInputError):  # typed by hand, and past the limit
                carried |= accepted(corpus.store, secrets, {name: theirs})
        if theirs and theirs != own and name not in carried:
            lost.append(f"{name.title()}: {theirs}")
    for path in paths:
        document = writer.load(corpus.store, path)
        lost += [line for span in document.spans if span.entry.id == other.id for line in asides(document, span)]
    return carried, list(map(secrets.hide, lost))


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
        writer.revise(corpus.store, path, changes)


def _removals(corpus: Corpus, places: Sequence[Entry]) -> dict[str, dict[str, Callable[[Entry], None]]]:
    """Each file's changes. If one file cannot take its own, that is said before another is written."""
    removals = defaultdict[str, dict[str, Callable[[Entry], None]]](dict)
    for place in places:
        removals[place.path][place.id] = lambda _: None
    for path, changes in removals.items():
        writer.revised(writer.load(corpus.store, path), changes)
    return dict(sorted(removals.items()))
