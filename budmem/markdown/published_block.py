"""Write, check and merge the lists of rules that `publish` puts into rule files.

A seal is an HTML comment that holds a checksum, so that a hand edit can be detected. Each rule and
heading has its own seal. One seal for the whole list would change on every branch that publishes,
and conflict in every merge.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from budmem.entry import Entry, printable
from budmem.markdown.blocks import split_blocks
from budmem.markdown.merge_basics import LineMerger, Merged, agree, choose
from budmem.text.lines import BOM, line_end, split_lines, without_bom

MARK = "<!-- budmem:"
OWN_FILE = f"{MARK}publish wrote this file"

_FENCE = r"(\s*)(`{3,}(?!.*`)|~{3,})\s*([\w+-]*)"
# Matches a character that must be escaped, such as the `@` in `@path`, which would make an agent
# load that file. Such characters are harmless inside inline code. So the pattern also matches whole
# spans of inline code, which are then left as they are. It matches only those forms of inline code
# that every agent recognises.
_CODE_OR_LIVE = (
    r"(?<!`)(`++)(?:(?!\1).){1,2000}+\1(?!`)|<https?://[^\s<>`]*+>|\\?`|\\[\\@]"
    r"|(?<![^\W_])(?<!/)@|<(?=[A-Za-z/!?])"
)
_HARMLESS = {"`": "&#96;", "\\`": "&#96;", "@": "\\@", "<": "&lt;"}

_UNFORMATTED = "<!-- prettier-ignore-start -->", "<!-- prettier-ignore-end -->"
SEAL_LINE = re.compile(r"(?m)^(?:  )?<!-- [0-9a-f]{6} -->[ \t]*\r?\n?")
_NOTICE = rf"(?:<!-- budmem publish wrote this block|{MARK}publish wrote this file)"
_LIST = re.compile(
    rf"(?m)^{BOM}?(?P<notice>{_NOTICE} from \S+) .*-->\s*"
    rf"^{_UNFORMATTED[0]}.*\n(?P<rules>(?:(?!<!-- (?:prettier-ignore|budmem)).*\n)*+)"
    rf"{_UNFORMATTED[1]}"
)
# Matches the HTML comment that `budmem publish` writes above a list of rules. The comment ends in
# "Seal: CHECKSUM". That checksum covers the text around the list, such as front matter.
_FRAME_SEAL = rf"(?m)^{BOM}?<!--.* Seal: (\w{{8}}) -->\r?$"
APPLIES_TO = "Applies to"


def markers(name: str) -> tuple[str, str]:
    """Return the HTML comments that open and close the block `name` that budmem generates."""
    return f"{MARK}{name}:start -->", f"{MARK}{name}:end -->"


def blocks(lines: Sequence[str]) -> Iterator[tuple[str, int, int | None]]:
    """Yield (opening comment, start line, end line) for each block that budmem generated.

    The end line is None if the block is not closed. A comment inside a code block is ignored.
    """
    plain = [without_bom(line).rstrip() for line in lines]
    marked = [number for number, line in enumerate(plain) if line.startswith(MARK)]
    if not marked:
        return
    comments = {block.start for block in split_blocks(plain) if block.kind == "comment"}
    for start, end in zip_longest(marked, marked[1:]):
        marker = plain[start]
        if start in comments and marker.endswith("start -->"):
            is_closed = end and plain[end] == marker.replace("start -->", "end -->")
            yield marker, start, end if is_closed else None


def without_own(text: str) -> str:
    """Blank out what budmem generated in a rule file, keeping the other lines' numbers."""
    if MARK not in text:
        return text
    lines = split_lines(text)
    if any(without_bom(line).startswith(OWN_FILE) for line in lines):
        return ""
    for _, start, end in list(blocks(lines)):
        if end:
            lines[start : end + 1] = map(line_end, lines[start : end + 1])
    return "".join(lines)


def bullet(text: str) -> str:
    """Format a text as a markdown list item that cannot affect the rest of the rule file.

    HTML comments, tags and `@path` file imports are escaped, and any open code fence is closed.
    """
    lines = _inert_lines(
        re.sub(r"<(?=!-- (?:budmem:|prettier-))", "&lt;", printable(text)).strip().split("\n")
    )
    return "- " + "\n".join(f"  {line}".rstrip() for line in lines).lstrip()


def _inert(text: str) -> str:
    return re.sub(_CODE_OR_LIVE, lambda found: _HARMLESS.get(found[0], found[0]), text)


def _inert_lines(lines: list[str]) -> Iterator[str]:
    """Escape the prose, and rewrite each code block as a closed backtick fence.

    That is the one form of code block that all agents parse alike.
    """
    rest = iter(lines)
    for line in rest:
        if not (opening := re.match(_FENCE, line)):
            yield _inert(line)
            continue
        code = []
        for inner in rest:
            if inner.strip().startswith(opening[2]) and not inner.strip().strip(opening[2]):
                break
            code.append(inner.removeprefix(opening[1]))
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(code)))])
        yield from (fence + opening[3], *code, fence)


class ListItem(NamedTuple):
    """An item in a list of rules that `budmem publish` writes to a file such as AGENTS.md.

    Each rule and each heading has a checksum in an HTML comment, so that edits by hand can be
    detected. There are two kinds of item. For a rule, `text` is the rule with its checksum, and
    `heading` is the heading above it. For a heading, `text` is only the checksum, and `heading` is
    empty.
    """

    heading: str
    text: str
    is_spaced: bool = False  # whether a blank line separates it from the rule above


def rule(heading: str, text: str, *, is_spaced: bool) -> ListItem:
    return ListItem(heading, f"{text}\n  {_seal(text)}", is_spaced)


def anchor(heading: str) -> ListItem:
    """Return the list item that holds a heading's checksum comment.

    The comment also helps git to merge. It is a line unique to its section, so git can tell where a
    new rule belongs even if the section was empty.
    """
    return ListItem("", _seal(heading))


def _seal(text: str) -> str:
    words = "\n".join(filter(None, map(str.rstrip, text.splitlines())))
    return f"<!-- {hashlib.sha256(words.encode()).hexdigest()[:6]} -->"


def _lay_out(title: str, items: Iterable[ListItem]) -> str:
    lines, heading, follows_rule = [title, ""], title, False
    for item in items:
        is_new_section = item.heading not in ("", heading)
        if follows_rule and (is_new_section or item.is_spaced or not item.heading):
            lines.append("")
        if is_new_section:
            heading = item.heading
            lines += [heading, ""]
        lines.append(item.text)
        follows_rule = bool(item.heading)
    return "\n" + "\n".join(lines).rstrip() + "\n\n"


def _read(rules: str) -> tuple[str, list[ListItem]]:
    """Parse a published list into its first heading and the items below that heading.

    A line that somebody added by hand counts as an item too.
    """
    chunks = [
        chunk for chunk in re.split(r"(?m)^(?=\S)", rules.replace("\r\n", "\n")) if chunk.strip()
    ]
    title = heading = chunks[0].rstrip() if chunks else ""
    items, is_spaced = [], False
    for chunk in chunks[1:]:
        text = chunk.rstrip()
        if SEAL_LINE.fullmatch(text):
            items.append(ListItem("", text))
        elif text.startswith("#"):
            heading = text
        else:
            items.append(ListItem(heading, text, is_spaced))
        is_spaced = text.startswith("- ") and chunk.endswith("\n\n")
    return title, items


def _lists_in(text: str) -> dict[str, str]:
    """Return the text of each list of rules that `budmem publish` wrote in a file.

    Each key is the start of the HTML comment above the list. That comment says which store the
    rules came from, so lists from different stores have different keys.
    """
    return {found["notice"]: found["rules"] for found in _LIST.finditer(text)}


def holds_rules(text: str) -> bool:
    return bool(_LIST.search(text))


def sealed(head: str, notice: str, title: str, items: Iterable[ListItem]) -> str:
    """Return the text to publish: the front matter `head`, an HTML comment, and the list of rules.

    `notice` is the start of that comment, and says that budmem wrote the text. A checksum is added
    to it, so that a later edit by hand to the text around the list can be detected.
    """
    start, end = _UNFORMATTED
    seal = _digest(f"{head}{start}\n{end}")
    return f"{head}{notice} Seal: {seal} -->\n\n{start}\n{_lay_out(title, items)}{end}\n"


def is_intact(text: str) -> bool:
    """Whether a published text is unedited: all the checksums in it still match.

    Each rule and heading has a checksum, and so does the text around the list.
    """
    seals, found = re.findall(_FRAME_SEAL, text), _LIST.search(text)
    # Release 5638d92 wrote one checksum for the whole text, so accept that format too.
    if seals == [_digest(text)]:
        return True
    if not found or seals != [_digest(_frame(text))]:
        return False
    title, items = _read(found["rules"])
    anchors = {item.text for item in items if not item.heading}
    rules = (item.text.rpartition("\n") for item in items if item.heading)
    headings = [title, *re.findall(r"(?m)^#.*", found["rules"])]
    return anchors.issuperset(map(_seal, headings)) and all(
        seal.strip() == _seal(words) for words, _, seal in rules
    )


def differ_only_in_order(old: str, new: str) -> bool:
    """Whether two published texts have the same rules under the same headings."""

    def contents(text: str) -> object:
        items = (item for rules in _lists_in(text).values() for item in _read(rules)[1])
        return plain_lines(_frame(text)), {item[:2] for item in items if item.heading}

    return contents(old) == contents(new)


def plain_lines(text: str) -> list[str]:
    """Normalise a published text for comparison, and return its lines.

    Checksum comments and blank lines are dropped. Line ends and the quotes in front matter are
    normalised, since git, an editor or a formatter may change them.
    """
    unsealed = SEAL_LINE.sub("", re.sub(_FRAME_SEAL, "", without_bom(text)))
    lines = filter(None, map(str.rstrip, unsealed.split("\n")))
    return [re.sub(r"^(applyTo:|  -) '(.*)'$", r'\1 "\2"', line) for line in lines]


def published_in(text: str, entries: Iterable[Entry]) -> set[Entry]:
    """Return the entries that `budmem publish` has already copied into `text`.

    `text` is the content of a file such as AGENTS.md. An entry that was reworded after it was
    copied is left out.
    """
    unsealed = SEAL_LINE.sub("", text.replace("\r\n", "\n"))
    items = set(map(str.rstrip, re.split(rf"(?m)^(?=\S|  {APPLIES_TO} `)", unsealed)))
    return {entry for entry in entries if bullet(entry.wording) in items}


def _digest(text: str) -> str:
    return hashlib.sha256("\n".join(plain_lines(text)).encode()).hexdigest()[:8]


def _frame(text: str) -> str:
    """Return a published text without the rules in its lists."""
    return _with_rules(text, dict.fromkeys(_lists_in(text), ""))


def _with_rules(text: str, lists: dict[str, str]) -> str:
    """Return `text` with some of its published lists of rules replaced.

    The values of `lists` are the new lists. Each key identifies a list by the start of the HTML
    comment above it, as in the result of `_lists_in`.
    """
    for found in reversed(list(_LIST.finditer(text))):
        if found["notice"] in lists:
            newline = "\r\n" if "\r\n" in found[0] else "\n"
            rules = lists[found["notice"]].replace("\r\n", "\n").replace("\n", newline)
            text = text[: found.start("rules")] + rules + text[found.end("rules") :]
    return text


def merge_rule_file(base: str, ours: str, theirs: str, merge_lines: LineMerger) -> Merged:
    """Merge three versions of a rule file: published lists rule by rule, and the rest by line."""
    texts = (base, ours, theirs)
    old, mine, other = map(_lists_in, texts)
    lists = {
        key: _merged_list(old.get(key, ""), mine[key], other[key])
        for key in mine.keys() & other.keys()
    }
    return merge_lines(*(_with_rules(text, lists) for text in texts))


def _merged_list(base: str, ours: str, theirs: str) -> str:
    """Merge three versions of a published list, applying both sides' additions and removals."""
    if agree(base, ours, theirs):
        return choose(base, ours, theirs)
    titles, (old, mine, other) = zip(*map(_read, (base, ours, theirs)), strict=True)
    my_keys, other_keys = _item_keys(mine), _item_keys(other)
    removed = set(_item_keys(old)) - (set(my_keys) & set(other_keys))
    merged: dict[tuple[str, str], ListItem] = {}
    for _, start, end, other_start, other_end in SequenceMatcher(
        None, my_keys, other_keys, False
    ).get_opcodes():
        # Sorted, so that the result is the same whichever branch is merged into which.
        runs = sorted(
            [mine[start:end], other[other_start:other_end]],
            key=lambda run: [each.text for each in run],
        )
        for run in runs:
            for key, item in zip(_item_keys(run), run, strict=True):
                if key not in removed and (key not in merged or SEAL_LINE.search(item.text)):
                    merged[key] = item
    return _lay_out(choose(*titles), merged.values())


def _item_keys(items: Sequence[ListItem]) -> list[tuple[str, str]]:
    """Return the keys that identify list items in a merge: the heading and the rule's text.

    A rule's checksum comment is left out of its key, since earlier releases did not write one.
    """
    return [(item.heading, SEAL_LINE.sub("", item.text).rstrip() or item.text) for item in items]
