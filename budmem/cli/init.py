"""budmem init"""

import click

from budmem.cli import output
from budmem.cli.options import json_option, pass_new_corpus
from budmem.operations.init import init
from budmem.recall.corpus import Corpus


@click.command("init")
@click.option("--service", "services", multiple=True, metavar="NAME", help="Give it a section. May be repeated.")
@click.option("--team", "team_logs", is_flag=True, help="Keep a log for each author and branch, so that none collide.")
@json_option
@pass_new_corpus
def command(corpus: Corpus, services: tuple[str, ...], team_logs: bool, as_json: bool) -> None:
    """Start a store, or set up this clone for one. Safe to repeat.

    In a git repository it also makes git merge memory files by entry. Each clone needs that once.

    \b
    Examples:
      budmem init --service api --service worker
      budmem init --team
    """
    root, done = corpus.store.root, init(corpus.store, services, team=team_logs)
    if as_json:
        output.say_json({"store": str(root), "created": done.created, "changed": done.changed, "model": done.model})
    else:
        opening = f"{'Created a memory store' if done.created else 'The store is ready'} in {root}"
        output.say(opening, f"; wrote {', '.join(done.changed)}" * bool(done.changed))
    if done.advice:
        output.notice(done.advice)
