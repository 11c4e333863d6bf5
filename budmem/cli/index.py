"""The commands that bring the index up to date ahead of need: `index` and `watch`."""

from contextlib import suppress
from datetime import datetime

import click

from budmem.cli import output
from budmem.cli.options import flag, json_option, pass_corpus
from budmem.cli.output import count, say, say_json
from budmem.operations.index import complete
from budmem.recall.corpus import Corpus


@click.command
@flag("--rebuild", help="Throw the index away first. Cached vectors are kept.")
@json_option
@pass_corpus
def index(corpus: Corpus, rebuild: bool, as_json: bool) -> None:
    """Fetch the model if need be, and have it read every entry.

    Search finds an entry by meaning only once the model has read it. Other commands do a little of
    that each time, so run this after a large import or pull. It can be interrupted, and goes on
    from there next time.

    \b
    Example:
      budmem index
    """
    with output.progress(lambda total: f"Embedding {count(total, 'entry')}") as advance:
        indexed = complete(corpus, rebuild=rebuild, progress=advance)
    if as_json:
        say_json(indexed)
    say(f"Indexed {count(indexed.entries, 'entry')}", "" if indexed.model else " by keywords only")


@click.command
@json_option
@pass_corpus
def watch_command(corpus: Corpus, as_json: bool) -> None:
    """Reindex and check on each save, until Ctrl+C. No other command needs it.

    A finding is printed when it first appears. With --json, each round is one line with all of
    them.

    \b
    Example:
      budmem watch
    """
    from budmem.operations.watch import Round, watch

    shown: set[str] = set()

    def show(done: Round) -> None:
        nonlocal shown
        if as_json:
            say_json(vars(done) | {"changed": len(done.changed)})
        changed = f"{count(len(done.changed), 'file')} changed" if done.changed else "Watching"
        totals = f"{count(done.entries, 'entry')} indexed, {count(len(done.findings), 'finding')}"
        say(output.dim(f"{datetime.now():%H:%M:%S}"), f"  {changed}: {totals}")
        for finding in done.findings:
            if finding.id not in shown:
                say(output.finding_line(finding))
        shown = {finding.id for finding in done.findings}

    with suppress(KeyboardInterrupt):
        watch(corpus, show)
