"""Read a guard's patterns: code spans joined by commas, or text typed without backticks."""

import re

from budmem.errors import InvalidInputError
from budmem.markdown.inline import unescape

_MAX_LENGTH = 30_000  # of a field, which has room for the most patterns at their longest
_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_PATTERN_ITEM = re.compile(rf"(?:{_SPAN.pattern}|\{{[^{{}}]*\}}|[^,;，])+")
_BETWEEN_SPANS = re.compile(r"[\s.]*(?:(?:and|or)\s*)?")
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}")
_QUOTED = re.compile(r"[\"'“‘]([^\"'“”‘’]+)[\"'”’]")
_UNCLEAR = (
    "It is not clear where each pattern ends. Put each in backticks, with only commas between them."
)


def split_patterns(text: str) -> tuple[str, ...]:
    """Split a field of commands or globs."""
    patterns = []
    for item in _pattern_items(text):
        patterns += _spans(item) or [_bare(item)]
    return tuple(dict.fromkeys(filter(str.strip, patterns)))


def split_regexes(text: str) -> tuple[str, ...]:
    """Split a field of regexes. Text without backticks is one regex, commas and all."""
    coded = [bool(_SPAN.search(item)) for item in _pattern_items(text)]
    if coded and all(coded):
        return split_patterns(text)
    if any(coded) or ", " in _BRACKETED.sub("", text):
        raise InvalidInputError(_UNCLEAR)
    return (text,) if text else ()


def _pattern_items(text: str) -> list[str]:
    if len(text) > _MAX_LENGTH:
        raise InvalidInputError(
            f"The patterns are longer than the limit of {_MAX_LENGTH:,} characters."
        )
    return [item for found in _PATTERN_ITEM.finditer(text) if (item := found[0].strip())]


def _spans(item: str) -> list[str]:
    """Return an item's code spans. Other words are refused: they may name a replacement."""
    parts = _SPAN.split(item)
    if parts[1:] and not all(map(_BETWEEN_SPANS.fullmatch, parts[::3])):
        raise InvalidInputError(_UNCLEAR)
    return [code[1:-1] if code[0] == code[-1] == " " else code for code in parts[2::3]]


def _bare(item: str) -> str:
    if "`" in item:
        raise InvalidInputError(_UNCLEAR)
    return unescape(quoted[1] if (quoted := _QUOTED.fullmatch(item)) else item)
