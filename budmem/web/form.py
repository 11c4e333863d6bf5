"""Between an entry and the texts of its form."""

from collections.abc import Iterable, Mapping
from typing import Any

from budmem.entry import FIELDS, LISTS, Entry, derived_id, heading_of
from budmem.errors import BudmemError

NAMES = ("text", "title", *(name for name, field in FIELDS.items() if field.flag))

Typed = dict[str, str]


def typed_in(values: Mapping[str, str]) -> Typed:
    return {name: values.get(name, "") for name in NAMES}


def of_fields(fields: Mapping[str, Any]) -> Typed:
    return {name: _text(name, fields.get(name) or "") for name in NAMES}


def _text(name: str, value: object) -> str:
    """Names stand between commas. Any other list has an item on each line, so that an item may hold a comma."""
    if isinstance(value, tuple | list):
        return (", " if FIELDS[name].shape == "names" else "\n").join(value)
    return str(value)


def of_entry(entry: Entry) -> Typed:
    """A title that is only the text's first words is left empty, so that it follows the text."""
    return of_fields(vars(entry) | {"title": heading_of(entry)})


def to_fields(typed: Typed, names: Iterable[str]) -> dict[str, Any]:
    return {name: _value(name, typed[name]) for name in names}


def _value(name: str, text: str) -> Any:
    shape = FIELDS[name].shape if name in FIELDS else None
    if shape in LISTS:
        return tuple(line for line in text.split("\n") if line.strip())
    if shape == "importance":
        return int(text) if text in tuple("12345") else text
    return None if shape and not text.strip() else text


def digests(typed: Typed) -> str:
    """A form carries these, so that it can tell what its user changed from what somebody else did."""
    return " ".join(derived_id(typed[name]) for name in NAMES)


def changed(typed: Typed, seen: str) -> list[str]:
    pairs = zip(NAMES, digests(typed).split(), [*seen.split(), *[""] * len(NAMES)], strict=False)
    return [name for name, now, then in pairs if now != then]


def seal(*entries: Entry) -> str:
    """Stands for what some entries said when they were shown."""
    return derived_id(*(digests(of_entry(entry)) for entry in entries))


def errors_of(error: BudmemError | OSError) -> dict[str, str]:
    """By field. What is no one field's fault has the empty name."""
    name = getattr(error, "field", None)
    return {name if name in NAMES else "": str(error)}
