"""Serve the page on loopback, until the user stops it."""

import errno
import logging
import secrets
import signal
import socket
import threading
import webbrowser
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import uvicorn

from budmem.errors import BudmemError
from budmem.web import locked, routes
from budmem.web.gate import Gate
from budmem.web.posts import MAX_FORM_BYTES
from budmem.web.session import Session

log = logging.getLogger(__name__)

_HOST = "127.0.0.1"
_PORTS = range(20000, 30000)  # below the ports that a system hands out by itself


def serve(
    root: Path, port: int | None, announce: Callable[[str], None], *, open_browser: bool
) -> None:
    token = secrets.token_urlsafe(32)
    with _listen(root, port) as listener, closing(Session(root, token)) as session:
        port = listener.getsockname()[1]
        config = uvicorn.Config(
            Gate(routes.application(session), locked.application(), port, token),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # it would hold the token
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
            h11_max_incomplete_event_size=MAX_FORM_BYTES,  # Try puts its input in the address
        )
        announce(address := f"http://{_HOST}:{port}/?token={token}")
        if open_browser:  # in a thread, since a browser that runs in the terminal would not return
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        # Uvicorn raises the signal again once it has stopped, and the session must still be closed.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(root: Path, port: int | None) -> socket.socket:
    """A store has its own usual port, so that bookmarks outlive the server."""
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
    # Without TCP_NODELAY, each body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
