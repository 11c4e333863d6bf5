"""budmem ui"""

import sys
from importlib.util import find_spec
from pathlib import Path

import click

from budmem.cli import output
from budmem.cli.options import pass_whole_corpus
from budmem.errors import EXTRAS, UI_MODULES, BudmemError, install_command
from budmem.recall.corpus import Corpus


@click.command("ui")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Listen here; 0 picks a free port.  [default: the same each time for a store]",
)
@click.option("--no-open", is_flag=True, help="Print the address, and start no browser.")
@click.option(
    "--export",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write a read-only site to this folder, and serve nothing.",
)
@pass_whole_corpus
def command(corpus: Corpus, port: int | None, no_open: bool, folder: Path | None) -> None:
    """Read and tend the memory in your browser.

    The first line of output is the address to open. It holds a token, and works on this machine
    only. This needs the ui extra.

    \b
    Examples:
      budmem ui
      budmem ui --export site
    """
    if folder and port is not None:
        raise click.UsageError("--export starts no server, so it goes without --port.")
    if not all(map(find_spec, UI_MODULES)):
        raise BudmemError(
            f"`budmem ui` needs the ui extra. Run `{install_command(*EXTRAS['ui'])}`."
        )
    if folder:
        from budmem.web.site import write_site

        written = write_site(corpus, folder.expanduser())
        output.say((folder.expanduser() / "index.html").resolve().as_uri())
        output.notice(f"Exported {output.count(written, 'entry')} to {folder}.")
        return
    from budmem.web.server import serve

    def announce(address: str) -> None:
        output.say(address)
        sys.stdout.flush()
        output.notice(f"This is the page for {corpus.store.root}. Ctrl+C stops it.")

    serve(corpus.store.root, port, announce, open_browser=not no_open)
