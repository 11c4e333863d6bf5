"""The commands that answer another program: `ui` a browser, `mcp` and `hook` an agent."""

import sys
from importlib.util import find_spec
from pathlib import Path

import click

from budmem.agents import clients
from budmem.cli.options import (
    flag,
    global_option,
    named_store,
    only_one,
    pass_whole_corpus,
    wants_personal,
)
from budmem.cli.output import count, notice, say
from budmem.errors import EXTRAS, UI_MODULES, BudmemError, install_command
from budmem.recall.corpus import Corpus
from budmem.store import location


@click.command
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Listen on this port; 0 picks a free one.  [default: the same each time for a store]",
)
@flag("--no-open", help="Print the address, and start no browser.")
@click.option(
    "--export",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write a read-only site to this folder, and serve nothing.",
)
@pass_whole_corpus
def ui(corpus: Corpus, port: int | None, no_open: bool, folder: Path | None) -> None:
    """Read and tend the memory in your browser.

    The first line of output is the address to open. It holds a token, and works on this machine
    only. This needs the ui extra.

    \b
    Examples:
      budmem ui
      budmem ui --export site
    """
    only_one("--export --port")
    if not all(map(find_spec, UI_MODULES)):
        raise _missing("ui", "the ui extra")
    if folder:
        from budmem.web.site import write_site

        written = write_site(corpus, folder.expanduser())
        say((folder.expanduser() / "index.html").resolve().as_uri())
        notice(f"Exported {count(written, 'entry')} to {folder}.")
        return
    from budmem.web.server import serve

    def announce(address: str) -> None:
        say(address)
        notice(f"This is the page for {corpus.store.root}. Ctrl+C stops it.")

    serve(corpus.store.root, port, announce, open_browser=not no_open)


@click.command
@global_option
def mcp(personal: bool) -> None:
    """Serve the memory to an agent by MCP, over standard input and output.

    The store is the one that --store or BUDMEM_STORE names, or else the nearest to
    CLAUDE_PROJECT_DIR or the working folder. This needs the mcp extra.

    \b
    Example:
      claude mcp add budmem -- budmem mcp
    """
    try:
        from budmem.agents.mcp_server import serve
    except ImportError as error:
        if (error.name or "").partition(".")[0] not in ("mcp", "pydantic"):
            raise
        raise _missing("mcp", "version 2 of the MCP SDK") from None
    serve(location.personal_root() if wants_personal() else named_store())


def _missing(extra: str, what: str) -> BudmemError:
    return BudmemError(f"`budmem {extra}` needs {what}. Run `{install_command(*EXTRAS[extra])}`.")


@click.command
@click.option(
    "--client",
    type=click.Choice(clients.NAMES),
    expose_value=False,
    help="The agent that sends the event, since each has its own format.  [default: claude]",
)
def hook() -> None:
    """Answer an agent's hook event from standard input.

    `budmem install` registers this. It gives the agent the notes that bear on the session, a
    prompt, a file or a failed command, applies the guards, and catches lessons. It always exits 0.
    `hooks = false` in the settings switches it off, and a setting such as hook_session_start does
    so for one event. An event may have up to 16 MB.

    \b
    Example:
      echo '{"hook_event_name": "SessionStart"}' | budmem hook
    """
    from budmem.agents.hooks import main

    main(sys.argv[1:])
