"""YAML front matter, told apart from text that merely stands between two rules."""

import re
from collections.abc import Sequence
from typing import Any

_MAX_LINES = 200
_MAX_CHARACTERS = 20_000
_SCOPE = re.compile(r"(?m)^(?:globs|paths|applyTo|alwaysApply):")
_KEY = re.compile(r"[a-z][\w-]*|(?i:name|description|title|date|tags)")


def read_front_matter(lines: Sequence[str]) -> tuple[dict[str, str], int]:
    """Return the front matter's plain values and its number of lines, or `({}, 0)`."""
    if len(lines) < 3 or lines[0] != "---" or "---" not in lines[1:_MAX_LINES]:
        return {}, 0
    end = lines.index("---", 1)
    source = "\n".join(lines[1:end])
    if _SCOPE.search(source):
        table = _load(source) or _line_by_line(lines[1:end])
    else:
        table = _load(source) if lines[1] else None
    if not isinstance(table, dict) or not any(map(_KEY.fullmatch, table)):
        return {}, 0
    return {key.lower(): text for key, value in table.items() if (text := _as_text(value))}, end + 1


def _load(source: str) -> Any:
    import yaml
    from frontmatter.default_handlers import YAMLHandler

    if len(source) > _MAX_CHARACTERS:
        return None
    try:
        # BaseLoader keeps every value as text: 10:30 is not 630.
        return YAMLHandler().load(source, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return None


def _line_by_line(lines: Sequence[str]) -> dict[str, list[str]]:
    """Read front matter as Cursor writes it: `globs: *.css` is not valid YAML."""
    table: dict[str, list[str]] = {}
    values: list[str] = []
    for commented in lines:
        line = commented.partition(" # ")[0]
        key, colon, value = line.partition(":")
        if colon and _KEY.fullmatch(key):
            values = table[key] = [value]
        elif not line.lstrip().startswith("#"):
            values.append(line.lstrip().removeprefix("- "))
    return {key: list(filter(str.strip, values)) for key, values in table.items()}


def _as_text(value: object) -> str:
    values = value if isinstance(value, list) else [value]
    return ", ".join(" ".join(item.split()) for item in values if isinstance(item, str))
