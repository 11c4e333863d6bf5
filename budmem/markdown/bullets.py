"""Read an entry that has no heading: a list item, a paragraph or a table row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote as unpercent

from budmem.entry import ID_PATTERN, LONG_LISTS, Entry
from budmem.markdown.document import Document, Form, Span
from budmem.markdown.fields import looks_like_guard, name_of, read_field, unescape
from budmem.markdown.log_entries import VERBATIM, strip_flags, unquote
from budmem.markdown.sections import SECTIONS
from budmem.text import date_formats
from budmem.text.lazy_regex import lazy_regex

_MARKER = lazy_regex(r"\s*(?:[-+*]|\d{1,9}[.)])(?:\s+|$)")
_ENDS_PARAGRAPH = lazy_regex(r"\s*(?:$|```|~~~|>)")
_NOTE = lazy_regex(rf"(?i)<!--\s*id:\s*({ID_PATTERN})\s*((?:;[^<>]*)?)-->")
_LABEL = lazy_regex(r"[A-Za-z]+(?: [a-z]+)?:")
_RETIRED = lazy_regex(r"(?i)(?:^| )\[retired(?:: ?| )(\d{4}-\d\d-\d\d)\](?=(?:~~)?$)")
_DATED = lazy_regex(rf"[*_]\(({date_formats.DATE})\)[*_]$")
_OPENS_WITH_DATE = lazy_regex(
    rf"\[?({date_formats.DATE})(?:[ T]{date_formats.TIME})?(?:\]|:| [-\u2013\u2014] )"
)
_TITLED = lazy_regex(
    r"\*\*((?:\\.|(?!\*\*)[^\\\n]){1,900}?)(?:\*\*:|:\*\*(?!:))(?:[ \t]+|$)", re.MULTILINE
)
_STRUCK = lazy_regex(r"~~(?!~)((?:(?!~~).)+)~~(\.?)", re.DOTALL)
_PLACEHOLDER = lazy_regex(
    r"(?i)[-\s*_(\[.…]*(?:(?:tbd|tba|todo|n/a|none|empty|placeholder|coming soon"
    r"|(?:none|nothing)(?: here)? (?:yet|so far)"
    r"|no [\w -]{1,40} yet|to be (?:added|filled(?: in)?|written)"
    r"|add [\w -]{1,40} here)[-\s*_)\].…]*)?"
)
# Matches the text of a placeholder comment from another tool's template, such as
# `<!-- Coding standards -->`. It only says what a section is for, so the section's first entry may
# replace it. Any other HTML comment is assumed to be written by a person, and is kept.
_SECTION_LABEL = (
    r"(?i)(?!.*\b(?:todo|fixme|keep|not|ask|see)\b)(?:[\w/&-]+ ){0,5}(?:learnings|preferences"
    r"|practices|standards|conventions|decisions|choices|patterns|to avoid|go(?:es)? here"
    r"|and (?:their )?rationale)"
)
# Early versions of budmem began each MEMORY.md with this paragraph. It is not read as an entry.
_TEMPLATE_PROSE = (
    "Curated, persistent knowledge that remains true across sessions."
    " Entries are promoted here from daily learnings via `/budmem promote`."
)
_DATE_REACH = 60  # a date that ends a line starts within this many characters of the end
_GUARD_UNDER_BULLET = (
    "A guard under a bullet is only text. Give it with `budmem edit`, which puts it in the comment."
)


@dataclass(frozen=True)
class Lead:
    """The first line of an entry that has no heading, such as a bullet.

    Its layout is `marker words stamp [RETIRED:day] [FLAGS] <!-- id:...; notes -->`. For example,
    `marker` is "- ", `words` is the entry's text, and `stamp` is a date such as `_(2026-03-04)_`.
    """

    marker: str
    words: str
    stamp: str = ""
    flags: frozenset[str] = frozenset()
    id: str = ""
    notes: tuple[str, ...] = ()  # each is "Label: value"
    tail: str = ""  # the `|` that closes a table row
    retired: str = ""  # the date on which the entry was retired, or ""

    @property
    def marks(self) -> list[str]:
        """The bracketed words that show the entry's state to somebody who reads the file."""
        retired = [f"[RETIRED:{self.retired}]"] if self.retired else []
        return retired + [f"[{flag.upper()}]" for flag in sorted(self.flags)]


def read_lead(line: str, form: Form) -> Lead:
    """Parse the first line of an entry that has no heading into its text, date, flags and id.

    Anything that somebody typed after the `<!-- id:... -->` comment is appended to the text.
    """
    bullet = _MARKER.match(line) if form == "item" else None
    marker = bullet[0] if bullet else line.removesuffix(line.lstrip())
    words, tail = line[len(marker) :], ""
    if form == "row" and words.endswith("|"):
        words, tail = words[:-1].rstrip(), " |"
    added, late = "", frozenset[str]()
    if note := _last_note(words):
        added, late = strip_flags(words[note.end() :].rstrip())
        words = words[: note.start()].rstrip()
        if added.strip() == "~~":
            words, added = f"{words}~~", ""
    words, flags = strip_flags(words)
    retired = ""
    if note:  # without an id comment, "[RETIRED:day]" is ordinary text
        words, before_note = _strip_retired(words)
        added, after_note = _strip_retired(added)
        retired = before_note or after_note
    closing = "~~" if words.endswith(("_~~", "*~~")) else ""
    words, stamp = _strip_stamp(words.removesuffix(closing))
    notes = _split_notes(note[2]) if note else ()
    words += closing
    # Text that is struck through, as in `~~text~~`, marks the entry as superseded. `added` is text
    # that somebody typed after the id comment. Appending it after the closing `~~` would make the
    # entry count as current again. So remove the `~~`, and set the "superseded" flag instead.
    if added and (plain := _without_strike(words)):
        words, late = plain, late | {"superseded"}
    words = _extended(words, added)
    return Lead(
        marker, words, stamp, flags | late, note[1].lower() if note else "", notes, tail, retired
    )


def _strip_retired(words: str) -> tuple[str, str]:
    """Return `words` without a final `[RETIRED:date]`, and that date, or "" if there is none."""
    found = _RETIRED.search(words)
    return (words[: found.start()] + words[found.end() :], found[1]) if found else (words, "")


def _last_note(line: str) -> re.Match[str] | None:
    """Return the line's last `<!-- id:... -->` comment, or None if there is none.

    If that comment is inside a code span, it is only an example, so None is returned too.
    """
    note = max(_NOTE.finditer(line), key=re.Match.start, default=None)
    if note and line.count("`", 0, note.start()) % 2 and line.count("`", note.end()) % 2:
        return None
    return note


def _extended(words: str, added: str) -> str:
    """Append `added`, the text typed after an entry's id comment, to the entry's `words`."""
    if re.match(r"[\s(]|[^\W_]", added):
        added = f" {added.strip()}"
    return (words + added).lstrip()


def _without_strike(words: str) -> str | None:
    """Return struck-through words without the `~~`, or None if they are not struck through."""
    titled = _TITLED.match(words)
    start = titled.end() if titled else 0
    struck = _STRUCK.fullmatch(words, start)
    return words[:start] + struck[1] + struck[2] if struck else None


def rejoined(lines: Sequence[str], form: Form) -> list[str]:
    """Return an entry's lines with its date, flags and id comment moved back to the first line.

    Re-wrapping the text can push them onto a later line, where they would not be parsed.
    """
    lines = list(lines)
    if form in ("item", "paragraph") and len(lines) > 1 and not _last_note(lines[0]):
        for number, line in enumerate(lines[1:], 1):
            if _MARKER.match(line) or _ENDS_PARAGRAPH.match(line):
                break
            if note := _last_note(line):
                lead = read_lead(line.rstrip(), "paragraph")
                lines[0] = " ".join(
                    filter(None, (lines[0].rstrip(), lead.stamp, *lead.marks, note[0]))
                )
                lines[number] = (lead.marker + lead.words).rstrip()
                break
    return lines


def noted_fields(document: Document, span: Span) -> list[str]:
    """Return the names of the fields that an entry without a heading sets in its comment."""
    if span.form == "headed":
        return []
    lines = [line.rstrip() for line in document.lines[span.start : span.end]]
    notes = read_lead(rejoined(lines, span.form)[0], span.form).notes
    return [name for note in notes if (name := name_of(note.partition(":")[0]))]


def _split_notes(comment: str) -> tuple[str, ...]:
    """Split the contents of an entry's HTML comment at semicolons into "Label: value" strings.

    A guard pattern or an "Applies when" phrase may itself contain a semicolon. budmem escapes it,
    but people who edit by hand do not. So a part that has no label and follows one of those fields
    is joined back to that field.
    """
    notes: list[str] = []
    for note in filter(str.strip, comment.split(";")):
        if (
            notes
            and name_of(notes[-1].partition(":")[0]) in LONG_LISTS
            and not _LABEL.match(note.lstrip())
        ):
            notes[-1] += f";{note}"
        else:
            notes.append(note)
    return tuple(map(str.strip, notes))


def _strip_stamp(text: str) -> tuple[str, str]:
    """Return a text without the date that ends it, such as `_(2026-03-04)_`, and that date."""
    found = _DATED.search(text, max(0, len(text) - _DATE_REACH))
    return (text[: found.start()].rstrip(), found[0]) if found else (text, "")


def _is_placeholder(text: str) -> bool:
    return len(text) < 80 and bool(_PLACEHOLDER.fullmatch(text))


def labels_empty_section(line: str) -> bool:
    """Whether a line is an empty section's placeholder, which the first entry should replace."""
    line = line.strip()
    if not (line.startswith("<!--") and line.endswith("-->")):
        return _is_placeholder(line)
    words = line[4:-3].strip()
    is_label = words in SECTIONS.values() or re.fullmatch(_SECTION_LABEL, words[:100])
    return bool(is_label) or _is_placeholder(words)


def read_loose(
    document: Document,
    lines: Sequence[str],
    form: Form,
    start: int,
    end: int,
    inherited: dict[str, Any],
) -> Span | None:
    """Parse `lines[start:end]` as an entry without a heading, such as a bullet or a paragraph.

    Return None if the lines are only a placeholder, such as "TBD", or the boilerplate of a
    template.
    """
    first, *others = rejoined(lines[start:end], form)
    lead = read_lead(first, form)
    indent = len(lead.marker) if form == "item" else 0
    rest = [line[:indent].lstrip() + line[indent:] for line in others]
    for number in range(start + 1, end):
        if looks_like_guard(lines[number]):
            document.note(number, _GUARD_UNDER_BULLET)
    text, stamp = "\n".join([lead.words + lead.tail, *rest]), lead.stamp
    if not stamp and not lead.id:
        text, stamp = _strip_stamp(text)
    text, struck = _unstrike(text)
    title = section = inherited.get("section") or ""
    if form == "item" and (titled := _TITLED.match(text)) and text[titled.end() :].strip():
        title, text = unescape(titled[1]), text[titled.end() :]
        if not struck:
            text, struck = _unstrike(text)
    quote = [line for line in text.split("\n") if line not in ("", VERBATIM)]
    if all(line.startswith(">") for line in quote):
        verbatim = VERBATIM in rest
        quoted = document.lines[start + 1 : end] if verbatim else text.split("\n")
        text = "\n".join(unquote(line, verbatim) for line in quoted if line.strip() != VERBATIM)
    if not text.strip() or (_is_placeholder(text) and not lead.id and title == section):
        return None
    if form == "paragraph" and not lead.id and " ".join(text.split()) == _TEMPLATE_PROSE:
        return None
    values = inherited | _noted_values(document, start, lead, stamp or text)
    entry = Entry(
        **values,
        id=lead.id,
        title=title,
        text=text.strip(),
        path=document.path,
        line=start + 1,
        end_line=end,
        superseded=struck or "superseded" in lead.flags,
    )
    return Span(entry, form, has_id=bool(lead.id))


def _unstrike(text: str) -> tuple[str, bool]:
    """Remove `~~` strikethrough from a text, and return the result and whether it was struck.

    The `~~` may surround the whole text, or each line separately.
    """
    parts = [text] if _STRUCK.fullmatch(text) else text.split("\n")
    if not _STRUCK.fullmatch(parts[0]):
        return text, False
    plain = (found[1] + found[2] if (found := _STRUCK.fullmatch(part)) else part for part in parts)
    return "\n".join(plain), True


def _noted_values(document: Document, start: int, lead: Lead, dated: str) -> dict[str, Any]:
    """Return the fields that an entry's first line sets, as a map from name to value.

    The fields come from the `<!-- id:... -->` comment, and from a `[PROMOTED]` or `[RETIRED]` flag.

    If the comment gives no date, the date is read from the start of `dated`, if it has one. The
    caller passes the entry's date stamp, such as `_(2026-03-04)_`, or else the entry's text.
    """
    found = _DATED.match(dated) or _OPENS_WITH_DATE.match(dated)
    notes = [f"Date:{found[1]}", *lead.notes] if found else list(lead.notes)
    if lead.retired:
        notes.append(f"Stale:{lead.retired}")
    values: dict[str, Any] = {"promoted": True} if "promoted" in lead.flags else {}
    for label, _, raw in (note.partition(":") for note in notes):
        if (name := name_of(label)) and name != "id":
            value = read_field(document, start, name, [unpercent(raw.strip())])
            if value is not None:
                values[name] = value
    return values
