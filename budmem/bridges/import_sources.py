"""Read the input of `budmem import`: an export, a markdown file, a folder or another store."""

import json
import logging
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from budmem.bridges.export_format import NewerSchemaError, Row, read_record, record_of
from budmem.bridges.importing import shown_name
from budmem.config import CURATED, FILE_NAME, is_curated
from budmem.entry import MAX_LIST, Entry, fingerprint
from budmem.errors import BudmemError, InvalidInputError, StoreError
from budmem.markdown import rule_file, tables
from budmem.markdown.document import Document
from budmem.markdown.parse import parse
from budmem.markdown.published_block import without_own
from budmem.markdown.rule_file import Scope, parse_rules
from budmem.recall.index.reconcile import memories_of
from budmem.store import Store, listing, location, rule_files
from budmem.store.git.privacy import private_paths, tell_left_out, why_private
from budmem.store.location import IMPORTED, LOGS
from budmem.store.store import MAX_FILE_BYTES, decode

log = logging.getLogger(__name__)

_MARKDOWN = (".md", ".markdown", ".mdc")
_NOT_NOTES = ("node_modules", "venv", "site-packages")
# Matches a line of Claude Code's own MEMORY.md index: a markdown link to one of its memory files,
# and any text after it. The group is the linked file's name.
_POINTER = re.compile(r"\[[^\]\n]*\]\((?:\./)?(?:[^)\n]*/)?([^)\n/]+)\)[^\n]*")

Found = list[tuple[Path, Entry]]  # entries, each with the file that it was read from


def read_path(store: Store, path: Path, *, include_private: bool = False) -> list[Row]:
    reader = _Reader(store, path, include_private)
    if not path.is_dir():
        if path.suffix.lower() not in _MARKDOWN and not rule_files.scope_of(path.name):
            return read_export(path.read_bytes(), str(path))
        return reader.rows({path: _home_of(path.name)})
    if files := _files_of_store(path.resolve()):
        return reader.rows(files, has_rule_files=False)
    if files := _files_of_folder(path):
        return reader.rows(files, indexed={file.name for file in files})
    raise InvalidInputError(f"{path} holds no markdown files.")


def read_export(data: bytes, name: str) -> list[Row]:
    """Parse a JSON Lines export into one row for each non-blank line.

    An invalid line becomes a row with a `problem`. Raise if the data is not JSON Lines at all.
    """
    if b"\0" in data[:200]:
        raise InvalidInputError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    decoded = (line.decode("utf-8-sig", "surrogateescape").strip() for line in data.splitlines())
    lines = {number: line for number, line in enumerate(decoded, 1) if line}
    rows = [_read_line(name, number, line) for number, line in lines.items()]
    if rows and rows[0].problem and re.fullmatch(r"\{|\[\s*(?:\{.*)?", lines[min(lines)]):
        raise InvalidInputError(
            f"{name} is one JSON document. Import takes JSON Lines: one object on each line."
        )
    if rows and not any("{" in line[:100] for line in lines.values()):
        raise InvalidInputError(
            f"{name} is not JSON Lines. If it is markdown, give it a name that ends in .md."
        )
    return rows


def _read_line(name: str, number: int, line: str) -> Row:
    try:
        # `encode` raises if the line had invalid UTF-8 bytes, which were decoded as surrogates.
        value = json.loads(line.encode().decode())
        record = read_record(value)
        return Row.in_file(name, number, record, private=value.get("private"))
    except NewerSchemaError as error:
        advice = "Nothing was imported. Upgrade budmem."
        raise NewerSchemaError(f"{name}:{number}: {error} {advice}") from None
    except UnicodeEncodeError:
        problem = "It is not UTF-8 text. Save the file as UTF-8."
    except json.JSONDecodeError as error:
        problem = f"It is not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}."
    except (ValueError, RecursionError):
        problem = "It holds a number or a nesting that is too large."
    except InvalidInputError as error:
        problem = str(error)
    return Row.in_file(name, number, {}, problem)


def _files_of_store(folder: Path) -> dict[Path, str]:
    """Map each memory file under `folder` to its path relative to the store that holds it.

    `folder` is a store's root or its memory/ folder. For any other folder the result is empty.
    """
    is_logs = folder.name == LOGS and location.is_store(folder.parent)
    root = folder.parent if is_logs else folder
    # A MEMORY.md with no logs, settings or .git beside it is Claude Code's own memory index, so
    # such a folder is not treated as a store.
    has_store_files = any((root / name).exists() for name in (LOGS, FILE_NAME, ".git"))
    if not has_store_files or not location.is_store(root):
        return {}
    paths = sorted(listing.memory_files(Store(root)))
    return {root / path: path for path in paths if not (is_logs and is_curated(path))}


def _files_of_folder(folder: Path) -> dict[Path, str]:
    """Map each markdown file below `folder` to the store file that its entries are imported into.

    Symlinks are not followed.
    """
    files = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_NOTES)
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
    """Return the path of the store's file that receives the entries imported from file `name`.

    Even if `name` is CLAUDE.md, the result never has that name. An agent would load a file with
    that name as instructions.
    """
    if is_curated(name):
        return CURATED
    if location.log_date(name):
        return f"{LOGS}/{posixpath.basename(name)}"
    return location.imported_path(name)


class _Reader:
    """Reads the markdown files of one import, following `@path` references in rule files.

    A source file that git ignores is skipped, because importing it would get its private text
    committed. There are three exceptions: git also ignores the file in the store that would receive
    the text; the source file is `named`, the path that the user gave; or `include_private` is set.
    """

    def __init__(self, store: Store, named: Path, include_private: bool) -> None:
        self._store, self._named, self._include_private = store, named.resolve(), include_private
        # The source files that git ignores, including those that are imported all the same.
        self._ignored: set[Path] = set()
        self._left_out: set[Path] = set()
        # The paths that each rule file applies to, for the rule files found so far.
        self._scopes: dict[Path, Scope] = {}

    def rows(
        self,
        files: Mapping[Path, str],
        *,
        has_rule_files: bool = True,
        indexed: Collection[str] = (),
    ) -> list[Row]:
        """Parse markdown files into rows to import, with an error row for each unreadable file.

        `files` maps each source file to the store file that receives its entries. Claude Code's own
        MEMORY.md is an index, whose lines only link to other files. Such a line is skipped if it
        links to a file named in `indexed`.
        """
        self._left_out = self._unwanted(files)
        pending = [path for path in files if path not in self._left_out]
        unreadable, notes, rules, heads = [], Found(), Found(), dict[str, str]()
        for path in pending:
            try:
                with path.open("rb") as file:
                    text = decode(file.read(MAX_FILE_BYTES + 1), "It")
                if has_rule_files and path not in self._scopes:
                    scopes = self._scopes_from(path, text)
                    pending += [
                        each for each in scopes if not (each in files or each in self._scopes)
                    ]
                    self._scopes = scopes | self._scopes
                document = _parsed(
                    text, files.get(path) or _home_of(path.name), self._scopes.get(path)
                )
            except (BudmemError, OSError) as error:
                problem = (
                    f"It cannot be read: {error.strerror}." if isinstance(error, OSError) else error
                )
                if len(pending) == 1:
                    raise InvalidInputError(f"{path}: {problem}") from None
                unreadable.append(Row.in_file(shown_name(path), None, {}, str(problem)))
                continue
            if path in self._scopes:
                source = _top_and_name(path)[1]
                rules += [
                    (path, replace(each, source=each.source or source)) for each in document.entries
                ]
            else:
                notes += [
                    (path, each) for each in document.entries if not _points_to(each, indexed)
                ]
                heads |= tables.heads_of_rows(document)
        if self._left_out:
            ignored = why_private(self._store, (str(file.absolute()) for file in self._left_out))
            tell_left_out(map(shown_name, ignored.values()))
            log.info("To share such a file, import it by its name, or give --include-private.")
        return [*unreadable, *self._as_rows([*notes, *self._once(rules)], heads)]

    def _unwanted(self, homes: Mapping[Path, str]) -> set[Path]:
        """Return the source files to skip: git ignores them, but their text would be committed.

        `homes` maps each source file to the store file that would receive its entries. The file
        that the user named is never skipped.
        """
        if self._include_private:
            return set()
        files = {str(file.absolute()): file for file in homes if file.resolve() != self._named}
        ignored = [files[path] for path in private_paths(self._store, files)]
        self._ignored.update(file.absolute() for file in ignored)
        private_homes = private_paths(self._store, (homes[file] for file in ignored))
        return {file for file in ignored if homes[file] not in private_homes}

    @cached_property
    def _in_place(self) -> dict[Path, Scope]:
        """Map each rule file in the store's own repository to the paths that it applies to.

        A rule file that git ignores is left out if its rules would be imported into a file that git
        does not ignore. Its private text would otherwise be committed.
        """
        store = self._store
        found = rule_files.on_disk(store)
        homes = {(store.root / path).resolve(): _home_of(Path(path).name) for path in found}
        if unwanted := self._unwanted(homes):
            found = rule_files.on_disk(store, without=unwanted)
        return {(store.root / path).resolve(): scope for path, scope in found.items()}

    def _scopes_from(self, file: Path, text: str) -> dict[Path, Scope]:
        """Map a rule file, and each file that it includes with `@path`, to the paths it applies to.

        The result is empty if `file` is not a rule file.
        """
        top, name = _top_and_name(file)
        scope = self._in_place.get(file.resolve()) or rule_files.scope_of(name)
        is_among_rules = file.suffix.lower() == ".mdc" or file.parent.name == "rules"
        if not (scope or is_among_rules or rule_file.has_scope(text)):
            return {}
        home = self._store if top == self._store.base else Store(top)
        real = rule_files.follow_on_disk(home, name) or name

        @cache
        def follow(path: str) -> str | None:
            found = path if path == real else rule_files.follow_on_disk(home, path)
            if not found or found == real:
                return found
            if home.excludes(found):
                return None
            if top / found not in self._in_place:
                self._left_out |= self._unwanted({top / found: _home_of(Path(found).name)})
            return None if top / found in self._left_out else found

        def read(path: str) -> str:
            return text if path == real else rule_files.read_on_disk(home, path)

        files = rule_files.with_imports({real: scope or Scope()}, follow, read)
        scopes = {top / each.path: each.scope for each in files}
        for each in files:
            with suppress(StoreError):
                _tell_of_losses(home, each.path, read(each.path), {*scopes, *self._left_out})
        return {
            file if path == top / real else path: self._in_place.get(path, scope)
            for path, scope in scopes.items()
        }

    def _once(self, rules: Found) -> Iterator[tuple[Path, Entry]]:
        """Yield the rules without duplicates, combining the links of all rules with the same text.

        Copies in the repository's other rule files count too, so the rule that is yielded applies
        to every path that any copy applies to.
        """
        everywhere = [entry for _, entry in rules]
        if rules:
            for file, scope in self._in_place.items():
                with suppress(StoreError):
                    everywhere += parse_rules(self._store.read(str(file)), file.name, scope).entries
        links_by_text = defaultdict(list)
        for entry in everywhere:
            links_by_text[fingerprint(entry.text)].append(entry.links)
        for path, entry in rules:
            if same := links_by_text.pop(fingerprint(entry.text), None):
                links = tuple(dict.fromkeys(link for each in same for link in each))
                # No links means that a rule applies everywhere. So drop the links if any copy has
                # none, or if there are more than an entry can hold.
                yield (
                    path,
                    replace(entry, links=links if all(same) and len(links) <= MAX_LIST else ()),
                )

    def _as_rows(self, found: Found, heads: Mapping[str, str]) -> Iterable[Row]:
        """Yield a row for each entry. A MEMORY.md bullet and its daily log entry share one row."""
        logs = {entry.id: entry for _, entry in reversed(found) if not is_curated(entry.path)}
        bullets = {entry.id: entry for _, entry in reversed(found) if is_curated(entry.path)}
        for path, entry in found:
            if logs.get(entry.id) is entry and entry.id in bullets:
                continue  # the bullet's row includes this log entry
            logged = logs.get(entry.id) if bullets.get(entry.id) is entry else None
            whole = entry
            if logged:
                # This MEMORY.md bullet has a second copy in a daily log. Merge the fields of the
                # two, but take the title and text only from the bullet. The log may be a file that
                # git ignores, and then the log's wording must stay private.
                whole = replace(memories_of([entry, logged])[0], title=entry.title, text=entry.text)
            record = read_record(record_of(whole, logged, heads.get(entry.id)))
            is_private = path.absolute() in self._ignored
            yield Row.in_file(shown_name(path), entry.line, record, private=is_private)


def _parsed(text: str, home: str, scope: Scope | None) -> Document:
    if scope and scope.folder:
        home = _home_of(f"{scope.folder}/{home.removeprefix(IMPORTED)}")
    document = parse_rules(text, home, scope) if scope else parse(without_own(text), home)
    if document.conflicted:
        raise InvalidInputError("It has git conflict markers. Resolve them first.")
    return document


def _points_to(entry: Entry, names: Collection[str]) -> bool:
    pointer = is_curated(entry.path) and _POINTER.fullmatch(entry.text)
    return bool(pointer and pointer[1] in names)


def _top_and_name(file: Path) -> tuple[Path, str]:
    """Return the git root above a file, and the file's path relative to that root.

    Outside a repository, the file's own folder serves as the root.
    """
    folder = file.absolute().parent.resolve()
    top = location.find_repo(folder) or folder
    return top, (folder / file.name).relative_to(top).as_posix()


def _tell_of_losses(home: Store, path: str, text: str, known: Collection[Path]) -> None:
    """Tell the user what is lost when a rule file is imported.

    Two things can be lost. A file that it references with `@path` is not read unless it is in
    `known`. A negated glob (`!pattern`) is dropped, since an entry cannot exclude paths.
    """
    for name in rule_file.imports(text):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        real = rule_files.follow_on_disk(home, target)
        is_prose = name.lower().endswith(rule_file.PROSE) and not is_curated(Path(name).name)
        if is_prose and not (real and home.base / real in known):
            cause = "not in this repository"
            if real:
                cause = "excluded" if home.excludes(real) else "too many steps away"
            log.info("%s imports %s, which is not read: it is %s.", path, name, cause)
    if excepted := ", ".join(rule_file.exceptions(text)):
        log.warning(
            "A link has no exceptions, so the rules of %s come up for %s too.", path, excepted
        )
