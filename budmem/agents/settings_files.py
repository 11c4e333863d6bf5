"""Changes to files that belong to other programs. All are worked out before any is made."""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from budmem.errors import StoreError
from budmem.store import disk, sparse_checkout
from budmem.text.lines import BOM, lf_or_crlf

Settings = dict[str, Any]


class ShapeError(ValueError):
    """A key holds another kind of value than the client expects."""


class Scope(NamedTuple):
    """Where to install: in the project at `base`, or else in the user's home."""

    base: Path | None

    def path(self, *parts: str | Path) -> Path:
        return confined((self.base or Path.home()).joinpath(*parts), self.base)


class Edit(NamedTuple):
    """None stands for no file. `what` names budmem's part of it."""

    path: Path
    old: str | None
    new: str | None
    what: str


def confined(path: Path, repository: Path | None) -> Path:
    """Where a path leads. A clone's links are not trusted; the user's own, outside a repository, are."""
    real = Path(os.path.realpath(path))
    if repository and not (
        real.is_relative_to(repository)
        and ".git" not in (part.lower() for part in real.relative_to(repository).parts)
        and real.suffix == path.suffix
    ):
        raise StoreError(f"{path} leads through a link to {real}, so budmem leaves it alone. Nothing was changed.")
    return real


def read(path: Path) -> str | None:
    if not path.exists():
        return None
    if not path.is_file():
        raise StoreError(f"{path} is not a regular file. Nothing was changed.")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise StoreError(f"{path} is not UTF-8. Save it as UTF-8. Nothing was changed.") from None


def parse_settings(text: str | None, path: Path) -> Settings:
    try:
        settings = json.loads((text or "").removeprefix(BOM).strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise StoreError(f"{path} cannot be read as JSON: {error}. Mend it first. Nothing was changed.") from None
    if not isinstance(settings, dict):
        raise StoreError(f"{path} does not hold a JSON object. Mend it first. Nothing was changed.")
    return settings


def of_settings(path: Path, what: str, *changes: Callable[[Settings], None]) -> Edit:
    """A settings file keeps its indentation and line ends. One that is left empty goes."""
    old = read(path)
    settings = parse_settings(old, path)
    try:
        for change in changes:
            change(settings)
    except ShapeError as error:
        raise StoreError(f"In {path}, {error}. Mend it first. Nothing was changed.") from None
    if settings == parse_settings(old, path):
        return Edit(path, old, old, what)
    return Edit(path, old, _written_like(settings, old or "\n") if settings else None, what)


def _written_like(settings: Settings, old: str) -> str:
    indent = re.search(r'^[ \t]+(?=")', old, re.MULTILINE)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n" * old.endswith("\n")
    return BOM * old.startswith(BOM) + text.replace("\n", lf_or_crlf(old))


def apply(edits: Iterable[Edit]) -> list[Edit]:
    """Returns those that changed a file. Two paths may lead to one file, which gets the first edit."""
    distinct: dict[Path, Edit] = {}
    for edit in edits:
        if edit.new != edit.old:
            distinct.setdefault(edit.path, edit)
    for edit in distinct.values():
        if edit.old is not None and not os.access(edit.path, os.W_OK):
            raise StoreError(f"{edit.path} is read-only. Nothing was changed.")
        if edit.old is None:
            sparse_checkout.refuse_if_hidden(edit.path)
    for edit in distinct.values():
        old = None if edit.old is None else edit.old.encode()
        if edit.new is None:
            edit.path.unlink()
        elif not disk.replace(edit.path, old, edit.new.encode(errors="backslashreplace")):
            raise StoreError(f"{edit.path} has just been changed by another program. Run this again.")
    return list(distinct.values())


def part(parent: Settings, key: str, kind: type) -> Any:
    if not isinstance(parent.setdefault(key, kind()), kind):
        raise ShapeError(f'"{key}" is not {"a list" if kind is list else "an object"}')
    return parent[key]


def present(parent: object, key: str, kind: type) -> Any:
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, kind) else kind()


def drop_if_empty(settings: Settings, outer: str, inner: str) -> None:
    if not settings[outer][inner]:
        del settings[outer][inner]
    if not settings[outer]:
        del settings[outer]
