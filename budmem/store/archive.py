"""Move old daily logs to the archive."""

import os
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from budmem.errors import StoreError
from budmem.store import disk, location, sparse_checkout
from budmem.store.git.privacy import private_paths
from budmem.store.location import ARCHIVE, LOGS
from budmem.store.store import Store

_LONGEST_NAME = 255  # bytes, on most file systems


@dataclass(frozen=True)
class Move:
    date: str
    source: str
    target: str


class Plan(NamedTuple):
    """The logs to move, and those that stay because git ignores only the source or the target."""

    moves: list[Move]
    would_be_committed: list[Move]
    would_be_ignored: list[Move]


def plan(store: Store, before: str) -> Plan:
    candidates = _candidates(store, before)
    private = private_paths(
        store, (path for move in candidates for path in (move.source, move.target))
    )
    result = Plan([], [], [])
    for move in candidates:
        if (move.source in private) == (move.target in private):
            result.moves.append(move)
        elif move.source in private:
            result.would_be_committed.append(move)
        else:
            result.would_be_ignored.append(move)
    return result


def _candidates(store: Store, before: str) -> list[Move]:
    """Return the logs dated before a day, each with a free name in the archive."""
    taken = {name.lower() for name in location.names_in(store.resolve(ARCHIVE))}
    moves = []
    for name in sorted(location.names_in(store.resolve(LOGS))):
        source = store.root / LOGS / name
        day = location.log_date(name)
        if not day or day >= before or not source.is_file() or source.is_symlink():
            continue
        free, number = name, 1
        while free.lower() in taken:
            number += 1
            free = f"{name[:-3]}~{number}{name[-3:]}"
            if len(os.fsencode(free)) > _LONGEST_NAME:
                free = f"{day}~{number}.md"
        taken.add(free.lower())
        moves.append(Move(day, f"{LOGS}/{name}", f"{ARCHIVE}/{free}"))
    return sorted(moves, key=lambda move: move.date)


def move_all(store: Store, moves: list[Move]) -> None:
    """Rename whole files, so that git can follow them. Hold one lock for this and `plan`."""
    for move in moves:
        sparse_checkout.refuse_if_hidden(store.resolve(move.target))
    for move in moves:
        target = store.resolve(move.target)
        try:
            target.parent.mkdir(exist_ok=True)
            disk.patiently(partial(os.rename, store.resolve(move.source), target))
        except OSError as error:
            raise StoreError(
                f"{move.source} cannot be moved to {move.target}: {error.strerror}."
            ) from None
    for folder in (ARCHIVE, LOGS):
        disk.sync_folder(store.resolve(folder))
