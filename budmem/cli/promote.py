"""budmem promote"""

import click

from budmem.cli import output, terminal
from budmem.cli.options import json_option, pass_memory
from budmem.curate import lookup
from budmem.entry import Entry, to_json
from budmem.memory import Memory, corpus_of
from budmem.recall.context import RECENT_DAYS, curated_overflow
from budmem.text import dates


@click.command("promote")
@click.argument("terms", metavar="[ID_OR_WORDS]...", nargs=-1)
@click.option("--section", metavar="HEADING", help="Put it under this heading, which is created if need be.")
@json_option
@pass_memory
def command(memory: Memory, terms: tuple[str, ...], section: str | None, as_json: bool) -> None:
    """Put log entries in MEMORY.md, where agents always see them.

    With no argument, pick from the last seven days.

    \b
    Examples:
      budmem promote k3f6a2xq
      budmem promote structlog --section "Coding Preferences"
    """
    entries = _chosen(memory, terms, as_json)
    promoted = [memory.promote(entry.id, section=section) for entry in entries]
    if as_json:
        output.say_json({"promoted": list(map(to_json, promoted)), "candidates": []})
    else:
        for before, entry in zip(entries, promoted, strict=True):
            verb = "Already in" if (before.path, before.section) == (entry.path, entry.section) else "Promoted to"
            output.say(f"{verb} {output.file(entry)}:{entry.line} under {entry.section}: {lookup.name_of(entry)}")
    if promoted and (overflow := curated_overflow(corpus_of(memory))):
        output.notice(overflow)


def _chosen(memory: Memory, terms: tuple[str, ...], as_json: bool) -> list[Entry]:
    if terms:
        found = lookup.pick(corpus_of(memory), terms)
        named = all(any(entry.id.startswith(term.lower()) for term in terms) for entry in found)
        candidates = found if named else [entry for entry in found if not entry.superseded] or found
        if named or len(candidates) == 1:
            return candidates
    else:
        candidates = [entry for entry in memory.entries(since=dates.days_ago(RECENT_DAYS)) if not entry.promoted]
        if not candidates:
            output.notice("The last seven days hold nothing to promote.")
            return []
    if not terminal.can_ask():
        if as_json:
            output.say_json({"promoted": [], "candidates": list(map(to_json, candidates))})
        else:
            terminal.list_numbered(candidates)
        terminal.undecided("Nothing was promoted. Run `budmem promote ID...` with the ids that you want.")
    return terminal.pick("Promote which?", candidates)
