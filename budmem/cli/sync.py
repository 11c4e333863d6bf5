"""budmem sync"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import import_report, output
from budmem.cli.options import dry_run_option, json_option, only_one, pass_corpus
from budmem.recall.corpus import Corpus
from budmem.store import Store, hashlist
from budmem.store.git import team_logs

if TYPE_CHECKING:
    from budmem.bridges.exchange import Exchange, SyncReport

_MOST_NAMED = 5
_RESTORE_HELP = (
    "Bring back entries that were deleted here by hand, and send again those that are gone there."
)


@click.group("sync")
def command() -> None:
    """Exchange entries with git notes or Mem0, both ways.

    The markdown stays the truth, a second run changes nothing, and a forgotten entry does not come
    back. Entries in files that git ignores are not sent.

    \b
    Examples:
      budmem sync notes --remote
      budmem sync mem0 --config mem0.yaml
    """


@command.command()
@click.option(
    "--remote",
    is_flag=False,
    flag_value="origin",
    metavar="[NAME]",
    help="Also fetch from this remote, origin by default, and push to it. No pre-push hook runs.",
)
@click.option(
    "--direction",
    type=click.Choice(["both", "in", "out"]),
    default="both",
    help="Only take in, or only send out.",
)
@import_report.decision_options
@click.option("--restore", is_flag=True, help=_RESTORE_HELP)
@dry_run_option
@json_option
@pass_corpus
def notes(
    corpus: Corpus, remote: str | None, direction: str, as_json: bool, **options: Any
) -> None:
    """Sync with refs/notes/mem/, as git-notes-memory keeps it.

    \b
    Example:
      budmem sync notes --remote
    """
    from budmem.bridges.notes_sync import NotesExchange

    exchange = NotesExchange(corpus, **options)
    exchange.run(remote, direction)
    closing = f"Pushed {', '.join(exchange.pushed)} to {remote}." if exchange.pushed else ""
    _present(exchange, "git notes", {"pushed": exchange.pushed}, closing)


@command.command()
@click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Run Mem0 here, with the settings in this JSON or YAML file.",
)
@click.option("--host", metavar="URL", help="Reach hosted Mem0's API at this address.")
@click.option(
    "--include-private", is_flag=True, help="Also send the entries in files that git ignores."
)
@import_report.decision_options
@click.option("--restore", is_flag=True, help=_RESTORE_HELP)
@dry_run_option
@json_option
@pass_corpus
def mem0(
    corpus: Corpus, config_file: Path | None, host: str | None, as_json: bool, **options: Any
) -> None:
    """Sync with Mem0: hosted, with MEM0_API_KEY, or your own.

    A missing key, a time-out, a failed write or an invalid item is a warning, and the exit status
    stays 0.

    \b
    Examples:
      budmem sync mem0
      budmem sync mem0 --config mem0.yaml --dry-run
    """
    from budmem.bridges.mem0_items import project_ids
    from budmem.bridges.mem0_sync import Mem0Exchange

    only_one("--config --host")
    projects, exchange = project_ids(corpus.store, Path.cwd()), Mem0Exchange(corpus, **options)
    upgraded = exchange.run(projects, config_file, host).changes["upgraded"]
    verb = "Would bring" if exchange.dry_run else "Brought"
    closing = (
        f"{verb} {output.count(len(upgraded), 'item')} to schema_version 2." if upgraded else ""
    )
    more = {"project_id": projects[0], "upgraded": upgraded}
    _present(exchange, f"Mem0 project {projects[0]}", more, closing)


def _present(exchange: "Exchange[Any]", peer: str, more: dict[str, Any], closing: str) -> None:
    """Print a sync's report. `more` has further keys for the JSON, and `closing` a last line."""
    report, dry_run = exchange.report, exchange.dry_run
    changes = {change: report.changes[change] for change in ("sent", "updated", "removed")}
    if output.wants_json():
        output.say_json(
            {
                "written": not dry_run,
                **import_report.as_json([*report.incoming, *report.differing]),
                **changes,
                "withheld": [*report.withheld, *report.forgotten, *report.unlisted],
                "private": report.private,
                "absent": report.absent,
                "warnings": report.warnings,
                **more,
            }
        )
    elif report.reached:
        import_report.report(report.incoming, dry_run=dry_run)
        sent = output.count(len(changes["sent"]), "entry")
        others = {
            "updated": len(changes["updated"]),
            "removed, as forgotten": len(changes["removed"]),
            "held back by a match there": len(report.withheld),
            "left out as private": len(report.private),
        }
        import_report.say_counts(f"{'Would send' if dry_run else 'Sent'} {sent} to {peer}", others)
        _advise(exchange.corpus.store, report)
        if closing:
            output.say(closing)
    import_report.exit_if_open(report.incoming)


def _advise(store: Store, report: "SyncReport") -> None:
    """Name the entries that the sync left alone, with the reason and what to do."""
    pull = " A teammate's edit comes with `git pull`, or with the merge of its branch."
    for ids, reason, advice in (
        (
            [result.row.id for result in report.differing],
            "Changed there and not here, so both stay as they are",
            pull if store.repo else "",
        ),
        (
            report.exposed,
            "Private here, but synced before, so the copies there stay as they are",
            " `budmem forget ID` removes an entry, and the next sync removes its copy.",
        ),
        (
            report.forgotten,
            "Forgotten but still in the markdown, so not sent",
            " Run `budmem forget ID` here too, or take the id out of"
            f" {hashlist.FORGOTTEN} to keep the entry.",
        ),
        (
            report.unlisted,
            "Synced before but gone there, so not sent again",
            " If a teammate forgot one, that comes with `git pull`. If not, --restore sends it.",
        ),
        (
            report.absent,
            "Synced before but not in the markdown now, so left out",
            " One that is on another branch needs nothing."
            " Use --restore only if they were deleted by mistake.",
        ),
    ):
        if ids:
            output.say(f"{reason}: {output.first_few(ids, _MOST_NAMED)}.{advice}")
    added = (result.row.record for result in report.incoming if result.status == "added")
    logs = {str(record.get("log_path") or record.get("path")) for record in added}
    if logs and logs.intersection(team_logs.untracked_logs(store)):
        output.say(
            "A teammate's log is now untracked here, which can stop `git pull`. "
            "`budmem status` has the remedy."
        )
