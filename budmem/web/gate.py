"""What every request must show, and what every response carries."""

from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from budmem.web.rendering import POLICY

MAX_FORM_BYTES = 1024 * 1024  # holds the largest entry, with every byte escaped

_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; connect-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with none at all, a form's Origin would be null
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Gate:
    """The token comes in the address, or in the cookie that such a request has left in the browser."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token
        self._hosts = [name + f":{port}" * (port != 80) for name in ("127.0.0.1", "localhost")]
        self._cookie = f"budmem-{port}"  # a browser shares its cookies among the ports of a host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        refusal = self._refusal(request)

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if not refusal and "token" in request.query_params:
                    headers.append("Set-Cookie", f"{self._cookie}={self._token}; Path=/; HttpOnly; SameSite=Strict")
            await send(message)

        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, sending)

    def _refusal(self, request: Request) -> str | None:
        headers = request.headers
        if (host := headers.get("host")) not in self._hosts:
            return f"This page answers only at http://{self._hosts[0]}/."
        shown = request.query_params.get("token", request.cookies.get(self._cookie, ""))
        if not compare_digest(shown.encode(errors="replace"), self._token.encode()):
            return "This page needs its token, which is new at each start. Open the address that `budmem ui` printed."
        is_ours = headers.get("origin", f"http://{host}") == f"http://{host}"
        is_ours &= headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if request.method not in ("GET", "HEAD") and not is_ours:
            return "A change must come from this page itself. Nothing was changed."
        return None
