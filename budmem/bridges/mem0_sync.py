"""Sync a store with Mem0: how an entry becomes an item and back, and what is sent or taken in."""

import hashlib
import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from budmem.bridges import export_format
from budmem.bridges.export_format import Record
from budmem.bridges.importing import Imported, text_key
from budmem.bridges.mem0_client import Mem0, Receipt, RefusedError
from budmem.bridges.sync_common import (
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
from budmem.derived_labels import derive_title
from budmem.duplicate_check import close, nearest, share_most_words
from budmem.entry import MEM0_SOURCE, Entry, Match, derived_id, has_own_title
from budmem.errors import InvalidInputError, StoreError
from budmem.recall.corpus import Corpus, reconciled
from budmem.store import Store
from budmem.store.git import git
from budmem.text import globs
from budmem.text.lines import well_formed, without_bom

SCHEMA_VERSION = 2
# budmem normally stores an entry's fields as JSON in a Mem0 item's `budmem` metadata field. If the
# JSON is too large for that, it becomes the last line of the item's text. The metadata field then
# holds this marker.
IN_TEXT = "in text"
_TYPES = ("IDEA", "COMP", "FEAT", "CTX", "BUG")
_OUR_TYPE = "CTX"
_ECLIPSE_ID = re.compile(rf"ECL-({'|'.join(_TYPES)})-(\d{{4,9}})")
_SOURCE_TYPE = re.compile(rf"{MEM0_SOURCE}(?:ECL-)?({'|'.join(_TYPES)})\b")
# Captures the host and the path of a git remote's URL, leaving out the scheme, user, port, `.git`
# suffix and trailing slash.
_REMOTE = re.compile(
    r"(?i)(?:[a-z+]+://(?:[^/]*@)?([\w.-]+)(?::\d*)?/|(?:[^/:]*@)?([\w.-]{2,}):(?!//))"
    r"/*(.+?)(?:\.git)?/*"
)
_SPELLINGS = ("https://{}/{}", "http://{}/{}", "git@{}:{}", "ssh://git@{}/{}")


@dataclass
class Mem0Item:
    """An item from Mem0's listing. If it is malformed, `problem` says what is wrong."""

    id: str
    text: str
    metadata: dict[str, Any]
    created_at: str | None = None
    updated_at: str | None = None
    problem: str = ""

    @classmethod
    def of(cls, raw: Any) -> "Mem0Item":
        metadata = (raw.get("metadata") or {}) if isinstance(raw, dict) else None
        if not isinstance(metadata, dict) or not raw.get("id"):
            return cls("?", "", {}, problem="It has no id, or its metadata is not an object.")
        text = raw["memory"] if isinstance(raw.get("memory"), str) else ""
        return cls(str(raw["id"]), text, metadata, raw.get("created_at"), raw.get("updated_at"))

    @property
    def numbering(self) -> re.Match[str] | None:
        """The item's `eclipse_id`, such as ECL-CTX-0001, with its type and number as groups."""
        return _ECLIPSE_ID.fullmatch(str(self.metadata.get("eclipse_id")))

    @property
    def name(self) -> str:
        return self.numbering[0] if self.numbering else self.id[:64]

    @property
    def title(self) -> str:
        title = self.metadata.get("title")
        if isinstance(title, str) and title.strip():
            return title
        return self.text.strip().partition("\n")[0]

    @property
    def fingerprints(self) -> set[str]:
        return {str(self.metadata.get("fingerprint")), text_key(self.title)}

    @property
    def version(self) -> str:
        """The item's schema version as a string. Some vector stores return 2 as "2" or 2.0."""
        return str(self.metadata.get("schema_version") or 1).removesuffix(".0")


def read(item: Mem0Item) -> Record:
    """Return the entry record for a Mem0 item.

    An item that budmem wrote carries its record as JSON. For an item that another tool wrote, build
    a record from the text and metadata.
    """
    metadata = item.metadata
    kind = metadata.get("eclipse_type", _OUR_TYPE)
    if not item.text.strip():
        raise InvalidInputError(item.problem or "It has no text.")
    if item.version not in ("0", "1", "2"):
        raise InvalidInputError("Its schema_version is not one that this budmem reads: 1 or 2.")
    if kind not in _TYPES:
        raise InvalidInputError(f"Its eclipse_type is not one of {', '.join(_TYPES)}.")
    if metadata.get("budmem") == IN_TEXT:
        text, _, packed = item.text.rpartition("\n\n")
        return export_format.unpack(packed, text)
    if "budmem" in metadata:
        return export_format.unpack(metadata["budmem"], item.text)
    tags = metadata.get("tags")
    fields = {
        "id": derived_id(MEM0_SOURCE, ascii(item.id)),
        "title": item.title.strip() if item.title == metadata.get("title") else None,
        "text": item.text,
        "tags": [tag for tag in tags if isinstance(tag, str)] if isinstance(tags, list) else None,
        "source": MEM0_SOURCE + (item.name if item.name.startswith(f"ECL-{kind}-") else kind),
        "kind": None if kind == _OUR_TYPE else kind,
        "superseded": metadata.get("status") == "superseded",
    }
    return export_format.read_record(fields | export_format.local_fields(item.created_at))


def upgraded(item: Mem0Item) -> dict[str, Any]:
    """Return an item's metadata, upgraded to schema version 2.

    When the upgrade is written, Mem0 resets the item's `updated_at`, which would lose the time of
    its last real change. So that time is copied to `last_action_at`, unless that is already set.
    """
    old = item.metadata
    acted = (
        old.get("last_action_at") or item.updated_at or item.created_at or export_format.timestamp()
    )
    return old | {
        "schema_version": SCHEMA_VERSION,
        "fingerprint": text_key(item.title),
        "evidence": old.get("evidence") or [],
        "last_action_at": acted,
    }


def title_of(entry: Entry) -> str:
    """Return the entry's own title, or else a title derived from its text.

    A section heading is not used, because other entries share it and the title must identify this
    entry.
    """
    return entry.title if has_own_title(entry) else derive_title(entry.text)


def metadata_of(record: Record, old: dict[str, Any], packed: str) -> dict[str, Any]:
    """Return the metadata to store in Mem0 for a record, keeping other keys of the `old` metadata.

    `packed` is the record serialised as JSON.
    """
    title, status = title_of(export_format.entry_of(record)), old.get("status", "active")
    if record["superseded"]:
        status = "superseded"
    elif status == "superseded":
        status = "active"
    return old | {
        "schema_version": SCHEMA_VERSION,
        "title": title,
        "fingerprint": text_key(title),
        "status": status,
        "evidence": old.get("evidence", []),
        "last_action_at": export_format.timestamp(),
        "budmem": packed,
    }


def type_of(record: Record) -> str:
    """Return the type, such as "BUG", to store in the `eclipse_type` of a record's Mem0 item.

    Use the record's `kind` if that is a valid type. Otherwise, a record that was imported from Mem0
    has its type in its `source`. Any other record gets the default type.
    """
    kind = (record["kind"] or "").upper()
    if kind in _TYPES:
        return kind
    found = _SOURCE_TYPE.match(record["source"] or "")
    return found[1] if found else _OUR_TYPE


def project_ids(store: Store, working_folder: Path) -> list[str]:
    """Return the project's Mem0 id, followed by the other ids that its items may be stored under.

    Each id is a hash of the URL of the git remote `origin`, which can be written in several ways.
    The first id uses the normalised URL. But older budmem releases and other tools hash the URL
    exactly as a clone has it. So the other ids cover this clone's URL and each common variant.
    """
    names = [str(store.base)]
    if store.repo and (url := git.setting(store.repo, "remote.origin.url")):
        workspace = _workspace(store, store.root) or _workspace(store, working_folder.resolve())
        names = [f"{each}/{workspace}" if workspace else each for each in _spellings(url)]
    return [hashlib.sha256(os.fsencode(name)).hexdigest()[:12] for name in dict.fromkeys(names)]


def _spellings(url: str) -> list[str]:
    """Return the common ways to write a git remote's URL, followed by `url` itself.

    The first is the normalised form: `https://host/path.git`, in lower case.
    """
    found = _REMOTE.fullmatch(url)
    if not found:  # a local path has no other forms
        return [url]
    host = re.sub(r"^(?:www|ssh|altssh)\.(?=.*\.)", "", (found[1] or found[2]).lower())
    path = found[3]
    if host == "dev.azure.com":
        # Azure's SSH paths start with `v3/` and its HTTPS paths contain `/_git/`. Strip both, so
        # that the two URLs of a repository give the same path.
        path = path.removeprefix("v3/").replace("/_git/", "/")
    usual = [
        form.format(host, name) + ending
        for name in (path.lower(), path)
        for form in _SPELLINGS
        for ending in (".git", "", "/")
    ]
    return [*usual, url]


def _workspace(store: Store, start: Path) -> str | None:
    """Find the nearest pnpm or npm workspace package at or above the folder `start`.

    Return its path relative to the git root, or None if there is no such package.
    """
    folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(store.base)]
    for depth, package in enumerate(folders, 1):
        if not (package / "package.json").is_file():
            continue
        for root in folders[depth:]:
            path = package.relative_to(root).as_posix()
            matching = [
                pattern
                for pattern in _workspace_patterns(store, root)
                if globs.matches(posixpath.normpath(pattern.removeprefix("!")), path)
            ]
            if matching and not any(pattern.startswith("!") for pattern in matching):
                return package.relative_to(store.base).as_posix()
    return None


def _workspace_patterns(store: Store, root: Path) -> list[str]:
    found: list[object] = []
    for name, load in (("pnpm-workspace.yaml", yaml.safe_load), ("package.json", json.loads)):
        with suppress(StoreError, ValueError, RecursionError, yaml.YAMLError):
            match load(without_bom(store.read(os.path.relpath(root / name, store.root)))):
                case (
                    {"workspaces": [*listed]}
                    | {"workspaces": {"packages": [*listed]}}
                    | {"packages": [*listed]}
                ):
                    found += listed
    return [pattern for pattern in found if isinstance(pattern, str)]


# Hosted Mem0 has been seen to refuse metadata longer than this many characters. budmem keeps an
# entry's fields as JSON in the metadata. After such a refusal, it retries with that JSON appended
# to the item's text instead.
_METADATA_LIMIT = 2000
# Mem0 returns HTTP 413 both for a full quota and for an oversized request. If the request had fewer
# characters than this, a 413 is taken to mean that the quota is full.
_LARGE_REQUEST = 10_000


class Mem0Exchange(Exchange[Mem0Item]):
    name, source, lists_by_age = "mem0", MEM0_SOURCE, True

    def run(
        self, projects: Sequence[str], config_file: Path | None = None, host: str | None = None
    ) -> SyncReport:
        """Sync the store with the Mem0 items of the project ids in `projects`.

        New items are added under the first id. A Mem0 failure becomes a warning in the returned
        report, and is not raised.
        """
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
        # For each item type, the highest number used so far in an id such as ECL-CTX-0001.
        self._highest = Counter[str]()
        for copy in self._listed:
            if found := copy.handle.numbering:
                self._highest[found[1]] = max(self._highest[found[1]], int(found[2]))
        held = self._take_in()
        for copy in self._listed:
            if not copy.problem and copy.handle.version != str(SCHEMA_VERSION):
                self.write("upgraded", copy.handle.name, partial(self._upgrade, copy.handle))
        # Some Mem0 items have no local entry. Collect the fingerprints of their titles, so that an
        # entry with the same title is not sent as a duplicate. Ignore an item if its entry was
        # removed with `budmem forget`, since this sync may delete that item.
        unowned = self.strangers(own_entries(self.corpus))
        unowned += [copy for copy in self._listed if copy.problem]
        staying = (copy for copy in unowned if not (copy.complete and copy.id in self.forgotten))
        titles = {mark for copy in staying for mark in copy.handle.fingerprints}
        self.send(
            # Trust an empty listing only from hosted Mem0. Some self-hosted backends truncate a
            # listing, or return an empty one on an error.
            is_empty=client.hosted and not self._listed,
            withhold=lambda record: (
                record["id"] in held or text_key(title_of(export_format.entry_of(record))) in titles
            ),
        )
        self._confirm()
        self.finish()

    def _list(self) -> list[Copy[Mem0Item]]:
        """Return the project's Mem0 items, ordered by the time of their last change.

        If an entry has several items, the sync takes the last in this list as the current copy.
        """
        items = map(Mem0Item.of, self._client.items())
        return [
            Copy.read(f"Mem0 item {item.name}", item, read, "budmem" in item.metadata)
            for item in sorted(items, key=lambda item: str(item.metadata.get("last_action_at")))
            if item.problem or item.metadata.get("project_id") in self._client.projects
        ]

    def _take_in(self) -> set[str]:
        """Import the Mem0 items that have no local entry. Return the ids of entries to hold back.

        An item may be skipped, or may be waiting for the user to decide on its import. A local
        entry that resembles such an item must not be sent to Mem0, where it could duplicate the
        item.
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
                # Another tool wrote this Mem0 item, and the import merged it into a local entry
                # that has no item in Mem0 yet. Use this item as the entry's copy in Mem0. Mark the
                # copy as outdated, so that the sync updates it from the merged entry.
                self.copies[entry.id] = self.copies.pop(copy_id)
                self.synced[entry.id] = OUTDATED
        for copy_id, twin in twins.items():
            self.synced.setdefault(copy_id, ALIAS)
            self.report.incoming.append(Imported("duplicate", twin, row=self.copies[copy_id][-1]))
        return held

    def _twins(self, entries: Mapping[str, Entry]) -> dict[str, Entry]:
        """Find the Mem0 items that match a local entry by title, but match none by id.

        Return {the item's record id: the entry with the same title}. Skip a pair if budmem itself
        wrote the item, and has also sent the entry to Mem0 as another item. The two are then
        different entries that happen to share a title.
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
        """Check that Mem0 really stored the entries that this sync added.

        An add that failed or stored nothing is removed from the report's "sent" list, and is
        retried on the next run. With self-hosted Mem0, also warn about synced entries that are
        missing from its listing.
        """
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
        metadata = upgraded(item)
        self._client.update(item.id, item.text, metadata)
        item.metadata = metadata

    def add(self, record: Record) -> None:
        kind, text = type_of(record), record["text"]
        # Advance the counter for ids such as ECL-CTX-0001 before sending the request. A request
        # that fails may still store the item, so the next item must not reuse its number.
        self._highest[kind] += 1
        identity = {
            "project_id": self._client.projects[0],
            "eclipse_type": kind,
            "eclipse_id": f"ECL-{kind}-{self._highest[kind]:04}",
        }
        self._texts[text] += 1
        # Hosted Mem0 ignores an add whose text it already has, as when a superseded rule is added
        # again. Append the entry's id to make the text unique.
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
    """Add or update a Mem0 item with `call(text, metadata)`, and return the call's result.

    `old` is the item's existing metadata. The record is stored as JSON in the new metadata. If Mem0
    refuses that as too large, retry with the JSON appended to the text instead.
    """
    packed = export_format.pack(record, with_text=text != record["text"], as_ascii=False)
    metadata = metadata_of(record, old, packed)
    try:
        return call(text, metadata)
    except RefusedError as error:
        if error.status in (400, 422) and len(json.dumps(metadata)) > _METADATA_LIMIT:
            return call(f"{text}\n\n{packed}", metadata | {"budmem": IN_TEXT})
        if error.status == 413 and len(text + packed) < _LARGE_REQUEST:
            raise UnreachableError(f"{error} Its quota is used up.") from None
        raise


@reconciled
def _suspects(corpus: Corpus, copies: Sequence[Copy[Mem0Item]]) -> dict[str, tuple[Match, ...]]:
    """Return the local entries that each Mem0 item may duplicate, by the item's record id.

    An entry is listed if its text is close to the item's without being an exact duplicate, or if
    their titles share most words.
    """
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
