"""The outline of a shell script, which is the same whatever the dialect."""

from collections.abc import Sequence
from typing import NamedTuple

Words = tuple[str, ...]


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


class Block(NamedTuple):
    items: "Items"
    keeps_folder: bool = False  # a `cd` within the block ends with the block
    hides_status: bool = False  # the block can succeed although its last command fails


class Choice(NamedTuple):
    """An `if`. With no condition, something that may or may not run, such as the body of a loop."""

    condition: "Items"
    then: "Items"
    otherwise: "Items" = ()


# Steps, with `;`, `&`, `&&`, `||` or `|` between them. Parsers leave precedence to `shell`.
Items = Sequence[Simple | Block | Choice | str]
