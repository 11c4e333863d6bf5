"""Find log entries whose lines are interleaved, and work out what they were.

Git can split the conflict between two new entries into parts. Whoever keeps both sides of each
part, by hand or with a union merge, gets one entry's fields under the other's heading.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from budmem.entry import GUARD_FIELDS, ID_PATTERN
from budmem.markdown.blocks import Block
from budmem.markdown.document import Document, Span
from budmem.markdown.log_entries import END_MARK

_ID_LINE = re.compile(rf"\*\*Id\*\*: ({ID_PATTERN})")
_MIXED = (
    "Entries are mixed into each other from here to line {}, as keeping both sides of a git "
    "conflict can leave them. Their guards are off. Run `budmem check --fix`, or separate them "
    "by hand."
)
_SEEMS_MIXED = (
    "This entry has no text, and the next seems to hold it, as keeping both sides of a git "
    "conflict can leave them. Run `budmem check --fix`, or separate them by hand. If they are "
    "right, put a blank line between them."
)
# Git splits a merge conflict in two if at least this many consecutive lines inside it are the same
# on both sides. Such a split can separate an entry's heading from its text.
_SHARED_LINES = 4


def note_mixed_entries(document: Document, lines: Sequence[str], blocks: Sequence[Block]) -> None:
    """Record a problem in `document` if a bad merge has interleaved the lines of its entries.

    A misplaced id, such as a second Id field in one entry, proves that this happened. The guards of
    the affected entries are then dropped from `document`, since it is unknown which entry each
    guard belongs to. An odd layout alone is not proof, because somebody may have typed the file
    that way. In that case the guards are kept.
    """
    if document.conflicted:
        return
    spans = document.spans
    unclosed = [n for n, (span, after) in enumerate(pairwise(spans)) if _runs_into(span, after)]
    suspects = [n for n in unclosed if _has_lost_its_text(spans[n], spans[n + 1], lines)]
    mixed = set(_with_foreign_ids(spans, lines, blocks))
    # If an entry is cut short by the next heading, its remaining lines may have ended up further
    # down, after another entry's closing `---`. Look for them there.
    if unclosed:
        orphans = [n for n in range(unclosed[0], len(spans)) if _is_orphan(spans[n], lines)]
        if orphans:
            mixed |= {unclosed[0], *orphans}
    if not mixed:
        for number in suspects:
            document.note(spans[number].start, _SEEMS_MIXED, "mixed")
        return
    first, last = min([*mixed, *suspects]), max(mixed)
    no_guards: dict[str, Any] = dict.fromkeys(GUARD_FIELDS, ())
    for number in range(first, last + 1):
        unguarded = replace(spans[number].entry, **no_guards)
        spans[number] = replace(spans[number], entry=unguarded)
    document.note(spans[first].start, _MIXED.format(spans[last].end), "mixed")


def _has_lost_its_text(span: Span, after: Span, lines: Sequence[str]) -> bool:
    """Whether git's line-by-line merge seems to have moved one entry's text into the next entry.

    `span` is the first entry, and `after` is the next one.
    """
    is_compact = bool(span.fields and lines[span.start + 1])
    if span.body or not after.body or is_compact:
        return False
    above_text = lines[after.start + 1 : after.body[0]]
    if len(above_text) < _SHARED_LINES or all(above_text):
        return False
    # If both headings show the same time of day, they are probably two versions of one entry's
    # heading. A merge can keep both versions when one side changed the title or added a flag such
    # as `[PROMOTED]`.
    is_second_heading = span.entry.time == after.entry.time
    return len(after.body) > 1 or (after.has_id and (span.has_id or is_second_heading))


def _runs_into(span: Span, after: Span) -> bool:
    """Whether the next entry's heading follows without even a blank line."""
    return span.form == after.form == "headed" and span.end == after.start


def _is_orphan(span: Span, lines: Sequence[str]) -> bool:
    """Whether a paragraph holds an Id line, which shows that an entry has lost its heading."""
    return span.form == "paragraph" and any(map(_ID_LINE.fullmatch, lines[span.start : span.end]))


def _with_foreign_ids(
    spans: Sequence[Span], lines: Sequence[str], blocks: Sequence[Block]
) -> Iterator[int]:
    """Yield the index of each entry that contains another entry's id.

    That id may be in a second Id field, or in an `<!-- end of ID -->` comment.
    """
    written = {n: span for n, span in enumerate(spans) if span.form == "headed" and span.has_id}
    own_lines = {span.fields["id"].start for span in written.values()}
    ids: dict[int, str] = {}
    marks: dict[int, str] = {}
    for block in blocks:
        if block.kind == "comment" and (mark := END_MARK.fullmatch(lines[block.start])):
            marks[block.start] = mark[1]
        elif block.kind == "paragraph":
            for number in range(block.start, block.end):
                if number not in own_lines and (field := _ID_LINE.fullmatch(lines[number])):
                    ids[number] = field[1]
    if not ids and not marks:
        return
    # An `<!-- end of X -->` comment inside entry Y does not always mean a bad merge. Somebody may
    # have copied entry X by hand and changed only its id. So the comment counts as misplaced only
    # if entry X itself lacks that comment.
    unmarked = {
        span.entry.id for span in written.values() if span.entry.id not in _held(marks, span)
    }
    for position, span in written.items():
        if _held(ids, span) - {span.entry.id} or _held(marks, span) & unmarked:
            yield position


def _held(by_line: dict[int, str], span: Span) -> set[str]:
    """Return the ids in `by_line`, a map from line number to id, that lie within `span`."""
    return {by_line[number] for number in range(span.start, span.end) if number in by_line}


def is_mixed(document: Document) -> bool:
    return any(problem.kind == "mixed" for problem in document.problems)


def originals(document: Document, earlier: Sequence[Document]) -> list[tuple[Span, list[str]]]:
    """Work out how to repair interleaved entries from `earlier` versions of the file.

    Return (damaged span, replacement lines) pairs. The first span gets all the restored entries,
    and the other spans get no lines, which means that they are to be removed. Return [] unless the
    restored entries consist of exactly the same lines as the damaged ones.
    """
    versions: dict[str, list[list[str]]] = {}
    for version in earlier:
        if not (is_mixed(version) or version.conflicted):
            for span in version.spans:
                if span.form == "headed":
                    versions.setdefault(_naming_line(version, span), []).append(
                        version.lines_of(span)
                    )
    known_lines = {line for each in versions.values() for lines in each for line in lines}
    damaged: list[Span] = []
    held: list[str] = []
    for span in document.spans:
        lines = document.lines_of(span)
        known = versions.get(_naming_line(document, span), [])
        is_whole = any(_content(lines) == _content(each) for each in known)
        if not is_whole and (known or lines[0] in known_lines):
            damaged.append(span)
            held += lines
    found = [
        next((each for each in versions[line] if _content(each) <= _content(held)), [])
        for line in dict.fromkeys(held)
        if line in versions
    ]
    restored: list[str] = []
    for lines in found:
        # An entry that was written by hand and later given an id is in `found` twice: once without
        # the Id line, and once with it. Keep only the fuller version, by skipping any version whose
        # lines are a subset of another's.
        if not any(_content(lines) < _content(other) for other in found):
            restored += ["", *lines]
    if not damaged or _content(restored) != _content(held):
        return []
    return [(damaged[0], restored[1:]), *((span, []) for span in damaged[1:])]


def _naming_line(document: Document, span: Span) -> str:
    """Return the line that identifies an entry across versions: its Id field, else its heading."""
    return document.lines[span.fields.get("id", [span.start])[0]].rstrip("\r\n")


def _content(lines: Sequence[str]) -> set[str]:
    return set(lines) - {"", "---"}
