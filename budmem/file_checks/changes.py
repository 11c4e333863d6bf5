"""Find how a branch changes entries, and which removed entries or guards it brings back."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from budmem.config import is_curated
from budmem.entry import FIELDS, GUARD_FIELDS, Entry, Tie, fingerprint, is_guarding
from budmem.file_checks.damage import Scanned
from budmem.findings import Finding
from budmem.markdown import annotations
from budmem.markdown.parse import parse
from budmem.recall.index.reconcile import memories_of
from budmem.store.git import trees
from budmem.store.location import ARCHIVE
from budmem.store.pairing import pair_entries
from budmem.store.snapshot import Snapshot
from budmem.store.store import Store

Kind = Literal["added", "edited", "removed", "superseded", "promoted", "archived"]


# Identifies one guard pattern as (entry id, field name, pattern), or a whole entry as (entry id,
# "", "").
_Part = tuple[str, str, str]


@dataclass(frozen=True)
class EntryChange:
    kind: Kind
    old: Entry | None
    new: Entry | None
    fields: tuple[str, ...] = ()  # the names of the fields that an edit changed

    @property
    def entry(self) -> Entry:
        """The entry as it is now, or as it was if it has been removed."""
        entry = self.new or self.old
        assert entry
        return entry


def memories(files: Iterable[Scanned], *, as_flagged: bool = False) -> list[Entry]:
    """Return the entries and rules of the files, combined in the way that the index does it.

    An entry that is both in a log and in MEMORY.md becomes one entry. A rule of a file such as
    CLAUDE.md gets the cues and guards that are stored for it in a separate entry, its annotation.

    An entry is returned as superseded if its file marks it so, or if another entry names it under
    `Supersedes`. With `as_flagged`, only the mark in the file counts.
    """
    files = list(files)
    places = defaultdict(list)
    for entry in _stored(files):
        if not entry.is_annotation:
            places[entry.id].append(entry)
    annotated = {rule: annotation for annotation, fate, rule in ties(files) if fate == "followed"}
    rules = [
        annotations.joined(rule, annotated[rule]) if rule in annotated else rule
        for rule in _rules(files)
    ]
    own = [entry for same in places.values() for entry in memories_of(same)]
    if as_flagged:
        return own + rules
    replaced = {old for entry in own for old in entry.supersedes if old != entry.id}
    return [
        replace(entry, superseded=True) if entry.id in replaced else entry for entry in own
    ] + rules


def ties(files: Collection[Scanned]) -> list[Tie]:
    """Match each current annotation to its rule.

    An annotation is an entry that holds extra fields, such as guards, for a rule in a file like
    CLAUDE.md. Some annotations hold only `repeats`: the days on which the user had to tell an agent
    the rule again. Such an annotation is left out if its rule is gone or now says the opposite,
    because it has nothing that needs moving to another rule.
    """
    entries = _stored(files)
    in_force = [
        entry for entry in entries if entry.is_annotation and not (entry.stale or entry.superseded)
    ]
    found = annotations.follow(in_force, _rules(files)) if in_force else []
    return [tie for tie in found if not tie.is_only_history]


def _stored(files: Iterable[Scanned]) -> list[Entry]:
    """Return the entries of memory files, leaving out rule files."""
    return [entry for file in files if not file.scope for entry in file.document.entries]


def _rules(files: Iterable[Scanned]) -> list[Entry]:
    return [
        replace(entry, origin="instructions")
        for file in files
        if file.scope
        for entry in file.document.entries
    ]


def between(before: Collection[Scanned], after: Collection[Scanned]) -> list[EntryChange]:
    """Return the changes to entries between two versions of a store's files."""
    changes = _compare(memories(before), memories(after), [*before, *after])
    # A promoted entry takes its text from its bullet in MEMORY.md, so the comparison above misses
    # an edit to its copy in the log. Compare the log copies separately.
    reworded = {change.entry.id for change in changes if "text" in change.fields}
    old = _behind_bullets(before)
    for key, (bullet, logged) in _behind_bullets(after).items():
        if (
            key in old
            and key not in reworded
            and logged.text not in (old[key][1].text, bullet.text)
        ):
            changes.append(EntryChange("edited", old[key][1], logged, ("text",)))
    return changes


def of_guards(before: Collection[Scanned], after: Collection[Scanned]) -> list[EntryChange]:
    """Return a change for each entry whose guard patterns differ between `before` and `after`.

    The guards of an entry that was superseded or retired count as removed.
    """

    def in_force(files: Collection[Scanned]) -> list[Entry]:
        guarding = filter(is_guarding, memories(files, as_flagged=True))
        return [entry for entry in guarding if entry.log_path or not entry.is_rule]

    def patterns(entry: Entry | None) -> list[list[str]]:
        return [sorted(getattr(entry, name, ())) for name in GUARD_FIELDS]

    documents = (file.document for file in (*before, *after))
    pairs = pair_entries(in_force(before), in_force(after), documents)
    return [EntryChange("edited", old, new) for old, new in pairs if patterns(old) != patterns(new)]


def _compare(
    before: Sequence[Entry], after: Sequence[Entry], files: Iterable[Scanned]
) -> list[EntryChange]:
    """Pair the entries of `before` and `after`, and return a change for each that differs.

    `files` holds the files of both versions.
    """
    logged = {fingerprint(entry.text): entry for entry in before if not entry.is_rule}
    changes = []
    for old, new in pair_entries(before, after, (file.document for file in files)):
        if not new:
            changes.append(EntryChange("removed", old, None))
        elif not old:
            changes.append(_arrival(new, logged.get(fingerprint(new.text))))
        elif change := _change(old, new):
            changes.append(change)
    return changes


def _behind_bullets(files: Iterable[Scanned]) -> dict[str, tuple[Entry, Entry]]:
    """Map each log entry's id to the pair (its promoted copy in MEMORY.md, the log entry).

    If the entry has no copy in MEMORY.md, both items are the log entry.
    """
    entries = _stored(files)
    bullets = {entry.id: entry for entry in entries if is_curated(entry.path)}
    return {
        entry.id: (bullets.get(entry.id, entry), entry)
        for entry in entries
        if not is_curated(entry.path)
    }


def _arrival(entry: Entry, same: Entry | None) -> EntryChange:
    """Classify a new entry as "promoted" (copied from a log to MEMORY.md) or "added".

    `same` is an earlier entry with the same text, if any. The new entry is a promotion if it is in
    MEMORY.md and `same` is a log entry that is not superseded.
    """
    if same and not same.superseded and is_curated(entry.path) and not is_curated(same.path):
        return EntryChange("promoted", same, entry)
    return EntryChange("added", None, entry)


def _change(old: Entry, new: Entry) -> EntryChange | None:
    if new.superseded and not old.superseded:
        return EntryChange("superseded", old, new)
    fields = [name for name in ("text", "superseded") if getattr(old, name) != getattr(new, name)]
    if not fields and is_curated(new.path) and not is_curated(old.path):
        return EntryChange("promoted", old, new)
    if not fields and old.wording != new.wording:
        fields.append("title")
    fields += [name for name in FIELDS if name != "id" and getattr(old, name) != getattr(new, name)]
    if is_curated(old.path) and old.section != new.section:
        fields.append("section")
    if fields:
        return EntryChange("edited", old, new, tuple(fields))
    return (
        EntryChange("archived", old, new) if _is_archived(new) and not _is_archived(old) else None
    )


def _is_archived(entry: Entry) -> bool:
    return (entry.log_path or entry.path).startswith(f"{ARCHIVE}/")


def comebacks(
    store: Store, ref: str, before: Snapshot, after: Snapshot, files: Mapping[str, Scanned]
) -> Iterator[Finding]:
    """Report the entries and guards that this branch adds although its base branch removed them.

    This can happen if the branch was squash-merged earlier, and the base branch then removed one of
    its entries. A squash does not record the branch as merged, so a second merge adds the entry
    again.

    `ref` is the base branch. `before` is the store at the merge base, and `after` is the store on
    this branch. `files` are the scanned files of `after`.
    """
    changed = [path for path, text in after.memory.items() if text != before.memory.get(path)]
    added = _parts_in((path, after.memory[path]) for path in changed)
    added -= _parts_in(
        each for each in before.memory.items() if each[1] != after.memory.get(each[0])
    )
    if not added:
        return
    tip = trees.read(store, trees.committed(store, ref))
    removed = _parts_in(trees.texts_since_fork(store, ref, changed))
    removed |= {(entry_id, "", "") for entry_id in tip.forgotten}
    back = added & removed
    if back:
        back -= _parts_in(tip.memory.items())
    # `budmem forget` keeps a list of the ids that it has deleted. Skip an id that was on that list
    # at the merge base, or is on it in this branch. `budmem check` already reports entries with
    # forgotten ids in a separate check.
    judged = before.forgotten | after.forgotten
    for file in (files[path] for path in changed):
        for entry in file.document.entries:
            if entry.id in judged or back.isdisjoint(_parts(entry)):
                continue
            what, remedy = "A guard of {0}", "Take it out with `budmem edit {0}`"
            if (entry.id, "", "") in back:
                what, remedy = "{0}", "Run `budmem forget {0}`"
            message = f"{what} was removed on the base branch, and this branch brings it back."
            yield file.about("left-behind", entry, f"{message} {remedy}.")


def _parts_in(texts: Iterable[tuple[str, str]]) -> set[_Part]:
    return {
        part
        for path, text in texts
        for entry in parse(text, path).entries
        for part in _parts(entry)
    }


def _parts(entry: Entry) -> set[_Part]:
    patterns = {
        (entry.id, name, pattern) for name in GUARD_FIELDS for pattern in getattr(entry, name)
    }
    return {(entry.id, "", ""), *patterns}
