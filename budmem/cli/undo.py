"""budmem undo"""

import click

from budmem.cli import output, terminal
from budmem.cli.options import dry_run_option, json_option, pass_corpus
from budmem.entry import to_json
from budmem.operations.undo.undo import Write, WriteEndsGuardError, last_writes, undo
from budmem.recall.corpus import Corpus

_MOST_SHOWN = 20


@click.command("undo")
@click.argument("write_id", metavar="[ID]", required=False)
@click.option(
    "--list", "lists", is_flag=True, help="Show the writes that can be undone, with their ids."
)
@click.option("--yes", "-y", is_flag=True, help="Go on even if that ends a guard.")
@dry_run_option
@json_option
@pass_corpus
def command(
    corpus: Corpus, write_id: str | None, lists: bool, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Take back this clone's last write or answer.

    Run it again for the one before, up to 20. Later edits by hand are kept. If one is in the way,
    nothing changes and you are told. `forget` cannot be undone.

    \b
    Examples:
      budmem undo
      budmem undo --list
    """
    if lists:
        _list(last_writes(corpus), as_json)
        return
    try:
        write = undo(corpus, write_id, by_user=yes or dry_run, dry_run=dry_run)
    except WriteEndsGuardError as error:
        if not terminal.can_ask():
            terminal.undecided(
                f"Nothing was changed. {error} Only the user can decide that, and --yes says so."
            )
        click.confirm(output.join(f"{error} Go on?"), abort=True)
        # Name the write, since another write may have been made while the user was asked.
        write = undo(corpus, error.write_id, by_user=True)
    if as_json:
        output.say_json(
            {
                "written": not dry_run,
                "undone": _as_json(write),
                "dropped": list(map(to_json, write.dropped)),
            }
        )
    else:
        _report(write, dry_run)


def _report(write: Write, dry_run: bool) -> None:
    output.say(
        "Would undo" if dry_run else "Undid", f" the write of {output.moment(write.time)}, which"
    )
    _say_phrases(write)
    if write.dropped:
        output.say("These words ", "would go" if dry_run else "are gone", " from the memory:")
    for entry in write.dropped[:_MOST_SHOWN]:
        output.say(output.indented(entry.text))
    if len(write.dropped) > _MOST_SHOWN:
        output.say(f"  and those of {len(write.dropped) - _MOST_SHOWN:,} more entries")


def _list(writes: list[Write], as_json: bool) -> None:
    if as_json:
        output.say_json({"writes": list(map(_as_json, writes))})
        return
    for write in writes:
        output.say(output.styled(write.id, fg="yellow"), f"  {output.moment(write.time)}")
        _say_phrases(write)
    if not writes:
        output.say("There is nothing to undo.")


def _say_phrases(write: Write) -> None:
    for phrase in write.did[:_MOST_SHOWN]:
        output.say("  ", phrase)
    if len(write.did) > _MOST_SHOWN:
        output.say(f"  and {len(write.did) - _MOST_SHOWN:,} more")


def _as_json(write: Write) -> dict[str, object]:
    return {"id": write.id, "time": output.timestamp(write.time), "did": write.did}
