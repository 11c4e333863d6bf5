"""The commands that tidy the logs and the index: `clean`, `index` and `watch`."""

from contextlib import suppress
from datetime import datetime
from posixpath import commonpath, dirname
from typing import Any

import click

from budmem.cli import asking, output
from budmem.cli.options import dry_run_option, flag, json_option, pass_corpus, yes_option
from budmem.cli.output import count, say, say_json
from budmem.operations import clean_and_forget
from budmem.operations.index import complete
from budmem.operations.promote import worth_promoting
from budmem.recall.corpus import Corpus

_SUGGESTIONS = 5


@click.command
@click.option(
    "--days",
    type=int,
    help="Archive the logs that are more than this many days old."
    "  [default: the setting archive_days, or 30]",
)
@flag(
    "--prune",
    help="Delete the log entries that have been retired for seven days, if git can restore them.",
)
@yes_option(help="Prune without asking.")
@dry_run_option
@json_option
@pass_corpus
def clean_command(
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
    report: dict[str, Any] = {"archived": [], "not_archived": [], "promote": []}
    # Compute the cutoff first, so that an invalid --days fails before anything is deleted.
    before = clean_and_forget.cutoff(corpus.store, days)
    if prune:
        _prune(corpus, report, yes, dry_run)
    if days is not None or not prune:
        report |= _archive(corpus, before, dry_run)
    if as_json:
        say_json(report)


def _archive(corpus: Corpus, before: str, dry_run: bool) -> dict[str, Any]:
    planned, entries = clean_and_forget.archive_logs(corpus, before, dry_run=dry_run)
    worthy = worth_promoting(corpus, entries)[:_SUGGESTIONS]
    if worthy:
        say("Worth promoting (`budmem promote ID` works in the archive too):")
    for entry, reason in worthy:
        say("  ", output.line(entry), f"  ({reason})")
    moves = planned.moves
    staying = [move.source for move in (*planned.would_be_committed, *planned.would_be_ignored)]
    if moves:
        span = " to ".join(dict.fromkeys((moves[0].date, moves[-1].date)))
        folder = commonpath([dirname(move.target) for move in moves])
        say("Would archive" if dry_run else "Archived", f" {count(len(moves), 'file')} from {span}")
        say(f"  to {folder}/, where search still finds the entries.")
    else:
        say("No log was archived." if staying else "No log is old enough to archive.")
    return {
        "archived": [{"date": move.date, "from": move.source, "to": move.target} for move in moves],
        "not_archived": staying,
        "promote": [entry for entry, _ in worthy],
    }


def _prune(corpus: Corpus, report: dict[str, Any], yes: bool, dry_run: bool) -> None:
    """List the long-retired log entries, ask, and delete those that git can restore.

    The outcome is added to `report`, which --json prints.
    """
    due = clean_and_forget.due(corpus)
    report |= {"pruned": [], "prunable": due.restorable, "uncommitted": due.uncommitted}
    in_git = corpus.store.repo
    remedy = "Commit them first" if in_git else "This store is not in git, so use `budmem forget`"
    lists = {
        f"Retired for {clean_and_forget.GRACE_DAYS} days or more:": due.restorable,
        f"Kept, since git could not restore them. {remedy}:": due.uncommitted,
        "Kept, as the head of a table in which other rows stay:": due.heads,
    }
    for heading, entries in lists.items():
        if entries:
            say(heading)
        for entry in entries:
            say("  ", output.place(entry), "  ", entry.label)
    pruned = due.restorable
    if pruned and not (yes or dry_run or _agreed(report)):
        pruned = []
    if pruned and not dry_run:
        pruned = clean_and_forget.prune(corpus, [entry.id for entry in pruned])
    report["pruned"], total = pruned, count(len(pruned), "entry")
    if pruned:
        say(f"Would delete {total}." if dry_run else f"Deleted {total}, which git can restore.")
    elif any(lists.values()):
        say("Nothing was deleted.")
    else:
        say(f"No log entry has been retired for {clean_and_forget.GRACE_DAYS} days.")


def _agreed(report: dict[str, Any]) -> bool:
    if output.wants_json():
        say_json(report)
    if not asking.can_ask():
        asking.undecided("Nothing was deleted. Run it again with --yes.")
    question = f"Delete {count(len(report['prunable']), 'entry')}?"
    return asking.confirm(question, yes="delete, and leave the words to git", no="delete nothing")


@click.command
@flag("--rebuild", help="Throw the index away first. Cached vectors are kept.")
@json_option
@pass_corpus
def index(corpus: Corpus, rebuild: bool, as_json: bool) -> None:
    """Fetch the model if need be, and have it read every entry.

    Search finds an entry by meaning only once the model has read it. Other commands do a little of
    that each time, so run this after a large import or pull. It can be interrupted, and goes on
    from there next time.

    \b
    Example:
      budmem index
    """
    with output.progress(lambda total: f"Embedding {count(total, 'entry')}") as advance:
        indexed = complete(corpus, rebuild=rebuild, progress=advance)
    if as_json:
        say_json(indexed)
    say(f"Indexed {count(indexed.entries, 'entry')}", "" if indexed.model else " by keywords only")


@click.command
@json_option
@pass_corpus
def watch_command(corpus: Corpus, as_json: bool) -> None:
    """Reindex and check on each save, until Ctrl+C. No other command needs it.

    A finding is printed when it first appears. With --json, each round is one line with all of
    them.

    \b
    Example:
      budmem watch
    """
    from budmem.operations.watch import Round, watch

    shown: set[str] = set()

    def show(done: Round) -> None:
        nonlocal shown
        if as_json:
            say_json(vars(done) | {"changed": len(done.changed)})
        changed = f"{count(len(done.changed), 'file')} changed" if done.changed else "Watching"
        totals = f"{count(done.entries, 'entry')} indexed, {count(len(done.findings), 'finding')}"
        say(output.dim(f"{datetime.now():%H:%M:%S}"), f"  {changed}: {totals}")
        for finding in done.findings:
            if finding.id not in shown:
                say(output.finding_line(finding))
        shown = {finding.id for finding in done.findings}

    with suppress(KeyboardInterrupt):
        watch(corpus, show)
