"""Read what `import` is given: an export, a markdown file, a folder of them, or another store.

Read rule files for `import`, following their `@path` imports and taking each rule once.
"""

import json
import logging
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from budmem.bridges.private_files import PrivateFiles, shown_name
from budmem.bridges.records import NewerSchemaError, Row, read_record, record_of
from budmem.config import FILE_NAME
from budmem.entry import MAX_LIST, Entry, fingerprint, gathered_lists
from budmem.errors import BudmemError, InvalidInputError, StoreError
from budmem.filenames import CURATED, is_curated
from budmem.markdown import rule_file, rule_scope, tables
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


class RuleSources:
    """Finds the rule files among the files of an import, and the paths that each is for.

    `in_place` has the rule files of the store's own repository, whose scopes are already known.
    """

    def __init__(self, store: Store, private: PrivateFiles) -> None:
        """Files that `private` rejects give no rule or scope, and their imports are not read."""
        self._store, self._private = store, private
        found = rule_files.on_disk(store)
        self.unwanted = private.unwanted((store.root / path).resolve() for path in found)
        if self.unwanted:
            found = rule_files.on_disk(store, without=self.unwanted)
        self.in_place = {(store.root / path).resolve(): scope for path, scope in found.items()}

    def scopes(self, file: Path, text: str) -> dict[Path, Scope]:
        """Return the scopes of a rule file and of all that it imports. Other files have none."""
        top, name = _top_and_name(file)
        scope = self.in_place.get(file.resolve()) or rule_files.scope_of(name)
        if not (
            scope
            or file.suffix.lower() == ".mdc"
            or file.parent.name == "rules"
            or rule_scope.has_scope(text)
        ):
            return {}
        home = self._store if top == self._store.base else Store(top)
        real = rule_files.follow_on_disk(home, name) or name

        def follow(path: str) -> str | None:
            found = path if path == real else rule_files.follow_on_disk(home, path)
            return None if found and found != real and home.excludes(found) else found

        def read(path: str) -> str:
            return text if path == real else rule_files.read_on_disk(home, path)

        start = {real: scope or Scope()}
        found = rule_files.scopes_of(rule_files.with_imports(start, follow, read))
        reached = set(found)
        unwanted = self._private.unwanted(
            top / path for path in reached - {real} if top / path not in self.in_place
        )
        if unwanted:
            self._private.left_out |= unwanted
            follow_wanted = rule_files.skipping(follow, top, unwanted)
            found = rule_files.scopes_of(rule_files.with_imports(start, follow_wanted, read))
        for path in found:
            with suppress(StoreError):
                _tell_of_losses(home, path, read(path), reached)
        return {
            file if path == real else top / path: self.in_place.get(top / path, each)
            for path, each in found.items()
        }

    def once(self, rules: Iterable[Entry]) -> Iterator[Entry | None]:
        """Yield each rule with the paths of all files that have its text, or None for a repeat."""
        rules = list(rules)
        if not rules:
            return
        scopes = defaultdict(list)
        for entry in (*rules, *self._rules_in_place()):
            scopes[fingerprint(entry.text)].append(entry.links)
        for entry in rules:
            same = scopes.pop(fingerprint(entry.text), None)
            if same is None:
                yield None
                continue
            links = tuple(dict.fromkeys(link for each in same for link in each))
            yield replace(entry, links=links if all(same) and len(links) <= MAX_LIST else ())

    def _rules_in_place(self) -> Iterator[Entry]:
        for file, scope in self.in_place.items():
            with suppress(StoreError):
                yield from rule_file.parse_rules(
                    self._store.read(str(file)), file.name, scope
                ).entries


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
            text = _read_text(path)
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


def _read_text(path: Path) -> str:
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


log = logging.getLogger(__name__)


def name_of(file: Path) -> str:
    """Return a file's path from the git root or, outside git, its name."""
    return _top_and_name(file)[1]


def _top_and_name(file: Path) -> tuple[Path, str]:
    folder = file.absolute().parent.resolve()
    top = location.find_repo(folder) or folder
    return top, (folder / file.name).relative_to(top).as_posix()


def _tell_of_losses(home: Store, path: str, text: str, found: Container[str]) -> None:
    for name in rule_scope.imports(text):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        real = rule_files.follow_on_disk(home, target)
        if (
            name.lower().endswith(rule_scope.PROSE)
            and real not in found
            and not is_curated(posixpath.basename(name))
        ):
            cause = "not in this repository"
            if real:
                cause = "excluded" if home.excludes(real) else "too many steps away"
            log.info("%s imports %s, which is not read: it is %s.", path, name, cause)
    if excepted := rule_scope.exceptions(text):
        log.warning(
            "A link has no exceptions, so the rules of %s come up for %s too.",
            path,
            ", ".join(excepted),
        )
