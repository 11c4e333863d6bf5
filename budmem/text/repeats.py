"""Parse repeats: the occasions on which somebody had to tell an agent a saved rule again.

An entry's Repeated field has one item for each, such as `2026-12-03 k3f6a2` or `2026-12-20 m2c7de
(guard 7hq2m4)`. An agent reports a repeat in a note under a lesson, as in `repeats
k3f6a2xq@2026-03-14: "npm?"`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MARK = r"(\d{4}-(?:0[1-9]|1[0-2])-[0-3]\d)(?: ([a-z2-7]{6}))?(?: \(guard ([a-z2-7]{6})\))?"
CODE_LENGTH = 6


# Matches from the first quotation mark to the last, since a quotation may contain quotes itself.
_QUOTED = r'["“”„«].*["“”»]'
_REPEATS = r"(?i)(?:[-*] )?repeats ([\w-]+)(?:@|:|$)"
_DAY = r"\b\d{4}-\d\d-\d\d\b"
# Only the URL of a pull request's review comment is accepted. The link is committed to git as an
# entry's Source, and any other URL might be private.
_LINK = r"https://[\w.:/-]+/pull/\d+#discussion_r\d+"


class Repeat(NamedTuple):
    """One occasion on which somebody had to tell an agent what an entry already says."""

    day: str
    # A short id that distinguishes repeats on the same day, so that a merge keeps them all. It is
    # empty for a repeat that was typed into the file by hand.
    tag: str = ""
    # A hash of the guard patterns that the entry had on that day, or "" if it had no guard.
    guard: str = ""

    def spelled(self) -> str:
        guard = f" (guard {self.guard})" if self.guard else ""
        return f"{self.day} {self.tag}{guard}"


def read_marks(items: Iterable[str]) -> list[Repeat]:
    """Parse the items of an entry's Repeated field, earliest first. Skip malformed items.

    Each item records one time that an agent had to be told the entry again. It has a date and a
    short tag, as in `2026-12-03 k3f6a2`. Items with the same tag count as one, even if teammates in
    different time zones recorded different dates.
    """
    found = (re.fullmatch(MARK, item) for item in items)
    repeats = sorted(Repeat(*each.groups("")) for each in found if each)
    return sorted({repeat.tag or repeat.day: repeat for repeat in repeats}.values())


class Note(NamedTuple):
    """The parsed parts of a note in which an agent cites its evidence for a lesson.

    An example is `repeats k3f6a2xq@2026-03-14: "npm?"`. It says that on that day the user said
    "npm?", and that entry k3f6a2xq already covers this. A missing part is "".
    """

    repeats: str  # the id of a saved entry that already says the same as the lesson
    day: str
    link: str
    quote: str


def read_note(note: str) -> Note:
    """Parse an agent's evidence note, such as `repeats k3f6a2xq@2026-03-14: "npm?"`.

    The id, day and link are only looked for outside the quotation, which is somebody else's text.
    """
    own_words = re.sub(_QUOTED, "", note).strip()
    repeats = re.match(_REPEATS, own_words)
    quote = " ".join(_first(_QUOTED, note)[1:-1].lower().split())
    return Note(
        repeats[1] if repeats else "", _first(_DAY, own_words), _first(_LINK, own_words), quote
    )


def repeat_notes(evidence: Sequence[str]) -> list[Note]:
    return [note for note in map(read_note, evidence) if note.repeats]


def gathered(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """Concatenate two lists of evidence notes, without counting any remark twice.

    An evidence note cites a remark by a user, as in `2026-03-14: "npm?"`. If a note in `later`
    cites the same remark as a note in `earlier`, that one earlier note is dropped.
    """
    given_again = Counter(map(_occasion, later))
    kept = []
    for note in earlier:
        if given_again[_occasion(note)]:
            given_again[_occasion(note)] -= 1
        else:
            kept.append(note)
    return [*kept, *later]


def _occasion(text: str) -> object:
    """Return a key that is equal for two notes that cite the same remark by a user.

    `text` is a note such as `repeats k3f6a2xq@2026-03-14: "npm?"`. The key is the note's link, or
    else its day and quotation. So two notes match even if only one starts with `repeats ID`. A note
    with neither a link nor a quotation is its own key.
    """
    note = read_note(text)
    if note.link:
        return note.link
    return (note.day, note.quote) if note.quote else text


def _first(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    return found[0] if found else ""
