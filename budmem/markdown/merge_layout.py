"""Join merged pieces into a file: in order, spaced as the sides had them, and properly closed."""

import heapq
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from budmem.markdown.merge_basics import choose
from budmem.markdown.merge_pieces import Piece

_OPENING = {"matter": 0, "file": 0, "title": 1}
# Sort ranks. Entries without a heading go before entries with one, because a bullet placed below an
# entry with a heading would be parsed as part of that entry.
_LOOSE, _HEADED = 2, 3
_UNTIMED = "~"  # the sort key for an entry without a time, which sorts after all real times
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *")


class FileVersion(NamedTuple):
    """One version of a file in a three-way merge: the base, ours or theirs.

    A piece is an entry, a heading or another run of lines. Each version has its own copy of a
    piece. One of the copies is chosen as the piece's key, and all three versions use that key.

    `pieces` maps a key to this version's copy. `before` maps a key to the key of the preceding
    piece. `section` maps a key to the key of the heading above the piece.
    """

    pieces: Mapping[Piece, Piece]  # in file order
    before: Mapping[Piece, Piece | None]
    section: Mapping[Piece, Piece | None]

    @classmethod
    def of(cls, pieces: Sequence[Piece], same: Mapping[Piece, Piece]) -> "FileVersion":
        keys = [same[piece] for piece in pieces]
        sections = {same[piece]: piece.section and same[piece.section] for piece in pieces}
        return cls(
            dict(zip(keys, pieces, strict=True)),
            dict(zip(keys, [None, *keys], strict=False)),
            sections,
        )


def in_order(
    homes: Mapping[Piece, Piece | None],
    merged: Mapping[Piece, Piece],
    versions: Sequence[FileVersion],
) -> list[Piece]:
    """Return the pieces of the merged file in order, each under the heading that `homes` gives it.

    The result is the same if ours and theirs are swapped.
    """
    bodies: dict[Piece | None, list[list[Piece]]] = defaultdict(lambda: [[], [], []])
    for number, version in enumerate(versions):
        for key in version.pieces:
            if key in homes and version.section[key] is homes[key]:
                bodies[homes[key]][number].append(key)
    headings = _arrange(
        *(
            [key for key in each.pieces if key.kind == "heading" and key in merged]
            for each in versions
        )
    )
    order = _arrange(*bodies[None])
    for heading in headings:
        order += [heading, *_arrange(*bodies[heading])]
    return [*order, *(key for key in merged if key.kind == "end")]


def _arrange(base: Sequence[Piece], ours: Sequence[Piece], theirs: Sequence[Piece]) -> list[Piece]:
    """Merge the two sides' lists of pieces into one order.

    A piece that only one side has stays after the shared piece that precedes it on that side.
    """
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
    for piece in _shared_order(
        base, [[piece for piece in side if piece in shared] for side in (ours, theirs)]
    ):
        result += [piece, *_interleave(*runs[piece])]
    return result


def _shared_order(base: Sequence[Piece], orders: list[list[Piece]]) -> list[Piece]:
    """Choose between the two sides' orderings of the same pieces.

    If only one side has reordered the pieces since `base`, that side wins.
    """
    rank = {piece: number for number, piece in enumerate(base)}

    def is_unmoved(order: list[Piece]) -> bool:
        ranks = [rank[piece] for piece in order if piece in rank]
        return ranks == sorted(ranks)

    return min(orders, key=lambda order: (is_unmoved(order), [_name(piece) for piece in order]))


def _name(piece: Piece) -> tuple[str, ...]:
    return (piece.span.entry.id,) if piece.span else piece.names or piece.bare


def _interleave(ours: list[Piece], theirs: list[Piece]) -> list[Piece]:
    """Put in one order the pieces, such as entries, that both sides inserted at the same place.

    Entries of a daily log are sorted by time. Other pieces, such as a run of bullets, stay together
    if one side inserted them next to each other.
    """
    if not ours or not theirs:
        return ours + theirs
    runs = [_groups(ours), _groups(theirs)]
    for run in runs:
        if all(_when(group)[-1] != _UNTIMED for group in run):
            run.sort(key=_when)
    merged = heapq.merge(
        *runs, key=lambda group: (_rank(group[0]), _when(group), [each.bare for each in group])
    )
    return [piece for group in merged for piece in group]


def _groups(run: list[Piece]) -> list[list[Piece]]:
    """Split the pieces that one side of a merge added into groups that must stay together.

    A piece that has no heading of its own, such as a bullet, joins the group of the entry or text
    just before it.
    """
    groups: list[list[Piece]] = []
    for piece in run:
        if groups and _rank(piece) == _LOOSE and _rank(groups[-1][0]) >= _LOOSE:
            groups[-1].append(piece)
        else:
            groups.append([piece])
    return groups


def _rank(piece: Piece) -> int:
    """Return the sort key for new pieces that are inserted at the same position.

    A deeper heading sorts first, so that it does not become a subsection of another new heading.
    """
    if piece.kind == "heading":
        return -piece.level
    return _HEADED if piece.kind == "headed" else _OPENING.get(piece.kind, _LOOSE)


def _when(group: list[Piece]) -> tuple[str, str]:
    entry = group[0].span.entry if group[0].span else None
    return (entry and entry.date) or "", (entry and entry.time) or _UNTIMED


class Layout(NamedTuple):
    lines: list[str]
    # The (start, end) line numbers of each entry. They are compared with the result of parsing
    # `lines` again, to check that each entry is still read as intended.
    extents: list[tuple[int, int]]


def lay_out(merged: Mapping[Piece, Piece], versions: Sequence[FileVersion], newline: str) -> Layout:
    """Join the pieces of a merged file, such as its headings and entries, into a list of lines.

    Blank lines are added between the pieces. Where a piece would otherwise run on into the next, a
    line is added to end it, such as `---` or a closing code fence.
    """
    lines: list[str] = []
    extents = []
    gap = _gap(None, next(iter(merged)), versions, newline)
    for key, following in pairwise(merged):
        piece = merged[key]
        lines += [*gap, *piece.lines]
        start = len(lines) - len(piece.lines)
        if not any(
            side.before.get(following) is key and side.pieces[key].bare == piece.bare
            for side in versions
        ):
            lines += [line + newline for line in _closing(piece, merged[following])]
        if piece.span:
            extents.append((start, len(lines)))
        gap = _gap(key, following, versions, newline)
    return Layout([*lines, *gap], extents)


def _closing(piece: Piece, following: Piece) -> list[str]:
    """Return the lines to add after `piece`, so that `following` is not parsed as part of it.

    They close an open code fence or comment, and end a log entry with `---`.
    """
    if following.kind == "end":
        return []
    lines = [piece.closer] if piece.closer else []
    if (
        piece.kind == "headed"
        and not _RULE.fullmatch(piece.bare[-1])
        and not 0 < following.level <= piece.level
    ):
        lines += ["", "---"]
    return lines


def _gap(
    before: Piece | None, key: Piece, versions: Sequence[FileVersion], newline: str
) -> tuple[str, ...]:
    """Return the blank lines to put between two pieces of a merged file, `before` and `key`.

    If `key` directly follows `before` in our version or in theirs, keep the blank lines from that
    version. Otherwise, choose by the kinds of the two pieces: two table rows get none, for example.
    """
    base, ours, theirs = (
        side.pieces[key].gap if key in side.pieces and side.before[key] is before else None
        for side in versions
    )
    if ours is not None and theirs is not None:
        return max(ours, theirs, key=len) if base is None else choose(base, ours, theirs)
    if (gap := theirs if ours is None else ours) is not None:
        return gap
    if before is None or key.kind == "end":
        return ()
    if before.kind == key.kind and key.kind in ("item", "row"):
        spaced = any(_is_spaced(side, each) for side in versions[1:] for each in (before, key))
        return (newline,) if spaced and key.kind == "item" else ()
    return (
        () if (before.kind, key.kind) == ("text", "row") and "|" in before.bare[-1] else (newline,)
    )


def _is_spaced(side: FileVersion, key: Piece) -> bool:
    """Whether `side` has a blank line between the piece `key` and a previous piece of its kind.

    An example is a bullet that follows another bullet, with only a blank line between them.
    """
    before = side.before.get(key)
    return bool(before and before.kind == key.kind and side.pieces[key].gap)
