"""The record in which an entry leaves a store and comes back: a line of an export, or a rider on a note or an item."""

import hashlib
import json
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from budmem.entry import FIELDS, ID_PATTERN, Entry, derived_id, fingerprint, from_json, to_json
from budmem.errors import InvalidInputError, SecretError
from budmem.filenames import is_curated
from budmem.markdown import tables
from budmem.markdown.fields import BASIC_FIELDS
from budmem.markdown.parse import parse
from budmem.operations.public import private_files, without_private
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store import listing

log = logging.getLogger(__name__)

Record = dict[str, Any]

SCHEMA_VERSION = 1
_LOCAL = ("line", "end_line", "origin", "store")
_BLANK = {
    name: value
    for name, value in to_json(Entry(id="", title="", text="")).items()
    if name not in _LOCAL
}
# Null says that the entry has none of these. Without the key, they are filled in as for a new entry.
_NULLABLE = ("date", "time", "category")
_NOT_FREE_TEXT = ("time", *(name for name, field in FIELDS.items() if not field.is_free_text))


class NewerSchemaError(InvalidInputError):
    """A record that a later budmem wrote."""


@dataclass(frozen=True)
class Row:
    """Something on its way in. `place` tells the user where it is, and `problem` why it has no record."""

    place: str
    record: Record
    problem: str | None = None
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
    with corpus.screening(
        False
    ):  # the filter must meet each secret, to give notice of it or to block
        return _export(corpus, include_private)


def _export(corpus: Corpus, include_private: bool) -> list[Record]:
    private = set() if include_private else private_files(corpus)
    secrets, heads, result = SecretFilter(corpus.store), _table_heads(corpus, private), []
    entries = queries.own(corpus.index)
    entries = [entry for entry in entries if not entry.is_annotation] + corpus.index.annotations()
    for entry in without_private(corpus, entries, private):
        places = corpus.index.places(entry.id) if entry.log_path else []
        logged = next((place for place in places if place.path == entry.log_path), None)
        try:
            result.append(
                _filtered(
                    secrets,
                    record_of(entry, logged, heads.get(entry.id)),
                    place=f"entry {entry.id}",
                )
            )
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
    """For a record that `export` gave."""
    return from_json({name: record[name] for name in _BLANK})


def _filtered(secrets: SecretFilter, record: Record, *, place: str) -> Record:
    worded = {name: value for name, value in record.items() if name not in _NOT_FREE_TEXT}
    if "log" in record:
        worded["log"] = secrets.clean_in(record["log"], place=place)
    return record | secrets.clean_in(worded, place=place)


def read_record(value: object) -> Record:
    """What is known of a parsed JSON value, with an id. The other fields are checked on their way into the store."""
    if not isinstance(value, dict):
        raise InvalidInputError("It is not a JSON object.")
    version = _number(value.get("schema_version", SCHEMA_VERSION))
    if type(version) is not int or version < 1:
        raise InvalidInputError("The schema_version must be a whole number from 1.")
    if version > SCHEMA_VERSION:
        raise NewerSchemaError(
            f"It has schema_version {version}, and this budmem reads up to {SCHEMA_VERSION}."
        )
    if not isinstance(text := value.get("text"), str):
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
    """A data frame or a spreadsheet gives 4 back as 4.0 or "4"."""
    if isinstance(value, str) and re.fullmatch(r"\d{1,9}(?:\.\d+)?", value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def pack(record: Record, *, with_text: bool = False, as_ascii: bool = True) -> str:
    """A record as one line of JSON, less its defaults, to ride along with a text that is stored as it is."""
    kept = {
        name: value for name, value in record.items() if name not in _BLANK or value != _BLANK[name]
    }
    return json.dumps(
        {name: value for name, value in kept.items() if with_text or name != "text"},
        ensure_ascii=as_ascii,
    )


def unpack(rider: object, text: str) -> Record:
    try:
        value = json.loads(rider) if isinstance(rider, str) else None
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InvalidInputError("Its `budmem` field is damaged.")
    return read_record(_BLANK | {"text": text} | value)


def digest(record: Mapping[str, Any]) -> str:
    """The same for two records that say the same, whether or not they spell out their defaults."""
    said = _BLANK | {name: value for name, value in record.items() if name != "schema_version"}
    # Local state has digests from the first release, by which an entry that nobody changed must still be known.
    said = {
        name: value
        for name, value in said.items()
        if value or name in BASIC_FIELDS or name not in FIELDS
    }
    return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()[:16]


def timestamp(record: Record | None = None) -> str:
    """When an entry was written, or else now. Noon stands for a time not known, being the same day most widely."""
    try:
        known = record and record["date"] and f"{record['date']}T{record['time'] or '12:00'}"
        return (
            (datetime.fromisoformat(known) if known else datetime.now())
            .astimezone(UTC)
            .isoformat("T", "seconds")
        )
    except (ValueError, OverflowError, OSError):
        return timestamp()


def local_fields(stamp: object) -> Record:
    """The `date` and `time` of a timestamp; neither, if it is none."""
    try:
        moment = datetime.fromisoformat(str(stamp))
        moment = moment.astimezone() if moment.tzinfo else moment
    except (ValueError, OverflowError, OSError):
        return {"date": None, "time": None}
    return {
        "date": moment.date().isoformat(),
        "time": f"{moment:%H:%M}" if ":" in str(stamp) else None,
    }
