"""Take entries out of the logs: archive old logs, prune retired entries, or forget an entry."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from budmem.config import is_curated
from budmem.entry import Entry
from budmem.errors import BudmemError, InvalidInputError
from budmem.markdown import tables
from budmem.markdown.document import Document
from budmem.markdown.parse import ARCHIVE_SUFFIX, parse
from budmem.recall import wipe_forgotten
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.store import Store, writer
from budmem.store.git import git
from budmem.store.local import activity_log, undo_log
from budmem.store.location import ARCHIVE, LOGS
from budmem.store.store import MAX_FILE_BYTES, decode
from budmem.text import date_formats
from budmem.writing import life_cycle, lookup

log = logging.getLogger(__name__)

GRACE_DAYS = 7


def cutoff(store: Store, days: int | None) -> str:
    """Return the ISO date `days` ago, before which logs are archived. None uses the setting."""
    days = store.config.archive_days if days is None else days
    if days < 0:
        raise InvalidInputError("The number of days must be 0 or more.")
    return date_formats.days_ago(days).isoformat()


@reconciled
def archive_logs(
    corpus: Corpus, before: str, *, dry_run: bool = False
) -> tuple[writer.Plan, list[Entry]]:
    """Archive the daily logs dated before `before`. Return the plan and those logs' entries."""
    store = corpus.store
    with nullcontext() if dry_run or not store.exists else store.locked():
        plan = writer.plan(store, before)
        entries = [
            entry for move in plan.moves for entry in queries.in_file(corpus.index, move.source)
        ]
        if plan.moves and not dry_run:
            with activity_log.timed(store, "clean", files=len(plan.moves)):
                changes = (
                    undo_log.RecordedChange(
                        "move", store.root, move.source, move.source, move.target
                    )
                    for move in plan.moves
                )
                undo_log.record(store, changes)
                writer.move_all(store, plan.moves)
    for staying, reason in (
        (
            plan.would_be_committed,
            "Git ignores it, and would commit it as %s. Ignore that path too.",
        ),
        (
            plan.would_be_ignored,
            "Git ignores %s, so your team would lose it. Stop ignoring that path.",
        ),
    ):
        if staying:
            more = f" and {len(staying) - 1:,} more" if len(staying) > 1 else ""
            log.warning(
                "Not archived: %s%s. %s", staying[0].source, more, reason % staying[0].target
            )
    # Index the moved files now, so that the next hook does not have to.
    corpus.index.refresh()
    return plan, entries


@dataclass(frozen=True)
class Due:
    """The log entries that have been retired long enough to be pruned.

    Only the `restorable` entries are safe to delete, since git can bring them back.
    """

    restorable: list[Entry]
    uncommitted: list[Entry]
    # Entries whose lines include a markdown table's header. Deleting one would leave the table's
    # remaining rows without a header.
    heads: list[Entry]


@reconciled
def due(corpus: Corpus) -> Due:
    """Find the entries that may be pruned, and group them by whether git could restore them.

    An entry is restorable if HEAD has exactly the same lines. That includes the Stale field that
    retired it, so teammates have had a chance to see that it was retired.
    """
    retired = queries.retired_by(corpus.index, date_formats.days_ago(GRACE_DAYS).isoformat())
    entries = [entry for entry in retired if not (entry.promoted or is_curated(entry.path))]
    ids_by_path = defaultdict(set)
    for entry in entries:
        for place in corpus.index.places(entry.id):
            ids_by_path[place.path].add(place.id)
    unsafe = {
        entry_id
        for path, ids in ids_by_path.items()
        for entry_id in _uncommitted(corpus.store, path, ids)
    }
    heads = {
        head.id
        for path, ids in ids_by_path.items()
        if ids - unsafe
        for head in tables.needed_heads(writer.load(corpus.store, path), ids - unsafe)
    }
    groups = ({entry.id for entry in entries} - unsafe - heads, unsafe, heads)
    return Due(*([entry for entry in entries if entry.id in ids] for ids in groups))


@reconciled
def prune(corpus: Corpus, ids: Iterable[str]) -> list[Entry]:
    """Delete the retired entries with these ids, if git can still restore them. Return the deleted.

    Whether an entry may be pruned is checked again under the lock, because somebody may have edited
    it since the caller listed it.
    """
    wanted = set(ids)
    with activity_log.timed(corpus.store, "forget") as details, corpus.store.locked():
        entries = [entry for entry in due(corpus).restorable if entry.id in wanted]
        life_cycle.remove(corpus, entries)
        corpus.index.refresh()
        details["ids"] = [entry.id for entry in entries[: activity_log.MOST_IDS]]
    return entries


def _uncommitted(store: Store, path: str, ids: Collection[str]) -> set[str]:
    """Return the `ids` whose entries in the file at `path` differ from the last commit.

    If the file cannot be read or compared, return all of `ids`.
    """
    with suppress(BudmemError):  # raised for a file with conflict markers, for example
        lines = _lines_by_id(writer.load(store, path))
        committed = _lines_by_id(parse(_at_head(store, path), path))
        return {
            entry_id
            for entry_id in ids
            if entry_id not in lines or lines[entry_id] != committed.get(entry_id)
        }
    return set(ids)


def _at_head(store: Store, path: str) -> str:
    """Return a file's text at HEAD, or "" if it is not there.

    An archived log is also looked up at its old path, since the move may not be committed yet.
    """
    if not store.repo:
        return ""
    names = [path]
    if path.startswith(ARCHIVE):
        names.append(ARCHIVE_SUFFIX.sub("", LOGS + path.removeprefix(ARCHIVE)))
    found = git.read_blobs(store.root, [f"HEAD:./{name}" for name in names], MAX_FILE_BYTES)
    return decode(next(filter(None, found.values()), b""), path)


def _lines_by_id(document: Document) -> dict[str, list[str]]:
    """Map each entry's id to its non-blank lines.

    Line endings are stripped, because git may convert them when it stores a file.
    """
    lines = defaultdict[str, list[str]](list)
    for span in document.spans:
        lines[span.entry.id] += [
            line.rstrip() for line in document.lines[span.start : span.end] if line.strip()
        ]
    return dict(lines)


@reconciled
def forget(corpus: Corpus, entry_ids: Sequence[str]) -> list[Entry]:
    """Delete entries permanently from their logs and from MEMORY.md, and return them.

    This cannot be undone, so the caller must get the user's confirmation first.
    """
    entries = lookup.get_all(corpus, entry_ids)
    for owner, own in lookup.by_owner(corpus, entries).items():
        with (
            activity_log.timed(owner.store, "forget", ids=[entry.id for entry in own]),
            owner.store.locked(),
        ):
            owner.index.refresh()
            found = wipe_forgotten.of(owner, own)
            with undo_log.unrecorded():
                life_cycle.remove(owner, own)
            owner.index.refresh()
            wipe_forgotten.wipe(corpus, owner, found)
        for entry in own:
            _tell_of_superseded(owner, entry)
            for twin in queries.with_text(owner.index, entry.text):
                log.warning("%s:%d still has the same text, as %s.", twin.path, twin.line, twin.id)
    return entries


def _tell_of_superseded(corpus: Corpus, forgotten: Entry) -> None:
    for old_id in forgotten.supersedes:
        for old in queries.with_id(corpus.index, old_id):
            if old.superseded:
                log.info(
                    "%s stays superseded. `budmem restore %s` brings it back: %s",
                    old.id,
                    old.id,
                    old.label,
                )
