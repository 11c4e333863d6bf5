"""Turn a file's text into entries. Every line of content belongs to an entry."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from budmem.config import is_curated
from budmem.entry import SECTION_SEPARATOR, TITLE_WIDTH, derived_id, normalise, shorten
from budmem.errors import InvalidInputError
from budmem.markdown import sections
from budmem.markdown.blocks import Block, read_front_matter, split_blocks
from budmem.markdown.bullets import read_loose
from budmem.markdown.document import Document, Form, Heading
from budmem.markdown.fields import name_of, read_value
from budmem.markdown.interleaved_entries import note_mixed_entries
from budmem.markdown.log_entries import Title, has_own_fields, read_headed, read_title
from budmem.text import date_formats
from budmem.text.lines import tidy

ARCHIVE_SUFFIX = re.compile(r"~\d+(?=\.md$)")

_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
_STOCK_TITLE = re.compile(r"(?i)(?:daily |session )?(?:learnings|notes|log|memory|)")
_MAX_HEADING = 400


def parse(text: str, path: str, *, split: bool = False) -> Document:
    """Parse `text`, the contents of the file at `path` in a store, into a document of entries.

    A file other than MEMORY.md whose front matter has a name or a description is normally read as a
    single entry. With `split`, it is divided into entries like any other file.
    """
    document = Document.of(text, path)
    lines = [tidy(line) for line in document.lines]
    matter, start = read_front_matter(lines)
    blocks = list(split_blocks([""] * start + lines[start:]))
    is_named = matter.keys() & {"name", "description"}
    # If the file has nothing but front matter, parse the front matter as ordinary text.
    if not (blocks or split or is_named):
        matter, start, blocks = {}, 0, list(split_blocks(lines))
    _note_damage(document, blocks)
    reader = _Reader(document, lines, blocks, _file_values(document, matter))
    if is_named and not split and not is_curated(path):
        reader.read_whole_file(matter, start)
    reader.read()
    note_mixed_entries(document, lines, blocks)
    if start and document.spans:
        first = document.spans[0]
        context = "\n".join([first.context, *lines[1 : start - 1]])
        document.spans[0] = replace(first, context=context)
    _derive_ids(document)
    return document


def is_table_rule(line: str) -> bool:
    return bool(_TABLE_RULE.fullmatch(line))


def _file_values(document: Document, matter: dict[str, str]) -> dict[str, Any]:
    """Return the fields that every entry takes from its file's name and front matter."""
    values: dict[str, Any] = {"promoted": True} if is_curated(document.path) else {}
    for label, raw in matter.items():
        if (name := name_of(label)) in ("date", "category", "services", "tags"):
            with suppress(InvalidInputError):
                values[name] = read_value(name, raw)
    try:
        if day := date_formats.date_in_name(document.path):
            values["date"] = day
    except InvalidInputError as error:
        document.note(0, f"In the file's name, {error}")
    return values


def _note_damage(document: Document, blocks: Sequence[Block]) -> None:
    if with_nul := [number for number, line in enumerate(document.lines) if "\0" in line]:
        advice = "Run `budmem check --fix`, which takes it out."
        document.note(
            with_nul[0], f"This line has a NUL byte, as a crash can leave. {advice}", "unreadable"
        )
    if marker := next((block for block in blocks if block.kind == "marker"), None):
        message = "Git left conflict markers here. Run `budmem resolve`, or mend it by hand."
        document.note(marker.start, message, "conflict-markers")
    if blocks and blocks[-1].closer:
        document.closer = blocks[-1].closer
        what = "fence" if blocks[-1].kind == "code" else "comment"
        message = f"This {what} is never closed, so the rest of the file is inside it."
        document.note(blocks[-1].start, message, "unclosed")


class _Group(NamedTuple):
    """A heading above the entries being read."""

    level: int
    name: str  # empty if the heading is just a date, or is an entry's own heading
    date: str | None
    is_title: bool = False


class _Reader:
    """Takes a file's blocks one by one, and adds their entries and headings to its document."""

    def __init__(
        self, document: Document, lines: list[str], blocks: list[Block], file_values: dict[str, Any]
    ) -> None:
        self.document, self.lines, self.file_values = document, lines, file_values
        self.blocks = deque(blocks)  # the blocks that have not been read yet
        self.groups: list[_Group] = []
        self.outline: list[Heading] = []  # the most recent heading, preceded by its parent headings

    def read(self) -> None:
        while self.blocks:
            block = self.blocks.popleft()
            if block.kind == "heading":
                self._read_heading(block)
            elif block.kind in ("item", "paragraph", "code"):
                self._read_loose(block)

    def read_whole_file(self, matter: dict[str, str], start: int) -> None:
        """Read the whole file as one entry, titled with its front matter's name or description.

        If budmem has appended log entries to the file, stop before the first of them.
        """
        taken = []
        while self.blocks and not self._is_appended(self.blocks[0]):
            taken.append(self.blocks.popleft())
        first, end = (taken[0].start, taken[-1].end) if taken else (start, start)
        title = matter.get("name") or matter["description"]
        # If the file's body has no text, use the front matter's description as the entry's text. To
        # allow that, put the description after the body as an extra line. The loop first parses the
        # body alone, and includes the extra line only if that gives no entry.
        lines = [*self.lines[:end], matter.get("description") or title]
        for last in (end, end + 1):
            span = first < last and read_loose(
                self.document, lines, "file", first, last, self.file_values
            )
            if span:
                entry = replace(span.entry, title=title, line=1, end_line=end)
                self.document.spans.append(replace(span, entry=entry, body=range(first, end)))
                return

    def _is_appended(self, block: Block) -> bool:
        """Whether a block is the heading of a log entry as budmem writes it."""
        return self.lines[block.start].startswith("## [") and has_own_fields(
            self.lines, block.start
        )

    def _read_heading(self, block: Block) -> None:
        document, title = self.document, read_title(self.lines[block.start])
        self.groups = [group for group in self.groups if group.level < title.level]
        day = None
        try:
            day = title.date and date_formats.parse_date(title.date).isoformat()
        except InvalidInputError as error:
            document.note(block.start, str(error))
        is_stock = title.date and _STOCK_TITLE.fullmatch(title.words)
        is_title = self._may_be_title(title) and bool(is_stock or not self._opens_series(title))
        is_stamped = title.bracketed or (title.date and not is_stock)
        if is_title or not (is_stamped or has_own_fields(self.lines, block.start)):
            name = "" if is_stock else title.name[:_MAX_HEADING]
            self.groups.append(_Group(title.level, name, day, is_title))
            self._add_heading(title, block.start)
            return
        # Remember this heading's date, so that any text after the entry's closing `---` inherits
        # it.
        self.groups.append(_Group(title.level, "", day))
        blocks = self._take_entry(block, title)
        span = read_headed(document, self.lines, title, blocks, self._inherited())
        if span.entry.text:
            context = f"{self._context()}\n{span.context}".strip()
            document.spans.append(replace(span, context=context))

    def _add_heading(self, title: Title, line: int) -> None:
        self.outline = [heading for heading in self.outline if heading.level < title.level]
        names: tuple[str, ...] = (
            (*self.outline[-1].names, title.name) if self.outline else (title.name,)
        )
        if title.level == 1 and not self.document.headings:
            names = ()
        self.outline.append(Heading(title.level, title.name, line, names))
        self.document.headings.append(self.outline[-1])

    def _may_be_title(self, title: Title) -> bool:
        """Whether a heading can be the file's title: it is of level 1, and is the first heading.

        A heading that opens with a time or an id in brackets starts a log entry, and is never a
        title.
        """
        spans = self.document.spans
        is_first = not self.document.headings and not (spans and spans[0].form == "headed")
        return is_first and title.level == 1 and not title.bracketed

    def _opens_series(self, title: Title) -> bool:
        """Whether a heading has a date, and a later level-1 heading has one too.

        The heading is then one of a series of dated headings, and not the file's title.
        """
        later = (self.lines[block.start] for block in self.blocks if block.kind == "heading")
        return bool(title.date) and any(
            line.startswith("# ") and read_title(line).date for line in later
        )

    def _take_entry(self, heading: Block, title: Title) -> list[Block]:
        """Remove from the queue and return the blocks of the entry that starts at `heading`.

        The entry ends with a `---` line, or before the next log entry or heading of the same or a
        higher level.
        """
        taken = [heading]
        while self.blocks:
            block = self.blocks[0]
            if block.kind == "heading" and (
                read_title(self.lines[block.start]).level <= title.level or self._is_appended(block)
            ):
                break
            taken.append(self.blocks.popleft())
            # A `---` directly below the heading is an underline, and does not end the entry.
            if block.kind == "rule" and block.start > heading.end:
                break
        while taken[-1].kind in ("comment", "marker"):
            taken.pop()
        return taken

    def _read_loose(self, block: Block) -> None:
        pieces = list(self._pieces(block))
        while pieces and self.blocks and self.blocks[0].kind == "code":
            form, start, _ = pieces[-1]
            pieces[-1] = form, start, self.blocks.popleft().end
        inherited, context = self._inherited(), self._context()
        for form, start, end in pieces:
            if span := read_loose(self.document, self.lines, form, start, end, inherited):
                entry = span.entry
                if not entry.title:
                    entry = replace(entry, title=shorten(entry.text, TITLE_WIDTH))
                self.document.spans.append(replace(span, entry=entry, context=context))

    def _pieces(self, block: Block) -> Iterator[tuple[Form, int, int]]:
        """Yield (form, start line, end line) for each entry in a block. A table row is an entry."""
        if block.kind != "paragraph":
            yield "item" if block.kind == "item" else "paragraph", block.start, block.end
            return
        start, in_table, head = block.start, False, None
        for number in range(block.start, block.end):
            line = self.lines[number]
            ruled = number + 1 < block.end and is_table_rule(self.lines[number + 1])
            in_table = "|" in line and (in_table or ruled or line.lstrip().startswith("|"))
            if not in_table:
                head = None
                continue
            if start < number:
                yield "paragraph", start, number
            start = number + 1
            if line.strip("-|: \t"):
                yield "row", number, start
                head = number if ruled else head
            if head is not None:
                self.document.table_ends[head] = start
        if start < block.end:
            yield "paragraph", start, block.end

    def _inherited(self) -> dict[str, Any]:
        """Return the fields that the next entry takes from its file and the headings above it."""
        named = [group for group in self.groups if group.name]
        names = [group.name for group in named if not group.is_title]
        values = dict(self.file_values)
        for group in self.groups:
            # A heading's date applies to the entries below it. But ignore a date in the file's
            # title if the file's name or front matter gives one. A log that was copied from another
            # day may still have the old day in its title.
            if group.date and not (group.is_title and "date" in self.file_values):
                values["date"] = group.date
        if is_curated(self.document.path):
            values |= sections.implied_by(names)
        values["section"] = SECTION_SEPARATOR.join(names or [group.name for group in named]) or None
        return values

    def _context(self) -> str:
        """Return the headings above the next entry, one per line, for searches to match."""
        return "\n".join(
            group.name for group in self.groups if group.name not in ("", sections.TITLE)
        )


def _derive_ids(document: Document) -> None:
    """Derive an id for each entry that has none, by hashing its text and its file's name."""
    name = ARCHIVE_SUFFIX.sub("", document.path.rpartition("/")[2])
    written = {span.entry.id for span in document.spans}
    seen = Counter[str]()
    for position, span in enumerate(document.spans):
        if not span.has_id:
            text = normalise(span.entry.text)
            # The hash includes a counter, so that entries with the same text get different ids. If
            # another entry of this file already has the resulting id, try the next number.
            while (entry_id := derived_id(name, text, str(seen[text]))) in written:
                seen[text] += 1
            seen[text] += 1
            document.spans[position] = replace(span, entry=replace(span.entry, id=entry_id))
