"""Report what became of several learnings, and what waits in the inbox."""

from collections.abc import Sequence
from dataclasses import dataclass

import click

from budmem.cli import output, questions, terminal
from budmem.cli.options import UNDECIDED
from budmem.entry import AddResult, Entry, shorten, to_json
from budmem.operations.add import added
from budmem.operations.inbox import is_repeat
from budmem.operations.promote import worth_promoting
from budmem.operations.repeats import Recorded
from budmem.recall.corpus import Corpus
from budmem.store.local.inbox import SAID, Item

_SUGGESTIONS = 3
_SHOWN_WIDTH = 600


@dataclass(frozen=True)
class Run:
    """One call of `flush`. `source` has the inbox, and `target` takes what is added."""

    source: Corpus
    target: Corpus
    yes: bool
    dry_run: bool
    as_json: bool
    done: str | None  # the cursor of a batch that has been read
    repeated: Sequence[Recorded] = ()  # what --repeat did

    @property
    def asking(self) -> bool:
        return not (self.yes or self.dry_run) and terminal.can_ask()


def report_run(
    run: Run,
    done: Sequence[AddResult],
    *,
    written: bool,
    declined: Sequence[Item] = (),
    left: Sequence[Item] = (),
) -> None:
    if run.as_json:
        written = written or (not run.dry_run and any(each.days for each in run.repeated))
        output.say_json(
            {
                "written": written,
                "results": [_result_json(result) for result in done],
                "promote": [to_json(entry) for entry, _ in _suggested(run.target, done, written)],
                **output.replay_json(run.target.store, added(done)),
                "candidates": list(map(_item_json, left)),
                "declined": [item.id for item in declined],
                "repeated": [each.as_json() for each in run.repeated],
            }
        )
        return
    for each in run.repeated:
        output.say(each.describe(dry_run=run.dry_run))
    _show_outcomes(run.target, done, written=written)
    for item in declined:
        output.say(
            f"{'Would decline' if run.dry_run else 'Declined'} {item.id} ({shorten(item.text, 60)})"
        )
    for item in left:
        show(item)


def _show_outcomes(corpus: Corpus, outcomes: Sequence[AddResult], *, written: bool) -> None:
    for result in outcomes:
        text, candidate = result.text, result.candidate
        if result.error:
            output.notice(f"Error: {shorten(text, 40)!r} was not added. {result.error}")
        elif result.entry:
            output.say(
                questions.describe(result, dry_run=not written),
                "\n",
                output.indented(shorten(text, 200)),
            )
            questions.show_nearest(result)
        else:
            questions.show_question(text, result)
            flush = "budmem flush --global" if corpus.store.personal else "budmem flush"
            retry = f"{flush} --accept {candidate}" if candidate else "budmem add"
            output.say(
                f"Not added. Use `{retry}` with {questions.answering_flags(corpus.store, result)}."
            )
    for entry, reason in _suggested(corpus, outcomes, written):
        output.say(f"Worth promoting ({reason}): budmem promote {entry.id}  # {entry.label}")


def exit_unless_settled(outcomes: Sequence[AddResult]) -> None:
    if any(outcome.error for outcome in outcomes):
        raise click.exceptions.Exit(1)
    if any(outcome.is_open for outcome in outcomes):
        raise click.exceptions.Exit(UNDECIDED)


def _suggested(
    corpus: Corpus, outcomes: Sequence[AddResult], written: bool
) -> list[tuple[Entry, str]]:
    entries = added(outcomes) if written else []
    return worth_promoting(corpus, entries)[:_SUGGESTIONS] if entries else []


def _result_json(result: AddResult) -> dict[str, object]:
    error = {"error": str(result.error)} if result.error else {}
    return {"text": result.text} | output.result_json(result) | error


def _item_json(item: Item) -> dict[str, object]:
    return {name: getattr(item, name) for name in ("id", "text", "action", "reason", "evidence")}


def show(item: Item) -> None:
    why = f"said {output.count(len(item.evidence), 'time')}" if item.evidence else item.reason
    if is_repeat(item):
        why = "a repeat, which --accept records"
    elif item.evidence and item.reason != SAID:
        why += f"; {item.reason}"
    output.say(output.styled(item.id, fg="yellow"), "  ", output.styled(why, dim=True))
    output.say(output.indented(shorten(item.text, _SHOWN_WIDTH)))
    for note in item.evidence:
        output.say(output.indented(f"- {shorten(note, _SHOWN_WIDTH)}"))
