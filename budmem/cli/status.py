"""budmem status"""

import click

from budmem.agents.learning import history_reminder
from budmem.bridges import publishing
from budmem.cli import output, repeats_report
from budmem.cli.options import json_option, pass_corpus
from budmem.entry import to_json
from budmem.operations import status
from budmem.operations.repeats import tally_repeats
from budmem.operations.status import Overview
from budmem.recall.corpus import Corpus

_LOGS_SHOWN = 10


@click.command("status")
@json_option
@pass_corpus
def command(corpus: Corpus, as_json: bool) -> None:
    """Show repeated corrections, MEMORY.md, the logs and what is new.

    \b
    Example:
      budmem status
    """
    repeats, seen = tally_repeats(corpus), status.overview(corpus)
    advice = status.advice(corpus)
    unread = history_reminder.unread(corpus.store)
    advice += filter(None, [publishing.advice(corpus), unread.advice])
    if as_json:
        lists = {
            "repeats": repeats.as_json(),
            "unread_turns": unread.turns,
            "sections": [section._asdict() for section in seen.sections],
            "logs": [log._asdict() for log in seen.logs],
            "recent": list(map(to_json, seen.recent)),
        }
        output.say_json(
            {"store": str(corpus.store.root), **seen._asdict(), **lists, "advice": advice}
        )
        return
    repeats_report.show(repeats)
    _show(seen)
    for line in advice:
        output.notice(line)


def _show(seen: Overview) -> None:
    output.say(output.styled("MEMORY.md", bold=True), f": {output.count(seen.curated, 'entry')}")
    for section in seen.sections:
        output.say(f"{'  ' * (section.level - 1)}{section.name}: {section.entries}")
    archived = f", {seen.archived:,} more in the archive" if seen.archived else ""
    output.say(
        "\n",
        output.styled("Logs", bold=True),
        f": {output.count(len(seen.logs), 'file')}{archived}",
    )
    for log in seen.logs[:_LOGS_SHOWN]:
        output.say(f"  {log.path}: {output.count(log.entries, 'entry')}")
    if len(seen.logs) > _LOGS_SHOWN:
        output.say(f"  and {len(seen.logs) - _LOGS_SHOWN:,} older")
    if seen.recent:
        output.say("\n", output.styled("Latest", bold=True))
    for entry in seen.recent:
        output.say("  ", output.line(entry))
    if seen.without_cues:
        output.say(
            f"\nEntries without cues: {seen.without_cues:,}. "
            "`/budmem enrich` has your agent write them."
        )
