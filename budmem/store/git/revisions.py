"""The commits that changed one entry, and what each changed."""

import posixpath
from collections.abc import Iterator
from contextlib import closing
from difflib import get_close_matches
from typing import Any, NamedTuple

from budmem.entry import FIELDS, Entry, heading_of
from budmem.markdown.parse import parse
from budmem.store.git import git
from budmem.store.git.head import Head, find_head
from budmem.store.git.versions import Versions
from budmem.store.location import ARCHIVE, LOGS
from budmem.store.store import Store

_ATTRIBUTES = (
    "title",
    "text",
    *(name for name in FIELDS if name not in ("id", "date")),
    "superseded",
)
_COMPARED = 200  # characters of a text
_LOG = (
    "log",
    "--follow",
    "--topo-order",
    "--root",
    "-c",
    "--raw",
    "-z",
    "--no-abbrev",
    "--no-show-signature",
)
_FORMAT = "--format=%x01%H%n%ct%n%P%n%aN%n%as%n%s"


class Commit(NamedTuple):
    id: str = ""  # empty for what is not committed yet
    time: float = float("inf")
    author: str = ""  # empty for a shallow clone's oldest commit, which stands for all before it
    day: str = ""
    subject: str = ""


class Revision(NamedTuple):
    commit: Commit
    came_into: list[str]  # the files that this commit added the entry to
    changes: dict[str, tuple[Any, Any]]  # each attribute that changed, before and after


def revisions(store: Store, entry: Entry) -> list[Revision]:
    """Return the revisions of an entry, the latest first."""
    head, found = find_head(store), dict[Commit, Revision]()
    with closing(Versions(store.base, head.commit)) as versions:
        for path in filter(None, (entry.path, entry.log_path)):
            for commit, old, new in _steps(entry.id, path, _texts(store, versions, head, path)):
                revision = found.setdefault(commit, Revision(commit, [], {}))
                if old:
                    revision.changes.update(_changes(old, new))
                else:
                    revision.came_into.append(path)
    return sorted(found.values(), key=lambda each: (-each.commit.time, bool(each.came_into)))


def _steps(
    entry_id: str, path: str, texts: Iterator[tuple[Commit, list[str]]]
) -> Iterator[tuple[Commit, Entry | None, Entry]]:
    """Yield each commit whose entry differs from every parent's, back to the one that added it."""
    ids, lines = {entry_id}, None
    for commit, (*parents, text) in texts:
        if lines and all(lines in f"{each}\0" for each in (*parents, text)):
            continue
        document = parse(text, path)
        if not (new := next((each for each in document.entries if each.id in ids), None)):
            continue
        found = (
            _earlier_version(new, parse(each, path).entries, document.entries) for each in parents
        )
        if not (earlier := list(filter(None, found))):
            yield commit, None, new
            return
        if all(_changes(old, new) for old in earlier):
            yield commit, earlier[0], new
        ids.update(old.id for old in earlier)
        # Include the next line or the end of the file, since in another version the entry may
        # continue there.
        lines = "".join([*document.lines, "\0"][new.line - 1 : new.end_line + 1])


def _earlier_version(entry: Entry, old: list[Entry], new: list[Entry]) -> Entry | None:
    """Find an entry in the `old` version of its file.

    Rewording changes a derived id, so fall back on the most similar entry that `new` lacks.
    """
    kept = {each.id for each in new}
    gone = {each.text[:_COMPARED]: each for each in old if each.id not in kept}
    same = next((each for each in old if each.id == entry.id), None)
    return same or next(
        (gone[text] for text in get_close_matches(entry.text[:_COMPARED], gone, 1)), None
    )


def _changes(old: Entry, new: Entry) -> dict[str, tuple[Any, Any]]:
    """Return the attributes that differ. A title derived from the text or section is ignored."""
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in _ATTRIBUTES}
    pairs["title"] = heading_of(old), heading_of(new)
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _texts(
    store: Store, versions: Versions, head: Head, path: str
) -> Iterator[tuple[Commit, list[str]]]:
    """Yield each commit of a file, through renames, with its parents' texts and then its own."""

    def text(blob: str) -> str:
        return ((blob.strip("0") and versions.read(blob)) or b"").decode(errors="replace")

    # The move of a log to the archive may not be committed yet.
    places = [path]
    if path.startswith(f"{ARCHIVE}/"):
        places.append(f"{LOGS}/{posixpath.basename(path)}")
    held = (
        (each, git.answer(store.root, "rev-parse", "--quiet", "--verify", f"HEAD:./{each}"))
        for each in places
    )
    committed, blob = next((pair for pair in held if pair[1]), (path, ""))
    yield Commit(), [text(blob), store.read(path)]
    log = git.output(store.root, *_LOG, _FORMAT, head.commit, "--", committed, env=git.OFFLINE)
    for record in log.decode(errors="replace").split("\x01")[1:]:
        about, *fields = record.split("\0")
        header = next((field.strip() for field in fields if field.strip().startswith(":")), None)
        if header:
            commit, time, parents, author, day, subject = about.split("\n", 5)
            sides = header.count(":") + 1
            is_edge = head.is_shallow and not parents
            signed = Commit(commit, int(time), "" if is_edge else author, day, subject)
            yield signed, [text(each) for each in header.split()[sides : 2 * sides]]
