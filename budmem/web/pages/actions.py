"""What a button on an entry does: promote, confirm, retire and forget."""

from starlette.responses import Response

from budmem.curate import lookup
from budmem.errors import BudmemError, InvalidInputError
from budmem.operations import forget as forgetting
from budmem.operations import remedies
from budmem.operations.show import get
from budmem.web import form
from budmem.web.rendering import Links
from budmem.web.session import Visit

CHANGED = "This was changed in its file while the page was open, so nothing was done. Here it is as it stands now."


def answer(visit: Visit) -> Response:
    entry = get(visit.corpus, visit["id"])
    if visit["answer"] not in ("promote", "confirm", "retire"):
        raise InvalidInputError("An entry can be promoted, confirmed or retired.")
    if visit["seen"] != form.seal(entry):
        return visit.redirect(Links().entry(entry), CHANGED, "error")
    try:
        return visit.redirect(Links().entry(entry), remedies.apply(visit.corpus, visit["answer"], entry))
    except BudmemError as error:
        return visit.redirect(Links().entry(entry), str(error), "error")


def ask_to_forget(visit: Visit) -> Response:
    entry = get(visit.corpus, visit["id"])
    lookup.owner(visit.corpus, entry)  # says so, if budmem cannot write there
    return visit.page("forget.html", entry=entry, seen=form.seal(entry))


def forget(visit: Visit) -> Response:
    entry = get(visit.corpus, visit["id"])
    if visit["seen"] != form.seal(entry):
        return visit.redirect(Links().entry(entry, "forget"), CHANGED, "error")
    forgetting.forget(visit.corpus, [entry.id])
    return visit.redirect(Links().entries(), f"Forgot {lookup.name_of(entry)}.")
