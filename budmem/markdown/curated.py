"""Build MEMORY.md: its skeleton, missing headings, and bullets under the right one."""

import re
from collections.abc import Iterable, Sequence

from budmem.entry import GENERAL, Entry
from budmem.markdown import render, splice
from budmem.markdown.bullets import Lead, is_placeholder
from budmem.markdown.document import Document, Heading
from budmem.markdown.inline import escape
from budmem.markdown.sections import SECTIONS, SERVICES, TITLE, key
from budmem.markdown.splice import Splice

# Other tools' skeletons have comments that only say what a section is for. Any other comment was
# written by a person, and is kept.
_SECTION_LABEL = re.compile(
    r"(?i)(?!.*\b(?:todo|fixme|keep|not|ask|see)\b)(?:[\w/&-]+ ){0,5}(?:learnings|preferences"
    r"|practices|standards"
    r"|conventions|decisions|choices|patterns|to avoid|go(?:es)? here|and (?:their )?rationale)"
)


def skeleton(services: Iterable[str]) -> str:
    lines = [f"# {TITLE}"]
    for name, placeholder in SECTIONS.items():
        lines += ["", f"## {name}"]
        if name == SERVICES:
            for service in dict.fromkeys([*services, GENERAL]):
                lines += ["", f"### {escape(service)}", "", "<!-- Nothing yet -->"]
        else:
            lines += ["", f"<!-- {placeholder} -->"]
    return "\n".join(lines) + "\n"


def bullet(entry: Entry, noted: Iterable[str] = (), *, keep_title: bool = False) -> list[str]:
    """Spell an entry as a bullet, with the fields named in `noted` in its comment."""
    lead = Lead(
        "- ",
        "",
        render.stamp(entry),
        id=entry.id,
        notes=render.notes(entry, noted),
        retired=entry.stale or "",
    )
    lines = render.loose_entry(entry, lead, keep_title=keep_title)
    return splice.strike(lines) if entry.superseded else lines


def insert(document: Document, section: Sequence[str], lines: Sequence[str]) -> Splice:
    """Put lines at the end of a section's own text, creating the headings that are missing."""
    parent: Heading | None = None
    for depth, name in enumerate(section):
        heading = next(
            (found for found in _under(document, parent) if key(found.name) == key(name)), None
        )
        if heading is None:
            level = parent.level + 1 if parent else 2
            blocks = [
                [f"{'#' * min(level + n, 6)} {escape(new)}"]
                for n, new in enumerate(section[depth:])
            ]
            if lines:
                blocks.append(list(lines))
            return _place(document, _room_for(document, parent, name), blocks)
        parent = heading
    if parent is None or not lines:
        return _place(document, len(document.lines), [lines] if lines else [])
    return _extend(document, parent, lines)


def _under(document: Document, parent: Heading | None) -> list[Heading]:
    if parent is None:
        return sorted(document.headings, key=lambda heading: heading.level)
    end = end_of(document, parent, parent.level)
    return [heading for heading in document.headings if parent.line < heading.line < end]


def end_of(document: Document, heading: Heading, level: int) -> int:
    """The line of the next heading at `level` or above, or else the file's end."""
    later = (
        other.line
        for other in document.headings
        if other.line > heading.line and other.level <= level
    )
    return next(later, len(document.lines))


def _room_for(document: Document, parent: Heading | None, name: str) -> int:
    """Return the line for a new heading: its parent's end, or its place in the standard order."""
    if parent:
        return end_of(document, parent, parent.level)
    order = [key(section) for section in SECTIONS]
    later = order[order.index(key(name)) + 1 :] if key(name) in order else []
    lines = (
        heading.line
        for heading in document.headings
        if heading.level == 2 and key(heading.name) in later
    )
    return next(lines, len(document.lines))


def _extend(document: Document, heading: Heading, lines: Sequence[str]) -> Splice:
    end = end_of(document, heading, 6)
    spans = [span for span in document.spans if heading.line < span.start < end]
    # Under an entry that has a heading, a bullet would read as more of that entry.
    end = next((span.start for span in spans if span.form == "headed"), end)
    spans = [span for span in spans if span.start < end]
    if spans and spans[-1].form == "item" and not (document.closer and end == len(document.lines)):
        last = spans[-1].end
        is_spaced_list = len(spans) > 1 and spans[-2].end < spans[-1].start
        gap = [""] if is_spaced_list else []
        return Splice(last, last, [*gap, *lines, *_gap_before(document, last)])
    filled = [
        number
        for number in range(heading.line + 1, end)
        if document.lines[number].strip(" \t\r\n-*_")
    ]
    if not spans and len(filled) == 1 and labels_empty_section(document.lines[filled[0]].strip()):
        return _place(document, filled[0], [lines], replacing=1)
    return _place(
        document, max([heading.line, *filled, *(span.end - 1 for span in spans)]) + 1, [lines]
    )


def labels_empty_section(line: str) -> bool:
    if not (line.startswith("<!--") and line.endswith("-->")):
        return is_placeholder(line)
    words = line[4:-3].strip()
    return (
        words in SECTIONS.values()
        or is_placeholder(words)
        or bool(_SECTION_LABEL.fullmatch(words[:100]))
    )


def _place(
    document: Document, at: int, blocks: Sequence[Sequence[str]], replacing: int = 0
) -> Splice:
    """Insert blocks at a line, set apart by blank lines."""
    if not blocks:
        return Splice(at, at, [])
    if (
        not replacing
        and not any(line.strip() for line in document.lines[at:])
        and (document.closer or not at)
    ):
        return splice.append(document, blocks)
    lines = [line for block in blocks for line in ("", *block)]
    end = at + replacing
    if not at or not document.lines[at - 1].strip():
        del lines[0]
    return Splice(at, end, lines + _gap_before(document, end))


def _gap_before(document: Document, number: int) -> list[str]:
    """Return the blank line that must precede line `number`, if that line has text."""
    return [""] if splice.has_text(document, number) else []
