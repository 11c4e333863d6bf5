"""`budmem verify`: report the entries that the code has outdated."""

from functools import partial

import click

from budmem.cli import output
from budmem.cli.options import (
    id_option,
    instructions_option,
    json_option,
    only_one,
    pass_corpus,
)
from budmem.cli.output import count, notice, quote, say, say_json
from budmem.findings import Finding
from budmem.operations.verify import confirm, verify
from budmem.recall.corpus import Corpus
from budmem.writing.lookup import name_of

comparing = partial(output.progress, lambda total: "Comparing entries with the code")


@click.command
@click.option(
    "--base", metavar="REF", help="Report only what the change since the branch left REF outdates."
)
@id_option(
    "--confirm",
    "ids",
    multiple=True,
    help="Record that this entry still holds, until the code changes again. May be repeated.",
)
@instructions_option("verify")
@json_option
@pass_corpus
def verify_command(corpus: Corpus, base: str | None, ids: list[str], as_json: bool) -> None:
    """Find the entries and rules that the code has outdated.

    It compares the names, paths and values in each with the code of its time and the code now, so
    it needs the history: a shallow clone hides older changes. It changes nothing unasked, and exits
    0 whatever it finds.

    \b
    Examples:
      budmem verify
      budmem verify --base origin/main
      budmem verify --confirm k3f6a2xq
    """
    only_one("--base --confirm")
    if ids:
        entries = confirm(corpus, ids)
        if as_json:
            say_json({"confirmed": entries})
        for entry in entries:
            say(f"Confirmed {name_of(entry)}. It is reported again if the code changes again.")
        return
    with comparing() as advance:
        result = verify(corpus, base=base, progress=advance)
    for finding in result.outdated:
        say(output.place(finding.entry))
        quote(finding.entry.wording, 300)
        show_evidence(finding)
        say()
    for reason in result.unchecked:
        notice(reason)
    if as_json:
        counts = {"checked": result.checked, "complete": not result.unchecked}
        say_json({"findings": result.outdated, **counts, "unchecked": result.unchecked})
    _sum_up(len(result.outdated), count(result.checked, "entry"), bool(result.unchecked), base)


def _sum_up(outdated: int, checked: str, has_gaps: bool, base: str | None) -> None:
    if outdated:
        say(
            f"{outdated:,} of {checked} may be outdated.\n`budmem verify --confirm ID` records"
            " that one still holds. `edit` and `forget` mend the others.",
            "\nThe check was incomplete, so there may be more." if has_gaps else "",
        )
    elif has_gaps:
        say(f"The check of {checked} was incomplete, so it cannot tell whether any is outdated.")
    else:
        sought = "is outdated" if base is None else "this change outdates"
        say(f"Checked {checked}, and found none that {sought}.")


def show_evidence(finding: Finding) -> None:
    for evidence in finding.evidence:
        say("  ", output.styled(f"! {evidence.sentence}".replace("\n", "\\n"), fg="red"))
