"""Read the text of a project's own files, which may be binary or huge."""

import os

MAX_BYTES = 2 * 1024 * 1024


def read(file: os.PathLike[str]) -> str | None:
    """Return a file's text with LF line ends, or None if it is binary, too large or unreadable.

    Anything but a regular file is empty. To open a named pipe would block.
    """
    if not os.path.isfile(file):
        return ""
    try:
        with open(file, "rb") as stream:
            return text_of(stream.read(MAX_BYTES + 1))
    except OSError:
        return None


def text_of(data: bytes | None) -> str | None:
    """Return the text of a file's bytes with LF line ends, or None if it is binary or too large."""
    if data is None or len(data) > MAX_BYTES or is_binary(data):
        return None
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def is_binary(data: bytes) -> bool:
    """Tell binary from text as git does: by a NUL near the start."""
    return b"\0" in data[:8000]
