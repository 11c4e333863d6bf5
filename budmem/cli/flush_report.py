"""Report what became of several learnings, and what waits in the inbox."""

from collections.abc import Sequence
from typing import Any

import click

from budmem.cli import output, questions
from budmem.cli.options import UNDECIDED
from budmem.entry import AddResult, Entry, shorten
from budmem.entry import to_json as entry_json
from budmem.errors import BudmemError
from budmem.operations.add import Outcome, added
from budmem.operations.promote import worth_promoting
from budmem.recall.corpus import Corpus
from budmem.store.local.inbox import Item

_SUGGESTIONS = 3
_SHOWN_WIDTH = 600


def report(corpus: Corpus, outcomes: Sequence[Outcome], *, written: bool) -> None:
    for text, result, candidate in outcomes:
        if isinstance(result, BudmemError):
            output.notice(f"Error: {shorten(text, 40)!r} was not added. {result}")
        elif result.entry:
            output.say(questions.describe(result, dry_run=not written), "\n", output.indented(shorten(text, 200)))
        else:
            questions.show_question(text, result)
            retry = (
                f"budmem flush{' --global' * corpus.store.personal} --accept {candidate}" if candidate else "budmem add"
            )
            output.say(f"Not added. Use `{retry}` with {questions.answering_flags(corpus.store, result)}.")
    for entry, reason in _suggested(corpus, outcomes, written):
        output.say(f"Worth promoting ({reason}): budmem promote {entry.id}  # {entry.label}")


def to_json(corpus: Corpus, outcomes: Sequence[Outcome], *, written: bool) -> dict[str, Any]:
    return {
        "written": written,
        "results": [{"text": text} | _result_json(result) for text, result, _ in outcomes],
        "promote": [entry_json(entry) for entry, _ in _suggested(corpus, outcomes, written)],
    }


def exit_unless_settled(outcomes: Sequence[Outcome]) -> None:
    if any(isinstance(outcome.result, BudmemError) for outcome in outcomes):
        raise click.exceptions.Exit(1)
    if any(isinstance(outcome.result, AddResult) and outcome.result.entry is None for outcome in outcomes):
        raise click.exceptions.Exit(UNDECIDED)


def _suggested(corpus: Corpus, outcomes: Sequence[Outcome], written: bool) -> list[tuple[Entry, str]]:
    entries = added(outcomes) if written else []
    return worth_promoting(corpus, entries)[:_SUGGESTIONS] if entries else []


def _result_json(result: AddResult | BudmemError) -> dict[str, object]:
    if isinstance(result, BudmemError):
        return {"status": "refused", "entry": None, "matches": [], "error": str(result)}
    return output.result_json(result)


def items_json(items: Sequence[Item]) -> list[dict[str, object]]:
    return [
        {"id": item.id, "text": item.text, "action": item.action, "reason": item.why}
        | ({"conversations": item.conversations, "wordings": item.wordings} if item.conversations else {})
        for item in items
    ]


def show(item: Item) -> None:
    output.say(output.styled(item.id, fg="yellow"), "  ", output.styled(item.why, dim=True))
    output.say(output.indented(shorten(item.text, _SHOWN_WIDTH)))
    for wording in item.wordings:
        output.say(output.styled(f"  also: {shorten(wording, _SHOWN_WIDTH // 3)}", dim=True))
