"""Render pages for the server and the exported site, with users' text as safe HTML."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

from budmem import entry as entries
from budmem.entry import FIELDS, Entry, printable, shorten
from budmem.guards.guard import judges_changes
from budmem.recall.search.excerpt import excerpt
from budmem.store import Store
from budmem.text.plurals import count
from budmem.writing.lookup import name_of

_WIDTH = 260
_SCHEMES = ("https://", "http://", "mailto:")
# Rendering some markdown takes more than linear time, so a text with more characters than this is
# shown as plain text.
_MOST_RENDERED = 20_000
# A limit on the estimated work of one diff, so that a page never takes long to render. The estimate
# is difflib's worst case. To find each matching block, difflib may visit every pair of equal tokens
# in the two texts. So the estimate is (possible blocks) * (pairs of equal tokens).
_MOST_STEPS = 2_000_000
# Matches asterisks that are part of a glob or a formula, and so must not be rendered as emphasis.
_STARS_OF_A_NAME = re.compile(r"[/\\]\*|\*/|\*\.\w|\w\*+\w")
_LONGEST_NAME = 200
# A diff with at most this many segments is always highlighted, however much of the text differs.
_FEW_STRETCHES = 6


def _keep_marks_of_names(state: StateInline, silent: bool) -> bool:
    """Leave `__init__.py` and `src/**/*.py` as typed, where markdown would see emphasis."""
    text, at = state.src, state.pos
    if text[at] == "*":
        before = text[max(0, at - _LONGEST_NAME) : at + 1].split()[-1]
        if not _STARS_OF_A_NAME.search(before[:-1] + text[at : at + _LONGEST_NAME].split()[0]):
            return False
    elif text[at] != "_":
        return False
    if not silent:
        state.pending += text[at]
    state.pos += 1
    return True


def _tame(state: StateCore) -> None:
    """Demote headings, turn images into links, and keep only web and mail links clickable."""
    for token in state.tokens:
        # markdown-it aligns table columns with inline styles. Drop those styles, since the page's
        # content security policy would block them.
        token.attrs.pop("style", None)
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h2"
        # Make tables focusable, so that a wide one can be scrolled with the keyboard.
        if token.type == "table_open":
            token.attrs["tabindex"] = "0"
        if token.children:
            token.children = list(_tame_links(token.children))


def _tame_links(tokens: Sequence[Token]) -> Iterable[Token]:
    opened: list[Token] = []
    for token in tokens:
        if token.type == "image":
            words = Token("text", "", 0, content=f"Image: {token.content or token.attrs['src']}")
            link = (
                Token("link_open", "a", 1, {"href": token.attrs["src"]}),
                words,
                Token("link_close", "a", -1),
            )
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


# This preset allows no raw HTML. Reference links are off, since they can multiply the size of the
# output. Backslash escapes are off, since a backslash in an entry is usually part of a path or a
# regular expression.
_BLOCKS = MarkdownIt("js-default").disable(["reference", "escape"])
_BLOCKS.inline.ruler.before("emphasis", "names", _keep_marks_of_names)
_BLOCKS.core.ruler.push("tame", _tame)
_SENTENCE = MarkdownIt("zero").enable("backticks")


def markdown(text: str) -> Markup:
    if len(text) > _MOST_RENDERED:
        return Markup('<p class="as-typed">{}</p>').format(printable(text))
    return Markup(printable(_BLOCKS.render(text)))


def _without_markup(text: str) -> Iterator[tuple[str, bool]]:
    """Strip the markup and line breaks from markdown, and yield (text, is_code) for each piece."""
    for block in _BLOCKS.parse(text):
        if block.content:
            for token in block.children or [Token("code_inline", "", 0, content=block.content)]:
                words = " " if token.type.endswith("break") else token.content.replace("\n", " ")
                yield words, token.type == "code_inline"
            yield " ", False


def inline(text: str, width: int = _WIDTH) -> Markup:
    """Render the start of a markdown text as one line of HTML, keeping only its code formatting."""
    line, room = Markup(), width
    for words, is_code in _without_markup(text[: 3 * width]):
        fitting = (
            words if len(words) <= room else words[: room + 1].rpartition(" ")[0] or words[:room]
        )
        line += _marked(fitting, "code" if is_code else "")
        room -= len(words)
        if room < 0 and words != " ":
            return line + "…"
        room = max(room, 0)
    ellipsis = "…" if len(text) > 3 * width else ""
    return line.strip() + ellipsis or _marked(shorten(text, width), "")


def sentence(text: str) -> Markup:
    """Render one of budmem's own messages as HTML. Backticks are its only markup."""
    return Markup(printable(_SENTENCE.renderInline(text)))


def lit(text: str, query: str) -> Markup:
    """Render the excerpt of a text that matches a query, with the matching words highlighted."""
    if len(text) <= _MOST_RENDERED:
        text = "".join(words for words, _ in _without_markup(text)) or text
    return Markup().join(
        _marked(words, "mark" if on else "")
        for words, on in excerpt(text, query, _WIDTH, begun=True)
    )


def differences(old: str, new: str) -> tuple[Markup, Markup]:
    """Render the old text with deletions highlighted, and the new text with insertions.

    Texts that differ in most of their words are not highlighted, which would only clutter them.
    """
    steps = _steps(old, new)
    shared = sum(len(gone) for gone, _, differs in steps if not differs)
    if len(steps) > _FEW_STRETCHES and shared < min(len(old), len(new)) / 3:
        steps = [(old, new, False)]
    return (
        Markup().join(_marked(gone, "del" if differs else "") for gone, _, differs in steps),
        Markup().join(_marked(come, "ins" if differs else "") for _, come, differs in steps),
    )


def revised(name: str, old: object, new: object) -> Markup:
    """Render the change to an entry's field as an inline diff, with <del> and <ins> tags."""
    steps = _steps(_spelt(name, old), _spelt(name, new))
    return Markup().join(
        _marked(gone, "del") + _marked(come, "ins") if differs else _marked(come, "")
        for gone, come, differs in steps
    )


def _spelt(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    # Show only the dates. These fields also hold hashes, which mean nothing to a reader.
    if name in ("repeats", "confirmed"):
        return ", ".join(re.findall(r"\d{4}-\d\d-\d\d", str(value)))
    return FIELDS[name].joint.join(value) if isinstance(value, tuple) else str(value or "")


def _steps(old: str, new: str) -> list[tuple[str, str, bool]]:
    """Diff two texts, and return a list of segments: (old text, new text, whether they differ).

    The texts are compared by word, or if that would be too slow, by line or as a whole.
    """
    for piece in (r"\w+\s*|\W\s*", r"\S+\s*|\s+", r".+\n*|\n+"):
        first, second = re.findall(piece, old), re.findall(piece, new)
        keys, others = [each.strip() for each in first], [each.strip() for each in second]
        counts = Counter(others)
        if min(len(keys), len(others)) * sum(1 + counts[key] for key in keys) <= _MOST_STEPS:
            steps = SequenceMatcher(None, keys, others, autojunk=False).get_opcodes()
            return [
                ("".join(first[a:b]), "".join(second[c:d]), kind != "equal")
                for kind, a, b, c, d in steps
            ]
    return [(old, new, old != new)]


def _marked(text: str, tag: str) -> Markup:
    text = printable(text)
    words = text.rstrip() if tag else ""
    return (
        Markup(f"<{tag}>{{}}</{tag}>").format(words) + text[len(words) :] if words else escape(text)
    )


POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; "
    "base-uri 'none'"
)
ASSETS = {"style.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
# Only the server needs token.js. A static export of the site has no access token.
SERVED_ASSETS = ASSETS | {"token.js": "text/javascript"}

_LABELS = {name: each.label for name, each in entries.FIELDS.items()} | {"stale": "Retired"}


@dataclass(frozen=True)
class Links:
    """Builds the URLs that one page links to.

    If `site` is true, they point to the HTML files of a static export, rather than to the server.
    """

    top: str = "/"
    site: bool = False
    # An exported entry's file is normally named after its id. If an earlier entry has the same id,
    # the file needs another name, which is stored here.
    names: Mapping[Entry, str] = field(default_factory=dict)
    token: str = ""  # the server requires the token in the address of every page

    def page(self, name: str, **query: object) -> str:
        query["token"] = self.token
        given = urlencode({key: value for key, value in query.items() if value}, errors="replace")
        path = self.top + (f"{name or 'index'}.html" if self.site else name)
        return f"{path}?{given}" if given else path

    def entries(self, **view: object) -> str:
        return self.page("", **view)

    def entry(self, entry: Entry, action: str = "", **query: object) -> str:
        store = "" if self.site else entries.store_of(entry)
        name = quote(self.names.get(entry, entry.id) if self.names else entry.id, safe="")
        path = f"entries/{name}/{action}" if action else f"entries/{name}"
        return self.page(path, **query, store=store)


def project_name(store: Store) -> str:
    return "Personal memory" if store.personal else store.folder.name


def asset(name: str) -> bytes:
    return (files(__package__) / "static" / name).read_bytes()


def render(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(template).render(context)


def _visible(value: object) -> object:
    """Show control characters as escapes, since they could hide or reorder a rule's text."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(
    POLICY=POLICY,
    FIELDS=entries.FIELDS,
    GUARD_FIELDS=entries.GUARD_FIELDS,
    store_of=entries.store_of,
    file_of=entries.file_of,
    is_guarding=entries.is_guarding,
    judges_changes=judges_changes,
    confirmed_on=entries.confirmed_on,
    name_of=name_of,
    heading_of=entries.heading_of,
    differences=differences,
    revised=revised,
    label_of=lambda name: _LABELS.get(name) or name.capitalize(),
)
_TEMPLATES.tests["guarding"] = entries.is_guarding
_TEMPLATES.filters.update(
    markdown=markdown,
    inline=inline,
    sentence=sentence,
    lit=lit,
    count=count,
    number="{:,}".format,
    moment=lambda seconds: time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)),
)
