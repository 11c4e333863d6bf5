"""Convert entries to and from records, the JSON form used for export, import and sync.

A record is one line of an export, or is serialised into the `budmem` field of a git note or a Mem0
item.
"""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from budmem.config import is_curated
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
from budmem.markdown import tables
from budmem.markdown.fields import BASIC_FIELDS
from budmem.markdown.parse import parse
from budmem.operations.public_view import private_files, without_private
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, listing, sparse_checkout
from budmem.store.git.privacy import private_paths
from budmem.store.reserved_paths import refuse_if_reserved
from budmem.store.store import MAX_FILE_BYTES
from budmem.text.lines import well_formed

log = logging.getLogger(__name__)

Record = dict[str, Any]

SCHEMA_VERSION = 1
_LOCAL = ("line", "end_line", "origin", "store")
_BLANK = {
    name: value
    for name, value in to_json(Entry(id="", title="", text="")).items()
    if name not in _LOCAL
}
# On import, an explicit null in these fields means that the entry has no value. If the key is
# missing instead, the value is derived as for a new entry.
_NULLABLE = ("date", "time", "category")
_NOT_FREE_TEXT = ("time", *(name for name, field in FIELDS.items() if not field.is_free_text))


class NewerSchemaError(InvalidInputError):
    """Raised for a record whose schema version is newer than this budmem can read."""


@dataclass(frozen=True)
class Row:
    """A record that is being imported."""

    place: str  # where the record came from, such as `file:line`, for messages
    record: Record
    problem: str | None = None  # why the record could not be read
    path: str | None = None
    line: int | None = None
    # True if git ignores the file that the record was read from. For a record from a backup, this
    # is instead a list of the entry's files (`path`, `log_path`) that git ignored.
    private: object = False

    @property
    def id(self) -> str:
        return str(self.record["id"])

    @property
    def text(self) -> str:
        return str(self.record["text"])

    @property
    def supersedes(self) -> set[str]:
        """The ids in the record's `supersedes` field, which is unvalidated and of any type."""
        return set(re.findall(ID_PATTERN, str(self.record.get("supersedes", "")).lower()))

    @classmethod
    def in_file(
        cls,
        path: str,
        line: int | None,
        record: Record,
        problem: str | None = None,
        private: object = False,
    ) -> "Row":
        return cls(f"{path}:{line}" if line else path, record, problem, path, line, private)


@reconciled
def export(corpus: Corpus, *, include_private: bool = False) -> list[Record]:
    """Return a record for each of the store's own entries, in file order, with secrets filtered.

    Text from files that git ignores is left out unless `include_private` is set.
    """
    # Read the entries without redaction, so that the secret filter below sees each secret, and can
    # report it or leave out its entry.
    corpus = corpus.unscreened
    private = set() if include_private else private_files(corpus)
    heads: dict[str, str] = {}
    for path in queries.files_with_tables(corpus.index) - private:
        heads |= tables.heads_of_rows(parse(corpus.store.read(path), path))
    secrets, result = SecretFilter(corpus.store), []
    entries = [entry for entry in queries.own(corpus.index) if not entry.is_annotation]
    for entry in without_private(corpus, entries + corpus.index.annotations(), private):
        places = corpus.index.places(entry.id) if entry.log_path else []
        logged = next((place for place in places if place.path == entry.log_path), None)
        record = record_of(entry, logged, heads.get(entry.id))
        worded = {name: value for name, value in record.items() if name not in _NOT_FREE_TEXT}
        clean = partial(secrets.clean_in, place=f"entry {entry.id}")
        try:
            if "log" in record:
                worded["log"] = clean(record["log"])
            result.append(record | clean(worded))
        except SecretError as error:
            log.warning("%s is left out. %s", entry.id, error)
    return result


@reconciled
def backup(corpus: Corpus) -> list[Record]:
    """Return the records of all entries, including those in files that git ignores.

    Such a record gets a `private` key that lists its ignored files.
    """
    private = private_files(corpus)
    exported = export(corpus, include_private=True)
    for record in exported:
        files = [path for path in (record["path"], record["log_path"]) if path]
        if ignored := [path for path in files if path in private]:
            record["private"] = ignored
        if not ignored or ignored == files:
            continue
        # This entry is both a MEMORY.md bullet and a daily log entry, and git ignores only one of
        # the two files. Adjust the record so that importing it cannot copy private text into the
        # file that is committed.
        bullet = corpus.index.places(record["id"])[0]
        if bullet.path in private:
            # Git ignores MEMORY.md but not the log. Restoring the backup would move the bullet's
            # guards and "Applies when" phrases into the log, where they would be committed. So if
            # the bullet has any, mark the log as private too.
            if any(getattr(bullet, name) for name in LONG_LISTS):
                record["private"] = files
        elif bullet.title != record["title"]:
            record.setdefault("log", {"title": record["title"], "text": record["text"]})
            record["title"] = record["section"]
    return exported


def write_export(store: Store, file: Path, data: bytes, *, is_private: bool) -> None:
    """Write an export to `file`.

    Raise if that would overwrite a file that is not an export, or put private entries where git
    would commit them. A regular file is replaced atomically, so that a failure leaves the previous
    export intact.
    """
    real = Path(os.path.realpath(file))
    refuse_if_reserved(store, file)
    if real.is_file() and real.suffix.lower() not in (".jsonl", ".ndjson") and not _is_export(real):
        raise BudmemError(
            f"{file} holds something other than an export, so it is as it was."
            " Name a new file, or one that ends in .jsonl."
        )
    is_in_repo = store.repo and real.is_relative_to(store.repo)
    if is_private and is_in_repo and not private_paths(store, [str(real)]):
        raise BudmemError(
            f"Git would commit {file}, and this export holds private entries."
            " Name a file outside the repository, or one that git ignores."
        )
    if file.exists() and not (file.is_file() and os.access(file, os.W_OK)):
        # The target is a device, a pipe or a read-only file, so do not replace it with a new file.
        # Write to it directly. For a read-only file this raises an error, which is intended.
        file.write_bytes(data)
        return
    sparse_checkout.refuse_if_hidden(real)
    # Use a random temporary name, since no lock stops two exports writing to this folder at once.
    temporary = real.with_name(f".budmem-export-{os.urandom(4).hex()}")
    try:
        with temporary.open("xb") as stream:
            if real.exists():
                shutil.copymode(real, temporary)
            stream.write(data)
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


def _is_export(file: Path) -> bool:
    """Return whether a file is empty or its first line is an exported JSON record."""
    with file.open("rb") as stream, suppress(ValueError, RecursionError):
        line = stream.readline(MAX_FILE_BYTES)
        first = json.loads(line) if line else None
        return not line or (
            isinstance(first, dict) and first.keys() >= {"schema_version", "id", "text"}
        )
    return False


def files_of(record: Record) -> list[str]:
    """Return the record's `path` and `log_path`, omitting any that is not a memory file path."""
    paths = (str(record.get(name)) for name in ("path", "log_path"))
    return [
        path
        for path in paths
        if "\0" not in path and (is_curated(path) or listing.is_memory_file(path))
    ]


def record_of(entry: Entry, logged: Entry | None = None, table_head: str | None = None) -> Record:
    """Convert an entry to a record.

    For a bullet promoted to MEMORY.md, `logged` is the original daily log entry, whose title and
    text are included if they differ. For a table row, `table_head` is the table's header.
    """
    fields = {name: value for name, value in to_json(entry).items() if name in _BLANK}
    if table_head:
        fields["table_head"] = table_head
    if logged and (logged.title, logged.text) != (entry.title, entry.text):
        fields["log"] = {"title": logged.title, "text": logged.text}
    return {"schema_version": SCHEMA_VERSION, **fields}


def entry_of(record: Record) -> Entry:
    """Convert a record that `export` produced back to an entry."""
    return from_json({name: record[name] for name in _BLANK})


def read_record(value: object) -> Record:
    """Convert a parsed JSON value to a record, dropping unknown fields and deriving a missing id.

    Only the schema version, the text and the id are validated here. `writing.imports` validates the
    rest.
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
    record: Record = {name: None for name in _NULLABLE if name in value}
    for name in (*_BLANK, "log", "table_head"):
        if (item := value.get(name)) not in (None, ""):
            record[name] = _number(item) if name in ("importance", "confidence") else item
    entry_id = record.get("id") or derived_id(fingerprint(well_formed(text)))
    if type(entry_id) not in (str, int):
        raise InvalidInputError("The id must be text.")
    return record | {"id": str(entry_id).lower(), "text": text}


def _number(value: object) -> object:
    """Read 4.0 or "4" as 4, since data frames and spreadsheets change a number's type."""
    if isinstance(value, str) and re.fullmatch(r"\d{1,9}(?:\.\d+)?", value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def pack(record: Record, *, with_text: bool = False, as_ascii: bool = True) -> str:
    """Serialise a record as one line of JSON, omitting the fields that have their default values.

    The entry's text is omitted too unless `with_text` is set, because a git note or Mem0 item
    stores the text separately.
    """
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
    """Return a hash of a record, the same whether default values are present or omitted."""
    said = _BLANK | {name: value for name, value in record.items() if name != "schema_version"}
    # Leave out empty fields that were added after the first release, so that the hashes which that
    # release saved still match.
    said = {
        name: value
        for name, value in said.items()
        if value or name in BASIC_FIELDS or name not in FIELDS
    }
    return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()[:16]


def timestamp(record: Record | None = None) -> str:
    """Return the record's date and time as a UTC ISO timestamp, or the current time if it has none.

    A date without a time is taken as noon, which falls on the same day in most time zones.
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
