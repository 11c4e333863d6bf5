"""The form for a new entry, for one that replaces another, and for a candidate of the inbox."""

from dataclasses import replace
from typing import Any

from starlette.responses import Response

from budmem.entry import DEFAULT_IMPORTANCE, AddResult, Entry, file_of, store_of
from budmem.errors import BudmemError, GuardedError, UnknownEntryError
from budmem.operations import inbox
from budmem.operations.add import add, answers_to
from budmem.operations.browse import choose
from budmem.operations.destinations import destination, question_from_project
from budmem.operations.edit import edit
from budmem.operations.promote import promote
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.web import form as forms
from budmem.web.form import Typed
from budmem.web.pages.form_page import KEPT, show, way_back
from budmem.web.session import Visit
from budmem.writing.succession import TAKEN_OVER

_TAKEN_OVER = [name for name in forms.NAMES if name in TAKEN_OVER]


def form(visit: Visit) -> Response:
    if visit["replaces"]:
        old = visit.entry(visit["replaces"])
        return show(visit, forms.of_entry(old) | {"title": ""}, replacing=old)
    if visit["candidate"]:
        (item,) = inbox.pick(inbox.waiting(visit.corpus), [visit["candidate"]])
        return show(visit, forms.of_fields({**item.fields, "text": item.text}))
    return show(visit, forms.typed_in(visit.values))


def save(visit: Visit) -> Response:
    return submit(visit, forms.typed_in(visit.values))


def submit(visit: Visit, typed: Typed) -> Response:
    """Save a new entry. On any question or error, the form comes back with what was typed."""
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
                return show(visit, typed, 409, replacing=old, result=result)
            return _finish(visit, target, result, result.entry)
    except GuardedError as error:
        errors = (
            {"by_user": "Only you can end a guard. Tick this box to go on."}
            if old
            else forms.errors_of(error)
        )
        return show(visit, _with_inheritance(visit, typed, old), 409, replacing=old, errors=errors)
    except UnknownEntryError as error:
        visit.values = {**visit.values, "candidate": ""}
        return show(visit, typed, 409, errors={"": f"{error} {KEPT}"})
    except (BudmemError, OSError) as error:
        return show(
            visit,
            _with_inheritance(visit, typed, old),
            422,
            replacing=old,
            errors=forms.errors_of(error),
        )


def _with_inheritance(visit: Visit, typed: Typed, old: Entry | None) -> Typed:
    """Fill untouched fields from the old entry, to show what "Replace it" takes over."""
    if not old or visit["replaces"]:
        return typed
    inherited = forms.of_entry(old)
    untouched = {"", str(DEFAULT_IMPORTANCE)}
    return typed | {
        name: inherited[name] for name in _TAKEN_OVER if typed[name].strip() in untouched
    }


def _ask_first(visit: Visit, target: Corpus, typed: Typed, old: Entry | None) -> AddResult | None:
    """A text that is just for the user is compared with the project's rules too."""
    is_answered = old or visit["force"] or visit["merge"]
    if is_answered or target is visit.corpus or not target.store.personal:
        return None
    services = forms.to_fields(typed, ["services"])["services"]
    return question_from_project(visit.corpus, target, typed["text"], services or None)


def _question(visit: Visit, target: Corpus, typed: Typed, result: AddResult) -> Response:
    answers = answers_to(target.store, result)
    # A merge would put personal words in the repository, and a personal entry cannot replace the
    # team's.
    meets_team = target.store.personal and not result.matches[0].entry.is_personal
    if meets_team:
        answers = {"keep both": answers["keep both"]}
    new = SecretFilter(target.store).hide(typed["text"])
    return show(visit, typed, 409, result=result, new=new, answers=answers, meets_team=meets_team)


def _add(visit: Visit, target: Corpus, typed: Typed, old: Entry | None) -> AddResult:
    fields = forms.to_fields(
        typed, [name for name in forms.NAMES if name != "text" and typed[name].strip()]
    )
    if visit["replaces"]:  # the form showed the old entry's lists, so an empty list was emptied
        fields = {name: () for name in _TAKEN_OVER if forms.is_list(name)} | fields
    elif fields.get("importance") == DEFAULT_IMPORTANCE:
        # Nobody chose the default importance, so it must not replace an entry's own.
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
    """Promote if asked, and redirect. The entry is saved, so no failure brings the form back."""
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
        return visit.redirect(way_back(visit, entry), f"{verb} {place}:", entry=entry)
    return visit.redirect(way_back(visit, entry), f"{verb} {place}.")
