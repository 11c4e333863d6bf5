"""The Undo button of a notice."""

from urllib.parse import unquote, urlsplit

from starlette.responses import Response

from budmem.errors import BudmemError
from budmem.operations.undo.undo import WriteEndsGuardError, undo
from budmem.web.session import Visit
from budmem.writing import lookup

_MOST_NAMED = 3


def take_back(visit: Visit) -> Response:
    """Undo the write that the notice was about, whatever has been written since."""
    try:
        write = undo(visit.corpus, visit["write"], by_user=bool(visit["by_user"]))
    except WriteEndsGuardError as error:
        carried = {"write": visit["write"], "address": _way_back(visit), "by_user": "1"}
        return visit.page("undo.html", problem=error.problem, carried=carried)
    except BudmemError as error:
        return visit.redirect(_way_back(visit), str(error), "error")
    did = ", ".join(write.did[:_MOST_NAMED])
    more = " and more" if len(write.did) > _MOST_NAMED else ""
    return visit.redirect(_way_back(visit), f"Undid the write that {did}{more}.")


def _way_back(visit: Visit) -> str:
    """Return the address that showed the notice, or the list's if it is foreign or now gone."""
    address = visit["address"]
    if (
        not address.startswith("/")
        or address.startswith(("//", "/\\"))
        or not address.isprintable()
    ):
        return visit.links.entries()
    path = unquote(urlsplit(address).path)
    if path.startswith("/entries/") and not lookup.with_prefix(
        visit.corpus, path.removeprefix("/entries/")
    ):
        return visit.links.entries()
    return address
