"""The formats of published rule files: where each lives, and how it names its paths."""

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
    """A kind of rule file.

    `head` makes the front matter for some globs. With `head`, budmem writes whole files, whose
    names fill the gap in `path`. Without it, budmem writes a block in a shared file.
    """

    path: str
    head: Callable[[Sequence[str]], list[str]] | None = None
    limit: int = 0  # in bytes
    past_limit: str = ""


def _claude(paths: Sequence[str]) -> list[str]:
    items = [f"  - {json.dumps(path, ensure_ascii=False)}" for path in paths]
    return ["paths:", *items] if paths else []


def _cursor(paths: Sequence[str]) -> list[str]:
    """Cursor's front matter is not YAML: Cursor splits the bare line at its commas."""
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
    """Return the name for a store's files and block, which no other store in the clone has."""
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
        yield path.rstrip("/") + ("/**" if is_folder else "")
        return
    # As in a link, a glob with no slash matches at any depth, and a folder includes its files.
    for each in globs.spellings(path if "/" in path.rstrip("/") else f"**/{path}"):
        yield each.rstrip("/")
        if each.endswith("/") or not ("." in PurePosixPath(each).name or each.endswith("**")):
            yield f"{each.rstrip('/')}/**"


def portable(glob: str) -> str:
    """Put a wildcard for each character that ends a glob, or is special, in some format."""
    glob = re.sub(r"\[[^/\]]+\]", "*", glob)  # a set of characters, or the name of a route's folder
    return CONTROLS.sub("?", re.sub(r"""[,"'`#:<{}()\[\]\t\n]|^[!@\s]""", "?", glob))
