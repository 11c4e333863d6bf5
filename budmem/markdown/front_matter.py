"""YAML front matter, told apart from text that merely stands between two rules."""

import re
from collections.abc import Sequence
from typing import Any

_MAX_LINES = 200
_MAX_CHARACTERS = 20_000
_KEY = re.compile(r"[a-z][\w-]*|(?i:name|description|title|date|tags)")


def read_front_matter(lines: Sequence[str]) -> tuple[dict[str, str], int]:
    """The front matter's plain values, and the number of lines that it takes; nothing if there is none."""
    if len(lines) < 3 or lines[0] != "---" or not lines[1] or "---" not in lines[1:_MAX_LINES]:
        return {}, 0
    end = lines.index("---", 1)
    table = _load("\n".join(lines[1:end]))
    if not isinstance(table, dict) or not any(map(_KEY.fullmatch, table)):
        return {}, 0
    return {key.lower(): text for key, value in table.items() if (text := _as_text(value))}, end + 1


def _load(source: str) -> Any:
    import yaml
    from frontmatter.default_handlers import YAMLHandler

    if len(source) > _MAX_CHARACTERS:
        return None
    try:
        return YAMLHandler().load(source, Loader=yaml.BaseLoader)  # every value stays text: 10:30 is not 630
    except (yaml.YAMLError, RecursionError):
        return None


def _as_text(value: object) -> str:
    values = value if isinstance(value, list) else [value]
    return ", ".join(" ".join(item.split()) for item in values if isinstance(item, str))
