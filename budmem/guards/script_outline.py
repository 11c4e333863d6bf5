"""The steps that a shell script of any dialect is parsed into, and helpers for the parsers."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

Words = tuple[str, ...]


_MOST_SECONDS, _CHUNK = 1.0, 8192


class UnreadableError(Exception):
    """Raised if a script cannot be parsed reliably, is too large, or takes too long to parse."""


class Redirection(NamedTuple):
    target: str
    appends: bool
    is_output: bool  # true if standard output is redirected, false if only another stream is


class Simple(NamedTuple):
    """A single command, with its arguments and redirections.

    If `words` is empty, the step just outputs `stdin`, like a string at the start of a PowerShell
    pipeline.
    """

    words: Words = ()
    redirections: Sequence[Redirection] = ()  # output redirections only; `<` is left out
    stdin: str | None = None
    substitutions: "Items" = ()  # the commands that run to expand its arguments, as in `$(...)`


class Group(NamedTuple):
    items: "Items"
    keeps_folder: bool = False  # true for a subshell: a `cd` inside it has no effect after it
    hides_status: bool = False  # the block can succeed although its last command fails


class Conditional(NamedTuple):
    """An `if` statement.

    An empty `condition` represents any code that may or may not run, such as the body of a loop.
    """

    condition: "Items"
    then: "Items"
    otherwise: "Items" = ()


# A flat list of steps and the operators between them: `;`, `&`, `&&`, `||` or `|`. Operator
# precedence is applied later, in shell_walker.py.
Items = Sequence[Simple | Group | Conditional | str]


def tree_of(parser: "Parser", source: bytes) -> "Node":
    """Parse a script, and return the root of its syntax tree.

    The parser takes quadratic time on some scripts. So a long script is first parsed under a time
    limit, and UnreadableError is raised if the time runs out.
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
    """Merge adjacent (start, end) ranges, since the parsers split words like `$a/$b.c` in two."""
    words: list[tuple[int, int]] = []
    for start, end in spans:
        if words and words[-1][1] >= start:
            start = words.pop()[0]
        words.append((start, end))
    return words
