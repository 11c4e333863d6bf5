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
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True), required=False)
@click.option("--rules", is_flag=True, help="Import all the rule files of this repository, in place of PATH.")
@import_report.decision_options
@dry_run_option
@json_option
@global_option
def command(path: Path | None, rules: bool, decide: "Decide", dry_run: bool, as_json: bool, personal: bool) -> None:
    """Add the entries of an export, a markdown file or a folder.

    PATH may be a CLAUDE.md, Claude Code's own memory folder, another store, or - for an export on standard input. A
    second run adds nothing. A bad row is named and skipped, and the exit status is then 1.

    A rule file keeps the paths that it is for, as links, and the files that it imports with @ come along.

    \b
    Examples:
      budmem import --rules
      budmem import memory.jsonl --dry-run
      budmem import ../other-project
    """
    from budmem.bridges import importing
    from budmem.bridges.files import sources

    if rules == (path is not None):
        raise click.UsageError("Give a PATH, or else --rules.")
    is_named = click.get_current_context().obj.store is not None
    with opened(store_root(create=is_named, personal=personal)) as corpus:
        if path is None:
            rows, lack = sources.read_rules(corpus.store), "No rule file of this repository holds a rule."
        elif str(path) == "-":
            rows, lack = sources.read_export(sys.stdin.buffer.read(), "stdin"), "The input holds no entries."
        else:
            rows, lack = sources.read_path(corpus.store, path.expanduser()), f"{path} holds no entries."
        outcomes = importing.take_in(corpus, rows, decide, dry_run=dry_run)
        if not dry_run and (restored := importing.restore_scopes(corpus, outcomes)):
            output.notice(f"Gave their paths to {output.count(restored, 'entry')} from an earlier import.")
    if not rows:
        output.notice(f"Warning: {lack}")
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
