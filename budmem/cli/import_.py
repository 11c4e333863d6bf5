"""budmem import"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from budmem.cli import import_report, output
from budmem.cli.options import UNDECIDED, dry_run_option, global_option, json_option, store_root
from budmem.recall.corpus import opened

if TYPE_CHECKING:
    from budmem.bridges.importing import Decide, Drift

_MOST_NAMED = 20


@click.command("import")
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True), required=False)
@click.option("--rules", is_flag=True, help="Import all the rule files of this repository, in place of PATH.")
@click.option("--include-private", is_flag=True, help="Also import what git ignores into files that it commits.")
@import_report.decision_options
@dry_run_option
@json_option
@global_option
def command(
    path: Path | None,
    rules: bool,
    include_private: bool,
    decide: "Decide",
    dry_run: bool,
    as_json: bool,
    personal: bool,
) -> None:
    """Add the entries of an export, a markdown file or a folder.

    PATH may be a CLAUDE.md, Claude Code's own memory folder, another store, or - for an export on standard input. A
    second run adds nothing. A bad row is named and skipped, and the exit status is then 1.

    A rule file keeps the paths that it is for, as links, and the files that it imports with @ come along.

    A file that git ignores is private. Its text goes into a file that git commits only if you name it as PATH.

    \b
    Examples:
      budmem import --rules
      budmem import memory.jsonl --dry-run
      budmem import ../other-project
    """
    from budmem.bridges import importing, private_rows
    from budmem.bridges.files import sources

    if rules == (path is not None):
        raise click.UsageError("Give a PATH, or else --rules.")
    is_named = click.get_current_context().obj.store is not None
    with opened(store_root(create=is_named, personal=personal), screens=True) as corpus:
        if path is None:
            rows = sources.read_rules(corpus.store, include_private=include_private)
            lack = "No rule file of this repository holds a rule to import."
        elif str(path) == "-":
            rows, lack = sources.read_export(sys.stdin.buffer.read(), "stdin"), "The input holds no entries."
        else:
            rows = sources.read_path(corpus.store, path.expanduser(), include_private=include_private)
            lack = f"{path} holds no entries to import."
        outcomes = private_rows.take_in_privately(
            corpus, rows, decide, include_private=include_private, dry_run=dry_run
        )
        if path and path.expanduser().is_file():
            private_rows.tell_if_shared(corpus.store, path.expanduser(), outcomes)
        rescope = click.get_current_context().params["supersede"]
        _tell_of_drift(importing.follow_sources(corpus, outcomes, rescope=rescope, dry_run=dry_run))
        if path and path.resolve() == corpus.store.root:
            output.notice("That folder is this store. `budmem import --rules` imports the repository's rule files.")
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


def _tell_of_drift(drift: "Drift") -> None:
    if drift.rescoped:
        output.notice(f"Gave their paths to {output.count(len(drift.rescoped), 'entry')} from an earlier import.")
    for entries, sentence in (
        (drift.otherwise_scoped, "These copies have other links than their rules. --supersede gives them the rules':"),
        (drift.dropped, "These copies are no longer in their rule files. `budmem forget ID` removes one:"),
    ):
        lines = [f"  {entry.id}  {entry.label}" for entry in entries[:_MOST_NAMED]]
        lines += [f"  and {len(entries) - _MOST_NAMED:,} more"] * (len(entries) > _MOST_NAMED)
        if lines:
            output.notice("\n".join([sentence, *lines]))
