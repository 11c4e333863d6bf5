"""A marked block that tells the agent of a teammate without budmem where the memory is."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from budmem.bridges import file_edits
from budmem.bridges.file_edits import Edit
from budmem.errors import StoreError
from budmem.text.lines import lf_or_crlf, with_block

FILES = ("CLAUDE.md", "AGENTS.md")

_START, _END = "<!-- budmem:start -->", "<!-- budmem:end -->"
_BLOCK = re.compile(rf"(?P<gap>(?:\r?\n){{0,2}}){_START}(?:(?!{_START}).)*?{_END}", re.DOTALL)
_POINTER = (
    "This project's memory is in `{store}MEMORY.md`, with daily logs in `{store}memory/`."
    " Read it before you start."
)


def put(base: Path, name: str, store: Path) -> Edit:
    path = file_edits.confined(base / name, base)
    old = file_edits.read(path)
    text = old or ""
    inside = store.relative_to(base).as_posix() if store.is_relative_to(base) else "."
    # Claude Code reads AGENTS.md only where there is no CLAUDE.md, so a file that holds just our
    # block imports it.
    hides_agents_md = (
        name != "AGENTS.md" and (base / "AGENTS.md").is_file() and not _BLOCK.sub("", text).strip()
    )
    sentence = _POINTER.format(store="" if inside == "." else f"{inside}/")
    body = f"{sentence}\n\n@AGENTS.md" if hides_agents_md else sentence
    block = f"{_START}\n\n{body}\n\n{_END}"
    new, found = _BLOCK.subn(
        lambda found: found["gap"] + block.replace("\n", lf_or_crlf(text)), text, count=1
    )
    return Edit(path, old, new if found else with_block(text, block), "a pointer to MEMORY.md")


def take(base: Path) -> Iterator[Edit]:
    for name in FILES:
        with suppress(StoreError):
            path = file_edits.confined(base / name, base)
            text = file_edits.read(path) or ""
            if (rest := _BLOCK.sub("", text)) != text:
                yield Edit(path, text, rest if rest.strip() else None, "the pointer to MEMORY.md")


def home(base: Path) -> str | None:
    """Return the best file for a pointer, or None if a rule file mentions MEMORY.md already."""
    present = [name for name in FILES if (base / name).is_file()]
    with suppress(StoreError, OSError):
        if not any(
            "MEMORY.md" in (file_edits.read(file_edits.confined(base / name, base)) or "")
            for name in present
        ):
            return present[0] if present else FILES[0]
    return None
