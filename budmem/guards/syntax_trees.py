"""Parse with tree-sitter, within a time limit."""

import time
from collections.abc import Sequence

from tree_sitter import Node, Parser

from budmem.guards.steps import UnreadableError

_MOST_SECONDS, _CHUNK = 1.0, 8192


def tree_of(parser: Parser, source: bytes) -> Node:
    """Return the root of a script's tree.

    On a few scripts the parser's time grows with the square of the length, so a long script gets a
    timed try first.
    """
    end = time.process_time() + _MOST_SECONDS
    if len(source) > _CHUNK:
        parser.parse(
            lambda start, _: source[start : start + _CHUNK] if time.process_time() < end else b""
        )
        if time.process_time() >= end:
            raise UnreadableError
    return parser.parse(source).root_node


def joined(spans: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join the spans that touch, because the parsers cut some words, such as `$a/$b.c`, in two."""
    words: list[tuple[int, int]] = []
    for start, end in spans:
        if words and words[-1][1] >= start:
            start = words.pop()[0]
        words.append((start, end))
    return words
