"""An entry's fields: their names, and their values as text."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from budmem.entry import (
    DEFAULT_IMPORTANCE,
    FIELDS,
    GUARD_FIELDS,
    ID_PATTERN,
    Entry,
    Shape,
    code_span,
    spell_category,
)
from budmem.errors import InvalidInputError
from budmem.markdown.inline import (
    escape,
    join_items,
    join_phrases,
    split_items,
    split_phrases,
    unescape,
)
from budmem.markdown.patterns import split_patterns, split_regexes
from budmem.text.dates import parse_day

# These labels have made a line a field in every release. Never add to them: stored text may open
# with any other label, so log_entries.py takes other labels for fields only in a field's place.
BASIC_FIELDS = frozenset(
    {"category", "services", "tags", "importance", "confidence", "links", "source"}
    | {"kind", "scope", "supersedes", "stale", "date", "id"}
)

_NAMES = {
    label.lower(): name for name, field in FIELDS.items() for label in (field.label, *field.aliases)
}
_FIELD = re.compile(
    r"\s*(?:[-+*]\s+)?(\*\*|__|\*|_|)([^\W\d_][\w -]{0,30}?)\s?(?:\1\s?[:：]|[:：]\1)(.*)"
)
_MISSPELT_WATCH = re.compile(r"(?:watch|require) (?:file|path|edit|command|text|pattern|test)s?")
_NEXT_FIELD = re.compile(rf"(?i) \*\*(?:{'|'.join(_NAMES)})(?:\*\*:|:\*\*) ")


def split_field(line: str) -> tuple[str | None, str] | None:
    """Return the attribute (None if unknown) and raw value of a line that looks like a field."""
    found = _FIELD.match(line)
    return (name_of(found[2]), found[3].strip()) if found else None


def name_of(label: str) -> str | None:
    return _NAMES.get(label.strip().lower().replace("-", " ").replace("forbidden", "forbid"))


def looks_like_guard(line: str) -> bool:
    """Whether a line with an unknown label was meant as a guard. "**Watch out**:" is prose."""
    found = _FIELD.match(line)
    if not found or not found[1]:
        return False
    label, value = found[2].lower(), found[3].strip()
    return label.startswith("forbid ") or bool(
        _MISSPELT_WATCH.fullmatch(label) and value.startswith("`")
    )


def read_value(name: str, text: str) -> Any:
    """A field's value. Raises InvalidInputError if the text cannot be one."""
    if _NEXT_FIELD.search(text, text.rfind("`") + 1):
        raise InvalidInputError("Each field needs a line of its own.")
    try:
        return _READERS.get(FIELDS[name].shape, unescape)(text)
    except InvalidInputError:
        # Without its scope a guard would hold everywhere. As one glob, the line holds nowhere.
        if name in ("forbid_in", "watch_in"):
            return (text,)
        raise


def spell_value(entry: Entry, name: str) -> str:
    """A field's value as it is written, or nothing if it is not set."""
    value = getattr(entry, name)
    if value is None or (name == "importance" and value == DEFAULT_IMPORTANCE):
        return ""
    if FIELDS[name].shape == "cues":
        return join_phrases(value)
    if name in GUARD_FIELDS:
        return ", ".join(map(code_span, value))
    return join_items(value) if isinstance(value, tuple) else escape(str(value))


def _importance(text: str) -> int:
    if not (found := re.fullmatch(r"([1-5])(?:\.0|\s?/\s?5)?", text)):
        raise InvalidInputError("Importance must be 1 to 5.")
    return int(found[1])


def _confidence(text: str) -> float:
    found = re.fullmatch(r"(\d{0,3}[.,]?\d+(?:e-\d+)?)\s?(%?)", text[:40])
    value = float(found[1].replace(",", ".")) / (100 if found[2] else 1) if found else -1
    if not 0 <= value <= 1:
        raise InvalidInputError("Confidence must be 0 to 1.")
    return value


def _id(text: str) -> str:
    if not re.fullmatch(ID_PATTERN, spelled := text.strip("`").lower()):
        raise InvalidInputError("An Id has only letters, digits and hyphens.")
    return spelled


def _day(text: str) -> str:
    if not re.search(r"\d{4}|\d/\d", text):  # "yesterday" in a file would move with the calendar
        raise InvalidInputError("This is not a date. Write it as YYYY-MM-DD.")
    return parse_day(text).isoformat()


_READERS: Mapping[Shape, Callable[[str], Any]] = {
    "category": lambda text: spell_category(unescape(text).strip("`\"'")),
    "names": split_items,
    "paths": split_items,
    "ids": lambda text: split_items(text.lower()),
    "cues": split_phrases,
    "patterns": split_patterns,
    "regexes": split_regexes,
    "importance": _importance,
    "confidence": _confidence,
    "day": _day,
    "id": _id,
}
