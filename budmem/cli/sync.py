"""budmem sync"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import import_report, output
from budmem.cli.options import dry_run_option, json_option, pass_corpus
from budmem.recall.corpus import Corpus
from budmem.store import Store, hashlist
from budmem.store.git import team_logs

if TYPE_CHECKING:
    from budmem.bridges.exchange import Report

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
    help="Also fetch and push; from origin by default.",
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
def notes(corpus: Corpus, as_json: bool, **options: Any) -> None:
    """Sync with refs/notes/mem/, as git-notes-memory keeps it.

    \b
    Example:
      budmem sync notes --remote
    """
    from budmem.bridges import notes_sync

    report, pushed = notes_sync.sync(corpus, **options)
    _present(corpus.store, report, "git notes", {"pushed": pushed}, as_json, options["dry_run"])
    if pushed and not as_json:
        output.say(f"Pushed {', '.join(pushed)} to {options['remote']}.")
    import_report.exit_if_open(report.incoming)


@command.command()
@click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Run Mem0 here, with the settings in this JSON or YAML file.",
)
@click.option("--host", metavar="URL", help="Reach hosted Mem0 at this address.")
@click.option(
    "--include-private", is_flag=True, help="Also send the entries in files that git ignores."
)
@import_report.decision_options
@click.option("--restore", is_flag=True, help=_RESTORE_HELP)
@dry_run_option
@json_option
@pass_corpus
def mem0(corpus: Corpus, as_json: bool, **options: Any) -> None:
    """Sync with Mem0: hosted, with MEM0_API_KEY, or your own.

    A missing key, a time-out, a failed write or an invalid item is a warning, and the exit status
    stays 0.

    \b
    Examples:
      budmem sync mem0
      budmem sync mem0 --config mem0.yaml --dry-run
    """
    if options["config_file"] and options["host"]:
        raise click.UsageError(
            "Give --config for your own Mem0 or --host for the hosted one, not both."
        )
    from budmem.bridges import mem0_sync
    from budmem.bridges.mem0_items import project_ids

    projects = project_ids(corpus.store, Path.cwd())
    project = projects[0]
    report, upgraded = mem0_sync.sync(corpus, projects, **options)
    extra = {"project_id": project, "upgraded": upgraded}
    if as_json or report.reached:
        _present(
            corpus.store, report, f"Mem0 project {project}", extra, as_json, options["dry_run"]
        )
    if upgraded and not as_json:
        verb = "Would bring" if options["dry_run"] else "Brought"
        output.say(f"{verb} {output.count(len(upgraded), 'item')} to schema_version 2.")
    import_report.exit_if_open(report.incoming)


def _present(
    store: Store,
    report: "Report",
    peer: str,
    json_extra: dict[str, Any],
    as_json: bool,
    dry_run: bool,
) -> None:
    sent, updated, removed = (report.changes[change] for change in ("sent", "updated", "removed"))
    if as_json:
        output.say_json(
            {
                "written": not dry_run,
                **import_report.as_json([*report.incoming, *report.differing]),
                "sent": sent,
                "updated": updated,
                "removed": removed,
                "withheld": [*report.withheld, *report.forgotten, *report.unlisted],
                "private": report.private,
                "absent": report.absent,
                "warnings": report.warnings,
                **json_extra,
            }
        )
        return
    import_report.report(report.incoming, dry_run=dry_run)
    others = {
        "updated": updated,
        "removed, as forgotten": removed,
        "held back by a match there": report.withheld,
        "left out as private": report.private,
    }
    details = ", ".join(f"{len(ids):,} {words}" for words, ids in others.items() if ids)
    verb = "Would send" if dry_run else "Sent"
    output.say(
        f"{verb} {output.count(len(sent), 'entry')} to {peer}", f" ({details})." if details else "."
    )
    _advise(store, report)


def _advise(store: Store, report: "Report") -> None:
    if differing := [outcome.row.record["id"] for outcome in report.differing]:
        output.say(
            f"Changed there and not here, so both stay as they are: {_named(differing)}.",
            " A teammate's edit comes with `git pull`, or with the merge of its branch."
            if store.repo
            else "",
        )
    if report.exposed:
        output.say(
            "Private here, but synced before, so the copies there stay as they are: "
            f"{_named(report.exposed)}.",
            " `budmem forget ID` removes an entry, and the next sync removes its copy.",
        )
    if report.forgotten:
        output.say(
            f"Forgotten but still in the markdown, so not sent: {_named(report.forgotten)}.",
            " Run `budmem forget ID` here too, or take the id out of "
            f"{hashlist.FORGOTTEN} to keep the entry.",
        )
    if report.unlisted:
        output.say(
            f"Synced before but gone there, so not sent again: {_named(report.unlisted)}.",
            " If a teammate forgot one, that comes with `git pull`. If not, --restore sends it.",
        )
    if report.absent:
        output.say(
            f"Synced before but not in the markdown now, so left out: {_named(report.absent)}.",
            " One that is on another branch needs nothing. "
            "Use --restore only if they were deleted by mistake.",
        )
    added = (outcome.row.record for outcome in report.incoming if outcome.status == "added")
    paths = (record.get("log_path") or record.get("path") for record in added)
    theirs = {str(path) for path in paths if path}
    if theirs and theirs & set(team_logs.untracked_logs(store)):
        output.say(
            "A teammate's log is now untracked here, which can stop `git pull`. "
            "`budmem status` has the remedy."
        )


def _named(ids: list[str]) -> str:
    return output.first_few(ids, _MOST_NAMED)
