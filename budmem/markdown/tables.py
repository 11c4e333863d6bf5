"""Read and edit tables, in which each row is an entry."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

from budmem.entry import Entry
from budmem.markdown.document import Document, Span

_BAR = re.compile(r"(?<!\\)\|")


def columns(text: str) -> int:
    """Return how many cells a text has, if it is one line between bars; otherwise 0."""
    is_row = text.startswith("|") and text.endswith("|") and "\n" not in text
    return len(_BAR.findall(text)) - 1 if is_row else 0


def end_of(document: Document, span: Span) -> int:
    """Return where an entry ends; for the head of a table, where that table does."""
    return max(span.end, document.table_ends.get(span.start, 0))


def heads_of_rows(document: Document) -> dict[str, str]:
    """Map the id of each row of a table, and of its head, to the text of that head."""
    heads, head, end = {}, "", 0
    for span in document.spans:
        if (own := end_of(document, span)) > span.end:
            head, end = span.entry.text, own
        if span.start < end:
            heads[span.entry.id] = head
    return heads


def spelt_out(document: Document, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Make rows stand alone: leave out each head, and put its column names before the cells."""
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
    """Map each table's section and head to the line at which a row can be added.

    A table with code under it is left out, since that code belongs to its last row.
    """
    with_code = {span.start for span in document.spans if span.end > span.start + 1}
    return {
        (span.entry.section, span.entry.text): end
        for span in document.spans
        if (end := end_of(document, span)) > span.end and with_code.isdisjoint(range(span.end, end))
    }


def needed_heads(document: Document, leaving: Collection[str]) -> list[Entry]:
    """Return the table heads among the ids in `leaving` whose tables keep some row."""
    staying = {span.start for span in document.spans if span.entry.id not in leaving}
    heads = (span for span in document.spans if span.entry.id in leaving)
    return [
        head.entry
        for head in heads
        if not staying.isdisjoint(range(head.end, end_of(document, head)))
    ]
