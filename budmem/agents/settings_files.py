"""budmem's parts of a client's settings: how each is put into its file, and taken out again."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from budmem.bridges import file_edits
from budmem.errors import StoreError
from budmem.text import jsonc
from budmem.text.lines import BOM, lf_or_crlf, with_block

Settings = dict[str, Any]
Rewrite = Callable[[str | None], str | None]  # of a file's text, where None stands for no file

MCP_SERVER: Settings = {"command": "budmem", "args": ["mcp"]}
SERVER = "the MCP server"
OURS = "budmem install writes this file"
_FORMAT_KEYS = ("version", "$schema")


class ShapeError(ValueError):
    """A key holds another kind of value than the client expects."""


class Scope(NamedTuple):
    """Where to install: in the project at `base`, or else in the user's home."""

    base: Path | None

    def place(self, in_project: str, of_user: Path) -> "Place":
        return Place(self.base / in_project if self.base else of_user.absolute(), self.base)


def shared_skills(scope: Scope) -> "Place":
    """The folder of skills that every client but Claude Code reads."""
    return scope.place(".agents/skills", Path.home() / ".agents/skills")


class Place(NamedTuple):
    path: Path
    repository: Path | None = None  # that links must not lead out of

    def real(self) -> Path:
        return file_edits.confined(self.path, self.repository)

    def within(self, name: str) -> "Place":
        return Place(self.path / name, self.repository)


class JsonFile(NamedTuple):
    place: Place
    comments: bool = False  # the client can read a file that has some
    head: Settings | None = None  # the keys that a new file starts with


class Part(NamedTuple):
    place: Place
    what: str
    put: Rewrite
    take: Rewrite


def parse_settings(text: str | None, path: Path, *, comments: bool = False) -> Settings:
    try:
        if comments:
            settings = jsonc.parse(text or "")
        else:
            settings = json.loads((text or "").removeprefix(BOM).strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise _mend_first(f"{path} cannot be read as JSON: {error}") from None
    if not isinstance(settings, dict):
        raise _mend_first(f"{path} does not hold a JSON object")
    return settings


def _mend_first(problem: str) -> StoreError:
    return StoreError(f"{problem}. Mend it first. Nothing was changed.")


def peek(path: Path) -> Settings:
    """The settings in a file of JSON or TOML, or none if it cannot be read."""
    with suppress(StoreError, OSError):
        text = file_edits.read(path)
        if path.suffix == ".toml":
            return _parse_toml(text or "", path)
        return parse_settings(text, path, comments=True)
    return {}


def in_json(
    file: JsonFile, what: str, add: Callable[[Settings], None], remove: Callable[[Settings], None]
) -> Part:
    """Return a part of a JSON file. The file is deleted if only its head is left."""
    place, head = file.place, file.head or {}

    def add_with_head(settings: Settings) -> None:
        if not settings:
            settings |= head
        add(settings)

    def rewrite(change: Callable[[Settings], None], text: str | None) -> str | None:
        held = parse_settings(text, place.path, comments=file.comments)
        wanted = parse_settings(text, place.path, comments=file.comments)
        try:
            change(wanted)
        except ShapeError as error:
            raise _mend_first(f"In {place.path}, {error}") from None
        if wanted == held:
            return text
        is_needed = wanted.keys() - head.keys() or jsonc.comments(text or "")
        return jsonc.updated(text or "", wanted) if is_needed else None

    return Part(
        place, what, lambda text: rewrite(add_with_head, text), lambda text: rewrite(remove, text)
    )


def say_the_same(first: str, second: str) -> bool:
    """Whether two JSON texts differ only in layout, empty values, `version` and `$schema`."""
    with suppress(ValueError, RecursionError):
        one, other = (
            (_substance(jsonc.parse(text)), jsonc.comments(text)) for text in (first, second)
        )
        return one == other
    return False


def _substance(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = {key: _substance(each) for key, each in value.items() if key not in _FORMAT_KEYS}
    return {key: each for key, each in kept.items() if each not in ({}, [])}


def server_in_json(file: JsonFile, key: str, server: Settings = MCP_SERVER) -> Part:
    """Return the MCP server as a part of a JSON file. An edited server is left as it is."""

    def remove(settings: Settings) -> None:
        if present(settings, key, dict).get("budmem") == server:
            del settings[key]["budmem"]
            drop_if_empty(settings, key)

    def add(settings: Settings) -> None:
        part(settings, key, dict).setdefault("budmem", server)

    return in_json(file, SERVER, add, remove)


def server_in_toml(place: Place, key: str) -> Part:
    """Return the MCP server as a part of a TOML file.

    The table is appended as text, since a TOML editor would put it between another table and that
    table's comment.
    """
    values = [f"{name} = {json.dumps(value)}" for name, value in MCP_SERVER.items()]
    table = "\n".join([f"[{key}.budmem]", *values])

    def server(text: str | None) -> Any:
        return present(_parse_toml(text or "", place.path), key, dict).get("budmem")

    def put(text: str | None) -> str | None:
        if server(text) is not None:
            return text
        with suppress(StoreError):
            if server(new := with_block(text or "", table)) == MCP_SERVER:
                return new
        raise StoreError(
            f"In {place.path}, write {key} as a table for each server. Nothing was changed."
        )

    def take(text: str | None) -> str | None:
        if not text or server(text) != MCP_SERVER:
            return text
        end = lf_or_crlf(text)
        rest = re.sub(f"(?:{end}){{0,2}}" + re.escape(table.replace("\n", end)), "", text, count=1)
        return rest if rest.strip() else None

    return Part(place, SERVER, put, take)


def _parse_toml(text: str, path: Path) -> Settings:
    import tomllib

    try:
        return tomllib.loads(text.removeprefix(BOM))
    except (ValueError, RecursionError) as error:
        raise _mend_first(f"{path} cannot be read as TOML: {error}") from None


def own_file(place: Place, what: str, source: Path) -> Part:
    """Return a whole file as a part: a copy of `source`, which must contain `OURS`."""

    def put(text: str | None) -> str | None:
        if text is not None and OURS not in text:
            raise StoreError(f"{place.path} is not budmem's. Move it first. Nothing was changed.")
        return copy_of(source, text)

    return Part(place, what, put, lambda text: None if OURS in (text or "") else text)


def copy_of(source: Path, old: str | None) -> str:
    """Return the text of `source` with the line ends of the old copy, which git may have set."""
    return source.read_text("utf-8").replace("\n", lf_or_crlf(old or ""))


def part(parent: Settings, key: str, kind: type) -> Any:
    """Return the list or object under a key, and create it if it is missing."""
    if not isinstance(parent.setdefault(key, kind()), kind):
        raise ShapeError(f'"{key}" is not {"a list" if kind is list else "an object"}')
    return parent[key]


def present(parent: object, key: str, kind: type) -> Any:
    """Return the value under a key if it has the given type, or else that type's empty value."""
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, kind) else kind()


def drop_if_empty(settings: Settings, key: str, *deeper: str) -> None:
    if deeper:
        drop_if_empty(settings[key], *deeper)
    if not settings[key]:
        del settings[key]
