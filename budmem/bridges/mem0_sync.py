"""Sync a store with its project's items in Mem0."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from budmem.bridges import mem0_items, records
from budmem.bridges.exchange import Copy, Exchange, PeerError, Report, UnreachableError, own_entries
from budmem.bridges.importing import Decide, Outcome, text_key
from budmem.bridges.mem0_client import Mem0, Receipt, RefusedError
from budmem.bridges.mem0_items import Mem0Item
from budmem.bridges.records import Record
from budmem.comparing.comparison import close, nearest, share_most_words
from budmem.entry import MEM0_SOURCE, Entry, Match
from budmem.recall.corpus import Corpus, reconciled
from budmem.store import hashlist

# Hosted Mem0 has refused metadata of more characters than this. The record then goes in the text.
_METADATA_LIMIT = 2000
# Mem0 answers 413 both for a full quota and for one request that is too large. Below this many
# characters, it can only be the quota.
_LARGE_REQUEST = 10_000


class _Items:
    """The project's items in Mem0, as the peer of an exchange."""

    source = MEM0_SOURCE

    def __init__(self, client: Mem0) -> None:
        self.key, *self.older_keys = [f"{client.key} {project}" for project in client.projects]
        # Some self-run backends cap a listing, or hide an error behind an empty listing.
        self.lists_all = client.hosted
        self._client = client
        self.copies = self._read()
        self._highest = Counter[str]()
        for copy in self.copies:
            if found := copy.handle.numbering:
                self._highest[found[1]] = max(self._highest[found[1]], int(found[2]))
        self._taken = Counter(copy.handle.text.strip() for copy in self.copies)
        self._receipts: dict[str, Receipt] = {}

    def _read(self) -> list[Copy[Mem0Item]]:
        """List the project's items. The latest comes last, and so stands for its entry."""
        items = map(Mem0Item.of, self._client.items())
        return [
            Copy.read(f"Mem0 item {item.name}", item, mem0_items.read, "budmem" in item.metadata)
            for item in sorted(items, key=lambda item: str(item.metadata.get("last_action_at")))
            if item.problem or item.metadata.get("project_id") in self._client.projects
        ]

    def missing(self, sent: Sequence[str], on_failure: Sequence[str] = ()) -> Sequence[str]:
        """Return the `sent` ids that a new listing lacks, or `on_failure` if listing fails."""
        if not sent:
            return []
        with suppress(PeerError):
            listed = {copy.row.record.get("id") for copy in self._read()}
            return [entry_id for entry_id in sent if entry_id not in listed]
        return on_failure

    def unstored(self) -> dict[str, str]:
        """Return the sent entries that Mem0 did not store, each with the reason.

        If a reply names no new item, a new listing decides.
        """
        self._client.settle(self._receipts)
        known = {copy.handle.id for copy in self.copies}
        doubtful = [
            entry_id
            for entry_id, receipt in self._receipts.items()
            if receipt.status == "FAILED" or receipt.added <= known
        ]
        return {each: self._receipts[each].reason for each in self.missing(doubtful, doubtful)}

    def upgrade(self, item: Mem0Item) -> None:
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
        self._taken[text] += 1
        # Hosted Mem0 would drop a text that it has, as when a superseded rule comes back.
        if self._client.hosted and self._taken[text] > 1:
            text += f" ({record['id']})"
        self._receipts[record["id"]] = _write(self._client.add, text, record, identity)

    def update(self, copies: Sequence[Copy[Mem0Item]], record: Record) -> None:
        for copy in copies:
            update = partial(self._client.update, copy.handle.id)
            _write(update, record["text"], record, copy.handle.metadata)

    def remove(self, copy: Copy[Mem0Item]) -> None:
        self._client.delete(copy.handle.id)
        self._taken[copy.handle.text.strip()] -= 1


def _write(call: Callable[..., Any], text: str, record: Record, old: dict[str, Any]) -> Any:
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


def sync(
    corpus: Corpus,
    projects: Sequence[str],
    decide: Decide,
    *,
    config_file: Path | None = None,
    host: str | None = None,
    restore: bool = False,
    include_private: bool = False,
    dry_run: bool = False,
) -> tuple[Report, list[str]]:
    """Sync, and return the report and the names of the items upgraded to version 2.

    Mem0's failures are only warnings.
    """
    try:
        with closing(Mem0(corpus.store, projects, config_file=config_file, host=host)) as client:
            items = _Items(client)
            exchange = Exchange(
                corpus, items, items.copies, dry_run=dry_run, older_keys=items.older_keys
            )
            upgraded = _exchange(
                corpus, exchange, items, decide, restore=restore, include_private=include_private
            )
            return exchange.finish("mem0"), upgraded
    except PeerError as error:
        report = Report(reached=False)
        report.warn(f"{error} Nothing was synced.")
        return report, []


def _exchange(
    corpus: Corpus,
    exchange: Exchange[Mem0Item],
    items: _Items,
    decide: Decide,
    *,
    restore: bool,
    include_private: bool,
) -> list[str]:
    entries = own_entries(corpus)
    strangers = {copy.id: copy for copy in exchange.strangers(entries)}
    twins = _twins(items.copies, entries)
    rest = [copy for key, copy in strangers.items() if key not in twins]
    suspects = _suspects(corpus, rest)
    exchange.receive(
        [copy.row for copy in rest], entries, decide, restore=restore, suspects=suspects
    )
    held = _settle(exchange, strangers, suspects)
    for key, twin in twins.items():
        exchange.alias(key)
        exchange.report.incoming.append(Outcome(strangers[key].row, "duplicate", twin))
    upgraded: list[str] = []
    try:
        upgraded += _upgrade(exchange, items)
    except UnreachableError as error:
        exchange.report.warn(f"{error} The rest is left for the next run.")
        return upgraded
    invalid = [copy for copy in items.copies if copy.row.problem]
    taken = _taken(corpus, [*exchange.strangers(own_entries(corpus)), *invalid])
    is_new = items.lists_all and not items.copies
    exchange.send(
        lambda record: record["id"] in held or _title_key(record) in taken,
        resend=restore or is_new,
        include_private=include_private,
    )
    for entry_id, reason in items.unstored().items():
        exchange.retract(entry_id, f"{reason} The next run tries again.")
    if not items.lists_all:
        _warn_of_unlisted(items, exchange.report, exchange.dry_run)
    return upgraded


def _warn_of_unlisted(items: _Items, report: Report, dry_run: bool) -> None:
    sent = [] if dry_run else report.changes.get("sent", [])
    if unlisted := [*report.unlisted, *items.missing(sent)]:
        report.warn(
            f"Mem0 does not list {len(unlisted):,} of the entries that were synced,"
            f" such as {unlisted[0]}. Its vector store may cap a listing or drop metadata,"
            " so they are not sent again. If they were deleted there by mistake,"
            " --restore sends them."
        )


def _twins(copies: Sequence[Copy[Mem0Item]], entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """Map the id of each unknown item to the entry that has its fingerprint.

    A pair is left out if budmem sent both, since those are two entries that share a title.
    """
    titles = {text_key(mem0_items.title_of(entry)): entry for entry in entries.values()}
    valid = [copy for copy in copies if not copy.row.problem]
    sent = {copy.id for copy in valid if copy.complete}
    twins = {}
    for copy in valid:
        for mark in sorted(copy.handle.fingerprints & titles.keys()):
            if copy.id not in entries and not {copy.id, titles[mark].id} <= sent:
                twins[copy.id] = titles[mark]
    return twins


def _title_key(record: Record) -> str:
    return text_key(mem0_items.title_of(records.entry_of(record)))


def _taken(corpus: Corpus, strangers: Sequence[Copy[Mem0Item]]) -> set[str]:
    """Return the fingerprints of the items that belong to no entry and are not being removed.

    Items of entries do not count, since two entries of a store may share a title.
    """
    forgotten = hashlist.read(corpus.store, hashlist.FORGOTTEN)
    staying = (copy for copy in strangers if not (copy.complete and copy.id in forgotten))
    return {mark for copy in staying for mark in copy.handle.fingerprints}


@reconciled
def _suspects(corpus: Corpus, copies: Sequence[Copy[Mem0Item]]) -> dict[str, tuple[Match, ...]]:
    """For each item, the entries that are close to its text or have nearly its title."""
    find = partial(nearest, corpus, by_meaning=False, instructions=False)
    suspects = {}
    for copy in copies:
        title, text = (
            each.encode(errors="replace").decode() for each in (copy.handle.title, copy.handle.text)
        )
        matches = {
            match.entry.id: match for match in close(find(text)) if match.relation != "duplicate"
        }
        for match in find(title):
            if share_most_words(title, mem0_items.title_of(match.entry)):
                matches.setdefault(match.entry.id, replace(match, relation="similar"))
        suspects[copy.id] = tuple(matches.values())
    return suspects


def _settle(
    exchange: Exchange[Mem0Item],
    strangers: Mapping[str, Copy[Mem0Item]],
    suspects: Mapping[str, tuple[Match, ...]],
) -> set[str]:
    """Give each merged item to its entry, and return the entries that must not be sent.

    Those resemble an item that waits on a decision, or that was skipped.
    """
    held: set[str] = set()
    for outcome in exchange.report.incoming:
        key = outcome.row.record["id"]
        if outcome.status == "merged" and outcome.entry and not strangers[key].complete:
            exchange.adopt(strangers[key], outcome.entry.id)
        elif outcome.is_open:
            held.update(match.entry.id for match in outcome.matches)
        elif outcome.status == "skipped":
            held.update(match.entry.id for match in suspects[key])
    return held


def _upgrade(exchange: Exchange[Mem0Item], items: _Items) -> Iterator[str]:
    for item in (copy.handle for copy in items.copies if not copy.row.problem):
        is_old = item.version != str(mem0_items.SCHEMA_VERSION)
        if is_old and exchange.attempt(
            partial(items.upgrade, item), f"Mem0 item {item.name} was not upgraded."
        ):
            yield item.name
