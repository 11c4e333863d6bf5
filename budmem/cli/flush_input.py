"""Add the learnings on standard input for `budmem flush`, or leave them in the inbox."""

import os
import select
import sys
from contextlib import suppress
from dataclasses import replace

import click

from budmem.cli import flush_report, output, questions, terminal
from budmem.cli.flush_report import Run
from budmem.errors import InvalidInputError
from budmem.operations import inbox
from budmem.operations.add import add_all, added
from budmem.recall.corpus import Corpus
from budmem.store.local.inbox import Item
from budmem.text.lines import split_lines
from budmem.writing.drafts import Draft, read_drafts

MAX_INPUT = 1024 * 1024


def piped() -> list[Draft]:
    return read_drafts(_piped_lines())


def is_waiting() -> bool:
    """Tell whether standard input has text now, without waiting on an open, empty pipe."""
    with suppress(OSError):  # Windows cannot tell
        if not sys.stdin.isatty() and select.select([sys.stdin], [], [], 0)[0]:
            return bool(os.read(sys.stdin.fileno(), MAX_INPUT).strip())
    return False


def _piped_lines() -> list[str]:
    return [] if sys.stdin.isatty() else split_lines(terminal.read_stdin(MAX_INPUT, "1 MB"))


def hold(run: Run) -> list[Item]:
    """Put the piped learnings in the inbox. Indented lines under a learning are its evidence."""
    lessons: list[inbox.Lesson] = []
    for line in filter(str.strip, _piped_lines()):
        if not line[0].isspace():
            lessons.append(inbox.Lesson(read_drafts([line])[0], []))
        elif lessons:
            lessons[-1].evidence.append(line.strip())
        else:
            raise InvalidInputError(
                "The first line is indented. Start each learning at the margin."
            )
    return inbox.hold(run.source, lessons, dry_run=run.dry_run)


def add(run: Run, drafts: list[Draft]) -> None:
    if run.asking:
        try:
            drafts = _confirmed(run.target, drafts)
        except click.Abort:
            output.notice("\nNothing was written.")
            raise
    written = run.asking or (run.yes and not run.dry_run)
    done = add_all(run.target, drafts, dry_run=not written)
    flush_report.report_run(run, done, written=written)
    any_refused = any(outcome.error for outcome in done)
    if added(done) and not (written or run.dry_run or any_refused):
        terminal.undecided(
            "Nothing was written. Run it again with --yes to add those that are new."
        )
    flush_report.exit_unless_settled(done)


def _confirmed(corpus: Corpus, drafts: list[Draft]) -> list[Draft]:
    kept: list[Draft] = []
    for draft in drafts:
        outcome = add_all(corpus, [*kept, draft], dry_run=True)[-1]
        if outcome.error or outcome.status == "duplicate":
            kept.append(draft)
        elif outcome.entry is None:
            questions.show_question(outcome.text, outcome)
            if answer := questions.ask(corpus.store, outcome):
                kept.append(replace(draft, **answer))
        else:
            output.say(
                f"[{outcome.entry.category}/{', '.join(outcome.entry.services)}] "
                f"{outcome.entry.text}"
            )
            if click.confirm("Add it?", default=True):
                kept.append(draft)
    return kept
