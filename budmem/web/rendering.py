"""The templates and the static files, which the server and the exported site share."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from budmem import entry as entries
from budmem.entry import Entry, printable
from budmem.guards.guard import judges_changes
from budmem.store import Store
from budmem.text.plurals import count
from budmem.web import markup
from budmem.writing.lookup import name_of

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
    differences=markup.differences,
    revised=markup.revised,
    label_of=lambda name: _LABELS.get(name) or name.capitalize(),
)
_TEMPLATES.tests["guarding"] = entries.is_guarding
_TEMPLATES.filters.update(
    markdown=markup.markdown,
    inline=markup.inline,
    sentence=markup.sentence,
    lit=markup.lit,
    count=count,
    number="{:,}".format,
    moment=lambda seconds: time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)),
)
