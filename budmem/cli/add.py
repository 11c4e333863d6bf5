"""The commands that save one thing: `add` a lesson, and `capture` a work event."""

import sys
from pathlib import Path
from typing import Any

import click

from budmem.cli import add_results, asking, editor, output
from budmem.cli.given_text import read_file, read_value
from budmem.cli.options import (
    dry_run_option,
    field_options,
    flag,
    id_option,
    json_option,
    pass_corpus,
    pass_new_corpus,
    supersedes_option,
)
from budmem.entry import AddResult
from budmem.errors import GuardedError
from budmem.operations.add import add
from budmem.recall.corpus import Corpus

MAX_EVENT = 2 * 1024 * 1024  # room for the longest event with every character as an escape


@click.command
@click.argument("words", metavar="TEXT", nargs=-1)
@click.option(
    "--file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Take the text from this UTF-8 file.",
)
@field_options
@click.option("--date", metavar="DAY", help="Write to this day's log, and not today's.")
@flag("--force", help="Keep it beside a similar or conflicting entry.")
@id_option("--merge", help="Fold it into this entry.")
@click.option(
    "--wording", metavar="TEXT", help="With --merge: the joined wording, or - for standard input."
)
@supersedes_option(
    help="Replace this entry, which stays on record. Its guards end, which only the user can allow."
)
@flag("--keep-guards", help="With --supersedes: take over that entry's guards too.")
@dry_run_option
@json_option
@pass_new_corpus
def add_command(
    corpus: Corpus,
    words: list[str],
    file: Path | None,
    wording: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Add a lesson to today's log, unless it is already there.

    TEXT may have 100 KB. With - as TEXT, it is read from standard input. The title, category,
    services and tags are derived unless you give them. If it resembles or contradicts an entry, you
    are asked; with no terminal, the exit status is 3. Otherwise it is saved, and its cues, its
    guards and the three nearest entries are shown.

    An entry takes 20 cues of 200 characters each, and 50 items in any other list. A guard's pattern
    may have 500 characters.

    After --merge, the entry reads as --wording, and TEXT may be left out. Without that option the
    entry has both texts, and at a terminal $EDITOR opens to join them.

    \b
    Examples:
      budmem add "Always use structlog for logging"
      budmem add "Use uv add, never pip" --forbid-command "pip install"
      budmem add --service api --link app/http.py - < note.txt
    """
    wording, dry_run = wording and read_value(wording), options["dry_run"]
    text = _text(words, file, wording)

    def attempt(text: str, **decision: Any) -> AddResult:
        return _add(corpus, text, options | decision | {"wording": wording})

    asks = asking.can_ask() and not dry_run
    result = add_results.settle(corpus.store, text, attempt) if asks else attempt(text)
    if result is None:
        return
    if file:
        from budmem.bridges.importing import tell_if_shared

        tell_if_shared(corpus.store, file, [result])
    if as_json:
        replayed = output.replay_json(corpus.store, [result.entry])
        output.say_json(add_results.as_json(result) | replayed)
    if result.entry is None:
        flags = add_results.show_open(corpus.store, text, result)
        asking.undecided(f"Not added. Run it again with {flags}.")
    add_results.show(result, dry_run=dry_run)
    if result.status == "merged" and wording is None and not dry_run:
        editor.join_wordings(corpus, result.entry, was_asked=not options["merge"])


def _text(words: list[str], file: Path | None, wording: str | None) -> str:
    if words and not file:
        return read_value(" ".join(words))
    if file and not words:
        return read_file(file)
    if wording and not words:
        return wording
    raise click.UsageError("Give the text, or - for standard input, or --file.")


def _add(corpus: Corpus, text: str, options: dict[str, Any]) -> AddResult:
    try:
        return add(corpus, text, **options)
    except GuardedError as error:
        could_keep = options["supersedes"] and not options["keep_guards"]
        hint = " With --keep-guards the new entry takes them over." if could_keep else ""
        asking.consent_to_end_guard(f"{error.problem}.{hint}", f"Not added. {error}{hint}")
    return add(corpus, text, **options, by_user=True)


@click.command
@flag("--json", expose_value=False, help="The result is JSON with or without this.")
@pass_corpus
def capture_command(corpus: Corpus) -> None:
    """Take a work event as JSON on standard input, and keep it if it matters.

    An event has an event_type (task, bugfix, decision, review or preference), a title, and a
    summary or content. It may have status, kind, importance, confidence, files_changed, has_tests,
    tags, links, when, scope and source_ref, and 2 MB in all. If it conflicts with an entry, it
    waits in the inbox and the exit status is 3.

    \b
    Example:
      echo '{"event_type": "decision", "title": "Queues",
             "summary": "We chose SQS for background jobs."}' | budmem capture
    """
    from budmem.learning.work_events import read_event
    from budmem.operations.capture import capture

    if sys.stdin.isatty():
        raise click.UsageError("Give the event as JSON on standard input.")
    outcome = capture(corpus, read_event(read_value("-", MAX_EVENT)))
    output.say_json(outcome)
    if outcome.status == "held":
        raise click.exceptions.Exit(asking.UNDECIDED)
