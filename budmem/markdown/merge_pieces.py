"""Cut a file into the pieces that are merged one by one: entries, headings and other text.

`identify` then tells which pieces in the three versions of a file are the same one.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal

from budmem.entry import normalise
from budmem.markdown import sections
from budmem.markdown.blocks import read_front_matter
from budmem.markdown.document import Document, Form, Span
from budmem.markdown.log_entries import read_title
from budmem.markdown.parse import is_table_rule
from budmem.text.lines import tidy

Kind = Form | Literal["heading", "title", "matter", "text", "end"]

# The kinds of piece that occur at most once in a file: an entry that is the whole file, the front
# matter, the title, and the empty piece that marks the end.
_SINGLE = ("file", "matter", "title", "end")
# The share of words that two entries must have in common to count as one edited entry; git uses the
# same threshold to detect renames.
_ALIKE = 0.5
# Caps the quadratic cost of comparing all pairs of entries in a rewritten file.
_MOST_COMPARISONS = 250_000


@dataclass(frozen=True, eq=False)
class Piece:
    """An entry, heading or other run of lines in one version of a file that is being merged.

    Pieces are compared by identity, so two pieces with the same text are not equal.
    """

    kind: Kind
    lines: tuple[str, ...]  # with their line ends
    gap: tuple[str, ...]  # the blank lines before it
    section: "Piece | None"  # the nearest heading above it, other than the file's title
    span: Span | None = None
    names: tuple[str, ...] = ()  # for a heading: the normalised names of its parents and itself
    # If the piece ends inside an unclosed code fence or HTML comment: the text that would close it.
    closer: str = ""

    @cached_property
    def bare(self) -> tuple[str, ...]:
        return tuple(line.rstrip("\r\n") for line in self.lines)

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in self.bare)

    @property
    def level(self) -> int:
        return read_title(self.bare[0]).level if self.kind in ("heading", "title", "headed") else 0

    @property
    def written_id(self) -> str | None:
        return self.span.entry.id if self.span and self.span.has_id else None


def cut(document: Document) -> list[Piece]:
    """Split a document into pieces (entries, headings and other text), in file order.

    The last piece is always an empty "end" piece, whose `gap` has the file's trailing blank lines.
    """
    lines = document.lines
    spans = {span.start: span for span in document.spans}
    names = {heading.line: tuple(map(sections.key, heading.names)) for heading in document.headings}
    # Maps the first line number of each piece that the parser found to (its kind, its end line).
    known: dict[int, tuple[Kind, int]] = {
        line: ("heading" if keys else "title", line + 1) for line, keys in names.items()
    }
    if length := read_front_matter([tidy(line) for line in lines])[1]:
        known[0] = "matter", length
    known |= {span.start: (span.form, span.end) for span in document.spans}
    pieces, section, end = [], None, 0
    for start, line in enumerate(lines):
        if start < end or not (start in known or line.strip()):
            continue
        gap = tuple(lines[end:start])
        kind, end = known.get(start) or ("text", _text_end(lines, start, known))
        closer = document.closer if end == len(lines) else ""
        own = tuple(lines[start:end])
        pieces.append(
            Piece(kind, own, gap, section, spans.get(start), names.get(start, ()), closer)
        )
        if kind == "heading":
            section = pieces[-1]
    return [*pieces, Piece("end", (), tuple(lines[end:]), None)]


def _text_end(lines: list[str], start: int, known: Container[int]) -> int:
    """Return the end, exclusive, of the text at `start` that is neither an entry nor a heading.

    It ends at the next line number in `known`, or at a blank line outside an HTML comment.
    """
    in_comment = False
    for number in range(start, len(lines)):
        if number in known or not (in_comment or lines[number].strip()):
            return number
        in_comment = (in_comment or "<!--" in lines[number]) and "-->" not in lines[number]
    return len(lines)


def identify(
    base: Sequence[Piece], ours: Sequence[Piece], theirs: Sequence[Piece]
) -> dict[Piece, Piece]:
    """Work out which pieces in the three versions of a file are the same entry, heading or text.

    Map every piece to one representative: the base's copy if there is one, else ours, else theirs.
    """
    known = {piece: piece for piece in base}
    for side in (ours, theirs):
        _follow_headings(_Pairing(known, base, side))
        known |= {piece: piece for piece in side if piece.kind == "heading" and piece not in known}
    new_headings = _Pairing(known, ours, theirs).only(
        lambda piece: piece.kind == "heading" and known[piece] is piece
    )
    new_headings.by(lambda piece: piece.names)
    for side in (ours, theirs):
        _follow_content(_Pairing(known, base, side))
    _pair_new_content(known, ours, theirs)
    return {piece: known.get(piece, piece) for piece in (*base, *ours, *theirs)}


@dataclass
class _Pairing:
    """Matches the pieces (entries, headings and other text) of two versions of a file.

    Each call of `by` tries one more criterion, such as equal ids, on the pieces of `old` and `new`
    that are still unmatched. Matches are recorded in `known`. It maps two matched pieces to the
    same object, so that the merge can treat them as one piece.
    """

    known: dict[Piece, Piece]
    old: Sequence[Piece]
    new: Sequence[Piece]
    paired: set[Piece] = field(default_factory=set)

    def only(self, wanted: Callable[[Piece], object]) -> "_Pairing":
        """Return a view of the `wanted` pieces. Matches made in the view also count in `self`."""
        return _Pairing(
            self.known, list(filter(wanted, self.old)), list(filter(wanted, self.new)), self.paired
        )

    def left(self, pieces: Sequence[Piece]) -> list[Piece]:
        return [piece for piece in pieces if piece not in self.paired]

    def join(self, old: Piece, new: Piece) -> None:
        if old not in self.paired and new not in self.paired:
            self.known[new] = self.known.get(old, old)
            self.paired.update((old, new))

    def by(
        self,
        signature: Callable[[Piece], Hashable],
        fits: Callable[[Piece, Piece], bool] = lambda old, new: True,
    ) -> None:
        """Match unpaired old and new pieces that have the same `signature`, in file order.

        A piece whose signature is None is skipped, and so is a pair that `fits` rejects.
        """
        waiting: dict[Hashable, deque[Piece]] = defaultdict(deque)
        for old in self.left(self.old):
            waiting[signature(old)].append(old)
        waiting.pop(None, None)
        for new in self.left(self.new):
            if (queue := waiting.get(signature(new))) and fits(queue[0], new):
                self.join(queue.popleft(), new)

    def section(self, piece: Piece) -> Piece | None:
        """Return the heading above a piece, in a form that can be compared across versions.

        If `known` has matched that heading to one in another version of the file, return the match.
        """
        return piece.section and self.known.get(piece.section, piece.section)

    def places(self) -> dict[Piece, Hashable]:
        """Map each piece to a position that can be compared between the old and the new version.

        A position is the piece's section, plus the nearest piece above it in that section that is
        already matched.
        """
        places: dict[Piece, Hashable] = {}
        for pieces in (self.old, self.new):
            last: dict[Piece | None, Piece] = {}
            for piece in pieces:
                section = None if piece.kind == "heading" else self.section(piece)
                places[piece] = section, last.get(section)
                if piece in self.paired:
                    last[section] = self.known.get(piece, piece)
        return places


def _follow_headings(pairing: _Pairing) -> None:
    """Match the headings of one side of a merge with the base's: by name, then by position."""
    held: dict[Piece | None, set[str]] = defaultdict(set)
    for piece in (*pairing.old, *pairing.new):
        if piece.span:
            held[piece.section] |= {piece.span.entry.id, piece.span.entry.text}
    headings = pairing.only(lambda piece: piece.kind == "heading")
    headings.by(lambda piece: piece.names)
    headings.by(lambda piece: piece.names[-1])
    places = headings.places()
    # A different heading at the same position counts as a rename if it kept at least one of the old
    # heading's entries, or the old heading had none.
    headings.by(
        lambda piece: (places[piece], piece.level),
        lambda old, new: not held[old] or bool(held[old] & held[new]),
    )


def _follow_content(pairing: _Pairing) -> None:
    """Match one side's entries and other text with the base's, trying the safest criteria first."""
    pairing.by(_single_kind)
    entries = pairing.only(lambda piece: piece.span)
    texts = pairing.only(lambda piece: piece.kind == "text")
    entries.by(lambda piece: (pairing.section(piece), piece.bare))
    entries.by(lambda piece: piece.bare)
    entries.by(lambda piece: piece.written_id)
    entries.by(_id)
    entries.by(lambda piece: piece.span and normalise(piece.span.entry.text), _may_be_same)
    _pair_alike(entries)
    places = entries.places()
    # Treat an entry without an id as a rewrite of the old entry at the same position.
    entries.by(
        lambda piece: None if piece.written_id else (places[piece], piece.kind), _may_be_same
    )
    places = pairing.places()
    texts.by(lambda piece: (places[piece], piece.bare))
    texts.by(lambda piece: (pairing.section(piece), piece.bare))
    texts.by(lambda piece: piece.bare)
    texts.by(pairing.places().__getitem__)


def _pair_new_content(
    known: dict[Piece, Piece], ours: Sequence[Piece], theirs: Sequence[Piece]
) -> None:
    """Pair the pieces that both sides have added, so that each is kept once."""
    new = _Pairing(known, ours, theirs).only(lambda piece: piece not in known)
    new.by(_single_kind)
    new.by(lambda piece: (new.section(piece), piece.bare))
    new.by(lambda piece: piece.written_id)
    new.by(_id, lambda one, other: bool(one.written_id or other.written_id))
    heads = {
        rule: head for side in (ours, theirs) for head, rule in pairwise(side) if head.kind == "row"
    }
    rules = new.only(
        lambda piece: piece in heads and piece.kind == "text" and is_table_rule(piece.text.strip())
    )
    rules.by(lambda rule: known.get(heads[rule], heads[rule]))


def _single_kind(piece: Piece) -> str | None:
    return piece.kind if piece.kind in _SINGLE else None


def _id(piece: Piece) -> str | None:
    return piece.span.entry.id if piece.span else None


def _may_be_same(old: Piece, new: Piece) -> bool:
    """Whether two entries can be one entry reworded, going by their ids, times and titles."""
    assert old.span and new.span
    before, after = old.span.entry, new.span.entry
    if old.written_id and new.written_id:
        return False
    # Here the old entry has an id in the file and the new one has none. One edit rarely both
    # removes the id and changes the title. So they are the same entry only if the titles match.
    if old.written_id:
        return before.title == after.title
    return before.time == after.time or (before.title == after.title and not new.written_id)


def _pair_alike(entries: _Pairing) -> None:
    """Match the remaining old and new entries by the share of words that they have in common.

    This is for an edited entry that has no id written in the file. Its id is computed from its
    text, so the edit changed the id, and matching by id has failed.
    """
    olds, news = entries.left(entries.old), entries.left(entries.new)
    if len(olds) * len(news) > _MOST_COMPARISONS:
        return
    words = {
        each: set(re.findall(r"\w+", normalise(each.span.entry.text)))
        for each in (*olds, *news)
        if each.span
    }
    shares = (
        (2 * len(words[old] & words[new]) / (len(words[old]) + len(words[new]) or 1), old, new)
        for old in olds
        for new in news
        if _may_be_same(old, new)
    )
    for _, old, new in sorted(
        (pair for pair in shares if pair[0] >= _ALIKE), key=lambda pair: -pair[0]
    ):
        entries.join(old, new)
