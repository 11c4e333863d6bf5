"""Sync a store with its repository's git notes."""

from collections.abc import Sequence
from typing import NamedTuple

from budmem.bridges import notes_refs
from budmem.bridges.export_format import Record
from budmem.bridges.notes_refs import NoteRefs
from budmem.bridges.sync_common import Copy, Exchange, SyncReport, UnreachableError, own_entries
from budmem.entry import NOTES_SOURCE
from budmem.errors import GitError, InvalidInputError
from budmem.store.git import git


class _Block(NamedTuple):
    namespace: str
    commit: str
    text: str

    def record(self) -> Record:
        return notes_refs.read(self.text, self.namespace)


class NotesExchange(Exchange[_Block]):
    """A sync with git notes. It edits the notes in memory, and writes each ref once at the end."""

    name, source = "notes", NOTES_SOURCE
    pushed: Sequence[str] = ()  # the notes namespaces that `run` pushed to the remote

    def run(self, remote: str | None = None, direction: str = "both") -> SyncReport:
        """Sync the store with the local git notes, and with the notes of `remote` if one is given.

        `direction` is "in" to only import from the notes, "out" to only write to them, or "both".
        """
        store = self.corpus.store
        if store.personal:
            raise InvalidInputError(
                "Your personal store never goes into a repository, so it has no git notes."
            )
        if store.repo is None:
            raise GitError(f"{store.root} is not in a git repository, so it has no git notes.")
        refs = NoteRefs(store, remote)
        if remote:
            refs.fetch()
        self._namespaces = refs.load()
        self._head = git.commit_of(store.repo)
        # For each namespace, the number of blocks at the end of HEAD's note that the
        # git-notes-memory tool cannot read. New blocks are inserted before them.
        self._unread: dict[str, int] = {}
        copies = self._read()
        if direction != "in" and self._rescue(copies):
            copies = self._read()
        self.start(copies, [self.name])
        if direction != "out":
            entries = own_entries(self.corpus)
            self.receive(self.strangers(entries), entries)
        if direction != "in":
            self.send(is_empty=not any(each.parents for each in self._namespaces.values()))
        if not self.dry_run:
            refs.save(self._namespaces)
            self.finish()
            if remote and direction != "in":
                self.pushed = refs.push(self.report.private)
        return self.report

    def _read(self) -> list[Copy[_Block]]:
        copies = []
        for name, namespace in self._namespaces.items():
            for commit, blocks in namespace.notes.items():
                for number, text in enumerate(blocks, 1):
                    place, block = (
                        f"mem/{name} on {commit[:7]}, block {number}",
                        _Block(name, commit, text),
                    )
                    copies.append(Copy.read(place, block, _Block.record, notes_refs.is_ours(text)))
        return [copy for copy in copies if copy.record or copy.problem]

    def _rescue(self, copies: Sequence[Copy[_Block]]) -> bool:
        """Move entries out of the git notes of unreachable commits, and into HEAD's note.

        An amend or a rebase leaves the old commits unreachable. Git later prunes those commits and
        their notes, which would delete the entries in those notes. Each entry is one block of text
        in a note. A block is left alone if this clone does not have its commit, since a teammate
        may still push that commit. Return whether any block moved.
        """
        ours = [copy for copy in copies if copy.complete] if self._head else []
        left = git.unreachable(self.corpus.store.base, {copy.handle.commit for copy in ours})
        safe = {copy.handle.text for copy in ours if copy.handle.commit not in left}
        for copy in ours:
            block = copy.handle
            if block.commit in left:
                self.remove(copy)
                if block.text not in safe:
                    safe.add(block.text)
                    self._attach(block.namespace, block.text)
        self._unread.clear()
        return bool(left)

    def add(self, record: Record) -> None:
        self._attach(notes_refs.namespace_of(record), notes_refs.render(record))

    def _attach(self, namespace: str, block: str) -> None:
        """Add a block (one entry's text) to the git note on HEAD.

        The git-notes-memory tool reads these notes too, but misses everything after a block with an
        unpaired `---` line. So insert the new block before the first such block, or else at the
        end.
        """
        if not self._head:
            raise UnreachableError("Notes attach to a commit, and this branch has none yet.")
        blocks = self._note(namespace, self._head)
        if namespace not in self._unread:
            blocks[:1] = map(notes_refs.fenced_off, blocks[:1])
            self._unread[namespace] = len(blocks) - notes_refs.readable_end(blocks)
        blocks.insert(len(blocks) - self._unread[namespace], block)

    def update(self, copies: Sequence[Copy[_Block]], record: Record) -> None:
        """Replace an entry's old note block with the new `record`, on every commit that has it."""
        home, done = notes_refs.namespace_of(record), set[str]()
        for copy in copies:
            old, blocks = copy.handle, self._note(home, copy.handle.commit)
            position = (
                blocks.index(old.text) if home == old.namespace else notes_refs.readable_end(blocks)
            )
            self.remove(copy)
            if old.commit not in done:
                done.add(old.commit)
                blocks.insert(position, notes_refs.render(record, old.text))

    def remove(self, copy: Copy[_Block]) -> None:
        self._note(copy.handle.namespace, copy.handle.commit).remove(copy.handle.text)

    def _note(self, namespace: str, commit: str) -> list[str]:
        return self._namespaces[namespace].notes.setdefault(commit, [])
