"""Read a posted form, and convert between an entry's fields and the texts in its form."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from budmem.entry import FIELDS, LISTS, Entry, code_span, derived_id, heading_of
from budmem.errors import BudmemError, InvalidInputError, blaming
from budmem.markdown.fields import read_value, unbracketed

NAMES = ("text", "title", *(name for name, field in FIELDS.items() if field.flag))

Typed = dict[str, str]

# The types of field whose lines in the web form are parsed like a field's value in an entry's
# markdown. So one line may hold several items, and an item may be in backticks.
_READ_AS_IN_A_FILE = ("paths", "patterns", "regexes")


MAX_FORM_BYTES = 1024 * 1024  # enough for the largest entry with every byte percent-encoded

_TOO_LARGE = (
    "The form is larger than the limit of 1 MB, and an entry holds 100 KB. "
    "Go back, and shorten the text."
)
_MOST_FIELDS = 100


def typed_in(values: Mapping[str, str]) -> Typed:
    return {name: values.get(name, "") for name in NAMES}


def of_fields(fields: Mapping[str, Any]) -> Typed:
    return {name: _text(name, fields.get(name) or "") for name in NAMES}


def _text(name: str, value: object) -> str:
    """Format a field for the form: names joined by commas, other lists with one item per line."""
    if not isinstance(value, tuple | list):
        return str(value)
    if FIELDS[name].shape == "names":
        return ", ".join(value)
    return "\n".join(_line(name, item) for item in value)


def _line(name: str, item: str) -> str:
    """Format a list item for the form, in backticks only if it would be misparsed without them."""
    with suppress(InvalidInputError):
        if _items(name, item) == (item,):
            return item
    return code_span(item)


def _items(name: str, line: str) -> tuple[str, ...]:
    shape = FIELDS[name].shape
    if shape not in _READ_AS_IN_A_FILE:
        return (line,)
    if shape == "paths":  # in a path, a backslash is Windows' separator and not an escape
        line = line.replace("\\", "/")
    listed = unbracketed([line], shape)
    if listed != [line]:
        return tuple(listed)
    with blaming(name):
        return tuple(read_value(name, line))


def of_entry(entry: Entry) -> Typed:
    """Return the text of each form field for an entry.

    If the entry's title only repeats the start of its text, the title field is left empty. Then the
    title is updated automatically when the user edits the text.
    """
    return of_fields(vars(entry) | {"title": heading_of(entry)})


def to_fields(typed: Typed, names: Iterable[str]) -> dict[str, Any]:
    return {name: _value(name, typed[name]) for name in names}


def _value(name: str, text: str) -> Any:
    shape = FIELDS[name].shape if name in FIELDS else None
    if shape in LISTS:
        return tuple(
            item for line in text.split("\n") if line.strip() for item in _items(name, line)
        )
    if shape == "importance":
        return int(text) if text in tuple("12345") else text
    return None if shape and not text.strip() else text


def is_list(name: str) -> bool:
    return name in FIELDS and FIELDS[name].shape in LISTS


def united(name: str, first: str, second: str) -> str:
    """Join two texts of a list field into one text that has each item once."""
    separator = "," if FIELDS[name].shape == "names" else "\n"
    items = [*first.split(separator), *second.split(separator)]
    return separator.join(dict.fromkeys(item for item in items if item.strip()))


def digests(typed: Typed) -> str:
    """Return a hash of each field's text, joined by spaces.

    The edit form carries the hashes of the fields as they were first shown. On saving, they reveal
    which fields the user changed, and which fields somebody else changed in the meantime.
    """
    return " ".join(derived_id(typed[name]) for name in NAMES)


def changed(typed: Typed, seen: str) -> list[str]:
    """Return the names of the form fields whose text in `typed` differs from an earlier version.

    `seen` is what `digests` returned for that earlier version: one hash for each field.
    """
    before = dict(zip(NAMES, seen.split(), strict=False))
    return [name for name in NAMES if derived_id(typed[name]) != before.get(name)]


def seal(*entries: Entry) -> str:
    """Hash the entries as they are shown, so that a later request can tell if they have changed."""
    return derived_id(*(digests(of_entry(entry)) for entry in entries))


def errors_of(error: BudmemError | OSError) -> dict[str, str]:
    """Return {field name: error message}. The key is "" if the error is about no form field."""
    name = getattr(error, "field", None)
    return {name if name in NAMES else "": str(error)}


async def posted(request: Request) -> dict[str, str]:
    if request.method != "POST":
        return {}
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                raise HTTPException(413, _TOO_LARGE)
        pairs = parse_qsl(
            body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS
        )
    except (ValueError, ClientDisconnect):
        raise HTTPException(400, "The form cannot be read. Nothing was changed.") from None
    return {name: value.replace("\r\n", "\n") for name, value in pairs}
