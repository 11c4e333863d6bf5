"""The commands that read entries: `search`, `list`, `show` and `context`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import output
from budmem.cli.options import (
    detail_option,
    filter_options,
    flag,
    id_argument,
    json_option,
    needs,
    only_one,
    pass_corpus,
    read_value,
)
from budmem.cli.output import bold, dim, indented, notice, place, say, say_json, styled
from budmem.entry import MAX_QUERY, shorten, shown_fields, to_json
from budmem.operations.context import brief, preview
from budmem.operations.search import ALL_WEAK, MODES, list_entries, search_all
from budmem.recall.context import TOO_SMALL, tokens
from budmem.recall.corpus import Corpus

if TYPE_CHECKING:
    from budmem.recall.prompts.choice import Choice

MAX_PROMPT = 20 * 1024 * 1024


@click.command
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@filter_options
@click.option("--limit", default=10, show_default=True, help="Give at most this many hits.")
@click.option(
    "--mode",
    type=click.Choice(MODES),
    # The mode `rrf` is accepted too, but the help leaves it out because it ranks worse.
    metavar="[hybrid|keyword]",
    default="hybrid",
    show_default=True,
    help="hybrid ranks by meaning and keywords. keyword needs no model, and is quicker.",
)
@flag("--explain", help="Show the parts of each hit's score.")
@json_option
@pass_corpus
def search(corpus: Corpus, words: list[str], explain: bool, as_json: bool, **options: Any) -> None:
    """Find entries and rules by meaning and by keywords.

    It searches the store, its archive, the rule files, and then your personal store. QUERY is
    plain text of up to 4,000 characters, in which quotes, NOT and * mean nothing special. With - as
    QUERY, it is read from standard input. Filters apply before --limit.

    \b
    Examples:
      budmem search "which logger do we use?"
      budmem search --service api --since 7d retries
      budmem search -- --no-verify
    """
    from budmem.recall.search.excerpt import excerpt

    query = read_value(" ".join(words), 4 * MAX_QUERY + 2, f"{MAX_QUERY:,} characters").strip()
    hits = search_all(corpus, query, **options)
    if as_json:
        rows = [
            to_json(hit.entry)
            | {"score": hit.score, "weak": hit.weak}
            | ({"parts": hit.parts} if explain else {})
            for hit in hits
        ]
        say_json({"hits": rows})
        return
    if not hits:
        notice("Nothing found.")
    elif hits[0].weak:
        notice(ALL_WEAK)
    for hit in hits:
        pieces = excerpt(hit.entry.wording, query)
        say(place(hit.entry))
        say("  ", *(bold(text, fg="red") if is_marked else text for text, is_marked in pieces))
        if explain:
            say(dim(f"  score {hit.score:.3f}: {output.score_parts(hit)}"))


@click.command
@filter_options
@click.option("--limit", type=int, help="Give at most this many entries.  [default: all]")
@json_option
@pass_corpus
def list_command(corpus: Corpus, as_json: bool, **options: Any) -> None:
    """List this store's entries, newest first.

    Rules of rule files are not listed, and neither are entries of other stores.

    \b
    Example:
      budmem list --category correction --since 30d
    """
    entries = list_entries(corpus, **options)
    if as_json:
        say_json({"entries": entries})
    elif entries:
        say(output.Styled("\n".join(map(output.line, entries))))
    else:
        notice("No entries.")


@click.command
@id_argument("entry_id", metavar="ID")
@detail_option
@json_option
@pass_corpus
def show_command(corpus: Corpus, entry_id: str, detail: str, as_json: bool) -> None:
    """Show one entry, with its cues and guards. The start of its id is enough.

    \b
    Example:
      budmem show k3f6 --detail files
    """
    from budmem.operations.show import show

    entry, logged, files = show(corpus, entry_id, files=detail == "files")
    if as_json:
        say_json(to_json(entry) | ({"files": files} if detail == "files" else {}))
    if detail == "titles":
        say(output.line(entry))
        return
    say(bold(entry.title), "\n", place(entry))
    values = shown_fields(entry) | {
        "Date": " ".join(filter(None, (entry.date, entry.time))),
        "Section": entry.section,
        "Log": entry.log_path,
    }
    for label, value in values.items():
        if value:
            say(dim(f"{label}: "), value)
    say("\n", entry.text)
    if logged:
        say("\nIts log words it otherwise, at ", place(logged), "\n", indented(logged.text))
    for found in files:
        say("\n", styled(f"{found.path}:{found.line}", fg="cyan"), "\n", indented(found.text))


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
