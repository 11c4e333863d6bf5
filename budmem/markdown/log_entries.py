"""Read an entry that has a heading of its own, as in a daily log."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

from budmem.entry import (
    FIELDS,
    GATHERED_LISTS,
    GUARD_FIELDS,
    ID_PATTERN,
    LONG_LISTS,
    MAX_CUES,
    MAX_LIST,
    Entry,
)
from budmem.markdown.blocks import Block
from budmem.markdown.document import Document, Span
from budmem.markdown.fields import BASIC_FIELDS, looks_like_guard, read_field, split_field, unescape
from budmem.text import date_formats
from budmem.text.lines import tidy
from budmem.text.repeats import MARK

# This comment above a blockquote stops Prettier from reformatting it, and makes budmem read it
# without normalising whitespace or Unicode.
VERBATIM = "<!-- prettier-ignore -->"
# The comment that ends a log entry with a multi-line text. It makes the entry's last lines unique,
# so that a git merge does not interleave two entries. See `render.log_entry`.
END_MARK = re.compile(rf"<!-- end of ({ID_PATTERN}) -->")

FLAG = re.compile(r"(?i)(?<!\\)(?:\*\*)?\[(promoted|superseded)\](?:\*\*)?$")
_INNER_FLAGS = re.compile(r"`[^`]*`|((?: \[(?:PROMOTED|SUPERSEDED)\]){1,2})")
_ID_WITH_REMARK = re.compile(r"(`?[a-z2-7]{8}`?) +[-(<#\u2013\u2014].*")
_HASHES = re.compile(r"\s*(#+)\s*")
_WHEN = (
    rf"(?:(?P<day>{date_formats.DATE})(?:(?:[ T]|, | at )(?P<time>{date_formats.TIME}))?"
    rf"|(?P<time_alone>{date_formats.TIME}))"
)
_STAMP = re.compile(
    rf"(?:(?P<bracket>\[) ?|\*{{0,2}}){_WHEN}"
    r"(?(bracket) ?\](?![(\[])|\*{0,2}(?![^\s:,]))"  # "]" after "[", otherwise an optional "**"
    r"[:,]?\s*(?:[-\u2013\u2014|]\s+)?"
)
_BRACKETED_ID = re.compile(r"\[((?=[\w.-]*\d)[\w.-]{1,64}|[a-z2-7]{8})\](?![(\[])\s*")
_QUOTE = re.compile(r" {0,3}> ?")
# These fields are never recognised below an entry's text. Other fields are recognised there only if
# their value is short, since a line like "Service: restart it first" is prose.
_NEVER_LATE = ("confidence", "source", "kind", "scope", "date")
_SHORT_VALUE_WORDS = 3
_UNMARKED_GUARD = (
    "This line is read as text, and guards nothing. If it is a guard, put its patterns in "
    "backticks. If it is not, take the bold off its label."
)
_BOLD = re.compile(r"[-+ ]*(?:\* +)?(?:\*\*|__)")
_CODE_SPAN = re.compile(r"`[^`]*`")
_ONLY_CODE = re.compile(r"(?:`[^`]+`[,;. ]*+)+")
_PLAIN_WORD = re.compile(r"(?<!\S)[^\W\d_]++[.!?]?(?!\S)")
_CONFIRMATION = re.compile(r"\d{4}-\d\d-\d\d(?:[,; ]+(?:\d{4}-\d\d-\d\d|[a-z2-7]{8}))*")
_LISTED = re.compile(r" *[-+*] +((?:(?!: |\*\*).){1,200})")
_LISTED_PATTERN = re.compile(r" *[-+*] +(?!\*\*\w[\w ]*:?\*\*)(`.*|(?:(?!: ).)+)")


@dataclass(frozen=True)
class Title:
    """A heading line, taken apart."""

    level: int
    name: str  # the heading's text, including any date and time, but without flags
    words: str  # the words after the date and time
    words_at: int  # where `words` start in the line
    date: str | None  # as written in the heading, not yet parsed
    time: str | None
    bracketed: bool  # whether the heading opens with a time or an id in brackets
    flags: frozenset[str]


@dataclass
class _Content:
    """The lines under a heading, sorted into fields and text."""

    values: dict[str, Any] = field(default_factory=dict)
    fields: dict[str, range] = field(default_factory=dict)
    # The numbers of the `Label: value` lines above the text that were not accepted as fields.
    unknown: list[int] = field(default_factory=list)
    body: list[int] = field(default_factory=list)


class _Labelled(NamedTuple):
    """A line that opens with a field's label, and the lines that continue it."""

    name: str
    first: str  # what follows the label on its own line
    raws: list[str]  # the whole value, as one or more strings that are parsed separately
    lines: range


def read_title(line: str) -> Title:
    """Take a heading line apart into its level, date, time, words and flags."""
    hashes = _HASHES.match(line)
    assert hashes
    name = line[hashes.end() :]
    if name.rstrip("#")[-1:] in ("", " "):
        name = name.rstrip("#").rstrip()
    name, flags = strip_flags(name)
    if len(name) > 4 and name.startswith("~~") and name.endswith("~~"):
        name, flags = name[2:-2], flags | {"superseded"}
    stamp = _STAMP.match(name)
    day, time, skipped = None, None, 0
    if stamp:
        day, time = stamp["day"], stamp["time"] or stamp["time_alone"]
        skipped = stamp.end()
    return Title(
        level=len(hashes[1]),
        name=unescape(name),
        words=unescape(name[skipped:]),
        words_at=hashes.end() + skipped,
        date=day,
        time=date_formats.parse_time(time) if time else None,
        bracketed=name.startswith("[") and bool(time or (not day and _BRACKETED_ID.match(name))),
        flags=flags,
    )


def strip_flags(text: str) -> tuple[str, frozenset[str]]:
    """Return `text` without a final [PROMOTED] or [SUPERSEDED], and those flags in lower case."""
    flags: frozenset[str] = frozenset()
    while (flag := FLAG.search(text, max(0, len(text) - 20))) and flag[1].lower() not in flags:
        text, flags = text[: flag.start()].rstrip(), flags | {flag[1].lower()}
    return text, flags


def flags_last(heading: str) -> str:
    """Move flags such as [PROMOTED] to the end of a heading, the only place where they are parsed.

    They end up in the middle when somebody types more words after them.
    """
    flags = [found[1] for found in _INNER_FLAGS.finditer(heading) if found[1]]
    return _INNER_FLAGS.sub(lambda found: "" if found[1] else found[0], heading) + "".join(
        dict.fromkeys(flags)
    )


def has_own_fields(lines: Sequence[str], heading: int) -> bool:
    """Whether the fields directly below the heading at line `heading` include Category or Id."""
    for line in lines[heading + 1 : heading + 40]:
        if line and not line.startswith("<!--"):
            # A line with an id comment is a separate bullet entry, even if it looks like a field.
            labelled = None if "<!-- id:" in line else split_field(line)
            if labelled is None:
                return False
            if labelled[0] in ("category", "id"):
                return True
    return False


def read_headed(
    document: Document,
    lines: Sequence[str],
    title: Title,
    blocks: Sequence[Block],
    inherited: dict[str, Any],
) -> Span:
    """Return the entry made of `blocks`, of which the first is its heading."""
    content = _read_content(document, lines, blocks[1:])
    if "id" in content.values:
        title = read_title(flags_last(lines[blocks[0].start]))
    values = content.values
    if "promoted" in title.flags:
        values["promoted"] = True
    words = title.words.removeprefix(f"[{values.get('id')}] ")
    entry = Entry(
        **{"id": "", **inherited, **values},
        title=words or title.name,
        text=_text(document, lines, content.body) or words,
        path=document.path,
        line=blocks[0].start + 1,
        end_line=blocks[-1].end,
        time=title.time,
        superseded="superseded" in title.flags,
    )
    context = "\n".join(
        lines[number] for number in (*content.unknown, *content.fields.get("date", ()))
    )
    return Span(entry, "headed", context, "id" in values, content.fields, content.body)


def asides(document: Document, span: Span) -> list[str]:
    """Return the lines under an entry's heading that are unknown fields or comments."""
    if span.form != "headed":
        return []
    numbers = set(range(span.start + 1, span.end)).difference(span.body, *span.fields.values())
    lines = (document.lines[number].strip() for number in sorted(numbers))
    return [
        line
        for line in lines
        if line.strip("-*_ ") and line != VERBATIM and not END_MARK.fullmatch(line)
    ]


def _read_content(
    document: Document, lines: Sequence[str], blocks: Sequence[Block], *, basic_only: bool = False
) -> _Content:
    """Sort the lines under an entry's heading into fields and text.

    With `basic_only`, only the labels in `BASIC_FIELDS` are accepted as fields.
    """
    content, last_field = _Content(), range(0)
    # For a run of consecutive `Label: value` lines, this says whether any of them is certainly a
    # field. If so, the doubtful lines of that run can count as fields too. It is None while the
    # loop is not in such a run.
    among_fields: bool | None = None

    @cache
    def basic_text() -> set[int]:
        """Return the numbers of the lines that are text if only `BASIC_FIELDS` count as fields."""
        scratch = Document(document.path, "", document.lines)
        return set(_read_content(scratch, lines, blocks, basic_only=True).body)

    for block, number in _content_lines(blocks):
        if number in last_field:
            continue
        labelled = split_field(lines[number]) if _may_hold_field(block, content) else None
        if not labelled:
            among_fields = None
            content.body.append(number)
            continue
        if among_fields is None or not lines[number - 1]:
            run = _labelled_run(lines, number)
            among_fields = any(_is_sure_field(each, lines, content) for each in run)
        typed = _labelled_field(lines, number, *labelled)
        if (
            not typed
            or (basic_only and typed.name not in BASIC_FIELDS)
            or not _is_field(typed, lines, content, among_fields, basic_text)
        ):
            _note_ignored_field(document, lines, number, typed)
        elif _take_field(document, typed, content):
            last_field = typed.lines
            continue
        (content.body if content.body else content.unknown).append(number)
    if _labels_are_prose(lines, content):
        content.unknown, content.body = [], content.unknown + content.body
    return content


def _content_lines(blocks: Sequence[Block]) -> Iterator[tuple[Block, int]]:
    """Yield the number of each line that can be a field or text, with its block."""
    for block in blocks:
        if block.kind not in ("comment", "rule", "marker"):
            for number in range(block.start, block.end):
                yield block, number


def _is_field(
    typed: _Labelled,
    lines: Sequence[str],
    content: _Content,
    among_fields: bool,
    basic_text: Callable[[], set[int]],
) -> bool:
    """Whether a line with a known label is a field, and not part of the entry's text.

    The text of an older entry may have a line like "Applies when: the cache is cold", written
    before that label became a field. So a label outside `BASIC_FIELDS` counts only if its position
    shows that it is a field, for example next to other fields or above the quoted text.
    """
    if typed.name in BASIC_FIELDS:
        return _is_sure_field(typed, lines, content)
    if not _has_value(typed):
        return False
    if content.body:
        return among_fields and bool(_BOLD.match(lines[typed.lines.start]))
    return among_fields or basic_text().isdisjoint(typed.lines) or _is_above_quote(typed, lines)


def _note_ignored_field(
    document: Document, lines: Sequence[str], number: int, typed: _Labelled | None
) -> None:
    """Report a labelled line that sets no field, if its author seems to have meant one."""
    if typed and _is_meant_as_guard(typed, lines):
        document.note(number, _UNMARKED_GUARD)
    elif typed and typed.name == "repeats" and _BOLD.match(lines[number]):
        if re.match(r"`?\d+[-/.]\d+[-/.]\d", typed.raws[0]) and not _has_value(typed):
            document.note(number, "Repeated is ignored. Write days as YYYY-MM-DD, with commas.")
    elif not typed and looks_like_guard(lines[number]):
        known = ", ".join(FIELDS[each].label for each in GUARD_FIELDS)
        message = f"This field is ignored. A guard has {known}."
        document.note(number, message)


def _is_meant_as_guard(typed: _Labelled, lines: Sequence[str]) -> bool:
    """Whether the author seems to have meant a `Label: value` line as a guard.

    The line needs a guard's label in bold, and a value. That is enough for a "Forbid" label. Other
    labels also occur in prose, as in "**Check before**: QA", so their value must start with a
    backtick.
    """
    if (
        typed.name not in GUARD_FIELDS
        or not any(typed.raws)
        or not _BOLD.match(lines[typed.lines.start])
    ):
        return False
    return typed.name.startswith("forbid") or typed.raws[0].startswith("`")


def _may_hold_field(block: Block, content: _Content) -> bool:
    """Whether a block's lines may be fields: it must be a paragraph or a list item.

    Once the entry's text has begun, a list item of several lines is always part of the text.
    """
    if block.kind == "item":
        return block.end == block.start + 1 or not content.body
    return block.kind == "paragraph"


def _labelled_field(
    lines: Sequence[str], number: int, name: str | None, raw: str
) -> _Labelled | None:
    """Collect the raw value of the field `name` from line `number` and its continuation lines.

    `raw` is what follows the label on the first line. Return None if `name` is None, which means
    that the label is unknown.
    """
    if name is None:
        return None
    if name == "id" and (remarked := _ID_WITH_REMARK.fullmatch(raw)):
        raw = remarked[1]
    field, end, raws = FIELDS[name], number + 1, [raw]
    if not raw and (field.shape in ("names", "paths") or name in LONG_LISTS):
        # Skip one blank line, which Prettier inserts between a label and its list.
        first = end + 1 if name in LONG_LISTS and lines[end : end + 1] == [""] else end
        if listed := _listed(lines, first, _LISTED_PATTERN if name in GUARD_FIELDS else _LISTED):
            raws = listed if name in GUARD_FIELDS else [field.joint.join(listed)]
            end = first + len(listed)
    elif name == "when":
        raws[0], end = _unwrapped(lines, raw, end)
    elif name == "repeats":  # a long list may be wrapped after a comma
        while raws[-1].endswith(",") and end < len(lines) and re.match(rf"\s*{MARK}", lines[end]):
            raws.append(lines[end].strip())
            end += 1
    elif name in GUARD_FIELDS:
        raws = _more_patterns(lines, name, raw, end)
        end = number + len(raws)
    return _Labelled(name, raw, raws, range(number, end))


def _labelled_run(lines: Sequence[str], number: int) -> Iterator[_Labelled]:
    """Yield the lines with known labels, from line `number` to the first that has no label."""
    while number < len(lines) and (labelled := split_field(lines[number])):
        typed = _labelled_field(lines, number, *labelled)
        if typed:
            yield typed
        number = typed.lines.stop if typed else number + 1


def _is_sure_field(typed: _Labelled, lines: Sequence[str], content: _Content) -> bool:
    """Whether a `Label: value` line is certainly a field, whatever the neighbouring lines are.

    A line with a label in `BASIC_FIELDS`, such as "Tags", is certainly a field if it is above the
    entry's text. Below the text, it must also pass `_counts_late`, which rejects prose. A line with
    a guard's label, such as "Forbid command", is certainly a field if its value looks like patterns
    and not like a sentence.
    """
    if typed.name in BASIC_FIELDS:
        return not content.body or _counts_late(typed)
    if typed.name not in GUARD_FIELDS:
        return False
    value = ", ".join(typed.raws)
    if not _is_meant_as_guard(typed, lines):
        return not content.body and bool(_ONLY_CODE.fullmatch(value))
    bare_patterns = _CODE_SPAN.sub("", value).split(",")
    return all(len(_PLAIN_WORD.findall(each)) <= _SHORT_VALUE_WORDS for each in bare_patterns)


def _has_value(typed: _Labelled) -> bool:
    """Whether what follows a label can be that field's value, and is not empty or prose."""
    value = " ".join(typed.raws)
    if typed.name == "repeats":  # "Repeated: 2026-03-04 and twice since" is prose
        items = re.split("[,;]", value.removesuffix(","))
        return all(re.fullmatch(MARK, item.strip()) for item in items)
    return bool(_CONFIRMATION.fullmatch(value) if typed.name == "confirmed" else value)


def _is_above_quote(typed: _Labelled, lines: Sequence[str]) -> bool:
    """Whether a labelled line is in bold, and stands above a blockquote.

    Blank lines and lines with other labels may come between the two, but no other text.
    """
    if not _BOLD.match(lines[typed.lines.start]):
        return False
    number = typed.lines.stop
    while number < min(len(lines), typed.lines.stop + MAX_LIST):
        labelled = split_field(lines[number])
        if lines[number] not in ("", VERBATIM) and (not labelled or labelled[0] == typed.name):
            return bool(_QUOTE.match(lines[number]))
        following = _labelled_field(lines, number, *labelled) if labelled else None
        number = following.lines.stop if following else number + 1
    return False


def _take_field(document: Document, typed: _Labelled, content: _Content) -> bool:
    """Add a field to `content`. Return False if the field is there already, or is unreadable."""
    name, number = typed.name, typed.lines.start
    if name in content.fields:
        if name in GATHERED_LISTS:
            twice = "Cues are" if name == "when" else f"{FIELDS[name].label} is"
            message = f"{twice} given twice. Join this line to the first."
            document.note(number, message)
        return False
    if raws := list(filter(None, typed.raws)):
        value = read_field(document, number, name, raws)
        if value is None:
            return False
        content.values[name] = value
    content.fields[name] = typed.lines
    return True


def _unwrapped(lines: Sequence[str], cues: str, start: int) -> tuple[str, int]:
    """Return the whole value of an "Applies when" field, and the number of the line after it.

    `cues` is the part of the value that is on the field's first line. The value may go on from line
    `start`, either as wrapped text or on further "Applies when" lines.
    """
    ahead = list(
        takewhile(
            lambda line: not line.startswith(("#", "---")), lines[start : start + 2 * MAX_CUES]
        )
    )
    # If a blockquote follows, that blockquote is the entry's whole text. So an unlabelled line
    # between this field and the blockquote is not text, and must continue the field.
    is_quoted = any(map(_QUOTE.match, ahead))
    for line in takewhile(
        lambda line: line and not line.lstrip().startswith((">", "<!--", "```")), ahead
    ):
        name, raw = split_field(line) or (None, None)
        if name == "when":
            cues += f"; {raw}"
        elif raw is None and (is_quoted or line.startswith(" ") or cues.endswith(";")):
            cues += f" {line.strip()}"
        else:
            break
        start += 1
    return cues, start


def _more_patterns(lines: Sequence[str], name: str, first: str, start: int) -> list[str]:
    """Return `first`, the value of a guard field, and the values of the lines that continue it.

    A line continues the field if it repeats the label, or has no label and follows a final comma.
    """
    raws = [first]
    for line in takewhile(
        lambda line: line and line[0] not in ">#<", lines[start : start + MAX_LIST]
    ):
        label, raw = split_field(line) or (None, None)
        if label != name and (raw is not None or not raws[-1].endswith(",")):
            break
        raws.append(line.strip() if raw is None else raw)
    return raws


def _labels_are_prose(lines: Sequence[str], content: _Content) -> bool:
    """Whether the `Label: value` lines that were not accepted as fields belong to the text.

    `content.unknown` has the numbers of those lines. If the entry has no other text, the lines are
    its text. If the entry's text is a blockquote, they are never part of it. Otherwise they all
    join the text if any of them is as long as a sentence.
    """
    if not content.body:
        return True
    is_quoted = _QUOTE.match(lines[content.body[0]])
    return not is_quoted and not all(_is_short(lines[number]) for number in content.unknown)


def _listed(lines: Sequence[str], start: int, form: re.Pattern[str]) -> list[str]:
    """Return the items of the bullet list at line `start`, for as long as they match `form`."""
    items = (form.fullmatch(line) for line in lines[start : start + MAX_LIST])
    return [item[1] for item in takewhile(bool, items) if item]


def _counts_late(typed: _Labelled) -> bool:
    """Whether a labelled line below an entry's text is a field, and not a sentence of the text.

    Each comma-separated item must be a single word, or a few words for tags.
    """
    if typed.name in _NEVER_LATE or not typed.first:
        return False
    most = _SHORT_VALUE_WORDS if typed.name == "tags" else 1
    return all(len(item.split()) <= most for item in typed.first.split(","))


def _is_short(line: str) -> bool:
    """Whether a labelled line's value is short enough to be a field's, and not a sentence."""
    return len(line.partition(":")[2].strip("* ").split()) <= _SHORT_VALUE_WORDS


def _text(document: Document, lines: Sequence[str], body: Sequence[int]) -> str:
    """Join the lines numbered in `body` into an entry's text.

    If the text starts with a blockquote, remove the `>` from the lines of that blockquote.
    """
    verbatim = bool(body) and lines[body[0] - 1] == VERBATIM
    text, quoting = [], True
    for previous, number in zip([None, *body], body, strict=False):
        if previous is not None and number > previous + 1:
            text.append("")
        quoting = quoting and bool(_QUOTE.match(lines[number]))
        text.append(unquote(document.lines[number], verbatim) if quoting else lines[number])
    return "\n".join(text).strip()


def unquote(line: str, verbatim: bool) -> str:
    """Remove the `>` from a quoted line. Unless `verbatim`, also normalise spaces and Unicode."""
    line = line.replace("\0", "").rstrip("\r\n") if verbatim else tidy(line)
    return line.lstrip(" ").removeprefix(">").removeprefix(" ")
