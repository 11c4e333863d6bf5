"""Find the commits at which an entry was written and last confirmed."""

import posixpath
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from functools import cache
from typing import NamedTuple

from budmem.entry import Entry, confirmed_on
from budmem.store.git.versions import Versions
from budmem.store.location import LOGS
from budmem.store.store import Store
from budmem.text.lines import split_lines

_WORD = re.compile(r"[^\W_]+")
_COMPARED = 2000  # characters of a text


class Birth(NamedTuple):
    commits: tuple[str, ...]  # the latest first
    is_known: bool  # false if the entry has neither a date nor a commit, so that HEAD stands in
    is_early: bool  # whether the entry is as old as the clone's first commit


def births(
    store: Store, versions: Versions, entries: Sequence[Entry]
) -> tuple[list[Birth], list[str]]:
    """Return each entry's birth, and the commits of all births, the latest first.

    A birth has the commit that brought in the entry's text. If the entry's date is earlier, it also
    has the last commit before that date, since a commit may be late or rebased.
    """
    times = versions.times()
    parents_first = reversed(times)  # the sort is stable, so this orders commits of one second
    by_time = sorted(parents_first, key=times.__getitem__)

    def last_by(moment: float) -> list[str]:
        return by_time[: bisect_right(by_time, moment, key=times.__getitem__)][-1:]

    found = []
    for entry, (commit, reworded) in zip(
        entries, _first_commits(store, versions, entries), strict=True
    ):
        commits = [commit] if commit else []
        if entry.date and not reworded:
            written = _written(store, entry)
            if not commit or written < times[commit]:
                same_day = commit and entry.date >= str(date.fromtimestamp(times[commit]))
                commits += last_by(written) or ([] if same_day else by_time[:1])
        is_known, commits = bool(commits or reworded), commits or [versions.head]
        is_early = by_time[0] in commits
        if day := confirmed_on(entry):
            commits += last_by(_end_of(day))
        found.append(
            Birth(tuple(sorted(set(commits), key=lambda each: -times[each])), is_known, is_early)
        )
    wanted = {commit for birth in found for commit in birth.commits}
    return found, [commit for commit in times if commit in wanted]


def _first_commits(
    store: Store, versions: Versions, entries: Sequence[Entry]
) -> Iterator[tuple[str | None, bool]]:
    """The first commit to hold each text, and whether the entry was there before, in other words.

    Files are told apart by name alone, so that archiving a log changes nothing.
    """
    home = store.root.relative_to(store.base).as_posix()
    outside = {entry.path for entry in entries if not entry.path.startswith(f"{LOGS}/")}
    paths = [posixpath.normpath(f"{home}/{path}") for path in (LOGS, *outside)]
    waiting = defaultdict(list)
    for number, (entry, text) in enumerate(zip(entries, _as_written(store, entries), strict=True)):
        for path in filter(None, (entry.path, entry.log_path)):
            waiting[posixpath.basename(path)].append((number, _words(text[:_COMPARED]).rstrip()))
    first, reworded = dict[int, str](), set[int]()
    for commit in reversed(versions.log(paths=paths)):
        for step in commit.steps:
            unborn = [
                each for each in waiting[posixpath.basename(step.path)] if each[0] not in first
            ]
            if not step.new or not unborn:
                continue
            text = (versions.read(step.new) or b"").decode(errors="replace")
            words = _words(text)
            for number, wanted in unborn:
                if wanted in words:
                    first[number] = commit.id
                elif entries[number].id in text:
                    reworded.add(number)
    return ((first.get(number), number in reworded) for number in range(len(entries)))


def _as_written(store: Store, entries: Sequence[Entry]) -> Iterator[str]:
    """Yield each entry's text as in its file: parsing can add a lead-in or headings to a rule."""

    @cache
    def lines_of(path: str) -> list[str]:
        with suppress(OSError):
            return split_lines((store.root / path).read_bytes().decode(errors="replace"))
        return []

    for entry in entries:
        lines = lines_of(entry.path)[entry.line - 1 : entry.end_line] if entry.is_rule else []
        yield "".join(lines) or entry.text


def _words(text: str) -> str:
    """Return a text's words between single spaces, without markdown's marks or line ends."""
    return f" {' '.join(_WORD.findall(text))} "


def _written(store: Store, entry: Entry) -> float:
    """Return the latest moment at which an entry can have been written."""
    moment = _end_of(entry.date or "", entry.time)
    with suppress(OSError):
        return min(moment, (store.root / entry.path).stat().st_mtime)
    return moment


def _end_of(day: str, minute: str | None = None) -> float:
    with suppress(ValueError, OverflowError, OSError):
        start = datetime.combine(date.fromisoformat(day), time.fromisoformat(minute or "23:59"))
        return start.timestamp() + 59
    return 0
