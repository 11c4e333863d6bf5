"""Committed lists of hashes and ids, one a line, which git merges by union."""

from collections.abc import Container, Iterable

from budmem.store.local import undo_log
from budmem.store.store import Store
from budmem.text.lines import BOM, lf_or_crlf, split_lines, tidy, with_lines

ALLOWLIST = "memory/.allowlist"
DISMISSED = "memory/.dismissed"
FORGOTTEN = "memory/.forgotten"
ALL = (FORGOTTEN, ALLOWLIST, DISMISSED)


def read(store: Store, path: str) -> set[str]:
    return values(store.read(path))


def add(store: Store, path: str, items: Iterable[str]) -> bool:
    wanted = list(items)
    return undo_log.rewrite(store, path, lambda text: with_items(text, wanted))


def remove(store: Store, path: str, items: Iterable[str]) -> bool:
    gone = set(items)
    return undo_log.rewrite(store, path, lambda text: without_items(text, gone))


def with_items(text: str, items: Iterable[str]) -> str:
    present = values(text)
    return with_lines(text, [item for item in dict.fromkeys(items) if item not in present], lf_or_crlf(text))


def without_items(text: str, items: Container[str]) -> str:
    return "".join(line for line in split_lines(text) if _value(line) not in items)


def values(text: str) -> set[str]:
    return set(filter(None, map(_value, split_lines(text))))


def _value(line: str) -> str:
    return tidy(line).removeprefix(BOM).partition("#")[0].strip().lower()
