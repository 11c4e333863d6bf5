"""The files and the services that a prompt names, and the entries that belong to them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from budmem.entry import GENERAL, Entry
from budmem.errors import GitError
from budmem.recall import links
from budmem.recall.index import queries
from budmem.recall.index.filters import Filters
from budmem.recall.index.index import Index
from budmem.recall.index.word_index import Selection
from budmem.store import Store
from budmem.store.git import git
from budmem.text.globs import ends_with, is_glob
from budmem.text.terms import words

_PATH = re.compile(r"[\w.+\[\]-]*(?:[/\\][\w.+@\[\]-]+)+|[\w.-]*\w\.[^\W\d]\w*|\b[A-Z][a-z]+file\b")
_CODE_NAME = re.compile(
    r"\b(?=\w*(?:[a-z][A-Z]|[^\W_]_[^\W_]))[A-Za-z_]\w{4,}|\b[A-Za-z_]\w{3,}(?=\(\))|(?<=`)\w{4,}(?=`)"
)
_LONGEST_WORD = 300
_MOST_MENTIONS = 24
# An identifier that occurs in more linked files than this is ignored: it is too widely used to show
# which file the prompt is about.
_MOST_FILES = 3
_MOST_SEARCHED = 500  # the most paths passed to `git grep`, since a command line is limited
_GREP_SECONDS = 0.5

# What is added to the score of an entry whose `Service` field names a service, such as "billing".
# The first value applies if the prompt names that service, and the second if it names only other
# services. Both are small, because work on one service often needs another service's entries.
_BY_FIELD = (0.01, -0.05)
# The score bonus and penalty for an entry that links to a service's whole folder, such as
# `services/billing/`. They are larger than `_BY_FIELD`, because such a link is stronger evidence
# that the entry applies only to that service.
_BY_FOLDER = (0.05, -0.2)
# Only a folder exactly two levels deep, such as `services/billing/`, counts as a service. A
# top-level folder such as `tests/` does not, and nor does one deep inside a package.
_SERVICE_FOLDER = re.compile(r"[\w-]+/([\w-]+)/")


def linked(index: Index, project: Store, text: str) -> dict[int, str]:
    """Find the entries that link to a file mentioned in `text`.

    `text` can mention a file by its path, or by an identifier that occurs in the file, such as a
    function's name. Return a map from each entry's row number in the index to that path or
    identifier.
    """
    rows = defaultdict[str, list[int]](list)
    for link, linking in queries.rows_by_link(index).items():
        rows[links.split_link(link)[0]] += linking
    if not rows:
        return {}
    text = " ".join(
        word for word in text.split() if len(word) <= _LONGEST_WORD and "://" not in word
    )
    paths, names = (
        list(dict.fromkeys(kind.findall(text)))[:_MOST_MENTIONS] for kind in (_PATH, _CODE_NAME)
    )
    mentioned = [(path, link) for path in paths for link in _linking(project, path, rows)]
    mentioned += [
        (name, link)
        for name, file in _holding(project, names, rows)
        for link in rows
        if links.covers(link, file)
    ]
    return {row: mention for mention, link in reversed(mentioned) for row in rows[link]}


def _linking(project: Store, given: str, linked: Collection[str]) -> list[str]:
    """Return the links in `linked` that match the path `given`.

    `given` need not be relative to the git root. It may have extra leading folders, as
    `/app/src/db.py` in a stack trace does. It may also lack some, as `db.py` does.
    """
    path = PurePosixPath(given.replace("\\", "/").rstrip(".")).as_posix()
    parts = path.split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    inside = (tail for tail in tails if tail and not tail.startswith(("/", "..")))
    real = next((tail for tail in inside if links.on_disk(project, tail)), path)
    return [link for link in linked if links.covers(link, real) or ends_with(link, path)]


def _holding(
    project: Store, names: Collection[str], linked: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield (name, file) for each linked file that contains one of the identifiers `names`."""
    paths = [
        path
        for path in linked
        if not is_glob(path) and not path.startswith(("/", "..")) and links.on_disk(project, path)
    ]
    if not (names and paths and project.repo):
        return

    files = defaultdict(set)
    with suppress(GitError, OSError):
        for file, name in git.find_words(
            project.repo, names, paths[:_MOST_SEARCHED], _GREP_SECONDS
        ):
            files[name].add(file)
    for name in names:
        if len(files[name]) <= _MOST_FILES:
            yield from ((name, file) for file in sorted(files[name]))


class Services:
    """The services (parts of the project, such as "billing") that a prompt names, in lower case."""

    def __init__(self, index: Index, text: str) -> None:
        self._known = _folders(queries.rows_by_link(index))
        self._known |= {name.lower() for name in index.services()} - {GENERAL}
        said = f" {' '.join(words(text))} "
        self._named = {
            name for name in self._known if f" {' '.join(words(name))} " in said and text
        }

    def preference(self, entry: Entry) -> float:
        """Return a score bonus if the prompt names the entry's service, such as "billing".

        Return a penalty if the prompt names only other services. Return 0 if the prompt names no
        service, or if the entry has none.
        """
        folders = _folders(entry.links)
        own = self._known.intersection(folders or map(str.lower, entry.services))
        if not (self._named and own):
            return 0.0
        if_named, if_other = _BY_FOLDER if folders else _BY_FIELD
        return if_named if own & self._named else if_other

    def narrowed(self, selection: Selection) -> Selection | None:
        """Keep only the selected entries that are about a service that the prompt names.

        A service is a part of the project, such as "billing". Return None if the prompt names no
        service.
        """
        if not self._named:
            return None
        condition, names = Filters(services=tuple(self._named)).sql()
        condition += " OR instr(lower(links), ?)" * len(self._named)
        return selection.narrowed(condition, *names, *(f"{name}/" for name in self._named))


def _folders(links: Iterable[str]) -> set[str]:
    """Return the service names in folder links, such as "billing" for `services/billing/`."""
    matches = map(_SERVICE_FOLDER.fullmatch, links)
    return {found[1].lower() for found in matches if found}
