"""budmem context"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import output, terminal
from budmem.cli.options import detail_option, json_option, pass_corpus
from budmem.entry import shorten, to_json
from budmem.operations.context import brief, preview
from budmem.recall.context import TOO_SMALL, tokens
from budmem.recall.corpus import Corpus

if TYPE_CHECKING:
    from budmem.recall.prompts.choice import Choice, Pick

_MAX_PROMPT = 20 * 1024 * 1024


@click.command("context")
@click.argument("words", metavar="[QUERY]", nargs=-1)
@click.option("--file", type=click.Path(), metavar="PATH", help="Give what bears on this file.")
@click.option(
    "--prompt",
    metavar="TEXT",
    help="Give what the hook would for this prompt; - reads standard input.",
)
@click.option("--explain", is_flag=True, help="With --prompt: say why each entry is given or not.")
@click.option(
    "--budget",
    type=int,
    metavar="TOKENS",
    help="The most to give.  [default: 2000, or 800 for a prompt]",
)
@detail_option
@json_option
@pass_corpus
def command(
    corpus: Corpus,
    words: tuple[str, ...],
    file: str | None,
    prompt: str | None,
    explain: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Give an agent MEMORY.md and the last seven days, within a budget.

    With a query or a file, it gives the entries of any age that bear on that. --prompt is for
    trying cues: it counts and records nothing.

    \b
    Examples:
      budmem context --budget 800
      budmem context --file app/http.py --detail files
      budmem context --prompt "make the workers scale on their own" --explain
    """
    if prompt is not None and (words or file):
        raise click.UsageError(
            "--prompt goes without a query or --file. Put the whole prompt in quotes."
        )
    if explain and prompt is None:
        raise click.UsageError("--explain goes with --prompt.")
    if prompt is None:
        notes, choice = brief(corpus, " ".join(words), file=file, **options), None
    else:
        text = terminal.read_stdin(_MAX_PROMPT, "20 MB") if prompt == "-" else prompt
        notes, choice = preview(corpus, Path.cwd(), text, **options)
    if as_json:
        why = {"explained": _as_json(choice)} if choice and explain else {}
        output.say_json(
            vars(notes)
            | {"entries": list(map(to_json, notes.entries)), "tokens": tokens(notes.text)}
            | why
        )
        return
    if notes.text:
        output.say(notes.text)
    elif notes.left_out:
        output.notice(TOO_SMALL)
    elif choice:
        output.notice("The hook would give no notes.")
    if choice and explain:
        _explain(choice)


def _as_json(choice: "Choice") -> list[dict[str, Any]]:
    return [
        {
            "id": pick.hit.entry.id,
            "given": pick in choice.given,
            "score": pick.hit.score,
            "parts": dict(pick.hit.parts),
            "needed": pick.needed,
            "passage": pick.passage,
            "mention": pick.mention or None,
        }
        for pick in (*choice.given, *choice.passed_over)
    ]


def _explain(choice: "Choice") -> None:
    picks = (*choice.given, *choice.passed_over)
    if not picks:
        output.say(
            "No entry came near: the store is empty, or the prompt is small talk, "
            "a slash command or only a paste."
        )
        return
    best = max(picks, key=lambda pick: pick.hit.score)
    output.say(
        f"The best entry scores {best.hit.score:.3f}. "
        f"If it has {best.needed:.3f}, it and those near it are given."
    )
    output.say(
        "A score rises as the prompt covers one of the entry's cues, "
        "and as the entry has the prompt's words."
    )
    several = len({pick.passage for pick in picks}) > 1
    for title, group in (("Given", choice.given), ("Not given", choice.passed_over)):
        if group:
            output.say("\n", output.styled(title, bold=True))
        for pick in group:
            _show(pick, several)


def _show(pick: "Pick", with_passage: bool) -> None:
    entry = pick.hit.entry
    output.say(f"{pick.hit.score:.3f}  ", output.styled(entry.id, fg="yellow"), f"  {entry.label}")
    lines = [
        f"linked, by {pick.mention}" if pick.mention else "",
        f"for: {shorten(pick.passage, 100)}" if with_passage else "",
        f"cues: {shorten('; '.join(entry.when), 200) or 'none'}",
        output.score_parts(pick.hit),
    ]
    output.say(output.styled(output.indented("\n".join(filter(None, lines)), " " * 7), dim=True))
