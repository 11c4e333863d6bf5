"""The commands that move entries in and out: `import`, `import --rules` and `export`."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import asking, import_report, output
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
from budmem.secrets.filter import SecretFilter
from budmem.store import hashlist

if TYPE_CHECKING:
    from budmem.bridges.importing import Decide, Imported
    from budmem.operations.share_rule_files import Offer, Shared

_MOST_NAMED = 10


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
            _share_rule_files(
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
    from budmem.bridges import import_sources, importing
    from budmem.operations import share_rule_files

    if str(path) == "-":
        rows = import_sources.read_export(sys.stdin.buffer.read(), "stdin")
        if_empty = "The input holds no entries."
    else:
        rows = import_sources.read_path(corpus.store, path, include_private=include_private)
        if_empty = f"{path} holds no entries to import."
    take = importing.take_in if include_private else importing.take_in_privately
    results = take(corpus, rows, decide, dry_run=dry_run)
    if path.is_file():
        importing.tell_if_shared(corpus.store, path, results)
    if not dry_run:
        added = [each.entry for each in results if each.entry and each.status == "added"]
        share_rule_files.adopt(corpus, added)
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
    from budmem.bridges import export_format
    from budmem.operations.public_view import private_ids

    if file and ".md" in (file.suffix.lower(), Path(os.path.realpath(file)).suffix.lower()):
        raise click.UsageError(
            "An export is JSON Lines, not markdown. Name a file such as memory.jsonl."
        )
    exported = export_format.backup(corpus) if include_private else export_format.export(corpus)
    left_out = set() if include_private else private_ids(corpus)
    advice = "--include-private makes a backup."
    if left_out and not exported:
        # Fail instead of writing an empty export, which would overwrite the last backup and look
        # like a success.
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
    export_format.write_export(corpus.store, file, lines.getvalue().encode(), is_private=is_private)
    if as_json:
        output.say_json({"path": str(file), "exported": len(exported), "private": sorted(left_out)})
    else:
        output.say(f"Exported {output.count(len(exported), 'entry')} to {file}.")


def _share_rule_files(
    corpus: Corpus, paths: Sequence[Path], *, include_private: bool, dry_run: bool, as_json: bool
) -> None:
    from budmem.operations.share_rule_files import share

    shared = share(
        corpus,
        [path.expanduser() for path in paths],
        include_private=include_private,
        dry_run=dry_run,
    )
    secrets = SecretFilter(corpus.store)
    shared = shared._replace(
        copies=[fate._replace(copy=secrets.hide_in(fate.copy)) for fate in shared.copies]
    )
    if as_json:
        output.say_json({"written": not dry_run, **import_report.as_json([]), **_as_json(shared)})
        return
    _report_files(shared, dry_run=dry_run)
    _report_copies(shared, dry_run=dry_run)
    if shared.linked and asking.can_ask() and not (dry_run or paths):
        if chosen := _ask_for_linked(shared):
            more = share(corpus, [corpus.store.base / path for path in chosen], dry_run=False)
            output.say(f"Shared {', '.join(more.new)}.")
    elif shared.linked:
        _offer_linked(corpus, shared)


def _as_json(shared: "Shared") -> dict[str, Any]:
    return {
        "shared": [{"path": path, "rules": rules} for path, rules in shared.files.items()],
        "linked": [offer._asdict() for offer in shared.linked],
        "copies": [
            {"id": copy.id, "action": action, "reason": reason}
            for copy, action, reason in shared.copies
        ],
    }


def _report_files(shared: "Shared", *, dry_run: bool) -> None:
    if not shared.files:
        output.notice("Warning: This repository has no rule file, such as AGENTS.md or CLAUDE.md.")
        return
    amount = (
        f"{output.count(len(shared.files), 'rule file')} with "
        f"{output.count(sum(shared.files.values()), 'rule')}"
    )
    if not shared.new:
        output.say(f"Already shared: {amount}.")
        return
    output.say(f"{'Would share' if dry_run else 'Shared'} {amount}. Nothing is copied.")
    _list([f"{path}: {output.count(rules, 'rule')}" for path, rules in shared.files.items()])
    if not dry_run:
        output.say(
            f"Commit {hashlist.SHARED_RULES}. "
            "An agent that does not load one of these files gets it from the hooks."
        )


def _report_copies(shared: "Shared", *, dry_run: bool) -> None:
    if removed := sum(fate.action == "removed" for fate in shared.copies):
        output.say(
            f"{'Would remove' if dry_run else 'Removed'} {output.count(removed, 'copy')} that "
            "nobody had changed."
        )
    if shared.annotated:
        verb = "would get" if dry_run else "got"
        output.say(
            f"{output.count(shared.annotated, 'rule')} {verb} the cues, "
            "guards and confirmations of a copy."
        )
    headings = {
        "retired": "These copies are retired. `budmem restore ID` brings one back:",
        "kept": "These copies stay. `budmem forget ID` removes one:",
    }
    for action, heading in headings.items():
        fates = [fate for fate in shared.copies if fate.action == action]
        if fates:
            output.say(heading.replace(" are ", " would be ") if dry_run else heading)
            _list([f"{copy.id}  {copy.label} ({reason})" for copy, _, reason in fates])


def _offer_linked(corpus: Corpus, shared: "Shared") -> None:
    output.say("The rule files link to these, which no agent loads:")
    _list([f"{offer.path}: {_share_of_rules(offer)}" for offer in shared.linked])
    example = os.path.relpath(corpus.store.base / shared.linked[0].path)
    output.say(
        f"To share those that hold rules, name them: budmem import --rules {shlex.quote(example)}"
    )


def _ask_for_linked(shared: "Shared") -> list[str]:
    def ask(offer: "Offer") -> str:
        question = f"Share {offer.path} ({_share_of_rules(offer)})?"
        is_wanted = asking.confirm(question, yes="give its rules to agents", no="leave it out")
        return offer.path if is_wanted else ""

    output.say("The rule files link to other markdown files, which no agent loads.")
    return list(filter(None, asking.walk(shared.linked, ask)))


def _share_of_rules(offer: "Offer") -> str:
    return f"{offer.rules:,} of {output.count(offer.texts, 'item')} read as rules"


def _list(lines: Sequence[str]) -> None:
    output.say_some(lines, _MOST_NAMED, "more, which --json lists")
