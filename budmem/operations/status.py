"""What a store holds, at a glance."""

import os
import shlex
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from budmem.entry import Entry
from budmem.recall import rule_copies
from budmem.recall.context import curated_overflow
from budmem.recall.corpus import Corpus, rebuilding, reconciled
from budmem.recall.index import queries
from budmem.review import drifted_copies
from budmem.review.dismissals import Dismissals
from budmem.store import Store, hashlist
from budmem.store.git import driver_setup, team_logs
from budmem.store.listing import ANNOTATIONS
from budmem.store.location import ARCHIVE, LOGS, log_date
from budmem.text.plurals import count

_RECENT = 5


class Section(NamedTuple):
    name: str
    level: int
    entries: int  # the number of entries, including those in subsections


class Log(NamedTuple):
    path: str
    date: str | None
    entries: int


class Overview(NamedTuple):
    curated: int
    sections: list[Section]
    logs: list[Log]  # newest first
    archived: int  # the number of archived logs
    recent: list[Entry]
    without_cues: int


@reconciled
def overview(corpus: Corpus) -> Overview:
    index, curated = corpus.index, corpus.store.curated
    counts, lines = queries.sizes_of_files(index), queries.lines_in_file(index, curated)
    paths = [path for path in index.paths() if path not in (curated, ANNOTATIONS)]
    logs = [
        Log(path, log_date(path), counts.get(path, 0))
        for path in paths
        if not path.startswith(f"{ARCHIVE}/")
    ]
    logs.sort(key=lambda log: (log.date or "", log.path), reverse=True)
    recent = queries.latest(index, _RECENT)
    return Overview(
        len(lines),
        _sections(index.outline()["headings"], lines),
        logs,
        len(paths) - len(logs),
        recent,
        index.count_without_cues(),
    )


def _sections(headings: list[tuple[int, str, int]], lines: list[int]) -> list[Section]:
    sections = []
    # `start` and `ends` are not line numbers: each is the number of entries above some heading. A
    # section ends at the next heading of the same or a higher level. The headings are visited last
    # to first, so `ends[level]` already holds the end of the current heading's section.
    ends = [len(lines)] * 7
    for level, name, line in reversed(headings):
        start = bisect_left(lines, line)
        if level in (2, 3):
            sections.append(Section(name, level, ends[level] - start))
        ends[level:] = [start] * (7 - level)
    return sections[::-1]


@rebuilding
def advice(corpus: Corpus) -> list[str]:
    """Return a message for each problem with the store that the user should fix."""
    store = corpus.store
    unmerged = driver_setup.missing(store)
    found = [
        *_about_rule_files(corpus),
        curated_overflow(corpus),
        _differing_copies(corpus),
        unmerged and f"{unmerged} Run `budmem init`.",
        _untracked(store),
    ]
    return list(filter(None, found))


def _about_rule_files(corpus: Corpus) -> Iterator[str]:
    ties = corpus.index.detached()
    if ties:
        dismissed = Dismissals(corpus.store)
        stopped = sum(not dismissed.cover(drifted_copies.detached(tie)) for tie in ties)
        if stopped:
            yield (
                f"The cues and guards of {count(stopped, 'rule')} have stopped, since the rule is"
                " gone or reversed. `budmem review --kind detached` offers the remedies."
            )
    if drifted := rule_copies.drifted(corpus, rule_copies.imported(corpus)):
        yield (
            "The rule files no longer have the rules of"
            f" {count(sum(map(len, drifted.values())), 'copy')}."
            " `budmem import --rules` replaces copies by their rules."
            " `budmem review --kind rule-copies` lists them."
        )
    gone = [
        path
        for path in hashlist.shared_paths(corpus.store)
        if not os.path.lexists(corpus.store.base / path)
    ]
    if gone:
        yield (
            f"The shared rule file {gone[0]} is gone. `budmem import --rules` shares those that"
            " are there now."
        )


def _differing_copies(corpus: Corpus) -> str | None:
    if findings := drifted_copies.find(corpus):
        differing = count(len(findings), "entry")
        return (
            f"MEMORY.md and the logs disagree on {differing}. `budmem review --kind copies` says"
            " how."
        )
    return None


def _untracked(store: Store) -> str | None:
    if not (logs := team_logs.untracked_logs(store)):
        return None
    what, path = (f"{logs[0]} is", logs[0]) if len(logs) == 1 else (f"{len(logs):,} logs are", LOGS)
    path = str(store.root / path)
    # On Windows, `relpath` raises if the path is on another drive. The absolute path is then kept.
    with suppress(ValueError):
        path = os.path.relpath(path)
    command = f"git add {shlex.quote(path)}"
    return (
        f"{what} untracked, and git will not pull a log over one of the same name. Run `{command}`."
    )
