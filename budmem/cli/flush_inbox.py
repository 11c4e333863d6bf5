"""List the inbox for `budmem flush`, ask about its candidates, and carry out the answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import click

from budmem.cli import flush_report, output, questions, terminal
from budmem.cli.flush_report import Run
from budmem.cli.options import UNDECIDED
from budmem.entry import AddResult
from budmem.operations import inbox
from budmem.recall.corpus import Corpus, opened
from budmem.store import location
from budmem.store.local import undo_log
from budmem.store.local.inbox import Item


def answer_by_id(
    run: Run,
    items: list[Item],
    accept: Sequence[str],
    decline: Sequence[str],
    repeat: Sequence[str],
    answer: dict[str, Any],
    fields: dict[str, Any],
) -> None:
    accepted, declined = inbox.pick(items, accept), inbox.pick(items, decline)
    if any(item in declined for item in accepted):
        raise click.UsageError("A candidate cannot be both accepted and declined.")
    # With --force, --merge or --supersedes, a repeat is saved like any other candidate.
    repeated = [item for item in accepted if inbox.is_repeat(item) and not answer]
    if repeated and fields:
        raise click.UsageError(
            "That candidate is a repeat. `budmem enrich` gives cues and guards to its entry."
        )
    run = replace(
        run, repeated=inbox.accept_repeats(run.source, repeated, repeat, dry_run=run.dry_run)
    )
    accepted = [
        replace(item, fields={**item.fields, **fields}) for item in accepted if item not in repeated
    ]
    if not run.dry_run:
        inbox.decline(run.source, declined)
    if run.asking and not answer:
        answered = (_accept_asking(run.source, run.target, item) for item in accepted)
        done = _gathered(run, chain.from_iterable(answered))
    else:
        done = inbox.accept(run.source, run.target, accepted, dry_run=run.dry_run, **answer)
    flush_report.report_run(
        run, done, written=bool(accepted) and not run.dry_run, declined=declined
    )
    flush_report.exit_unless_settled(done)


def review(run: Run, items: list[Item]) -> None:
    if run.asking:
        done, left = _gathered(run, _ask_each(run.source, run.target, items)), []
    else:
        left = [item for item in items if not run.yes or inbox.needs_own_answer(item, run.target)]
        taken = [item for item in items if item not in left] if run.yes else []
        done = inbox.accept(run.source, run.target, taken, dry_run=run.dry_run)
    flush_report.report_run(run, done, written=bool(done) and not run.dry_run, left=left)
    if not items:
        output.notice("Nothing to flush.")
    if left and not run.dry_run:
        output.notice(
            "Answer with --accept ID or --decline ID. "
            "Add --global to accept into your personal store."
        )
    flush_report.exit_unless_settled(done)
    if left and not run.dry_run:
        raise click.exceptions.Exit(UNDECIDED)


def _gathered(run: Run, answered: Iterable[AddResult]) -> list[AddResult]:
    """Collect the outcomes. A user who leaves halfway is still told what was saved."""
    done: list[AddResult] = []
    try:
        for outcome in answered:
            done.append(outcome)
    except click.Abort:
        output.say("")
        flush_report.report_run(run, done, written=True)
        raise
    return done


def _ask_each(source: Corpus, target: Corpus, items: Sequence[Item]) -> Iterator[AddResult]:
    """Ask about each candidate. An answer takes effect at once, so leaving halfway loses none."""
    for item in items:
        flush_report.show(item)
        if inbox.needs_audience(item, target):
            answer = terminal.choose(
                "Save it for whom?", ("team", "personal", "no", "later"), "later"
            )
        else:
            question = "Record it?" if inbox.is_repeat(item) else "Save it?"
            answer = terminal.choose(question, ("yes", "no", "later"), "later")
        with undo_log.step():
            outcomes = _carry_out(source, target, item, answer)
        yield from outcomes


def _carry_out(source: Corpus, target: Corpus, item: Item, answer: str) -> list[AddResult]:
    if answer == "personal":
        with opened(location.personal_root(), screens=True) as personal:
            return _accept_asking(source, personal, item)
    if answer == "no":
        inbox.decline(source, [item])
    elif answer != "later":
        if not inbox.is_repeat(item):
            return _accept_asking(source, target, item)
        for each in inbox.accept_repeats(source, [item]):
            output.say(each.describe())
    return []


def _accept_asking(source: Corpus, target: Corpus, item: Item) -> list[AddResult]:
    (outcome,) = inbox.accept(source, target, [item])
    if not outcome.is_open:
        return [outcome]
    questions.show_question(item.text, outcome)
    answer = questions.ask(target.store, outcome)
    return inbox.accept(source, target, [item], **answer) if answer else []
