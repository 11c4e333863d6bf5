"""budmem stats"""

from math import ceil

import click

from budmem.cli import output, repeats_report
from budmem.cli.options import json_option, pass_corpus
from budmem.entry import shorten, to_json
from budmem.operations.repeats import tally_repeats
from budmem.operations.tally import Tally, stats
from budmem.recall.corpus import Corpus

_BAR = 24
_NAME = 24
_ROWS = 12
_LISTED = 5
# The kinds of use, each with its key in JSON and its line.
_USES = {
    "denials": ("denials", "Calls denied"),
    "raised": ("raised", "Rules raised by a change"),
    "changed": ("changed", "Changes mended after that"),
    "recalled": ("recalled", "Given for a task or a search"),
    "at start": ("at_start", "Given at the start"),
    "loaded": ("loaded", "Loaded through a rule file"),
}


@click.command("stats")
@json_option
@pass_corpus
def command(corpus: Corpus, as_json: bool) -> None:
    """Count repeated corrections, entries and recalls.

    \b
    Example:
      budmem stats
    """
    repeats, (counted, size) = tally_repeats(corpus), stats(corpus)
    if as_json:
        output.say_json({"repeats": repeats.as_json(), **_as_json(counted), **size})
        return
    repeats_report.show(repeats)
    _show(counted, size["files"])
    output.say(
        f"\nIndex {size['index_bytes'] / 1e6:,.1f} MB, "
        f"cached vectors {size['vector_bytes'] / 1e6:,.1f} MB"
    )


def _as_json(counted: Tally) -> dict[str, object]:
    most = counted.having("recalled")[:_LISTED]
    return {
        "entries": len(counted.current),
        "promoted": counted.figure("promoted").entries,
        "guarded": counted.figure("guarded").entries,
        "without_cues": counted.figure("without cues").entries,
        "superseded": counted.figure("superseded").entries,
        "stale": counted.figure("retired").entries,
        "categories": counted.by_label("category"),
        "services": {
            name: number for name, number in counted.by_label("service").items() if number
        },
        "months": counted.by_month(),
        "use": {key: counted.figure(state)._asdict() for state, (key, _) in _USES.items()},
        "most_recalled": [to_json(entry) | {"recalls": times} for entry, times in most],
        "never_recalled": counted.figure("never recalled").entries,
        "never_given": counted.figure("never given").entries,
        "oldest_never_recalled": list(map(to_json, counted.oldest("never recalled")[:_LISTED])),
    }


def _show(counted: Tally, files: int) -> None:
    promoted, retired, superseded, never = (
        counted.figure(state).entries
        for state in ("promoted", "retired", "superseded", "never given")
    )
    output.say(
        f"{output.count(len(counted.current), 'current entry')} in {output.count(files, 'file')} "
        f"({promoted:,} promoted), {retired:,} retired and {superseded:,} superseded"
    )
    _heading("Use in this clone")
    for state, (_, label) in _USES.items():
        entries, times = counted.figure(state)
        if times:
            output.say(
                f"  {label}: {output.count(entries, 'entry')}, {output.count(times, 'time')}"
            )
    output.say(f"  Never given in any way: {output.count(never, 'entry')}")
    _bars("Categories", list(counted.by_label("category").items()))
    _bars("Services", [row for row in counted.by_label("service").items() if row[1]])
    months = counted.by_month().items()
    _bars("Months", sorted(months, key=lambda row: (row[0][0].isdigit(), row[0]), reverse=True))
    most, unrecalled = counted.having("recalled"), counted.oldest("never recalled")
    if most:
        _heading("Most recalled for a task or a search")
    for entry, times in most[:_LISTED]:
        output.say(f"  {times:5,}  ", output.line(entry))
    if unrecalled:
        _heading(f"Never recalled for a task or a search: {len(unrecalled):,}, the oldest first")
    for entry in unrecalled[:_LISTED]:
        output.say("  ", output.line(entry))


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
