"""Sync a store with its project's items in Mem0."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from budmem.bridges import mem0_items, records
from budmem.bridges.exchange import (
    ALIAS,
    OUTDATED,
    UNCONFIRMED,
    Copy,
    Exchange,
    PeerError,
    SyncReport,
    UnreachableError,
    own_entries,
)
from budmem.bridges.importing import Imported, text_key
from budmem.bridges.mem0_client import Mem0, Receipt, RefusedError
from budmem.bridges.mem0_items import Mem0Item, title_of
from budmem.bridges.records import Record
from budmem.comparing import close, nearest, share_most_words
from budmem.entry import MEM0_SOURCE, Entry, Match
from budmem.recall.corpus import Corpus, reconciled
from budmem.text.lines import well_formed

# Hosted Mem0 has refused metadata of more characters than this. The record then goes in the text.
_METADATA_LIMIT = 2000
# Mem0 answers 413 both for a full quota and for one request that is too large. Below this many
# characters, it can only be the quota.
_LARGE_REQUEST = 10_000


class Mem0Exchange(Exchange[Mem0Item]):
    name, source, lists_by_age = "mem0", MEM0_SOURCE, True

    def run(
        self, projects: Sequence[str], config_file: Path | None = None, host: str | None = None
    ) -> SyncReport:
        """Sync with the items of `projects`, and add to the first. Mem0's failures are warnings."""
        try:
            self._client = Mem0(self.corpus.store, projects, config_file=config_file, host=host)
            with closing(self._client):
                self._exchange()
        except PeerError as error:
            self.report.reached = False
            self.report.warn(f"{error} Nothing was synced.")
        return self.report

    def _exchange(self) -> None:
        client, self._listed = self._client, self._list()
        self.start(self._listed, [f"{client.key} {project}" for project in client.projects])
        self._receipts: dict[str, Receipt] = {}
        self._texts = Counter(copy.handle.text.strip() for copy in self._listed)
        self._highest = Counter[str]()  # the highest number in an eclipse_id, by its type
        for copy in self._listed:
            if found := copy.handle.numbering:
                self._highest[found[1]] = max(self._highest[found[1]], int(found[2]))
        held = self._take_in()
        for copy in self._listed:
            if not copy.problem and copy.handle.version != str(mem0_items.SCHEMA_VERSION):
                self.write("upgraded", copy.handle.name, partial(self._upgrade, copy.handle))
        # No entry is sent under the title of an item that belongs to no entry, and that stays.
        unowned = self.strangers(own_entries(self.corpus))
        unowned += [copy for copy in self._listed if copy.problem]
        staying = (copy for copy in unowned if not (copy.complete and copy.id in self.forgotten))
        titles = {mark for copy in staying for mark in copy.handle.fingerprints}
        self.send(
            # Some self-run backends cap a listing, or hide an error behind an empty listing.
            is_empty=client.hosted and not self._listed,
            withhold=lambda record: (
                record["id"] in held or text_key(title_of(records.entry_of(record))) in titles
            ),
        )
        self._confirm()
        self.finish()

    def _list(self) -> list[Copy[Mem0Item]]:
        """List the project's items. The latest comes last, and so stands for its entry."""
        items = map(Mem0Item.of, self._client.items())
        return [
            Copy.read(f"Mem0 item {item.name}", item, mem0_items.read, "budmem" in item.metadata)
            for item in sorted(items, key=lambda item: str(item.metadata.get("last_action_at")))
            if item.problem or item.metadata.get("project_id") in self._client.projects
        ]

    def _take_in(self) -> set[str]:
        """Import the unknown items, and return the ids of the entries that must not be sent.

        Those entries resemble an item that waits on a decision, or that was skipped.
        """
        entries = own_entries(self.corpus)
        twins = self._twins(entries)
        rest = self.strangers({*entries, *twins})
        suspects = _suspects(self.corpus, rest)
        self.receive(rest, entries, suspects)
        held = set[str]()
        for result in self.report.incoming:
            copy_id, entry = result.row.id, result.entry
            is_foreign = not self.copies[copy_id][-1].complete
            if result.is_open or result.status == "skipped":
                matches = result.matches if result.is_open else suspects[copy_id]
                held.update(match.entry.id for match in matches)
            elif result.status == "merged" and entry and entry.id not in self.copies and is_foreign:
                # Another tool's item becomes the copy of the merged entry.
                self.copies[entry.id] = self.copies.pop(copy_id)
                self.synced[entry.id] = OUTDATED
        for copy_id, twin in twins.items():
            self.synced.setdefault(copy_id, ALIAS)
            self.report.incoming.append(Imported("duplicate", twin, row=self.copies[copy_id][-1]))
        return held

    def _twins(self, entries: Mapping[str, Entry]) -> dict[str, Entry]:
        """Map the id of each unknown item to the entry that has its title.

        A pair is left out if budmem sent both, since those are two entries that share a title.
        """
        titles = {text_key(title_of(entry)): entry for entry in entries.values()}
        sent = {copy.id for copy in self._listed if copy.complete}
        return {
            copy.id: titles[mark]
            for copy in self.strangers(entries)
            for mark in sorted(copy.handle.fingerprints & titles.keys())
            if not {copy.id, titles[mark].id} <= sent
        }

    def _confirm(self) -> None:
        """Take back the count of each add that Mem0 did not store, and warn of unlisted entries."""
        report, known = self.report, {copy.handle.id for copy in self._listed}
        self._client.settle(self._receipts)
        doubtful = [
            entry_id
            for entry_id, receipt in self._receipts.items()
            if receipt.status == "FAILED" or receipt.added <= known
        ]
        unseen = doubtful
        if doubtful or (self._receipts and not self._client.hosted):
            with suppress(PeerError):
                listed = {copy.record.get("id") for copy in self._list()}
                unseen = [entry_id for entry_id in self._receipts if entry_id not in listed]
        unlisted = list(report.unlisted)
        for entry_id in unseen:
            if entry_id in doubtful:
                report.changes["sent"].remove(entry_id)
                self.synced[entry_id] = UNCONFIRMED
                reason = self._receipts[entry_id].reason
                report.warn(f"{entry_id} was not sent. {reason} The next run tries again.")
            else:
                unlisted.append(entry_id)
        if unlisted and not self._client.hosted:
            report.warn(
                f"Mem0 does not list {len(unlisted):,} of the entries that were synced,"
                f" such as {unlisted[0]}. Its vector store may cap a listing or drop metadata,"
                " so they are not sent again. If they were deleted there by mistake,"
                " --restore sends them."
            )

    def _upgrade(self, item: Mem0Item) -> None:
        metadata = mem0_items.upgraded(item)
        self._client.update(item.id, item.text, metadata)
        item.metadata = metadata

    def add(self, record: Record) -> None:
        kind, text = mem0_items.type_of(record), record["text"]
        self._highest[kind] += 1  # even if the write fails: it may have landed all the same
        identity = {
            "project_id": self._client.projects[0],
            "eclipse_type": kind,
            "eclipse_id": f"ECL-{kind}-{self._highest[kind]:04}",
        }
        self._texts[text] += 1
        # Hosted Mem0 would drop a text that it has, as when a superseded rule comes back.
        if self._client.hosted and self._texts[text] > 1:
            text += f" ({record['id']})"
        self._receipts[record["id"]] = _store(self._client.add, text, record, identity)

    def update(self, copies: Sequence[Copy[Mem0Item]], record: Record) -> None:
        for copy in copies:
            update = partial(self._client.update, copy.handle.id)
            _store(update, record["text"], record, copy.handle.metadata)

    def remove(self, copy: Copy[Mem0Item]) -> None:
        self._client.delete(copy.handle.id)
        self._texts[copy.handle.text.strip()] -= 1


def _store(call: Callable[..., Any], text: str, record: Record, old: dict[str, Any]) -> Any:
    """Add or update an item through `call`. `old` is the metadata that it has so far."""
    packed = records.pack(record, with_text=text != record["text"], as_ascii=False)
    metadata = mem0_items.metadata_of(record, old, packed)
    try:
        return call(text, metadata)
    except RefusedError as error:
        if error.status in (400, 422) and len(json.dumps(metadata)) > _METADATA_LIMIT:
            return call(f"{text}\n\n{packed}", metadata | {"budmem": mem0_items.IN_TEXT})
        if error.status == 413 and len(text + packed) < _LARGE_REQUEST:
            raise UnreachableError(f"{error} Its quota is used up.") from None
        raise


@reconciled
def _suspects(corpus: Corpus, copies: Sequence[Copy[Mem0Item]]) -> dict[str, tuple[Match, ...]]:
    """For each item, return the entries that are close to its text or have nearly its title."""
    find = partial(nearest, corpus, by_meaning=False, instructions=False)
    suspects = {}
    for copy in copies:
        title, text = (well_formed(each) for each in (copy.handle.title, copy.text))
        matches = {
            match.entry.id: match for match in close(find(text)) if match.relation != "duplicate"
        }
        for match in find(title):
            if share_most_words(title, title_of(match.entry)):
                matches.setdefault(match.entry.id, replace(match, relation="similar"))
        suspects[copy.id] = tuple(matches.values())
    return suspects
