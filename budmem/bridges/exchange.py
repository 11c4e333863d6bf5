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

from budmem.bridges import records
from budmem.bridges.importing import Decide, Imported, take_in, text_key
from budmem.bridges.records import Record, Row
from budmem.entry import Entry, Match
from budmem.errors import BudmemError, InvalidInputError
from budmem.operations.public import private_ids
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter, lead_of
from budmem.store import hashlist
from budmem.store.local import journal, state

log = logging.getLogger(__name__)

Handle = TypeVar("Handle")
Change = Literal["sent", "updated", "removed", "upgraded"]

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS synced (peer TEXT, id TEXT, digest TEXT, PRIMARY KEY (peer,"
    " id)) WITHOUT ROWID"
)
# These marks stand in the `digest` column in place of a digest.
ALIAS = ""  # the copy stands for an entry with another id, and stays out even if that is reworded
UNCONFIRMED = "unconfirmed"  # the copy was sent and not seen at the peer, and may yet arrive
OUTDATED = "outdated"  # the answer that let the copy in also changed its entry


class PeerError(BudmemError):
    """One call to the peer failed. Others may still work."""


class UnreachableError(PeerError):
    """The peer cannot be used now."""


@dataclass(frozen=True, kw_only=True)
class Copy(Row, Generic[Handle]):
    """An entry at the peer. `handle` is its note's block or its Mem0 item."""

    handle: Handle
    complete: bool = False  # the copy carries a whole record, which budmem wrote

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
    """What a sync did, and the ids of the entries that it left alone, by the reason."""

    reached: bool = True
    incoming: list[Imported] = field(default_factory=list)
    differing: list[Imported] = field(default_factory=list)  # changed only at the peer
    changes: defaultdict[Change, list[str]] = field(default_factory=lambda: defaultdict(list))
    withheld: list[str] = field(default_factory=list)  # another item at the peer stands for them
    forgotten: list[str] = field(default_factory=list)  # in the markdown, and also in .forgotten
    unlisted: list[str] = field(default_factory=list)  # synced once, and no longer at the peer
    absent: list[str] = field(default_factory=list)  # synced once, and no longer in the markdown
    private: list[str] = field(default_factory=list)  # not sent, since git ignores their files
    exposed: list[str] = field(default_factory=list)  # private, though the peer has a copy
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        log.warning("%s", message)


@reconciled
def own_entries(corpus: Corpus) -> dict[str, Entry]:
    return {entry.id: entry for entry in queries.own(corpus.index)}


@dataclass
class Exchange(ABC, Generic[Handle]):
    """One sync with a peer. A subclass calls `start`, `receive`, `send` and `finish`.

    Local state has each entry's digest from the last sync, which tells which side has changed it.
    """

    name: ClassVar[str]  # of the peer, in the activity log
    source: ClassVar[str]  # the start of the Source of an entry that another tool wrote at the peer
    lists_by_age: ClassVar[bool] = False  # of an entry's copies, the latest comes last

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
        """Note the peer's copies, and read local state under all `keys`. The first is saved to."""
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
        """Return the latest copy of each id that is not among `entries`."""
        return [copies[-1] for copy_id, copies in self.copies.items() if copy_id not in entries]

    def receive(
        self,
        rows: Sequence[Row],
        entries: Mapping[str, Entry],
        suspects: Mapping[str, tuple[Match, ...]] | None = None,
    ) -> None:
        # Do not bring back an entry that was deleted by hand or is on another branch. A new store,
        # which has none of the synced entries, gets them all.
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
        """Add, update and remove copies at the peer. `is_empty` says that it never had any.

        An entry whose copy has gone is not sent again unasked: a teammate may have forgotten it.
        """
        report, secrets = self.report, SecretFilter(self.corpus.store)
        exported = records.export(self.corpus, include_private=self.include_private)
        # An annotation means nothing without its rule file, and its quote may be out of date.
        outgoing = {record["id"]: record for record in exported if not record["annotates"]}
        # The copy of a private entry is neither updated nor removed: it may be a teammate's.
        report.private = [] if self.include_private else sorted(private_ids(self.corpus))
        report.exposed = [each for each in report.private if each in self.copies]
        self._remove_copies(self.forgotten - outgoing.keys() - set(report.private))
        present = {text_key(copy.text) for copy in self.strangers(outgoing)}
        for entry_id, record in outgoing.items():
            digest, copies = records.digest(record), self.copies.get(entry_id)
            last = self.synced.get(entry_id)
            if entry_id in self.forgotten:  # whoever forgot it would remove the copy at each run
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
                # Only the copy changed. Sending would undo a teammate's edit that git will bring.
                report.differing.append(Imported("differs", row=copies[-1]))
            elif self.write("updated", entry_id, partial(self.update, copies, record)):
                self.synced[entry_id] = digest

    def _remove_copies(self, ids: set[str]) -> None:
        """Remove those copies of forgotten entries that budmem wrote and this clone has synced."""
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
        """Change something at the peer, and return whether that worked, as it does in a dry run."""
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
        """Save what was synced. Call this once the peer holds what was sent."""
        if self.dry_run:
            return
        if unsent := self._received - self.synced.keys():
            for record in records.export(self.corpus, include_private=True):
                if record["id"] in unsent:
                    self.synced[record["id"]] = records.digest(record)
        changed = [(self._key, *each) for each in self.synced.items() - self._saved.items()]
        with state.Database("sync", _SCHEMA).open(self.corpus.store.state_dir) as db:
            db.executemany("REPLACE INTO synced VALUES (?, ?, ?)", changed)
        listed = [*self.report.changes.items(), ("private", self.report.private)]
        counts: dict[str, int] = {name: len(ids) for name, ids in listed if ids}
        journal.record(
            self.corpus.store, "sync", bridge=self.name, received=len(self._received), **counts
        )


def _agrees(
    secrets: SecretFilter, copy: Copy[Handle], record: Record, digest: str, last: str | None
) -> bool:
    """Whether a copy says what its entry says. Another tool's copy has only a text and a state."""
    if copy.complete:
        return records.digest(copy.record) == digest
    theirs, ours = (
        text_key(secrets.hide(each["text"], lead_of(each))) for each in (copy.record, record)
    )
    is_same_state = record["superseded"] == copy.record.get("superseded", False)
    return theirs == ours and is_same_state and last in (None, digest)
