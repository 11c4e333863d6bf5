"""budmem capture"""

import sys

import click

from budmem.cli import output, terminal
from budmem.cli.options import UNDECIDED, pass_corpus
from budmem.recall.corpus import Corpus

# Room for the longest event with every character written as an escape.
_MAX_BYTES = 2 * 1024 * 1024


@click.command("capture")
@click.option(
    "--json", is_flag=True, expose_value=False, help="The result is JSON with or without this."
)
@pass_corpus
def command(corpus: Corpus) -> None:
    """Take a work event as JSON on stdin, and keep it if it matters.

    An event has an event_type (task, bugfix, decision, review or preference), a title, and a
    summary or content. It may have status, kind, importance, confidence, files_changed, has_tests,
    tags, links, when, scope and source_ref. If it conflicts with an entry, it waits in the inbox
    and the exit status is 3.

    \b
    Example:
      echo '{"event_type": "decision", "title": "Queues",
             "summary": "We chose SQS for background jobs."}' | budmem capture
    """
    from budmem.learning.work_events import read_event
    from budmem.operations.capture import capture

    if sys.stdin.isatty():
        raise click.UsageError("Give the event as JSON on standard input.")
    outcome = capture(corpus, read_event(terminal.read_stdin(_MAX_BYTES, "2 MB")))
    output.say_json(vars(outcome))
    if outcome.status == "held":
        raise click.exceptions.Exit(UNDECIDED)
