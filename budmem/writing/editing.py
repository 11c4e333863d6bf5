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

# The only fields that a bullet holds when its entry is also in a log.
_BULLET_FIELDS = ("title", "text", "superseded", "stale")


def current(corpus: Corpus, entry: Entry) -> Entry:
    """Read an entry again under the lock.

    Its secrets are not hidden, because a change is written back from this version.
    """
    return as_shown(corpus.unscreened, entry)


def as_shown(corpus: Corpus, entry: Entry) -> Entry:
    """Read an entry again, to show it to the caller."""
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
    """Write fields that have passed the secret filter.

    The caller holds the lock, and has read `entry` with `current`. Weakening a guard needs
    `by_user`. A guard that one of the entries in `heirs` also holds does not count as weakened.
    """
    changes = dict(changes)
    if changes.get("services") == ():
        changes["services"] = (GENERAL,)
    if "text" in changes and "title" not in changes and has_own_title(entry):
        changes["title"] = _title_for(entry, changes["text"])
    heirs = [replace(entry, **changes), *heirs]
    guarding.require_user(corpus.store, entry, heirs, by_user=by_user)
    paths = writable_paths(corpus, entry)
    secrets = SecretFilter(corpus.store)
    for path in reversed(paths):
        own = _bullet_changes(changes) if is_curated(path) and len(paths) > 1 else changes
        writer.revise(corpus.store, path, {entry.id: partial(_changed, own, entry.text, secrets)})
    guarding.tell_of_loss(corpus.store, entry, heirs)
    return as_shown(corpus, entry)


def _bullet_changes(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes for a bullet that has a log entry.

    The log takes the other fields, so any that were typed into the bullet's comment are cleared.
    """
    kept = {name: value for name, value in changes.items() if name in _BULLET_FIELDS}
    cleared = changes.keys() & FIELDS.keys() - {"id", "date", "stale"}
    return kept | {name: getattr(BLANK, name) for name in cleared}


def _changed(changes: Mapping[str, Any], shown: str, secrets: SecretFilter, place: Entry) -> Entry:
    """Apply changes to one copy of an entry.

    A log may word the entry otherwise than its bullet, whose text is `shown`. Text that is appended
    to the bullet is then appended to the log's own wording.
    """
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
    """Return the daily log's copies of an entry in MEMORY.md. A log can hold an id twice."""
    places = corpus.holder_of(entry).index.places(entry.id) if entry.log_path else ()
    return [place for place in places if place.path == entry.log_path]


def logged_wording(corpus: Corpus, entry: Entry) -> Entry | None:
    """The daily log's version of an entry, if its text differs from the one in MEMORY.md."""
    return next((copy for copy in log_copies(corpus, entry) if copy.text != entry.text), None)


def _title_for(entry: Entry, text: str) -> str:
    """Return the title for a new text. A title that was just the old text's start is redone."""
    from budmem.labels.metadata import derive_title

    if not opens(entry.title, entry.text) or opens(entry.title, text):
        return entry.title
    title = derive_title(text)
    return title if opens(title, text) else shorten(text, TITLE_WIDTH)


def writable_paths(corpus: Corpus, entry: Entry, *, always: bool = False) -> list[str]:
    """Return the files that hold an entry, and raise now if any cannot be written.

    A single file is checked only with `always`, since a failure there leaves no change half made.
    """
    paths = list(dict.fromkeys(place.path for place in corpus.index.places(entry.id)))
    if always or len(paths) > 1:
        for path in paths:
            writer.load(corpus.store, path)
    return paths


def holds(entry: Entry, other: Entry) -> bool:
    """Whether `entry` has the text of `other`, as its whole text or as merged paragraphs."""
    known = {fingerprint(part) for part in (entry.text, *entry.text.split("\n\n"))}
    texts = (other.text, other.wording)
    return any(
        fingerprint(text) in known or f"\n\n{text}\n\n" in f"\n\n{entry.text}\n\n" for text in texts
    )


def united(corpus: Corpus, entry: Entry, other: Entry) -> dict[str, Any]:
    """Return the changes that fold `other` into `entry`.

    Texts and lists are joined, and the higher of two numbers wins.
    """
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
    services = tuple(service for service in fields["services"] if service != GENERAL)
    fields["services"] = services or (GENERAL,)
    fields["supersedes"] = tuple(old for old in fields["supersedes"] if old != entry.id)
    changed = {name: value for name, value in fields.items() if value != getattr(entry, name)}
    if changed.keys() & GUARD_FIELDS:
        guarding.refuse_idle(corpus.store, vars(entry) | changed)
    return accepted(corpus.store, None, changed, as_typed=True)
