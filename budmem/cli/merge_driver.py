"""budmem merge-driver"""

from pathlib import Path

import click

from budmem.cli.options import UNDECIDED
from budmem.markdown.merge.threeway import MARKER_SIZE
from budmem.store.git.merge_driver import merge_files

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("merge-driver", hidden=True)
@click.argument("base", type=_FILE)
@click.argument("ours", type=_FILE)
@click.argument("theirs", type=_FILE)
@click.argument("marker_size", type=click.IntRange(1, 10_000), default=MARKER_SIZE)
@click.argument("path", required=False)
def command(base: Path, ours: Path, theirs: Path, marker_size: int, path: str | None) -> None:
    """Merge a memory file by entry, into OURS.
    Git runs this; the exit status is 3 if conflicts remain.

    \b
    Example:
      budmem merge-driver base.md ours.md theirs.md 7 MEMORY.md
    """
    if merge_files(base, ours, theirs, path=path or ours.name, marker_size=marker_size):
        raise click.exceptions.Exit(UNDECIDED)
