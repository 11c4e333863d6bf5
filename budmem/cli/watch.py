"""budmem watch"""

from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

import click

from budmem.cli import findings, output
from budmem.cli.options import json_option, pass_corpus
from budmem.recall.corpus import Corpus

if TYPE_CHECKING:
    from budmem.operations.watch import Round


@click.command("watch")
@json_option
@pass_corpus
def command(corpus: Corpus, as_json: bool) -> None:
    """Reindex and check on each save. No other command needs it.

    A finding is printed when it first appears. With --json, each round is one line with all of
    them.

    \b
    Example:
      budmem watch
    """
    from budmem.operations.watch import watch

    shown: set[str] = set()

    def show(done: "Round") -> None:
        changed = (
            f"{output.count(len(done.changed), 'file')} changed" if done.changed else "Watching"
        )
        totals = (
            f"{output.count(done.entries, 'entry')} indexed, "
            f"{output.count(len(done.findings), 'finding')}"
        )
        output.say(output.styled(f"{datetime.now():%H:%M:%S}", dim=True), f"  {changed}: {totals}")
        findings.show([finding for finding in done.findings if finding.id not in shown])
        shown.clear()
        shown.update(finding.id for finding in done.findings)

    with suppress(KeyboardInterrupt):
        watch(corpus, _say_json if as_json else show)


def _say_json(done: "Round") -> None:
    output.say_json(
        {
            "changed": len(done.changed),
            "entries": done.entries,
            "findings": findings.as_json(done.findings),
        }
    )
