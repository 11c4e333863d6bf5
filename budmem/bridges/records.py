"""Records: the form in which entries leave a store and come back.

A record is a line of an export, or is packed into the `budmem` field of a note or a Mem0 item.

Make a backup that has the private entries too, and write an export to a file.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TextIO

from budmem.entry import (
    FIELDS,
    ID_PATTERN,
    LONG_LISTS,
    Entry,
    derived_id,
    fingerprint,
    from_json,
    to_json,
)
from budmem.errors import BudmemError, InvalidInputError, SecretError
from budmem.filenames import is_curated
from budmem.markdown import tables
from budmem.markdown.fields import BASIC_FIELDS
from budmem.markdown.parse import parse
from budmem.operations.public import private_files, without_private
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, listing, sparse_checkout
from budmem.store.git.privacy import private_paths
from budmem.store.store import MAX_FILE_BYTES

log = logging.getLogger(__name__)

Record = dict[str, Any]

SCHEMA_VERSION = 1
_LOCAL = ("line", "end_line", "origin", "store")
_BLANK = {
    name: value
    for name, value in to_json(Entry(id="", title="", text="")).items()
    if name not in _LOCAL
}
# Null in these fields means none. If the key is missing, the field is derived as for a new entry.
_NULLABLE = ("date", "time", "category")
_NOT_FREE_TEXT = ("time", *(name for name, field in FIELDS.items() if not field.is_free_text))


class NewerSchemaError(InvalidInputError):
    """A record that a later budmem wrote."""


@dataclass(frozen=True)
class Row:
    """A record that is being imported."""

    place: str  # where the row is, for messages
    record: Record
    problem: str | None = None  # why the record could not be read
    path: str | None = None
    line: int | None = None

    @property
    def supersedes(self) -> set[str]:
        """The ids that the record names, whatever form its unchecked field has."""
        return set(re.findall(ID_PATTERN, str(self.record.get("supersedes", "")).lower()))

    @classmethod
    def in_file(
        cls, path: str, line: int | None, record: Record, problem: str | None = None
    ) -> "Row":
        return cls(f"{path}:{line}" if line else path, record, problem, path, line)


@reconciled
def export(corpus: Corpus, *, include_private: bool = False) -> list[Record]:
    """The store's own entries in the order of its files, after the secret filter."""
    # Read secrets unhidden, so that the filter can give notice of each or block its entry.
    return _export(corpus.unscreened, include_private)


def _export(corpus: Corpus, include_private: bool) -> list[Record]:
    private = set() if include_private else private_files(corpus)
    secrets, heads, result = SecretFilter(corpus.store), _table_heads(corpus, private), []
    entries = queries.own(corpus.index)
    entries = [entry for entry in entries if not entry.is_annotation] + corpus.index.annotations()
    for entry in without_private(corpus, entries, private):
        places = corpus.index.places(entry.id) if entry.log_path else []
        logged = next((place for place in places if place.path == entry.log_path), None)
        record = record_of(entry, logged, heads.get(entry.id))
        try:
            result.append(_filtered(secrets, record, place=f"entry {entry.id}"))
        except SecretError as error:
            log.warning("%s is left out. %s", entry.id, error)
    return result


def _table_heads(corpus: Corpus, private: set[str]) -> dict[str, str]:
    heads: dict[str, str] = {}
    for path in queries.files_with_tables(corpus.index) - private:
        heads |= tables.heads_of_rows(parse(corpus.store.read(path), path))
    return heads


def files_of(record: Record) -> list[str]:
    """The record's `path` and `log_path`, where they are paths that a store can have."""
    paths = (str(record.get(name)) for name in ("path", "log_path"))
    return [
        path
        for path in paths
        if "\0" not in path and (is_curated(path) or listing.is_memory_file(path))
    ]


def record_of(entry: Entry, logged: Entry | None = None, table_head: str | None = None) -> Record:
    fields = {name: value for name, value in to_json(entry).items() if name in _BLANK}
    if table_head:
        fields["table_head"] = table_head
    if logged and (logged.title, logged.text) != (entry.title, entry.text):
        fields["log"] = {"title": logged.title, "text": logged.text}
    return {"schema_version": SCHEMA_VERSION, **fields}


def entry_of(record: Record) -> Entry:
    """Return the entry of a record that came from `export`."""
    return from_json({name: record[name] for name in _BLANK})


def _filtered(secrets: SecretFilter, record: Record, *, place: str) -> Record:
    worded = {name: value for name, value in record.items() if name not in _NOT_FREE_TEXT}
    if "log" in record:
        worded["log"] = secrets.clean_in(record["log"], place=place)
    return record | secrets.clean_in(worded, place=place)


def read_record(value: object) -> Record:
    """Return the known fields of a parsed JSON value, with an id.

    Only the version, the text and the id are checked here. `writing.imports` checks the rest.
    """
    if not isinstance(value, dict):
        raise InvalidInputError("It is not a JSON object.")
    version = _number(value.get("schema_version", SCHEMA_VERSION))
    if type(version) is not int or version < 1:
        raise InvalidInputError("The schema_version must be a whole number from 1.")
    if version > SCHEMA_VERSION:
        raise NewerSchemaError(
            f"It has schema_version {version}, and this budmem reads up to {SCHEMA_VERSION}."
        )
    text = value.get("text")
    if not isinstance(text, str):
        raise InvalidInputError("It has no `text`." if text is None else "The text must be text.")
    known = {name: value[name] for name in (*_BLANK, "log", "table_head") if name in value}
    record = {
        name: item for name, item in known.items() if item not in (None, "") or name == "text"
    }
    record |= {name: None for name in _NULLABLE if name in known and name not in record}
    record |= {
        name: _number(record[name]) for name in ("importance", "confidence") if name in record
    }
    entry_id = record.get("id") or derived_id(fingerprint(text.encode(errors="replace").decode()))
    if isinstance(entry_id, bool) or not isinstance(entry_id, str | int):
        raise InvalidInputError("The id must be text.")
    return record | {"id": str(entry_id).lower()}


def _number(value: object) -> object:
    """Read 4.0 or "4" as 4, since data frames and spreadsheets change a number's type."""
    if isinstance(value, str) and re.fullmatch(r"\d{1,9}(?:\.\d+)?", value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def pack(record: Record, *, with_text: bool = False, as_ascii: bool = True) -> str:
    """Return a record as a line of JSON without its defaults, to store beside its text."""
    kept = {
        name: value for name, value in record.items() if name not in _BLANK or value != _BLANK[name]
    }
    if not with_text:
        kept.pop("text", None)
    return json.dumps(kept, ensure_ascii=as_ascii)


def unpack(packed: object, text: str) -> Record:
    try:
        value = json.loads(packed) if isinstance(packed, str) else None
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InvalidInputError("Its `budmem` field is damaged.")
    return read_record(_BLANK | {"text": text} | value)


def digest(record: Mapping[str, Any]) -> str:
    """Return a digest of a record that is the same whether or not defaults are spelled out."""
    said = _BLANK | {name: value for name, value in record.items() if name != "schema_version"}
    # Leave out newer fields that are empty, so that digests from the first release still match.
    said = {
        name: value
        for name, value in said.items()
        if value or name in BASIC_FIELDS or name not in FIELDS
    }
    return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()[:16]


def timestamp(record: Record | None = None) -> str:
    """Return when an entry was written, or else the present time, in UTC.

    An unknown time of day counts as noon, which falls on the same day in most time zones.
    """
    try:
        known = record and record["date"] and f"{record['date']}T{record['time'] or '12:00'}"
        moment = datetime.fromisoformat(known) if known else datetime.now()
        return moment.astimezone(UTC).isoformat("T", "seconds")
    except (ValueError, OverflowError, OSError):
        return timestamp()


def local_fields(stamp: object) -> Record:
    """Return the local `date` and `time` of a timestamp. Both are None if it is invalid."""
    try:
        moment = datetime.fromisoformat(str(stamp))
        moment = moment.astimezone() if moment.tzinfo else moment
    except (ValueError, OverflowError, OSError):
        return {"date": None, "time": None}
    return {
        "date": moment.date().isoformat(),
        "time": f"{moment:%H:%M}" if ":" in str(stamp) else None,
    }


@reconciled
def backup(corpus: Corpus) -> list[Record]:
    """Return every entry's record, with a key `private` for the files that git ignores."""
    private = private_files(corpus)
    return [_marked(corpus, record, private) for record in export(corpus, include_private=True)]


def _marked(corpus: Corpus, record: Record, private: set[str]) -> Record:
    files = [path for path in (record["path"], record["log_path"]) if path]
    ignored = [path for path in files if path in private]
    if not ignored:
        return record
    if ignored == files:
        return record | {"private": files}
    # Either the bullet or the log entry is private. An import must keep its words out of the other.
    bullet = corpus.index.places(record["id"])[0]
    if bullet.path in private:
        # An import writes a bullet's cues and guards in the log, so the log must be private too.
        has_cues_or_guards = any(getattr(bullet, name) for name in LONG_LISTS)
        return record | {"private": files if has_cues_or_guards else ignored}
    if bullet.title != record["title"]:
        logged = record.get("log") or {"title": record["title"], "text": record["text"]}
        record = record | {"title": record["section"], "log": logged}
    return record | {"private": ignored}


def refuse_if_committed(store: Store, file: Path) -> None:
    """A backup with private entries must not become a file of the store's repository."""
    real = Path(os.path.realpath(file))
    if store.repo and real.is_relative_to(store.repo) and not private_paths(store, [str(real)]):
        raise BudmemError(
            f"Git would commit {file}, and this export holds private entries."
            " Name a file outside the repository, or one that git ignores."
        )


def refuse_to_replace(file: Path) -> None:
    """Refuse a file with content, unless it is an earlier export or has the name of JSON Lines."""
    if not file.is_file() or file.resolve().suffix.lower() in (".jsonl", ".ndjson"):
        return
    with file.open("rb") as stream:
        first_line = stream.readline(MAX_FILE_BYTES)
    if first_line and not _is_record(first_line):
        raise BudmemError(
            f"{file} holds something other than an export, so it is as it was."
            " Name a new file, or one that ends in .jsonl."
        )


def _is_record(line: bytes) -> bool:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict) and {"schema_version", "id", "text"} <= value.keys()


@contextmanager
def opened(file: Path) -> Iterator[TextIO]:
    """Open a file for an export.

    A regular file is replaced in one step, so that a failure leaves the last export whole.
    """
    if file.exists() and not (file.is_file() and os.access(file, os.W_OK)):
        with file.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    real = Path(os.path.realpath(file))
    sparse_checkout.refuse_if_hidden(real)
    # The name is random, because no lock keeps two writers apart in this folder.
    temporary = real.with_name(f".budmem-export-{os.urandom(4).hex()}")
    try:
        with temporary.open("x", encoding="utf-8", newline="") as stream:
            if real.exists():
                shutil.copymode(real, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, real)
    except OSError as error:
        raise BudmemError(
            f"{file} cannot be written: {error.strerror}. Nothing was changed."
        ) from None
    finally:
        with suppress(OSError):
            temporary.unlink()
