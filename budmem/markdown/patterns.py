"""Read a guard's patterns: code spans joined by commas, or what a person typed without backticks."""

import re

from budmem.errors import InvalidInputError
from budmem.markdown.inline import unescape

_MAX_LENGTH = 30_000  # of a field, which has room for the most patterns at their longest
_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_ITEM = re.compile(rf"(?:{_SPAN.pattern}|\{{[^{{}}]*\}}|[^,;，])+")
_BETWEEN_SPANS = re.compile(r"[\s.]*(?:(?:and|or)\s*)?")
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
_QUOTED = re.compile(r"[\"'“‘]([^\"'“”‘’]+)[\"'”’]")
_UNCLEAR = (
    "It is not clear where each pattern ends. Put each in backticks, with only commas between them."
)


def split_patterns(text: str) -> tuple[str, ...]:
    """Commands or globs."""
    return tuple(
        dict.fromkeys(
            each for item in _items(text) for each in _spans(item) or [_bare(item)] if each.strip()
        )
    )


def split_regexes(text: str) -> tuple[str, ...]:
    """Without backticks there is one, and it is read to the letter: a comma or a backslash may be part of it."""
    coded = [bool(_SPAN.search(item)) for item in _items(text)]
    if coded and all(coded):
        return split_patterns(text)
    if any(coded) or ", " in _BRACKETED.sub("", text):
        raise InvalidInputError(_UNCLEAR)
    return (text,) * bool(text)


def _items(text: str) -> list[str]:
    if len(text) > _MAX_LENGTH:
        raise InvalidInputError(
            f"The patterns are longer than the limit of {_MAX_LENGTH:,} characters."
        )
    return [item for found in _ITEM.finditer(text) if (item := found[0].strip())]


def _spans(item: str) -> list[str]:
    """Words beside a span may say what to use in its place, so they make the field unclear."""
    parts = _SPAN.split(item)
    if parts[1:] and not all(map(_BETWEEN_SPANS.fullmatch, parts[::3])):
        raise InvalidInputError(_UNCLEAR)
    return [code[1:-1] if code[0] == code[-1] == " " else code for code in parts[2::3]]


def _bare(item: str) -> str:
    if "`" in item:
        raise InvalidInputError(_UNCLEAR)
    return unescape(quoted[1] if (quoted := _QUOTED.fullmatch(item)) else item)
