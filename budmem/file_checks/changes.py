"""What became of each memory between two states of a store."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from budmem.entry import FIELDS, GUARD_FIELDS, Entry, Tie, fingerprint, is_guarding
from budmem.file_checks.scanned_file import Scanned
from budmem.filenames import is_curated
from budmem.markdown import annotations
from budmem.recall.index.reconcile import memories_of
from budmem.store.location import ARCHIVE
from budmem.store.pairing import pair_entries

Kind = Literal["added", "edited", "removed", "superseded", "promoted", "archived"]


@dataclass(frozen=True)
class Change:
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
    """What has become of the rule of each annotation that is not retired."""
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


def between(before: Collection[Scanned], after: Collection[Scanned]) -> list[Change]:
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
            changes.append(Change("edited", old[key][1], logged, ("text",)))
    return changes


def of_guards(before: Collection[Scanned], after: Collection[Scanned]) -> list[Change]:
    """Return the changes to guards. One is also removed if its entry is superseded or retired."""

    def in_force(files: Collection[Scanned]) -> list[Entry]:
        guarding = filter(is_guarding, memories(files, as_flagged=True))
        return [entry for entry in guarding if entry.log_path or not entry.is_rule]

    def patterns(entry: Entry | None) -> list[list[str]]:
        return [sorted(getattr(entry, name, ())) for name in GUARD_FIELDS]

    documents = (file.document for file in (*before, *after))
    pairs = pair_entries(in_force(before), in_force(after), documents)
    return [Change("edited", old, new) for old, new in pairs if patterns(old) != patterns(new)]


def _compare(
    before: Sequence[Entry], after: Sequence[Entry], files: Iterable[Scanned]
) -> list[Change]:
    """Return what became of each entry. `files` are those of both states."""
    logged = {fingerprint(entry.text): entry for entry in before if not entry.is_rule}
    changes = []
    for old, new in pair_entries(before, after, (file.document for file in files)):
        if not new:
            changes.append(Change("removed", old, None))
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


def _arrival(entry: Entry, same: Entry | None) -> Change:
    """A bullet that was copied from a log by hand is a promotion too."""
    if same and not same.superseded and is_curated(entry.path) and not is_curated(same.path):
        return Change("promoted", same, entry)
    return Change("added", None, entry)


def _change(old: Entry, new: Entry) -> Change | None:
    if new.superseded and not old.superseded:
        return Change("superseded", old, new)
    fields = [name for name in ("text", "superseded") if getattr(old, name) != getattr(new, name)]
    if not fields and is_curated(new.path) and not is_curated(old.path):
        return Change("promoted", old, new)
    if not fields and old.wording != new.wording:
        fields.append("title")
    fields += [name for name in FIELDS if name != "id" and getattr(old, name) != getattr(new, name)]
    if is_curated(old.path) and old.section != new.section:
        fields.append("section")
    if fields:
        return Change("edited", old, new, tuple(fields))
    return Change("archived", old, new) if _is_archived(new) and not _is_archived(old) else None


def _is_archived(entry: Entry) -> bool:
    return (entry.log_path or entry.path).startswith(f"{ARCHIVE}/")
