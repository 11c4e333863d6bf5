"""The entries that link to a file which a prompt names, by its path or by a name from its code."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from budmem.errors import GitError
from budmem.recall import links
from budmem.recall.index.index import Index
from budmem.store import Store
from budmem.store.git import git
from budmem.text.globs import ends_with, is_glob

_PATH = re.compile(r"[\w.+\[\]-]*(?:[/\\][\w.+@\[\]-]+)+|[\w.-]*\w\.[^\W\d]\w*|\b[A-Z][a-z]+file\b")
_CODE_NAME = re.compile(
    r"\b(?=\w*(?:[a-z][A-Z]|[^\W_]_[^\W_]))[A-Za-z_]\w{4,}|\b[A-Za-z_]\w{3,}(?=\(\))|(?<=`)\w{4,}(?=`)"
)
_LONGEST_WORD = 300
_MOST_MENTIONS = 24
# A name in more of the linked files than this is used all over, and says nothing of where the work
# is.
_MOST_FILES = 3
_MOST_SEARCHED = 500  # linked paths, which a command line must hold
_GREP_SECONDS = 0.5


def linked(index: Index, project: Store, text: str) -> dict[int, str]:
    """The rows of entries that link to a mentioned file, each with the path or name mentioned."""
    listed = index.db.execute(
        f"SELECT row, links FROM entries WHERE links IS NOT NULL AND {index.current}"
    ).fetchall()
    rows = defaultdict(list)
    for row, own in listed:
        for link in own.split("\n"):
            rows[links.split_link(link)[0]].append(row)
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
    """The links that cover a path, which may have another root (in a trace) or be only an end."""
    path = PurePosixPath(given.replace("\\", "/").rstrip(".")).as_posix()
    parts = path.split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    inside = (tail for tail in tails if tail and not tail.startswith(("/", "..")))
    real = next((tail for tail in inside if links.on_disk(project, tail)), path)
    return [link for link in linked if links.covers(link, real) or ends_with(link, path)]


def _holding(
    project: Store, names: Collection[str], linked: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield (name, file) for the linked files whose code has one of the names."""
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
