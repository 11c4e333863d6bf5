"""Report the result of an add, and ask about a text that resembles or contradicts an entry."""

from collections.abc import Sequence
from typing import Any

from budmem.cli import output, terminal
from budmem.entry import AddResult, Match, shorten
from budmem.operations.add import answers_to
from budmem.store import Store

_SHOWN_WIDTH = 400
_NEAREST_WIDTH = 240
_MOST_SHOWN = 3
_FLAGS = {
    "merge": "--merge {} to join them",
    "keep both": "--force to keep both",
    "replace": "--supersedes {} to replace it",
}
_VERBS = {
    "similar": "Similar to",
    "conflict": "Conflicts with",
    "duplicate": "The same as",
    "near": "Also near",
}


def describe(result: AddResult, *, dry_run: bool = False) -> str:
    entry = result.entry
    assert entry
    path = output.file(entry)
    superseded = ", ".join(entry.supersedes)
    if result.status == "duplicate" and result.restored:
        verb = "Would restore" if dry_run else "Restored"
        return f"{verb} {entry.id} in {path}:{entry.line}, which was retired."
    if result.status == "duplicate":
        place = f"{path}:{entry.line}" if entry.line else path
        replaced = f", which supersedes {superseded}" if superseded else ""
        return f"Already in {place} as {entry.id}{replaced}. Nothing was added."
    if result.status == "merged":
        return f"{'Would merge' if dry_run else 'Merged'} into {entry.id} in {path}:{entry.line}"
    fields = f"(category: {entry.category}, service: {', '.join(entry.services)})"
    replaced = f", superseding {superseded}" if superseded else ""
    if dry_run:
        return f"Would add to {path} {fields}{replaced}"
    return f"Added to {path} {fields} as {entry.id}{replaced}"


def _place(match: Match) -> str:
    return output.place(match.entry) if match.entry.line else "another of these"


def show_beside(text: str, matches: Sequence[Match]) -> None:
    """Print the entries that a new text matches, and then the text."""
    for match in matches[:_MOST_SHOWN]:
        output.say(f"{_VERBS[match.relation]} ", _place(match))
        output.say(output.indented(shorten(match.entry.wording, _SHOWN_WIDTH)))
    output.say("New:\n", output.indented(shorten(text, _SHOWN_WIDTH)))


def show_nearest(result: AddResult) -> None:
    """List the entries nearest to a saved text, so that a reader can spot a repeat or a clash."""
    if result.status != "added" or not result.nearest:
        return
    output.say("Nearest, in case one says the same or the opposite:")
    for match in result.nearest:
        output.say("  ", _place(match), f"  ({match.score:.2f})")
        output.say(output.indented(shorten(match.entry.wording, _NEAREST_WIDTH), "    "))


def show_question(text: str, result: AddResult) -> None:
    near = [match for match in result.nearest if match.relation == "near"]
    show_beside(text, [*result.matches, *near])


def answering_flags(target: Store, result: AddResult) -> str:
    entry = result.matches[0].entry
    flags = [_FLAGS[answer].format(entry.id) for answer in answers_to(target, result)]
    answers = ", ".join(flags[::-1] if result.status == "conflict" else flags)
    if entry.state == "retired":
        return f"{answers}; or `budmem restore {entry.id}`, which is retired"
    return answers


def ask(target: Store, result: AddResult) -> dict[str, Any] | None:
    """Ask the user, and return the option of `add` that stands for the answer, or None to skip."""
    answers = answers_to(target, result)
    return answers.get(terminal.choose("What now?", [*answers, "skip"], "skip"))
