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
# Some markdown takes more than linear time, so a text of more characters is shown as typed.
_MOST_RENDERED = 20_000
# The limit on difflib's worst case, which visits each pair of equal pieces once for every stretch.
_MOST_STEPS = 2_000_000
# Within a word, these show that its stars belong to a glob or a formula.
_STARS_OF_A_NAME = re.compile(r"[/\\]\*|\*/|\*\.\w|\w\*+\w")
_LONGEST_NAME = 200
_FEW_STRETCHES = 6  # so many marks are easy to read, however much they cover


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
        # A style is a column's alignment, which the content security policy would refuse.
        token.attrs.pop("style", None)
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h2"
        if token.type == "table_open":  # a wide table scrolls, which a keyboard must be able to do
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


# This preset allows no raw HTML. References are off, since they can multiply a text's size. Escapes
# are off, since a backslash in an entry is mostly part of a path or a regular expression.
_BLOCKS = MarkdownIt("js-default").disable(["reference", "escape"])
_BLOCKS.inline.ruler.before("emphasis", "names", _keep_marks_of_names)
_BLOCKS.core.ruler.push("tame", _tame)
_SENTENCE = MarkdownIt("zero").enable("backticks")


def markdown(text: str) -> Markup:
    if len(text) > _MOST_RENDERED:
        return Markup('<p class="as-typed">{}</p>').format(printable(text))
    return Markup(printable(_BLOCKS.render(text)))


def _without_markup(text: str) -> Iterator[tuple[str, bool]]:
    """Yield the pieces of a markdown text as one line, each with whether it is code."""
    for block in _BLOCKS.parse(text):
        if block.content:
            for token in block.children or [Token("code_inline", "", 0, content=block.content)]:
                words = " " if token.type.endswith("break") else token.content.replace("\n", " ")
                yield words, token.type == "code_inline"
            yield " ", False


def inline(text: str, width: int = _WIDTH) -> Markup:
    """The start of a text on one line, with its code and no other markup."""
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
    """A message of budmem's own, whose only markup is code."""
    return Markup(printable(_SENTENCE.renderInline(text)))


def lit(text: str, query: str) -> Markup:
    """Render the part of a text that a query found, with its words marked."""
    if len(text) <= _MOST_RENDERED:
        text = "".join(words for words, _ in _without_markup(text)) or text
    return Markup().join(
        _marked(words, "mark" if on else "")
        for words, on in excerpt(text, query, _WIDTH, begun=True)
    )


def differences(old: str, new: str) -> tuple[Markup, Markup]:
    """Render the old text with deletions marked, and the new text with insertions marked.

    Texts that differ in most of their words get no marks, which would only clutter them.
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
    """Render an attribute's new value, with insertions marked and deletions struck out."""
    steps = _steps(_spelt(name, old), _spelt(name, new))
    return Markup().join(
        _marked(gone, "del") + _marked(come, "ins") if differs else _marked(come, "")
        for gone, come, differs in steps
    )


def _spelt(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name in ("repeats", "confirmed"):  # beside their days, these hold digests that nobody reads
        return ", ".join(re.findall(r"\d{4}-\d\d-\d\d", str(value)))
    return FIELDS[name].joint.join(value) if isinstance(value, tuple) else str(value or "")


def _steps(old: str, new: str) -> list[tuple[str, str, bool]]:
    """Split two texts into stretches of (old, new, whether they differ).

    The texts are compared by word, or if that costs too much, by line or as a whole.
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
SERVED_ASSETS = ASSETS | {"token.js": "text/javascript"}  # an exported site has no token

_LABELS = {name: each.label for name, each in entries.FIELDS.items()} | {"stale": "Retired"}


@dataclass(frozen=True)
class Links:
    """Builds addresses as seen from one page. An exported site has files in place of routes."""

    top: str = "/"
    site: bool = False
    # The file names of the entries whose id an earlier entry has too.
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
    """Spell out control characters, which could hide or reorder what a rule says."""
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
