"""budmem import and budmem export"""

import os
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

import click

from budmem.cli import asking, import_report, output, share_rules
from budmem.cli.options import (
    dry_run_option,
    global_option,
    json_option,
    named_store,
    pass_whole_corpus,
    store_root,
)
from budmem.errors import BudmemError
from budmem.recall.corpus import Corpus, opened

if TYPE_CHECKING:
    from budmem.bridges.importing import Decide, Imported


@click.command("import")
@click.argument(
    "paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path, allow_dash=True)
)
@click.option(
    "--rules",
    is_flag=True,
    help="Share this repository's rule files, and any PATH, where they stand.",
)
@click.option(
    "--include-private",
    is_flag=True,
    help="Also import what git ignores into files that it commits.",
)
@import_report.decision_options
@dry_run_option
@json_option
@global_option
def import_(
    paths: tuple[Path, ...],
    rules: bool,
    include_private: bool,
    decide: "Decide",
    dry_run: bool,
    as_json: bool,
    personal: bool,
) -> None:
    """Share the rule files, or add the entries of an export, a markdown file or a folder.

    --rules copies nothing. It records that the hooks may give the rule files to agents that do not
    load them. It also offers the markdown files that they link to: give those as PATH. Rules take
    the place of their older copies.

    Without --rules, PATH is copied. It may be a CLAUDE.md that you mean to delete, Claude Code's
    own memory folder, another store, or - for an export on standard input. A second run adds
    nothing. A bad row is named and skipped, and the exit status is then 1. A rule file keeps the
    paths that it is for, and the files that it imports come along.

    A file that git ignores is private. Its text goes into a file that git commits only if you name
    it as PATH.

    \b
    Examples:
      budmem import --rules
      budmem import --rules docs/conventions.md
      budmem import memory.jsonl --dry-run
      budmem import ../other-project
    """
    if not rules and len(paths) != 1:
        raise click.UsageError("Give one PATH, or else --rules.")
    is_named = named_store() is not None
    with opened(store_root(create=is_named, personal=personal), screens=True) as corpus:
        if rules:
            share_rules.run(
                corpus, paths, include_private=include_private, dry_run=dry_run, as_json=as_json
            )
            return
        results = _copy_in(corpus, paths[0].expanduser(), decide, include_private, dry_run)
    refused = [result for result in results if result.error]
    for result in refused:
        output.notice(f"Error: {result.row.place} is skipped. {result.error}")
    if as_json:
        output.say_json({"written": not dry_run, **import_report.as_json(results)})
    import_report.report(results, dry_run=dry_run)
    import_report.exit_if_open(results, 1 if refused else asking.UNDECIDED)
    if refused:
        raise click.exceptions.Exit(1)


def _copy_in(
    corpus: Corpus, path: Path, decide: "Decide", include_private: bool, dry_run: bool
) -> "list[Imported]":
    from budmem.bridges import importing, sources
    from budmem.operations import sharing

    if str(path) == "-":
        rows = sources.read_export(sys.stdin.buffer.read(), "stdin")
        if_empty = "The input holds no entries."
    else:
        rows = sources.read_path(corpus.store, path, include_private=include_private)
        if_empty = f"{path} holds no entries to import."
    take = importing.take_in if include_private else importing.take_in_privately
    results = take(corpus, rows, decide, dry_run=dry_run)
    if path.is_file():
        importing.tell_if_shared(corpus.store, path, results)
    if not dry_run:
        added = [each.entry for each in results if each.entry and each.status == "added"]
        sharing.adopt(corpus, added)
    if path.resolve() == corpus.store.root:
        output.notice(
            "That folder is this store. `budmem import --rules` shares the repository's rule files."
        )
    if not rows:
        output.notice(f"Warning: {if_empty}")
    return results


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
def export(corpus: Corpus, file: Path | None, include_private: bool, as_json: bool) -> None:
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
