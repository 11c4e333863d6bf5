"""budmem init"""

import click

from budmem.agents.setup import first_steps
from budmem.cli import output
from budmem.cli.options import instructions_option, json_option, pass_new_corpus
from budmem.operations.init import init
from budmem.recall.corpus import Corpus

_NAMED = 7


@click.command("init")
@click.option(
    "--service",
    "services",
    multiple=True,
    metavar="NAME",
    help="Give it a section. May be repeated.",
)
@click.option(
    "--team",
    "team_logs",
    is_flag=True,
    help="Keep a log for each author and branch, so that none collide.",
)
@instructions_option("init", "guards")
@json_option
@pass_new_corpus
def command(corpus: Corpus, services: tuple[str, ...], team_logs: bool, as_json: bool) -> None:
    """Start a store, or set up this clone for one. Safe to repeat.

    In a git repository it also makes git merge memory files by entry. Each clone needs that once.
    It ends by naming the rule files, transcripts, clients and services that it found, with the next
    command for each.

    \b
    Examples:
      budmem init --service api --service worker
      budmem init --team
    """
    root, done = corpus.store.root, init(corpus.store, services, team=team_logs)
    steps = list(first_steps.find(corpus))
    if as_json:
        found = [
            {"kind": step.kind, "found": step.found, "command": step.command} for step in steps
        ]
        report = {
            "store": str(root),
            "created": done.created,
            "changed": done.changed,
            "model": done.model,
            "found": found,
        }
        output.say_json(report)
    else:
        opening = f"{'Created a memory store' if done.created else 'The store is ready'} in {root}"
        output.say(opening, f"; wrote {', '.join(done.changed)}" if done.changed else "")
    if done.advice:
        output.notice(done.advice)
    if as_json:
        return
    for step in steps:
        output.say(f"\nFound {step.kind}: {output.first_few(step.found, _NAMED)}")
        output.say("  ", output.styled(step.command, bold=True), f"  # {step.purpose}")
