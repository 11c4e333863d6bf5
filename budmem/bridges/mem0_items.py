"""Mem0's items: their metadata, and the records that they stand for.

The `project_id` under which Mem0 holds a project's items.
"""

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
from budmem.labels.metadata import derive_title
from budmem.store import Store
from budmem.store.git import git
from budmem.text import globs

SCHEMA_VERSION = 2
TYPES = ("IDEA", "COMP", "FEAT", "CTX", "BUG")
_OUR_TYPE = "CTX"
_ECLIPSE_ID = re.compile(rf"ECL-({'|'.join(TYPES)})-(\d{{4,9}})")
_SOURCE_TYPE = re.compile(rf"{MEM0_SOURCE}(?:ECL-)?({'|'.join(TYPES)})\b")


@dataclass
class Item:
    id: str
    text: str
    metadata: dict[str, Any]
    created_at: str | None
    updated_at: str | None

    @property
    def name(self) -> str:
        return str(self.metadata["eclipse_id"]) if self.number else self.id[:64]

    @property
    def series(self) -> str:
        """The type in the item's number, such as CTX in ECL-CTX-0001."""
        return self.name.split("-")[1] if self.number else ""

    @property
    def number(self) -> int:
        found = _ECLIPSE_ID.fullmatch(str(self.metadata.get("eclipse_id")))
        return int(found[2]) if found else 0

    @property
    def title(self) -> str:
        title = self.metadata.get("title")
        return (
            title
            if isinstance(title, str) and title.strip()
            else self.text.strip().partition("\n")[0]
        )

    @property
    def fingerprints(self) -> set[str]:
        return {str(self.metadata.get("fingerprint")), text_key(self.title)}


def version_of(item: Item) -> int:
    """Return an item's schema version, and raise if it is too new.

    Some vector stores give 2 back as "2" or as 2.0.
    """
    found = re.fullmatch(r"(\d{1,4})(?:\.0)?", str(item.metadata.get("schema_version") or 1))
    if not found or int(found[1]) > SCHEMA_VERSION:
        raise InvalidInputError(
            f"Its schema_version is not one that this budmem reads: 1 or {SCHEMA_VERSION}."
        )
    return int(found[1])


def of_project(raw: Any, project: str) -> Item | None:
    """The item, if it is this project's."""
    metadata = (raw.get("metadata") or {}) if isinstance(raw, dict) else None
    if not isinstance(metadata, dict):
        raise InvalidInputError("Its metadata is not an object.")
    if metadata.get("project_id") != project:
        return None
    if not raw.get("id"):
        raise InvalidInputError("It has no id.")
    text = raw["memory"] if isinstance(raw.get("memory"), str) else ""
    return Item(str(raw["id"]), text, metadata, raw.get("created_at"), raw.get("updated_at"))


def read(item: Item) -> Record:
    metadata = item.metadata
    kind = metadata.get("eclipse_type", _OUR_TYPE)
    if not item.text.strip():
        raise InvalidInputError("It has no text.")
    version_of(item)  # a newer schema may have other types, so it is the first reason to give
    if kind not in TYPES:
        raise InvalidInputError(f"Its eclipse_type is not one of {', '.join(TYPES)}.")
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


def upgraded(item: Item) -> dict[str, Any]:
    """Return an item's metadata at version 2, saving the `updated_at` that a write resets."""
    acted = item.updated_at or item.created_at or records.timestamp()
    gained = {"evidence": [], "last_action_at": acted}
    kept = {
        name: value
        for name, value in item.metadata.items()
        if value is not None or name not in gained
    }
    return gained | kept | {"fingerprint": text_key(item.title), "schema_version": SCHEMA_VERSION}


def title_of(entry: Entry) -> str:
    """Return a title that identifies an entry, never a heading that other entries share."""
    return entry.title if has_own_title(entry) else derive_title(entry.text)


def metadata_of(record: Record, old: dict[str, Any], *, with_text: bool = False) -> dict[str, Any]:
    """Return the metadata for an entry's item, given the `old` metadata that the item has.

    Set `with_text` if the item's text differs from the entry's.
    """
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
        "budmem": records.pack(record, with_text=with_text, as_ascii=False),
    }


def type_of(record: Record) -> str:
    """Return a record's kind if that is one of `TYPES`, or else the type that it came with."""
    kind = (record["kind"] or "").upper()
    if kind in TYPES:
        return kind
    found = _SOURCE_TYPE.match(record["source"] or "")
    return found[1] if found else _OUR_TYPE


def identity(project: str, kind: str, number: int) -> dict[str, Any]:
    """The metadata that a new item gets once."""
    return {"project_id": project, "eclipse_type": kind, "eclipse_id": f"ECL-{kind}-{number:04}"}


def project_id(store: Store, working_folder: Path) -> str:
    name = str(store.base)
    if store.repo and (url := git.answer(store.repo, "config", "--get", "remote.origin.url")):
        workspace = _workspace(store, store.root) or _workspace(store, working_folder.resolve())
        name = f"{url}/{workspace}" if workspace else url
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:12]


def _workspace(store: Store, start: Path) -> str | None:
    """The path from the git root of the nearest package that a pnpm or npm workspace lists."""
    folders = [folder for folder in (start, *start.parents) if folder.is_relative_to(store.base)]
    for depth, package in enumerate(folders, 1):
        for root in folders[depth:] if (package / "package.json").is_file() else ():
            patterns, path = _patterns(store, root), package.relative_to(root).as_posix()
            matching = [
                each
                for each in patterns
                if globs.matches(posixpath.normpath(each.removeprefix("!")), path)
            ]
            if matching and not any(each.startswith("!") for each in matching):
                return package.relative_to(store.base).as_posix()
    return None


def _patterns(store: Store, root: Path) -> list[str]:
    found: list[object] = []
    for name, load, key in (
        ("pnpm-workspace.yaml", yaml.safe_load, "packages"),
        ("package.json", json.loads, "workspaces"),
    ):
        with suppress(StoreError, ValueError, RecursionError, yaml.YAMLError):
            table = load(
                store.read(os.path.relpath(root / name, store.root)).removeprefix("\ufeff")
            )
            listed = table.get(key) if isinstance(table, dict) else None
            listed = listed.get("packages") if isinstance(listed, dict) else listed
            found += listed if isinstance(listed, list) else []
    return [pattern for pattern in found if isinstance(pattern, str)]
