"""Change an entry, in every place that holds it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from budmem.entry import (
    BLANK,
    FIELDS,
    GENERAL,
    GUARD_FIELDS,
    LISTS,
    TITLE_WIDTH,
    Entry,
    fingerprint,
    has_own_title,
    opens,
    shorten,
)
from budmem.filenames import is_curated
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store import writer
from budmem.writing import guarding, lookup
from budmem.writing.drafts import accepted

log = logging.getLogger(__name__)

# All that a bullet holds, when its log entry has the rest.
_BULLET_FIELDS = ("title", "text", "superseded", "stale")


def current(corpus: Corpus, entry: Entry) -> Entry:
    """An entry as it is now that the lock is held. A change starts from this, so no secret in it is hidden."""
    with corpus.screening(False):
        return as_shown(corpus, entry)


def as_shown(corpus: Corpus, entry: Entry) -> Entry:
    """An entry as it is now, for an answer."""
    corpus.index.refresh()
    return lookup.get(corpus, entry.id)


def change(
    corpus: Corpus,
    entry: Entry,
    changes: Mapping[str, Any],
    *,
    by_user: bool = False,
    heirs: Sequence[Entry] = (),
) -> Entry:
    """Write fields that have passed the filter. The caller holds the lock, and gives the `current` entry.

    Only `by_user` may it weaken a guard. A guard is not weakened if one of `heirs`, other entries, holds it too.
    """
    changes = dict(changes)
    if changes.get("services") == ():
        changes["services"] = (GENERAL,)
    if "text" in changes and "title" not in changes and has_own_title(entry):
        changes["title"] = _title_for(entry, changes["text"])
    heirs = [replace(entry, **changes), *heirs]
    guarding.require_user(corpus.store, entry, heirs, by_user=by_user)
    paths = writable_paths(corpus, entry)
    for path in reversed(paths):
        shared = is_curated(path) and len(paths) > 1
        own = {
            name: value for name, value in changes.items() if not shared or name in _BULLET_FIELDS
        }
        if shared:  # a field that was typed into the bullet's comment is in the log now
            own |= {
                name: getattr(BLANK, name)
                for name in changes.keys() & FIELDS.keys() - {"id", "date", "stale"}
            }
        writer.revise(
            corpus.store,
            path,
            {entry.id: partial(_with, own, entry.text, SecretFilter(corpus.store))},
        )
    guarding.tell_of_loss(corpus.store, entry, heirs)
    return as_shown(corpus, entry)


def _with(changes: Mapping[str, Any], shown: str, secrets: SecretFilter, place: Entry) -> Entry:
    """A log may word an entry otherwise than its bullet does. What is added to the one is added to the other."""
    new = replace(place, **changes)
    if is_curated(place.path) or place.text in (shown, new.text):
        return new
    if new.text.startswith(f"{shown}\n\n"):
        addition = new.text.removeprefix(shown)
        return replace(new, text=place.text.removesuffix(addition) + addition)
    log.warning(
        "%s had a wording of its own, which is replaced too: %s",
        place.path,
        secrets.hide(place.text),
    )
    return new


def log_copies(corpus: Corpus, entry: Entry) -> list[Entry]:
    """What the daily log has of an entry that is also in MEMORY.md. A log can hold an id twice."""
    places = corpus.holder_of(entry).index.places(entry.id) if entry.log_path else ()
    return [place for place in places if place.path == entry.log_path]


def logged_wording(corpus: Corpus, entry: Entry) -> Entry | None:
    """The daily log's version of an entry, if its text differs from the one in MEMORY.md."""
    return next((copy for copy in log_copies(corpus, entry) if copy.text != entry.text), None)


def _title_for(entry: Entry, text: str) -> str:
    """A title that only opened the old text follows the new one."""
    from budmem.labels.metadata import derive_title

    if not opens(entry.title, entry.text) or opens(entry.title, text):
        return entry.title
    return title if opens(title := derive_title(text), text) else shorten(text, TITLE_WIDTH)


def writable_paths(corpus: Corpus, entry: Entry, *, always: bool = False) -> list[str]:
    """The files that hold an entry. If one cannot be written to, that is said before another is."""
    paths = list(dict.fromkeys(place.path for place in corpus.index.places(entry.id)))
    for path in paths if always or len(paths) > 1 else ():
        writer.load(corpus.store, path)
    return paths


def holds(entry: Entry, other: Entry) -> bool:
    """Whether the other's text is an entry's, or was folded into it."""
    known = {fingerprint(part) for part in (entry.text, *entry.text.split("\n\n"))}
    texts = (other.text, other.wording)
    return any(
        fingerprint(text) in known or f"\n\n{text}\n\n" in f"\n\n{entry.text}\n\n" for text in texts
    )


def united(corpus: Corpus, entry: Entry, other: Entry) -> dict[str, Any]:
    """The changes that fold `other` into `entry`: texts joined, lists united, the higher numbers."""
    guarding.refuse_to_unite(entry, other)
    fields: dict[str, Any] = {
        "text": entry.text if holds(entry, other) else f"{entry.text}\n\n{other.wording}"
    }
    for name, field in FIELDS.items():
        own, theirs = getattr(entry, name), getattr(other, name)
        if field.shape in LISTS:
            fields[name] = own + theirs
        elif field.shape in ("importance", "confidence"):
            fields[name] = max(
                (value for value in (own, theirs) if value is not None), default=None
            )
    fields["services"] = tuple(service for service in fields["services"] if service != GENERAL) or (
        GENERAL,
    )
    fields["supersedes"] = tuple(old for old in fields["supersedes"] if old != entry.id)
    changed = {name: value for name, value in fields.items() if value != getattr(entry, name)}
    if changed.keys() & GUARD_FIELDS:
        guarding.refuse_idle(corpus.store, vars(entry) | changed)
    return accepted(corpus.store, None, changed, as_typed=True)
