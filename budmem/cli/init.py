"""budmem init"""

import click

from budmem.cli import output
from budmem.cli.options import json_option, pass_new_memory
from budmem.curate.drafts import accepted
from budmem.memory import Memory, corpus_of
from budmem.operations.index import fetch_model
from budmem.secrets.filter import SecretFilter
from budmem.store import skeleton
from budmem.store.git import driver_setup
from budmem.store.git import team_logs as team


@click.command("init")
@click.option("--service", "services", multiple=True, metavar="NAME", help="Give it a section. May be repeated.")
@click.option("--team", "team_logs", is_flag=True, help="Keep a log for each author and branch, so that none collide.")
@json_option
@pass_new_memory
def command(memory: Memory, services: tuple[str, ...], team_logs: bool, as_json: bool) -> None:
    """Start a store, or set up this clone for one. Safe to repeat.

    In a git repository it also makes git merge memory files by entry. Each clone needs that once.

    \b
    Examples:
      budmem init --service api --service worker
      budmem init --team
    """
    store = corpus_of(memory).store
    existed = store.exists
    written = skeleton.create(store, accepted(store, SecretFilter(store), {"services": services})["services"])
    written += driver_setup.set_up(store)
    written += team.enable(store) if team_logs else []
    has_model = fetch_model(store.config.model)
    if as_json:
        output.say_json({"store": str(store.root), "created": not existed, "changed": written, "model": has_model})
    else:
        opening = f"{'The store is ready' if existed else 'Created a memory store'} in {store.root}"
        output.say(opening, f"; wrote {', '.join(written)}" * bool(written))
    if team_logs and store.repo is None:
        output.notice("Logs are named by author and branch only in a project's git repository, which this is not.")
    elif not team_logs and team.is_advisable(store):
        output.notice("This repository has a remote. `budmem init --team` keeps logs from colliding in hosted merges.")
