"""The read-only pages: the list of entries, one entry, the overview, and the Try page."""

from typing import Any

from starlette.responses import HTMLResponse, Response

from budmem.agents.checking.guard_hooks import denial
from budmem.agents.setup.install import why_hooks_are_off
from budmem.entry import GUARD_FIELDS
from budmem.errors import GitError, InvalidInputError
from budmem.guards import explanations
from budmem.operations import trials
from budmem.operations.add import destination
from budmem.operations.browse import STATES, View, browse, details
from budmem.operations.browse import overview as figures
from budmem.web import form
from budmem.web.actions import file_warnings
from budmem.web.rendering import render
from budmem.web.session import Visit


def listing(visit: Visit) -> Response:
    view, errors = View(*(visit[name] for name in View._fields)), {}
    try:
        page = browse(visit.corpus, view, visit.number("page"))
    except InvalidInputError as error:
        page, errors = browse(visit.corpus, View()), {error.field or "": str(error)}
    found = visit.session.surveys["outdated"].found
    return visit.page(
        "entries.html",
        400 if errors else 200,
        view=view._asdict(),
        page=page,
        facets=page.facets,
        states=STATES,
        errors=errors,
        outdated={entry.id for case in (found.cases if found else ()) for entry in case.entries},
        advice=file_warnings(visit),
    )


def entry(visit: Visit) -> Response:
    known = details(visit.corpus, visit.entry().id)
    return visit.page("entry.html", **known._asdict(), seen=form.seal(known.entry))


def overview(visit: Visit) -> Response:
    name = visit["store"] or visit.corpus.store.label
    stores, tally, repeats = figures(visit.corpus, name)
    return visit.page("overview.html", stores=stores, store=name, tally=tally, repeats=repeats)


# The Try page previews what budmem's hooks would tell an agent. Each tab of the page previews
# certain hooks. This maps a tab to (the names of its form inputs, the settings that enable those
# hooks).
_TABS = {
    "prompt": (("prompt",), ("hook_user_prompt_submit",)),
    "file": (("path", "text"), ("hook_post_tool_use",)),
    "command": (("command", "folder"), ()),
    "change": (("diff", "branch", "base"), ("hook_stop", "hook_check_turn")),
    "start": ((), ("hook_session_start",)),
}


def trial(visit: Visit) -> Response:
    filled = (tab for tab, (inputs, _) in _TABS.items() if any(visit[name] for name in inputs))
    mode = visit["mode"] if visit["mode"] in _TABS else next(filled, "prompt")
    store = visit.corpus.store
    settings = [name for name in _TABS[mode][1] if not getattr(store.config, name)]
    off = why_hooks_are_off(store) + [f"The setting `{name}` is off." for name in settings]
    if not store.config.guards:
        off.append("The setting `guards` is off, so this store's guards stop nothing.")
    shown: dict[str, Any] = dict.fromkeys(("notes", "scored", "reasons", "tried", "audit"))
    problem = ""
    try:
        shown |= _result(visit, mode)
    except (InvalidInputError, GitError) as error:
        problem = str(error)
    if shown["tried"] and shown["tried"].breaches:
        shown["denial"] = denial(store.root, shown["tried"].breaches)
    return visit.page(
        "try.html",
        400 if problem else 200,
        mode=mode,
        typed=visit,
        problem=problem,
        off=off,
        is_hook_off=bool(settings) or not store.config.hooks,
        branches=trials.branches_of(store) if mode == "change" else [],
        wording=explanations,
        most_bytes=form.MAX_FORM_BYTES,
        **shown,
    )


def _result(visit: Visit, mode: str) -> dict[str, Any]:
    corpus = visit.corpus
    if mode == "start":
        return {"notes": trials.try_start(corpus)}
    if mode == "change" and visit["diff"].strip():
        return {"audit": trials.try_diff(corpus, visit["diff"])}
    if mode == "change":
        return {"audit": trials.try_branch(corpus, visit["branch"].strip(), visit["base"].strip())}
    if not visit[_TABS[mode][0][0]].strip():
        return {}
    if mode == "prompt":
        notes, scored = trials.try_prompt(corpus, visit["prompt"])
        return {"notes": notes, "scored": scored}
    if mode == "file":
        notes, reasons = trials.try_file(corpus, visit["path"])
        tried = trials.try_edit(corpus, visit["path"], visit["text"])
        return {"notes": notes, "reasons": reasons, "tried": tried}
    return {"tried": trials.try_command(corpus, visit["command"], visit["folder"])}


def replay(visit: Visit) -> Response:
    """Render what the unsaved guards in a form would have matched in recent commits.

    The result is an HTML fragment, which the form's script fetches.
    """
    typed = form.typed_in({name: visit[name].replace("\r", "") for name in GUARD_FIELDS})
    try:
        with destination(visit.corpus, visit["store"]) as target:
            fields = form.to_fields(typed, GUARD_FIELDS)
            problems, replays = trials.try_draft(target.store, visit["id"], fields)
    except InvalidInputError as error:
        problems, replays = [str(error)], []
    has_guards = any(typed.values())
    return HTMLResponse(
        render("replay.html", problems=problems, replays=replays, has_guards=has_guards)
    )
