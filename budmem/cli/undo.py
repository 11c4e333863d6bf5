"""`budmem undo`: list this clone's last writes, or take one back."""

import click

from budmem.cli import asking, output
from budmem.cli.options import (
    completing,
    dry_run_option,
    flag,
    json_option,
    pass_corpus,
    yes_option,
)
from budmem.cli.output import moment, say, say_json, say_some
from budmem.operations.undo import PastWrite, WriteEndsGuardError, last_writes, undo
from budmem.recall.corpus import Corpus

_MOST_SHOWN = 20


@click.command
@click.argument(
    "write_id",
    metavar="[ID]",
    required=False,
    shell_complete=completing(lambda corpus, _: [(w.id, w.did[0]) for w in last_writes(corpus)]),
)
@flag("--list", "lists", help="Show the writes that can be undone, with their ids.")
@yes_option(help="Go on without asking, even if that ends or narrows a guard.")
@dry_run_option
@json_option
@pass_corpus
def undo_command(
    corpus: Corpus, write_id: str | None, lists: bool, yes: bool, dry_run: bool, as_json: bool
) -> None:
    """Take back this clone's last write or answer, or the one with this ID.

    Run it again for the one before, up to 20 writes and 30 days back. Later edits by hand are kept.
    If one is in the way, nothing changes and you are told. `forget` cannot be undone.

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
        asking.consent_to_end_guard(
            str(error),
            f"Nothing was changed. {error} Only the user can decide that, and --yes says so.",
        )
        # Name the write, since another write may have been made while the user was asked.
        write = undo(corpus, error.write_id, by_user=True)
    if as_json:
        say_json({"written": not dry_run, "undone": _as_json(write), "dropped": write.dropped})
    say("Would undo" if dry_run else "Undid", f" the write of {moment(write.time)}, which")
    say_some(write.did, _MOST_SHOWN)
    if write.dropped:
        say("These words ", "would go" if dry_run else "are gone", " from the memory:")
    say_some([output.indented(entry.text).lstrip() for entry in write.dropped], _MOST_SHOWN)


def _list(writes: list[PastWrite], as_json: bool) -> None:
    if as_json:
        say_json({"writes": list(map(_as_json, writes))})
    for write in writes:
        say(output.an_id(write.id), "  ", moment(write.time))
        say_some(write.did, _MOST_SHOWN)
    if not writes:
        say("There is nothing to undo.")


def _as_json(write: PastWrite) -> dict[str, object]:
    return {"id": write.id, "time": output.timestamp(write.time), "did": write.did}
