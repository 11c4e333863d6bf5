"""Parse an `apply_patch` call, the edit format of OpenAI's models, into its file writes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from budmem.guards.guard import Change, Write

_HEADER = r"\s*\*\*\* (Add|Delete|Update) File:(.+)"
_MOVE = "*** Move to:"


def writes(patch: str, folder: Path) -> Iterator[Write]:
    for verb, name, lines in _sections(patch):
        file = folder / os.path.expanduser(name)
        moves = [line.removeprefix(_MOVE).strip() for line in lines if line.startswith(_MOVE)]
        if verb == "Add":
            text = "".join(f"{line[1:]}\n" for line in lines if line[:1] == "+")
            yield Write(file, (Change(None, text),))
        elif verb == "Delete":
            yield Write(file)
        elif moves and moves[0]:
            yield Write(file)
            yield Write(folder / os.path.expanduser(moves[0]), _changes(lines))
        else:
            yield Write(file, _changes(lines))


def _sections(patch: str) -> list[tuple[str, str, list[str]]]:
    sections: list[tuple[str, str, list[str]]] = []
    for line in patch.replace("\r\n", "\n").split("\n"):
        is_context = line.startswith(" ") and sections and sections[-1][0] == "Update"
        if not is_context and (header := re.match(_HEADER, line)):
            sections.append((header[1], header[2].strip(), []))
        elif line.startswith("*** End Patch"):
            break
        elif sections:
            sections[-1][2].append(line)
    return sections


def _changes(lines: list[str]) -> tuple[Change, ...]:
    hunks: list[list[str]] = [[]]
    for line in lines:
        if line.startswith("@@"):
            hunks.append([])
        elif not line.startswith("***"):
            hunks[-1].append(line)

    def side(hunk: list[str], other: str) -> str:
        return "".join(f"{line[1:]}\n" for line in hunk if not line.startswith(other))

    return tuple(Change(side(hunk, "+"), side(hunk, "-"), is_hunk=True) for hunk in hunks if hunk)
