"""A whole list that is given where one item was expected, as agents and people do."""

import ast
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from budmem.entry import LISTS, Shape
from budmem.markdown.inline import split_items


def unbracketed(given: str | Iterable[Any], shape: Shape) -> Any:
    """Expand each `["a", "b"]` into its items.

    `[a, b]` is expanded only among names and ids: in a glob or a pattern, brackets mean a set.
    """
    if shape not in LISTS or shape == "regexes":
        return given
    return [
        item
        for each in ([given] if isinstance(given, str) else given)
        for item in _given_items(each, shape)
    ]


def _given_items(given: Any, shape: Shape) -> Iterable[Any]:
    text = given.strip() if isinstance(given, str) else ""
    if not (text.startswith("[") and text.endswith("]")):
        return [given]
    for read in (json.loads, ast.literal_eval):  # the second takes single quotes
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            items = read(text)
            if all(isinstance(item, str) for item in items):
                return list(items)
    return split_items(text) if shape in ("names", "ids") else [given]
