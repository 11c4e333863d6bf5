"""The notes that an agent writes under a lesson, as in `repeats k3f6a2xq@2026-03-14: "npm?"`.

What stands in quotation marks is somebody else's text, so no id, day or link is taken from it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_QUOTED = r'["“”„«].*["“”»]'  # from the first mark to the last: a quote may hold marks itself
_REPEATS = r"(?i)(?:[-*] )?repeats ([\w-]+)(?:@|:|$)"
_DAY = r"\b\d{4}-\d\d-\d\d\b"
# Only the address of a review comment counts. A link goes into git as a Source, and any other
# address may be private.
_LINK = r"https://[\w.:/-]+/pull/\d+#discussion_r\d+"


class Note(NamedTuple):
    """The parts of a note. Each is empty if the note lacks it."""

    repeats: str  # the id of the entry that already said it
    day: str
    link: str
    quote: str


def read_note(note: str) -> Note:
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
