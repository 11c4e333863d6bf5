"""The form that changes an entry. Only what its user changed is written, and never over somebody else's change."""

from starlette.responses import Response

from budmem.curate import lookup
from budmem.entry import TITLE_WIDTH, Entry, file_of, shorten
from budmem.errors import BudmemError, UnknownEntryError
from budmem.operations.edit import edit
from budmem.web import form as forms
from budmem.web.pages.form_page import KEPT, show, way_back
from budmem.web.session import Visit


def form(visit: Visit) -> Response:
    entry = visit.entry()
    lookup.owner(visit.corpus, entry)  # says so, if budmem cannot write there
    stored = forms.of_entry(entry)
    return show(visit, stored, editing=entry, seen=forms.digests(stored))


def save(visit: Visit) -> Response:
    typed, seen = forms.typed_in(visit.values), visit["seen"]
    try:
        entry = visit.entry()
    except UnknownEntryError as error:
        return show(visit, typed, 409, errors={"": f"{error} {KEPT}"})
    except (BudmemError, OSError) as error:
        unread = Entry(id=visit["id"], title="", text="")
        return show(visit, typed, 422, editing=unread, seen=seen, errors=forms.errors_of(error))
    stored = forms.of_entry(entry)
    mine = [name for name in forms.changed(typed, seen) if name in visit.values and typed[name] != stored[name]]
    theirs = forms.changed(stored, seen)
    if clashes := {name: (stored[name], typed[name]) for name in mine if name in theirs}:
        joined = stored | {name: typed[name] for name in mine}
        return show(visit, joined, 409, editing=entry, seen=forms.digests(stored), clashes=clashes)
    if not mine:
        return visit.redirect(way_back(visit, entry), "Nothing was changed.", "note")
    changes = forms.to_fields(typed, mine)
    if "title" in changes and not typed["title"].strip():
        # The title must be the start of the text in the file, which has a secret where the form has a mark.
        opening = typed["text"].partition("[REDACTED:")[0].strip()
        changes["title"] = shorten(opening or typed["text"], TITLE_WIDTH)
    try:
        entry = edit(visit.corpus, entry.id, changes, seen=entry)
    except (BudmemError, OSError) as error:
        return show(visit, typed, 422, editing=entry, seen=seen, errors=forms.errors_of(error))
    kept = " What was changed in the file meanwhile is kept too." * bool(theirs)
    return visit.redirect(way_back(visit, entry), f"Saved in {file_of(entry)}.{kept}")
