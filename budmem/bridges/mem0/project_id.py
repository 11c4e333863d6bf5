"""The `project_id` under which Mem0 holds a project's items."""

import hashlib
import json
import os
import posixpath
from contextlib import suppress
from pathlib import Path

import yaml

from budmem.errors import StoreError
from budmem.store import Store
from budmem.store.git import git
from budmem.text import globs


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
