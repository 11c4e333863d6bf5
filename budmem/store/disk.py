"""Read and replace files safely on any system: a crash leaves the old bytes or the new ones."""

import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

# The temporary file for atomic writes. A fixed name is safe, since only the process that holds the
# store's lock writes.
TEMPORARY = ".budmem-tmp"
WINDOWS = os.name == "nt"
_PAUSES = (0.01, 0.03, 0.1, 0.3)  # seconds

_Result = TypeVar("_Result")


# A project file larger than this is assumed to be data or generated code, and is not read.
MAX_CODE_BYTES = 2 * 1024 * 1024


def patiently(step: Callable[[], _Result]) -> _Result:
    """Run a file operation, and on Windows retry it after a PermissionError.

    Windows raises that error while another program has the file open.
    """
    if WINDOWS:
        for pause in _PAUSES:
            with suppress(PermissionError):
                return step()
            time.sleep(pause)
    return step()


def find_program(name: str) -> str | None:
    """Find a program on PATH, and never in the working folder, which may be an untrusted clone.

    On Windows, `shutil.which` searches the working folder first, and Python 3.11 cannot turn that
    off. So PATH is searched by hand there.
    """
    # Imported here because it is slow to import, and every hook loads this module.
    import shutil

    if not WINDOWS or os.path.dirname(name):
        return shutil.which(name)
    endings = [""] if os.path.splitext(name)[1] else os.environ.get("PATHEXT", ".EXE").split(";")
    folders = filter(os.path.isabs, os.get_exec_path())
    candidates = (os.path.join(folder, name + end) for folder in folders for end in endings)
    return next(filter(os.path.isfile, candidates), None)


def stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def read_bytes(path: Path) -> bytes | None:
    try:
        return patiently(path.read_bytes)
    except FileNotFoundError:
        return None


def replace(path: Path, old: bytes | None, new: bytes) -> bool:
    """Atomically write `new` to a file if it still holds `old`, and return whether it was written.

    `old` is None if the file is expected not to exist.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(TEMPORARY)
    temporary.unlink(missing_ok=True)
    try:
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                _copy_permissions(path, temporary)
            file.write(new)
            file.flush()
            os.fsync(file.fileno())
        if not patiently(lambda: _swap(temporary, path, old)):
            return False
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)
    return True


def _swap(temporary: Path, path: Path, old: bytes | None) -> bool:
    if read_bytes(path) != old:
        return False
    os.replace(temporary, path)
    return True


def _copy_permissions(source: Path, target: Path) -> None:
    status = source.stat()
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(target, status.st_uid, status.st_gid)
    target.chmod(stat.S_IMODE(status.st_mode))


def sync_folder(folder: Path) -> None:
    # Ignore errors: Windows cannot open a folder, and some network file systems cannot sync one.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_code(file: os.PathLike[str]) -> str | None:
    """Return a file's text with LF line ends, or None if it is binary, too large or unreadable.

    Return "" for anything that is not a regular file, without opening it, since opening a named
    pipe would block.
    """
    if not os.path.isfile(file):
        return ""
    try:
        with open(file, "rb") as stream:
            return code_text(stream.read(MAX_CODE_BYTES + 1))
    except OSError:
        return None


def code_text(data: bytes | None) -> str | None:
    """Return the text of a file's bytes with LF line ends, or None if it is binary or too large."""
    if data is None or len(data) > MAX_CODE_BYTES or is_binary(data):
        return None
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def is_binary(data: bytes) -> bool:
    """Tell binary from text as git does: by a NUL near the start."""
    return b"\0" in data[:8000]
