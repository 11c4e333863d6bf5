"""The form for a new entry, for one that replaces another, and for a candidate of the inbox."""

from dataclasses import replace
from typing import Any

from starlette.responses import Response

from budmem.entry import AddResult, Entry, file_of
from budmem.errors import BudmemError, GuardedError, UnknownEntryError
from budmem.operations import inbox
from budmem.operations.add import add, answers_to, destination
from budmem.operations.show import get
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.web import form as forms
from budmem.web.form import Typed
from budmem.web.pages.form_page import show, way_back
from budmem.web.session import Visit

_DERIVED_ANEW = {"title": "", "tags": ""}


def form(visit: Visit) -> Response:
    if visit["replaces"]:
        old = get(visit.corpus, visit["replaces"])
        return show(visit, forms.of_entry(old) | _DERIVED_ANEW, replacing=old)
    if visit["candidate"]:
        (item,) = inbox.pick(inbox.waiting(visit.corpus), [visit["candidate"]])
        return show(visit, forms.of_fields({**item.fields, "text": item.text}))
    return show(visit, forms.typed_in(visit.values))


def save(visit: Visit) -> Response:
    return submit(visit, forms.typed_in(visit.values))


def submit(visit: Visit, typed: Typed) -> Response:
    """Whatever stands in the way, the form comes back with what was typed."""
    old = None
    try:
        old = get(visit.corpus, old_id) if (old_id := visit["supersedes"] or visit["replaces"]) else None
        with destination(visit.corpus, personal=bool(visit["personal"]), replacing=old) as target:
            result = _add(visit, target, typed, old)
            if result.entry is None:
                new = SecretFilter(target.store).hide(typed["text"])
                return show(visit, typed, 409, result=result, new=new, answers=answers_to(target.store, result))
    except GuardedError:
        errors = {"by_user": "Only you can end a guard. Tick this box to go on."}
        return show(visit, typed, 409, replacing=old, errors=errors)
    except UnknownEntryError as error:
        visit.values = {**visit.values, "candidate": ""}
        return show(visit, typed, 409, errors={"": f"{error} Your text is kept below, to add as a new entry."})
    except (BudmemError, OSError) as error:
        return show(visit, typed, 422, replacing=old, errors=forms.errors_of(error))
    is_answer = visit["candidate"] or (old and old.id in result.entry.supersedes)
    if result.status == "duplicate" and not is_answer:
        return show(visit, typed, 409, replacing=old, result=result)
    return visit.redirect(way_back(visit, result.entry), _told(result, result.entry, target))


def _add(visit: Visit, target: Corpus, typed: Typed, old: Entry | None) -> AddResult:
    fields = forms.to_fields(typed, [name for name in forms.NAMES if name != "text" and typed[name].strip()])
    if old and not typed["when"].strip() and visit["replaces"]:
        fields["when"] = ()  # the form showed the old cues, and they were taken out
    answer: dict[str, Any] = {
        "force": bool(visit["force"]),
        "merge": visit["merge"] or None,
        "supersedes": old and old.id,
        "by_user": bool(visit["by_user"]),
    }
    if not visit["candidate"]:
        return add(target, typed["text"], **answer, **fields)
    (item,) = inbox.pick(inbox.waiting(visit.corpus), [visit["candidate"]])
    unshown = {name: value for name, value in item.fields.items() if name not in forms.NAMES}
    (outcome,) = inbox.accept(
        visit.corpus, target, [replace(item, text=typed["text"], fields=unshown | fields)], **answer
    )
    if isinstance(outcome.result, BudmemError):
        raise outcome.result
    return outcome.result


def _told(result: AddResult, entry: Entry, target: Corpus) -> str:
    place = "your personal store" if target.store.personal or entry.origin == "personal" else file_of(entry)
    if result.status == "added":
        replaced = f", superseding {', '.join(entry.supersedes)}" * bool(entry.supersedes)
        return f"Added to {place} as {entry.id}{replaced}."
    return f"{'Merged into' if result.status == 'merged' else 'Already stored as'} {entry.id} in {place}."
