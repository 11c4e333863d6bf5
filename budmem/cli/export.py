"""budmem export"""

import os
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path

import click

from budmem.cli import output
from budmem.cli.options import json_option, pass_whole_corpus
from budmem.errors import BudmemError
from budmem.recall.corpus import Corpus


@click.command("export")
@click.option(
    "--output",
    "-o",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write to this file.",
)
@click.option(
    "--include-private", is_flag=True, help="Also export the files that git ignores, for a backup."
)
@json_option
@pass_whole_corpus
def command(corpus: Corpus, file: Path | None, include_private: bool, as_json: bool) -> None:
    """Write every entry as JSON Lines, which `import` reads back.

    Superseded and archived entries are included; instruction files and your personal store are not.
    Files that git ignores are private, and are left out too.

    \b
    Examples:
      budmem export > memory.jsonl
      budmem export --include-private --output ~/backup.jsonl
      budmem export --global --output personal.jsonl
    """
    from budmem.bridges import records
    from budmem.operations.public import private_ids
    from budmem.store.outputs import refuse_if_reserved

    if str(file) == "-":
        file = None
    if file:
        _refuse_markdown(file)
        refuse_if_reserved(corpus.store, file)
        records.refuse_to_replace(file)
    exported = records.backup(corpus) if include_private else records.export(corpus)
    left_out = set() if include_private else private_ids(corpus)
    if include_private and file and any("private" in record for record in exported):
        records.refuse_if_committed(corpus.store, file)
    if left_out and not exported:
        # An empty export would take the place of the last backup, and look like a success.
        raise BudmemError(
            "Git ignores every entry, so nothing was exported. --include-private makes a backup."
        )
    if left_out:
        output.notice(
            f"This lacks {output.count(len(left_out), 'private entry')}. "
            "--include-private makes a backup."
        )
    if file is None:
        _print_records(exported)
        return
    with records.opened(file) as stream, redirect_stdout(stream):
        _print_records(exported)
    if as_json:
        output.say_json({"path": str(file), "exported": len(exported), "private": sorted(left_out)})
    else:
        output.say(f"Exported {output.count(len(exported), 'entry')} to {file}.")


def _refuse_markdown(file: Path) -> None:
    if ".md" in (file.suffix.lower(), Path(os.path.realpath(file)).suffix.lower()):
        raise click.UsageError(
            "An export is JSON Lines, not markdown. Name a file such as memory.jsonl."
        )


def _print_records(records: Iterable[object]) -> None:
    for record in records:
        output.say_json(record)
