"""The commands that keep copies of the memory in other tools: `publish` and `sync`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from budmem.bridges import file_edits, publishing
from budmem.bridges.publishing import FORMATS, Update
from budmem.cli import asking, import_report, output
from budmem.cli.options import dry_run_option, json_option, only_one, pass_corpus, pass_whole_corpus
from budmem.errors import StoreError
from budmem.recall.corpus import Corpus
from budmem.store import Store, hashlist
from budmem.store.git import driver_setup, team_logs

if TYPE_CHECKING:
    from budmem.bridges.sync_common import Exchange, SyncReport

_MOST_NAMED = 5
_RESTORE_HELP = (
    "Bring back entries that were deleted here by hand, and send again those that are gone there."
)

_LINES_SHOWN = 20


@click.command("publish")
@click.option(
    "--to",
    "names",
    type=click.Choice(list(FORMATS)),
    multiple=True,
    help=(
        "Whose rule files. Repeat it for more. By default, those published before, or else agents."
    ),
)
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the files are behind.")
@click.option("--force", is_flag=True, help="Overwrite what was edited by hand.")
@json_option
@pass_whole_corpus
def publish_command(
    corpus: Corpus, names: tuple[str, ...], check: bool, force: bool, as_json: bool
) -> None:
    """Copy MEMORY.md into rule files, for agents without budmem.

    It writes a marked block in AGENTS.md, or files of its own for Claude Code, Cursor and Copilot.
    An entry's links become its paths there. If what it wrote has been edited by hand, it writes
    nothing and exits 3.

    \b
    Examples:
      budmem publish --to agents --to cursor
      budmem publish --check
    """
    plan = publishing.plan(corpus, names)
    if check:
        plan = plan._replace(updates=plan.behind)
    edited = [update for update in plan.updates if update.by_hand is not None]
    writes = not check and (force or not edited)
    if writes:
        file_edits.apply(update.edit for update in plan.updates)
        _set_up_merging(corpus.store)
    for warning in plan.warnings:
        output.notice(f"Warning: {warning}")
    if as_json:
        paths = [update.name for update in plan.updates]
        lists = {
            "changed": paths if writes else [],
            "behind": [] if writes else paths,
            "edited": [each.name for each in edited],
        }
        output.say_json({"entries": plan.entries, **lists, "warnings": plan.warnings})
    elif not plan.updates:
        output.say(f"The rule files are up to date, with {output.count(plan.entries, 'entry')}.")
    elif writes:
        for update in plan.updates:
            output.say(f"{'Removed' if update.edit.new is None else 'Wrote'} {update.name}")
        output.say(f"Published {output.count(plan.entries, 'entry')}.")
    else:
        _show_behind(plan.updates, corpus.store.curated)
    if plan.updates and not writes:
        raise click.exceptions.Exit(1 if check else asking.UNDECIDED)


def _set_up_merging(store: Store) -> None:
    # List the output files of every format, even formats that are not published here. That way, two
    # branches that publish different formats add identical lines to .gitattributes, and those lines
    # do not conflict in a merge.
    patterns = [form.path.format("budmem*") for form in FORMATS.values()]
    try:
        if driver_setup.cover_published(store, patterns):
            output.notice(
                "Added the published files to .gitattributes, so that git merges them by rule."
            )
    except StoreError as error:
        output.notice(f"Warning: git will merge the published files by line. {error}")


def _show_behind(updates: list[Update], source: str) -> None:
    for name, _, lines in updates:
        output.say(name, " is behind." if lines is None else " was edited by hand, or merged.")
        if lines:
            output.say("Publishing would drop these lines:")
            output.say_some(lines, _LINES_SHOWN)
    if any(update.by_hand is not None for update in updates):
        output.say(
            f"Nothing was written. Make any change that you want in {source}, "
            "and run `budmem publish --force`."
        )
    else:
        output.say("Run this without --check to bring them up to date.")


@click.group("sync")
def sync_command() -> None:
    """Exchange entries with git notes or Mem0, both ways.

    The markdown stays the truth, a second run changes nothing, and a forgotten entry does not come
    back. Entries in files that git ignores are not sent.

    \b
    Examples:
      budmem sync notes --remote
      budmem sync mem0 --config mem0.yaml
    """


@sync_command.command()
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


@sync_command.command()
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
    from budmem.bridges.mem0_sync import Mem0Exchange, project_ids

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
    """Print the report of a sync with `peer`, and exit non-zero if entries await a decision.

    `more` holds extra keys for the JSON output. `closing` is a last line for the text output.
    """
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
    """Print the ids of the entries that the sync skipped, with the reason and what to do."""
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
