"""Choose what a push sends, since local notes may hold entries now private or forgotten."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from budmem.bridges.notes import note_format, refs
from budmem.bridges.records import Record, files_of
from budmem.errors import InvalidInputError
from budmem.store import Store, hashlist
from budmem.store.git.privacy import private_paths
from budmem.text.plurals import count

log = logging.getLogger(__name__)


def commits_to_push(store: Store, remote: str, private_ids: Collection[str]) -> dict[str, str]:
    """Return a commit for each namespace that has news for the remote.

    The commit is the local ref, unless the unpushed history holds text that is private, forgotten
    or since reworded. Then it is a new commit on top of the remote's, without that text. Neither
    the local notes nor the remote lose anything.
    """
    repo, heads = store.base, refs.unpushed_heads(store.base, remote)
    if not heads:
        return {}
    theirs = refs.load_fetched(repo, remote)
    unpushed = refs.unpushed_blocks(repo, remote, heads.values()) - set(_blocks(theirs))
    private = _private_blocks(
        store, unpushed, {*private_ids, *hashlist.read(store, hashlist.FORGOTTEN)}
    )
    # Merged with the remote's again, so that what another process has just fetched is not undone.
    ours = refs.load(repo, remote)
    if private or not unpushed <= set(_blocks(ours)):
        return _commits_without(repo, ours, theirs, private)
    return heads


def _private_blocks(
    store: Store, blocks: Collection[str], private_ids: Collection[str]
) -> set[str]:
    """Return the blocks whose entry is private now, or whose file git ignores."""
    records = {block: record for block in blocks if (record := _own_record(block))}
    ignored = private_paths(
        store, (path for record in records.values() for path in files_of(record))
    )
    return {
        block
        for block, record in records.items()
        if record["id"] in private_ids or not ignored.isdisjoint(files_of(record))
    }


def _commits_without(
    repo: Path,
    ours: Mapping[str, refs.Namespace],
    theirs: Mapping[str, refs.Namespace],
    private: set[str],
) -> dict[str, str]:
    held = {_id_of(block) for block in _blocks(ours) if block in private}
    held -= {_id_of(block) for block in _blocks(ours) if block not in private}
    if held:
        entries = count(len(held), "entry")
        log.warning(
            "The push leaves out the local notes of %s, forgotten or from files that git ignores.",
            entries,
        )
    commits = {}
    for name, pushed in theirs.items():
        notes = {
            key: [block for block in blocks if block not in private]
            for key, blocks in ours[name].notes.items()
        }
        # If a private block replaced a pushed block, keep the pushed block, or it looks deleted.
        for key, block in _attached(pushed.notes):
            if _id_of(block) in held:
                blocks = notes.setdefault(key, [])
                blocks.insert(note_format.readable_end(blocks), block)
        if set(_attached(notes)) != set(_attached(pushed.notes)):
            commits[name] = refs.commit_notes(repo, pushed, notes)
    return commits


def _own_record(block: str) -> Record | None:
    """Return the record of a block that budmem wrote."""
    with suppress(InvalidInputError):
        if note_format.is_ours(block):
            return note_format.read(block, "")
    return None


def _id_of(block: str) -> str | None:
    record = _own_record(block)
    return record["id"] if record else None


def _blocks(namespaces: Mapping[str, refs.Namespace]) -> Iterator[str]:
    return (block for namespace in namespaces.values() for _, block in _attached(namespace.notes))


def _attached(notes: refs.Notes) -> Iterator[tuple[str, str]]:
    """Yield each block with the commit that it is attached to."""
    return ((commit, block) for commit, blocks in notes.items() for block in blocks)
