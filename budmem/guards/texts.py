"""Find the forbidden text that a change writes into a file."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from budmem.errors import InvalidInputError
from budmem.guards.guard import Change, Write
from budmem.guards.time_limit import Clock
from budmem.store import code_files

if TYPE_CHECKING:
    import regex

# Compiling spells out every repeat and cannot be timed out. This size takes about 0.05 s.
_MAX_SIZE = 100_000
_REPEAT = r"(\)?)(?:\+|\{(\d+))"


class Found(NamedTuple):
    text: str
    line: int


@cache
def size(pattern: str) -> int:
    """Return an upper bound on the length of a regular expression with its repeats spelt out."""
    repeats = [
        (group, int(least or 1) + 1)
        for group, least in re.findall(_REPEAT, "".join(pattern.split()))
    ]
    flat = len(pattern) + sum(times for group, times in repeats if not group)
    return flat * math.prod(times for group, times in repeats if group)


@cache
def compiled(pattern: str) -> "regex.Pattern[str]":
    import regex

    if size(pattern) > _MAX_SIZE:
        raise InvalidInputError("repeats too much to be compiled in time")
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except Exception as error:  # not only regex.error: some flags and numbers raise others
        raise InvalidInputError(f"is not a regular expression: {error}") from None


def versions(write: Write) -> tuple[str, str]:
    """Return a file's text before and after a write.

    If the file lacks the text that a change replaces, the change's two sides are appended.
    """
    known = code_files.read(write.file)
    before = after = known or ""
    if any(change.is_hunk for change in write.changes):
        return _patched(before, write.changes)
    for old, new, everywhere, _ in write.changes:
        if old is None:
            after = "" if known is None else _lf(new)
        elif old and _lf(old) in after:
            after = after.replace(_lf(old), _lf(new), -1 if everywhere else 1)
        else:
            gap = "\n" if after[-1:].strip("\n") else ""
            after += gap + _lf(new)
            if old:
                before += f"\n{_lf(old)}"
    return before, after


def _patched(text: str, hunks: Sequence[Change]) -> tuple[str, str]:
    lines = f"\n{text}\n" if text[-1:].strip("\n") else f"\n{text}"
    before, after, unplaced, position = [text], [], [], 1
    for old, new, *_ in hunks:
        if old and (start := lines.find(f"\n{old}", position - 1) + 1):
            after += [lines[position:start], new]
            position = start + len(old)
        else:
            if old:
                before.append(old)
            unplaced.append(new)
    return "\n".join(before), "".join([*after, lines[position:], *unplaced])


def _lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def on_new_lines(pattern: str, before: str, after: str, clock: Clock) -> list[Found]:
    """Return the matches on lines that are new in `after`, if the number of matches has grown."""
    found = matches(pattern, after, clock)
    if not found:
        return []
    had = Counter(words for words, _ in matches(pattern, before, clock))
    if len(found) <= had.total():
        return []
    new = []
    for words, match in found:
        had[words] -= 1
        if had[words] < 0:
            new.append(match)
    return new


def matches(pattern: str, text: str, clock: Clock) -> list[tuple[str, Found]]:
    """Return each match as a pair: its lines without their spacing, and the match itself."""
    found, line, position = [], 1, 0
    clock()
    for match in compiled(pattern).finditer(text, timeout=clock()):
        clock()
        # A pattern such as `^\s*import` also takes in the blank lines above the import.
        start = match.end() - len(match[0].lstrip() or match[0])
        line += text.count("\n", position, start)
        position = start
        end = text.find("\n", max(start, match.end() - 1))
        lines = text[text.rfind("\n", 0, start) + 1 : end if end >= 0 else None]
        found.append(("".join(lines.split()), Found(match[0], line)))
    return found
