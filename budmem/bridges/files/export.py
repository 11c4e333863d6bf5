"""Make a backup that has the private entries too, and write an export to a file."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from budmem.bridges import records
from budmem.bridges.records import Record
from budmem.entry import LONG_LISTS
from budmem.errors import BudmemError
from budmem.operations.public import private_files
from budmem.recall.corpus import Corpus, reconciled
from budmem.store import Store, sparse_checkout
from budmem.store.git.privacy import private_paths
from budmem.store.store import MAX_FILE_BYTES


@reconciled
def backup(corpus: Corpus) -> list[Record]:
    """Return every entry's record, with a key `private` for the files that git ignores."""
    private = private_files(corpus)
    return [
        _marked(corpus, record, private) for record in records.export(corpus, include_private=True)
    ]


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
