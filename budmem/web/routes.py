"""The addresses of the page, and its one error boundary."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Mapping
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from budmem.agents.notices import Gatherer
from budmem.errors import BudmemError, InvalidInputError, NoStoreError, UnknownEntryError
from budmem.store.local import undo_log
from budmem.web.pages import actions, adding, editing, entries, queues, trials, undoing
from budmem.web.posts import posted
from budmem.web.session import Session, Visit

Handler = Callable[[Visit], Response]

_PAGES: Mapping[str, Handler] = {
    "GET /": entries.listing,
    "GET /entries/{id}": entries.entry,
    "GET /overview": entries.overview,
    "GET /attention": queues.attention,
    "GET /add": adding.form,
    "POST /add": adding.save,
    "GET /entries/{id}/edit": editing.form,
    "POST /entries/{id}/edit": editing.save,
    "GET /entries/{id}/forget": actions.ask_to_forget,
    "POST /entries/{id}/forget": actions.forget,
    "POST /entries/{id}/answer": actions.answer,
    "GET /tend/inbox": queues.candidates,
    "POST /tend/inbox": queues.answer_candidate,
    "GET /tend/{queue}": queues.findings,
    "POST /tend/{queue}": queues.answer_finding,
    "POST /undo": undoing.take_back,
    "GET /try": trials.trial,
}
_STATUSES = {UnknownEntryError: 404, NoStoreError: 410, InvalidInputError: 400}


def application(session: Session) -> Starlette:
    async def respond(handler: Handler, request: Request) -> Response:
        form = await posted(request)
        return await in_turn(handler, {**request.query_params, **form, **request.path_params})

    async def refuse(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        message = "There is no such page." if error.status_code in (404, 405) else error.detail
        return await in_turn(
            lambda visit: visit.page("error.html", error.status_code, message=message), {}
        )

    def in_turn(handler: Handler, values: Mapping[str, str]) -> asyncio.Future[Response]:
        return asyncio.wrap_future(session.worker.submit(_attempt, handler, session, values))

    routes = []
    for address, handler in _PAGES.items():
        method, path = address.split()
        routes.append(Route(path, partial(respond, handler), methods=[method]))
    return Starlette(routes=routes, exception_handlers={HTTPException: refuse})


def _attempt(handler: Handler, session: Session, values: Mapping[str, str]) -> Response:
    with Gatherer(logging.INFO).listening("budmem") as said, undo_log.step() as write:
        visit = Visit(session, values, said, write)
        try:
            return handler(visit)
        except (BudmemError, OSError, sqlite3.Error) as error:
            status = next(
                (status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409
            )
            return visit.page("error.html", status, message=str(error))
