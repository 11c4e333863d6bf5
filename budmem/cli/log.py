"""budmem log"""

from typing import Any

import click

from budmem.cli import output
from budmem.cli.options import json_option, pass_corpus
from budmem.entry import shorten
from budmem.errors import InvalidInputError
from budmem.recall.corpus import Corpus
from budmem.store.local import journal

_VALUE_WIDTH = 100


@click.command("log")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    metavar="KIND",
    help="Only these, such as add or secret. May be repeated.",
)
@click.option("--limit", type=int, default=50, show_default=True, help="The most records to give.")
@json_option
@pass_corpus
def command(corpus: Corpus, kinds: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Show this clone's latest writes, captures, injections and filter actions.

    \b
    Example:
      budmem log --kind secret
    """
    if limit < 1:
        raise InvalidInputError("The limit must be 1 or more.")
    everything, wanted = journal.read(corpus.store), [kind.strip().lower() for kind in kinds]
    matching = [record for record in everything if not wanted or record.get("kind") in wanted]
    records = matching[-limit:]
    if as_json:
        output.say_json({"records": records})
    elif records:
        output.say("\n".join(map(_line, records)))
    elif everything:
        known = sorted({str(record.get("kind")) for record in everything})
        output.notice(f"No record is of that kind. The log has {', '.join(known)}.")
    else:
        output.notice("Nothing has been recorded in this clone.")


def _line(record: dict[str, Any]) -> str:
    time = str(record.get("time", ""))[:19].replace("T", " ")
    took = f"{record['ms']} ms" if "ms" in record else ""
    details = (
        f"{name}={_value(value)}"
        for name, value in record.items()
        if name not in ("time", "kind", "ms")
    )
    return f"{time}  {record.get('kind')!s:10} {took:>8}  {'  '.join(details)}".rstrip()


def _value(value: object) -> str:
    return shorten(
        ",".join(map(str, value)) if isinstance(value, list) else str(value), _VALUE_WIDTH
    )
