"""Check the host, origin and token of each request, and add security headers to the response.

A request without the token gets only the static files, and a page that says how to get in. Nothing
here can reach the store.
"""

from secrets import compare_digest
from urllib.parse import parse_qs

from markupsafe import escape
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from budmem.web.form import NAMES, posted
from budmem.web.rendering import POLICY, SERVED_ASSETS, Links, asset, render

_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; connect-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # URLs contain the token, so they must not be sent to another host or port as a Referer.
    # "no-referrer" cannot be used: a form would then send `Origin: null`, and be rejected.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Gate:
    """Lets a request through to `app` only if its address has the token.

    The token is never put in a cookie, because a browser sends cookies to every port of a host.
    """

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._locked, self._token = app, _locked(), token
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
        if request.method not in ("GET", "HEAD") and _is_from_elsewhere(request):
            return PlainTextResponse(
                "A change must come from this page itself. Nothing was changed.", 403
            )
        shown = request.query_params.get("token", "")
        if compare_digest(shown.encode(errors="replace"), self._token.encode()):
            return self._app
        return self._locked


def _is_from_elsewhere(request: Request) -> bool:
    """Whether a page of another site or port made the browser send this request."""
    own_origin = f"http://{request.headers['host']}"
    if request.headers.get("origin", own_origin) != own_origin:
        return True
    return request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")


def _locked() -> Starlette:
    routes = [
        Route(f"/static/{name}", Response(asset(name), media_type=kind))
        for name, kind in SERVED_ASSETS.items()
    ]
    return Starlette(routes=[*routes, Route("/{path:path}", _refuse, methods=["GET", "POST"])])


async def _refuse(request: Request) -> Response:
    """Respond to a request that lacks a valid token.

    The response is a page that asks the user to paste the server's current URL, which has the
    token.

    Restarting the server changes the token, so a form that was left open may be posted with the old
    token. The form's fields are copied into the page, so that the user can submit them again.
    """
    form = await posted(request)
    pasted_address = form.pop("pasted_address", "").strip()
    token = parse_qs(pasted_address.partition("?")[2]).get("token", [""])[0]
    if token and token != request.query_params.get("token"):
        # Use a 307, so that the browser posts the same form again, now with the token.
        return RedirectResponse(request.url.include_query_params(token=token), 307)
    is_draft = "text" in form
    page = render(
        "locked.html",
        links=Links(),
        # The template shows a control character in a plain string as a visible escape sequence.
        # That would alter the text that the user submits again. The template leaves values that are
        # already HTML-escaped alone, so escape them here.
        draft={name: escape(value) for name, value in form.items()} if is_draft else {},
        shown=[name for name in NAMES if form.get(name)],
        was_posted=request.method == "POST",
        may_retry=request.method == "GET" and not _is_from_elsewhere(request),
    )
    return HTMLResponse(page, 403)
