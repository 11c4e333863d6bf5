"""Show the form of an entry, and find the way back from it."""

from contextlib import suppress
from typing import Any

from markupsafe import escape
from starlette.responses import Response

from budmem.entry import CATEGORIES, Entry
from budmem.errors import BudmemError
from budmem.operations.browse import View, browse
from budmem.operations.destinations import destinations
from budmem.operations.tally import NONE
from budmem.web.form import Typed
from budmem.web.posts import MAX_FORM_BYTES
from budmem.web.session import Visit

KEPT = "Your text is kept below, to add as a new entry."
QUEUES = ("inbox", "review", "outdated")

_CARRIED = ("candidate", "back", "at", "seen_log")


def show(visit: Visit, typed: Typed, status: int = 200, **context: Any) -> Response:
    """Render the form, even if the store cannot be read, so that nothing typed is lost."""
    services, categories, stores = list[str](), list[str](), [visit["store"] or "project"]
    with suppress(BudmemError, OSError):
        names = browse(visit.corpus, View()).facets
        stores = list(destinations(visit.corpus))
        services, categories = list(names["service"]), list(names["category"])
    defaults: dict[str, Any] = {
        # Escaped here, so that the template leaves control characters as they are.
        "typed": {name: escape(text) for name, text in typed.items()},
        "carried": {name: visit[name] for name in _CARRIED if visit[name]},
        "store": visit["store"],
        "stores": stores,
        "promote": bool(visit["promote"]),
        "services": services,
        "categories": [name for name in dict.fromkeys([*CATEGORIES, *categories]) if name != NONE],
        "cancel": way_back(visit, context.get("editing") or context.get("replacing")),
        "most_bytes": MAX_FORM_BYTES,
        "errors": {},
        **dict.fromkeys(("editing", "replacing", "result", "answers", "clashes")),
    }
    return visit.page("form.html", status, **defaults | context)


def way_back(visit: Visit, entry: Entry | None) -> str:
    """Return the address of the queue that the user came from, or else of the entry."""
    if visit["back"] in QUEUES:
        return visit.links.page(f"tend/{visit['back']}", at=visit.number("at"))
    return visit.links.entry(entry) if entry else visit.links.entries()
