"""Format entries as lines of markdown, so that any text parses back unchanged."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

from budmem.config import CURATED, is_curated
from budmem.entry import FIELDS, Entry, has_own_title, opens
from budmem.markdown.bullets import Lead, read_lead
from budmem.markdown.fields import escape, spell_value
from budmem.markdown.log_entries import VERBATIM
from budmem.markdown.parse import parse

# Matches text that Prettier would reformat, or that budmem's parser would normalise.
_FRAGILE = re.compile(
    r"[*\\]|(?<![^\W_])_|_(?![^\W_])|[^\S\n]{2}|[^\S \n]| $|\n\n\n|^[^\w\n`\"'(]|^\d+[.)]|\]\(|~~"
    r"|\$.*\$|\[\[",
    re.MULTILINE,
)
_CODE = re.compile(r"(?<!`)`[^`\s]+(?: [^`\s]+)*`(?!`)")
# Characters to percent-encode inside an HTML comment. If a combining accent follows such a
# character, it is encoded too. Otherwise the accent would attach to the "B" of an escape like
# "%3B".
_UNSAFE_IN_NOTE = re.compile("[%;<>|][\u0300-\u036f]*|-(?=-)")
# In a daily log, how many of an entry's field lines come before its unique id line. Two entries can
# then start with at most three identical lines below their headings: a blank line and two fields.
# With four, git would split a merge conflict at those lines and mix up the two entries. See
# `log_entry`.
_FIELDS_ABOVE_ID = 2


def log_title(day: str) -> str:
    return f"# {day} Learnings"


def log_entry(entry: Entry, *, with_date: bool = False) -> list[str]:
    """Return an entry's lines for a daily log, laid out so that git's merge keeps them together.

    When two branches each add an entry, git reports a conflict. If the two entries share four lines
    in a row, git splits the conflict there. If they share their last line, git moves that line out
    of the conflict. Either way, resolving it by keeping both sides would mix up the entries.

    The id is unique, so it is used to break up shared lines. It goes in the middle of the fields,
    and again after a text of several lines.
    """
    left_out = ("id",) if with_date else ("id", "date")
    fields = [line for name in FIELDS if name not in left_out and (line := field_line(entry, name))]
    fields.insert(_FIELDS_ABOVE_ID, field_line(entry, "id"))
    end_mark = [f"<!-- end of {entry.id} -->", ""] if "\n" in entry.text else []
    heading = f"## [{entry.time or entry.id}] {escape(entry.title)}{flags(entry)}"
    return [heading, "", *fields, "", *quote(entry.text), "", *end_mark, "---"]


def field_line(entry: Entry, name: str) -> str:
    value = spell_value(entry, name)
    return f"**{FIELDS[name].label}**: {value}" if value else ""


def flags(entry: Entry) -> str:
    promoted = " [PROMOTED]" if entry.promoted and not is_curated(entry.path) else ""
    return f"{promoted} [SUPERSEDED]" if entry.superseded else promoted


def quote(text: str) -> list[str]:
    """Format a text as a block quote.

    If the Prettier formatter might alter the text, put a prettier-ignore comment above the quote.
    """
    prose = _CODE.sub("code", text)
    fragile = "`" in prose or _FRAGILE.search(prose) or not unicodedata.is_normalized("NFC", text)
    return [VERBATIM, *_quoted(text)] if fragile else _quoted(text)


def _quoted(text: str) -> list[str]:
    return [f"> {line}" if line else ">" for line in text.split("\n")]


def notes(entry: Entry, names: Iterable[str]) -> tuple[str, ...]:
    """Format the named fields as "Label: value", to be put in an HTML comment.

    An entry with no heading, such as a bullet, keeps its fields in such a comment. The `stale`
    field, the date on which the entry was retired, is skipped. Readers should see that date, and
    rendered markdown hides comments. So it is written outside the comment, as [RETIRED:date].
    """
    values = ((FIELDS[name].label, spell_value(entry, name)) for name in names if name != "stale")
    return tuple(
        f"{label}: {_UNSAFE_IN_NOTE.sub(_percent_encoded, value)}"
        for label, value in values
        if value
    )


def _percent_encoded(found: re.Match[str]) -> str:
    return "".join(f"%{byte:X}" for byte in found[0].encode())


def lead_line(lead: Lead) -> str:
    comment = f"<!-- {'; '.join([f'id:{lead.id}', *lead.notes])} -->"
    parts = [lead.words, lead.stamp, *lead.marks, comment]
    return lead.marker + " ".join(filter(None, parts)) + lead.tail


def stamp(entry: Entry) -> str:
    return f"_({entry.date})_" if entry.date else ""


def loose_entry(entry: Entry, lead: Lead, *, keep_title: bool = False) -> list[str]:
    """Format an entry that has no heading, in the simplest way that parses back unchanged.

    `lead` is the entry's parsed first line, which shows whether the entry is a bullet, a paragraph
    or a table row. Keep that form if it can hold the text. Otherwise write a bullet.
    """
    for lines in _spellings(entry, lead, keep_title):
        if _read_back(lines) == [(entry.id, entry.text, False)]:
            break
    if not entry.superseded:
        return lines
    struck = strike(lines)
    return struck if _read_back(struck) == [(entry.id, entry.text, True)] else _flagged(lines)


def _read_back(lines: list[str]) -> list[tuple[str, str, bool]]:
    """Parse lines as if another entry followed, and return each entry's (id, text, superseded)."""
    entries = parse("\n".join([*lines, "", "- the next entry"]), CURATED).entries[:-1]
    return [(entry.id, entry.text, entry.superseded) for entry in entries]


def _spellings(entry: Entry, lead: Lead, keep_title: bool) -> Iterator[list[str]]:
    """Yield ways to format an entry, from the simplest to a block quote that can hold any text."""
    first, *rest = entry.text.split("\n")
    titled = has_own_title(entry) and (keep_title or not opens(entry.title, entry.text))
    if not lead.marker.strip():
        if not titled:
            yield [lead_line(replace(lead, words=first.removesuffix(lead.tail).rstrip())), *rest]
        lead = replace(lead, marker="- ", tail="")
    indent = " " * len(lead.marker)
    title = f"**{escape(entry.title)}**:"
    more = [indent + line if line else "" for line in rest]
    # The date and the id are appended to the first line, which would break an opening code fence.
    # So a text that starts with a fence is always written as a block quote.
    if not first.startswith(("```", "~~~")):
        if not titled:
            yield [lead_line(replace(lead, words=first)), *more]
        yield [lead_line(replace(lead, words=f"{title} {first}")), *more]
    quoted = [indent + line for line in (VERBATIM, *_quoted(entry.text))]
    yield [lead_line(replace(lead, words=title)), *quoted]
    yield [lead_line(replace(lead, words="")), *quoted]


def strike(lines: list[str]) -> list[str]:
    """Mark an entry that has no heading as superseded, by striking through its first paragraph.

    Where `~~` would not work, as in a table row, add a [SUPERSEDED] flag instead.
    """
    lead = _lead_of(lines)
    if (
        lead.tail
        or not lead.words
        or "~~" in "".join(lines)
        or re.search(r"^(?:```|[>~#|])|[~\\]$", lead.words)
    ):
        return _flagged(lines)
    struck = [lead_line(replace(lead, words=f"~~{lead.words}~~"))]
    for line in lines[1:]:
        words = line.strip()
        if not words[:1].isalpha() or "~" in words or line.index(words) > len(lead.marker):
            break
        struck.append(line.replace(words, f"~~{words}~~"))
    return struck + lines[len(struck) :]


def _flagged(lines: list[str]) -> list[str]:
    """Add [SUPERSEDED] to the first line of an entry that has no heading."""
    lead = _lead_of(lines)
    return [lead_line(replace(lead, flags=lead.flags | {"superseded"})), *lines[1:]]


def _lead_of(lines: list[str]) -> Lead:
    return read_lead(lines[0], "row" if lines[0].endswith("|") else "item")
