"""`budmem context`: print the notes that an agent is given, and explain the choice."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import output
from budmem.cli.given_text import read_value
from budmem.cli.options import detail_option, flag, json_option, needs, only_one, pass_corpus
from budmem.cli.output import bold, dim, notice, say
from budmem.entry import shorten
from budmem.operations.context import brief, preview
from budmem.recall.context import TOO_SMALL, tokens
from budmem.recall.corpus import Corpus

if TYPE_CHECKING:
    from budmem.recall.prompts.choice import Choice

MAX_PROMPT = 20 * 1024 * 1024


@click.command
@click.argument("query", metavar="[QUERY]", nargs=-1)
@click.option(
    "--file", type=click.Path(), metavar="PATH", help="Give the entries that bear on this file."
)
@click.option(
    "--prompt",
    metavar="TEXT",
    help="Give what the hook would give for this prompt. - reads up to 20 MB of standard input.",
)
@flag("--explain", help="With --prompt: say why each entry is given or not.")
@click.option(
    "--budget",
    type=int,
    metavar="TOKENS",
    help="Give at most this much. An entry comes whole or not at all."
    "  [default: 2000, or 800 for a prompt]",
)
@detail_option
@json_option
@pass_corpus
def context(
    corpus: Corpus,
    query: list[str],
    file: str | None,
    prompt: str | None,
    explain: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Give an agent MEMORY.md and the last seven days, within a budget.

    With a query or a file, it gives the entries of any age that bear on that. --prompt is for
    trying cues: put the whole prompt in quotes. It counts and records nothing.

    \b
    Examples:
      budmem context --budget 800
      budmem context --file app/http.py --detail files
      budmem context --prompt "make the workers scale on their own" --explain
    """
    only_one("--prompt QUERY", "--prompt --file")
    needs("--explain", "--prompt")
    if prompt is None:
        notes, choice = brief(corpus, " ".join(query), file=file, **options), None
    else:
        notes, choice = preview(corpus, Path.cwd(), read_value(prompt, MAX_PROMPT), **options)
    if as_json:
        why = {"explained": _as_json(choice)} if choice and explain else {}
        output.say_json(vars(notes) | {"tokens": tokens(notes.text)} | why)
    elif notes.text:
        say(notes.text)
    elif notes.left_out:
        notice(TOO_SMALL)
    elif choice:
        notice("The hook would give no notes.")
    if choice and explain:
        _explain(choice)


def _as_json(choice: "Choice") -> list[dict[str, Any]]:
    return [
        {
            "id": pick.hit.entry.id,
            "given": pick in choice.given,
            "score": pick.hit.score,
            "parts": pick.hit.parts,
            "needed": pick.needed,
            "passage": pick.passage,
            "mention": pick.mention or None,
        }
        for pick in (*choice.given, *choice.passed_over)
    ]


def _explain(choice: "Choice") -> None:
    picks = (*choice.given, *choice.passed_over)
    if not picks:
        say(
            "No entry came near: the store is empty, or the prompt is small talk, "
            "a slash command or only a paste."
        )
        return
    best = max(picks, key=lambda pick: pick.hit.score)
    say(
        f"The best entry scores {best.hit.score:.3f}. "
        f"If it has {best.needed:.3f}, it and those near it are given.\n"
        "A score rises as the prompt covers one of the entry's cues, "
        "and as the entry has the prompt's words."
    )
    has_passages = len({pick.passage for pick in picks}) > 1
    for title, group in (("Given", choice.given), ("Not given", choice.passed_over)):
        if group:
            say("\n", bold(title))
        for pick in group:
            entry = pick.hit.entry
            say(f"{pick.hit.score:.3f}  ", output.an_id(entry.id), f"  {entry.label}")
            lines = [
                pick.mention and f"linked, by {pick.mention}",
                f"for: {shorten(pick.passage, 100)}" if has_passages else "",
                f"cues: {shorten('; '.join(entry.when), 200) or 'none'}",
                output.score_parts(pick.hit),
            ]
            say(dim(output.indented("\n".join(filter(None, lines)), " " * 7)))
