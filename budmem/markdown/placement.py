"""Put new entries in a file: bullets under their headings, and log entries at the end."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from budmem.config import is_curated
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
from budmem.markdown import render, sections, splice, tables
from budmem.markdown.bullets import Lead, labels_empty_section
from budmem.markdown.document import Document, Heading
from budmem.markdown.fields import escape
from budmem.markdown.log_entries import read_title
from budmem.markdown.sections import SECTIONS, SERVICES, TITLE, key
from budmem.markdown.splice import Splice

Names = tuple[str, ...]  # the path of headings down to a section, without the file's title
Lines = list[str]

_DEEPEST = 5  # the most nested sections, since they use heading levels 2 to 6


def skeleton(services: Iterable[str]) -> str:
    """Return the text of a new MEMORY.md."""
    lines = [f"# {TITLE}"]
    for name, placeholder in SECTIONS.items():
        lines += ["", f"## {name}"]
        if name == SERVICES:
            for service in dict.fromkeys([*services, GENERAL]):
                lines += ["", f"### {escape(service)}", "", "<!-- Nothing yet -->"]
        else:
            lines += ["", f"<!-- {placeholder} -->"]
    return "\n".join(lines) + "\n"


def bullet(entry: Entry, noted: Iterable[str] = ()) -> Lines:
    """Format an entry as a bullet.

    `noted` names the entry's fields to write in an HTML comment on the bullet, such as "tags".
    """
    return render.loose_entry(entry, _lead(entry, noted))


def _lead(entry: Entry, noted: Iterable[str]) -> Lead:
    notes = render.notes(entry, noted)
    return Lead("- ", "", render.stamp(entry), id=entry.id, notes=notes, retired=entry.stale or "")


def insert(document: Document, section: Sequence[str], lines: Lines) -> Splice:
    """Return a splice that adds `lines` to a section, before any subsections.

    `section` is a path of headings, and missing headings are created. Its first heading is looked
    for at any depth, since people reorganise MEMORY.md.
    """
    first = key(section[0])
    if named := [heading for heading in document.headings if key(heading.name) == first]:
        section = [*min(named, key=lambda heading: heading.level).names, *section[1:]]
    # A new section goes in its usual place in MEMORY.md: before the first existing section that
    # comes after it in `SECTIONS`.
    order = _keys(SECTIONS)
    later = order[order.index(first) :] if first in order else ()
    starts = (
        each.line for each in document.headings if each.level == 2 and key(each.name) in later
    )
    splices = _Additions(
        document, {tuple(section): lines}, next(starts, len(document.lines))
    ).splices()
    return splices[0] if splices else Splice(0, 0, [])


def place(
    document: Document,
    entries: Sequence[Entry],
    day: str | None,
    heads: Mapping[str, str],
    *,
    bullets: bool = True,
) -> list[Splice]:
    """Return the splices (line edits) that add imported entries to a file.

    `day` is the date in the file's name. `heads` is for entries that were rows of a table: it maps
    each such entry's id to the table's header row.

    If an entry has a `log_path`, the daily log at that path holds a second copy of the entry. The
    entry's fields are stored in that copy, so they are not written in this file.
    """
    is_new = not any(map(str.strip, document.lines))
    title = next((heading.name for heading in document.headings[:1] if not heading.names), None)
    if is_new:
        title = _new_title(document, entries[0], day)
    grouped = defaultdict[Names, Lines](list)
    above: Lines = []  # entries that had no heading above them, and so go above the file's title
    headed, rows, last_table = [], [], None
    ends = tables.ends(document)
    for entry in entries:
        if not is_curated(document.path) and not (bullets and _is_loose(entry)):
            headed.append(render.log_entry(entry, with_date=entry.date != day))
            continue
        names = () if entry.section == title else _names(entry)
        head = heads.get(entry.id, "")
        lines = _loose(entry, names if is_curated(document.path) else (), day, head)
        table = (entry.section, head) if tables.columns(lines[0]) else None
        if table in ends:
            rows.append(Splice(ends[table], ends[table], lines))
            continue
        group = grouped[names] if entry.section or not title else above
        if not table:
            _add_lines(group, lines)
        elif table == last_table:
            group += lines
        else:
            # Start a new table, and write its header row here: the import may have skipped that row
            # as a duplicate of another table's header.
            rule = "|" + " --- |" * tables.columns(head)
            _add_lines(group, [*lines, rule] if entry.text == head else [head, rule, *lines])
        last_table = table
    if is_new:
        blocks = [above, [f"# {escape(title)}"] if title else [], *_tree(grouped, 2), *headed]
        return [splice.append(document, filter(None, blocks))]
    additions = _Additions(document, grouped, len(document.lines))
    if above:
        additions.put(document.headings[0].line, [above])
    additions.put(len(document.lines), headed)
    return rows + additions.splices()


class _Additions:
    """Works out where groups of lines go in a file, and which headings they need."""

    def __init__(self, document: Document, grouped: Mapping[Names, Lines], room: int) -> None:
        """Plan the additions. New top-level sections are inserted at line number `room`."""
        self._document = document
        self._splices: list[Splice] = []
        # Maps a line number to the blocks of new lines to insert before that line.
        self._blocks = defaultdict[int, list[Lines]](list)
        outline = {_keys(heading.names): heading for heading in reversed(document.headings)}
        present = defaultdict[Names, Lines](list)
        # The sections to create, keyed by their nearest existing parent heading.
        missing = defaultdict[Names, dict[Names, Lines]](dict)
        for names, lines in grouped.items():
            keys = _keys(names)
            while keys and keys not in outline:
                keys = keys[:-1]
            if len(keys) < len(names):
                missing[keys][names[len(keys) :]] = lines
            elif lines:
                _add_lines(present[keys], lines)
        for keys, lines in present.items():
            if keys in outline:
                self._extend(outline[keys], lines)
            else:
                self.put(self._own_end(-1), [lines])
        top_sections = missing.pop((), {})
        for keys in sorted(missing, key=len, reverse=True):
            parent = outline[keys]
            self.put(self._section_end(parent), _tree(missing[keys], parent.level + 1))
        self.put(room, _tree(top_sections, 2))

    def put(self, at: int, blocks: Sequence[Lines]) -> None:
        """Add blocks after the last text that precedes line `at`."""
        lines = self._document.lines
        if self._document.closer and not any(map(str.strip, lines[at:])):
            # The file ends inside an unclosed code fence or comment, which includes the trailing
            # blank lines, so add the blocks after those lines.
            at = len(lines)
        else:
            while at and not lines[at - 1].strip():
                at -= 1
        if blocks:
            self._blocks[at] += blocks

    def splices(self) -> list[Splice]:
        document, splices = self._document, list(self._splices)
        for at, blocks in self._blocks.items():
            if at == len(document.lines):
                splices.append(splice.append(document, blocks))
            else:
                lines = [line for block in blocks for line in ("", *block)]
                splices.append(Splice(at, at, (lines if at else lines[1:]) + self._gap_before(at)))
        return splices

    def _extend(self, heading: Heading, lines: Lines) -> None:
        """Add lines under an existing heading, before its subsections.

        They continue the section's list, replace its placeholder, or else follow its text.
        """
        document, end = self._document, self._own_end(heading.line)
        spans = [span for span in document.spans if heading.line < span.start < end]
        filled = [n for n in range(heading.line, end) if document.lines[n].strip(" \t\r\n-*_")]
        ends_open = document.closer and end == len(document.lines)
        # Only a bullet may directly follow a list. A paragraph or a table row there would be parsed
        # as part of the list's last item.
        is_item = not lines[0].startswith(("**", "~~", "|"))
        if spans and spans[-1].form == "item" and is_item and not ends_open:
            last = spans[-1].end
            is_spaced_list = len(spans) > 1 and spans[-2].end < spans[-1].start
            gap = [""] if is_spaced_list else []
            self._splices.append(Splice(last, last, gap + lines + self._gap_before(last)))
        elif not spans and len(filled) == 2 and labels_empty_section(document.lines[filled[1]]):
            label = filled[1]
            gap = self._gap_before(label - 1)
            self._splices.append(
                Splice(label, label + 1, gap + lines + self._gap_before(label + 1))
            )
        else:
            self.put(max([filled[-1] + 1, *(span.end for span in spans)]), [lines])

    def _own_end(self, line: int) -> int:
        """Return the line number of the first heading after `line`, or else the end of the file.

        Both section headings and the headings of log entries count.
        """
        document = self._document
        starts = [heading.line for heading in document.headings]
        starts += [span.start for span in document.spans if span.form == "headed"]
        return min((start for start in starts if start > line), default=len(document.lines))

    def _section_end(self, heading: Heading) -> int:
        for other in self._document.headings:
            if other.line > heading.line and other.level <= heading.level:
                return other.line
        return len(self._document.lines)

    def _gap_before(self, number: int) -> Lines:
        """Return a blank line to insert before line `number` if that line has text, or else []."""
        return [""] if splice.has_text(self._document, number) else []


def _keys(names: Iterable[str]) -> Names:
    return tuple(map(key, names))


def _tree(grouped: Mapping[Names, Lines], level: int) -> list[Lines]:
    """Return blocks of lines that put each group in `grouped` under its own new headings.

    Each key of `grouped` is a path of headings. With `level` 2, the key `("API", "Auth")` puts its
    lines under `## API` and then `### Auth`.
    """
    blocks = [grouped[()]] if grouped.get(()) else []
    children = defaultdict[str, dict[Names, Lines]](dict)
    for names, lines in grouped.items():
        if names:
            children[names[0]][names[1:]] = lines
    for name, below in children.items():
        blocks += [[f"{'#' * min(level, 6)} {escape(name)}"], *_tree(below, level + 1)]
    return blocks


def _add_lines(group: Lines, lines: Lines) -> None:
    """Add lines to a group, after a blank line unless they continue a list of bullets."""
    if group and not (group[-1].startswith(("- ", "  ")) and lines[0].startswith("- ")):
        group.append("")
    group += lines


def _is_loose(entry: Entry) -> bool:
    """Whether an entry sits under a section's heading with none of its own, as a bullet does."""
    has_heading = entry.time or (has_own_title(entry) and opens(entry.title, entry.text))
    return bool(entry.section) and not has_heading


def _new_title(document: Document, first: Entry, day: str | None) -> str | None:
    if is_curated(document.path):
        return TITLE
    name = first.section or ""
    # The first imported entry's section may really be the title of the file that it came from. If
    # so, reuse it as the title. Assume so if the section is a single heading, and either the
    # heading has a date or the entry is a log entry with a time.
    if name and SECTION_SEPARATOR not in name and (first.time or read_title(f"# {name}").date):
        return name
    return day and render.log_title(day).removeprefix("# ")


def _names(entry: Entry) -> Names:
    """Return the path of headings to put an entry under.

    A heading that would be parsed as the start of a log entry, because it opens with a date or a
    bracketed time or id, gets the prefix "Notes: ".
    """
    names = []
    for name in entry.section.split(SECTION_SEPARATOR, _DEEPEST - 1) if entry.section else []:
        title = read_title(f"## {escape(name)}")
        names.append(f"Notes: {name}" if title.bracketed or title.date else name)
    return tuple(names)


def _loose(entry: Entry, curated_names: Names, day: str | None, table_head: str) -> Lines:
    """Format an imported entry as a bullet, a table row or a paragraph.

    If the entry's text starts with bold words, it is written as a paragraph. In a bullet, those
    words would later be parsed as the entry's title.
    """
    implied = vars(Entry(id=entry.id, title="", text="", **sections.implied_by(curated_names)))
    noted = [name for name in FIELDS if name != "date" and getattr(entry, name) != implied[name]]
    if entry.date == day:
        entry = replace(entry, date=None)
    lead = _lead(entry, () if entry.log_path else noted)
    if entry.promoted and not is_curated(entry.path):
        lead = replace(lead, flags=frozenset({"promoted"}))
    is_derived = not entry.section and entry.title == shorten(entry.text, TITLE_WIDTH)
    if has_own_title(entry) and not is_derived:
        return render.loose_entry(entry, lead, keep_title=not entry.log_path)
    if tables.columns(table_head) and tables.columns(entry.text):
        lead = replace(lead, marker="", tail=" |")
    elif entry.text.startswith("**"):
        lead = replace(lead, marker="")
    return render.loose_entry(entry, lead)
