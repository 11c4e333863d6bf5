"""What all search modes share: boosts that ignore the wording, and the order of hits."""

import math
import re
from collections.abc import Iterable

from budmem.entry import DEFAULT_IMPORTANCE, Entry, Hit
from budmem.filenames import is_curated
from budmem.recall.search.query import Query
from budmem.text.terms import words

# Boosts to a score. `_DATE` and `_LABEL` are fitted on LoCoMo. The other two only settle near ties.
_DATE = 0.17
_LABEL = 0.06
_IMPORTANCE_STEP = 0.01
_CURATED = 0.002

# A smaller store has fewer chance matches, so a threshold has a level for each of these sizes.
_SIZES = (1, 30, 150, 1000)
_LABELLED = re.compile(r"([^\W\d][\w .'-]{0,30}):\s")


def label(entry: Entry) -> str:
    """The name before the colon in "Name: text", or nothing."""
    found = _LABELLED.match(entry.wording)
    return found[1] if found else ""


def boosts(entry: Entry, query: Query) -> dict[str, float]:
    named = words(label(entry))
    return {
        "date": _DATE * query.period.closeness(entry.date) if query.period else 0.0,
        "label": _LABEL if named and all(word in query.terms for word in named) else 0.0,
        **merits(entry),
    }


def merits(entry: Entry) -> dict[str, float]:
    """The boosts that are the same for every query."""
    return {
        "importance": _IMPORTANCE_STEP * (entry.importance - DEFAULT_IMPORTANCE),
        "curated": _CURATED if is_curated(entry.path) else 0.0,
    }


def hit(entry: Entry, parts: dict[str, float]) -> Hit:
    """A hit whose score is the sum of its parts."""
    return Hit(
        entry,
        round(sum(parts.values()), 6),
        {name: value for name, value in parts.items() if value},
    )


def best_first(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=standing, reverse=True)


def standing(hit: Hit) -> tuple[object, ...]:
    """Among equal scores, current entries lead, then curated ones, then the newest."""
    entry = hit.entry
    return (
        hit.score,
        not entry.superseded,
        is_curated(entry.path),
        entry.date or "",
        entry.time or "",
        entry.path,
        -entry.line,
    )


def for_size(levels: tuple[float, ...], size: int) -> float:
    """Interpolate a threshold's levels for a store's size, on a logarithmic scale."""
    step = sum(size > each for each in _SIZES[1:-1])
    share = math.log(max(size, 1) / _SIZES[step]) / math.log(_SIZES[step + 1] / _SIZES[step])
    return levels[step] + min(1, share) * (levels[step + 1] - levels[step])
