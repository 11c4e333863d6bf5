"""The form that adds, replaces or edits an entry.

A form carries a hash of each field as it was shown. The server can thus tell the user's changes
from concurrent ones without keeping state, so an edit never overwrites somebody else's.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from markupsafe import escape
from starlette.responses import Response

from budmem.entry import (
    CATEGORIES,
    DEFAULT_IMPORTANCE,
    TITLE_WIDTH,
    AddResult,
    Entry,
    file_of,
    shorten,
    store_of,
)
from budmem.errors import BudmemError, GuardedError, UnknownEntryError
from budmem.operations import inbox
from budmem.operations.add import add, answers_to, destination, destinations, question_from_project
from budmem.operations.browse import View, browse, choose, log_copy
from budmem.operations.edit import edit
from budmem.operations.promote import promote
from budmem.operations.tally import NONE
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store.listing import ANNOTATIONS
from budmem.web import form as forms
from budmem.web.form import MAX_FORM_BYTES, Typed
from budmem.web.session import Visit
from budmem.writing import lookup
from budmem.writing.succession import TAKEN_OVER

_KEPT = "Your text is kept below, to add as a new entry."
_QUEUES = ("inbox", "review", "outdated")

_CARRIED = ("candidate", "back", "at", "seen_log")


_TAKEN_OVER = [name for name in forms.NAMES if name in TAKEN_OVER]


def _show(visit: Visit, typed: Typed, status: int = 200, **context: Any) -> Response:
    """Render the form, even if the store cannot be read, so that nothing typed is lost."""
    services, categories, stores = list[str](), list[str](), [visit["store"] or "project"]
    with suppress(BudmemError, OSError):
        names = browse(visit.corpus, View()).facets
        stores = list(destinations(visit.corpus))
        services, categories = list(names["service"]), list(names["category"])
    defaults: dict[str, Any] = {
        # The template turns control characters in a plain string into visible escapes. The next
        # submit would then save those escapes as text. `escape` returns HTML-safe Markup, which the
        # template leaves as it is.
        "typed": {name: escape(text) for name, text in typed.items()},
        "carried": {name: visit[name] for name in _CARRIED if visit[name]},
        "store": visit["store"],
        "stores": stores,
        "promote": bool(visit["promote"]),
        "services": services,
        "categories": [name for name in dict.fromkeys([*CATEGORIES, *categories]) if name != NONE],
        "cancel": _way_back(visit, context.get("editing") or context.get("replacing")),
        "most_bytes": MAX_FORM_BYTES,
        "errors": {},
        **dict.fromkeys(("editing", "replacing", "result", "answers", "clashes")),
    }
    return visit.page("form.html", status, **defaults | context)


def _way_back(visit: Visit, entry: Entry | None) -> str:
    """Return the URL to go to when the user leaves the form.

    If the user came from a list of items to decide on, such as the review page, go back to it.
    Otherwise go to the entry's page or, without an entry, to the list of entries.
    """
    if visit["back"] in _QUEUES:
        return visit.links.page(f"tend/{visit['back']}", at=visit.number("at"))
    return visit.links.entry(entry) if entry else visit.links.entries()


def new_form(visit: Visit) -> Response:
    if visit["replaces"]:
        old = visit.entry(visit["replaces"])
        return _show(visit, forms.of_entry(old) | {"title": ""}, replacing=old)
    if visit["candidate"]:
        (item,) = inbox.pick(inbox.waiting(visit.corpus), [visit["candidate"]])
        return _show(visit, forms.of_fields({**item.fields, "text": item.text}))
    return _show(visit, forms.typed_in(visit.values))


def save_new(visit: Visit) -> Response:
    return submit_new(visit, forms.typed_in(visit.values))


def submit_new(visit: Visit, typed: Typed) -> Response:
    """Save a new entry. On an error or a question for the user, show the filled-in form again."""
    old = None
    try:
        old = visit.entry(visit["replaces"]) if visit["replaces"] else None
        with destination(visit.corpus, visit["store"], old) as target:
            if visit["supersedes"]:
                old = choose(target, visit["supersedes"])
            result = _ask_first(visit, target, typed, old) or _add(visit, target, typed, old)
            if result.entry is None:
                return _question(visit, target, typed, result)
            is_answer = visit["candidate"] or (old and old.id in result.entry.supersedes)
            if result.status == "duplicate" and not (is_answer or result.restored):
                return _show(visit, typed, 409, replacing=old, result=result)
            return _finish(visit, target, result, result.entry)
    except UnknownEntryError as error:
        visit.values = {**visit.values, "candidate": ""}
        return _show(visit, typed, 409, errors={"": f"{error} {_KEPT}"})
    except (BudmemError, OSError) as error:
        ends_guard, errors = isinstance(error, GuardedError), forms.errors_of(error)
        if ends_guard and old:
            errors = {"by_user": "Only you can end a guard. Tick this box to go on."}
        typed = _with_inheritance(visit, typed, old)
        return _show(visit, typed, 409 if ends_guard else 422, replacing=old, errors=errors)


def _with_inheritance(visit: Visit, typed: Typed, old: Entry | None) -> Typed:
    """Copy values from `old` into the form fields that the user left blank or at their defaults.

    `old` is the entry that the user chose to replace with the "Replace it" button. The new entry
    would inherit those values when saved, so the form should show them.
    """
    if not old or visit["replaces"]:
        return typed
    inherited = forms.of_entry(old)
    untouched = {"", str(DEFAULT_IMPORTANCE)}
    return typed | {
        name: inherited[name] for name in _TAKEN_OVER if typed[name].strip() in untouched
    }


def _ask_first(visit: Visit, target: Corpus, typed: Typed, old: Entry | None) -> AddResult | None:
    """Before saving a personal entry, check it against the project's rules.

    Return a result that the user must decide on if a rule matches. Return None if none does, if the
    entry is not personal, or if the user has already decided.
    """
    is_answered = old or visit["force"] or visit["merge"]
    if is_answered or target is visit.corpus or not target.store.personal:
        return None
    services = forms.to_fields(typed, ["services"])["services"]
    return question_from_project(visit.corpus, target, typed["text"], services or None)


def _question(visit: Visit, target: Corpus, typed: Typed, result: AddResult) -> Response:
    answers = answers_to(target.store, result)
    # If a personal entry matches a team entry, offer only "keep both". A merge would put personal
    # text in the repository, and a personal entry cannot replace a team entry.
    meets_team = target.store.personal and not result.matches[0].entry.is_personal
    if meets_team:
        answers = {"keep both": answers["keep both"]}
    new = SecretFilter(target.store).hide(typed["text"])
    return _show(visit, typed, 409, result=result, new=new, answers=answers, meets_team=meets_team)


def _add(visit: Visit, target: Corpus, typed: Typed, old: Entry | None) -> AddResult:
    fields = forms.to_fields(
        typed, [name for name in forms.NAMES if name != "text" and typed[name].strip()]
    )
    # When replacing an entry, the form starts with the old entry's values. So if a list field such
    # as the tags is empty, the user cleared it. Pass an empty list for that field. If the field
    # were left out, the new entry would inherit the old entry's list.
    if visit["replaces"]:
        fields = {name: () for name in _TAKEN_OVER if forms.is_list(name)} | fields
    elif fields.get("importance") == DEFAULT_IMPORTANCE:
        # The form preselects the default importance, so treat it as unset. Otherwise it would
        # overwrite the importance of an entry that is merged into or replaced.
        del fields["importance"]
    answer: dict[str, Any] = {
        "force": bool(visit["force"]),
        "merge": visit["merge"] or None,
        "supersedes": old and old.id,
        "by_user": bool(visit["by_user"]),
    }
    wording = (visit["wording"].strip() or None) if visit["merge"] else None
    if not visit["candidate"]:
        return add(target, typed["text"], wording=wording, **answer, **fields)
    (item,) = inbox.pick(inbox.waiting(visit.corpus), [visit["candidate"]])
    unshown = {name: value for name, value in item.fields.items() if name not in forms.NAMES}
    (outcome,) = inbox.accept(
        visit.corpus, target, [replace(item, text=typed["text"], fields=unshown | fields)], **answer
    )
    if outcome.error:
        raise outcome.error
    if wording and outcome.entry:
        return replace(outcome, entry=edit(target, outcome.entry.id, {"text": wording}))
    return outcome


def _finish(visit: Visit, target: Corpus, result: AddResult, entry: Entry) -> Response:
    """Promote the saved entry (copy it to MEMORY.md) if the user asked for that, and redirect.

    If promoting fails, show a message on the next page. Do not show the form again, because the
    entry is already saved.
    """
    if visit["promote"]:
        try:
            (entry,) = promote(target, [entry.id])
        except BudmemError as error:
            visit.said.append(f"It was not promoted. {error}")
    if target is not visit.corpus and not store_of(entry):
        entry = replace(entry, store=visit["store"])
    place = "your personal store" if entry.is_personal else file_of(entry)
    verb = {"added": "Added to", "merged": "Merged into an entry in"}.get(
        result.status, "Already saved in"
    )
    if result.status == "duplicate" and result.restored:
        verb = "Restored the retired entry in"
    if visit["back"]:
        return visit.redirect(_way_back(visit, entry), f"{verb} {place}:", entry=entry)
    return visit.redirect(_way_back(visit, entry), f"{verb} {place}.")


class Clash(NamedTuple):
    """An edit conflict in one field of the form.

    Saving the user's value (`mine`) would overwrite a value in `file` (`theirs`) that the form did
    not show.
    """

    name: str
    file: str
    theirs: str
    mine: str


def edit_form(visit: Visit) -> Response:
    entry = visit.entry()
    lookup.owner_of_cues(visit.corpus, entry)  # raises if the entry's store is read-only
    stored = forms.of_entry(entry)
    return _show(visit, stored, editing=entry, seen=forms.digests(stored))


def save_edit(visit: Visit) -> Response:
    typed, seen = forms.typed_in(visit.values), visit["seen"]
    try:
        entry = visit.entry()
    except UnknownEntryError as error:
        return _show(visit, typed, 409, errors={"": f"{error} {_KEPT}"})
    except (BudmemError, OSError) as error:
        unread = Entry(id=visit["id"], title="", text="")
        return _show(visit, typed, 422, editing=unread, seen=seen, errors=forms.errors_of(error))
    stored, logged = forms.of_entry(entry), _log_wording(visit, entry)
    mine = [
        name
        for name in forms.changed(typed, seen)
        if name in visit.values and typed[name] != stored[name]
    ]
    theirs = forms.changed(stored, seen)
    if visit["keep_both"]:
        # The "keep both" button posts the names of the conflicting fields. Only list fields can
        # hold both values, so any other field is reported as a conflict again.
        for name in set(mine) & set(visit["keep_both"].split()):
            if forms.is_list(name):
                typed[name] = forms.united(name, stored[name], typed[name])
            else:
                theirs.append(name)
    clashes = [
        Clash(name, file_of(entry), stored[name], typed[name]) for name in mine if name in theirs
    ]
    # An entry that was promoted (copied from a daily log to MEMORY.md) is in both files. `logged`
    # has the log's text and title, where those differ from MEMORY.md's. Find the fields in `logged`
    # that saving would overwrite. Saving a new text overwrites the log's title too.
    overwritten = [
        name for name in logged if (name in mine or "text" in mine) and logged[name] != typed[name]
    ]
    if overwritten and visit["seen_log"] != _digest(logged):
        log = file_of(replace(entry, path=entry.log_path or ""))
        clashes += [Clash(name, log, logged[name], typed[name]) for name in overwritten]
        # The form is about to show the user the conflicting text or title from the daily log. Put a
        # hash of those values in the form. The next submit then proves that the user has seen them,
        # and the same conflict is not reported again.
        visit.values = {**visit.values, "seen_log": _digest(logged)}
    if clashes:
        joined = stored | {name: typed[name] for name in mine}
        lists = [clash.name for clash in clashes if forms.is_list(clash.name)]
        return _show(
            visit,
            joined,
            409,
            editing=entry,
            seen=forms.digests(stored),
            clashes=clashes,
            lists=lists,
        )
    if not mine:
        return visit.redirect(_way_back(visit, entry), "Nothing was changed.", "note")
    try:
        entry = edit(visit.corpus, entry.id, _changes(typed, mine), seen=entry)
    except (BudmemError, OSError) as error:
        return _show(visit, typed, 422, editing=entry, seen=seen, errors=forms.errors_of(error))
    kept = " What was changed in the file meanwhile is kept too." if theirs else ""
    file = ANNOTATIONS if entry.is_rule else file_of(entry)
    return visit.redirect(_way_back(visit, entry), f"Saved in {file}.{kept}")


def _log_wording(visit: Visit, entry: Entry) -> Typed:
    """Return the daily log's text and title for an entry, where they differ from MEMORY.md's.

    An entry is in both files once it has been promoted, that is, copied from a log to MEMORY.md. A
    value is left out if it is empty in the log, or the same in both files.
    """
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
        # The user cleared the title, so derive it from the start of the text. Stop before the first
        # `[REDACTED:...]` placeholder. The text in the file has the real secret at that point, so a
        # title with the placeholder would not match the start of that text.
        opening = typed["text"].partition("[REDACTED:")[0].strip()
        changes["title"] = shorten(opening or typed["text"], TITLE_WIDTH)
    return changes
