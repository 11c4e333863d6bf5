"""The sync that git notes and Mem0 share.

It takes in the peer's new entries, and then makes the peer's copies agree with the markdown.
"""

import logging
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, Generic, Literal, TypeVar

from budmem.bridges import export_format
from budmem.bridges.export_format import Record, Row
from budmem.bridges.importing import Decide, Imported, take_in, text_key
from budmem.entry import Entry, Match
from budmem.errors import BudmemError, InvalidInputError
from budmem.operations.public_view import private_ids
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter, lead_of
from budmem.store import hashlist
from budmem.store.local import activity_log, state

log = logging.getLogger(__name__)

Handle = TypeVar("Handle")
Change = Literal["sent", "updated", "removed", "upgraded"]

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS synced (peer TEXT, id TEXT, digest TEXT, PRIMARY KEY (peer,"
    " id)) WITHOUT ROWID"
)
# The `digest` column normally has an entry's checksum at the last sync with the peer (git notes or
# Mem0). It can also have one of the next three values.
#
# ALIAS: the peer's item is a duplicate of a local entry that has another id. The item is not
# imported, even if that local entry is later reworded.
ALIAS = ""
# UNCONFIRMED: the entry was sent to the peer (git notes or Mem0), but has not appeared there. It
# may still arrive.
UNCONFIRMED = "unconfirmed"
# OUTDATED: importing an entry from the peer (git notes or Mem0) also changed the entry. For
# example, the import merged it with a local entry, or recorded that it supersedes one. The peer's
# copy lacks that change, so the sync must update the copy.
OUTDATED = "outdated"


class PeerError(BudmemError):
    """One call to the peer (git notes or Mem0) failed, but later calls may still work."""


class UnreachableError(PeerError):
    """The peer (git notes or Mem0) cannot be used now, so the sync makes no more calls to it."""


@dataclass(frozen=True, kw_only=True)
class Copy(Row, Generic[Handle]):
    """An entry as the peer stores it. `handle` is the block of a git note, or the Mem0 item."""

    handle: Handle
    # True if budmem wrote the copy. A copy that another tool wrote lacks most of an entry's fields.
    complete: bool = False

    @classmethod
    def read(
        cls, place: str, handle: Handle, read: Callable[[Handle], Record], complete: bool
    ) -> "Copy[Handle]":
        try:
            return cls(place, read(handle), handle=handle, complete=complete)
        except InvalidInputError as error:
            return cls(place, {}, str(error), handle=handle)


@dataclass
class SyncReport:
    """What a sync did, and the ids of the entries that it skipped, in one list for each reason."""

    reached: bool = True
    incoming: list[Imported] = field(default_factory=list)
    differing: list[Imported] = field(default_factory=list)  # changed only at the peer
    changes: defaultdict[Change, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Entries that were not sent, because the peer has an equivalent item under another id.
    withheld: list[str] = field(default_factory=list)
    # Entries that are still in the markdown, but were not sent because .forgotten lists them. That
    # file has the ids of the entries that somebody deleted with `budmem forget`.
    forgotten: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)  # synced once, and no longer at the peer
    absent: list[str] = field(default_factory=list)  # synced once, and no longer in the markdown
    private: list[str] = field(default_factory=list)  # not sent, since git ignores their files
    # Entries in files that git ignores, of which the peer nevertheless has a copy.
    exposed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        log.warning("%s", message)


@reconciled
def own_entries(corpus: Corpus) -> dict[str, Entry]:
    return {entry.id: entry for entry in queries.own(corpus.index)}


@dataclass
class Exchange(ABC, Generic[Handle]):
    """One sync with a peer: git notes or Mem0.

    A subclass calls `start`, `receive`, `send` and `finish`, in that order. Each entry's checksum
    is saved locally after a sync, so that the next sync can tell which side has changed the entry.
    """

    name: ClassVar[str]  # the peer's name in the activity log
    # A prefix such as "mem0:". If another tool wrote an item at the peer, the entry imported from
    # that item has a Source field that starts with this prefix.
    source: ClassVar[str]
    # Whether the peer lists the oldest copy first when it has several copies of one entry.
    lists_by_age: ClassVar[bool] = False

    corpus: Corpus
    decide: Decide
    restore: bool = False  # bring back what was deleted on either side
    dry_run: bool = False
    include_private: bool = False
    report: SyncReport = field(default_factory=SyncReport)

    @abstractmethod
    def add(self, record: Record) -> None: ...

    @abstractmethod
    def update(self, copies: Sequence[Copy[Handle]], record: Record) -> None: ...

    @abstractmethod
    def remove(self, copy: Copy[Handle]) -> None: ...

    def start(self, copies: Sequence[Copy[Handle]], keys: Sequence[str]) -> None:
        """Begin a sync, given the `copies` of our entries that git notes or Mem0 (the peer) holds.

        The last sync saved a checksum of each entry, which tells what has changed since.
        `keys` are the names under which the checksums for this peer may have been saved. For
        example, one project can have several ids in Mem0. The checksums of all the keys are loaded,
        and an earlier key wins over a later one. `finish` saves under the first key.
        """
        self._key, self._is_cut_off = keys[0], False
        self.forgotten = hashlist.read(self.corpus.store, hashlist.FORGOTTEN)
        self.synced: dict[str, str] = {}
        with state.Database("sync", _SCHEMA).open(self.corpus.store.state_dir) as db:
            for key in reversed(keys):
                query = "SELECT id, digest FROM synced WHERE peer = ?"
                self._saved: dict[str, str] = dict(db.execute(query, [key]))
                self.synced |= self._saved
        self._received: set[str] = set()
        self.copies = defaultdict[str, list[Copy[Handle]]](list)
        for copy in copies:
            if copy.problem:
                self.report.warn(f"{copy.place} is left out. {copy.problem}")
            else:
                self.copies[copy.id].append(copy)

    def strangers(self, entries: Container[str]) -> list[Copy[Handle]]:
        """Return the peer's latest copy of each entry whose id is not in `entries`."""
        return [copies[-1] for copy_id, copies in self.copies.items() if copy_id not in entries]

    def receive(
        self,
        rows: Sequence[Row],
        entries: Mapping[str, Entry],
        suspects: Mapping[str, tuple[Match, ...]] | None = None,
    ) -> None:
        # Do not import an entry that was synced before but is no longer in the store. It was
        # deleted by hand, or it is on another branch. The exception is a store that has none of the
        # synced entries. Such a store counts as new, and imports everything.
        if not self.restore and self.synced.keys() & entries.keys():
            self.report.absent = [
                row.id for row in rows if self.synced.get(row.id) and row.id not in self.forgotten
            ]
            rows = [row for row in rows if row.id not in self.synced]
        self.report.incoming = take_in(
            self.corpus, rows, self.decide, dry_run=self.dry_run, suspects=suspects
        )
        for result in self.report.incoming:
            row, entry = result.row, result.entry
            if result.error:
                self.report.warn(f"{row.place} is left out. {result.error}")
            elif entry and entry.id == row.id:
                self._received.add(row.id)
                if set(entry.supersedes) - row.supersedes:
                    self.synced[row.id] = OUTDATED
            elif entry:
                self.synced.setdefault(row.id, ALIAS)

    def send(
        self, *, is_empty: bool, withhold: Callable[[Record], bool] = lambda record: False
    ) -> None:
        """Add, update and remove copies at the peer, so that they match the store's entries.

        An entry that was synced before and has since vanished from the peer is not sent again,
        since a teammate may have deleted it with `budmem forget`. It is sent if `restore` is set,
        or if `is_empty` says that the peer never had any copies. `withhold` returns True for a
        record that must not be added.
        """
        report, secrets = self.report, SecretFilter(self.corpus.store)
        exported = export_format.export(self.corpus, include_private=self.include_private)
        # Do not send annotations. An annotation is an entry that holds extra fields, such as
        # guards, for a rule in a file like AGENTS.md. It means nothing without that file, and its
        # quote of the rule may be out of date.
        outgoing = {record["id"]: record for record in exported if not record["annotates"]}
        # An entry is private if git ignores its file. If the peer has a copy of one, neither update
        # nor remove that copy, since a teammate may have sent it.
        report.private = [] if self.include_private else sorted(private_ids(self.corpus))
        report.exposed = [each for each in report.private if each in self.copies]
        self._remove_copies(self.forgotten - outgoing.keys() - set(report.private))
        present = {text_key(copy.text) for copy in self.strangers(outgoing)}
        for entry_id, record in outgoing.items():
            digest, copies = export_format.digest(record), self.copies.get(entry_id)
            last = self.synced.get(entry_id)
            # Somebody has deleted this entry with `budmem forget`, but it is still in the markdown
            # here. Do not send it: that person's next sync would remove it from the peer again.
            if entry_id in self.forgotten:
                report.forgotten.append(entry_id)
            elif not copies:
                if last not in (None, ALIAS, UNCONFIRMED) and not (self.restore or is_empty):
                    report.unlisted.append(entry_id)
                elif text_key(record["text"]) in present or withhold(record):
                    report.withheld.append(entry_id)
                elif self.write("sent", entry_id, partial(self.add, record)):
                    self.synced[entry_id] = digest
            elif (entry_id in self._received and last != OUTDATED) or all(
                _agrees(secrets, copy, record, digest, last) for copy in copies
            ):
                self.synced[entry_id] = digest
            elif last == digest and not (
                self.lists_by_age and _agrees(secrets, copies[-1], record, digest, last)
            ):
                # Only the peer's copy has changed, so report it and do not overwrite it. It may be
                # a teammate's edit that has not yet arrived here through git.
                report.differing.append(Imported("differs", row=copies[-1]))
            elif self.write("updated", entry_id, partial(self.update, copies, record)):
                self.synced[entry_id] = digest

    def _remove_copies(self, ids: set[str]) -> None:
        """Remove entries that `budmem forget` deleted, given by `ids`, from git notes or Mem0.

        Skip an entry that this clone has never synced. Keep any copy that came from another tool.
        """
        for entry_id in sorted(filter(self.synced.get, ids & self.copies.keys())):
            staying = []
            for copy in self.copies.pop(entry_id):
                if copy.complete and not str(copy.record.get("source")).startswith(self.source):
                    self.write("removed", entry_id, partial(self.remove, copy))
                else:
                    staying.append(copy)
            if staying:
                self.copies[entry_id] = staying

    def write(self, change: Change, name: str, call: Callable[[], None]) -> bool:
        """Run `call`, which changes the peer, record the outcome, and return whether it worked.

        A dry run skips the call and returns True. Once the peer is unreachable, no more calls are
        made.
        """
        if self._is_cut_off:
            return False
        try:
            if not self.dry_run:
                call()
        except UnreachableError as error:
            self._is_cut_off = True
            self.report.warn(f"{error} The rest is left for the next run.")
        except PeerError as error:
            self.report.warn(f"{name} was not {change}. {error}")
        else:
            self.report.changes[change].append(name)
            return True
        return False

    def finish(self) -> None:
        """Save the entries' checksums and log the sync. Call this once the peer has the changes."""
        if self.dry_run:
            return
        if unsent := self._received - self.synced.keys():
            for record in export_format.export(self.corpus, include_private=True):
                if record["id"] in unsent:
                    self.synced[record["id"]] = export_format.digest(record)
        changed = [(self._key, *each) for each in self.synced.items() - self._saved.items()]
        with state.Database("sync", _SCHEMA).open(self.corpus.store.state_dir) as db:
            db.executemany("REPLACE INTO synced VALUES (?, ?, ?)", changed)
        listed = [*self.report.changes.items(), ("private", self.report.private)]
        counts: dict[str, int] = {name: len(ids) for name, ids in listed if ids}
        activity_log.record(
            self.corpus.store, "sync", bridge=self.name, received=len(self._received), **counts
        )


def _agrees(
    secrets: SecretFilter, copy: Copy[Handle], record: Record, digest: str, last: str | None
) -> bool:
    """Whether the peer's copy of an entry matches the local entry, `record`.

    `digest` is the local entry's checksum now, and `last` is its checksum at the last sync. A copy
    that budmem wrote is compared by checksum. A copy that another tool wrote lacks most fields. It
    matches if it has the same text and the same `superseded` flag, and the local entry has not
    changed since the last sync.
    """
    if copy.complete:
        return export_format.digest(copy.record) == digest
    theirs, ours = (
        text_key(secrets.hide(each["text"], lead_of(each))) for each in (copy.record, record)
    )
    is_same_state = record["superseded"] == copy.record.get("superseded", False)
    return theirs == ours and is_same_state and last in (None, digest)
