"""Change one part of a document and leave every other byte as it was."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from budmem.config import is_curated
from budmem.entry import FIELDS, Entry
from budmem.markdown import render, tables
from budmem.markdown.bullets import Lead, read_lead, rejoined
from budmem.markdown.document import Document, Span
from budmem.markdown.fields import escape, name_of
from budmem.markdown.log_entries import VERBATIM, flags_last, read_title, strip_flags
from budmem.markdown.parse import parse
from budmem.text.lines import line_end, tidy


class Splice(NamedTuple):
    """An edit that replaces lines `start` to `end` (exclusive) with `lines`.

    The strings in `lines` have no line endings.
    """

    start: int
    end: int
    lines: Sequence[str]


def apply(document: Document, splices: Iterable[Splice]) -> str:
    """Apply the edits to a document, and return the new text.

    New lines get the same line ending (such as LF or CRLF) as the lines that they replace. If they
    replace nothing, they get the file's most common line ending.
    """
    old, newline = document.lines, document.newline
    result: list[str] = []
    position = 0
    for start, end, lines in sorted(splices, key=lambda splice: splice[:2]):
        result += old[position:start]
        if lines and result and not line_end(result[-1]):
            result[-1] += newline
        own = (start < end and line_end(old[start])) or newline
        result += [line + own for line in lines]
        if lines and start < end == len(old) and not line_end(old[-1]):
            result[-1] = lines[-1]
        position = max(position, end)
    return document.bom + "".join(result + old[position:])


def append(document: Document, blocks: Iterable[Sequence[str]]) -> Splice:
    """Return the edit that appends blocks of lines to a document, with a blank line before each.

    If the document ends inside a code fence or an HTML comment, that is closed first.
    """
    lines = [document.closer] if document.closer else []
    for block in blocks:
        needs_gap = lines or (document.lines and document.lines[-1].strip())
        lines += ["", *block] if needs_gap else block
    return Splice(len(document.lines), len(document.lines), lines)


def remove(document: Document, span: Span) -> Splice:
    """Return the edit that removes an entry and the spare blank line above it.

    Removing a table's header row removes the whole table.
    """
    start, end, lines = span.start, tables.end_of(document, span), document.lines
    if start and not lines[start - 1].strip() and (end == len(lines) or not lines[end].strip()):
        start -= 1
    return Splice(start, end, [])


def without_entries(document: Document) -> str:
    """Return the document's text with every entry removed."""
    return apply(document, [remove(document, span) for span in document.spans])


def revise(document: Document, span: Span, new: Entry) -> list[Splice]:
    """Return the edits that change the entry at `span` into `new`, adding its id if missing."""
    changed = [name for name, value in vars(new).items() if value != getattr(span.entry, name)]
    if span.form == "headed":
        splices = _revise_headed(document, span, new, changed)
        # A single field line above an unquoted text can be parsed as part of that text. If the
        # edits would have that effect, rewrite the text as a block quote too.
        if "text" not in changed and _text_after(document, span, splices) != new.text:
            return _revise_headed(document, span, new, [*changed, "text"])
        return splices
    if span.form == "file":
        return _revise_file(document, span, new, changed)
    return _revise_loose(document, span, new, changed)


def _text_after(document: Document, span: Span, splices: Sequence[Splice]) -> str:
    """Return the text that an entry with a heading would have after the edits in `splices`.

    The edits are applied to a copy of the entry's lines, and the copy is parsed again.
    """
    alone = Document.of("".join(document.lines[span.start : span.end]), document.path)
    moved = [Splice(start - span.start, end - span.start, lines) for start, end, lines in splices]
    # Put a dummy title first. Otherwise the parser could take the entry's heading for the file's
    # title.
    entries = parse("# Log\n" + apply(alone, moved), document.path).entries
    return entries[0].text if entries else ""


def _bare(document: Document, number: int) -> str:
    return document.lines[number].rstrip()


def _revise_headed(document: Document, span: Span, new: Entry, changed: list[str]) -> list[Splice]:
    splices = []
    if {"title", "promoted", "superseded"} & set(changed):
        line = _bare(document, span.start)
        heading = _heading(flags_last(line) if span.has_id else line, new, changed)
        splices.append(Splice(span.start, span.start + 1, [heading]))
    replaced, added = _revise_fields(document, span, new, changed)
    # An entry without a body uses its heading as both title and text. If either changes they may no
    # longer be equal, so write the text out as a body.
    quote = render.quote(new.text) if {"text", "title"} & set(changed) and not span.body else []
    splices += [*replaced, _below_fields(document, span, added, quote)]
    if "text" in changed and span.body:
        splices += _replace_body(document, span.body, new.text)
    return splices


def _revise_fields(
    document: Document, span: Span, new: Entry, changed: list[str]
) -> tuple[list[Splice], list[str]]:
    """Return (edits to the changed fields that the file already has, lines for new fields)."""
    replaced, added = [], []
    for name in FIELDS:
        if name in changed or (name == "id" and not span.has_id):
            spelled = render.field_line(new, name).splitlines()  # empty if the field is now unset
            if name in span.fields:
                old = span.fields[name]
                marker = read_lead(_bare(document, old.start), "item").marker
                replaced.append(Splice(old.start, old.stop, [marker + line for line in spelled]))
            else:
                added += spelled
    return replaced, added


def _below_fields(document: Document, span: Span, fields: list[str], quote: list[str]) -> Splice:
    """Return the edit that inserts the lines of `fields`, and then `quote`, into an entry.

    They go below the field lines that follow the entry's heading, or right below the heading if
    there are none.
    """
    below_heading = span.start + 1
    first_body = span.body[0] if span.body else span.end
    at = max(
        (lines.stop for lines in span.fields.values() if lines.start < first_body),
        default=below_heading,
    )
    added = ["", *fields] if fields and at == below_heading else [*fields]
    if quote:
        added += ["", *quote]
    if added and at in (first_body, below_heading) and has_text(document, at):
        added.append("")
    return Splice(at, at, added)


def has_text(document: Document, number: int) -> bool:
    return number < len(document.lines) and bool(document.lines[number].strip())


def _heading(line: str, new: Entry, changed: list[str]) -> str:
    """Return an entry's heading with its new title and flags. Its date and time stay as typed."""
    if "title" in changed:
        opening = tidy(line)[: read_title(tidy(line)).words_at]
        return f"{opening.rstrip()} {escape(new.title)}{render.flags(new)}"
    return strip_flags(re.sub(r"(?<=\s)#+$", "", line).rstrip())[0] + render.flags(new)


def _replace_body(document: Document, body: Sequence[int], text: str) -> list[Splice]:
    """Return the edits that replace an entry's body with `text`, written as a block quote.

    `body` has the line numbers of the old text. Comments and fields between those lines are kept.
    """
    first = body[0] - 1 if _bare(document, body[0] - 1) == VERBATIM else body[0]
    runs = [[first, body[0] + 1]]
    for number in body[1:]:
        if any(_bare(document, between) for between in range(runs[-1][1], number)):
            runs.append([number, number])
        runs[-1][1] = number + 1
    return [
        Splice(start, end, [] if index else render.quote(text))
        for index, (start, end) in enumerate(runs)
    ]


def _revised_lead(lead: Lead, new: Entry, changed: list[str]) -> Lead:
    """Update the id, date, fields and flags in an entry's parsed first line, but not its text."""
    noted = [name for name in FIELDS if name in changed and name not in ("id", "date")]
    kept = tuple(note for note in lead.notes if name_of(note.partition(":")[0]) not in noted)
    flags = set()
    if new.promoted and not is_curated(new.path):
        flags.add("promoted")
    if new.superseded and "superseded" in lead.flags:
        flags.add("superseded")
    stamp = render.stamp(new) if "date" in changed else lead.stamp
    if "stale" in changed:
        lead = replace(lead, retired=new.stale or "")
    return replace(
        lead, id=new.id, notes=kept + render.notes(new, noted), flags=frozenset(flags), stamp=stamp
    )


def _revise_loose(document: Document, span: Span, new: Entry, changed: list[str]) -> list[Splice]:
    lines = document.lines_of(span)
    first, *rest = rejoined(lines, span.form)
    lead = _revised_lead(read_lead(first.rstrip(), span.form), new, changed)
    if {"text", "title"} & set(changed) or (span.entry.superseded and not new.superseded):
        lead = replace(lead, flags=lead.flags - {"superseded"})
        keep_title = lead.words.startswith("**") and new.title == span.entry.title
        return [Splice(span.start, span.end, render.loose_entry(new, lead, keep_title=keep_title))]
    revised = [render.lead_line(lead), *rest]
    if "superseded" in changed:
        revised = render.strike(revised)
    pairs = enumerate(zip(lines, revised, strict=True), span.start)
    return [
        Splice(number, number + 1, [after]) for number, (before, after) in pairs if before != after
    ]


def _revise_file(document: Document, span: Span, new: Entry, changed: list[str]) -> list[Splice]:
    """Return the edits that change an entry into `new`, where the entry is a whole file.

    The entry's id and its flags, such as `[SUPERSEDED]`, are written on a line below the front
    matter.
    """
    start = span.body[0] if span.body else span.end
    old = read_lead(_bare(document, start), "file") if span.has_id else Lead("", "")
    lead = _revised_lead(old, new, changed)
    lead = replace(lead, flags=lead.flags | ({"superseded"} if new.superseded else set()))
    renamed = [_rename(document, start, new.title)] if "title" in changed else []
    if "text" in changed or not span.body:
        lines = [render.lead_line(replace(lead, words="")), "", *render.quote(new.text)]
        return [*renamed, Splice(start, span.end, lines)]
    if span.has_id:
        return [*renamed, Splice(start, start + 1, [render.lead_line(lead)])]
    return [*renamed, Splice(start, start, [render.lead_line(lead), ""])]


def _rename(document: Document, end: int, name: str) -> Splice:
    """Return the edit that sets `name:` in the front matter, as the first key if it is new."""
    lines = [f"name: {json.dumps(name, ensure_ascii=False)}"]
    for number in range(1, end):
        if document.lines[number].lower().startswith("name:"):
            return Splice(number, number + 1, lines)
    return Splice(1, 1, lines)
