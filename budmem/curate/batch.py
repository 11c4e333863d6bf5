"""Learnings given one a line, as `flush` takes them."""

import re
from collections.abc import Iterable

from budmem.curate.drafts import Draft, given
from budmem.entry import CATEGORIES

_BULLET = re.compile(r"(?:[-+*•]|\d{1,3}[.)])\s+")
_LABEL = re.compile(rf"(?i)\[\s*({'|'.join(CATEGORIES)}|[a-z-]{{3,30}}(?=/[\w ,-]+\]))\s*(?:/([^\[\]]*))?\](?!\():?\s*")


def read_drafts(lines: Iterable[str]) -> list[Draft]:
    """Each line may start with a list marker, then `[category]` or `[category/service]`."""
    return [_draft(line.strip()) for line in lines if line.strip()]


def _draft(line: str) -> Draft:
    line = line[bullet.end() :] if (bullet := _BULLET.match(line)) else line
    label = _LABEL.match(line)
    if not label:
        return Draft(line)
    return Draft(line[label.end() :], given(category=label[1], services=(label[2] or "").strip() or None))
