"""budmem stats"""

from math import ceil

import click

from budmem.cli import output, repeats_report
from budmem.cli.options import json_option, pass_corpus
from budmem.entry import shorten, to_json
from budmem.operations.repeats import tally_repeats
from budmem.operations.stats import Tallies, tally
from budmem.recall.corpus import Corpus

_BAR = 24
_NAME = 24
_ROWS = 12


@click.command("stats")
@json_option
@pass_corpus
def command(corpus: Corpus, as_json: bool) -> None:
    """Count repeated corrections, entries and recalls.

    \b
    Example:
      budmem stats
    """
    repeats, counted = tally_repeats(corpus), tally(corpus)
    if as_json:
        most = [to_json(entry) | {"recalls": times} for entry, times in counted.most_recalled]
        never = list(map(to_json, counted.oldest_never_recalled))
        lists = {"most_recalled": most, "oldest_never_recalled": never}
        output.say_json({"repeats": repeats.as_json(), **vars(counted), **lists})
    else:
        repeats_report.show(repeats)
        _show(counted)


def _show(counted: Tallies) -> None:
    output.say(
        f"{output.count(counted.entries, 'current entry')} in "
        f"{output.count(counted.files, 'file')} "
        f"({counted.promoted:,} promoted, {counted.stale:,} stale), "
        f"and {counted.superseded:,} superseded"
    )
    _bars("Categories", list(counted.categories.items()))
    _bars("Services", list(counted.services.items()))
    _bars(
        "Months",
        sorted(counted.months.items(), key=lambda row: (row[0][0].isdigit(), row[0]), reverse=True),
    )
    if counted.most_recalled:
        _heading("Most recalled in this clone")
    for entry, times in counted.most_recalled:
        output.say(f"  {times:5,}  ", output.line(entry))
    if counted.never_recalled:
        _heading(f"Never recalled in this clone: {counted.never_recalled:,}, the oldest first")
    for entry in counted.oldest_never_recalled:
        output.say("  ", output.line(entry))
    output.say(
        f"\nIndex {counted.index_bytes / 1e6:,.1f} MB, "
        f"cached vectors {counted.vector_bytes / 1e6:,.1f} MB"
    )


def _heading(title: str) -> None:
    output.say("\n", output.styled(title, bold=True))


def _bars(title: str, rows: list[tuple[str, int]]) -> None:
    if not rows:
        return
    shown = [(shorten(name, _NAME), number) for name, number in rows[:_ROWS]]
    width, most = max(len(name) for name, _ in shown), max(number for _, number in shown)
    _heading(title)
    for name, number in shown:
        output.say(
            f"  {name:{width}}  {number:{len(f'{most:,}')},}  ",
            output.styled("█" * ceil(_BAR * number / most), fg="cyan"),
        )
    if len(rows) > _ROWS:
        output.say(f"  and {len(rows) - _ROWS:,} more, which --json lists")
