"""Sync a store with its project's items in Mem0."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from budmem.bridges import mem0_items, records
from budmem.bridges.exchange import Copy, Exchange, Report, UnreachableError, own_entries
from budmem.bridges.importing import Decide, Outcome, text_key
from budmem.bridges.mem0_client import Client, Receipt
from budmem.bridges.mem0_items import Item
from budmem.bridges.records import Record, Row
from budmem.comparing.comparison import close, nearest, share_most_words
from budmem.entry import MEM0_SOURCE, Entry, Match
from budmem.errors import InvalidInputError
from budmem.recall.corpus import Corpus, reconciled
from budmem.store import hashlist


class _Items:
    source = MEM0_SOURCE

    def __init__(self, client: Client, project: str) -> None:
        self.key = f"{client.key} {project}"
        # Some self-run backends cap a listing, or hide an error behind an empty listing.
        self.lists_all = client.hosted
        self._client, self._project = client, project
        self.problems: list[str] = []
        self.copies = list(self._read())
        self._highest = Counter[str]()
        for item in (copy.handle for copy in self.copies):
            self._highest[item.series] = max(self._highest[item.series], item.number)
        self._texts = {copy.handle.id: copy.handle.text.strip() for copy in self.copies}
        self._taken = Counter(self._texts.values())
        self._receipts: dict[str, Receipt] = {}

    def _read(self) -> Iterator[Copy[Item]]:
        for raw in self._client.items():
            try:
                item = mem0_items.of_project(raw, self._project)
            except InvalidInputError as error:
                self.problems.append(f"A Mem0 item is left out. {error}")
                continue
            if item:
                place = f"Mem0 item {item.name}"
                try:
                    yield Copy(Row(place, mem0_items.read(item)), item, "budmem" in item.metadata)
                except InvalidInputError as error:
                    yield Copy(Row(place, {}, str(error)), item)

    def missing(self, sent: Sequence[str], on_failure: Sequence[str] = ()) -> list[str]:
        """Return the `sent` ids that a new listing lacks, or `on_failure` if listing fails."""
        if not sent:
            return []
        with suppress(UnreachableError):
            listed = {copy.id for copy in self._read() if not copy.row.problem}
            return [entry_id for entry_id in sent if entry_id not in listed]
        return list(on_failure)

    def unstored(self) -> dict[str, str]:
        """Return the sent entries that Mem0 did not store, each with the reason.

        If a reply names no new item, a new listing decides.
        """
        receipts = self._client.settled(self._receipts)
        doubtful = [
            key
            for key, each in receipts.items()
            if each.has_failed or each.added <= self._texts.keys()
        ]
        return {key: receipts[key].reason for key in self.missing(doubtful, on_failure=doubtful)}

    def upgrade(self, item: Item) -> None:
        metadata = mem0_items.upgraded(item)
        self._client.update(item.id, item.text, metadata)
        item.metadata = metadata

    def add(self, record: Record) -> None:
        kind = mem0_items.type_of(record)
        self._highest[kind] += 1  # even if the write fails: it may have landed all the same
        identity = mem0_items.identity(self._project, kind, self._highest[kind])
        # Hosted Mem0 would drop a text that it has, as when a superseded rule comes back.
        is_repeat = self._client.hosted and self._taken[record["text"]] > 0
        self._taken[record["text"]] += 1
        text = f"{record['text']} ({record['id']})" if is_repeat else record["text"]
        metadata = mem0_items.metadata_of(record, identity, with_text=is_repeat)
        self._receipts[record["id"]] = self._client.add(text, metadata)

    def update(self, copies: Sequence[Copy[Item]], record: Record) -> None:
        for copy in copies:
            self._client.update(
                copy.handle.id, record["text"], mem0_items.metadata_of(record, copy.handle.metadata)
            )

    def remove(self, copy: Copy[Item]) -> None:
        self._client.delete(copy.handle.id)
        self._taken[self._texts[copy.handle.id]] -= 1


def sync(
    corpus: Corpus,
    project: str,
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
        with closing(Client(corpus.store, project, config_file=config_file, host=host)) as client:
            items = _Items(client, project)
            exchange = Exchange(corpus, items, items.copies, dry_run=dry_run)
            for problem in items.problems:
                exchange.report.warn(problem)
            upgraded = _exchange(
                corpus, exchange, items, decide, restore=restore, include_private=include_private
            )
            return exchange.finish("mem0"), upgraded
    except UnreachableError as error:
        report = Report(reached=False)
        report.warn(f"{error} Nothing was synced.")
        return report, []


def _exchange(
    corpus: Corpus,
    exchange: Exchange[Item],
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
    if unlisted := report.unlisted + items.missing(sent):
        report.warn(
            f"Mem0 does not list {len(unlisted):,} of the entries that were synced,"
            f" such as {unlisted[0]}. Its vector store may cap a listing or drop metadata,"
            " so they are not sent again. If they were deleted there by mistake,"
            " --restore sends them."
        )


def _twins(copies: Sequence[Copy[Item]], entries: Mapping[str, Entry]) -> dict[str, Entry]:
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


def _taken(corpus: Corpus, strangers: Sequence[Copy[Item]]) -> set[str]:
    """Return the fingerprints of the items that belong to no entry and are not being removed.

    Items of entries do not count, since two entries of a store may share a title.
    """
    forgotten = hashlist.read(corpus.store, hashlist.FORGOTTEN)
    staying = (copy for copy in strangers if not (copy.complete and copy.id in forgotten))
    return {mark for copy in staying for mark in copy.handle.fingerprints}


@reconciled
def _suspects(corpus: Corpus, copies: Sequence[Copy[Item]]) -> dict[str, tuple[Match, ...]]:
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
    exchange: Exchange[Item],
    strangers: Mapping[str, Copy[Item]],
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


def _upgrade(exchange: Exchange[Item], items: _Items) -> Iterator[str]:
    for item in (copy.handle for copy in items.copies if not copy.row.problem):
        is_old = mem0_items.version_of(item) < mem0_items.SCHEMA_VERSION
        if is_old and exchange.attempt(
            partial(items.upgrade, item), f"Mem0 item {item.name} was not upgraded."
        ):
            yield item.name
