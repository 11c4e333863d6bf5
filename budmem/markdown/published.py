"""What budmem writes into rule files: how it is marked, and how an entry is spelt there."""

import re
from collections.abc import Iterator, Sequence

from budmem.entry import printable
from budmem.markdown.blocks import split_blocks
from budmem.text.lines import BOM, line_end, split_lines

MARK = "<!-- budmem:"
OWN_FILE = f"{MARK}publish wrote this file"

_FENCE = r"(\s*)(`{3,}(?!.*`)|~{3,})\s*([\w+-]*)"
# Only a span that every client's parser takes for one. Outside those, `@path` would import a file.
_CODE_OR_LIVE = r"(?<!`)(`++)(?:(?!\1).){1,2000}+\1(?!`)|<https?://[^\s<>`]*+>|\\?`|\\[\\@]|(?<![^\W_])(?<!/)@|<(?=[A-Za-z/!?])"
_HARMLESS = {"`": "&#96;", "\\`": "&#96;", "@": "\\@", "<": "&lt;"}


def markers(name: str) -> tuple[str, str]:
    return f"{MARK}{name}:start -->", f"{MARK}{name}:end -->"


def blocks(lines: Sequence[str]) -> Iterator[tuple[str, int, int | None]]:
    """The start marker of each block, its line, and that of the end marker. A marker in a code block is text."""
    plain = [line.removeprefix(BOM).rstrip() for line in lines]
    for block in split_blocks(plain) if any(line.startswith(MARK) for line in plain) else ():
        if (
            block.kind == "comment"
            and (marker := plain[block.start]).startswith(MARK)
            and marker.endswith("start -->")
        ):
            later = (
                number
                for number in range(block.start + 1, len(plain))
                if plain[number].startswith(MARK)
            )
            end = next(later, None)
            yield (
                marker,
                block.start,
                end if end and plain[end] == marker.replace("start -->", "end -->") else None,
            )


def without_own(text: str) -> str:
    """A rule file less what budmem wrote. Every other line keeps its number."""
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
    """Each fence is written anew, in the one form on which the clients agree."""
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
