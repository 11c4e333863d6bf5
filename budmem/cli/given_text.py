"""Read a text that the user gives in a file or on standard input, within a limit."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from budmem.entry import MAX_TEXT_BYTES
from budmem.errors import InvalidInputError

_MEGABYTE = 1024 * 1024
# An entry's own limit of 100 KB applies only once its line ends and outer space are tidied.
_MAX_ENTRY = 2 * MAX_TEXT_BYTES + 1024


def read_value(value: str, limit: int = _MAX_ENTRY, name: str = "100 KB") -> str:
    """Return the value of an option or argument, or all of standard input if the value is `-`.

    `name` words a limit of under a megabyte, for the error.
    """
    if value != "-":
        return value
    name = f"{limit // _MEGABYTE} MB" if limit >= _MEGABYTE else name
    text = _read(sys.stdin.buffer, "The input", limit, name)
    if sys.stdout.isatty() and not sys.stdin.isatty():
        with suppress(OSError):  # the pipe is used up, so take answers from the terminal
            sys.stdin = open("CONIN$" if os.name == "nt" else "/dev/tty", encoding="utf-8")  # noqa: SIM115
    return text


def read_file(file: Path) -> str:
    """Read an entry's text from a file, or from standard input if the file's name is `-`."""
    if str(file) == "-":
        return read_value("-")
    with file.open("rb") as stream:
        return _read(stream, str(file), _MAX_ENTRY, "100 KB")


def _read(stream: BinaryIO, source: str, limit: int, limit_name: str) -> str:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise InvalidInputError(f"{source} is longer than the limit of {limit_name}.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
