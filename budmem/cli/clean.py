"""budmem clean"""

import click

from budmem.cli import output, terminal
from budmem.cli.options import dry_run_option, json_option, pass_corpus
from budmem.entry import Entry, to_json
from budmem.operations import clean
from budmem.operations.clean import archive_logs, archive_plan, entries_in
from budmem.operations.promote import worth_promoting
from budmem.recall.corpus import Corpus
from budmem.store.archive import Move, Plan

_SUGGESTIONS = 5


@click.command("clean")
@click.option("--days", type=int, help="Archive logs older than this.  [default: 30]")
@click.option(
    "--prune", is_flag=True, help="Delete the log entries that have been stale for seven days."
)
@click.option("--yes", "-y", is_flag=True, help="Prune without asking.")
@dry_run_option
@json_option
@pass_corpus
def command(
    corpus: Corpus, days: int | None, prune: bool, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Move old daily logs to memory/archive/, where they stay searchable.

    Only --prune deletes: it lists the entries that `budmem review` has retired, asks, and deletes
    those that git can restore. It archives too only if --days is given.

    \b
    Examples:
      budmem clean --days 90 --dry-run
      budmem clean --prune
    """
    report: dict[str, object] = {"archived": [], "not_archived": [], "promote": []}
    # Planning comes first, so that a bad --days is refused before anything is pruned.
    planned = archive_plan(corpus.store, days) if days is not None or not prune else None
    if prune:
        report |= _prune(corpus, report, yes, dry_run, as_json)
    if planned is not None:
        report |= _archive(corpus, planned, days, dry_run, as_json)
    if as_json:
        output.say_json(report)


def _archive(
    corpus: Corpus, planned: Plan, days: int | None, dry_run: bool, quiet: bool
) -> dict[str, object]:
    worthy = worth_promoting(corpus, entries_in(corpus, planned.moves))[:_SUGGESTIONS]
    if worthy and not quiet:
        output.say("Worth promoting (`budmem promote ID` works in the archive too):")
        for entry, reason in worthy:
            output.say("  ", output.line(entry), f"  ({reason})")
    moves = archive_logs(corpus, days=days, dry_run=dry_run)
    staying = [move.source for move in (*planned.would_be_committed, *planned.would_be_ignored)]
    if not quiet:
        output.say("No log was archived." if staying and not moves else _describe(moves, dry_run))
    archived = [{"date": move.date, "from": move.source, "to": move.target} for move in moves]
    return {
        "archived": archived,
        "not_archived": staying,
        "promote": [to_json(entry) for entry, _ in worthy],
    }


def _prune(
    corpus: Corpus, report: dict[str, object], yes: bool, dry_run: bool, as_json: bool
) -> dict[str, object]:
    due = clean.due(corpus)
    lists = {
        "prunable": list(map(to_json, due.restorable)),
        "uncommitted": list(map(to_json, due.uncommitted)),
    }
    if not as_json:
        _list(f"Stale for {clean.GRACE_DAYS} days or more:", due.restorable)
        why = (
            "Commit them first"
            if corpus.store.repo
            else "This store is not in git, so use `budmem forget`"
        )
        _list(f"Kept, since git could not restore them. {why}:", due.uncommitted)
        _list("Kept, as the head of a table in which other rows stay:", due.heads)
    asks = bool(due.restorable) and not (yes or dry_run)
    if asks and not terminal.can_ask():
        if as_json:
            output.say_json({**report, "pruned": [], **lists})
        terminal.undecided("Nothing was deleted. Run it again with --yes.")
    agreed = not asks or click.confirm(f"Delete {output.count(len(due.restorable), 'entry')}?")
    pruned = due.restorable if agreed else []
    if pruned and not dry_run:
        pruned = clean.prune(corpus, [entry.id for entry in pruned])
    if not as_json:
        any_due = bool(due.restorable or due.uncommitted or due.heads)
        output.say(_describe_pruning(pruned, any_due, dry_run))
    return {"pruned": list(map(to_json, pruned)), **lists}


def _list(heading: str, entries: list[Entry]) -> None:
    if entries:
        output.say(heading)
    for entry in entries:
        output.say("  ", output.place(entry), f"  {entry.label}")


def _describe_pruning(pruned: list[Entry], any_due: bool, dry_run: bool) -> str:
    if not pruned and any_due:
        return "Nothing was deleted."
    if not pruned:
        return f"No log entry has been stale for {clean.GRACE_DAYS} days."
    entries = output.count(len(pruned), "entry")
    return f"Would delete {entries}." if dry_run else f"Deleted {entries}, which git can restore."


def _describe(moves: list[Move], dry_run: bool) -> str:
    if not moves:
        return "No log is old enough to archive."
    days = " to ".join(dict.fromkeys((moves[0].date, moves[-1].date)))
    verb = "Would archive" if dry_run else "Archived"
    return f"{verb} {output.count(len(moves), 'file')} from {days}"
