"""The outline of a shell script, which is the same for every dialect, and what parsers share."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

Words = tuple[str, ...]


_MOST_SECONDS, _CHUNK = 1.0, 8192


class UnreadableError(Exception):
    """A script that the parser does not read as a shell would."""


class Redirection(NamedTuple):
    target: str
    appends: bool
    is_output: bool  # the target takes standard output, and not only errors


class Simple(NamedTuple):
    """One command. With no words, it passes on `stdin`, as a string in a PowerShell pipe does."""

    words: Words = ()
    redirections: Sequence[Redirection] = ()  # only the redirections that write
    stdin: str | None = None
    substitutions: "Items" = ()  # what runs to make its words


class Group(NamedTuple):
    items: "Items"
    keeps_folder: bool = False  # a `cd` within the block ends with the block
    hides_status: bool = False  # the block can succeed although its last command fails


class Conditional(NamedTuple):
    """An `if`. With no condition, something that may or may not run, such as the body of a loop."""

    condition: "Items"
    then: "Items"
    otherwise: "Items" = ()


# Steps, with `;`, `&`, `&&`, `||` or `|` between them. Parsers leave precedence to `shell`.
Items = Sequence[Simple | Group | Conditional | str]


def tree_of(parser: "Parser", source: bytes) -> "Node":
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
