"""Find where a tool call or a change newly writes text that a regular expression matches.

A line that only moved, or whose spacing changed, is not new.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from budmem.errors import InvalidInputError
from budmem.guards.guard import Change, Clock, Write
from budmem.store import disk

if TYPE_CHECKING:
    import regex

    from budmem.store.git.diffs import FileChange, Lines

# Compiling spells out every repeat and cannot be timed out. This size takes about 0.05 s.
_MAX_SIZE = 100_000
_REPEAT_SIZE = r"(\)?)(?:\+|\{(\d+))"


_GAP = "\0"  # stands for the lines between two hunks


_REPEAT = r"(?:[*+?]|\{\d+(?:,\d*)?\})[?+]?"
# Compiled on first use, since the hook before an edit does not need it.
_PART = rf"""(?x)
      (?P<open> \( (?: \?: | (?![?*]) ) )
    | (?P<look> \( \?<?[=!] )
    | (?P<or> \| )
    | (?: (?P<close> \) )
        | (?P<plain> \\[^\w] | [^\\\[(){{.^$*+?] )
        | (?P<other> \\[bBdDsSwWAZnrt] | \\\d+ | [.^$] | \[ \^?+ (?: \\. | [^\[\]\\] )+ \] )
      ) (?P<repeat> {_REPEAT} )?
    """

Choices = tuple[str, ...]
_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


class TextMatch(NamedTuple):
    text: str
    line: int


@cache
def size(pattern: str) -> int:
    """Return an upper bound on the length of a regular expression with its repeats spelt out."""
    repeats = [
        (group, int(least or 1) + 1)
        for group, least in re.findall(_REPEAT_SIZE, "".join(pattern.split()))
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
    known = disk.read_code(write.file)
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


def on_new_lines(pattern: str, before: str, after: str, clock: Clock) -> list[TextMatch]:
    """Return the matches on lines that are new in `after`, if the number of matches has grown."""
    found = matches(pattern, after, clock)
    had = Counter(words for words, _ in matches(pattern, before, clock)) if found else Counter()
    return _beyond(had, found) if len(found) > had.total() else []


def _beyond(old: Counter[_Key], found: Iterable[tuple[_Key, _Item]]) -> list[_Item]:
    """Return the items that are left once each old key has cancelled one. This uses `old` up."""
    left = []
    for key, item in found:
        old[key] -= 1
        if old[key] < 0:
            left.append(item)
    return left


def matches(pattern: str, text: str, clock: Clock) -> list[tuple[str, TextMatch]]:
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
        found.append(("".join(lines.split()), TextMatch(match[0], line)))
    return found


class Spot(NamedTuple):
    """A place in a changed file."""

    path: str
    line: int = 1
    found: str = ""  # the text that matched
    text: str = ""  # the whole line


class _LineMatch(NamedTuple):
    place: Spot
    words: str  # of the lines that it is on, without their spacing


class _Side:
    """The lines that some files gained, or those that they lost."""

    def __init__(self, files: Sequence[tuple[str, "Lines"]]) -> None:
        self.files = files

    @cached_property
    def _rows(self) -> list[tuple[str, int, str]]:
        return [
            (path, number, text) for path, lines in self.files for number, text in lines.items()
        ]

    @cached_property
    def _lower_text(self) -> str:
        return "".join("\n".join(lines.values()) + "\n" for _, lines in self.files if lines).lower()

    def _rows_with(self, literal: str) -> Iterator[int]:
        text, row, start = self._lower_text, 0, 0
        while start < len(text) and (found := text.find(literal, start)) >= 0:
            row += text.count("\n", start, found)
            yield row
            start = text.index("\n", found) + 1
            row += 1

    def on_single_lines(self, pattern: str, clock: Clock) -> Iterator[_LineMatch]:
        candidates = {row for literal in needed(pattern) for row in self._rows_with(literal)}
        if not candidates:
            return
        search = compiled(pattern).search
        for at in sorted(candidates):
            path, number, text = self._rows[at]
            if match := search(text, timeout=clock()):
                yield _LineMatch(Spot(path, number, match[0], text), "".join(text.split()))

    def across_lines(self, pattern: str, clock: Clock) -> Iterator[_LineMatch]:
        if not any(literal in self._lower_text for literal in needed(pattern)):
            return
        for path, lines in self.files:
            numbers = list(_with_gaps(lines))
            text = "".join(lines.get(number, _GAP) + "\n" for number in numbers)
            for words, found in matches(pattern, text, clock):
                if _GAP not in words and found.line <= len(numbers):
                    number = numbers[found.line - 1]
                    yield _LineMatch(Spot(path, number, found.text, lines[number]), words)


class NewText:
    """The part of a change that lies in a guard's scope. Guards with the same scope share one."""

    def __init__(self, change: Sequence["FileChange"], is_in_scope: Callable[[str], bool]) -> None:
        new = [file for file in change if is_in_scope(file.path)]
        # A line that moves in from outside the scope is new to the guard.
        old = [file for file in change if is_in_scope(file.old_path)]
        self.unread = [file.path for file in new if not file.is_read]
        self._added = _Side([(file.path, file.added) for file in new])
        self._removed = _Side([(file.path, file.removed) for file in old])
        self._after = _Side([(file.path, file.after) for file in new])
        self._before = _Side([(file.path, file.before) for file in old])

    def on_single_lines(self, pattern: str, clock: Clock) -> list[Spot]:
        """Try the pattern on each added line by itself."""
        found = list(self._added.on_single_lines(pattern, clock))
        return _without_old(found, self._removed.on_single_lines(pattern, clock))

    def across_lines(self, pattern: str, clock: Clock) -> list[Spot]:
        """Try the pattern on the changed lines together with those around them."""
        found = list(self._after.across_lines(pattern, clock))
        return _without_old(found, self._before.across_lines(pattern, clock))


def _with_gaps(lines: "Lines") -> Iterator[int]:
    """Yield the lines' numbers, and 0 wherever some are skipped."""
    previous = 0
    for number in lines:
        if number != previous + 1:
            yield 0
        yield number
        previous = number


def _without_old(found: list[_LineMatch], old: Iterator[_LineMatch]) -> list[Spot]:
    """Let each old match cancel a new match with the same words, preferably in the same file."""
    if not found:
        return []
    in_file = Counter((match.place.path, match.words) for match in old)
    unpaired = _beyond(in_file, (((each.place.path, each.words), each) for each in found))
    anywhere = Counter(words for _, words in in_file.elements())
    return _beyond(anywhere, ((each.words, each.place) for each in unpaired))


@cache
def needed(pattern: str) -> Choices:
    """Return lower-case texts, one of which is in the lower case of any line that matches.

    Most lines lack those texts, and most patterns then need not even be compiled: with 200 guards,
    that would take longer than the rest of a hook. The empty text is in every line, so it is
    the answer for any syntax that is not understood here.
    """
    pattern = pattern.removeprefix("(?i)")
    parts = list(re.finditer(_PART, pattern))
    if sum(len(part[0]) for part in parts) != len(pattern):
        return ("",)
    return _group(iter(parts))


def _group(parts: Iterator[re.Match[str]]) -> Choices:
    """Read up to the end of a group, and return what one or another of its alternatives needs."""
    choices: list[str] = []
    candidates: list[Choices] = []  # the present alternative needs each of these
    run = ""
    for part in parts:
        if part["plain"] and part["plain"].isascii() and not part["repeat"]:
            run += part["plain"][-1].lower()
            continue
        candidates.append((run,))
        run = ""
        if part["open"]:
            candidates.append(_group(parts))
        elif part["look"]:
            _group(parts)
        elif part["or"]:
            choices += _rarest(candidates)
            candidates = []
        elif part["close"]:
            if part["repeat"]:
                return ("",)
            break
    return (*choices, *_rarest([*candidates, (run,)]))


def _rarest(candidates: list[Choices]) -> Choices:
    """Choose the candidate whose shortest text is longest, not counting spaces at its ends."""
    return max(candidates, key=lambda texts: min(len(text.strip()) for text in texts))
