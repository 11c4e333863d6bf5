"""What a button on an entry does: promote, confirm, retire, restore and forget."""

from starlette.responses import Response

from budmem.errors import BudmemError, InvalidInputError
from budmem.operations import forget as forgetting
from budmem.operations import review_actions
from budmem.operations.restore import restore
from budmem.web import form
from budmem.web.session import Visit
from budmem.writing import lookup

CHANGED = (
    "This was changed in its file while the page was open, so nothing was done. "
    "Here it is as it stands now."
)
DONE = {
    "promote": "Promoted to MEMORY.md",
    "confirm": "Confirmed",
    "retire": "Retired",
    "restore": "Restored",
    "fix": "Fixed the path",
    "dismiss": "Dismissed the finding",
    "merge": "Merged into one",
    "supersede": "Superseded the rest",
}


def answer(visit: Visit) -> Response:
    entry, given = visit.entry(), visit["answer"]
    if given not in ("promote", "confirm", "retire", "restore"):
        raise InvalidInputError("An entry can be promoted, confirmed, retired or restored.")
    if visit["seen"] != form.seal(entry):
        return visit.redirect(visit.links.entry(entry), CHANGED, "error")
    try:
        if given == "restore":
            restore(visit.corpus, [entry.id], by_user=True)
        else:
            review_actions.apply(visit.corpus, given, review_actions.on_entry(entry))
    except BudmemError as error:
        return visit.redirect(visit.links.entry(entry), str(error), "error")
    return visit.redirect(visit.links.entry(entry), f"{DONE[given]}.")


def ask_to_forget(visit: Visit) -> Response:
    entry = visit.entry()
    lookup.owner(visit.corpus, entry)  # raises if budmem cannot write there
    return visit.page("forget.html", entry=entry, seen=form.seal(entry))


def forget(visit: Visit) -> Response:
    entry = visit.entry()
    if visit["seen"] != form.seal(entry):
        return visit.redirect(visit.links.entry(entry, "forget"), CHANGED, "error")
    forgetting.forget(visit.corpus, [entry.id])
    return visit.redirect(visit.links.entries(), f"Forgot {lookup.name_of(entry)}.")
