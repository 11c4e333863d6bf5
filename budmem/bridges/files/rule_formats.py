"""The rule files that agents read without budmem: where each kind lives, and how it says which paths it is for."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from budmem.entry import CONTROLS
from budmem.recall.links import on_disk, split_link
from budmem.store import Store
from budmem.text import globs

AGENTS = "agents"


class Format(NamedTuple):
    """`path` has a place for the name of a file of our own. Without `head`, ours is a block in a shared file."""

    path: str
    head: Callable[[Sequence[str]], list[str]] | None = (
        None  # the front matter for some globs, or for none
    )
    limit: int = 0  # in bytes
    past_limit: str = ""


def _claude(paths: Sequence[str]) -> list[str]:
    return (
        ["paths:", *(f"  - {json.dumps(path, ensure_ascii=False)}" for path in paths)]
        if paths
        else []
    )


def _cursor(paths: Sequence[str]) -> list[str]:
    """This is not YAML: Cursor splits the bare line at its commas."""
    return [f"globs: {','.join(paths)}", "alwaysApply: false"] if paths else ["alwaysApply: true"]


def _copilot(paths: Sequence[str]) -> list[str]:
    return [f'applyTo: "{",".join(paths) or "**"}"']


FORMATS = {
    AGENTS: Format(
        "AGENTS.md", None, 32 * 1024, "Codex drops the rest, unless project_doc_max_bytes is raised"
    ),
    "claude": Format(
        ".claude/rules/{}.md", _claude, 40_000, "Claude Code warns that the file slows it down"
    ),
    "cursor": Format(".cursor/rules/{}.mdc", _cursor),
    "copilot": Format(".github/instructions/{}.instructions.md", _copilot),
}


def stem(store: Store) -> str:
    """What a store's files and its block are called, so that two stores of one repository stay apart."""
    return slug(f"budmem {os.path.relpath(store.root, store.base)}")


def slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))


def scope(store: Store, links: Iterable[str]) -> tuple[str, ...]:
    """Links as globs from the git root, with no braces."""
    return tuple(sorted({glob for link in links for glob in _globs(store, split_link(link)[0])}))


def _globs(store: Store, path: str) -> Iterator[str]:
    if "://" in path or path.startswith("/") or ".." in path.split("/") or not path.strip("./"):
        return
    found = on_disk(store, path)
    if found or not globs.is_glob(path):
        is_folder = (
            (store.base / found).is_dir()
            if found
            else path.endswith("/") or "." not in PurePosixPath(path).name
        )
        yield path.rstrip("/") + "/**" * is_folder
        return
    # As in a link, a glob of one part matches at any depth, and one that may match a folder has all in it.
    for each in globs.spellings(path if "/" in path.rstrip("/") else f"**/{path}"):
        yield each.rstrip("/")
        if each.endswith("/") or not ("." in PurePosixPath(each).name or each.endswith("**")):
            yield f"{each.rstrip('/')}/**"


def portable(glob: str) -> str:
    """With a wildcard for each character that would end a glob, or mean something else, in some format."""
    glob = re.sub(r"\[[^/\]]+\]", "*", glob)  # a set of characters, or the name of a route's folder
    return CONTROLS.sub("?", re.sub(r"""[,"'`#:<{}()\[\]\t\n]|^[!@\s]""", "?", glob))
