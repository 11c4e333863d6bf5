"""budmem search"""

from typing import Any

import click

from budmem.cli import output, terminal
from budmem.cli.options import filter_options, json_option, pass_corpus
from budmem.entry import MAX_QUERY, Hit, to_json
from budmem.operations.search import MODES, search_all
from budmem.recall.corpus import Corpus


@click.command("search")
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@filter_options
@click.option("--limit", default=10, show_default=True, help="The most hits to give.")
@click.option(
    "--mode",
    type=click.Choice(MODES),
    metavar="[hybrid|keyword]",  # rrf ranks worse, so it is accepted but not offered
    default="hybrid",
    show_default=True,
    help="Meaning with keywords, or keywords alone.",
)
@click.option("--explain", is_flag=True, help="Show the parts of each score.")
@json_option
@pass_corpus
def command(
    corpus: Corpus, words: tuple[str, ...], explain: bool, as_json: bool, **options: Any
) -> None:
    """Find entries by meaning and by keywords.

    The query is plain text. With - as QUERY, it is read from standard input.

    \b
    Examples:
      budmem search "which logger do we use?"
      budmem search --service api --since 7d retries
      budmem search -- --no-verify
    """
    query = " ".join(words)
    if query == "-":
        query = terminal.read_stdin(4 * MAX_QUERY + 2, f"{MAX_QUERY:,} characters").strip()
    hits = search_all(corpus, query, **options)
    if as_json:
        output.say_json({"hits": [_as_json(hit, explain) for hit in hits]})
    elif not hits:
        output.notice("Nothing found.")
    else:
        for hit in hits:
            _show(hit, query, explain)


def _as_json(hit: Hit, explain: bool) -> dict[str, Any]:
    return (
        to_json(hit.entry) | {"score": hit.score} | ({"parts": dict(hit.parts)} if explain else {})
    )


def _show(hit: Hit, query: str, explain: bool) -> None:
    from budmem.recall.search.excerpt import excerpt

    pieces = excerpt(hit.entry.wording, query)
    output.say(output.place(hit.entry))
    output.say(
        "  ",
        *(output.styled(text, bold=True, fg="red") if marked else text for text, marked in pieces),
    )
    if explain:
        output.say(output.styled(f"  score {hit.score:.3f}: {output.score_parts(hit)}", dim=True))
