"""The basics of a three-way merge: choosing a value, merging lines, and conflict markers."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from budmem.text.lines import split_lines

MARKER_SIZE = 7

_Value = TypeVar("_Value")


class Merged(NamedTuple):
    text: str
    conflicts: int = 0


LineMerger = Callable[[str, str, str], Merged]  # the arguments are base, ours and theirs


def agree(base: object, ours: object, theirs: object) -> bool:
    """Whether at most one side has changed a value, or both have changed it alike."""
    return ours == theirs or base in (ours, theirs)


def choose(base: _Value, ours: _Value, theirs: _Value) -> _Value:
    """Return the value of the side that changed it from `base`. If both did, ours wins."""
    return theirs if ours == base else ours


def united(base: Sequence[str], first: Sequence[str], second: Sequence[str]) -> list[str]:
    """Merge two versions of a list against `base`, applying both sides' additions and removals."""
    removed = set(base) - (set(first) & set(second))
    return [item for item in dict.fromkeys([*first, *second]) if item not in removed]


def marked(ours: Sequence[str], theirs: Sequence[str], size: int) -> Merged:
    """Return two versions of some lines as one conflict, between markers of `size` characters."""
    lines = [f"{'<' * size} ours", *ours, "=" * size, *theirs, f"{'>' * size} theirs"]
    return Merged("".join(f"{line}\n" for line in lines), 1)


class Sides(NamedTuple):
    """Three readings of a text that has git conflict markers.

    `shared` has only the lines outside the conflicts. `ours` and `theirs` are the whole text, with
    every conflict resolved in favour of that side.
    """

    shared: str
    ours: str
    theirs: str


def take_apart(text: str, size: int = MARKER_SIZE) -> Sides | None:
    """Split a text with git conflict markers into its shared lines, our version and theirs.

    Markers have at least `size` characters. Return None if there is no conflict, or if a conflict
    is never closed.
    """
    marker = re.compile(rf"([<|=>])\1{{{size - 1},}}(?= |\r?$)")
    parts: list[tuple[str, str]] = []
    part, opened = ">", 0
    for line in split_lines(text):
        found = marker.match(line)
        if found and part == ">" and found[1] == "<":
            part, opened = "<", len(found[0])
        elif found and part + found[1] in ("<|", "<=", "|=", "=>") and len(found[0]) == opened:
            part = found[1]
        else:
            parts.append((part, line))
    if part != ">" or not opened:
        return None
    return Sides(
        *("".join(line for part, line in parts if part in kept) for kept in (">", "><", ">="))
    )
