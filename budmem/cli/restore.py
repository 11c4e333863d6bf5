"""budmem restore"""

import click

from budmem.cli import output
from budmem.cli.options import json_option, pass_corpus
from budmem.entry import to_json
from budmem.operations.restore import restore
from budmem.operations.show import get
from budmem.recall.corpus import Corpus
from budmem.writing import lookup


@click.command("restore")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@json_option
@pass_corpus
def command(corpus: Corpus, ids: tuple[str, ...], as_json: bool) -> None:
    """Make a retired or superseded entry current.

    Agents get it again, and its guards hold. An entry that had replaced it stays current too.

    \b
    Examples:
      budmem restore k3f6a2xq
    """
    restored = []
    for before in [get(corpus, given) for given in ids]:
        entry = restore(corpus, before.id, by_user=True)
        restored.append(to_json(entry))
        if not as_json:
            verb = "Already current:" if before.state == "current" else "Restored"
            output.say(f"{verb} {lookup.name_of(entry)} in {output.file(entry)}:{entry.line}")
    if as_json:
        output.say_json({"restored": restored})
