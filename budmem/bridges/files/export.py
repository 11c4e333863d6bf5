"""Write an export to a file."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from budmem.errors import BudmemError
from budmem.store import sparse_checkout


@contextmanager
def opened(file: Path) -> Iterator[TextIO]:
    """A regular file is replaced in one step, so that a failure leaves the last export whole."""
    if file.exists() and not (file.is_file() and os.access(file, os.W_OK)):
        with file.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    real = Path(os.path.realpath(file))
    sparse_checkout.refuse_if_hidden(real)
    # Not the store's one temporary name: no lock keeps two writers apart in this folder.
    temporary = real.with_name(f".budmem-export-{os.urandom(4).hex()}")
    try:
        with temporary.open("x", encoding="utf-8", newline="") as stream:
            if real.exists():
                shutil.copymode(real, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, real)
    except OSError as error:
        raise BudmemError(f"{file} cannot be written: {error.strerror}. Nothing was changed.") from None
    finally:
        with suppress(OSError):
            temporary.unlink()
