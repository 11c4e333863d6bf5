"""Get one entry, and the lines of the files that it links to."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from budmem.entry import Entry
from budmem.errors import BudmemError
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.links import on_disk, split_link
from budmem.secrets.filter import SecretFilter
from budmem.secrets.key_shapes import redaction
from budmem.store import Store
from budmem.store.git import git
from budmem.store.store import MAX_FILE_BYTES
from budmem.text.lines import split_lines
from budmem.writing import lookup

get = reconciled(lookup.get)
_AROUND = 5
_MOST_LINES = 30
_MOST_COLUMNS = 300
# The secret filter also scans this many lines before and after an excerpt, because a secret such as
# a private key can span lines.
_FILTER_MARGIN = 200


@dataclass(frozen=True)
class LinkedLines:
    path: str
    line: int
    text: str


class Shown(NamedTuple):
    entry: Entry
    # For an entry that is in both MEMORY.md and a daily log: the log's copy, if its text differs.
    logged: Entry | None
    files: list[LinkedLines]


@reconciled
def show(corpus: Corpus, entry_id: str, *, files: bool = False) -> Shown:
    entry = lookup.get(corpus, entry_id)
    logged = None
    if entry.log_path:
        # Imported only when needed, since this import takes as long as the rest of `show`.
        from budmem.writing.editing import logged_wording

        logged = logged_wording(corpus, entry)
    return Shown(entry, logged, linked_lines(corpus.store, entry) if files else [])


def linked_lines(store: Store, entry: Entry) -> list[LinkedLines]:
    """Return an excerpt of each file that the entry links to, with secrets redacted.

    Only regular files that git tracks are read.
    """
    found = (_excerpt(store, *split_link(link)) for link in entry.links) if store.repo else ()
    return [excerpt for excerpt in found if excerpt]


def _excerpt(store: Store, path: str, first: int | None, last: int | None) -> LinkedLines | None:
    path = on_disk(store, path) or path
    file = store.base / path
    try:
        if (
            os.path.realpath(file) != os.path.abspath(file)
            or not file.is_file()
            or file.stat().st_size > MAX_FILE_BYTES
        ):
            return None
        if {each.path for each in git.in_index(store.base, path)} != {path}:
            return None
        lines = split_lines(file.read_text("utf-8-sig"))
    except (BudmemError, OSError, ValueError):
        return None
    lines_before = _AROUND if last is None else 0
    start = max(0, (first or 1) - 1 - lines_before)
    end = min(last or (first + _AROUND if first else len(lines)), start + _MOST_LINES, len(lines))
    shown = _filtered(store, lines, start, end)
    text = "\n".join(line.rstrip()[:_MOST_COLUMNS] for line in split_lines(shown))
    return LinkedLines(path, start + 1, text) if text.strip() else None


def _filtered(store: Store, lines: list[str], start: int, end: int) -> str:
    before = "".join(lines[max(0, start - _FILTER_MARGIN) : start])
    wanted = "".join(lines[start:end])
    after = "".join(lines[end : end + _FILTER_MARGIN])
    for leak in reversed(SecretFilter(store).find(before + wanted + after)):
        low, high = max(0, leak.start - len(before)), leak.end - len(before)
        if high > 0 and low < len(wanted):
            wanted = wanted[:low] + redaction(leak.type) + wanted[high:]
    return wanted
