"""Find entries that link to or mention a path that no longer exists, for `review` and `verify`."""

import logging
import re
from collections.abc import Container, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from budmem.entry import Entry, has_own_title
from budmem.errors import GitError, InvalidInputError
from budmem.findings import Evidence, Finding
from budmem.recall.links import covers, on_disk, spellings, split_link
from budmem.store import Store
from budmem.store.git.code_history import History
from budmem.text.globs import ends_with, is_glob
from budmem.writing.lookup import name_of

log = logging.getLogger(__name__)

# Matches a word that may be a path. A URL is matched whole, so that no part of it is taken for a
# path. Brackets are allowed after a slash, for web routes such as `app/[id]/page.tsx`.
_WORD = re.compile(r"://\S*|(?:[\w.@+~/\\-]|(?<=/)(?:\[[\w.]{1,40}\]|\(\w{1,40}\)))+")
_LOOKS_LIKE_PATH = re.compile(r"[\w\])]/|\.\w|^[A-Z][a-z]+file$")
_ELSEWHERE = re.compile(r"^(?:[/~]|[A-Za-z]:/)|://|(?:^|/)\.\.(?:/|$)")
_LONGEST = 1000


def _finding(entry: Entry, name: str, path: str, successor: str | None = None) -> Finding:
    """Report that an entry refers to `path`, which was deleted or renamed to `successor`.

    `name` is the path as the entry spells it, which may leave out leading folders.
    """
    verb = "links to" if is_link(entry, name) else "names"
    fate = f"was renamed to {successor}" if successor else "is gone"
    return Finding.on(
        "stale-link",
        [entry],
        f"{name_of(entry)} {verb} {name}, which {fate}",
        about=[name],
        evidence=(Evidence.of_path(path, successor),),
        dead_path=name,
        target=successor,
    )


def find_dead_links(store: Store, entries: Sequence[Entry]) -> list[Finding]:
    """Find the entries' links, and the paths in their texts, whose files no longer exist.

    A link is reported whenever its file is missing. A word in a text counts as a path only if git
    once tracked such a file, so that "Node.js" is not reported.
    """
    if store.personal:
        return []
    if store.repo:
        try:
            return DeadPaths(store.repo).find(entries)
        except GitError as error:
            log.warning("Only links are checked, not the paths in texts. %s", error)
    return [_finding(entry, path, path) for entry, path in missing_links(store, entries)]


def missing_links(store: Store, entries: Sequence[Entry]) -> list[tuple[Entry, str]]:
    """Find the links whose files are not on disk, without asking git."""
    return [
        (entry, path)
        for entry in entries
        for path in linked(entry)
        if _is_plain_path(path) and not is_glob(path) and not on_disk(store, path)
    ]


class DeadPaths:
    """Finds references to paths that no longer exist in a repository, and follows their renames."""

    def __init__(self, repo: Path) -> None:
        self.history = History(repo)
        self._is_dead = cache(self._is_dead_link)

    def find(self, entries: Sequence[Entry], only: Container[str] | None = None) -> list[Finding]:
        """Report the paths that the entries link to or mention, and that no longer exist.

        If `only` is given, just those paths are checked, which may avoid reading git's history.
        """
        found = []
        for entry in entries:
            names, links = _named(entry), linked(entry)
            for name in names | dict.fromkeys(links):
                if only is not None and name not in only:
                    continue
                is_dead_link = name in links and self._is_dead(name)
                path = name if is_dead_link else name in names and self._once_named(name)
                if not path:
                    continue
                successor = self.history.successor(path)
                others = names.keys() - {name}
                tells_of_move = successor and any(ends_with(successor, each) for each in others)
                if name in links or not tells_of_move:
                    found.append(_finding(entry, name, path, successor))
        # Do not report a missing file that git ignores, unless it was renamed. Such files are
        # generated or local, so they may exist in another clone.
        ignored = self.history.ignored({dead.evidence[0].about for dead in found})
        return [dead for dead in found if dead.target or dead.evidence[0].about not in ignored]

    def _is_dead_link(self, path: str) -> bool:
        if any(map(self.history.is_present, spellings(path))):
            return False
        if is_glob(path) and any(covers(path, file) for file in self.history.files):
            return False
        return _is_plain_path(path) or path in self.history.absent.ending_in(path)

    def _once_named(self, name: str) -> str | None:
        """Return the deleted path that ends in `name`.

        Return None if there is no such path, or if an existing path also ends in `name`.
        """
        if any(map(self.history.present.ending_in, spellings(name))):
            return None
        paths = self.history.absent.ending_in(name)
        path = name if name in paths else next(iter(paths), None)
        return None if path is None or self.history.is_present(path) else path


def repaired(entry: Entry, dead: Finding, target: str | None) -> dict[str, Any]:
    """Return the changes that replace an entry's dead path with `target`.

    If `target` is None, the changes remove the dead link.
    """
    path = dead.dead_path
    links = [
        _redirected(link, target) if _link_path(link) == path else link for link in entry.links
    ]
    changes: dict[str, Any] = {"links": tuple(filter(None, links))}
    if target:
        name = target.removeprefix(dead.evidence[0].about.removesuffix(path))
        changes["text"] = _respelled(entry.text, path, name)
        changes["title"] = (
            _respelled(entry.title, path, name) if has_own_title(entry) else entry.title
        )
    if changed := {name: value for name, value in changes.items() if value != getattr(entry, name)}:
        return changed
    raise InvalidInputError(
        f"Git knows no new path for {path}. Give one with --to, edit {entry.id}, or retire it."
    )


def is_link(entry: Entry, path: str) -> bool:
    return path in linked(entry)


def linked(entry: Entry) -> list[str]:
    return [
        path
        for path in map(_link_path, entry.links)
        if path and not _ELSEWHERE.search(path) and "\0" not in path
    ]


def _link_path(link: str) -> str:
    return split_link(link)[0].partition("#")[0].rstrip("/")


def _named(entry: Entry) -> dict[str, None]:
    texts = (entry.title, entry.text) if has_own_title(entry) else (entry.text,)
    return dict.fromkeys(path for text in texts for _, path in paths_in(text))


def paths_in(text: str) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield ((start, end), path) for each word of a text that could be a relative path."""
    for found in _WORD.finditer(text):
        word = found[0].rstrip(".").replace("\\", "/")
        if len(word) < _LONGEST and _LOOKS_LIKE_PATH.search(word) and not _ELSEWHERE.search(word):
            start = found.start() + (2 if word.startswith("./") else 0)
            path = word.removeprefix("./").rstrip("/")
            yield (start, start + len(path)), path


def _is_plain_path(path: str) -> bool:
    """Whether a link looks like a file path or glob, and not a reference such as "PAY-7"."""
    return " " not in path and bool(_LOOKS_LIKE_PATH.search(path) or is_glob(path))


def _redirected(link: str, target: str | None) -> str | None:
    """Point a link at `target`, keeping any line number, anchor or slash after its path.

    Return None if `target` is None.
    """
    spelled = link.replace("\\", "/").removeprefix("./")
    return target and target + spelled.removeprefix(_link_path(link))


def _respelled(text: str, path: str, target: str) -> str:
    pieces, position = [], 0
    for (start, end), found in paths_in(text):
        if found == path:
            pieces += [text[position:start], target]
            position = end
    return "".join(pieces) + text[position:]
