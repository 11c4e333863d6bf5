"""budmem publish"""

import click

from budmem.bridges import file_edits, publishing
from budmem.bridges.publishing import FORMATS, Update
from budmem.cli import asking, output
from budmem.cli.options import json_option, pass_whole_corpus
from budmem.errors import StoreError
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.git import driver_setup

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
def command(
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
    # Cover every format, so that two branches add the same lines whichever formats they publish.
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
