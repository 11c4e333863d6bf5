"""Join merged pieces into a file, spaced as the sides had them and so that none runs into the next."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from budmem.markdown.merge.pieces import Piece
from budmem.markdown.merge.threeway import choose

_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")


class Version(NamedTuple):
    """One version of a file. Its pieces are looked up by the piece that stands for them in all versions."""

    pieces: Mapping[Piece, Piece]  # in order
    before: Mapping[Piece, Piece | None]

    @classmethod
    def of(cls, pieces: Sequence[Piece], same: Mapping[Piece, Piece]) -> "Version":
        keys = [same[piece] for piece in pieces]
        return cls(dict(zip(keys, pieces, strict=True)), dict(zip(keys, [None, *keys], strict=False)))


class Layout(NamedTuple):
    lines: list[str]
    extents: list[tuple[int, int]]  # where each entry should be found when the lines are read


def lay_out(merged: Mapping[Piece, Piece], versions: Sequence[Version], newline: str) -> Layout:
    lines: list[str] = []
    extents = []
    gap = _gap(None, next(iter(merged)), versions, newline)
    for key, following in pairwise(merged):
        piece = merged[key]
        lines += [*gap, *piece.lines]
        start = len(lines) - len(piece.lines)
        if not any(side.before.get(following) is key and side.pieces[key].bare == piece.bare for side in versions):
            lines += [line + newline for line in _closing(piece, merged[following])]
        extents += [(start, len(lines))] if piece.span else []
        gap = _gap(key, following, versions, newline)
    return Layout([*lines, *gap], extents)


def _closing(piece: Piece, following: Piece) -> list[str]:
    """What must end a piece that has a new neighbour."""
    if following.kind == "end":
        return []
    lines = [piece.closer] if piece.closer else []
    if piece.kind == "headed" and not _RULE.fullmatch(piece.bare[-1]) and not 0 < following.level <= piece.level:
        lines += ["", "---"]
    return lines


def _gap(before: Piece | None, key: Piece, versions: Sequence[Version], newline: str) -> tuple[str, ...]:
    """The blank lines between two pieces."""
    base, ours, theirs = (
        side.pieces[key].gap if key in side.pieces and side.before[key] is before else None for side in versions
    )
    if ours is not None and theirs is not None:
        return max(ours, theirs, key=len) if base is None else choose(base, ours, theirs)
    if (gap := theirs if ours is None else ours) is not None:
        return gap
    if before is None or key.kind == "end":
        return ()
    if before.kind == key.kind and key.kind in ("item", "row"):
        spaced = any(_is_spaced(side, each) for side in versions[1:] for each in (before, key))
        return (newline,) * (spaced and key.kind == "item")
    return () if (before.kind, key.kind) == ("text", "row") and "|" in before.bare[-1] else (newline,)


def _is_spaced(side: Version, key: Piece) -> bool:
    before = side.before.get(key)
    return bool(before and before.kind == key.kind and side.pieces[key].gap)
