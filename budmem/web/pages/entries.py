"""Reading: the list, one entry, and the overview."""

from dataclasses import asdict, fields

from starlette.responses import Response

from budmem.errors import InvalidInputError
from budmem.operations.browse import STATES, View, browse, facets
from budmem.operations.entry_details import dossier
from budmem.operations.trends import trends
from budmem.web import form
from budmem.web.pages.queues import file_warnings
from budmem.web.session import Visit


def listing(visit: Visit) -> Response:
    view, errors = View(**{each.name: visit[each.name] for each in fields(View)}), {}
    try:
        page, names = browse(visit.corpus, view, visit.number("page"))
    except InvalidInputError as error:
        page, names, errors = None, facets(visit.corpus), {error.field or "": str(error)}
    found = visit.session.surveys["outdated"].found
    return visit.page(
        "entries.html",
        400 if errors else 200,
        view=asdict(view),
        page=page,
        facets=names,
        states=STATES,
        errors=errors,
        outdated={entry.id for case in (found.cases if found else ()) for entry in case.entries},
        advice=file_warnings(visit),
    )


def entry(visit: Visit) -> Response:
    known = dossier(visit.corpus, visit.entry().id)
    return visit.page("entry.html", **known._asdict(), seen=form.seal(known.entry))


def overview(visit: Visit) -> Response:
    return visit.page("overview.html", **trends(visit.corpus)._asdict())
