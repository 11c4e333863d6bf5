"""Read and edit tables, in which each row is an entry."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

from budmem.entry import Entry
from budmem.markdown.document import Document, Span

_BAR = re.compile(r"(?<!\\)\|")


def columns(text: str) -> int:
    """Return the number of cells if the text is a single markdown table row, and otherwise 0."""
    is_row = text.startswith("|") and text.endswith("|") and "\n" not in text
    return len(_BAR.findall(text)) - 1 if is_row else 0


def end_of(document: Document, span: Span) -> int:
    """Return the line where an entry ends. If it is a table's header, return the table's end."""
    return max(span.end, document.table_ends.get(span.start, 0))


def heads_of_rows(document: Document) -> dict[str, str]:
    """Map the entry id of each table row, including the header row, to its table's header text."""
    heads, head, end = {}, "", 0
    for span in document.spans:
        if (own := end_of(document, span)) > span.end:
            head, end = span.entry.text, own
        if span.start < end:
            heads[span.entry.id] = head
    return heads


def spelt_out(document: Document, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Rewrite table rows as "column: cell; column: cell", so that each can be read alone.

    Header rows are dropped, unless more text is attached to them. Entries outside tables are
    yielded unchanged.
    """
    heads = heads_of_rows(document)
    for entry in entries:
        if (head := heads.get(entry.id)) is None or (head == entry.text and "\n" in head):
            yield entry
        elif head != entry.text:
            row, _, rest = entry.text.partition("\n")
            pairs = (
                ": ".join(filter(None, pair))
                for pair in zip_longest(_cells(head), _cells(row))
                if pair[1]
            )
            yield replace(
                entry, title=entry.section or "", text=f"{'; '.join(pairs)}\n{rest}".strip()
            )


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in _BAR.split(row.strip().removeprefix("|"))]


def ends(document: Document) -> dict[tuple[str | None, str], int]:
    """Map each table's (section, header text) to the line at which a row can be appended.

    A table that is followed by a code block is left out. That code belongs to the last row, and a
    new row would separate the two.
    """
    with_code = {span.start for span in document.spans if span.end > span.start + 1}
    return {
        (span.entry.section, span.entry.text): end
        for span in document.spans
        if (end := end_of(document, span)) > span.end and with_code.isdisjoint(range(span.end, end))
    }


def needed_heads(document: Document, leaving: Collection[str]) -> list[Entry]:
    """Return the table headers that cannot be removed, because some row of their table remains.

    `leaving` has the ids of the entries that are to be removed.
    """
    staying = {span.start for span in document.spans if span.entry.id not in leaving}
    heads = (span for span in document.spans if span.entry.id in leaving)
    return [
        head.entry
        for head in heads
        if not staying.isdisjoint(range(head.end, end_of(document, head)))
    ]
