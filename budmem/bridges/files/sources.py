"""Read what `import` is given: an export, a markdown file, a folder of them, or another store."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from budmem.bridges.files.private_files import PrivateFiles, shown_name
from budmem.bridges.files.rule_sources import RuleSources, name_of
from budmem.bridges.records import NewerSchemaError, Row, read_record, record_of
from budmem.config import FILE_NAME
from budmem.entry import Entry, gathered_lists
from budmem.errors import BudmemError, InvalidInputError
from budmem.filenames import CURATED, is_curated
from budmem.markdown import tables
from budmem.markdown.document import Document
from budmem.markdown.parse import parse
from budmem.markdown.published import without_own
from budmem.markdown.rule_file import parse_rules
from budmem.markdown.rule_scope import Scope
from budmem.store import Store, listing, location, rule_files
from budmem.store.location import IMPORTED, LOGS
from budmem.store.store import MAX_FILE_BYTES, decode

_MARKDOWN = (".md", ".markdown", ".mdc")
_NOT_NOTES = ("node_modules", "venv", "site-packages")
# A line of the index that Claude Code keeps beside its memory files.
_POINTER = re.compile(r"\[[^\]\n]*\]\((?:\./)?([^)\n]+)\)[^\n]*")


def read_path(store: Store, path: Path, *, include_private: bool = False) -> list[Row]:
    private = PrivateFiles(store, _home_of, include_private=include_private, named=path)
    if not path.is_dir():
        if path.suffix.lower() not in _MARKDOWN and not rule_files.scope_of(path.name):
            return read_export(path.read_bytes(), str(path))
        rows = _read_markdown({path: _home_of(path.name)}, RuleSources(store, private))
    elif files := _files_of_store(path.resolve()):
        rows = _read_markdown(private.wanted(files), None)
    elif files := _files_of_folder(path):
        names = {file.name for file in files}
        rows = _read_markdown(private.wanted(files), RuleSources(store, private), indexed=names)
    else:
        raise InvalidInputError(f"{path} holds no markdown files.")
    return private.finish(rows)


def read_export(data: bytes, name: str) -> list[Row]:
    """One row for each line that is not blank."""
    if b"\0" in data[:200]:
        raise InvalidInputError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    numbered = [
        (number, line) for number, line in enumerate(data.splitlines(), 1) if _has_content(line)
    ]
    rows = [_read_line(name, number, line) for number, line in numbered]
    opening = numbered[0][1].decode("utf-8-sig", "replace").strip() if numbered else ""
    if opening == "{" or (
        opening.startswith("[") and rows[0].problem and opening[1:].lstrip()[:1] in ("", "{")
    ):
        raise InvalidInputError(
            f"{name} is one JSON document. Import takes JSON Lines: one object on each line."
        )
    if rows and not any(b"{" in line[:100] for _, line in numbered):
        raise InvalidInputError(
            f"{name} is not JSON Lines. If it is markdown, give it a name that ends in .md."
        )
    return rows


def _has_content(line: bytes) -> bool:
    return bool(line.decode("utf-8-sig", "replace").strip())


def _read_line(name: str, number: int, line: bytes) -> Row:
    row = partial(Row.in_file, name, number)
    try:
        value = json.loads(line.decode("utf-8-sig").strip())
        record = read_record(value)
        return row(record | {"private": value["private"]} if value.get("private") else record)
    except NewerSchemaError as error:
        raise NewerSchemaError(
            f"{name}:{number}: {error} Nothing was imported. Upgrade budmem."
        ) from None
    except UnicodeDecodeError:
        return row({}, "It is not UTF-8 text. Save the file as UTF-8.")
    except json.JSONDecodeError as error:
        return row(
            {}, f"It is not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}."
        )
    except (ValueError, RecursionError):
        return row({}, "It holds a number or a nesting that is too large.")
    except InvalidInputError as error:
        return row({}, str(error))


def _files_of_store(folder: Path) -> dict[Path, str]:
    """Return the files of a store or of its memory/, each with its path in that store."""
    is_logs = folder.name == LOGS and location.is_store(folder.parent)
    root = folder.parent if is_logs else folder
    # A MEMORY.md with no logs, settings or .git beside it is Claude Code's own memory index.
    has_store_files = any((root / name).exists() for name in (LOGS, FILE_NAME, ".git"))
    if not has_store_files or not location.is_store(root):
        return {}
    paths = sorted(listing.memory_files(Store(root)))
    return {root / path: path for path in paths if not (is_logs and is_curated(path))}


def _files_of_folder(folder: Path) -> dict[Path, str]:
    files = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and name not in _NOT_NOTES
        )
        for name in sorted(names):
            path = Path(parent, name)
            if (
                name.lower().endswith(_MARKDOWN)
                and path.is_file()
                and not path.is_symlink()
                and path.resolve().is_relative_to(folder.resolve())
            ):
                files[path] = _home_of(path.relative_to(folder).as_posix())
    return files


def _home_of(name: str) -> str:
    """Return the store's file that takes the entries of a file from outside a store.

    The result is never named CLAUDE.md, which an agent would obey.
    """
    if is_curated(name):
        return CURATED
    if location.log_date(name):
        return f"{LOGS}/{name.rpartition('/')[2]}"
    return location.imported_path(name)


def _read_markdown(
    files: Mapping[Path, str], sources: RuleSources | None, indexed: Collection[str] = ()
) -> list[Row]:
    """Read files as rows, skipping MEMORY.md's lines that only point to a file in `indexed`."""
    rows: list[Row] = []
    found: list[tuple[str, Entry]] = []
    rules: list[tuple[str, Entry]] = []
    heads: dict[str, str] = {}
    pending, scopes = list(files), dict[Path, Scope]()
    for path in pending:
        try:
            text = _text(path)
            if sources and path not in scopes:
                more = {
                    file: scope
                    for file, scope in sources.scopes(path, text).items()
                    if file not in scopes
                }
                pending += [file for file in more if file not in files]
                scopes |= more
            document = _document(text, files.get(path) or _home_of(path.name), scopes.get(path))
        except (BudmemError, OSError) as error:
            problem = (
                f"It cannot be read: {error.strerror}."
                if isinstance(error, OSError)
                else str(error)
            )
            if len(pending) == 1:
                raise InvalidInputError(f"{path}: {problem}") from None
            rows.append(Row.in_file(shown_name(path), None, {}, problem))
            continue
        shown = shown_name(path)
        if path in scopes:
            source = name_of(path)
            rules += [
                (shown, replace(each, source=each.source or source)) for each in document.entries
            ]
        else:
            found += [
                (shown, entry) for entry in document.entries if not _points_to(entry, indexed)
            ]
            heads |= tables.heads_of_rows(document)
    kept = sources.once(entry for _, entry in rules) if sources else ()
    found += [(shown, entry) for (shown, _), entry in zip(rules, kept, strict=True) if entry]
    return [*rows, *_rows(found, heads)]


def _text(path: Path) -> str:
    with path.open("rb") as file:
        return decode(file.read(MAX_FILE_BYTES + 1), "It")


def _document(text: str, home: str, scope: Scope | None) -> Document:
    if scope and scope.folder:
        home = _home_of(f"{scope.folder}/{home.removeprefix(IMPORTED)}")
    document = parse_rules(text, home, scope) if scope else parse(without_own(text), home)
    if document.conflicted:
        raise InvalidInputError("It has git conflict markers. Resolve them first.")
    return document


def _points_to(entry: Entry, names: Collection[str]) -> bool:
    pointer = _POINTER.fullmatch(entry.text) if is_curated(entry.path) else None
    return bool(pointer and pointer[1].rpartition("/")[2] in names)


def _rows(found: list[tuple[str, Entry]], heads: Mapping[str, str]) -> Iterator[Row]:
    """Yield a row for each entry. A bullet and its log entry make a single row."""
    logs = {entry.id: entry for _, entry in reversed(found) if not is_curated(entry.path)}
    bullet_ids = {entry.id for _, entry in found if is_curated(entry.path)}
    unpaired = dict(logs)
    for shown, entry in found:
        if entry.id in bullet_ids and logs.get(entry.id) is entry:
            continue  # the bullet's row includes this log entry
        logged = unpaired.pop(entry.id, None) if is_curated(entry.path) else None
        record = record_of(
            _with_log(entry, logged) if logged else entry, logged, heads.get(entry.id)
        )
        yield Row.in_file(shown, entry.line, read_record(record))


def _with_log(bullet: Entry, logged: Entry) -> Entry:
    """Return a bullet's own wording and place, with the fields of its log entry."""
    return replace(
        logged,
        **gathered_lists(logged, bullet),
        title=bullet.title,
        text=bullet.text,
        path=bullet.path,
        section=bullet.section,
        date=logged.date or bullet.date,
        log_path=logged.path,
        promoted=True,
        superseded=bullet.superseded or logged.superseded,
    )
