"""What a store holds, at a glance."""

from bisect import bisect_left
from typing import NamedTuple

from budmem.entry import Entry
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.index import NEWEST_FIRST
from budmem.store.location import ARCHIVE, log_date

_RECENT = 5


class Section(NamedTuple):
    name: str
    level: int
    entries: int  # with those of its subsections


class Log(NamedTuple):
    path: str
    date: str | None
    entries: int


class Overview(NamedTuple):
    curated: int
    sections: list[Section]
    logs: list[Log]  # newest first
    archived: int  # logs
    recent: list[Entry]


@reconciled
def overview(corpus: Corpus) -> Overview:
    index, curated = corpus.index, corpus.store.curated
    counts = dict(index.db.execute("SELECT path, count(*) FROM places GROUP BY path"))
    found = index.db.execute("SELECT line FROM entries WHERE path = ? AND NOT superseded ORDER BY line", (curated,))
    lines = [line for (line,) in found]
    paths = [path for path in index.paths() if path != curated]
    logs = [Log(path, log_date(path), counts.get(path, 0)) for path in paths if not path.startswith(f"{ARCHIVE}/")]
    logs.sort(key=lambda log: (log.date or "", log.path), reverse=True)
    recent = index.select(f"NOT superseded AND origin != 'instructions' {NEWEST_FIRST} LIMIT ?", _RECENT)
    return Overview(len(lines), _sections(index.outline()["headings"], lines), logs, len(paths) - len(logs), recent)


def _sections(headings: list[tuple[int, str, int]], lines: list[int]) -> list[Section]:
    sections = []
    ends = [len(lines)] * 7  # for each level, how many entries stand before the next heading that ends it
    for level, name, line in reversed(headings):
        start = bisect_left(lines, line)
        if level in (2, 3):
            sections.append(Section(name, level, ends[level] - start))
        ends[level:] = [start] * (7 - level)
    return sections[::-1]
