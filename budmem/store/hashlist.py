"""A store's committed lists of hashes, ids or paths, one a line. Two versions merge by union."""

import os
import posixpath
import re
from collections.abc import Iterable
from urllib.parse import unquote

from budmem.errors import StoreError
from budmem.store.store import Store
from budmem.text.lines import (
    lf_or_crlf,
    split_lines,
    tidy,
    with_lines,
    without_bom,
)

ALLOWLIST = "memory/.allowlist"
DISMISSED = "memory/.dismissed"
FORGOTTEN = "memory/.forgotten"
SHARED_RULES = "memory/.shared-rules"
OF_HASHES = (FORGOTTEN, ALLOWLIST, DISMISSED)
ALL = (*OF_HASHES, SHARED_RULES)


def read(store: Store, path: str) -> set[str]:
    return values(store.read(path))


def dismissed_ids(store: Store) -> set[str]:
    """Return the ids of the findings (problems that budmem reported) that a user has dismissed.

    Each id is the second word of a line in `memory/.dismissed`.
    """
    return {word for line in read(store, DISMISSED) for word in line.split()[1:2]}


def add(store: Store, path: str, items: Iterable[str]) -> bool:
    # Imported here to keep hooks fast: they only read these lists, and never need `undo_log`.
    from budmem.store.local import undo_log

    wanted = list(items)
    return undo_log.rewrite(store, path, lambda text: with_items(text, wanted))


def remove(store: Store, path: str, items: Iterable[str]) -> bool:
    from budmem.store.local import undo_log

    gone = set(items)
    return undo_log.rewrite(store, path, lambda text: without_items(text, gone))


def with_items(text: str, items: Iterable[str]) -> str:
    present = values(text)
    new = [item for item in dict.fromkeys(items) if item.lower() not in present]
    return with_lines(text, new, lf_or_crlf(text))


def without_items(text: str, items: Iterable[str]) -> str:
    gone = {item.lower() for item in items}
    return "".join(line for line in split_lines(text) if _item(line).lower() not in gone)


def items_of(text: str) -> list[str]:
    """Return the items of a list file, without comments and in their original letter case."""
    return list(filter(None, map(_item, split_lines(text))))


def values(text: str) -> set[str]:
    return {item.lower() for item in items_of(text)}


def _item(line: str) -> str:
    return without_bom(tidy(line)).partition("#")[0].strip()


def shared_paths(store: Store) -> list[str]:
    """Return the paths in `memory/.shared-rules`, or [] if that file is missing or unreadable.

    They are rule files, such as CLAUDE.md, whose rules budmem also sends to the agents that do not
    load those files themselves.
    """
    try:
        return (
            shared_paths_in(store.read(SHARED_RULES))
            if os.path.lexists(store.root / SHARED_RULES)
            else []
        )
    except StoreError:
        return []


def shared_paths_in(text: str) -> list[str]:
    """Parse the text of `.shared-rules` into paths, dropping any that leave the repository."""
    paths = (posixpath.normpath(unquote(item).replace("\\", "/")) for item in items_of(text))
    return [
        path
        for path in paths
        if not path.startswith(("/", "../")) and ":" not in path and "\0" not in path
    ]


def share(store: Store, paths: Iterable[str]) -> None:
    add(store, SHARED_RULES, map(_as_line, paths))


def unshare(store: Store, paths: Iterable[str]) -> None:
    remove(store, SHARED_RULES, map(_as_line, paths))


def _as_line(path: str) -> str:
    """Percent-encode the characters that would start a comment or end the line."""
    return re.sub(r"[%#\r\n]", lambda found: f"%{ord(found[0]):02X}", path)
