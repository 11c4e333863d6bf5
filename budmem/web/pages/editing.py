"""The form that edits an entry. It writes only its user's changes, and overwrites no others."""

from dataclasses import replace
from typing import Any, NamedTuple

from starlette.responses import Response

from budmem.entry import TITLE_WIDTH, Entry, file_of, shorten
from budmem.errors import BudmemError, UnknownEntryError
from budmem.operations.edit import edit
from budmem.operations.entry_details import log_copy
from budmem.store.listing import ANNOTATIONS
from budmem.web import form as forms
from budmem.web.form import Typed
from budmem.web.pages.form_page import KEPT, show, way_back
from budmem.web.session import Visit
from budmem.writing import lookup


class Clash(NamedTuple):
    """A field that the user has changed, and that a file has in a version the form did not show."""

    name: str
    file: str
    theirs: str
    mine: str


def form(visit: Visit) -> Response:
    entry = visit.entry()
    lookup.owner_of_cues(visit.corpus, entry)  # raises if budmem cannot write there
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
    stored, logged = forms.of_entry(entry), _log_wording(visit, entry)
    mine = [
        name
        for name in forms.changed(typed, seen)
        if name in visit.values and typed[name] != stored[name]
    ]
    theirs = forms.changed(stored, seen)
    if visit["keep_both"]:
        # The button names the fields that clashed. Only a list can hold both, so the others are
        # asked about again.
        for name in set(mine) & set(visit["keep_both"].split()):
            if forms.is_list(name):
                typed[name] = forms.united(name, stored[name], typed[name])
            else:
                theirs.append(name)
    clashes = [
        Clash(name, file_of(entry), stored[name], typed[name]) for name in mine if name in theirs
    ]
    # A new text is written with the title, so it replaces both of them in the log.
    overwritten = [
        name for name in logged if (name in mine or "text" in mine) and logged[name] != typed[name]
    ]
    if overwritten and visit["seen_log"] != _digest(logged):
        log = file_of(replace(entry, path=entry.log_path or ""))
        clashes += [Clash(name, log, logged[name], typed[name]) for name in overwritten]
        # The form now shows the log's wording, and carries its digest so as not to ask again.
        visit.values = {**visit.values, "seen_log": _digest(logged)}
    if clashes:
        joined = stored | {name: typed[name] for name in mine}
        lists = [clash.name for clash in clashes if forms.is_list(clash.name)]
        return show(
            visit,
            joined,
            409,
            editing=entry,
            seen=forms.digests(stored),
            clashes=clashes,
            lists=lists,
        )
    if not mine:
        return visit.redirect(way_back(visit, entry), "Nothing was changed.", "note")
    try:
        entry = edit(visit.corpus, entry.id, _changes(typed, mine), seen=entry)
    except (BudmemError, OSError) as error:
        return show(visit, typed, 422, editing=entry, seen=seen, errors=forms.errors_of(error))
    kept = " What was changed in the file meanwhile is kept too." if theirs else ""
    file = ANNOTATIONS if entry.is_rule else file_of(entry)
    return visit.redirect(way_back(visit, entry), f"Saved in {file}.{kept}")


def _log_wording(visit: Visit, entry: Entry) -> Typed:
    """Return the text and the title in a promoted entry's log, where they differ from the form."""
    copy = log_copy(visit.corpus, entry)
    if copy is None:
        return {}
    stored, logged = forms.of_entry(entry), forms.of_entry(copy)
    return {
        name: logged[name] for name in ("text", "title") if logged[name] not in ("", stored[name])
    }


def _digest(logged: Typed) -> str:
    return forms.digests(forms.typed_in(logged))


def _changes(typed: Typed, names: list[str]) -> dict[str, Any]:
    changes = forms.to_fields(typed, names)
    if "title" in changes and not typed["title"].strip():
        # The title must be the start of the text in the file, which has a secret where the form has
        # a mark.
        opening = typed["text"].partition("[REDACTED:")[0].strip()
        changes["title"] = shorten(opening or typed["text"], TITLE_WIDTH)
    return changes
