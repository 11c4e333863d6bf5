"""Split a markdown file into its front matter and its top-level blocks.

markdown-it-py finds the blocks, one chunk between headings at a time. Its rules that drop text or
take more than linear time are disabled. It is slow to import, so a chunk of only paragraphs and
horizontal rules, which is most of a log, is split without it.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from budmem.text.lazy_regex import lazy_regex

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock

Kind = Literal["heading", "paragraph", "item", "code", "comment", "rule", "marker"]

_KINDS: dict[str, Kind] = {
    "heading_open": "heading",
    "paragraph_open": "paragraph",
    "list_item_open": "item",
    "fence": "code",
    "code_block": "code",
    "html_block": "comment",
    "hr": "rule",
}
_HEADING = lazy_regex(r"#{1,6}(?:[ \t]|$)")
_BULLET = lazy_regex(r"(?:[-+*]|\d{1,9}[.)])[ \t]")
_RULE = lazy_regex(r"-{3,}|\*{3,}|_{3,}")
_NESTS = lazy_regex(r"[ \t]|[-+*_]+[ \t]|[-+*]$|\d+[.)]|```|~~~|<!--")
_MARKER = lazy_regex(r"(<{7}|\|{7}|>{7})(?: |$)|={7}$")
_FENCE = lazy_regex(r" *(`{3,}|~{3,})")

# Markdown-it uses about 30 bytes of memory for each byte of input, so a long list is parsed in
# chunks of about this many lines.
_STRETCH_LINES = 2000
# Markdown-it drops all input once its own nesting limit is reached. To stay below that limit, lists
# that are nested deeper than this are read as plain text.
_LIST_LEVELS = 6

_MAX_LINES = 200  # the most lines that front matter may have
_MAX_CHARACTERS = 20_000
_SCOPE = lazy_regex(r"(?m)^(?:globs|paths|applyTo|alwaysApply):")
_KEY = lazy_regex(r"[a-z][\w-]*|(?i:name|description|title|date|tags)")


class Block(NamedTuple):
    kind: Kind
    start: int
    end: int
    closer: str = ""  # the missing closing delimiter, if this is an unclosed code fence or comment


def split_blocks(lines: Sequence[str]) -> Iterator[Block]:
    """Split markdown lines into blocks, such as headings, paragraphs and list items.

    The caller must have stripped each line's ending and trailing space. A git conflict marker is a
    block of its own, of the kind "marker".
    """
    position, in_conflict = 0, False
    while position < len(lines):
        line = lines[position]
        if _HEADING.match(line):
            yield Block("heading", position, position + 1)
            position += 1
        elif _is_marker(line, in_conflict):
            in_conflict = line[0] != ">"
            yield Block("marker", position, position + 1)
            position += 1
        else:
            end = _stretch_end(lines, position, in_conflict)
            simple = not any(map(_NESTS.match, lines[position:end]))
            found = list(
                _paragraphs(lines, position, end) if simple else _parsed(lines, position, end)
            )
            yield from found
            position = max(end, found[-1].end) if found else end


def _is_marker(line: str, in_conflict: bool) -> bool:
    return bool(_MARKER.match(line)) and (in_conflict or line[0] == "<")


def _stretch_end(lines: Sequence[str], start: int, in_conflict: bool) -> int:
    """Return the end, exclusive, of the chunk of lines to parse in one go from `start`.

    A chunk ends at a heading or a git conflict marker. A very long chunk also ends at the next
    top-level list item or paragraph.
    """
    for number in range(start + 1, len(lines)):
        line = lines[number]
        if _HEADING.match(line) or _is_marker(line, in_conflict):
            return number
        if number - start > _STRETCH_LINES and (
            _BULLET.match(line) or (line[:1].strip() and not lines[number - 1])
        ):
            return number
    return len(lines)


def _paragraphs(lines: Sequence[str], start: int, end: int) -> Iterator[Block]:
    """Split the lines from `start` to `end` into paragraphs and horizontal rules.

    The caller has checked that the lines hold nothing else. That is true of most of a daily log, so
    the slow import of markdown-it can usually be avoided.
    """
    for number in range(start, end):
        if not lines[number] or _RULE.fullmatch(lines[number]):
            if number > start:
                yield Block("paragraph", start, number)
            if lines[number]:
                yield Block("rule", number, number + 1)
            start = number + 1
    if start < end:
        yield Block("paragraph", start, end)


def _parsed(lines: Sequence[str], start: int, end: int) -> Iterator[Block]:
    for token in _parser().parse("\n".join(lines[start:end]) + "\n"):
        top_level = 1 if token.type == "list_item_open" else 0  # an item is inside its list
        if token.map is None or token.type not in _KINDS or token.level != top_level:
            continue
        block = Block(_KINDS[token.type], start + token.map[0], start + token.map[1])
        if token.type == "fence":
            block = _whole_fence(lines, block.start, token.markup)
        elif block.kind == "comment":
            block = _whole_comment(lines, block.start)
        last = block.end
        while not lines[last - 1] and last > block.start + 1:
            last -= 1
        yield block._replace(end=last)


def _whole_fence(lines: Sequence[str], start: int, markup: str) -> Block:
    """Return the block of the code fence that opens at `start`.

    The search covers the rest of the file. The file is parsed in chunks that end at headings, and a
    `# comment` in the code looks like a heading, so the parser may not have seen the closing fence.
    """
    for number in range(start + 1, len(lines)):
        found = _FENCE.fullmatch(lines[number])
        if found and found.start(1) < 4 and found[1].startswith(markup):
            return Block("code", start, number + 1)
    return Block("code", start, len(lines), markup)


def _whole_comment(lines: Sequence[str], start: int) -> Block:
    """Return the block of the HTML comment that opens at `start`.

    If text follows the closing `-->` on its line, the block counts as a paragraph.
    """
    for number in range(start, len(lines)):
        if "-->" in lines[number]:
            return Block(
                "comment" if lines[number].endswith("-->") else "paragraph", start, number + 1
            )
    return Block("comment", start, len(lines), "-->")


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt, rules_block

    def comment(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
        opens = state.src.startswith("<!--", state.bMarks[start] + state.tShift[start])
        return opens and rules_block.html_block(state, start, end, silent)

    def shallow_list(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
        return (silent or state.level < _LIST_LEVELS) and rules_block.list_block(
            state, start, end, silent
        )

    parser = MarkdownIt("commonmark").disable(
        ["inline", "text_join", "lheading", "blockquote", "reference"]
    )
    parser.block.ruler.at("html_block", comment, {"alt": ["paragraph"]})
    parser.block.ruler.at("list", shallow_list, {"alt": ["paragraph"]})
    return parser


def read_front_matter(lines: Sequence[str]) -> tuple[dict[str, str], int]:
    """Return the front matter's values as strings, and its number of lines.

    Return `({}, 0)` if there is no front matter, or if the file merely opens with ordinary text
    between two `---` lines.
    """
    if len(lines) < 3 or lines[0] != "---" or "---" not in lines[1:_MAX_LINES]:
        return {}, 0
    end = lines.index("---", 1)
    source = "\n".join(lines[1:end])
    if _SCOPE.search(source):
        table = _load(source) or _line_by_line(lines[1:end])
    else:
        table = _load(source) if lines[1] else None
    if not isinstance(table, dict) or not any(map(_KEY.fullmatch, table)):
        return {}, 0
    return {key.lower(): text for key, value in table.items() if (text := _as_text(value))}, end + 1


def _load(source: str) -> Any:
    import yaml
    from frontmatter.default_handlers import YAMLHandler

    if len(source) > _MAX_CHARACTERS:
        return None
    try:
        # BaseLoader keeps every value as a string. Other loaders would read 10:30 as the base-60
        # number 630.
        return YAMLHandler().load(source, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return None


def _line_by_line(lines: Sequence[str]) -> dict[str, list[str]]:
    """Parse front matter that is not valid YAML, such as Cursor's `globs: *.css`, line by line."""
    table: dict[str, list[str]] = {}
    values: list[str] = []
    for commented in lines:
        line = commented.partition(" # ")[0]
        key, colon, value = line.partition(":")
        if colon and _KEY.fullmatch(key):
            values = table[key] = [value]
        elif not line.lstrip().startswith("#"):
            values.append(line.lstrip().removeprefix("- "))
    return {key: list(filter(str.strip, values)) for key, values in table.items()}


def _as_text(value: object) -> str:
    values = value if isinstance(value, list) else [value]
    return ", ".join(" ".join(item.split()) for item in values if isinstance(item, str))
