"""The committed list of the rule files that are shared with clients that do not load them."""

import os
import posixpath
import re
from collections.abc import Iterable
from urllib.parse import unquote

from budmem.errors import StoreError
from budmem.store import hashlist
from budmem.store.store import Store

PATH = hashlist.SHARED_RULES


def read(store: Store) -> list[str]:
    """Return the shared files' paths from the git root, or [] if the list cannot be read."""
    try:
        return paths_in(store.read(PATH)) if os.path.lexists(store.root / PATH) else []
    except StoreError:
        return []


def paths_in(text: str) -> list[str]:
    """Return the paths in a list's text, except paths that lead out of the repository."""
    paths = (
        posixpath.normpath(unquote(item).replace("\\", "/")) for item in hashlist.items_of(text)
    )
    return [
        path
        for path in paths
        if not path.startswith(("/", "../")) and ":" not in path and "\0" not in path
    ]


def add(store: Store, paths: Iterable[str]) -> None:
    hashlist.add(store, PATH, map(_as_line, paths))


def remove(store: Store, paths: Iterable[str]) -> None:
    hashlist.remove(store, PATH, map(_as_line, paths))


def _as_line(path: str) -> str:
    """Percent-encode the characters that would start a comment or end the line."""
    return re.sub(r"[%#\r\n]", lambda found: f"%{ord(found[0]):02X}", path)
