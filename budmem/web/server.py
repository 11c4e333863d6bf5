"""Serve the web page on the loopback interface: its routes, error handling and choice of port."""

import asyncio
import errno
import logging
import secrets
import signal
import socket
import sqlite3
import threading
import webbrowser
import zlib
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from budmem.agents.logged_warnings import Gatherer
from budmem.errors import BudmemError, InvalidInputError, NoStoreError, UnknownEntryError
from budmem.store.local import undo_log
from budmem.web import actions, editor, views
from budmem.web.access_check import Gate
from budmem.web.form import MAX_FORM_BYTES, posted
from budmem.web.session import Session, Visit

log = logging.getLogger(__name__)

_HOST = "127.0.0.1"
_PORTS = range(20000, 30000)  # below the range of ephemeral ports that the system assigns


Handler = Callable[[Visit], Response]

_PAGES: Mapping[str, Handler] = {
    "GET /": views.listing,
    "GET /entries/{id}": views.entry,
    "GET /overview": views.overview,
    "GET /attention": actions.attention,
    "GET /add": editor.new_form,
    "POST /add": editor.save_new,
    "GET /entries/{id}/edit": editor.edit_form,
    "POST /entries/{id}/edit": editor.save_edit,
    "GET /entries/{id}/forget": actions.ask_to_forget,
    "POST /entries/{id}/forget": actions.forget,
    "POST /entries/{id}/answer": actions.answer_entry,
    "GET /tend/inbox": actions.candidates,
    "POST /tend/inbox": actions.answer_candidate,
    "GET /tend/{queue}": actions.findings,
    "POST /tend/{queue}": actions.answer_finding,
    "POST /undo": actions.take_back,
    "GET /try": views.trial,
    "GET /replay": views.replay,
}
_STATUSES = {UnknownEntryError: 404, NoStoreError: 410, InvalidInputError: 400}


def serve(
    root: Path, port: int | None, announce: Callable[[str], None], *, open_browser: bool
) -> None:
    token = secrets.token_urlsafe(32)
    with _listen(root, port) as listener, closing(Session(root, token)) as session:
        port = listener.getsockname()[1]
        config = uvicorn.Config(
            Gate(application(session), port, token),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # the logged URLs would contain the token
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
            # The Try page sends its input in the URL, so allow long requests.
            h11_max_incomplete_event_size=MAX_FORM_BYTES,
        )
        announce(address := f"http://{_HOST}:{port}/?token={token}")
        # Use a thread, since opening a terminal browser blocks until that browser exits.
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        # Uvicorn re-raises SIGTERM after it has stopped. Turn that into KeyboardInterrupt, so that
        # the process lives long enough to close the session.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(root: Path, port: int | None) -> socket.socket:
    """Open a listening socket.

    The default port is derived from the store's path, so that bookmarks still work after a restart.
    """
    wanted = _PORTS[zlib.crc32(bytes(root)) % len(_PORTS)] if port is None else port
    try:
        listener = socket.create_server((_HOST, wanted))
    except OSError as error:
        reason = (
            "is taken by another program" if error.errno == errno.EADDRINUSE else "cannot be used"
        )
        if port is not None:
            raise BudmemError(
                f"Port {port} {reason}. Name another, or let `--port 0` pick one."
            ) from None
        log.info("This store's usual port, %d, %s, so the page has another.", wanted, reason)
        return _listen(root, 0)
    # Without TCP_NODELAY, each response body is delayed by 40 ms after its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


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
