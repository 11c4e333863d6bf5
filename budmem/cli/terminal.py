"""Read from the user: piped text, and answers if there is a terminal to ask at."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

import click

from budmem.cli import output
from budmem.cli.options import UNDECIDED
from budmem.entry import MAX_TEXT_BYTES
from budmem.errors import InvalidInputError

# A text's own limit applies once its line ends and outer space are tidied.
_MAX_GIVEN = 2 * MAX_TEXT_BYTES + 1024


def can_ask() -> bool:
    wants_json = click.get_current_context().params.get("as_json")
    return sys.stdin.isatty() and sys.stdout.isatty() and not wants_json


def read_text(file: BinaryIO, name: str, limit: int, limit_name: str) -> str:
    data = file.read(limit + 1)
    if len(data) > limit:
        raise InvalidInputError(f"{name} is longer than the limit of {limit_name}.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


def read_file(file: Path) -> str:
    """Read an entry's text from a file, or from standard input if its name is `-`."""
    if str(file) == "-":
        return read_value("-")
    with file.open("rb") as stream:
        return read_text(stream, str(file), _MAX_GIVEN, "100 KB")


def read_stdin(limit: int, limit_name: str) -> str:
    """Read all of standard input, and then reopen the terminal so that questions can be asked."""
    text = read_text(sys.stdin.buffer, "The input", limit, limit_name)
    if sys.stdout.isatty() and not sys.stdin.isatty():
        with suppress(OSError):
            sys.stdin = open("CONIN$" if os.name == "nt" else "/dev/tty", encoding="utf-8")  # noqa: SIM115
    return text


def read_value(value: str, limit: int = _MAX_GIVEN, name: str = "") -> str:
    """Return an option's value, or standard input if the value is `-`.

    `name` words the limit for an error, unless it is a whole number of megabytes.
    """
    if value != "-":
        return value
    return read_stdin(limit, name or (f"{limit >> 20} MB" if limit >> 20 else "100 KB"))


def undecided(message: str) -> NoReturn:
    output.notice(message)
    raise click.exceptions.Exit(UNDECIDED)


def choose(question: str, answers: Sequence[str], default: str) -> str:
    """Ask for one of `answers`, which may be typed whole or by its first letters."""

    def match(typed: str) -> str:
        matching = [answer for answer in answers if answer.startswith(typed.strip().lower())]
        if len(matching) != 1:
            raise click.UsageError(f"Answer {', '.join(matching or answers)}.")
        return matching[0]

    return str(
        click.prompt(f"{question} ({', '.join(answers)})", default=default, value_proc=match)
    )
