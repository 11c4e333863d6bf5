"""Print the result of an add, and ask about a text that resembles or contradicts an entry."""

from collections.abc import Callable, Sequence
from typing import Any

from budmem.cli import asking, editor, output
from budmem.cli.output import Styled, quote, say, where
from budmem.entry import AddResult, Entry, Match, shorten
from budmem.operations.add import answers_to
from budmem.secrets.filter import SecretFilter
from budmem.store import Store

_SHOWN_WIDTH = 400
_NEAREST_WIDTH = 240
_MOST_SHOWN = 3
# Each decision, with the flag that makes it, and what it does to the matching entry.
_DECISIONS = {
    "merge": ("--merge {} to join them", "fold the new text into {}"),
    "keep both": ("--force to keep both", "save the new text beside {}"),
    "replace": ("--supersedes {} to replace it", "save it in place of {}, which stays on record"),
}
_VERBS = {
    "similar": "Similar to ",
    "conflict": "Conflicts with ",
    "duplicate": "The same as ",
    "near": "Also near ",
}


def as_json(result: AddResult) -> dict[str, Any]:
    return {
        "status": result.status,
        "entry": result.entry,
        "matches": list(map(output.match_json, result.matches)),
        "nearest": list(map(output.match_json, result.nearest)),
        "restored": result.restored,
    }


def show(result: AddResult, *, dry_run: bool = False, mark: str = "") -> None:
    """Say where a text went, with the cues and guards that it has, or why it was refused."""
    if result.error:
        output.notice(f"Error: {shorten(result.text, 40)!r} was not added. {result.error}")
        return
    assert result.entry
    say(mark, _describe(result, result.entry, dry_run))
    if result.text:  # it is one of several
        quote(result.text, 200)
    if result.status != "duplicate":
        output.say_cues_and_guards(result.entry)
    if result.status == "added" and result.nearest:
        say("Nearest, in case one says the same or the opposite:")
        for match in result.nearest:
            say("  ", _place(match), f"  ({match.score:.2f})")
            quote(match.entry.wording, _NEAREST_WIDTH, "    ")


def _describe(result: AddResult, entry: Entry, dry_run: bool) -> str:
    path, old = output.file(entry), ", ".join(entry.supersedes)
    if result.status == "duplicate" and result.restored:
        verb = "Would restore" if dry_run else "Restored"
        return f"{verb} {entry.id} in {where(entry)}, which was retired."
    if result.status == "duplicate":
        place, replaced = where(entry) if entry.line else path, old and f", which supersedes {old}"
        return f"Already in {place} as {entry.id}{replaced}. Nothing was added."
    if result.status == "merged":
        return f"{'Would merge' if dry_run else 'Merged'} into {entry.id} in {where(entry)}"
    target = f"to {path} (category: {entry.category}, service: {', '.join(entry.services)})"
    sentence = f"Would add {target}" if dry_run else f"Added {target} as {entry.id}"
    return f"{sentence}, superseding {old}" if old else sentence


def _place(match: Match) -> Styled | str:
    return output.place(match.entry) if match.entry.line else "another of these"


def show_beside(text: str, matches: Sequence[Match]) -> None:
    """Print the entries that a new text matches, and then the text."""
    for match in matches[:_MOST_SHOWN]:
        say(_VERBS[match.relation], _place(match))
        quote(match.entry.wording, _SHOWN_WIDTH)
    say("New:")
    quote(text, _SHOWN_WIDTH)


def show_open(store: Store, text: str, result: AddResult) -> str:
    """Show a text that needs a decision beside its matches. Returns the flags that decide."""
    near = [match for match in result.nearest if match.relation == "near"]
    show_beside(SecretFilter(store).hide(text), [*result.matches, *near])
    entry = result.matches[0].entry
    flags = [_DECISIONS[answer][0].format(entry.id) for answer in answers_to(store, result)]
    listed = ", ".join(flags[::-1] if result.status == "conflict" else flags)
    if entry.state == "retired":
        return f"{listed}; or `budmem restore {entry.id}`, which is retired"
    return listed


def settle(store: Store, text: str, attempt: Callable[..., AddResult]) -> AddResult | None:
    """Try to add a text, and ask until it needs no decision. Returns None if the user skips it.

    `attempt` takes the text, and the options of `add` that stand for the user's decision.
    """
    result = attempt(text)
    while result.is_open:
        show_open(store, text, result)
        options, other = answers_to(store, result), result.matches[0].entry.id
        answers = {name: _DECISIONS[name][1].format(other) for name in options}
        answers |= {"edit": "reword the new text, and compare again", "skip": "save nothing now"}
        answer = asking.choose("What now?", answers, "skip")
        if answer == "skip":
            say("Skipped.")
            return None
        if answer == "edit":
            text = editor.edit_text(text)
        result = attempt(text, **options.get(answer, {}))
    return result
