"""The commits whose code an entry describes: when its text was written, and when it was last confirmed."""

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
    is_known: bool  # false if it has neither a date nor a commit, so that HEAD stands in
    is_early: bool  # whether it is as old as the first commit that the clone has


def births(
    store: Store, versions: Versions, entries: Sequence[Entry]
) -> tuple[list[Birth], list[str]]:
    """Each entry's birth; and all their commits, the latest first.

    The commit that brought a text in is one. A date before that gives another, since a commit may be late, or rebased.
    """
    times = versions.times()
    by_time = sorted(times, key=times.__getitem__, reverse=True)[
        ::-1
    ]  # within a second, a parent comes first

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
            text = (
                (versions.read(step.new) or b"").decode(errors="replace")
                if step.new and unborn
                else ""
            )
            words = _words(text)
            for number, wanted in unborn:
                if wanted in words:
                    first[number] = commit.id
                elif entries[number].id in text:
                    reworded.add(number)
    return ((first.get(number), number in reworded) for number in range(len(entries)))


def _as_written(store: Store, entries: Sequence[Entry]) -> Iterator[str]:
    """Yield each entry's text as its file has it. A rule's text may have gained a lead-in or a table's headings."""

    @cache
    def lines_of(path: str) -> list[str]:
        with suppress(OSError):
            return split_lines((store.root / path).read_bytes().decode(errors="replace"))
        return []

    for entry in entries:
        lines = lines_of(entry.path)[entry.line - 1 : entry.end_line] if entry.is_rule else []
        yield "".join(lines) or entry.text


def _words(text: str) -> str:
    """Without the marks of markdown, or its line ends."""
    return f" {' '.join(_WORD.findall(text))} "


def _written(store: Store, entry: Entry) -> float:
    """The latest moment at which it can have been written."""
    moment = _end_of(entry.date or "", entry.time)
    with suppress(OSError):
        return min(moment, (store.root / entry.path).stat().st_mtime)
    return moment


def _end_of(day: str, minute: str | None = None) -> float:
    with suppress(ValueError, OverflowError, OSError):
        return (
            datetime.combine(
                date.fromisoformat(day), time.fromisoformat(minute or "23:59")
            ).timestamp()
            + 59
        )
    return 0
