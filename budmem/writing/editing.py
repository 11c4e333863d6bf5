"""Change entries in every file that holds them, with one write to each file.

A promoted entry is stored twice: as a bullet in MEMORY.md, and in its daily log. People and other
tools promote by copying the text and marking the log entry `[PROMOTED]`. The index treats such a
pair as two entries, until `tied` gives both the same id.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from budmem.config import is_curated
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
from budmem.markdown.parse import parse
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.index.reconcile import memories_of
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, writer
from budmem.store.local import activity_log
from budmem.writing import annotating, guard_safety, lookup
from budmem.writing.drafts import accepted

log = logging.getLogger(__name__)

# A promoted entry is both a bullet in MEMORY.md and an entry in a daily log. The bullet stores only
# these fields, and the log entry stores the rest.
_BULLET_FIELDS = ("title", "text", "superseded", "stale")


@contextmanager
def locked(corpus: Corpus, entries: Iterable[Entry], *, tie: bool = True) -> Iterator[list[Entry]]:
    """Lock the stores that hold `entries`, and yield the entries freshly read under the lock.

    Their secrets are not redacted, because the caller will write these versions back to the files.

    If somebody copied a log entry to MEMORY.md by hand, the two copies have different ids. With
    `tie`, both copies are first given the same id.
    """
    pairs = [(lookup.owner_of_cues(corpus, entry), entry) for entry in entries]
    with ExitStack() as locks:
        for owner in sorted({owner for owner, _ in pairs}, key=lambda each: each.store.root):
            locks.enter_context(owner.store.locked())
            owner.index.refresh()
        # `tied` may write an id into a file, which can shift the line numbers of other entries. So
        # make all the `tied` calls first, and read the entries afterwards.
        renamed = {entry: tied(owner, entry) for owner, entry in dict.fromkeys(pairs) if tie}
        yield [as_typed(owner, renamed.get(entry, entry)) for owner, entry in pairs]


@contextmanager
def journaled(
    corpus: Corpus, kind: str, entries: Sequence[Entry], **details: Any
) -> Iterator[None]:
    """Log the `with` block once for each entry, in the activity log of that entry's store.

    Nothing is logged if the block raises.
    """
    with ExitStack() as records:
        for entry in reversed(entries):
            store = lookup.owner_of_cues(corpus, entry).store
            records.enter_context(activity_log.timed(store, kind, id=entry.id, **details))
        yield


def as_typed(corpus: Corpus, entry: Entry) -> Entry:
    """Read an entry from the index again, as its file has it, without redacting secrets."""
    return lookup.get(corpus.unscreened, entry.id)


def as_shown(corpus: Corpus, entries: Iterable[Entry]) -> list[Entry]:
    """Read entries from their files again after a write, to show them to the caller."""
    pairs = [(corpus.holder_of(entry), entry) for entry in entries]
    for holder in {holder for holder, _ in pairs}:
        holder.index.refresh()
    return [_reread(holder, entry) for holder, entry in pairs]


def _reread(holder: Corpus, entry: Entry) -> Entry:
    # If the entry is a rule in a file such as CLAUDE.md, find it by its line number, because its id
    # may have changed. budmem keeps the fields that were added to a rule, such as guards, in a
    # separate entry. If the write removed that separate entry, the rule's id can change.
    rules = queries.at_line(holder.index, entry.path, entry.line) if entry.is_rule else []
    return (
        max(rules, key=lambda rule: rule.id == entry.id) if rules else lookup.get(holder, entry.id)
    )


def check_writable(corpus: Corpus, entries: Collection[Entry]) -> None:
    """Raise if any file that holds these entries cannot be written.

    Call this before the first write, so that a change to several files is not left half done.
    """
    annotating.refuse_private(corpus, [entry for entry in entries if entry.is_rule])
    for store, path in dict.fromkeys(file for entry in entries for file in _files(corpus, entry)):
        writer.load(store, path)


def _files(corpus: Corpus, entry: Entry) -> list[tuple[Store, str]]:
    """Return the store and the path of each file that holds an entry."""
    holder = corpus.holder_of(entry)
    return [(holder.store, place.path) for place in holder.index.places(entry.id)]


def change(
    corpus: Corpus, entry: Entry, fields: Mapping[str, Any], *, by_user: bool = False
) -> Entry:
    return change_all(corpus, {entry: fields}, by_user=by_user)[0]


def change_all(
    corpus: Corpus,
    changes: Mapping[Entry, Mapping[str, Any]],
    *,
    by_user: bool = False,
    heirs: Sequence[Entry] = (),
) -> list[Entry]:
    """Write new field values to entries, and return the updated entries.

    The entries must come from `locked`, and the values must already have passed the secret filter.
    A rule file such as CLAUDE.md is never changed. The fields for one of its rules are written to a
    separate entry in the store instead.

    A change that weakens a guard raises an error, with two exceptions. It is allowed with
    `by_user`. It is also allowed if the guard lives on in one of `heirs`, the entries that replace
    these.
    """
    changes = {entry: _completed(entry, fields) for entry, fields in changes.items()}
    changed = {entry: replace(entry, **fields) for entry, fields in changes.items()}
    for entry, new in changed.items():
        guard_safety.require_user(
            corpus.holder_of(entry).store, entry, [new, *heirs], by_user=by_user
        )
    by_file = defaultdict[tuple[Store, str], dict[str, Callable[[Entry], Entry]]](dict)
    for entry, fields in changes.items():
        files = set() if entry.is_rule else set(_files(corpus, entry))
        for store, path in files:
            own = _bullet_changes(fields) if is_curated(path) and len(files) > 1 else fields
            by_file[store, path][entry.id] = partial(_changed, own, entry.text, store)
    rules = [new for new in changed.values() if new.is_rule]
    if rules or len(by_file) > 1:
        check_writable(corpus, changes)
    if rules:
        annotating.write(corpus, rules)
    for store, path in sorted(by_file, key=lambda file: (is_curated(file[1]), file[1])):
        writer.revise(store, path, by_file[store, path])
    for entry, new in changed.items():
        guard_safety.tell_of_loss(corpus.holder_of(entry).store, entry, [new, *heirs])
    return as_shown(corpus, changes)


def _completed(entry: Entry, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the field `changes` for an entry, plus the further changes that they make necessary.

    An emptied list of services becomes the default service, `general`. If the text changes and no
    new title is given, the title may be updated to fit the new text.
    """
    changes = dict(changes)
    if changes.get("services") == ():
        changes["services"] = (GENERAL,)
    if "text" in changes and "title" not in changes and has_own_title(entry):
        changes["title"] = _title_for(entry, changes["text"])
    return changes


def _bullet_changes(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes to make to the MEMORY.md bullet of an entry that is also in a daily log.

    Only `_BULLET_FIELDS` are written to the bullet. The other changed fields are stored in the log,
    so any old value for them in the bullet's HTML comment is cleared.
    """
    kept = {name: value for name, value in changes.items() if name in _BULLET_FIELDS}
    cleared = changes.keys() & FIELDS.keys() - {"id", "date", "stale"}
    return kept | {name: getattr(BLANK, name) for name in cleared}


def _changed(changes: Mapping[str, Any], shown: str, store: Store, place: Entry) -> Entry:
    """Return `place`, which is one file's copy of an entry, with the changes applied.

    An entry can be in both MEMORY.md and a daily log, with a different text in each. `shown` is the
    old text in MEMORY.md. If the change only appends paragraphs to `shown`, the log's copy keeps
    its own text and gets those paragraphs too. Any other new text replaces the log's text, with a
    warning.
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
        SecretFilter(store).hide(place.text),
    )
    return new


def log_copies(corpus: Corpus, entry: Entry) -> list[Entry]:
    """Return the daily log's copies of an entry that is in both MEMORY.md and a daily log.

    There can be several, since the log may have the same id twice.
    """
    places = corpus.holder_of(entry).index.places(entry.id) if entry.log_path else ()
    return [place for place in places if place.path == entry.log_path]


def logged_wording(corpus: Corpus, entry: Entry) -> Entry | None:
    """Return the daily log's copy of a MEMORY.md entry if the two texts differ, or else None."""
    return next((copy for copy in log_copies(corpus, entry) if copy.text != entry.text), None)


def _title_for(entry: Entry, text: str) -> str:
    """Return the title that an entry should have once its text is replaced by `text`.

    The title is kept, unless it was just the first words of the old text and no longer fits.
    """
    from budmem.derived_labels import derive_title

    if not opens(entry.title, entry.text) or opens(entry.title, text):
        return entry.title
    title = derive_title(text)
    return title if opens(title, text) else shorten(text, TITLE_WIDTH)


def holds(entry: Entry, other: Entry) -> bool:
    """Return whether `entry` contains the text of `other`, as its whole text or as paragraphs."""
    known = {fingerprint(part) for part in (entry.text, *entry.text.split("\n\n"))}
    texts = (other.text, other.wording)
    return any(
        fingerprint(text) in known or f"\n\n{text}\n\n" in f"\n\n{entry.text}\n\n" for text in texts
    )


def united(corpus: Corpus, entry: Entry, other: Entry) -> dict[str, Any]:
    """Return the field changes that merge `other` into `entry`.

    Texts and lists are concatenated. For importance and confidence, the higher value is kept.
    """
    guard_safety.refuse_to_unite(entry, other)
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
        guard_safety.refuse_idle(corpus.store, vars(entry) | changed)
    return accepted(corpus.store, None, changed, as_typed=True)


def other_copy(corpus: Corpus, entry: Entry) -> Entry | None:
    """Return the other copy of a log entry that somebody copied into MEMORY.md by hand.

    If `entry` is the bullet in MEMORY.md, return the log entry. If it is the log entry, return the
    bullet. Return None if there is no such copy, or if the two already share an id.
    """
    if not entry.promoted or entry.log_path:
        return None
    for other in queries.with_same_text_as(corpus.index, entry.id):
        if (
            other.promoted
            and not other.log_path
            and is_curated(other.path) != is_curated(entry.path)
        ):
            return other
    return None


def as_one(corpus: Corpus, entry: Entry) -> Entry:
    """Combine a bullet that was copied to MEMORY.md by hand with its log entry. Write nothing.

    `entry` may be either of the two. It is returned unchanged if it has no such copy.
    """
    other = other_copy(corpus, entry)
    return joined(*_id_keeper_first(corpus, entry, other)) if other else entry


def joined(entry: Entry, other: Entry) -> Entry:
    """Combine a MEMORY.md bullet and its log entry into one entry, with the id of `entry`."""
    return memories_of([entry, replace(other, id=entry.id)])[0]


def tied(corpus: Corpus, entry: Entry, other: Entry | None = None) -> Entry:
    """Give a log entry and its hand-made copy in MEMORY.md the same id, written into both files.

    `entry` is either of the two. `other` is the second, and is looked up if it is not given. Return
    the entry as read again from the files, with its secrets not redacted. The caller must hold the
    store's lock and have refreshed the index.
    """
    entry = as_typed(corpus, entry)
    other = other or other_copy(corpus, entry)
    if not other:
        return entry
    kept, renamed = _id_keeper_first(corpus, entry, other)
    for each in (kept, renamed):
        writer.revise(corpus.store, each.path, {each.id: partial(replace, id=kept.id)})
    corpus.index.refresh()
    return as_typed(corpus, kept)


def _id_keeper_first(corpus: Corpus, entry: Entry, other: Entry) -> tuple[Entry, Entry]:
    """Order two copies of an entry that are about to share an id. The first copy's id is kept.

    `entry` normally comes first. But `other` comes first if its id is written in its file, and not
    just derived from its text. Other clones may already know a written id.
    """
    spans = parse(corpus.store.read(other.path), other.path).spans
    is_written = any(span.has_id and span.entry.id == other.id for span in spans)
    return (other, entry) if is_written else (entry, other)
