"""Read a rule file such as CLAUDE.md: what it imports, which paths it is for, and its rules.

Each rule is given the context that it needs to stand alone.
"""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from budmem.entry import MAX_CUE, SECTION_SEPARATOR, TITLE_WIDTH, Entry, derived_id, shorten
from budmem.markdown.blocks import read_front_matter
from budmem.markdown.document import Document, Span
from budmem.text.globs import BRACES
from budmem.text.lazy_regex import lazy_regex
from budmem.text.lines import split_lines, tidy, without_bom
from budmem.text.sentences import sentences

PROSE = (".md", ".mdc", ".markdown", ".txt")

# These patterns are kept as strings, so that each is compiled only when it is first used. A hook
# imports this module and must start quickly, but it needs few of them.
_CODE_OR_COMMENT = (
    r"(?ms)^[ \t>]*+(?:(?:[-+*]|\d{1,9}[.)]) ++)?(`{3,}+(?![^`\n]*+`)|~{3,}+)"
    r".*?(?:^[ \t>]*+\1[`~]*+$|\Z)"
    r"|<!--.*?(?:-->|\Z)|(?<!`)(`++)(?:[^`\n]{1,2000}+|(?!\2(?!`))`++){1,20}+\2(?!`)"
)
_IMPORT = r"(?:(?<![^\s*\[])|(?<=\s_))@((?:\\ |[^\s\\*\]#])++)"
_MARKDOWN_PATH = r"(?<![\w./:%@-])[\w./:%-]{1,300}\.(?i:mdc?|markdown)\b"
_GLOB = rf"(?:{BRACES}|[^,])+"
# Matches a bracketed list such as `[a, b]`, but not a glob such as `[id]/*.[ch]`.
_IN_BRACKETS = r"\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]"
_EVERYTHING = ("*", "**", "**/*", "**/**", "*.*", "**/*.*", ".", "")


class Scope(NamedTuple):
    """The paths, from the git root, that a rule file applies to because of its location."""

    folder: str = ""  # the folder that the globs in the file's front matter are relative to
    # The paths that the file applies to if it has no globs. Empty means the whole repository.
    links: tuple[str, ...] = ()


def imports(text: str) -> list[str]:
    """Return the paths of a text's `@path` imports.

    Imports inside code or HTML comments are skipped, as Claude Code skips them too.
    """
    found = re.findall(_IMPORT, prose_of(text)) if "@" in text else []
    return list(dict.fromkeys(path.replace("\\ ", " ").rstrip(".,;:!?_") for path in found))


def linked_files(text: str) -> list[str]:
    """Return the local markdown files that a rule file points to, in a link or by a path."""
    paths = (unquote(path) for path in re.findall(_MARKDOWN_PATH, text))
    return list(dict.fromkeys(path for path in paths if ":" not in path))


def prose_of(text: str) -> str:
    """Replace each piece of code and each HTML comment with a backtick, leaving only the prose.

    A piece that spans several lines gets one backtick per line, so line numbers do not change.
    """
    plain = "\n".join(map(tidy, split_lines(without_bom(text))))
    return re.sub(_CODE_OR_COMMENT, lambda found: "`" + "\n`" * found[0].count("\n"), plain)


def has_scope(text: str) -> bool:
    """Whether the front matter has a key such as `globs` that says where the file applies.

    Only rule files have such keys, so this tells a rule file from other markdown.
    """
    return bool(_matter(text).keys() & {"paths", "globs", "applyto", "alwaysapply"})


def _matter(text: str) -> dict[str, str]:
    text = without_bom(text).lstrip()
    if not text.startswith("---"):
        return {}
    return read_front_matter([tidy(line) for line in split_lines(text)])[0]


def links_of(text: str, scope: Scope) -> tuple[str, ...]:
    """Return the paths that a rule file applies to: its front matter's globs, or `scope.links`."""
    links = [
        _link(scope.folder, glob) for glob in _globs(_matter(text)) if not glob.startswith("!")
    ]
    return scope.links if not links or "" in links else tuple(dict.fromkeys(links))


def cues_of(text: str) -> tuple[str, ...]:
    """Return the `description` of a Cursor rule as a cue, a phrase for when the rule applies.

    Cursor selects a rule by its description only if the rule has no globs and is not always on. For
    any other file, return no cue.
    """
    matter = _matter(text)
    if not matter.keys() >= {"alwaysapply", "description"} or _is_always(matter) or _globs(matter):
        return ()
    return (shorten(matter["description"], MAX_CUE),)


def is_on_request(text: str) -> bool:
    """Whether Cursor loads a rule only on request: the rule is not always on, and has no globs."""
    matter = _matter(text)
    return bool(matter) and not (_is_always(matter) or _globs(matter))


def exceptions(text: str) -> list[str]:
    """Return the negated globs (`!path`) in the front matter.

    budmem turns the ordinary globs into links, which list the paths that a rule applies to. A link
    cannot exclude a path, so the negated globs have no effect. The caller warns about that.
    """
    return [glob for glob in _globs(_matter(text)) if glob.startswith("!")]


def _globs(matter: dict[str, str]) -> list[str]:
    if _is_always(matter):
        return []
    listed = matter.get("paths") or matter.get("globs") or matter.get("applyto", "")
    listed = listed[1:-1] if re.fullmatch(_IN_BRACKETS, listed) else listed
    globs = (glob.strip().strip("\"'").strip() for glob in re.findall(_GLOB, listed))
    return [glob for glob in globs if glob not in ("", "null", "~")]


def _is_always(matter: dict[str, str]) -> bool:
    return matter.get("alwaysapply", "").lower() == "true"


def _link(folder: str, glob: str) -> str:
    """Turn a rule file's glob into a pattern from the git root, or "" if it matches everything.

    As in .gitignore, a name without a slash matches at any depth.
    """
    path = glob.replace("\\", "/").removeprefix("./").lstrip("/")
    if path in _EVERYTHING:
        return ""
    if path == glob and "/" not in path.rstrip("/") and (folder or "*" not in path):
        path = f"**/{path}"
    return posixpath.join(folder, path)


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
# A heading with nothing under it counts as a rule if it has at least this many words.
_RULE_WORDS = 4
# The most words in a label above a code example, such as "Good:" or "For example:".
_LABEL_WORDS = 4

_Value = TypeVar("_Value", Entry, Span)


def parse_rules(text: str, path: str, scope: Scope) -> Document:
    """Parse a rule file into rules, skipping `@path` imports and the blocks that budmem generated.

    The returned document's text differs from the file's, so it must not be written back.
    """
    # Import lazily: the parser takes 8 ms to import, and the hook that runs on every prompt needs
    # only `Scope` from this module.
    from budmem.markdown import published_block, tables
    from budmem.markdown.parse import parse

    own = without_bom(published_block.without_own(text))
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
    """Whether a heading, such as "Avoid", introduces a list of things not to do."""
    return bool(_FORBIDS.match(heading))


def _with(value: _Value, **fields: Any) -> _Value:
    """Like `dataclasses.replace`, but skip the slow copy if no field would change."""
    return value if fields.items() <= vars(value).items() else replace(value, **fields)


def _plainer(text: str) -> str:
    """Normalise a rule file for parsing, without changing the line number of any rule.

    Move the front matter above leading blank lines, turn underlined headings into `#` headings, and
    blank out the lines that hold only an `@path` import.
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
    """Append each code example to the rule above it, so that it is not a rule of its own.

    An example is a code block that has at most a short label, such as "Good:", before it.
    """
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
    """Whether two rules are in the same section, with only a few lines between them.

    Return False if either rule has an explicit id, or a heading of its own.
    """
    most_lines_between = 4 if second.form == "row" else 2
    return (
        first.entry.section == second.entry.section
        and second.start - first.end <= most_lines_between
        and "headed" not in (first.form, second.form)
        and not (first.has_id or second.has_id)
    )


def _with_lead_ins(lines: Sequence[str], spans: Iterator[Span]) -> Iterator[Span]:
    """Prefix each list item with the sentence that introduces its list, such as "Never do these:".

    The introducing paragraph is then dropped, since the items repeat it. It stays a separate rule
    only if it has more text than fits in the prefix, such as an earlier sentence.

    A list may have no introduction, but be under a heading that forbids something, such as "Avoid".
    That heading is then the prefix.
    """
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
    """Return the character that marks a list item: its bullet, or the "." or ")" after a number."""
    return line.lstrip().lstrip("0123456789")[:1]


def _led(span: Span, lead: str, line: str) -> Span:
    """Prefix a rule's text with `lead`, the line that introduces its list.

    An item's number is kept: "To release:" and "2. Tag it" give "To release: 2. Tag it".
    """
    entry, number = span.entry, _NUMBER.match(line)
    lead = lead.replace("**", "").rstrip(":：_ ").lstrip("_")
    text = f"{lead}: {f'{number[1]} ' if number else ''}{entry.wording}"
    return replace(span, entry=replace(entry, title=entry.section or "", text=text))
