"""What a branch does to entries: what became of each, and what it wrongly brings back."""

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


# An entry's id with one of its guard's fields and a pattern of it. With neither, the entry itself.
_Part = tuple[str, str, str]


@dataclass(frozen=True)
class EntryChange:
    kind: Kind
    old: Entry | None
    new: Entry | None
    fields: tuple[str, ...] = ()  # what an edit changed

    @property
    def entry(self) -> Entry:
        """The entry as it is now, or as it was if it has been removed."""
        entry = self.new or self.old
        assert entry
        return entry


def memories(files: Iterable[Scanned], *, as_flagged: bool = False) -> list[Entry]:
    """Return the files' entries as the index has them.

    An entry that another supersedes counts as superseded, unless `as_flagged`.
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
    """Tie each current annotation, which has cues and guards, to its rule in a rule file."""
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
    """Return what became of each entry between two states of a store's files."""
    changes = _compare(memories(before), memories(after), [*before, *after])
    # A promoted entry has its bullet's wording, which hides an edit to its log entry.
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
    """Return the changes to guards. One is also removed if its entry is superseded or retired."""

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
    """Return what became of each entry. `files` are those of both states."""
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
    """Map each log entry's id to its bullet and itself. Without a bullet, the entry is both."""
    entries = _stored(files)
    bullets = {entry.id: entry for entry in entries if is_curated(entry.path)}
    return {
        entry.id: (bullets.get(entry.id, entry), entry)
        for entry in entries
        if not is_curated(entry.path)
    }


def _arrival(entry: Entry, same: Entry | None) -> EntryChange:
    """Name a new entry's change. A bullet with the `same` text as a log entry is a promotion."""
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
    """Report the entries and guards that a branch adds, and that its base has had and removed.

    A squash merge copies a branch's changes, so git takes them for new when the branch is merged
    again. `before` is the merge base with `ref`, and `files` are those of `after`.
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
    # The plain check judges the ids that the branch has put on, or taken off, the forgotten list.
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
