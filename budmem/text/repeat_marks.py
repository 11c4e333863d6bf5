"""The items of a Repeated field: `2026-12-03 k3f6a2`, or `2026-12-20 m2c7de (guard 7hq2m4)`."""

import re
from collections.abc import Iterable
from typing import NamedTuple

MARK = r"(\d{4}-(?:0[1-9]|1[0-2])-[0-3]\d)(?: ([a-z2-7]{6}))?(?: \(guard ([a-z2-7]{6})\))?"
CODE_LENGTH = 6


class Repeat(NamedTuple):
    """One time that somebody had to say an entry again."""

    day: str
    # Tells apart the repeats of one day, so that a merge keeps each. A hand-typed repeat has none.
    tag: str = ""
    # A digest of the guard that the entry had on that day, or nothing if it had none.
    guard: str = ""

    def spelled(self) -> str:
        guard = f" (guard {self.guard})" if self.guard else ""
        return f"{self.day} {self.tag}{guard}"


def read_marks(items: Iterable[str]) -> list[Repeat]:
    """Return the repeats among a field's items, earliest first, skipping items that are no mark.

    One tag is one repeat, even if teammates in two time zones have given it different days.
    """
    found = (re.fullmatch(MARK, item) for item in items)
    repeats = sorted(Repeat(*each.groups("")) for each in found if each)
    return sorted({repeat.tag or repeat.day: repeat for repeat in repeats}.values())
