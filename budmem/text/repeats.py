"""Repeats, which are the times that somebody had to say an entry again.

An entry's Repeated field has a mark for each: `2026-12-03 k3f6a2`, or `2026-12-20 m2c7de (guard
7hq2m4)`. An agent reports one in a note under a lesson, as in
`repeats k3f6a2xq@2026-03-14: "npm?"`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MARK = r"(\d{4}-(?:0[1-9]|1[0-2])-[0-3]\d)(?: ([a-z2-7]{6}))?(?: \(guard ([a-z2-7]{6})\))?"
CODE_LENGTH = 6


_QUOTED = r'["“”„«].*["“”»]'  # from the first mark to the last: a quote may hold marks itself
_REPEATS = r"(?i)(?:[-*] )?repeats ([\w-]+)(?:@|:|$)"
_DAY = r"\b\d{4}-\d\d-\d\d\b"
# Only the address of a review comment counts. A link goes into git as a Source, and any other
# address may be private.
_LINK = r"https://[\w.:/-]+/pull/\d+#discussion_r\d+"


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


class Note(NamedTuple):
    """The parts of a note. Each is empty if the note lacks it."""

    repeats: str  # the id of the entry that already said it
    day: str
    link: str
    quote: str


def read_note(note: str) -> Note:
    """Read a note. A quotation is somebody else's text, so it gives no id, day or link."""
    own_words = re.sub(_QUOTED, "", note).strip()
    repeats = re.match(_REPEATS, own_words)
    quote = " ".join(_first(_QUOTED, note)[1:-1].lower().split())
    return Note(
        repeats[1] if repeats else "", _first(_DAY, own_words), _first(_LINK, own_words), quote
    )


def repeat_notes(evidence: Sequence[str]) -> list[Note]:
    return [note for note in map(read_note, evidence) if note.repeats]


def gathered(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """Join two lists of notes. A later note replaces an earlier note on the same occasion."""
    given_again = Counter(map(_occasion, later))
    kept = []
    for note in earlier:
        if given_again[_occasion(note)]:
            given_again[_occasion(note)] -= 1
        else:
            kept.append(note)
    return [*kept, *later]


def _occasion(text: str) -> object:
    """Return a key that two notes on one remark share, even if only one calls it a repeat."""
    note = read_note(text)
    if note.link:
        return note.link
    return (note.day, note.quote) if note.quote else text


def _first(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    return found[0] if found else ""
