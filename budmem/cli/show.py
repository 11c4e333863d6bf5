"""budmem show"""

import click

from budmem.cli import output
from budmem.cli.options import detail_option, json_option, pass_corpus
from budmem.entry import Entry, shown_fields, to_json
from budmem.operations.show import show
from budmem.recall.corpus import Corpus


@click.command("show")
@click.argument("entry_id", metavar="ID")
@detail_option
@json_option
@pass_corpus
def command(corpus: Corpus, entry_id: str, detail: str, as_json: bool) -> None:
    """Show one entry. The start of its id is enough.

    \b
    Example:
      budmem show k3f6 --detail files
    """
    entry, logged, files = show(corpus, entry_id, files=detail == "files")
    if as_json:
        output.say_json(
            to_json(entry) | ({"files": list(map(vars, files))} if detail == "files" else {})
        )
    elif detail == "titles":
        output.say(output.line(entry))
    else:
        _show(entry)
        if logged:
            output.say(
                "\nIts log words it otherwise, at ",
                output.place(logged),
                "\n",
                output.indented(logged.text),
            )
        for found in files:
            output.say(
                "\n",
                output.styled(f"{found.path}:{found.line}", fg="cyan"),
                "\n",
                output.indented(found.text),
            )


def _show(entry: Entry) -> None:
    output.say(output.styled(entry.title, bold=True))
    output.say(output.place(entry))
    values = shown_fields(entry) | {
        "Date": " ".join(filter(None, (entry.date, entry.time))),
        "Section": entry.section,
        "Log": entry.log_path,
    }
    for label, value in values.items():
        if value:
            output.say(f"{label}: {value}")
    output.say("\n", entry.text)
