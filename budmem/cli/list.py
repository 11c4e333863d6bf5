"""budmem list"""

from typing import Any

import click

from budmem.cli import output
from budmem.cli.options import filter_options, json_option, pass_corpus
from budmem.entry import to_json
from budmem.operations.search import list_entries
from budmem.recall.corpus import Corpus


@click.command("list")
@filter_options
@click.option("--limit", type=int, help="The most entries to give.")
@json_option
@pass_corpus
def command(corpus: Corpus, as_json: bool, **options: Any) -> None:
    """List entries, newest first.

    \b
    Example:
      budmem list --category correction --since 30d
    """
    entries = list_entries(corpus, **options)
    if as_json:
        output.say_json({"entries": [to_json(entry) for entry in entries]})
    elif entries:
        output.say(output.Styled("\n".join(map(output.line, entries))))
    else:
        output.notice("No entries.")
