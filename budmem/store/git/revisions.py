"""The commits that changed one entry, and what each changed."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from difflib import get_close_matches
from itertools import chain
from typing import Any, NamedTuple

from budmem.entry import FIELDS, Entry
from budmem.markdown.parse import parse
from budmem.store.git import git
from budmem.store.git.versions import Step, Versions, find_head
from budmem.store.location import ARCHIVE, LOGS
from budmem.store.store import Store

_ATTRIBUTES = ("title", "text", *(name for name in FIELDS if name not in ("id", "date")), "superseded")
_COMPARED = 500  # characters of a text


class Revision(NamedTuple):
    commit: str  # empty for what is not committed yet
    came_into: list[str]  # the files that first held it here
    changes: dict[str, tuple[Any, Any]]  # each attribute that changed, before and after
    author: str = ""
    day: str = ""
    subject: str = ""


def revisions(store: Store, entry: Entry) -> list[Revision]:
    """The latest first. Files are told apart by name alone, so that archiving a log changes nothing."""
    home = store.root.relative_to(store.base).as_posix()
    own = {posixpath.basename(path): path for path in filter(None, (entry.log_path, entry.path))}
    moved = [f"{folder}/{name}" for name, path in own.items() if path.startswith(LOGS) for folder in (LOGS, ARCHIVE)]
    paths = [posixpath.normpath(f"{home}/{path}") for path in (*own.values(), *moved)]
    with closing(Versions(store.base, find_head(store).commit)) as versions:
        commits = versions.log(paths=paths)
        changes = defaultdict(list)
        for commit in commits:
            for name, step in _by_name(commit.steps).items():
                changes[name].append((commit.id, step))
        found = {commit: Revision(commit, [], {}) for commit in ("", *(commit.id for commit in commits))}
        for name, path in own.items():
            for at, old, new in _in_file(store, versions, entry, path, changes[name]):
                found[at].came_into.extend([] if old else [path])
                found[at].changes.update(_changes(old, new) if old else {})
    return _signed(store, [each for each in found.values() if each.came_into or each.changes])


def _changes(old: Entry, new: Entry) -> dict[str, tuple[Any, Any]]:
    """Not a title that only repeats the text's first words, or the headings above it."""
    titles = [each.title * (each.wording != each.text) for each in (old, new)]
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in _ATTRIBUTES} | {"title": (titles[0], titles[1])}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _by_name(steps: list[Step]) -> dict[str, Step]:
    """A file that was moved has two steps, which become one."""
    found: dict[str, Step] = {}
    for step in steps:
        other = found.get(name := posixpath.basename(step.path), step)
        found[name] = Step(name, step.old or other.old, step.new or other.new)
    return found


def _in_file(
    store: Store, versions: Versions, entry: Entry, path: str, changes: list[tuple[str, Step]]
) -> Iterator[tuple[str, Entry | None, Entry]]:
    """Each commit that may have changed the entry, back to the one that brought it in."""

    def text(blob: str | None) -> str:
        return ((blob and versions.read(blob)) or b"").decode(errors="replace")

    uncommitted = "", text(changes[0][1].new if changes else None), store.read(path)
    lines = ""
    for commit, before, after in chain([uncommitted], ((c, text(step.old), text(step.new)) for c, step in changes)):
        if lines and lines in before and lines in after:
            continue
        old, new = (parse(each, path) for each in (before, after))
        if later := next((each for each in new.entries if each.id == entry.id), None):
            yield commit, (earlier := _forerunner(later, old.entries, new.entries)), later
            if earlier is None:
                return
            # With the next line, which could be a part of it in another version.
            entry, lines = earlier, "".join(old.lines[earlier.line - 1 : earlier.end_line + 1])


def _forerunner(entry: Entry, old: list[Entry], new: list[Entry]) -> Entry | None:
    """An entry with no written id gets another when it is reworded. It was the most alike of those that then went."""
    kept = {each.id for each in new}
    gone = {each.text[:_COMPARED]: each for each in old if each.id not in kept}
    same = next((each for each in old if each.id == entry.id), None)
    return same or next((gone[text] for text in get_close_matches(entry.text[:_COMPARED], gone, 1)), None)


def _signed(store: Store, found: list[Revision]) -> list[Revision]:
    commits = "\n".join(each.commit for each in found if each.commit).encode()
    asked = ("log", "--no-walk", "--stdin", "--no-show-signature", "-z", "--format=%H%n%aN%n%as%n%s")
    rows = git.output(store.base, *asked, stdin=commits, env=git.OFFLINE).decode(errors="replace") if commits else ""
    signs = {commit: sign for commit, *sign in (row.split("\n", 3) for row in rows.split("\0"))}
    return [Revision(*each[:3], *signs.get(each.commit, ())) for each in found]
