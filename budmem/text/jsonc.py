"""Read JSON that has comments and trailing commas, and edit it without reformatting the rest.

`json` parses a copy in which comments and trailing commas are replaced by spaces, so that every
offset in the copy is valid in the original text too.
"""

import json
import re
from typing import Any, NamedTuple

from budmem.text.lines import BOM, lf_or_crlf, without_bom

_STRING = r'"(?:[^"\\]|\\.)*+"?'
_COMMENT = rf"{_STRING}|(//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)|\A{BOM})"
_TRAILING_COMMA = rf"{_STRING}|(,(?=\s*+[\]}}]))"
_decode = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    """A list item, or an object's key and value. `start`, `value` and `end` are text offsets."""

    key: Any  # the object's key, or the item's index in a list
    start: int
    value: int
    end: int


def parse(text: str) -> Any:
    """Parse JSON with comments. A text with only whitespace and comments gives `{}`."""
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def comments(text: str) -> list[str]:
    return [found for found in re.findall(_COMMENT, text) if found.strip(BOM)]


def updated(text: str, wanted: Any) -> str:
    """Return `text` edited so that it parses as `wanted`, keeping its comments and layout.

    A new member is added at the end of its list or object, so that removing it later restores the
    original text.
    """
    if not _plain(text).strip():
        end = lf_or_crlf(text)
        if without_bom(text)[-1:].strip("\n"):
            text += end
        text += "{}" + end
    while (held := parse(text)) != wanted:
        text = _step(text, _skip(_plain(text), 0), held, wanted)
    return text


def _blanked(pattern: str, text: str) -> str:
    return re.sub(
        pattern, lambda found: re.sub(r"\S", " ", found[0]) if found[1] else found[0], text
    )


def _plain(text: str) -> str:
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def _skip(plain: str, at: int) -> int:
    while plain[at] in " \t\r\n,:":
        at += 1
    return at


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    """Return the members of the list or object at `opening`, and its closing bracket's offset."""
    members: list[_Member] = []
    at = opening + 1
    while plain[start := _skip(plain, at)] not in "]}":
        key, at = _decode(plain, start) if plain[opening] == "{" else (len(members), start)
        _, at = _decode(plain, value := _skip(plain, at))
        members.append(_Member(key, start, value, at))
    return members, start


def _step(text: str, opening: int, held: Any, wanted: Any) -> str:
    """Return `text` with one edit that brings the list or object at `opening` closer to `wanted`.

    `held` is the value that the list or object has now. Only the first difference is fixed.
    """
    members, closing = _members(_plain(text), opening)
    is_list = isinstance(held, list)
    have, want = (dict(enumerate(each)) if is_list else each for each in (held, wanted))
    for key, member in {member.key: member for member in members}.items():
        if key in want and (have[key] is want[key] or have[key] == want[key]):
            continue
        if key not in want or (is_list and len(have) > len(want)):
            return _without(text, opening, closing, member)
        if isinstance(want[key], list | dict) and type(have[key]) is type(want[key]):
            return _step(text, member.value, have[key], want[key])
        return text[: member.value] + json.dumps(want[key], ensure_ascii=False) + text[member.end :]
    key = next(key for key in want if key not in have)
    return _with(
        text, opening, closing, members, "" if is_list else f"{json.dumps(key)}: ", want[key]
    )


def _with(
    text: str, opening: int, closing: int, members: list[_Member], label: str, value: Any
) -> str:
    at = len(text[:closing].rstrip())
    if members and "\n" not in text[opening:closing]:
        added = f" {label}{json.dumps(value, ensure_ascii=False)}"
    else:
        unit = found[0] if (found := re.search(r'(?m)^[ \t]+(?=")', text)) else "  "
        outer = lf_or_crlf(text) + _indent(text, opening)
        is_on_own_line = members and "\n" in text[opening : members[-1].start]
        inner = (
            lf_or_crlf(text) + _indent(text, members[-1].start) if is_on_own_line else outer + unit
        )
        added = f"\n{label}{json.dumps(value, indent=unit, ensure_ascii=False)}".replace(
            "\n", inner
        )
        if not members and "\n" not in text[at:closing]:
            return text[:at] + added + outer + text[closing:]
    last = members[-1].end if members else at
    if "," in _blanked(_COMMENT, text[last:at]):
        return f"{text[:at]}{added},{text[at:]}"
    comma = "," if members else ""
    return text[:last] + comma + text[last:at] + added + text[at:]


def _indent(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _without(text: str, opening: int, closing: int, member: _Member) -> str:
    bare = _blanked(_COMMENT, text)
    before, after = text[opening + 1 : member.start], text[member.end : closing]
    if bare[member.end : closing].lstrip().startswith(","):
        comma = bare.index(",", member.end) - member.end
        after = after[:comma] + after[comma + 1 :]
    elif (comma := bare[opening + 1 : member.start].rfind(",")) >= 0:
        before = before[:comma] + before[comma + 1 :]
    # The newline before the removed member may be what ends a `//` comment. Without that newline,
    # the text after the member would become part of the comment. So keep the newline, unless
    # another one comes right after the member.
    keeps_line = "\n" in before[len(before.rstrip()) :] and not after.lstrip(" \t").startswith(
        ("\r", "\n")
    )
    inside = before + after.lstrip(" \t") if keeps_line or not before else before.rstrip() + after
    return text[: opening + 1] + (inside if inside.strip() else "") + text[closing:]
