"""Place many entries in a file at once: bullets in their sections, log entries at the end.

Build MEMORY.md: its skeleton, missing headings, and bullets under the right one.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from budmem.entry import (
    FIELDS,
    GENERAL,
    SECTION_SEPARATOR,
    TITLE_WIDTH,
    Entry,
    has_own_title,
    opens,
    shorten,
)
from budmem.filenames import CURATED, is_curated
from budmem.markdown import render, sections, splice, tables
from budmem.markdown.bullets import Lead, is_placeholder
from budmem.markdown.document import Document, Heading
from budmem.markdown.fields import escape
from budmem.markdown.log_entries import read_title
from budmem.markdown.parse import parse
from budmem.markdown.sections import SECTIONS, SERVICES, TITLE, key
from budmem.markdown.splice import Splice

Names = tuple[str, ...]

_DEEPEST = 5  # headings of level 2 to 6


def place(
    document: Document,
    entries: Sequence[Entry],
    day: str | None,
    heads: Mapping[str, str],
    *,
    bullets: bool = True,
) -> list[Splice]:
    """Return splices that add entries to a file whose name gives `day`.

    An entry with a `log_path` has its fields in that log. `heads` maps the id of each entry that
    was a row of a table to the head of that table.
    """
    is_new = not any(map(str.strip, document.lines))
    title = _new_title(document, entries[0], day) if is_new else _title(document)
    grouped: defaultdict[Names, list[str]] = defaultdict(list)
    above: list[str] = []  # what had no heading over it, not even a title
    headed, rows, last_head = [], [], None
    ends = tables.ends(document)
    for entry in entries:
        if not is_curated(document.path) and not (bullets and _is_loose(entry)):
            headed.append(render.log_entry(entry, with_date=entry.date != day))
            continue
        names = () if entry.section == title else _names(entry)
        head = heads.get(entry.id, "")
        lines = _loose(
            entry,
            names if is_curated(document.path) else (),
            day,
            as_row=bool(tables.columns(head)),
        )
        table = (entry.section, head) if tables.columns(lines[0]) else None
        if table in ends:
            rows.append(Splice(ends[table], ends[table], lines))
            continue
        group = grouped[names] if entry.section or not title else above
        if table and table != last_head:
            # The head may have been left out as a duplicate of another table's.
            # The head may have been left out as a duplicate of another table's.
            rule = tables.rule_under(head)
            _add_lines(group, [*lines, rule] if entry.text == head else [head, rule, *lines])
        elif table:
            group += lines
        else:
            _add_lines(group, lines)
        last_head = table
    if is_new:
        blocks = [
            above,
            [f"# {escape(title)}"] if title else [],
            *_tree(grouped.items(), 2),
            *headed,
        ]
        return [splice.append(document, filter(None, blocks))]
    splices, rest = _into_existing(document, grouped)
    splices = rows + splices
    if above:
        splices.append(_before(document, document.headings[0].line, [above]))
    tail = [*_tree(rest, 2), *headed]
    return splices + ([_after(splices, splice.append(document, tail))] if tail else [])


def _add_lines(group: list[str], lines: list[str]) -> None:
    """Add lines to a group, after a blank line unless they continue a list of bullets."""
    if group and not (group[-1].startswith(("- ", "  ")) and lines[0].startswith("- ")):
        group.append("")
    group += lines


def _after(earlier: Sequence[Splice], last: Splice) -> Splice:
    """Keep a blank line between two splices at the end of a file."""
    touching = any(each.end == last.start for each in earlier) and last.lines[0]
    return last._replace(lines=["", *last.lines]) if touching else last


def _is_loose(entry: Entry) -> bool:
    """Whether an entry was written under a section's heading, with no heading of its own."""
    return (
        bool(entry.section)
        and not entry.time
        and not (has_own_title(entry) and opens(entry.title, entry.text))
    )


def _title(document: Document) -> str | None:
    return next((heading.name for heading in document.headings[:1] if heading.level == 1), None)


def _new_title(document: Document, first: Entry, day: str | None) -> str | None:
    if is_curated(document.path):
        return sections.TITLE
    name = first.section or ""
    # Headings of these kinds can only have been the title of the file that the entry comes from.
    if name and SECTION_SEPARATOR not in name and (first.time or read_title(f"# {name}").date):
        return name
    return render.log_title(day).removeprefix("# ") if day else None


def _names(entry: Entry) -> Names:
    names = entry.section.split(SECTION_SEPARATOR, _DEEPEST - 1) if entry.section else []
    return tuple(f"Notes: {name}" if _starts_entry(name) else name for name in names)


def _starts_entry(name: str) -> bool:
    title = read_title(f"## {escape(name)}")
    return bool(title.bracketed or title.date)


def _loose(entry: Entry, curated_names: Names, day: str | None, *, as_row: bool) -> list[str]:
    """Spell an entry as a bullet, a table's row or a paragraph.

    A paragraph is for a text that opens in bold, which in a bullet would read as a title.
    """
    implied = vars(Entry(id="", title="", text="", **sections.implied_by(curated_names)))
    fields = [
        name
        for name in FIELDS
        if name not in ("id", "date") and getattr(entry, name) != implied[name]
    ]
    noted = [] if entry.log_path else fields
    entry = replace(entry, date=None) if entry.date == day else entry
    is_untitled = not has_own_title(entry) or (
        not entry.section and entry.title == shorten(entry.text, TITLE_WIDTH)
    )
    lines = bullet(
        replace(entry, superseded=False), noted, keep_title=not (is_untitled or entry.log_path)
    )
    tail = " |" if as_row and tables.columns(entry.text) else ""
    if is_untitled and (tail or entry.text.startswith("**")):
        first, *rest = entry.text.removesuffix(tail).split("\n")
        lead = Lead(
            "", first, render.stamp(entry), id=entry.id, notes=render.notes(entry, noted), tail=tail
        )
        bare = [render.lead_line(replace(lead, retired=entry.stale or "")), *rest]
        lines = bare if _reads_back(bare, replace(entry, superseded=False)) else lines
    if entry.superseded and _reads_back(struck := splice.strike(lines), entry):
        lines, entry = struck, replace(entry, superseded=False)
    words, mark, comment = lines[0].rpartition(" <!--")
    return [words + render.flags(entry) + mark + comment, *lines[1:]]


def _reads_back(lines: list[str], entry: Entry) -> bool:
    read = parse("\n".join(lines), CURATED)
    found = [(each.id, each.text, each.superseded) for each in read.entries]
    return (
        found == [(entry.id, entry.text, entry.superseded)]
        and not read.closer
        and not read.headings
    )


def _tree(groups: Iterable[tuple[Names, list[str]]], level: int) -> list[list[str]]:
    """Bullets under headings that start at `level`."""
    blocks = []
    children: defaultdict[str, list[tuple[Names, list[str]]]] = defaultdict(list)
    for names, lines in groups:
        if names:
            children[names[0]].append((names[1:], lines))
        else:
            blocks.append(lines)
    for name, below in children.items():
        blocks += [[f"{'#' * min(level, 6)} {escape(name)}"], *_tree(below, level + 1)]
    return blocks


def _outline(document: Document) -> dict[Names, Heading]:
    """The first heading of each section, by the keys of its name and of those above it."""
    found: dict[Names, Heading] = {}
    above: list[Heading] = []
    for heading in document.headings[_title(document) is not None :]:
        above = [*(outer for outer in above if outer.level < heading.level), heading]
        found.setdefault(tuple(sections.key(each.name) for each in above), heading)
    return found


def _into_existing(
    document: Document, grouped: dict[Names, list[str]]
) -> tuple[list[Splice], list[tuple[Names, list[str]]]]:
    """Splices for the sections that are there in whole or in part, and the groups that remain."""
    outline = _outline(document)
    present: defaultdict[Names, list[str]] = defaultdict(list)
    missing: defaultdict[Names, list[tuple[Names, list[str]]]] = defaultdict(list)
    for names, lines in grouped.items():
        keys = tuple(map(sections.key, names))
        depth = next((depth for depth in range(len(keys), 0, -1) if keys[:depth] in outline), 0)
        if depth == len(keys):
            _add_lines(present[keys], lines)
        else:
            missing[keys[:depth]].append((names[depth:], lines))
    splices = [
        _at_end_of(document, outline[keys], lines)
        if keys
        else _before(document, _top_end(document), [lines])
        for keys, lines in present.items()
    ]
    rest = missing.pop((), [])
    for keys in sorted(missing, key=len, reverse=True):
        parent = outline[keys]
        end = end_of(document, parent, parent.level)
        splices.append(_before(document, end, _tree(missing[keys], parent.level + 1)))
    return splices, rest


def _at_end_of(document: Document, heading: Heading, lines: list[str]) -> Splice:
    """Insert lines at the end of a heading's own text, even if other headings share its name."""
    later = [
        each._replace(name="")
        for each in document.headings[document.headings.index(heading) + 1 :][:1]
    ]
    insertion = insert(replace(document, headings=[heading, *later]), [heading.name], lines)
    # A paragraph or a table right under a list would be more of its last item.
    is_paragraph = insertion.start == insertion.end and insertion.lines[0].startswith(
        ("**", "~~", "|")
    )
    return insertion._replace(lines=["", *insertion.lines]) if is_paragraph else insertion


def _top_end(document: Document) -> int:
    """Where the text above the first section ends."""
    starts = [heading.line for heading in document.headings[_title(document) is not None :]]
    starts += [span.start for span in document.spans if span.form == "headed"]
    return min(starts, default=len(document.lines))


def _before(document: Document, at: int, blocks: Sequence[Sequence[str]]) -> Splice:
    """Insert blocks after the last text that precedes line `at`."""
    end = at
    while at and not document.lines[at - 1].strip():
        at -= 1
    lines = [line for block in blocks for line in ("", *block)]
    if at == end < len(document.lines):
        lines.append("")
    return Splice(at, at, lines if at else lines[1:])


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
