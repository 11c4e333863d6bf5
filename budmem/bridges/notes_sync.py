"""Sync a store with its repository's git notes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from budmem.bridges import notes_format, notes_refs
from budmem.bridges.exchange import Copy, Direction, Exchange, Report, UnreachableError, own_entries
from budmem.bridges.importing import Decide
from budmem.bridges.records import Record, Row
from budmem.entry import NOTES_SOURCE
from budmem.errors import GitError, InvalidInputError
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.git import git

_PUSH_ATTEMPTS = 3


class _Block(NamedTuple):
    namespace: str
    commit: str
    text: str


class _Notes:
    """The notes in memory, until `save`."""

    key = "notes"
    source = NOTES_SOURCE

    def __init__(self, repo: Path, remote: str | None) -> None:
        self._repo = repo
        self._namespaces = notes_refs.load(repo, remote)
        self._head = git.commit_of(repo)
        # By namespace, how many blocks of HEAD's note must stay after the new blocks.
        self._unread: dict[str, int] = {}

    @property
    def are_new(self) -> bool:
        """Whether no notes ref exists yet, so that nobody can have removed a copy."""
        return not any(namespace.parents for namespace in self._namespaces.values())

    def copies(self) -> Iterator[Copy[_Block]]:
        for name, namespace in self._namespaces.items():
            for commit, blocks in namespace.notes.items():
                for number, text in enumerate(blocks, 1):
                    place = f"mem/{name} on {commit[:7]}, block {number}"
                    block = _Block(name, commit, text)
                    try:
                        if record := notes_format.read(text, name):
                            yield Copy(Row(place, record), block, notes_format.is_ours(text))
                    except InvalidInputError as error:
                        yield Copy(Row(place, {}, str(error)), block)

    def add(self, record: Record) -> None:
        self._attach(notes_format.namespace_of(record), notes_format.render(record))

    def _attach(self, home: str, block: str) -> None:
        if not self._head:
            raise UnreachableError("Notes attach to a commit, and this branch has none yet.")
        blocks = self._note(home, self._head)
        if home not in self._unread:
            blocks[:1] = map(notes_format.fenced_off, blocks[:1])
            self._unread[home] = len(blocks) - notes_format.readable_end(blocks)
        blocks.insert(len(blocks) - self._unread[home], block)

    def rescue(self) -> None:
        """Move budmem's blocks to HEAD from commits that an amend or a rebase left behind.

        A prune would delete them there.
        """
        ours = [copy for copy in self.copies() if copy.complete] if self._head else []
        left = notes_refs.left_behind(self._repo, {copy.handle.commit for copy in ours})
        safe = {copy.handle.text for copy in ours if copy.handle.commit not in left}
        for copy in ours:
            block = copy.handle
            if block.commit in left:
                self.remove(copy)
                if block.text not in safe:
                    safe.add(block.text)
                    self._attach(block.namespace, block.text)
        self._unread.clear()

    def update(self, copies: Sequence[Copy[_Block]], record: Record) -> None:
        """The new block takes the place of the old, on each commit that it was attached to."""
        home, done = notes_format.namespace_of(record), set[str]()
        for copy in copies:
            old, blocks = copy.handle, self._note(home, copy.handle.commit)
            position = (
                blocks.index(old.text)
                if home == old.namespace
                else notes_format.readable_end(blocks)
            )
            self.remove(copy)
            if old.commit not in done:
                done.add(old.commit)
                blocks.insert(position, notes_format.render(record, old.text))

    def remove(self, copy: Copy[_Block]) -> None:
        self._note(copy.handle.namespace, copy.handle.commit).remove(copy.handle.text)

    def _note(self, namespace: str, commit: str) -> list[str]:
        return self._namespaces[namespace].notes.setdefault(commit, [])

    def save(self) -> None:
        for namespace in self._namespaces.values():
            notes_refs.save(self._repo, namespace)


def sync(
    corpus: Corpus,
    decide: Decide,
    *,
    remote: str | None = None,
    direction: Direction = "both",
    restore: bool = False,
    dry_run: bool = False,
) -> tuple[Report, list[str]]:
    """Returns what happened, and the namespaces that were pushed."""
    repo = corpus.store.repo
    if corpus.store.personal:
        raise InvalidInputError(
            "Your personal store never goes into a repository, so it has no git notes."
        )
    if repo is None:
        raise GitError(f"{corpus.store.root} is not in a git repository, so it has no git notes.")
    if remote:
        notes_refs.fetch(repo, remote)
    notes = _Notes(repo, remote)
    if direction != "in":
        notes.rescue()
    exchange = Exchange(corpus, notes, list(notes.copies()), dry_run=dry_run)
    if direction != "out":
        entries = own_entries(corpus)
        exchange.receive(
            [copy.row for copy in exchange.strangers(entries)], entries, decide, restore=restore
        )
    if direction != "in":
        exchange.send(resend=restore or notes.are_new)
    if not dry_run:
        notes.save()
    report = exchange.finish("notes")
    if not remote or direction == "in" or dry_run:
        return report, []
    return report, _push(corpus.store, remote, set(report.private))


def _push(store: Store, remote: str, private_ids: set[str]) -> list[str]:
    """Push; and if somebody else has just done so, merge theirs and push again."""
    for _ in range(_PUSH_ATTEMPTS - 1):
        try:
            return _push_once(store, remote, private_ids)
        except GitError:
            if not notes_refs.has_moved(store.base, remote):
                raise
        _Notes(store.base, remote).save()
    return _push_once(store, remote, private_ids)


def _push_once(store: Store, remote: str, private_ids: set[str]) -> list[str]:
    commits = notes_refs.commits_to_push(store, remote, private_ids)
    notes_refs.push(store.base, remote, commits)
    # A commit made for this push is the base of the next merge, so the local notes must follow it.
    if commits and notes_refs.unpushed_heads(store.base, remote):
        _Notes(store.base, remote).save()
    return list(commits)
