"""Find the entries that are relevant to a file of the repository."""

import os
import re
import unicodedata
from pathlib import Path, PurePosixPath

from budmem.entry import GENERAL, Entry
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.index.filters import Filters
from budmem.recall.index.index import NEWEST_FIRST
from budmem.recall.index.word_index import phrase
from budmem.store import Store
from budmem.text import globs
from budmem.text.lines import well_formed
from budmem.text.terms import words

_LINES = re.compile(r"(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?$")
_MOST_PER_REASON = 100
_MOST_LINKED = 300


def split_link(link: str) -> tuple[str, int | None, int | None]:
    """Split a link such as `a.py:3-9` into (path, first line, last line).

    A line number that the link does not have is None.
    """
    found = _LINES.search(link)
    path = (link[: found.start()] if found else link).replace("\\", "/").removeprefix("./")
    if not found:
        return path, None, None
    return path, int(found[1]), int(found[2]) if found[2] else None


def spellings(path: str) -> tuple[str, str, str]:
    """Return a path as given, in Unicode NFC and in NFD, since file systems differ on accents."""
    return path, _composed(path), unicodedata.normalize("NFD", path)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def on_disk(store: Store, path: str) -> str | None:
    """Return a path as it is spelt on disk, or None if it does not exist.

    `path` is relative to the git root. Its accented letters are tried in each Unicode form.
    """
    return next((each for each in spellings(path) if os.path.lexists(store.base / each)), None)


def covers(link: str, path: str) -> bool:
    """Return whether a link (a file, a folder or a glob) matches or contains a path."""
    return globs.covers(_composed(split_link(link)[0]), _composed(path))


def repository_path(store: Store, file: str | os.PathLike[str]) -> str | None:
    """Return a file's path from the git root, or None if the file is outside the repository.

    `file` may be relative to the working folder or to the git root.
    """
    given = Path(os.path.abspath(file if os.path.exists(file) else store.base / file))
    real = given.parent.resolve() / given.name
    return real.relative_to(store.base).as_posix() if real.is_relative_to(store.base) else None


def for_file(corpus: Corpus, path: str) -> list[tuple[Entry, str]]:
    """Return the current entries that are relevant to a file, as (entry, reason) pairs.

    The reason is "link" if the entry links to the file, "name" if its text mentions the file, or
    "service" if the entry and the file belong to the same service.
    """
    found: dict[str, tuple[Entry, str]] = {}
    for reason, entries in (("link", _linking), ("name", _naming), ("service", _of_service)):
        for entry in sorted(
            entries(corpus, _composed(well_formed(path))),
            key=lambda entry: (not entry.promoted, -entry.importance),
        ):
            if not (entry.superseded or entry.stale or entry.is_rule):
                found.setdefault(entry.id, (entry, reason))
    return list(found.values())


def _linking(corpus: Corpus, path: str) -> list[Entry]:
    """Return the entries that link to a path, most specific first: file, folder, then `*.py`."""
    nearness: dict[int, int] = {}
    for link, rows in queries.rows_by_link(corpus.index).items():
        if covers(link, path):
            length = len(re.split(r"[*?[{]", link)[0])
            nearness |= {row: max(length, nearness.get(row, 0)) for row in rows}
    entries = corpus.index.load(
        sorted(nearness, key=lambda row: (nearness[row], row))[-_MOST_LINKED:]
    )
    order = sorted(entries, key=lambda row: (-nearness[row], entries[row].path, entries[row].line))
    return [entries[row] for row in order]


def _naming(corpus: Corpus, path: str) -> list[Entry]:
    """Return the entries whose text mentions a path, or its last components.

    For the path `app/http.py`, a mention of `http.py` counts, but one of `lib/http.py` does not.
    """
    name = PurePosixPath(path).name
    clause = """row IN (SELECT rowid FROM words WHERE words MATCH ?)
        AND (instr(data, ?) OR instr(data, ?)) LIMIT ?"""
    has_all = " ".join(map(phrase, words(name.lower()))) or '""'
    candidates = corpus.index.select(clause, has_all, *spellings(name)[1:], _MOST_PER_REASON)
    # If the file's name is a plain lower-case word, such as "test", that word alone does not count
    # as a mention of the file.
    too_plain = name if name.isalpha() and name.islower() else None

    def names_it(entry: Entry) -> bool:
        typed = re.findall(r"[\w./@+-]+", _composed(entry.wording))
        paths = (word.rstrip(".").removeprefix("./") for word in typed)
        return any(each != too_plain and globs.ends_with(path, each) for each in paths)

    return list(filter(names_it, candidates))


def _of_service(corpus: Corpus, path: str) -> list[Entry]:
    """Return the entries of the services that a file belongs to.

    budmem.toml maps services to paths. A service with no paths there covers every folder that has
    the service's name.
    """
    mapped = corpus.store.config.services
    services = [
        name for name, paths in mapped.items() if any(covers(pattern, path) for pattern in paths)
    ]
    unmapped = {*path.lower().split("/")[:-1]} - {
        GENERAL,
        *(name.lower() for name, paths in mapped.items() if paths),
    }
    services += [name for name in corpus.index.services() if name.lower() in unmapped]
    if not services:
        return []
    condition, parameters = Filters(services=tuple(services), instructions=False).sql()
    order = NEWEST_FIRST.replace("ORDER BY", "ORDER BY promoted DESC, importance DESC,")
    return corpus.index.select(f"{condition} {order} LIMIT ?", *parameters, _MOST_PER_REASON)
