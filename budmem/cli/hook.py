"""budmem hook"""

import sys

import click

from budmem.agents import clients


@click.command("hook")
@click.option(
    "--client",
    type=click.Choice(clients.NAMES),
    expose_value=False,
    help="Whose dialect it is; by default, claude.",
)
def command() -> None:
    """Answer an agent's hook event from standard input.

    `budmem install` registers this. It gives the agent the notes that bear on the session, a
    prompt, a file or a failed command, and catches learnings. It always exits 0. `hooks = false` in
    the settings switches it off, and a setting such as hook_session_start does so for one event. An
    event may have up to 16 MB.

    \b
    Example:
      echo '{"hook_event_name": "SessionStart"}' | budmem hook
    """
    from budmem.agents.hooks import main

    main(sys.argv[1:])
