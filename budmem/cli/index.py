"""budmem index"""

import click

from budmem.cli import output
from budmem.cli.options import json_option, pass_corpus
from budmem.cli.progress import progress_bar
from budmem.operations.index import complete
from budmem.recall.corpus import Corpus


@click.command("index")
@click.option(
    "--rebuild", is_flag=True, help="Throw the index away first. Cached vectors are kept."
)
@json_option
@pass_corpus
def command(corpus: Corpus, rebuild: bool, as_json: bool) -> None:
    """Fetch the model if need be, and embed every entry.

    It can be interrupted, and goes on from there next time.

    \b
    Example:
      budmem index
    """
    with progress_bar(lambda total: f"Embedding {output.count(total, 'entry')}") as advance:
        indexed = complete(corpus, rebuild=rebuild, progress=advance)
    if as_json:
        output.say_json(vars(indexed))
    else:
        how = "" if indexed.model else " by keywords only"
        output.say(f"Indexed {output.count(indexed.entries, 'entry')}{how}")
