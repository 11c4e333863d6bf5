"""budmem add"""

from pathlib import Path
from typing import Any

import click

from budmem.cli import editor, output, questions, terminal
from budmem.cli.options import (
    UNDECIDED,
    dry_run_option,
    field_options,
    json_option,
    pass_new_corpus,
)
from budmem.entry import AddResult
from budmem.errors import GuardedError
from budmem.operations.add import add
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter


@click.command("add")
@click.argument("words", metavar="TEXT", nargs=-1)
@click.option(
    "--file", type=click.Path(path_type=Path), metavar="FILE", help="Take the text from this file."
)
@field_options
@click.option("--date", metavar="DAY", help="Write to this day's log.")
@click.option("--force", is_flag=True, help="Keep it beside a similar or conflicting entry.")
@click.option("--merge", metavar="ID", help="Fold it into this entry.")
@click.option(
    "--wording", metavar="TEXT", help="With --merge: the joined wording, or - for standard input."
)
@click.option("--supersedes", metavar="ID", help="Replace this entry, which stays on record.")
@click.option(
    "--keep-guards", is_flag=True, help="With --supersedes: take over that entry's guards too."
)
@dry_run_option
@json_option
@pass_new_corpus
def command(
    corpus: Corpus, words: tuple[str, ...], file: Path | None, as_json: bool, **options: Any
) -> None:
    """Add a learning to today's log, unless it is already there.

    With - as TEXT, it is read from standard input. The title, category, services and tags are
    derived unless you give them. If it resembles or contradicts an entry, you are asked; with no
    terminal, the exit status is 3. Otherwise it is saved, and the three nearest entries are shown.

    After --merge, the entry reads as --wording, and TEXT may be left out. Without that option the
    entry has both texts, and at a terminal $EDITOR opens to join them.

    \b
    Examples:
      budmem add "Always use structlog for logging"
      budmem add --service api --link app/http.py - < note.txt
    """
    if options["wording"] is not None:
        options["wording"] = terminal.read_given([options["wording"]])
    only_wording = options["wording"] and not (words or file)
    text = options["wording"] if only_wording else terminal.read_given(words, file)
    result = _add(corpus, text, options)
    if result.entry is None and not as_json:
        store = corpus.store
        questions.show_question(SecretFilter(store).hide(text), result)
        if options["dry_run"] or not terminal.can_ask():
            terminal.undecided(
                f"Not added. Run it again with {questions.answering_flags(store, result)}."
            )
        answer = questions.ask(store, result)
        if answer is None:
            output.say("Skipped.")
            return
        result = _add(corpus, text, options | answer)
    if file:
        from budmem.bridges.private_files import tell_if_shared

        tell_if_shared(corpus.store, file, [result])
    if as_json:
        output.say_json(
            output.result_json(result) | output.replay_json(corpus.store, [result.entry])
        )
    else:
        output.say(questions.describe(result, dry_run=options["dry_run"]))
        questions.show_nearest(result)
    if result.entry is None:
        raise click.exceptions.Exit(UNDECIDED)
    if result.status == "merged" and options["wording"] is None and not options["dry_run"]:
        editor.join_wordings(corpus, result.entry, was_asked=not options["merge"])


def _add(corpus: Corpus, text: str, options: dict[str, Any]) -> AddResult:
    try:
        return add(corpus, text, **options)
    except GuardedError as error:
        could_keep = options["supersedes"] and not options["keep_guards"]
        keeping = " With --keep-guards the new entry takes them over." if could_keep else ""
        if not terminal.can_ask():
            terminal.undecided(f"Not added. {error}{keeping}")
        click.confirm(output.join(f"{error.problem}.{keeping} End them?"), abort=True)
    return add(corpus, text, **options, by_user=True)
