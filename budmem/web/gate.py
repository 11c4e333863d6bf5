"""Check the host, origin and token of each request, and add security headers to the response."""

from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from budmem.web.rendering import POLICY

_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; connect-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # Addresses hold the token, so no other host or port may get one as a Referer.
    # With "no-referrer", a form's Origin would be null.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Gate:
    """Sends a request to `app` if its address has the token, and otherwise to `locked`.

    The token is never put in a cookie, because a browser sends cookies to every port of a host.
    """

    def __init__(self, app: ASGIApp, locked: ASGIApp, port: int, token: str) -> None:
        self._app, self._locked, self._token = app, locked, token
        suffix = "" if port == 80 else f":{port}"
        self._hosts = [f"127.0.0.1{suffix}", f"localhost{suffix}"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await self._app_for(Request(scope))(scope, receive, sending)

    def _app_for(self, request: Request) -> ASGIApp:
        if request.headers.get("host") not in self._hosts:
            return PlainTextResponse(f"This page answers only at http://{self._hosts[0]}/.", 403)
        if request.method not in ("GET", "HEAD") and is_from_elsewhere(request):
            return PlainTextResponse(
                "A change must come from this page itself. Nothing was changed.", 403
            )
        shown = request.query_params.get("token", "")
        if compare_digest(shown.encode(errors="replace"), self._token.encode()):
            return self._app
        return self._locked


def is_from_elsewhere(request: Request) -> bool:
    """Whether a page of another site or port made the browser send this request."""
    own_origin = f"http://{request.headers['host']}"
    if request.headers.get("origin", own_origin) != own_origin:
        return True
    return request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
