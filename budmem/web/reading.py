"""The pages that only read: the list, one entry, and the overview."""

from starlette.responses import Response

from budmem.errors import InvalidInputError
from budmem.operations.browse import STATES, View, browse
from budmem.operations.browse import overview as figures
from budmem.operations.entry_details import details
from budmem.web import form
from budmem.web.session import Visit
from budmem.web.tending import file_warnings


def listing(visit: Visit) -> Response:
    view, errors = View(*(visit[name] for name in View._fields)), {}
    try:
        page = browse(visit.corpus, view, visit.number("page"))
    except InvalidInputError as error:
        page, errors = browse(visit.corpus, View()), {error.field or "": str(error)}
    found = visit.session.surveys["outdated"].found
    return visit.page(
        "entries.html",
        400 if errors else 200,
        view=view._asdict(),
        page=page,
        facets=page.facets,
        states=STATES,
        errors=errors,
        outdated={entry.id for case in (found.cases if found else ()) for entry in case.entries},
        advice=file_warnings(visit),
    )


def entry(visit: Visit) -> Response:
    known = details(visit.corpus, visit.entry().id)
    return visit.page("entry.html", **known._asdict(), seen=form.seal(known.entry))


def overview(visit: Visit) -> Response:
    name = visit["store"] or visit.corpus.store.label
    stores, tally, repeats = figures(visit.corpus, name)
    return visit.page("overview.html", stores=stores, store=name, tally=tally, repeats=repeats)
