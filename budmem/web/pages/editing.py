"""The form that changes an entry. Only what its user changed is written, and never over somebody else's change."""

from starlette.responses import Response

from budmem.curate import lookup
from budmem.entry import file_of
from budmem.errors import BudmemError, UnknownEntryError
from budmem.operations.edit import edit
from budmem.operations.show import get
from budmem.web import form as forms
from budmem.web.pages.form_page import show, way_back
from budmem.web.session import Visit

_GONE = "While you were editing, this entry was removed or reworded in its file. Your text is kept below."


def form(visit: Visit) -> Response:
    entry = get(visit.corpus, visit["id"])
    lookup.owner(visit.corpus, entry)  # says so, if budmem cannot write there
    stored = forms.of_entry(entry)
    return show(visit, stored, editing=entry, seen=forms.digests(stored))


def save(visit: Visit) -> Response:
    typed, seen = forms.typed_in(visit.values), visit["seen"]
    try:
        entry = get(visit.corpus, visit["id"])
    except UnknownEntryError:
        return show(visit, typed, 409, errors={"": _GONE})
    stored = forms.of_entry(entry)
    mine = [name for name in forms.changed(typed, seen) if name in visit.values and typed[name] != stored[name]]
    theirs = forms.changed(stored, seen)
    if clashes := {name: (stored[name], typed[name]) for name in mine if name in theirs}:
        joined = stored | {name: typed[name] for name in mine}
        return show(visit, joined, 409, editing=entry, seen=forms.digests(stored), clashes=clashes)
    if not mine:
        return visit.redirect(way_back(visit, entry), "Nothing was changed.", "note")
    try:
        entry = edit(visit.corpus, entry.id, forms.to_fields(typed, mine), seen=entry)
    except (BudmemError, OSError) as error:
        return show(visit, typed, 422, editing=entry, seen=seen, errors=forms.errors_of(error))
    kept = " What was changed in the file meanwhile is kept too." * bool(theirs)
    return visit.redirect(way_back(visit, entry), f"Saved in {file_of(entry)}.{kept}")
