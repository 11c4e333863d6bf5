"""Read a rule file such as CLAUDE.md, giving each rule the context that it needs to stand alone."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, TypeVar

from budmem.entry import SECTION_SEPARATOR, TITLE_WIDTH, Entry, derived_id, shorten
from budmem.markdown import tables
from budmem.markdown.blocks import read_front_matter
from budmem.markdown.document import Document, Span
from budmem.markdown.parse import parse
from budmem.markdown.published import without_own
from budmem.markdown.rule_scope import Scope, cues_of, links_of, prose_of
from budmem.text.lazy_regex import lazy_regex
from budmem.text.lines import split_lines, tidy, without_bom
from budmem.text.sentences import sentences

_ONLY_IMPORT = lazy_regex(
    r"(?i)@(?:\\ |\S)++|\s*+(?:[-+*]|\d+[.)])\s++@(?:\\ |\S)+\.(?:mdc?|markdown|txt)"
)
_NUMBER = lazy_regex(r"\s*(\d{1,9}[.)])\s")
_LEADS_IN = lazy_regex(r"[:：][*_]*$|^(\*\*|__)[^\n.]{1,80}\1$")
_FORBIDS = lazy_regex(
    r"(?i)(?:banned|forbidden|prohibited|disallowed)\b(?!.*\ballowed)"
    r"|(?!.*(?:\b(?:and|vs)\b|[&/])).*(?:[❌🚫⛔]|\b"
    r"(?:never|not|don['’]?ts?|avoid|banned|forbidden|prohibited|disallowed|deprecated|obsolete"
    r"|anti-?patterns?)\b(?! (?:forget|skip|miss|optional|negotiable)))"
)
_UNDERLINE = lazy_regex(r"={3,}|-{3,}")
_ONLY_TAGS = lazy_regex(
    r"(?:\s*+</?[A-Za-z][^<>\n]{0,200}>)++|(?:<details>\s*)?<summary>[^\n]*</summary>"
)
_FENCE = lazy_regex(r"(?m)^ *(?:```|~~~)")
_LEAD_IN_WIDTH = 200
_RULE_WORDS = 4  # that a heading needs, to be a rule with nothing under it
_LABEL_WORDS = 4  # as in "Good:" or "For example:" above some code

_Value = TypeVar("_Value", Entry, Span)


def parse_rules(text: str, path: str, scope: Scope) -> Document:
    """Parse a rule file, leaving out its imports and what budmem wrote there.

    The document's text is not the file's, so it must not be written back.
    """
    own = without_bom(without_own(text))
    document = parse(_plainer(own), path, split=True)
    links, cues = links_of(own, scope), cues_of(own)
    rows = {entry.line: entry for entry in tables.spelt_out(document, document.entries)}
    spans = [
        _with(span, entry=rows[span.entry.line])
        for span in document.spans
        if span.entry.line in rows
    ]
    spans = [span for span in spans if not _ONLY_TAGS.fullmatch(span.entry.text)]
    spans = sorted([*spans, *_bare_headings(document)], key=lambda span: span.start)
    document.spans = []
    for span in _with_lead_ins(document.lines, _with_examples(spans)):
        entry = span.entry
        entry_id = (
            derived_id(scope.folder, entry.id) if scope.folder and not span.has_id else entry.id
        )
        title = entry.title or shorten(entry.text, TITLE_WIDTH)
        entry = _with(
            entry, id=entry_id, title=title, links=entry.links or links, when=entry.when or cues
        )
        document.spans.append(
            _with(span, entry=entry, form="item" if span.form == "row" else span.form)
        )
    return document


def forbids(heading: str) -> bool:
    """Whether the items under a heading, such as "Avoid", mean the opposite of what they say."""
    return bool(_FORBIDS.match(heading))


def _with(value: _Value, **fields: Any) -> _Value:
    """Copy `value` only if a field changes: copying an entry takes longer than reading it."""
    return value if fields.items() <= vars(value).items() else replace(value, **fields)


def _plainer(text: str) -> str:
    """Move front matter to the top, turn underlined headings into `#`, and blank out imports.

    Each rule keeps its line number.
    """
    lines = [line.rstrip("\r\n") + "\n" for line in split_lines(text)]
    prose = prose_of(text).split("\n")
    blank = next((number for number, line in enumerate(lines) if line.strip()), 0)
    end = blank + read_front_matter([tidy(line) for line in lines[blank:]])[1]
    for number in range(end, len(lines)):
        is_alone = number <= end + 1 or not prose[number - 2]
        if _ONLY_IMPORT.fullmatch(prose[number]):
            lines[number] = "\n"
        elif (
            number > end
            and _UNDERLINE.fullmatch(prose[number])
            and is_alone
            and _is_title(prose[number - 1])
        ):
            hashes = "#" if prose[number][0] == "=" else "##"
            lines[number - 1 : number + 1] = f"{hashes} {lines[number - 1]}", "\n"
    return "".join(
        [*(f"{line.rstrip()}\n" for line in lines[blank:end]), *lines[:blank], *lines[end:]]
    )


def _is_title(line: str) -> bool:
    """Whether a line above `---` or `===` reads as a heading, and not as a sentence."""
    return line[:1].isalpha() and line[-1] not in ".:" and len(line) <= TITLE_WIDTH


def _bare_headings(document: Document) -> Iterator[Span]:
    """Yield as a rule each long heading that has nothing under it."""
    starts = [span.start for span in document.spans]
    for heading, following in zip_longest(document.headings, document.headings[1:]):
        end = following.line if following else len(document.lines)
        is_bare = (
            bisect_left(starts, heading.line) == bisect_left(starts, end) and heading.level > 1
        )
        if (
            is_bare
            and not (following and following.level > heading.level)
            and len(heading.name.split()) >= _RULE_WORDS
        ):
            entry = Entry(
                id=derived_id(document.path, heading.name),
                title="",
                text=heading.name,
                path=document.path,
            )
            yield Span(replace(entry, line=heading.line + 1, end_line=heading.line + 1), "headed")


def _with_examples(spans: Sequence[Span]) -> Iterator[Span]:
    """Join code under a short label to the rule above it."""
    groups: list[list[Span]] = []
    for span in spans:
        label, *code = _FENCE.split(span.entry.text, maxsplit=1)
        is_example = code and span.form == "paragraph" and len(label.split()) <= _LABEL_WORDS
        if groups and is_example and _are_together(groups[-1][-1], span):
            groups[-1].append(span)
        else:
            groups.append([span])
    return map(_as_one, groups)


def _as_one(spans: Sequence[Span]) -> Span:
    text = "\n\n".join(span.entry.text for span in spans)
    return _with(spans[0], entry=_with(spans[0].entry, text=text, end_line=spans[-1].end))


def _are_together(first: Span, second: Span) -> bool:
    """Whether two rules stand close together in one section, and neither has an id or a heading."""
    most_lines_between = 4 if second.form == "row" else 2
    return (
        first.entry.section == second.entry.section
        and second.start - first.end <= most_lines_between
        and "headed" not in (first.form, second.form)
        and not (first.has_id or second.has_id)
    )


def _with_lead_ins(lines: Sequence[str], spans: Iterator[Span]) -> Iterator[Span]:
    """Put a lead-in such as "Never do these:" before each item, and drop it as a rule itself."""
    lead, last = "", None
    for span in spans:
        follows = last is not None and span.form in ("item", "row") and _are_together(last, span)
        if last and follows and last.form == "paragraph" and _LEADS_IN.search(last.entry.text):
            *before, closing = sentences(last.entry.wording)
            lead = shorten(closing.text, _LEAD_IN_WIDTH)
            if before or len(closing.text) > _LEAD_IN_WIDTH:
                yield last
        elif last:
            if not follows or _marker(lines[last.start]) != _marker(lines[span.start]):
                lead = ""
            yield last
        heading = (span.entry.section or "").rpartition(SECTION_SEPARATOR)[2]
        opening = lead or (heading if span.form == "item" and forbids(heading) else "")
        last = _led(span, opening, lines[span.start]) if opening else span
    if last:
        yield last


def _marker(line: str) -> str:
    """Return an item's list marker. A different marker starts another list."""
    return line.lstrip().lstrip("0123456789")[:1]


def _led(span: Span, lead: str, line: str) -> Span:
    """Put a lead-in, and the number of a numbered item, before a rule's words."""
    entry, number = span.entry, _NUMBER.match(line)
    lead = lead.replace("**", "").rstrip(":：_ ").lstrip("_")
    text = f"{lead}: {f'{number[1]} ' if number else ''}{entry.wording}"
    return replace(span, entry=replace(entry, title=entry.section or "", text=text))
