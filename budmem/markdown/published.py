"""What budmem writes into rule files: how it is marked, and how an entry is spelt there.

The list of rules that `publish` writes: its layout and its seals.

A seal is a comment with a digest of one rule or heading, which shows a hand edit. One seal for the
whole list would change on every branch that publishes, and so be a conflict in every merge.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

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


UNFORMATTED = "<!-- prettier-ignore-start -->", "<!-- prettier-ignore-end -->"
SEAL_LINE = re.compile(r"(?m)^(?:  )?<!-- [0-9a-f]{6} -->[ \t]*\r?\n?")

_NOTICE = rf"(?:<!-- budmem publish wrote this block|{MARK}publish wrote this file)"
_LIST = re.compile(
    rf"(?m)^\ufeff?(?P<notice>{_NOTICE} from \S+) .*-->\s*"
    rf"^{UNFORMATTED[0]}.*\n(?P<rules>(?:(?!<!-- (?:prettier-ignore|budmem)).*\n)*+)"
    rf"{UNFORMATTED[1]}"
)


class Item(NamedTuple):
    """A rule with its seal, or the seal of a heading, which has no `heading` above it."""

    heading: str
    text: str
    is_spaced: bool = False  # a blank line sets it apart from the rule above


def rule(heading: str, text: str, *, is_spaced: bool) -> Item:
    return Item(heading, f"{text}\n  {_seal(text)}", is_spaced)


def anchor(heading: str) -> Item:
    """Return a heading's seal, by which git can place the first rule of an empty section."""
    return Item("", _seal(heading))


def _seal(text: str) -> str:
    words = "\n".join(filter(None, map(str.rstrip, text.splitlines())))
    return f"<!-- {hashlib.sha256(words.encode()).hexdigest()[:6]} -->"


def lay_out(title: str, items: Iterable[Item]) -> str:
    lines, heading, follows_rule = [title, ""], title, False
    for item in items:
        is_new_section = item.heading not in ("", heading)
        if follows_rule and (is_new_section or item.is_spaced or not item.heading):
            lines.append("")
        if is_new_section:
            heading = item.heading
            lines += [heading, ""]
        lines.append(item.text)
        follows_rule = bool(item.heading)
    return "\n" + "\n".join(lines).rstrip() + "\n\n"


def read(rules: str) -> tuple[str, list[Item]]:
    """The first heading and the items under it. A line that somebody typed there is an item too."""
    chunks = [
        chunk for chunk in re.split(r"(?m)^(?=\S)", rules.replace("\r\n", "\n")) if chunk.strip()
    ]
    title = heading = chunks[0].rstrip() if chunks else ""
    items, is_spaced = [], False
    for chunk in chunks[1:]:
        text = chunk.rstrip()
        if SEAL_LINE.fullmatch(text):
            items.append(Item("", text))
        elif text.startswith("#"):
            heading = text
        else:
            items.append(Item(heading, text, is_spaced))
        is_spaced = text.startswith("- ") and chunk.endswith("\n\n")
    return title, items


def lists_in(text: str) -> dict[str, str]:
    """Each list of rules in a file, by the notice above it, which names the store."""
    return {found["notice"]: found["rules"] for found in _LIST.finditer(text)}


def rules_in(text: str) -> set[tuple[str, str]]:
    """Each published rule of a file with its heading, in no order."""
    items = (item for rules in lists_in(text).values() for item in read(rules)[1])
    return {(item.heading, item.text) for item in items if item.heading}


def holds_rules(text: str) -> bool:
    return bool(_LIST.search(text))


def around_rules(text: str) -> str:
    """A published text without its list of rules."""
    return with_rules(text, dict.fromkeys(lists_in(text), ""))


def are_sealed(text: str) -> bool:
    """Whether each rule and heading of a published text is as its seal says."""
    found = _LIST.search(text)
    if not found:
        return False
    title, items = read(found["rules"])
    headings = [title, *re.findall(r"(?m)^#.*", found["rules"])]
    anchors = {item.text for item in items if not item.heading}
    rules = (item.text.rpartition("\n") for item in items if item.heading)
    return all(_seal(each) in anchors for each in headings) and all(
        seal.strip() == _seal(words) for words, _, seal in rules
    )


def with_rules(text: str, lists: dict[str, str]) -> str:
    """The text with other rules in each list whose notice is among `lists`."""
    for found in reversed(list(_LIST.finditer(text))):
        if found["notice"] in lists:
            newline = "\r\n" if "\r\n" in found[0] else "\n"
            rules = lists[found["notice"]].replace("\r\n", "\n").replace("\n", newline)
            text = text[: found.start("rules")] + rules + text[found.end("rules") :]
    return text
