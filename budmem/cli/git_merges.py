"""The commands that merge memory files by entry: `resolve`, and git's `merge-driver`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from budmem.cli.asking import UNDECIDED, undecided
from budmem.cli.options import json_option, pass_corpus
from budmem.cli.output import count, say, say_json
from budmem.markdown.merge_basics import MARKER_SIZE
from budmem.store.git.merge_driver import merge_files

if TYPE_CHECKING:
    from budmem.recall.corpus import Corpus

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command
@json_option
@pass_corpus
def resolve(corpus: "Corpus", as_json: bool) -> None:
    """Merge by entry the memory files that git left in conflict.

    What merges cleanly is staged. Two different edits of one entry are left between markers for
    you to settle, and the exit status is 3. A published rule file in conflict is published again.

    \b
    Example:
      budmem resolve && git merge --continue
    """
    from budmem.bridges import published_conflicts
    from budmem.store.git.resolve import repair

    repairs = repair(corpus.store)
    is_settled = not any(each.message for each in repairs)
    repairs += published_conflicts.repair(corpus, is_memory_settled=is_settled)
    unresolved = [each for each in repairs if each.message]
    if as_json:
        resolved = [each.path for each in repairs if not each.message]
        left = [{"path": one.path, "line": one.line, "message": one.message} for one in unresolved]
        say_json({"resolved": resolved, "unresolved": left})
    for each in repairs:
        say(f"{each.path}:{each.line}: {each.message}" if each.message else f"Resolved {each.path}")
    if not repairs:
        say("No memory file is in conflict.")
    if unresolved:
        undecided(f"{count(len(unresolved), 'file')} left for you to settle.")


@click.command(hidden=True)
@click.argument("base", type=_FILE)
@click.argument("ours", type=_FILE)
@click.argument("theirs", type=_FILE)
@click.argument("marker_size", type=click.IntRange(1, 10_000), default=MARKER_SIZE)
@click.argument("path", required=False)
def merge_driver(base: Path, ours: Path, theirs: Path, marker_size: int, path: str | None) -> None:
    """Merge a memory file by entry, into OURS.

    Git runs this. The exit status is 3 if conflicts remain.

    \b
    Example:
      budmem merge-driver base.md ours.md theirs.md 7 MEMORY.md
    """
    if merge_files(base, ours, theirs, path=path or ours.name, marker_size=marker_size):
        raise click.exceptions.Exit(UNDECIDED)
