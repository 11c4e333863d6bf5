"""Read, merge and write the notes refs with git's plumbing.

`git notes merge` works by line, and would mix up the blocks.

Choose what a push sends, since local notes may hold entries now private or forgotten.
"""

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from budmem.bridges import notes_format
from budmem.bridges.records import Record, files_of
from budmem.errors import GitError, InvalidInputError
from budmem.store import Store, hashlist
from budmem.store.git import git
from budmem.store.git.privacy import private_paths
from budmem.store.store import MAX_FILE_BYTES
from budmem.text.plurals import count

LOCAL = "refs/notes/mem"
_OBJECT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_NOTE_OR_FOLDER = re.compile(r"[0-9a-f]{2}|[0-9a-f]{40,64}")

Notes = dict[str, list[str]]  # blocks, by the commit that they are attached to


@dataclass
class Namespace:
    """The notes of one ref, as they will be saved."""

    name: str
    head: str | None  # the ref as it was read
    parents: list[str]  # of the next commit
    notes: Notes
    stored: dict[str, tuple[str, list[str]]]  # each note's blob and blocks in the first parent


def _tracking(remote: str) -> str:
    return f"refs/notes/{remote}/mem"  # where git-notes-memory fetches to


def _heads(repo: Path, prefix: str) -> dict[str, str]:
    return {name.removeprefix(f"{prefix}/"): at for name, at in git.refs(repo, f"{prefix}/").items()}


def load(repo: Path, remote: str | None) -> dict[str, Namespace]:
    """Every namespace, merged in memory with what was last fetched from `remote`."""
    ours, theirs = _heads(repo, LOCAL), _heads(repo, _tracking(remote)) if remote else {}
    return {
        name: _merged(repo, name, ours.get(name), theirs.get(name))
        for name in notes_format.NAMESPACES
    }


def load_fetched(repo: Path, remote: str) -> dict[str, Namespace]:
    """Every namespace as it was last fetched from `remote`."""
    theirs = _heads(repo, _tracking(remote))
    return {name: _merged(repo, name, None, theirs.get(name)) for name in notes_format.NAMESPACES}


def _merged(repo: Path, name: str, ours: str | None, theirs: str | None) -> Namespace:
    base = git.merge_base(repo, ours, theirs) if ours and theirs else None
    parents = [
        commit
        for commit in dict.fromkeys((ours, theirs))
        if commit and (commit != base or ours == theirs)
    ]
    stored = _read_notes(repo, parents[0] if parents else None)
    notes = {commit: list(blocks) for commit, (_, blocks) in stored.items()}
    if len(parents) == 2:
        before, other = (
            {key: blocks for key, (_, blocks) in _read_notes(repo, each).items()}
            for each in (base, theirs)
        )
        notes = {
            commit: notes_format.merge(
                before.get(commit, []), notes.get(commit, []), other.get(commit, [])
            )
            for commit in notes | other
        }
    return Namespace(name, ours, parents, notes, stored)


def _read_notes(repo: Path, commit: str | None) -> dict[str, tuple[str, list[str]]]:
    """Return each note's blob and blocks. Git may spread notes over folders such as `ab/`."""
    files = {file.path.replace("/", ""): file.blob for file in git.in_commit(repo, commit)} if commit else {}
    blobs = {key: blob for key, blob in files.items() if _OBJECT.fullmatch(key)}
    notes = {}
    contents = git.read_blobs(repo, blobs.values(), MAX_FILE_BYTES)
    for key, blob in blobs.items():
        data = contents[blob]
        if data is None:
            raise GitError(f"The note {blob} is over 20 MB, or missing. Run `git fsck`.")
        notes[key] = blob, notes_format.split(data.decode(errors="surrogateescape"))
    return notes


def save(repo: Path, namespace: Namespace) -> None:
    """Move the ref if the notes have changed. This fails if another program moved it first."""
    notes = {commit: blocks for commit, blocks in namespace.notes.items() if blocks}
    before = {commit: blocks for commit, (_, blocks) in namespace.stored.items() if blocks}
    head = next(iter(namespace.parents), None)
    if notes != before or len(namespace.parents) > 1:
        head = commit_notes(repo, namespace, notes)
    if head and head != namespace.head:
        ref = f"{LOCAL}/{namespace.name}"
        git.move_ref(repo, ref, head, namespace.head or "")


def commit_notes(repo: Path, namespace: Namespace, notes: Notes) -> str:
    """Return a new commit of some notes that follows the namespace's parents. No ref moves."""
    # The tree is flat, since git-notes-memory finds no note in a folder. Other files stay.
    before = git.top_level(repo, namespace.parents[0]) if namespace.parents else {}
    top = {name: about for name, about in before.items() if not _NOTE_OR_FOLDER.fullmatch(name)}
    for commit, blocks in notes.items():
        if not blocks:
            continue
        blob, stored = namespace.stored.get(commit, ("", []))
        if blocks != stored:
            blob = git.write_blob(repo, notes_format.join(blocks).encode(errors="surrogateescape"))
        top[commit] = f"100644 blob {blob}"
    return git.write_commit(repo, top, namespace.parents, "Notes synced by budmem")


def left_behind(repo: Path, commits: Set[str]) -> set[str]:
    """Return the `commits` that this clone has and that no ref leads to.

    A commit that the clone lacks does not count, since a teammate may yet push it.
    """
    return git.unreachable(repo, commits)


def fetch(repo: Path, remote: str) -> None:
    if remote not in git.remotes(repo):
        raise GitError(
            f"This repository has no remote named {remote!r}. `git remote` lists those that it has."
        )
    git.fetch(repo, remote, f"+{LOCAL}/*:{_tracking(remote)}/*")


def unpushed_heads(repo: Path, remote: str) -> dict[str, str]:
    """Return the commit of each local namespace that differs from the remote's."""
    ours, theirs = _heads(repo, LOCAL), _heads(repo, _tracking(remote))
    return {
        name: ours[name]
        for name in notes_format.NAMESPACES
        if name in ours and ours[name] != theirs.get(name)
    }


def unpushed_blocks(repo: Path, remote: str, heads: Iterable[str]) -> set[str]:
    """Return every block that a push of `heads` would carry, earlier versions included."""
    pushed = _heads(repo, _tracking(remote)).values()
    objects = git.new_objects(repo, heads, pushed)
    blobs = [blob for blob, path in objects.items() if _OBJECT.fullmatch(path.replace("/", ""))]
    contents = git.read_blobs(repo, blobs, MAX_FILE_BYTES)
    if None in contents.values():
        raise GitError("A note that is not pushed yet is over 20 MB, or missing. Run `git fsck`.")
    notes = (data.decode(errors="surrogateescape") for data in contents.values() if data)
    return {block for note in notes for block in notes_format.split(note)}


def push(repo: Path, remote: str, commits: Mapping[str, str]) -> None:
    """Push a commit for each of some namespaces, without force."""
    if commits:
        git.push(repo, remote, (f"{commit}:{LOCAL}/{name}" for name, commit in commits.items()))
        for name, commit in commits.items():
            git.move_ref(repo, f"{_tracking(remote)}/{name}", commit)


def has_moved(repo: Path, remote: str) -> bool:
    """Fetch again, and say whether somebody has pushed since the last time."""
    before = _heads(repo, _tracking(remote))
    fetch(repo, remote)
    return _heads(repo, _tracking(remote)) != before


log = logging.getLogger(__name__)


def commits_to_push(store: Store, remote: str, private_ids: Collection[str]) -> dict[str, str]:
    """Return a commit for each namespace that has news for the remote.

    The commit is the local ref, unless the unpushed history holds text that is private, forgotten
    or since reworded. Then it is a new commit on top of the remote's, without that text. Neither
    the local notes nor the remote lose anything.
    """
    repo, heads = store.base, unpushed_heads(store.base, remote)
    if not heads:
        return {}
    theirs = load_fetched(repo, remote)
    unpushed = unpushed_blocks(repo, remote, heads.values()) - set(_blocks(theirs))
    private = _private_blocks(
        store, unpushed, {*private_ids, *hashlist.read(store, hashlist.FORGOTTEN)}
    )
    # Merged with the remote's again, so that what another process has just fetched is not undone.
    ours = load(repo, remote)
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
    ours: Mapping[str, Namespace],
    theirs: Mapping[str, Namespace],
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
                blocks.insert(notes_format.readable_end(blocks), block)
        if set(_attached(notes)) != set(_attached(pushed.notes)):
            commits[name] = commit_notes(repo, pushed, notes)
    return commits


def _own_record(block: str) -> Record | None:
    """Return the record of a block that budmem wrote."""
    with suppress(InvalidInputError):
        if notes_format.is_ours(block):
            return notes_format.read(block, "")
    return None


def _id_of(block: str) -> str | None:
    record = _own_record(block)
    return record["id"] if record else None


def _blocks(namespaces: Mapping[str, Namespace]) -> Iterator[str]:
    return (block for namespace in namespaces.values() for _, block in _attached(namespace.notes))


def _attached(notes: Notes) -> Iterator[tuple[str, str]]:
    """Yield each block with the commit that it is attached to."""
    return ((commit, block) for commit, blocks in notes.items() for block in blocks)
