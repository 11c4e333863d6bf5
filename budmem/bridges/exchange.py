"""The sync that git notes and Mem0 share.

It takes in the peer's new entries, and then makes the peer's copies agree with the markdown.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Literal, Protocol, TypeVar

from budmem.bridges import records
from budmem.bridges.importing import Decide, Outcome, take_in, text_key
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
Direction = Literal["both", "in", "out"]
Change = Literal["sent", "updated", "removed"]

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS synced (peer TEXT, id TEXT, digest TEXT, PRIMARY KEY (peer,"
    " id)) WITHOUT ROWID"
)
# These marks stand in the `digest` column in place of a digest.
_ALIAS = ""  # the copy stands for an entry with another id
_UNCONFIRMED = "unconfirmed"  # the copy was sent and not seen at the peer, and may yet arrive
_OUTDATED = "outdated"  # the answer that let the copy in also changed its entry


class PeerError(BudmemError):
    """One call to the peer failed. Others may still work."""


class UnreachableError(PeerError):
    """The peer cannot be used now."""


@dataclass(frozen=True)
class Copy(Generic[Handle]):
    """An entry at the peer: a note's block or a Mem0 item."""

    row: Row
    handle: Handle
    complete: bool = False  # the copy carries a whole record, which budmem wrote

    @classmethod
    def read(
        cls, place: str, handle: Handle, read: Callable[[Handle], Record], complete: bool
    ) -> "Copy[Handle]":
        try:
            return cls(Row(place, read(handle)), handle, complete)
        except InvalidInputError as error:
            return cls(Row(place, {}, str(error)), handle)

    @property
    def id(self) -> str:
        return str(self.row.record["id"])


class Peer(Protocol[Handle]):
    key: str  # tells this peer from others, in local state
    source: str  # the start of the Source of an entry that another tool wrote at the peer

    def add(self, record: Record) -> None: ...

    def update(self, copies: Sequence[Copy[Handle]], record: Record) -> None: ...

    def remove(self, copy: Copy[Handle]) -> None: ...


@dataclass
class Report:
    reached: bool = True
    incoming: list[Outcome] = field(default_factory=list)
    changes: defaultdict[Change, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Another item at the peer already stands for these entries.
    withheld: list[str] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)  # in the markdown, and also in .forgotten
    unlisted: list[str] = field(default_factory=list)  # synced once, and no longer at the peer
    differing: list[Outcome] = field(default_factory=list)  # changed only at the peer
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


class Exchange(Generic[Handle]):
    """One sync with a peer.

    Local state has each entry's digest from the last sync, which tells which side has changed it.
    """

    def __init__(
        self,
        corpus: Corpus,
        peer: Peer[Handle],
        copies: Sequence[Copy[Handle]],
        *,
        dry_run: bool,
        older_keys: Sequence[str] = (),
    ) -> None:
        self.report = Report()
        self._corpus, self._peer, self.dry_run = corpus, peer, dry_run
        with state.database(corpus.store, "sync", _SCHEMA) as db:
            self._synced: dict[str, str] = {}
            for key in (*older_keys, peer.key):
                self._synced.update(
                    db.execute("SELECT id, digest FROM synced WHERE peer = ?", [key])
                )
        self._remembered = dict(self._synced)
        self._received: set[str] = set()
        self._copies: defaultdict[str, list[Copy[Handle]]] = defaultdict(list)
        for copy in copies:
            if copy.row.problem:
                self.report.warn(f"{copy.row.place} is left out. {copy.row.problem}")
            else:
                self._copies[copy.id].append(copy)

    def strangers(self, entries: Container[str]) -> list[Copy[Handle]]:
        """The latest copy of each id that the store does not have."""
        return [copies[-1] for copy_id, copies in self._copies.items() if copy_id not in entries]

    def receive(
        self,
        rows: Sequence[Row],
        entries: Mapping[str, Entry],
        decide: Decide,
        *,
        restore: bool,
        suspects: Mapping[str, tuple[Match, ...]] | None = None,
    ) -> None:
        # Do not bring back an entry that was deleted by hand or is on another branch. A new store,
        # which has none of the synced entries, gets them all.
        if not restore and self._synced.keys() & entries.keys():
            forgotten = hashlist.read(self._corpus.store, hashlist.FORGOTTEN)
            ids = [row.record["id"] for row in rows]
            self.report.absent = [
                each for each in ids if self._synced.get(each) and each not in forgotten
            ]
            rows = [row for row in rows if row.record["id"] not in self._synced]
        self.report.incoming = take_in(
            self._corpus, rows, decide, dry_run=self.dry_run, suspects=suspects
        )
        for outcome in self.report.incoming:
            copy_id = outcome.row.record["id"]
            if outcome.status == "invalid":
                self.report.warn(f"{outcome.row.place} is left out. {outcome.error}")
            elif outcome.entry and outcome.entry.id == copy_id:
                self._received.add(copy_id)
                if set(outcome.entry.supersedes) - outcome.row.supersedes:
                    self._synced[copy_id] = _OUTDATED
            elif outcome.entry:
                self.alias(copy_id)

    def alias(self, copy_id: str) -> None:
        """Note that an entry stands for a copy, so the copy stays out if the entry is reworded."""
        self._synced.setdefault(copy_id, _ALIAS)

    def adopt(self, copy: Copy[Handle], entry_id: str) -> None:
        """Make a merged copy the copy of its entry, unless the entry already has a copy."""
        if entry_id not in self._copies:
            self._copies[entry_id] = self._copies.pop(copy.id, [])
            self._synced[entry_id] = _OUTDATED

    def send(
        self,
        withhold: Callable[[Record], bool] = lambda record: False,
        *,
        resend: bool,
        include_private: bool = False,
    ) -> None:
        """Add, update and remove copies at the peer.

        Without `resend`, an entry whose copy has gone is not sent again, because a teammate may
        have forgotten it.
        """
        exported = records.export(self._corpus, include_private=include_private)
        # An annotation means nothing without its rule file, and its quote may be out of date.
        outgoing = {record["id"]: record for record in exported if not record["annotates"]}
        # The copy of a private entry is neither updated nor removed: it may be a teammate's.
        self.report.private = [] if include_private else sorted(private_ids(self._corpus))
        self.report.exposed = [each for each in self.report.private if each in self._copies]
        forgotten = hashlist.read(self._corpus.store, hashlist.FORGOTTEN)
        # Forgotten entries are not sent: whoever forgot them would remove the copies at each run.
        self.report.forgotten = [each for each in outgoing if each in forgotten]
        arrived = {
            each for each, mark in self._remembered.items() if mark not in (_ALIAS, _UNCONFIRMED)
        }
        unseen = (each for each in outgoing if each not in forgotten and each not in self._copies)
        self.report.unlisted = [] if resend else [each for each in unseen if each in arrived]
        try:
            removals = self._removals(forgotten - outgoing.keys() - set(self.report.private))
            for change, entry_id, write in [
                *removals,
                *self._writes(outgoing, forgotten, withhold),
            ]:
                if self.attempt(write, f"{entry_id} was not written."):
                    self.report.changes[change].append(entry_id)
                    if entry_id in outgoing:
                        self._synced[entry_id] = records.digest(outgoing[entry_id])
        except UnreachableError as error:
            self.report.warn(f"{error} The rest is left for the next run.")

    def retract(self, entry_id: str, reason: str) -> None:
        """Record that an entry was sent, but that the peer did not store it."""
        self.report.changes["sent"].remove(entry_id)
        self._synced[entry_id] = _UNCONFIRMED
        self.report.warn(f"{entry_id} was not written. {reason}")

    def attempt(self, write: Callable[[], None], failure: str) -> bool:
        """Make a write, and return whether it worked.

        A dry run counts as working. `failure` is the start of the warning about a failed write.
        """
        try:
            if not self.dry_run:
                write()
        except UnreachableError:
            raise
        except PeerError as error:
            self.report.warn(f"{failure} {error}")
            return False
        return True

    def _removals(self, gone: set[str]) -> Iterator[tuple[Change, str, Callable[[], None]]]:
        for copy_id in sorted(gone):
            for copy in self._copies.get(copy_id, ()):
                if self._is_removable(copy, gone):
                    yield "removed", copy.id, partial(self._peer.remove, copy)

    def _is_removable(self, copy: Copy[Handle], forgotten: set[str]) -> bool:
        """A forgotten copy is removed only if budmem wrote it and this clone has synced it."""
        is_theirs = str(copy.row.record.get("source")).startswith(self._peer.source)
        return (
            copy.id in forgotten
            and copy.complete
            and not is_theirs
            and bool(self._synced.get(copy.id))
        )

    def _writes(
        self,
        outgoing: Mapping[str, Record],
        forgotten: set[str],
        withhold: Callable[[Record], bool],
    ) -> Iterator[tuple[Change, str, Callable[[], None]]]:
        secrets = SecretFilter(self._corpus.store)
        others = (
            copy for copy in self.strangers(outgoing) if not self._is_removable(copy, forgotten)
        )
        present = {text_key(copy.row.record["text"]) for copy in others}
        held = {*self.report.forgotten, *self.report.unlisted}
        for entry_id, record in outgoing.items():
            if entry_id in held:
                continue
            digest, copies = records.digest(record), self._copies.get(entry_id)
            last = self._synced.get(entry_id)
            if not copies:
                if text_key(record["text"]) in present or withhold(record):
                    self.report.withheld.append(entry_id)
                else:
                    yield "sent", entry_id, partial(self._peer.add, record)
            elif (entry_id in self._received and last != _OUTDATED) or all(
                _agrees(secrets, copy, record, digest, last) for copy in copies
            ):
                self._synced[entry_id] = digest
            elif last == digest:
                # Only the copy changed. Sending would undo a teammate's edit that git will bring.
                self.report.differing.append(Outcome(copies[-1].row, "differs"))
            else:
                yield "updated", entry_id, partial(self._peer.update, copies, record)

    def finish(self, kind: str) -> Report:
        """Save what was synced. Call this once the peer holds what was sent."""
        if self.dry_run:
            return self.report
        if unsent := self._received - self._synced.keys():
            for record in records.export(self._corpus, include_private=True):
                if record["id"] in unsent:
                    self._synced[record["id"]] = records.digest(record)
        if changed := self._synced.items() - self._remembered.items():
            with state.database(self._corpus.store, "sync", _SCHEMA) as db:
                db.executemany(
                    "REPLACE INTO synced VALUES (?, ?, ?)",
                    [(self._peer.key, *each) for each in changed],
                )
        counts: dict[str, int] = {change: len(ids) for change, ids in self.report.changes.items()}
        if self.report.private:
            counts["private"] = len(self.report.private)
        journal.record(
            self._corpus.store, "sync", bridge=kind, received=len(self._received), **counts
        )
        return self.report


def _agrees(
    secrets: SecretFilter, copy: Copy[Handle], record: Record, digest: str, last: str | None
) -> bool:
    if copy.complete:
        return records.digest(copy.row.record) == digest
    text = secrets.hide(copy.row.record["text"], lead_of(copy.row.record))
    same = text_key(text) == text_key(secrets.hide(record["text"], lead_of(record)))
    return (
        same
        and last in (None, digest)
        and record["superseded"] == copy.row.record.get("superseded", False)
    )
