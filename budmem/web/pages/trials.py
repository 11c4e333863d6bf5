"""Try a prompt, a file or a command, and see what an agent would be told."""

from typing import Any

from starlette.responses import Response

from budmem.agents.checking.checks import denial
from budmem.errors import InvalidInputError
from budmem.guards import wording
from budmem.operations import trials
from budmem.web.session import Visit

_INPUTS = {
    "prompt": ("prompt",),
    "file": ("path", "text"),
    "command": ("command", "folder"),
    "start": (),
}


def trial(visit: Visit) -> Response:
    given = (mode for mode, names in _INPUTS.items() if any(visit[name] for name in names))
    mode = visit["mode"] if visit["mode"] in _INPUTS else next(given, "prompt")
    shown: dict[str, Any] = dict.fromkeys(("notes", "scored", "reasons", "judgement"))
    shown |= {"errors": {}, "why_raised": wording.raised}
    try:
        shown |= _result(visit, mode)
    except InvalidInputError as error:
        shown["errors"] = {error.field or _INPUTS[mode][0]: str(error)}
    if shown["judgement"] and (breaches := shown["judgement"].verdict.breaches):
        shown |= {"denial": denial(visit.corpus.store.root, breaches), "matched": wording.matched}
    config = visit.corpus.store.config
    off = [name for name in ("hooks", "guards") if not getattr(config, name)]
    return visit.page(
        "try.html", 400 if shown["errors"] else 200, mode=mode, typed=visit, off=off, **shown
    )


def _result(visit: Visit, mode: str) -> dict[str, Any]:
    corpus = visit.corpus
    if mode == "start":
        return {"notes": trials.try_start(corpus)}
    if not visit[_INPUTS[mode][0]].strip():
        return {}
    if mode == "prompt":
        notes, scored = trials.try_prompt(corpus, visit["prompt"])
        return {"notes": notes, "scored": scored}
    if mode == "file":
        notes, reasons = trials.try_file(corpus, visit["path"])
        return {
            "notes": notes,
            "reasons": reasons,
            "judgement": trials.try_edit(corpus, visit["path"], visit["text"]),
        }
    return {"judgement": trials.try_command(corpus, visit["command"], visit["folder"])}
