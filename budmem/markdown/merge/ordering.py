"""Put merged pieces in order, the same whichever side is merged into which."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from budmem.markdown.merge.pieces import Piece

_OPENING = {"matter": 0, "file": 0, "title": 1}
_LOOSE, _HEADED = 2, 3  # under an entry that has a heading, a bullet would read as more of that entry
_UNTIMED = "~"  # after every time


def arrange(base: Sequence[Piece], ours: Sequence[Piece], theirs: Sequence[Piece]) -> list[Piece]:
    """The pieces of both sides, each once. One that only one side has follows what it follows there."""
    shared = set(ours) & set(theirs)
    runs: dict[Piece | None, tuple[list[Piece], list[Piece]]] = defaultdict(lambda: ([], []))
    for number, side in enumerate((ours, theirs)):
        last = None
        for piece in side:
            if piece in shared:
                last = piece
            else:
                runs[last][number].append(piece)
    result = _interleave(*runs[None])
    for piece in _shared_order(base, [[piece for piece in side if piece in shared] for side in (ours, theirs)]):
        result += [piece, *_interleave(*runs[piece])]
    return result


def _shared_order(base: Sequence[Piece], orders: list[list[Piece]]) -> list[Piece]:
    """The order of the side that moved something."""
    rank = {piece: number for number, piece in enumerate(base)}

    def is_unmoved(order: list[Piece]) -> bool:
        ranks = [rank[piece] for piece in order if piece in rank]
        return ranks == sorted(ranks)

    return min(orders, key=lambda order: (is_unmoved(order), [_name(piece) for piece in order]))


def _name(piece: Piece) -> tuple[str, ...]:
    return (piece.span.entry.id,) if piece.span else piece.names or piece.bare


def _interleave(ours: list[Piece], theirs: list[Piece]) -> list[Piece]:
    """Two runs that were put in the same place: entries of a log by time, and all else with each run kept whole."""
    if not ours or not theirs:
        return ours + theirs
    runs = [_groups(ours), _groups(theirs)]
    for run in runs:
        if all(_when(group)[-1] != _UNTIMED for group in run):
            run.sort(key=_when)
    merged = heapq.merge(*runs, key=lambda group: (_rank(group[0]), _when(group), [each.bare for each in group]))
    return [piece for group in merged for piece in group]


def _groups(run: list[Piece]) -> list[list[Piece]]:
    groups: list[list[Piece]] = []
    for piece in run:
        if groups and _rank(piece) == _LOOSE and _rank(groups[-1][0]) >= _LOOSE:
            groups[-1].append(piece)
        else:
            groups.append([piece])
    return groups


def _rank(piece: Piece) -> int:
    """Among headings the deeper comes first, so that each stays under its own parent."""
    if piece.kind == "heading":
        return -piece.level
    return _HEADED if piece.kind == "headed" else _OPENING.get(piece.kind, _LOOSE)


def _when(group: list[Piece]) -> tuple[str, str]:
    entry = group[0].span.entry if group[0].span else None
    return (entry and entry.date) or "", (entry and entry.time) or _UNTIMED
