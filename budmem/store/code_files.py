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
            data = stream.read(MAX_BYTES + 1)
    except OSError:
        return None
    if len(data) > MAX_BYTES or b"\0" in data:
        return None
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
