"""Users' text as HTML in which it stays text: markdown, excerpts and differences."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup, escape

from budmem.entry import FIELDS, Entry, has_own_title, opens, printable, shorten
from budmem.recall.search.excerpt import excerpt

_WIDTH = 260
_SCHEMES = ("https://", "http://", "mailto:")
_MOST_RENDERED = 20_000  # characters. Some markdown takes more than linear time, so a longer text is shown as typed.
_MOST_COMPARED = 1500  # words and marks, for the same reason


def _tame(state: StateCore) -> None:
    """A heading ranks below the page's own. An image becomes a link, and only a link to the web or to mail is live."""
    for token in state.tokens:
        token.attrs.pop("style", None)  # a column's alignment, which the content security policy would refuse
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h2"
        if token.children:
            token.children = list(_tame_links(token.children))


def _tame_links(tokens: Sequence[Token]) -> Iterable[Token]:
    opened: list[Token] = []
    for token in tokens:
        if token.type == "image":
            words = Token("text", "", 0, content=f"Image: {token.content or token.attrs['src']}")
            link = Token("link_open", "a", 1, {"href": token.attrs["src"]}), words, Token("link_close", "a", -1)
            yield from [words] if opened else _tame_links(link)
            continue
        if token.type == "link_open":
            address = str(token.attrs["href"])
            is_live = address.lower().startswith(_SCHEMES)
            token.tag = "a" if is_live else "span"
            token.attrs = {"title": address}
            token.attrs.update({"href": address, "rel": "noopener noreferrer"} if is_live else {})
            opened.append(token)
        elif token.type == "link_close":
            token.tag = opened.pop().tag
        yield token


_BLOCKS = MarkdownIt("js-default")  # which has no raw HTML
_BLOCKS.core.ruler.push("tame", _tame)
_LINE = MarkdownIt("zero").enable(["backticks", "emphasis", "escape"])
_SENTENCE = MarkdownIt("zero").enable("backticks")


def markdown(text: str) -> Markup:
    if len(text) > _MOST_RENDERED:
        return Markup('<p class="as-typed">{}</p>').format(printable(text))
    return Markup(printable(_BLOCKS.render(text)))


def inline(text: str, width: int = _WIDTH) -> Markup:
    """The start of a text, on one line and with no link."""
    return Markup(printable(_LINE.renderInline(shorten(text, width))))


def sentence(text: str) -> Markup:
    """A message of budmem's own, whose only markup is code."""
    return Markup(printable(_SENTENCE.renderInline(text)))


def lit(text: str, query: str) -> Markup:
    """The part of a text that a query found, with its words marked."""
    return _marked(excerpt(text, query, _WIDTH), "mark")


def heading_of(entry: Entry) -> str | None:
    """Its title, if that says more than its first words do."""
    return entry.title if has_own_title(entry) and not opens(entry.title, entry.text) else None


def spelt(entry: Entry, name: str) -> str:
    value = getattr(entry, name)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return FIELDS[name].joint.join(value) if isinstance(value, tuple) else str(value or "")


def differences(old: str, new: str) -> tuple[Markup, Markup]:
    """Both texts, each with what the other lacks marked: word by word, or in long texts line by line."""
    first, second = (re.findall(r"\w+\s*|\W\s*", text) for text in (old, new))
    if len(first) + len(second) > _MOST_COMPARED:
        first, second = old.splitlines(keepends=True), new.splitlines(keepends=True)
    a, b = ([piece.strip() for piece in pieces] for pieces in (first, second))
    if len(a) + len(b) > _MOST_COMPARED:
        return escape(printable(old)), escape(printable(new))
    steps = SequenceMatcher(None, a, b, autojunk=False).get_opcodes()
    return (
        _marked((("".join(first[start:end]), kind != "equal") for kind, start, end, _, _ in steps), "del"),
        _marked((("".join(second[start:end]), kind != "equal") for kind, _, _, start, end in steps), "ins"),
    )


def _marked(pieces: Iterable[tuple[str, bool]], tag: str) -> Markup:
    parts = []
    for text, is_marked in pieces:
        words = (text := printable(text)).rstrip() * is_marked
        parts += [Markup(f"<{tag}>{{}}</{tag}>").format(words)] * bool(words) + [escape(text[len(words) :])]
    return Markup().join(parts)
