"""Cut a file into the pieces that are merged one by one: entries, headings and other text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from budmem.markdown import sections
from budmem.markdown.document import Document, Form, Span
from budmem.markdown.front_matter import read_front_matter
from budmem.markdown.log_entries import read_title
from budmem.text.lines import tidy

Kind = Form | Literal["heading", "title", "matter", "text", "end"]


@dataclass(frozen=True, eq=False)
class Piece:
    """Part of one version of a file. Pieces that read the same are still different pieces."""

    kind: Kind
    lines: tuple[str, ...]  # with their line ends
    gap: tuple[str, ...]  # the blank lines before it
    section: "Piece | None"  # the nearest heading above it, other than the file's title
    span: Span | None = None
    names: tuple[str, ...] = ()  # for a heading: the keys of its parents, and then its own
    closer: str = ""  # what would close the fence or comment that it ends in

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
    """Return the pieces in order. The last is empty, and holds the file's closing blank lines."""
    lines = document.lines
    pieces: list[Piece] = []
    above: list[Piece] = []
    position = 0
    for kind, start, end, span in _extents(document):
        section, names = above[-1] if above else None, tuple[str, ...]()
        if kind == "heading":
            title = read_title(tidy(lines[start]))
            above = [heading for heading in above if heading.level < title.level]
            names = (*(above[-1].names if above else ()), sections.key(title.name))
        closer = document.closer if end == len(lines) else ""
        own, gap = tuple(lines[start:end]), tuple(lines[position:start])
        pieces.append(Piece(kind, own, gap, section, span, names, closer))
        if kind == "heading":
            above.append(pieces[-1])
        position = end
    return [*pieces, Piece("end", (), tuple(lines[position:]), None)]


def _extents(document: Document) -> Iterator[tuple[Kind, int, int, Span | None]]:
    known: dict[int, tuple[Kind, int, Span | None]] = {}
    for heading in document.headings:
        is_title = heading.level == 1 and heading is document.headings[0]
        known[heading.line] = "title" if is_title else "heading", heading.line + 1, None
    if document.lines and document.lines[0].rstrip() == "---":
        _, length = read_front_matter([tidy(line) for line in document.lines])
        if length:
            known[0] = "matter", length, None
    known |= {span.start: (span.form, span.end, span) for span in document.spans}
    start = 0
    while start < len(document.lines):
        if start in known:
            kind, end, span = known[start]
            yield kind, start, end, span
        elif document.lines[start].strip():
            end = _text_end(document.lines, start, known)
            yield "text", start, end, None
        else:
            end = start + 1
        start = end


def _text_end(lines: list[str], start: int, known: dict[int, tuple[Kind, int, Span | None]]) -> int:
    """Other text runs to the next piece, or to a blank line that is not inside a comment."""
    in_comment = False
    for number in range(start, len(lines)):
        if number in known or not (in_comment or lines[number].strip()):
            return number
        in_comment = (in_comment or "<!--" in lines[number]) and "-->" not in lines[number]
    return len(lines)
