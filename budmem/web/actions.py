"""Handle the buttons of an entry, the inbox, the queues of review findings, and Undo."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote, urlsplit

from starlette.responses import HTMLResponse, Response

from budmem.entry import Entry, shorten
from budmem.errors import BudmemError, InvalidInputError, UnknownEntryError
from budmem.findings import Finding
from budmem.operations import clean_and_forget, inbox, review_actions, status
from budmem.operations.undo import WriteEndsGuardError, restore, undo
from budmem.review.dead_links import is_link
from budmem.web import editor, form
from budmem.web.background_review import BackgroundReview
from budmem.web.rendering import render
from budmem.web.session import Visit
from budmem.writing import lookup

_CHANGED = (
    "This was changed in its file while the page was open, so nothing was done. "
    "Here it is as it stands now."
)
_DONE = {
    "promote": "Promoted to MEMORY.md",
    "confirm": "Confirmed",
    "retire": "Retired",
    "restore": "Restored",
    "fix": "Fixed the path",
    "dismiss": "Dismissed the finding",
    "merge": "Merged into one",
    "supersede": "Superseded the rest",
}


_PAGE = 20
_SETTLED = "That one has been answered already."


_MOST_NAMED = 3  # the most changes that the message after an undo lists


def answer_entry(visit: Visit) -> Response:
    entry, given = visit.entry(), visit["answer"]
    if given not in ("promote", "confirm", "retire", "restore"):
        raise InvalidInputError("An entry can be promoted, confirmed, retired or restored.")
    if visit["seen"] != form.seal(entry):
        return visit.redirect(visit.links.entry(entry), _CHANGED, "error")
    try:
        if given == "restore":
            restore(visit.corpus, [entry.id], by_user=True)
        else:
            review_actions.apply(visit.corpus, given, review_actions.on_entry(entry))
    except BudmemError as error:
        return visit.redirect(visit.links.entry(entry), str(error), "error")
    return visit.redirect(visit.links.entry(entry), f"{_DONE[given]}.")


def ask_to_forget(visit: Visit) -> Response:
    entry = visit.entry()
    lookup.owner(visit.corpus, entry)  # raises if budmem cannot write there
    return visit.page("forget.html", entry=entry, seen=form.seal(entry))


def forget(visit: Visit) -> Response:
    entry = visit.entry()
    if visit["seen"] != form.seal(entry):
        return visit.redirect(visit.links.entry(entry, "forget"), _CHANGED, "error")
    clean_and_forget.forget(visit.corpus, [entry.id])
    return visit.redirect(visit.links.entries(), f"Forgot {lookup.name_of(entry)}.")


def attention(visit: Visit) -> Response:
    """Render the start page's counts and advice. They are slow, so a script fetches them later."""
    corpus, surveys = visit.corpus, visit.session.surveys
    counts = {"inbox": len(inbox.waiting(corpus))} | {
        name: each.current(corpus) and each.count for name, each in surveys.items()
    }
    looking = any(each.job for each in surveys.values())
    advice = file_warnings(visit) + status.advice(corpus)
    return HTMLResponse(
        render("attention.html", links=visit.links, counts=counts, advice=advice, looking=looking)
    )


def file_warnings(visit: Visit) -> list[str]:
    """Return the problems met in reading the memory files, such as a file that is unreadable.

    The page shows them until the file is mended. They are also removed from `visit.said`, the
    messages that are shown once after a request, so that none appears twice.
    """
    found = [
        warning for each in visit.corpus.stores for warning in each.index.file.warnings
    ] + visit.corpus.problems
    visit.said[:] = [message for message in visit.said if message not in found]
    return found


def candidates(visit: Visit) -> Response:
    waiting = inbox.waiting(visit.corpus)
    items = [
        (item, inbox.needs_audience(item, visit.corpus), inbox.is_repeat(item)) for item in waiting
    ]
    return visit.page("inbox.html", queue="inbox", kind="", **_part(visit, items))


def answer_candidate(visit: Visit) -> Response:
    back = visit.links.page("tend/inbox", at=visit.number("at"))
    try:
        (item,) = inbox.pick(inbox.waiting(visit.corpus), [visit["candidate"]])
    except UnknownEntryError:
        return visit.redirect(back, _SETTLED, "note")
    if visit["answer"] == "decline":
        inbox.decline(visit.corpus, [item])
        return visit.redirect(back, f"Declined: {shorten(item.text, 110)}")
    if inbox.is_repeat(item):
        return visit.redirect(
            back, " ".join(each.describe() for each in inbox.accept_repeats(visit.corpus, [item]))
        )
    return editor.submit_new(visit, form.of_fields({**item.fields, "text": item.text}))


def findings(visit: Visit) -> Response:
    found = _survey(visit).current(visit.corpus)
    cases = found.cases if found else []
    kinds = Counter(case.kind for case in cases)
    kind = visit["kind"] if visit["kind"] in kinds else ""
    part = _part(visit, [case for case in cases if kind in ("", case.kind)])
    part["items"] = [
        (case, review_actions.answers_for(case), form.seal(*case.entries)) for case in part["items"]
    ]
    return visit.page(
        "findings.html",
        queue=visit["queue"],
        found=found,
        is_link=is_link,
        kinds=kinds,
        kind=kind,
        **part,
    )


def answer_finding(visit: Visit) -> Response:
    survey, corpus = _survey(visit), visit.corpus
    back = visit.links.page(f"tend/{visit['queue']}", kind=visit["kind"], at=visit.number("at"))
    if visit["answer"] == "look":
        survey.forget()
        return visit.redirect(back)
    known = survey.found.cases if survey.found else []
    shown = [case for case in known if case.id == visit["finding"]]
    cases = review_actions.still_open(corpus, shown)
    if not cases:
        return visit.redirect(back, _SETTLED, "note")
    if visit["seen"] != form.seal(*cases[0].entries):
        return visit.redirect(back, _CHANGED, "error")
    try:
        with survey.answering(corpus, cases[0]):
            entries = _apply(visit, cases[0]).entries
    except BudmemError as error:
        return visit.redirect(back, str(error), "error")
    done = "Dropped the link" if _clears_path(visit) else _DONE[visit["answer"]]
    if visit["answer"] == "fix" and not cases[0].dead_path:
        is_detached = cases[0].kind == "detached"
        done = (
            "Gave the cues and guards to the rule"
            if is_detached
            else "Made MEMORY.md and the log agree"
        )
    if entries[1:] and visit["answer"] in ("retire", "supersede"):
        done = f"{done.split()[0]} the rest, and kept"
    if entries:
        return visit.redirect(back, f"{done}:", entry=entries[0])
    return visit.redirect(back, f"{done}.")


def _apply(visit: Visit, case: Finding) -> Finding:
    answer = visit["answer"]
    if answer not in review_actions.answers_for(case):
        raise InvalidInputError("That does not answer this finding.")
    if visit["keep"] and answer in review_actions.KEEPS_ONE:
        case = review_actions.keeping(case, visit["keep"])
    if answer in ("supersede", "retire"):
        _refuse_if_only_rule_files(case.entries[1:])
    if case.dead_path and _clears_path(visit):
        if not is_link(case.entry, case.dead_path):
            raise InvalidInputError(
                "The path is in the text, and is no link. Type a new path, or edit the entry."
            )
        case = replace(case, target=None)
    to = visit["to"].strip()
    if to and case.dead_path:
        to = str(visit.corpus.store.base / to)
    review_actions.apply(
        visit.corpus, answer, case, to=to or None, wording=visit["wording"].strip() or None
    )
    return case


def _clears_path(visit: Visit) -> bool:
    return visit["answer"] == "fix" and "to" in visit.values and not visit["to"].strip()


def _refuse_if_only_rule_files(ending: Sequence[Entry]) -> None:
    """Raise if all the entries to retire or supersede are in rule files, which budmem never edits.

    Without this check, the attempt would still fail later. But that error names a command-line
    flag, which is no help to a user of the web page.
    """
    if ending and all(entry.is_rule for entry in ending):
        raise InvalidInputError(
            f"The other rule is in {ending[0].path}, which budmem never writes to. "
            "Edit that file by hand,"
            " or choose “Keep this one” on its rule and answer again."
        )


def _survey(visit: Visit) -> BackgroundReview:
    if visit["queue"] not in visit.session.surveys:
        raise UnknownEntryError("There is no such page.")
    return visit.session.surveys[visit["queue"]]


def _part(visit: Visit, items: Sequence[object]) -> dict[str, Any]:
    """Return the template variables for the page of items that contains the index `at`.

    `at` is a request parameter. The item at that index gets the keyboard focus.
    """
    at = max(0, min(visit.number("at"), len(items) - 1))
    first = at - at % _PAGE
    return {
        "items": items[first : first + _PAGE],
        "first": first,
        "at": at,
        "total": len(items),
        "size": _PAGE,
    }


def take_back(visit: Visit) -> Response:
    """Undo the write whose id the Undo button posted, even if it is no longer the latest write."""
    try:
        write = undo(visit.corpus, visit["write"], by_user=bool(visit["by_user"]))
    except WriteEndsGuardError as error:
        carried = {"write": visit["write"], "address": _notice_address(visit), "by_user": "1"}
        return visit.page("undo.html", problem=error.problem, carried=carried)
    except BudmemError as error:
        return visit.redirect(_notice_address(visit), str(error), "error")
    did = ", ".join(write.did[:_MOST_NAMED])
    more = " and more" if len(write.did) > _MOST_NAMED else ""
    return visit.redirect(_notice_address(visit), f"Undid the write that {did}{more}.")


def _notice_address(visit: Visit) -> str:
    """Return the URL of the page on which Undo was clicked, to redirect back to.

    Fall back to the list of entries if that URL is not local, or is for an entry that is now gone.
    """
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
