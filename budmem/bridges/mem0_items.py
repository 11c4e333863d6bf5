"""Mem0's items: the project that they belong to, their metadata, and the records in them."""

import hashlib
import json
import os
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from budmem.bridges import records
from budmem.bridges.importing import text_key
from budmem.bridges.records import Record
from budmem.entry import MEM0_SOURCE, Entry, derived_id, has_own_title
from budmem.errors import InvalidInputError, StoreError
from budmem.labels import derive_title
from budmem.store import Store
from budmem.store.git import git
from budmem.text import globs
from budmem.text.lines import without_bom

SCHEMA_VERSION = 2
IN_TEXT = "in text"  # in the `budmem` field, this says that the record is the text's last line
_TYPES = ("IDEA", "COMP", "FEAT", "CTX", "BUG")
_OUR_TYPE = "CTX"
_ECLIPSE_ID = re.compile(rf"ECL-({'|'.join(_TYPES)})-(\d{{4,9}})")
_SOURCE_TYPE = re.compile(rf"{MEM0_SOURCE}(?:ECL-)?({'|'.join(_TYPES)})\b")
# The host and the path of a remote, without its scheme, login, port, `.git` and last slash.
_REMOTE = re.compile(
    r"(?i)(?:[a-z+]+://(?:[^/]*@)?([\w.-]+)(?::\d*)?/|(?:[^/:]*@)?([\w.-]{2,}):(?!//))"
    r"/*(.+?)(?:\.git)?/*"
)
_SPELLINGS = ("https://{}/{}", "http://{}/{}", "git@{}:{}", "ssh://git@{}/{}")


@dataclass
class Mem0Item:
    """An item as Mem0 lists it. `problem` says why it is no use, if its shape is wrong."""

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
        """The schema's version. Some vector stores give 2 back as "2" or as 2.0."""
        return str(self.metadata.get("schema_version") or 1).removesuffix(".0")


def read(item: Mem0Item) -> Record:
    """Return the record that budmem packed into an item, or make one from another tool's item."""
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
        return records.unpack(packed, text)
    if "budmem" in metadata:
        return records.unpack(metadata["budmem"], item.text)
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
    return records.read_record(fields | records.local_fields(item.created_at))


def upgraded(item: Mem0Item) -> dict[str, Any]:
    """Return an item's metadata at version 2, saving the `updated_at` that a write resets."""
    old = item.metadata
    acted = old.get("last_action_at") or item.updated_at or item.created_at or records.timestamp()
    return old | {
        "schema_version": SCHEMA_VERSION,
        "fingerprint": text_key(item.title),
        "evidence": old.get("evidence") or [],
        "last_action_at": acted,
    }


def title_of(entry: Entry) -> str:
    """Return a title that identifies an entry, never a heading that other entries share."""
    return entry.title if has_own_title(entry) else derive_title(entry.text)


def metadata_of(record: Record, old: dict[str, Any], packed: str) -> dict[str, Any]:
    """Return the metadata for an entry's item, given the `old` metadata that the item has."""
    title, status = title_of(records.entry_of(record)), old.get("status", "active")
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
        "last_action_at": records.timestamp(),
        "budmem": packed,
    }


def type_of(record: Record) -> str:
    """Return a record's kind if Mem0 has such a type, or else the type that it came with."""
    kind = (record["kind"] or "").upper()
    if kind in _TYPES:
        return kind
    found = _SOURCE_TYPE.match(record["source"] or "")
    return found[1] if found else _OUR_TYPE


def project_ids(store: Store, working_folder: Path) -> list[str]:
    """Return the project's id, and then the other ids under which Mem0 may hold its items.

    An id is a hash of origin's URL. Releases hashed the URL as each clone spelt it, and other
    tools still do, so there is an id for this clone's spelling and for each usual one.
    """
    names = [str(store.base)]
    if store.repo and (url := git.setting(store.repo, "remote.origin.url")):
        workspace = _workspace(store, store.root) or _workspace(store, working_folder.resolve())
        names = [f"{each}/{workspace}" if workspace else each for each in _spellings(url)]
    return [hashlib.sha256(os.fsencode(name)).hexdigest()[:12] for name in dict.fromkeys(names)]


def _spellings(url: str) -> list[str]:
    """Return the URLs of a remote. The first is `https://host/path.git`, in lower case."""
    found = _REMOTE.fullmatch(url)
    if not found:  # a folder
        return [url]
    host = re.sub(r"^(?:www|ssh|altssh)\.(?=.*\.)", "", (found[1] or found[2]).lower())
    path = found[3]
    if host == "dev.azure.com":  # its paths over SSH and over HTTPS differ by these parts
        path = path.removeprefix("v3/").replace("/_git/", "/")
    usual = [
        form.format(host, name) + ending
        for name in (path.lower(), path)
        for form in _SPELLINGS
        for ending in (".git", "", "/")
    ]
    return [*usual, url]


def _workspace(store: Store, start: Path) -> str | None:
    """Return the path from the git root of the nearest package of a pnpm or npm workspace."""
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
