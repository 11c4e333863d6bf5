"""budmem promote"""

import click

from budmem.cli import output, terminal
from budmem.cli.options import json_option, pass_corpus
from budmem.entry import Entry, to_json
from budmem.operations.promote import candidates, promote
from budmem.recall.context import curated_overflow
from budmem.recall.corpus import Corpus
from budmem.writing import lookup


@click.command("promote")
@click.argument("terms", metavar="[ID_OR_WORDS]...", nargs=-1)
@click.option(
    "--section", metavar="HEADING", help="Put it under this heading, which is created if need be."
)
@json_option
@pass_corpus
def command(corpus: Corpus, terms: tuple[str, ...], section: str | None, as_json: bool) -> None:
    """Put log entries in MEMORY.md, where agents always see them.

    With no argument, pick from the last seven days.

    \b
    Examples:
      budmem promote k3f6a2xq
      budmem promote structlog --section "Coding Preferences"
    """
    entries, must_pick = candidates(corpus, terms)
    if not entries:
        output.notice("The last seven days hold nothing to promote.")
    entries = _picked(entries, as_json) if must_pick else entries
    promoted = [promote(corpus, entry.id, section=section) for entry in entries]
    if as_json:
        output.say_json({"promoted": list(map(to_json, promoted)), "candidates": []})
    else:
        for before, entry in zip(entries, promoted, strict=True):
            stayed = (before.path, before.section) == (entry.path, entry.section)
            verb = "Already in" if stayed else "Promoted to"
            output.say(
                f"{verb} {output.file(entry)}:{entry.line} under {entry.section}: "
                f"{lookup.name_of(entry)}"
            )
    if promoted and (overflow := curated_overflow(corpus)):
        output.notice(overflow)


def _picked(entries: list[Entry], as_json: bool) -> list[Entry]:
    if not terminal.can_ask():
        if as_json:
            output.say_json({"promoted": [], "candidates": list(map(to_json, entries))})
        else:
            terminal.list_numbered(entries)
        terminal.undecided(
            "Nothing was promoted. Run `budmem promote ID...` with the ids that you want."
        )
    return terminal.pick("Promote which?", entries)
