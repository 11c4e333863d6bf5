"""budmem verify"""

import click

from budmem.cli import findings, output
from budmem.cli.options import instructions_option, json_option, pass_corpus
from budmem.cli.progress import progress_bar
from budmem.entry import shorten, to_json
from budmem.operations.verify import Verification, confirm, verify
from budmem.recall.corpus import Corpus
from budmem.writing.lookup import name_of

_SHOWN_WIDTH = 300


@click.command("verify")
@click.option("--base", metavar="REF", help="Only what the change since REF outdates.")
@click.option(
    "--confirm",
    "ids",
    multiple=True,
    metavar="ID",
    help="Record that this entry still holds. Repeatable.",
)
@instructions_option("verify")
@json_option
@pass_corpus
def command(corpus: Corpus, base: str | None, ids: tuple[str, ...], as_json: bool) -> None:
    """Find the entries that the code has outdated.

    It compares the names, paths and values in each entry with the code of its time and the code
    now. It changes nothing unasked, and exits 0 whatever it finds.

    \b
    Examples:
      budmem verify
      budmem verify --base origin/main
      budmem verify --confirm k3f6a2xq
    """
    if ids and base is not None:
        raise click.UsageError("Give either --base or --confirm.")
    if ids:
        _confirm(corpus, ids, as_json)
        return
    with progress_bar(lambda total: "Comparing entries with the code") as advance:
        result = verify(corpus, base=base, progress=advance)
    if as_json:
        _say_json(result)
    else:
        _list(result, "is outdated" if base is None else "this change outdates")


def _confirm(corpus: Corpus, ids: tuple[str, ...], as_json: bool) -> None:
    entries = confirm(corpus, ids)
    if as_json:
        output.say_json({"confirmed": list(map(to_json, entries))})
        return
    for entry in entries:
        output.say(f"Confirmed {name_of(entry)}. It is reported again if the code changes again.")


def _say_json(result: Verification) -> None:
    for reason in result.unchecked:
        output.notice(reason)
    output.say_json(
        {
            "findings": findings.as_json(result.outdated),
            "checked": result.checked,
            "complete": not result.unchecked,
            "unchecked": result.unchecked,
        }
    )


def _list(result: Verification, sought: str) -> None:
    for each in result.outdated:
        output.say(output.place(each.entry))
        output.say("  ", shorten(each.entry.wording, _SHOWN_WIDTH))
        for evidence in each.evidence:
            output.say("  ", output.styled(f"! {evidence.sentence}".replace("\n", "\\n"), fg="red"))
        output.say("")
    for reason in result.unchecked:
        output.notice(reason)
    entries = output.count(result.checked, "entry")
    if result.outdated:
        output.say(f"{len(result.outdated):,} of {entries} may be outdated.")
        output.say(
            "`budmem verify --confirm ID` records that one still holds. "
            "`edit` and `forget` mend the others."
        )
        if result.unchecked:
            output.say("The check was incomplete, so there may be more.")
    elif result.unchecked:
        output.say(
            f"The check of {entries} was incomplete, so it cannot tell whether any is outdated."
        )
    else:
        output.say(f"Checked {entries}, and found none that {sought}.")
