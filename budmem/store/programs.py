"""Find a program without letting the working folder, which may be a stranger's clone, supply it."""

import os
import shutil

from budmem.store import disk


def find(name: str) -> str | None:
    """As `shutil.which`. On Windows that looks in the working folder first, and Python 3.11 cannot be told not to."""
    if not disk.WINDOWS or os.path.dirname(name):
        return shutil.which(name)
    endings = [""] if os.path.splitext(name)[1] else os.environ.get("PATHEXT", ".EXE").split(";")
    folders = filter(os.path.isabs, os.get_exec_path())
    return next(filter(os.path.isfile, (os.path.join(each, name + end) for each in folders for end in endings)), None)
