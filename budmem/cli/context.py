"""budmem context"""

from typing import Any

import click

from budmem.cli import output
from budmem.cli.options import detail_option, json_option, pass_corpus
from budmem.entry import to_json
from budmem.operations.context import brief
from budmem.recall.context import TOO_SMALL, tokens
from budmem.recall.corpus import Corpus


@click.command("context")
@click.argument("words", metavar="[QUERY]", nargs=-1)
@click.option("--file", type=click.Path(), metavar="PATH", help="Give what bears on this file.")
@click.option("--budget", type=int, metavar="TOKENS", help="The most to give.  [default: 2000]")
@detail_option
@json_option
@pass_corpus
def command(corpus: Corpus, words: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Give an agent MEMORY.md and the last seven days, within a budget.

    With a query or a file, it gives the entries of any age that bear on that.

    \b
    Examples:
      budmem context --budget 800
      budmem context --file app/http.py --detail files
    """
    notes = brief(corpus, " ".join(words), **options)
    if as_json:
        output.say_json(vars(notes) | {"entries": list(map(to_json, notes.entries)), "tokens": tokens(notes.text)})
    elif notes.text:
        output.say(notes.text)
    elif notes.left_out:
        output.notice(TOO_SMALL)
