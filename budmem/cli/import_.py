"""budmem import"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from budmem.cli import import_report, output
from budmem.cli.options import UNDECIDED, dry_run_option, global_option, json_option, store_root
from budmem.recall.corpus import opened

if TYPE_CHECKING:
    from budmem.bridges.importing import Decide


@click.command("import")
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True))
@import_report.decision_options
@dry_run_option
@json_option
@global_option
def command(path: Path, decide: "Decide", dry_run: bool, as_json: bool, personal: bool) -> None:
    """Add the entries of an export, a markdown file or a folder.

    PATH may be a CLAUDE.md, Claude Code's own memory folder, another store, or - for an export on standard input. A
    second run adds nothing. A bad row is named and skipped, and the exit status is then 1.

    \b
    Examples:
      budmem import memory.jsonl --dry-run
      budmem import ../other-project
    """
    from budmem.bridges import importing
    from budmem.bridges.files import sources

    is_named = click.get_current_context().obj.store is not None
    with opened(store_root(create=is_named, personal=personal)) as corpus:
        piped = str(path) == "-"
        data = sys.stdin.buffer.read() if piped else b""
        rows = sources.read_export(data, "stdin") if piped else sources.read_path(path.expanduser())
        outcomes = importing.take_in(corpus, rows, decide, dry_run=dry_run)
    if not rows:
        output.notice(f"Warning: {'The input' if piped else path} holds no entries.")
    refused = [outcome for outcome in outcomes if outcome.status == "invalid"]
    for outcome in refused:
        output.notice(f"Error: {outcome.row.place} is skipped. {outcome.error}")
    if as_json:
        output.say_json({"written": not dry_run, **import_report.as_json(outcomes)})
    else:
        import_report.report(outcomes, dry_run=dry_run)
    import_report.exit_if_open(outcomes, 1 if refused else UNDECIDED)
    if refused:
        raise click.exceptions.Exit(1)
