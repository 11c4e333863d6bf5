"""What budmem writes into rule files: how it is marked, and how an entry is spelt there."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from budmem.entry import printable
from budmem.markdown.blocks import split_blocks
from budmem.text.lines import BOM, line_end, split_lines

MARK = "<!-- budmem:"
OWN_FILE = f"{MARK}publish wrote this file"

_FENCE = r"(\s*)(`{3,}(?!.*`)|~{3,})\s*([\w+-]*)"
# Matches a code span that every client's parser agrees on, or a character that is live outside
# code: `@path` would import a file.
_CODE_OR_LIVE = (
    r"(?<!`)(`++)(?:(?!\1).){1,2000}+\1(?!`)|<https?://[^\s<>`]*+>|\\?`|\\[\\@]"
    r"|(?<![^\W_])(?<!/)@|<(?=[A-Za-z/!?])"
)
_HARMLESS = {"`": "&#96;", "\\`": "&#96;", "@": "\\@", "<": "&lt;"}


def markers(name: str) -> tuple[str, str]:
    return f"{MARK}{name}:start -->", f"{MARK}{name}:end -->"


def blocks(lines: Sequence[str]) -> Iterator[tuple[str, int, int | None]]:
    """Yield each block's start marker, its line, and the line of its end marker, if any.

    A marker in a code block is text.
    """
    plain = [line.removeprefix(BOM).rstrip() for line in lines]
    marked = [number for number, line in enumerate(plain) if line.startswith(MARK)]
    if not marked:
        return
    comments = {block.start for block in split_blocks(plain) if block.kind == "comment"}
    for start, end in zip_longest(marked, marked[1:]):
        marker = plain[start]
        if start in comments and marker.endswith("start -->"):
            is_closed = end and plain[end] == marker.replace("start -->", "end -->")
            yield marker, start, end if is_closed else None


def without_own(text: str) -> str:
    """Blank out what budmem wrote in a rule file. Every other line keeps its number."""
    if MARK not in text:
        return text
    lines = split_lines(text)
    if any(line.removeprefix(BOM).startswith(OWN_FILE) for line in lines):
        return ""
    for _, start, end in list(blocks(lines)):
        if end:
            lines[start : end + 1] = map(line_end, lines[start : end + 1])
    return "".join(lines)


def bullet(text: str) -> str:
    """A list item that can hold no marker, import, comment or tag, and leaves no code open."""
    lines = _inert_lines(
        re.sub(r"<(?=!-- (?:budmem:|prettier-))", "&lt;", printable(text)).strip().split("\n")
    )
    return "- " + "\n".join(f"  {line}".rstrip() for line in lines).lstrip()


def _inert(text: str) -> str:
    return re.sub(_CODE_OR_LIVE, lambda found: _HARMLESS.get(found[0], found[0]), text)


def _inert_lines(lines: list[str]) -> Iterator[str]:
    """Escape the prose, and rewrite each fence in the one form on which the clients agree."""
    rest = iter(lines)
    for line in rest:
        if not (opening := re.match(_FENCE, line)):
            yield _inert(line)
            continue
        code = []
        for inner in rest:
            if inner.strip().startswith(opening[2]) and not inner.strip().strip(opening[2]):
                break
            code.append(inner.removeprefix(opening[1]))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(code)))])
        yield from (fence + opening[3], *code, fence)
