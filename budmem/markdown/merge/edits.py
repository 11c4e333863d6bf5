"""Combine what two sides did to one entry, field by field."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from budmem.entry import BLANK, GUARD_FIELDS, Entry
from budmem.filenames import is_curated
from budmem.markdown import splice
from budmem.markdown.merge.pieces import Piece
from budmem.markdown.merge.threeway import LineMerger, agree, choose
from budmem.markdown.parse import parse

# For these fields, the items that both sides added are united. Scopes and requirements are not: a
# second scope or requirement would change the meaning of the first.
_UNITED = (
    "when",
    "forbid_commands",
    "forbid_edits",
    "forbid_texts",
    "watch_texts",
    "check_before",
    "repeats",
)


def combine(
    base: Piece | None, ours: Piece, theirs: Piece, path: str, merge_lines: LineMerger
) -> str | None:
    """Return the entry with the changes of both sides, or None if those changes conflict."""
    entries = [_read(piece.text, path) if piece else BLANK for piece in (base, ours, theirs)]
    values = [_values(entry) for entry in entries if entry]
    entry_id = _merged_id(base, ours, theirs)
    if len(values) < 3 or not entry_id:
        return None
    if _hides_an_edit(*values) if base else _may_have_lost_a_pattern(*values[1:]):
        return None
    for name in _UNITED:
        values[1][name] = values[2][name] = _united(*(each[name] for each in values))
    if not all(agree(*(each[name] for each in values)) for name in values[0]):
        return None
    fields = {name: choose(*(each[name] for each in values)) for name in values[0]}
    wanted = Entry(**fields, id=entry_id, path=path)
    # Once the three versions have the same values, they differ only in spelling, comments and
    # unknown fields.
    old, mine, other = (
        _revised(piece.text, wanted) if piece else "" for piece in (base, ours, theirs)
    )
    text = _merge_remainder(old, mine, other, merge_lines)
    result = _read(text, path) if text else None
    return text if result and _values(result) == fields else None


def _may_have_lost_a_pattern(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """After a squash merge both sides have an entry that the base lacks. A pattern that only one
    side has may then have been added there, or removed on the other side.

    But two people also annotate one rule apart, and their annotations then have no item in common.
    """
    if ours["annotates"] and all(set(ours[name]).isdisjoint(theirs[name]) for name in _UNITED):
        return False
    return any(set(ours[name]) != set(theirs[name]) for name in GUARD_FIELDS)


def _hides_an_edit(base: dict[str, Any], ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """Whether one side ended the entry while the other gave it new text or a new guard."""
    current = [side for side in (ours, theirs) if not (side["superseded"] or side["stale"])]
    if len(current) != 1:
        return False
    kept = current[0]
    ended = theirs if kept is ours else ours
    if all(ended[name] == base[name] for name in ("superseded", "stale")):
        return False  # it had ended before, and one side has restored it
    has_new_guard = any(set(kept[name]) - {*base[name], *ended[name]} for name in GUARD_FIELDS)
    return has_new_guard or kept["text"] not in (base["text"], ended["text"])


def _united(
    base: tuple[str, ...], ours: tuple[str, ...], theirs: tuple[str, ...]
) -> tuple[str, ...]:
    """What either side added stays, and what either removed goes."""
    if agree(base, ours, theirs):
        return choose(base, ours, theirs)
    first, second = sorted((ours, theirs))
    return tuple(
        item
        for item in dict.fromkeys(first + second)
        if item not in base or (item in ours and item in theirs)
    )


def _merged_id(base: Piece | None, ours: Piece, theirs: Piece) -> str | None:
    first = (base or ours).span
    assert first
    ids = [piece and piece.written_id for piece in (base, ours, theirs)]
    if agree(*ids):
        return choose(*ids) or first.entry.id
    if ids[0]:
        return None
    # Each side wrote in the id that it derived. A promoted entry's id is in MEMORY.md too, so that
    # id must stay.
    sides = [piece.span.entry for piece in (ours, theirs) if piece.span]
    promoted = [entry.id for entry in sides if entry.promoted and not is_curated(entry.path)]
    if promoted:
        return promoted[0] if len(promoted) == 1 else None
    return first.entry.id if first.entry.id in ids else min(entry.id for entry in sides)


def is_edited(base: Piece, piece: Piece, path: str) -> bool:
    """Whether more happened to an entry than a formatter, or its id being written in."""
    before, after = _read(base.text, path), _read(piece.text, path)
    if not before or not after or _values(before) != _values(after):
        return True
    return _words(_revised(base.text, after)) != _words(_revised(piece.text, after))


def _read(text: str, path: str) -> Entry | None:
    """The entry on its own, without what it takes from the headings above it."""
    entries = parse(text, path).entries
    return entries[0] if len(entries) == 1 else None


def _values(entry: Entry) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(entry).items()
        if name not in ("id", "path", "line", "end_line")
    }


def _revised(text: str, wanted: Entry) -> str:
    document = parse(text, wanted.path)
    span = document.spans[0]
    placed = replace(wanted, line=span.entry.line, end_line=span.entry.end_line)
    return splice.apply(document, splice.revise(document, span, placed))


def _words(text: str) -> Counter[str]:
    """Count the words of an entry, leaving out the number of a list item."""
    return Counter(re.findall(r"\w+", re.sub(r"\A\s*\d+[.)]\s", "", text)))


def _merge_remainder(base: str, ours: str, theirs: str, merge_lines: LineMerger) -> str | None:
    if agree(base, ours, theirs):
        return choose(base, ours, theirs)
    old, mine, other = map(_words, (base, ours, theirs))
    if mine == other:
        # An import writes bullets, so any other form is its author's.
        return max(ours, theirs, key=lambda text: (not text.startswith("- "), len(text), text))
    if old in (mine, other):
        return theirs if mine == old else ours
    merged = merge_lines(base, ours, theirs)
    return None if merged.conflicts else merged.text
