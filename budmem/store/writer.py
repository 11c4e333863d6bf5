"""Create a store's files, change the entries in them, and move old logs to the archive.

A change is spliced into the file's text, and the result is parsed. If any entry would not parse
back with the same text, nothing is written. The old and the new text are recorded for `undo` first.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from budmem.entry import GUARD_FIELDS, Entry
from budmem.errors import StoreError
from budmem.markdown import placement, render, splice, tables
from budmem.markdown.document import Document, Span
from budmem.markdown.parse import parse
from budmem.markdown.sections import SERVICES, TITLE
from budmem.markdown.splice import Splice
from budmem.store import disk, location, sparse_checkout
from budmem.store.git.privacy import private_paths
from budmem.store.listing import README
from budmem.store.local import undo_log
from budmem.store.location import ARCHIVE, LOGS, log_date
from budmem.store.store import Store

log = logging.getLogger(__name__)


_README = """\
# Memory

This folder and `../MEMORY.md` are the project's memory, for its team and their coding agents. \
They are plain markdown:
edit them by hand, review them and commit them like any other file. \
The `budmem` command adds to them and searches them.

- `YYYY-MM-DD.md` is one day's log. Other markdown files here are searched too, apart from this one.
- `../MEMORY.md` is the curated part, which agents see first. `budmem promote` puts an entry there.
- `archive/` holds the logs that `budmem clean` has moved. They are still searched.

After cloning, run `budmem init` once, so that git merges these files entry by entry.

An entry looks like this. Only the heading and the text are needed.

```markdown
## [14:32] Use structlog for logging

**Category**: convention
**Service**: api, worker
**Tags**: structlog, logging

> Always use structlog for logging in Python services.

---
```

The categories are `correction`, `pattern`, `preference`, `architecture` and `convention`.
"""


def load(store: Store, path: str) -> Document:
    """Parse a file that is about to be written, or raise StoreError if it cannot be written."""
    if (file := store.resolve(path)).exists() and not (
        os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
    ):
        raise StoreError(f"{path} is read-only.")
    return _writable(store.read(path), path)


def append(store: Store, path: str, entries: Sequence[Entry]) -> None:
    """Add entries to the end of a log, which is created if need be."""

    def place(document: Document) -> list[Splice]:
        day = log_date(path)
        is_blank = not any(map(str.strip, document.lines))
        title = [[render.log_title(day) if day else "# Learnings"]] if is_blank else []
        return [splice.append(document, [*title, *map(render.log_entry, entries)])]

    extend(store, path, entries, place)


def extend(
    store: Store, path: str, entries: Sequence[Entry], place: Callable[[Document], list[Splice]]
) -> None:
    """Add entries to a file, creating it if needed. `place` returns the edits that insert them."""

    def change(text: str) -> str:
        document = _writable(text, path)
        return _checked(document, place(document), entries).text

    undo_log.rewrite(store, path, change)


def revise(store: Store, path: str, changes: Mapping[str, Callable[[Entry], Entry | None]]) -> bool:
    """Apply `changes`, which maps an entry's id to a function that returns its new version.

    If the function returns None, the entry is removed. Return whether the file changed.
    """
    return undo_log.rewrite(store, path, lambda text: revised(_writable(text, path), changes))


def revised(document: Document, changes: Mapping[str, Callable[[Entry], Entry | None]]) -> str:
    """Return a document's text with `changes` applied, without writing it.

    `changes` maps an entry's id to a function that returns its new version, or None to remove it.
    """
    splices, written, gone, ids = [], [], [], []
    for span in document.spans:
        if span.entry.id not in changes:
            ids.append(span.entry.id)
            continue
        new = changes[span.entry.id](span.entry)
        gone.append(span.entry)
        if new:
            _keep_row_whole(document, span, new)
            splices += splice.revise(document, span, new)
            written.append(new)
            ids.append(new.id)
        else:
            splices.append(splice.remove(document, span))
    if missing := changes.keys() - {entry.id for entry in gone}:
        raise StoreError(
            f"{min(missing)} has just been changed in {document.path}. Look at it again."
        )
    head = next(iter(tables.needed_heads(document, changes.keys() - set(ids))), None)
    if head:
        raise StoreError(
            f"{document.path}:{head.line} is the head of a table, "
            "so it goes only with all of its rows."
        )
    result = _checked(document, splices, written, gone)
    if _guards(written) - _guards(result.entries):
        raise StoreError(
            f"The guards would not read back whole from {document.path}, "
            "so change them there by hand."
        )
    return _with_ids(result, ids) if len(ids) < len(document.spans) else result.text


def _guards(entries: Iterable[Entry]) -> set[tuple[str, str, str]]:
    return {
        (entry.id, name, each)
        for entry in entries
        for name in GUARD_FIELDS
        for each in getattr(entry, name)
    }


def _keep_row_whole(document: Document, span: Span, new: Entry) -> None:
    if span.form == "row" and (new.wording != new.text or "|" not in new.text or "\n" in new.text):
        place = f"{document.path}:{span.entry.line}"
        raise StoreError(
            f"{place} is a table row, so it has no title, "
            "and its text is one line such as `| a | b |`."
        )


def _with_ids(document: Document, ids: Sequence[str]) -> str:
    """Return the document's text, with ids added where needed so that no entry's id changes.

    `ids` are the entries' ids before an edit, in order. If an entry's id is not written in the
    file, it is derived from the entry's text and from how many earlier entries have the same text.
    So removing an earlier duplicate would change that id. Writing the old id into the entry
    prevents that.
    """
    pairs = zip(document.spans, ids, strict=True) if len(ids) == len(document.spans) else ()
    shifted = [(span, replace(span.entry, id=old)) for span, old in pairs if span.entry.id != old]
    return splice.apply(
        document, [each for span, entry in shifted for each in splice.revise(document, span, entry)]
    )


def add_bullets(store: Store, entries: Mapping[tuple[str, ...], Sequence[Entry]]) -> bool:
    """Add entries to MEMORY.md, and return whether the file changed.

    `entries` maps each section's path of headings to the entries to add there. A missing section is
    created, even if its list of entries is empty.
    """
    path = store.curated

    def change(text: str) -> str:
        document = _writable(text if text.strip() else f"# {TITLE}\n", path)
        for section, own in entries.items():
            lines = [line for entry in own for line in placement.bullet(entry)]
            document = _checked(document, [placement.insert(document, section, lines)], own)
        return document.text

    return bool(entries) and undo_log.rewrite(store, path, change)


def move_bullets(store: Store, ids: Collection[str], section: Sequence[str]) -> None:
    """Move entries of MEMORY.md to another section, without reformatting their lines."""
    path = store.curated

    def change(text: str) -> str:
        document = _writable(text, path)
        spans = [span for span in document.spans if span.entry.id in ids]
        lines = [
            line.rstrip("\r\n") for span in spans for line in document.lines[span.start : span.end]
        ]
        rest = parse(
            splice.apply(document, [splice.remove(document, span) for span in spans]), path
        )
        return _checked(
            rest, [placement.insert(rest, section, lines)], [span.entry for span in spans]
        ).text

    undo_log.rewrite(store, path, change)


def _writable(text: str, path: str) -> Document:
    document = parse(text, path)
    if document.conflicted:
        raise StoreError(
            f"{path} has git conflict markers, so it is not written to. Run `budmem resolve` first."
        )
    problem = next((each for each in document.problems if each.kind == "unreadable"), None)
    if problem:
        raise StoreError(
            f"{path}:{problem.line}: {problem.message} Until then, the file is not written to."
        )
    return document


def _checked(
    document: Document,
    splices: list[Splice],
    written: Iterable[Entry],
    gone: Collection[Entry] = (),
) -> Document:
    """Apply the edits in `splices`, and return the result parsed again.

    Raise StoreError if an entry's text would be lost. The result must contain the new entries in
    `written`. It must also keep the document's old entries, except those in `gone`.
    """
    result = parse(splice.apply(document, splices), document.path)
    closed = bool(document.closer) and not result.closer
    before = document.entries[:-1] if closed and document.closer != "-->" else document.entries
    expected = Counter(entry.text for entry in before) - Counter(entry.text for entry in gone)
    expected.update(entry.text for entry in written)
    if expected - Counter(entry.text for entry in result.entries):
        raise StoreError(
            f"This change would not read back whole from {document.path}, so make it there by hand."
        )
    if closed:
        what = "comment" if document.closer == "-->" else "fence"
        log.warning("%s ended inside a %s, which is now closed.", document.path, what)
    return result


def create_store(store: Store, services: Sequence[str] = ()) -> list[str]:
    """Create a new store's missing files and sections, and return the changed paths.

    These writes are not recorded for `budmem undo`.
    """
    with store.locked(), undo_log.unrecorded():
        texts = {store.curated: placement.skeleton(services), README: _README}
        changed = [path for path, text in texts.items() if _create(store, path, text)]
        if add_bullets(store, {(SERVICES, service): [] for service in services}):
            changed.append(store.curated)
        return changed


def _create(store: Store, path: str, text: str) -> bool:
    return not (store.root / path).exists() and store.rewrite(path, lambda old: old or text)


_LONGEST_NAME = 255  # bytes, on most file systems


@dataclass(frozen=True)
class Move:
    date: str
    source: str
    target: str


class Plan(NamedTuple):
    """The logs to move to the archive, and the logs that must stay where they are.

    A log stays if moving it would change whether git ignores it. The move would either commit a
    private log, or make git ignore a shared one.
    """

    moves: list[Move]
    would_be_committed: list[Move]
    would_be_ignored: list[Move]


def plan(store: Store, before: str) -> Plan:
    candidates = _candidates(store, before)
    private = private_paths(
        store, (path for move in candidates for path in (move.source, move.target))
    )
    result = Plan([], [], [])
    for move in candidates:
        if (move.source in private) == (move.target in private):
            result.moves.append(move)
        elif move.source in private:
            result.would_be_committed.append(move)
        else:
            result.would_be_ignored.append(move)
    return result


def _candidates(store: Store, before: str) -> list[Move]:
    """Return a move to an unused name in the archive for each log dated earlier than `before`."""
    taken = {name.lower() for name in location.names_in(store.resolve(ARCHIVE))}
    moves = []
    for name in sorted(location.names_in(store.resolve(LOGS))):
        source = store.root / LOGS / name
        day = location.log_date(name)
        if not day or day >= before or not source.is_file() or source.is_symlink():
            continue
        free, number = name, 1
        while free.lower() in taken:
            number += 1
            free = f"{name[:-3]}~{number}{name[-3:]}"
            if len(os.fsencode(free)) > _LONGEST_NAME:
                free = f"{day}~{number}.md"
        taken.add(free.lower())
        moves.append(Move(day, f"{LOGS}/{name}", f"{ARCHIVE}/{free}"))
    return sorted(moves, key=lambda move: move.date)


def move_all(store: Store, moves: list[Move]) -> None:
    """Move logs by renaming the files, so that git can follow their history.

    The caller must hold the store's lock from computing `moves` with `plan` until this returns.
    """
    for move in moves:
        sparse_checkout.refuse_if_hidden(store.resolve(move.target))
    for move in moves:
        target = store.resolve(move.target)
        try:
            target.parent.mkdir(exist_ok=True)
            disk.patiently(partial(os.rename, store.resolve(move.source), target))
        except OSError as error:
            raise StoreError(
                f"{move.source} cannot be moved to {move.target}: {error.strerror}."
            ) from None
    for folder in (ARCHIVE, LOGS):
        disk.sync_folder(store.resolve(folder))
