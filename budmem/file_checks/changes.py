"""What became of each memory between two states of a store."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from budmem.entry import FIELDS, Entry, Tie, fingerprint
from budmem.file_checks.scanned_file import Scanned
from budmem.filenames import is_curated
from budmem.markdown import annotations
from budmem.recall import tfidf
from budmem.recall.index.reconcile import memories_of
from budmem.store.location import ARCHIVE

Kind = Literal["added", "edited", "removed", "superseded", "promoted", "archived"]

# An entry without an id counts as reworded if its old and new texts share this part of their words.
_REWORDED = 0.5
_NEARBY = 200  # old entries that a new entry is compared with


@dataclass(frozen=True)
class Change:
    kind: Kind
    old: Entry | None
    new: Entry | None
    fields: tuple[str, ...] = ()  # what an edit changed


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
    """Return the entries of memory files, leaving out instruction files."""
    return [entry for file in files if not file.scope for entry in file.document.entries]


def _rules(files: Iterable[Scanned]) -> list[Entry]:
    return [
        replace(entry, origin="instructions")
        for file in files
        if file.scope
        for entry in file.document.entries
    ]


def compare(before: Sequence[Entry], after: Sequence[Entry]) -> list[Change]:
    old, new = list(before), list(after)
    pairs = _pair_by(old, new, lambda entry: (entry.id, fingerprint(entry.text)))
    pairs += _pair_by(old, new, lambda entry: entry.id)
    pairs += _pair_by(old, new, lambda entry: (is_curated(entry.path), fingerprint(entry.text)))
    pairs += _pair_by(old, new, lambda entry: fingerprint(entry.text))
    pairs += _pair_reworded(old, new)
    logged = {fingerprint(entry.text): entry for entry in before if not entry.is_rule}
    changes = [_arrival(entry, logged.get(fingerprint(entry.text))) for entry in new]
    changes += filter(None, (_change(*pair) for pair in pairs))
    return changes + [Change("removed", entry, None) for entry in old]


def reworded_logs(before: Iterable[Scanned], after: Iterable[Scanned]) -> list[Change]:
    """Find edits to promoted log entries, which their bullets' wording hides from `compare`."""
    old, new = _behind_bullets(before), _behind_bullets(after)
    return [
        Change("edited", old[key][1], logged, ("text",))
        for key, (bullet, logged) in new.items()
        if key in old and logged.text not in (old[key][1].text, bullet.text)
    ]


def _behind_bullets(files: Iterable[Scanned]) -> dict[str, tuple[Entry, Entry]]:
    """Map each log entry's id to its bullet and itself. Without a bullet, the entry is both."""
    entries = _stored(files)
    bullets = {entry.id: entry for entry in entries if is_curated(entry.path)}
    return {
        entry.id: (bullets.get(entry.id, entry), entry)
        for entry in entries
        if not is_curated(entry.path)
    }


def _pair_by(
    old: list[Entry], new: list[Entry], key: Callable[[Entry], Hashable]
) -> list[tuple[Entry, Entry]]:
    """Take the entries that agree in a key out of both lists."""
    waiting = defaultdict(list)
    for entry in reversed(old):
        waiting[entry.origin, key(entry)].append(entry)
    pairs = [
        (same.pop(), entry) for entry in new if (same := waiting.get((entry.origin, key(entry))))
    ]
    _take_out(pairs, old, new)
    return pairs


def _pair_reworded(old: list[Entry], new: list[Entry]) -> list[tuple[Entry, Entry]]:
    waiting = defaultdict(list)
    for entry in old:
        waiting[entry.path].append(entry)
    pairs = []
    for entry in new:
        scores = [_overlap(earlier, entry) for earlier in waiting[entry.path][:_NEARBY]]
        if scores and max(scores) >= _REWORDED:
            pairs.append((waiting[entry.path].pop(scores.index(max(scores))), entry))
    _take_out(pairs, old, new)
    return pairs


def _overlap(old: Entry, new: Entry) -> float:
    if old.time and (old.time, old.title) == (new.time, new.title):
        return 1.0
    return tfidf.jaccard(tfidf.bag(old.text), tfidf.bag(new.text))


def _take_out(pairs: Sequence[tuple[Entry, Entry]], old: list[Entry], new: list[Entry]) -> None:
    for side, entries in enumerate((old, new)):
        paired = {(pair[side].path, pair[side].line) for pair in pairs}
        entries[:] = [entry for entry in entries if (entry.path, entry.line) not in paired]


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
