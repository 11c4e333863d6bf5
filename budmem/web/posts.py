"""Read the form that a browser has posted."""

from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MAX_FORM_BYTES = 1024 * 1024  # holds the largest entry, with every byte escaped

_TOO_LARGE = (
    "The form is larger than the limit of 1 MB, and an entry holds 100 KB. "
    "Go back, and shorten the text."
)
_MOST_FIELDS = 100


async def posted(request: Request) -> dict[str, str]:
    if request.method != "POST":
        return {}
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                raise HTTPException(413, _TOO_LARGE)
        pairs = parse_qsl(
            body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS
        )
    except (ValueError, ClientDisconnect):
        raise HTTPException(400, "The form cannot be read. Nothing was changed.") from None
    return {name: value.replace("\r\n", "\n") for name, value in pairs}
