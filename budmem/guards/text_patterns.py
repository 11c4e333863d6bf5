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

# The largest regex to compile, measured with its repeats such as `{100}` expanded. The compiler
# expands them too, and cannot be interrupted. This size takes about 0.05 s.
_MAX_SIZE = 100_000
_REPEAT_SIZE = r"(\)?)(?:\+|\{(\d+))"


_GAP = "\0"  # a placeholder for the omitted lines between two hunks of a diff


_REPEAT = r"(?:[*+?]|\{\d+(?:,\d*)?\})[?+]?"
# Matches one token of a regular expression. It is left uncompiled until first use, to save time in
# the hook that runs before an edit, which does not need it.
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
    """Return an upper bound on a regex's length once repeats such as `{100}` are expanded."""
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

    An edit replaces an old text with a new text, but the old text may not be found in the file. In
    that case, pretend that the file ends with the old text, and that the edit replaces it there.
    Guards can then still check the edit.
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
    """Return the matches of `pattern` on lines that are in `after` but were not in `before`.

    Return [] unless `after` has more matches than `before`. So editing a line that already matched
    does not count as a new match.
    """
    found = matches(pattern, after, clock)
    had = Counter(words for words, _ in matches(pattern, before, clock)) if found else Counter()
    return _beyond(had, found) if len(found) > had.total() else []


def _beyond(old: Counter[_Key], found: Iterable[tuple[_Key, _Item]]) -> list[_Item]:
    """Return the items of the (key, item) pairs in `found` that exceed the counts in `old`.

    For a key that `old` counts n times, the first n items are dropped. `old` is decremented in
    place.
    """
    left = []
    for key, item in found:
        old[key] -= 1
        if old[key] < 0:
            left.append(item)
    return left


def matches(pattern: str, text: str, clock: Clock) -> list[tuple[str, TextMatch]]:
    """Return a (key, match) pair for each match of `pattern` in `text`.

    The key is the full text of the matched lines with all whitespace removed, so that a match can
    be recognised after its lines were moved or reindented.
    """
    found, line, position = [], 1, 0
    clock()
    for match in compiled(pattern).finditer(text, timeout=clock()):
        clock()
        # Skip leading whitespace to get the right line number: a pattern such as `^\s*import` also
        # matches the blank lines above the import.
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
    words: str  # the full text of the matched lines, with all whitespace removed


class _Side:
    """The lines on one side of a diff, old or new, for several files, searchable by regex."""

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
    """The changed lines in the files that a guard applies to, such as those under `src/`.

    Guards that apply to the same files share one instance.
    """

    def __init__(self, change: Sequence["FileChange"], is_in_scope: Callable[[str], bool]) -> None:
        new = [file for file in change if is_in_scope(file.path)]
        # Select the old lines by each file's path before any rename. If a file is moved into the
        # guard's scope, it then has no old lines, so all its lines count as new.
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
    """Yield the line numbers in `lines`, with a 0 in place of each run of missing lines."""
    previous = 0
    for number in lines:
        if number != previous + 1:
            yield 0
        yield number
        previous = number


def _without_old(found: list[_LineMatch], old: Iterator[_LineMatch]) -> list[Spot]:
    """Return the places of the matches in `found` that did not exist before the change.

    Each match in `old` cancels one match whose lines have the same text, in the same file if
    possible, and otherwise in any file.
    """
    if not found:
        return []
    in_file = Counter((match.place.path, match.words) for match in old)
    unpaired = _beyond(in_file, (((each.place.path, each.words), each) for each in found))
    anywhere = Counter(words for _, words in in_file.elements())
    return _beyond(anywhere, ((each.words, each.place) for each in unpaired))


@cache
def needed(pattern: str) -> Choices:
    """Return substrings for a fast prefilter: a line can match `pattern` only if it has one.

    They are in lower case, and callers look for them in lower-cased lines. For "TODO|FIXME" they
    are "todo" and "fixme". Usually no line has one, and then the pattern need not be compiled. That
    matters because compiling the patterns of 200 guards would take longer than the rest of a hook.

    For regex syntax that is not understood here, return `("",)`, which lets every line through.
    """
    pattern = pattern.removeprefix("(?i)")
    parts = list(re.finditer(_PART, pattern))
    if sum(len(part[0]) for part in parts) != len(pattern):
        return ("",)
    return _group(iter(parts))


def _group(parts: Iterator[re.Match[str]]) -> Choices:
    """Consume regex tokens to the end of the current group, and return its required substrings.

    Any match of the group contains at least one of the returned substrings.
    """
    choices: list[str] = []
    # What the current `|` alternative requires: a match must contain one substring from each tuple.
    # For `a(b|c)`, the tuples include ("a",) and ("b", "c").
    candidates: list[Choices] = []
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
    """Return the tuple of substrings that is likely to occur in the fewest lines.

    That is taken to be the tuple whose shortest substring is longest, ignoring outer spaces.
    """
    return max(candidates, key=lambda texts: min(len(text.strip()) for text in texts))
