"""Find where a change newly writes text that a regular expression matches.

A line that only moved, or whose spacing changed, is not new.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from budmem.guards import literals, texts
from budmem.guards.time_limit import Clock
from budmem.store.git.diffs import FileChange, Lines

_GAP = "\0"  # stands for the lines between two hunks


class Place(NamedTuple):
    path: str
    line: int = 1
    found: str = ""  # the text that matched
    text: str = ""  # the whole line


class _Match(NamedTuple):
    place: Place
    words: str  # of the lines that it is on, without their spacing


class _Side:
    """The lines that some files gained, or those that they lost."""

    def __init__(self, files: Sequence[tuple[str, Lines]]) -> None:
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

    def on_single_lines(self, pattern: str, clock: Clock) -> Iterator[_Match]:
        candidates = {
            row for literal in literals.needed(pattern) for row in self._rows_with(literal)
        }
        if not candidates:
            return
        search = texts.compiled(pattern).search
        for at in sorted(candidates):
            path, number, text = self._rows[at]
            if match := search(text, timeout=clock()):
                yield _Match(Place(path, number, match[0], text), "".join(text.split()))

    def across_lines(self, pattern: str, clock: Clock) -> Iterator[_Match]:
        if not any(literal in self._lower_text for literal in literals.needed(pattern)):
            return
        for path, lines in self.files:
            numbers = list(_with_gaps(lines))
            text = "".join(lines.get(number, _GAP) + "\n" for number in numbers)
            for words, found in texts.matches(pattern, text, clock):
                if _GAP not in words and found.line <= len(numbers):
                    number = numbers[found.line - 1]
                    yield _Match(Place(path, number, found.text, lines[number]), words)


class NewText:
    """The part of a change that lies in a guard's scope. Guards with the same scope share one."""

    def __init__(self, change: Sequence[FileChange], is_in_scope: Callable[[str], bool]) -> None:
        new = [file for file in change if is_in_scope(file.path)]
        # A line that moves in from outside the scope is new to the guard.
        old = [file for file in change if is_in_scope(file.old_path)]
        self.unread = [file.path for file in new if not file.is_read]
        self._added = _Side([(file.path, file.added) for file in new])
        self._removed = _Side([(file.path, file.removed) for file in old])
        self._after = _Side([(file.path, file.after) for file in new])
        self._before = _Side([(file.path, file.before) for file in old])

    def on_single_lines(self, pattern: str, clock: Clock) -> list[Place]:
        """Try the pattern on each added line by itself."""
        found = list(self._added.on_single_lines(pattern, clock))
        return _without_old(found, self._removed.on_single_lines(pattern, clock))

    def across_lines(self, pattern: str, clock: Clock) -> list[Place]:
        """Try the pattern on the changed lines together with those around them."""
        found = list(self._after.across_lines(pattern, clock))
        return _without_old(found, self._before.across_lines(pattern, clock))


def _with_gaps(lines: Lines) -> Iterator[int]:
    """Yield the lines' numbers, and 0 wherever some are skipped."""
    previous = 0
    for number in lines:
        if number != previous + 1:
            yield 0
        yield number
        previous = number


def _without_old(found: list[_Match], old: Iterator[_Match]) -> list[Place]:
    """Let each old match cancel a new match with the same words, preferably in the same file."""
    if not found:
        return []
    in_file = Counter((match.place.path, match.words) for match in old)
    unpaired = []
    for place, words in found:
        if in_file[place.path, words] > 0:
            in_file[place.path, words] -= 1
        else:
            unpaired.append((place, words))
    anywhere = Counter(words for _, words in in_file.elements())
    new = []
    for place, words in unpaired:
        if anywhere[words] > 0:
            anywhere[words] -= 1
        else:
            new.append(place)
    return new
