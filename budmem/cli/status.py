"""budmem status"""

import os
import shlex
from contextlib import suppress

import click

from budmem.cli import output
from budmem.cli.options import json_option, pass_corpus
from budmem.entry import to_json
from budmem.operations.status import Overview, overview
from budmem.recall.context import curated_overflow
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.git import driver_setup, team_logs
from budmem.store.location import LOGS

_LOGS_SHOWN = 10


@click.command("status")
@json_option
@pass_corpus
def command(corpus: Corpus, as_json: bool) -> None:
    """Show MEMORY.md's sections, the logs and the latest learnings.

    \b
    Example:
      budmem status
    """
    seen = overview(corpus)
    advice = list(
        filter(None, [curated_overflow(corpus), driver_setup.missing(corpus.store), _untracked(corpus.store)])
    )
    if as_json:
        lists = {
            "sections": [section._asdict() for section in seen.sections],
            "logs": [log._asdict() for log in seen.logs],
            "recent": list(map(to_json, seen.recent)),
        }
        output.say_json({"store": str(corpus.store.root), **seen._asdict(), **lists, "advice": advice})
        return
    _show(seen)
    for line in advice:
        output.notice(line)


def _untracked(store: Store) -> str | None:
    if not (logs := team_logs.untracked_logs(store)):
        return None
    what, path = (f"{logs[0]} is", logs[0]) if len(logs) == 1 else (f"{len(logs):,} logs are", LOGS)
    path = str(store.root / path)
    with suppress(ValueError):  # on another drive
        path = os.path.relpath(path)
    command = f"git add {shlex.quote(path)}"
    return f"{what} untracked, and git will not pull a log over one of the same name. Run `{command}`."


def _show(seen: Overview) -> None:
    output.say(output.styled("MEMORY.md", bold=True), f": {output.count(seen.curated, 'entry')}")
    for section in seen.sections:
        output.say(f"{'  ' * (section.level - 1)}{section.name}: {section.entries}")
    archived = f", {seen.archived:,} more in the archive" * bool(seen.archived)
    output.say("\n", output.styled("Logs", bold=True), f": {output.count(len(seen.logs), 'file')}{archived}")
    for log in seen.logs[:_LOGS_SHOWN]:
        output.say(f"  {log.path}: {output.count(log.entries, 'entry')}")
    if len(seen.logs) > _LOGS_SHOWN:
        output.say(f"  and {len(seen.logs) - _LOGS_SHOWN:,} older")
    if seen.recent:
        output.say("\n", output.styled("Latest", bold=True))
    for entry in seen.recent:
        output.say("  ", output.line(entry))
