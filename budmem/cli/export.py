"""budmem export"""

import os
from contextlib import redirect_stdout
from io import StringIO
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
    help="Write to this file, and not to standard output.",
)
@click.option(
    "--include-private", is_flag=True, help="Also export the files that git ignores, for a backup."
)
@json_option
@pass_whole_corpus
def command(corpus: Corpus, file: Path | None, include_private: bool, as_json: bool) -> None:
    """Write every entry as JSON Lines, which `import` reads back.

    Superseded and archived entries are included; rule files and your personal store are not.
    Files that git ignores are private, and are left out too.

    \b
    Examples:
      budmem export > memory.jsonl
      budmem export --include-private --output ~/backup.jsonl
      budmem export --global --output personal.jsonl
    """
    from budmem.bridges import records
    from budmem.operations.public import private_ids

    if file and ".md" in (file.suffix.lower(), Path(os.path.realpath(file)).suffix.lower()):
        raise click.UsageError(
            "An export is JSON Lines, not markdown. Name a file such as memory.jsonl."
        )
    exported = records.backup(corpus) if include_private else records.export(corpus)
    left_out = set() if include_private else private_ids(corpus)
    advice = "--include-private makes a backup."
    if left_out and not exported:
        # An empty export would take the place of the last backup, and look like a success.
        raise BudmemError(f"Git ignores every entry, so nothing was exported. {advice}")
    if left_out:
        output.notice(f"This lacks {output.count(len(left_out), 'private entry')}. {advice}")
    with redirect_stdout(StringIO()) as lines:
        for record in exported:
            output.say_json(record)
    if not file or str(file) == "-":
        click.echo(lines.getvalue(), nl=False)
        return
    is_private = any("private" in record for record in exported)
    records.write_export(corpus.store, file, lines.getvalue().encode(), is_private=is_private)
    if as_json:
        output.say_json({"path": str(file), "exported": len(exported), "private": sorted(left_out)})
    else:
        output.say(f"Exported {output.count(len(exported), 'entry')} to {file}.")
