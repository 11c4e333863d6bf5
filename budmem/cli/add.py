"""The `add` and `capture` commands, and the code that shows and resolves the result of an add."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from budmem.cli import asking, editor, output
from budmem.cli.options import (
    dry_run_option,
    field_options,
    flag,
    id_option,
    json_option,
    pass_corpus,
    pass_new_corpus,
    read_file,
    read_value,
    supersedes_option,
)
from budmem.cli.output import Styled, quote, say, where
from budmem.entry import AddResult, Entry, Match, shorten
from budmem.errors import GuardedError
from budmem.operations.add import add, answers_to
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store import Store

# The most JSON that `budmem capture` reads. It is enough for the longest valid event, even if every
# character is written as a JSON escape.
MAX_EVENT = 2 * 1024 * 1024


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
    services and tags are derived unless you give them. If it is worded much like an entry, you are
    asked; with no terminal, the exit status is 3. Otherwise it is saved, and its cues, its guards
    and the three nearest entries are shown. Read those, since one may say the opposite.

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
    result = settle(corpus.store, text, attempt) if asks else attempt(text)
    if result is None:
        return
    if file:
        from budmem.bridges.importing import tell_if_shared

        tell_if_shared(corpus.store, file, [result])
    if as_json:
        replayed = output.replay_json(corpus.store, [result.entry])
        output.say_json(result_json(result) | replayed)
    if result.entry is None:
        flags = show_open(corpus.store, text, result)
        asking.undecided(f"Not added. Run it again with {flags}.")
    show(result, dry_run=dry_run)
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


_SHOWN_WIDTH = 400
_NEAREST_WIDTH = 240
_MOST_SHOWN = 3
# The choices for a new text that is similar to an entry. Each has a hint that names its
# command-line flag, and a description for the interactive prompt. `{}` is the entry's id.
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


def result_json(result: AddResult) -> dict[str, Any]:
    return {
        "status": result.status,
        "entry": result.entry,
        "matches": list(map(output.match_json, result.matches)),
        "nearest": list(map(output.match_json, result.nearest)),
        "restored": result.restored,
    }


def show(result: AddResult, *, dry_run: bool = False, mark: str = "") -> None:
    """Print the error of an add, or else the entry's place, "Applies when" phrases and guards."""
    if result.error:
        output.notice(f"Error: {shorten(result.text, 40)!r} was not added. {result.error}")
        return
    assert result.entry
    say(mark, _describe(result, result.entry, dry_run))
    if result.text:
        # `text` is set only when several texts were added at once. Show which one this result is
        # for.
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
    """Print the existing entries that a new text matches, followed by the new text."""
    for match in matches[:_MOST_SHOWN]:
        say(_VERBS[match.relation], _place(match))
        quote(match.entry.wording, _SHOWN_WIDTH)
    say("New:")
    quote(text, _SHOWN_WIDTH)


def show_open(store: Store, text: str, result: AddResult) -> str:
    """Print a new text that was not added, next to the similar or conflicting entries.

    Return a phrase that tells the user which flags would get the text added, such as "--force to
    keep both".
    """
    near = [match for match in result.nearest if match.relation == "near"]
    show_beside(SecretFilter(store).hide(text), [*result.matches, *near])
    entry = result.matches[0].entry
    flags = [_DECISIONS[answer][0].format(entry.id) for answer in answers_to(store, result)]
    listed = ", ".join(flags[::-1] if result.status == "conflict" else flags)
    if entry.state == "retired":
        return f"{listed}; or `budmem restore {entry.id}`, which is retired"
    return listed


def settle(store: Store, text: str, attempt: Callable[..., AddResult]) -> AddResult | None:
    """Try to add a text, and prompt the user while it is similar to or conflicts with an entry.

    `attempt(text, **options)` tries the add, with the options that carry out the user's answer,
    such as `merge` or `force`. Return the final result, or None if the user skips the text.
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
