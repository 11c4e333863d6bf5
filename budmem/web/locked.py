"""What a request without the token gets: the static files, and a page that says how to get in.

Nothing here can reach the store. A form that was opened before the server restarted arrives here,
so the page gives its fields back, ready to be sent again.
"""

from urllib.parse import parse_qs

from markupsafe import escape
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from budmem.web.form import NAMES
from budmem.web.gate import is_from_elsewhere
from budmem.web.posts import posted
from budmem.web.rendering import SERVED_ASSETS, Links, asset, render


def application() -> Starlette:
    routes = [
        Route(f"/static/{name}", Response(asset(name), media_type=kind))
        for name, kind in SERVED_ASSETS.items()
    ]
    return Starlette(routes=[*routes, Route("/{path:path}", _refuse, methods=["GET", "POST"])])


async def _refuse(request: Request) -> Response:
    form = await posted(request)
    pasted_address = form.pop("pasted_address", "").strip()
    token = parse_qs(pasted_address.partition("?")[2]).get("token", [""])[0]
    if token and token != request.query_params.get("token"):
        # After a 307, the browser posts the same form to the new address.
        return RedirectResponse(request.url.include_query_params(token=token), 307)
    is_draft = "text" in form
    page = render(
        "locked.html",
        links=Links(),
        # Escaped here, so that the template leaves control characters as they are.
        draft={name: escape(value) for name, value in form.items()} if is_draft else {},
        shown=[name for name in NAMES if form.get(name)],
        was_posted=request.method == "POST",
        may_retry=request.method == "GET" and not is_from_elsewhere(request),
    )
    return HTMLResponse(page, 403)
