"""`budmem flush`: define its options, and dispatch to the job that they select."""

import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from budmem.cli import flush_lessons
from budmem.cli.flush_lessons import Run
from budmem.cli.options import (
    completing,
    dry_run_option,
    flag,
    guard_options,
    id_option,
    instructions_option,
    json_option,
    named_store,
    needs,
    only_one,
    pass_corpus,
    repeated,
    supersedes_option,
    yes_option,
)
from budmem.entry import FIELDS, LONG_LISTS
from budmem.operations import inbox, repeats
from budmem.recall.corpus import Corpus, opened
from budmem.store import location
from budmem.store.local.inbox import Item, waiting
from budmem.writing.drafts import given, read_drafts

_candidates = completing(lambda corpus, _: [(each.id, each.text) for each in waiting(corpus.store)])


@click.command
@yes_option(
    help="Add all that are new without asking. Preferences, repeats, an agent's own notes and"
    " whatever resembles an entry still wait for an answer."
)
@id_option(
    "--accept",
    multiple=True,
    shell_complete=_candidates,
    help="Add this lesson from the inbox, or record its repeats. May be repeated.",
)
@id_option(
    "--decline",
    multiple=True,
    shell_complete=_candidates,
    help="Drop this lesson from the inbox, and do not offer it again. May be repeated.",
)
@id_option(
    "--repeat",
    multiple=True,
    metavar="ID[@DAY[@LINK]]",
    help="Record that somebody had to say this entry or rule again, today or on that day."
    " One LINK counts once. May be repeated.",
)
@flag("--force", help="With --accept: keep it beside a similar or conflicting entry.")
@id_option("--merge", help="With --accept: fold it into this entry.")
@supersedes_option(help="With --accept: replace this entry, which stays on record.")
@repeated("--when", metavar="CUE", help="With one --accept: a cue for it. May be repeated.")
@guard_options
@click.option(
    "--transcript",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Find lessons in this one transcript, put them in the inbox, and go through them.",
)
@flag("--history", help="Print a batch of what you typed to agents here, and nobody has read.")
@flag("--reviews", help="Print a batch of unread comments on pull requests. This needs gh.")
@click.option("--since", metavar="DAY", help="With --reviews: go back to this day.  [default: 90d]")
@flag("--everyone", help="With --reviews: not only owners, members and collaborators.")
@flag("--bots", help="With --reviews: also the comments of bots.")
@click.option(
    "--done",
    metavar="CURSOR",
    help="Mark the batch with this cursor as read. With --history or --reviews, print the next.",
)
@flag(
    "--hold",
    help="Put the lessons on standard input in the inbox, and save none."
    " Indented lines under a lesson are its evidence.",
)
@instructions_option("flush")
@dry_run_option
@json_option
@pass_corpus
def flush(corpus: Corpus, **options: Any) -> None:
    """Answer the inbox, or add several lessons from standard input.

    The inbox holds what the hooks noticed and nobody has answered. At a terminal you are asked
    about each; elsewhere they are listed, and the exit status is 3. With --global, what you accept
    goes to your personal store. The options for guards go with one --accept, and have the
    limits of `add`.

    Standard input, of up to 1 MB, has one lesson a line, which may start with [category] or
    [category/service]. Each is checked against the store and against the others. The inbox is
    meant when that input is a terminal or empty.

    A batch of --history or --reviews is for an agent to read, and the first comes with its
    instructions.

    \b
    Examples:
      budmem flush
      budmem flush --history
      budmem flush --history --done h5d2w7nea --hold < lessons.txt
      budmem flush --reviews --since 1y
      budmem flush --accept k3f6a2xq --decline m2c7de4a --repeat p5d2w7ne
      budmem flush --yes < lessons.txt
    """
    fields = {name: options[name] for name in LONG_LISTS if options[name]}
    with _inbox_owner(corpus) as source:
        run = Run(source=source, target=corpus, fields=fields, **options)
        _check_usage(run)
        found = _offer_transcript(run) if run.transcript else None
        if run.is_batch:
            from budmem.cli import flush_batches

            flush_batches.go_on(run)
        elif run.accept or run.decline:
            decision = given(force=run.force or None, merge=run.merge, supersedes=run.supersedes)
            items = waiting(source.store) if found is None else found
            flush_lessons.answer_by_id(run, items, decision)
        elif run.repeat:
            drafts = read_drafts(flush_lessons.piped_lines()) if run.yes else []
            run.repeated = repeats.record(source, run.repeat, dry_run=run.dry_run)
            flush_lessons.add_piped(run, drafts)
        elif found is None and (drafts := read_drafts(flush_lessons.piped_lines())):
            flush_lessons.add_piped(run, drafts)
        else:
            flush_lessons.answer_all(run, inbox.waiting(source) if found is None else found)


def _check_usage(run: Run) -> None:
    only_one("--force --merge --supersedes", "--yes --accept", "--yes --decline")
    only_one("--history --reviews")
    needs("--force --merge --supersedes", "--accept")
    needs("--since --everyone --bots", "--reviews")
    if run.fields and len(run.accept) != 1:
        name = FIELDS[next(iter(run.fields))].flag.split()[0]
        raise click.UsageError(
            f"{name} goes with one --accept. `budmem enrich` gives cues to several entries."
        )
    if run.is_batch and (run.transcript or run.accept or run.decline):
        raise click.UsageError(
            "Give --transcript, --accept and --decline in a call of their own, without a batch."
        )
    if run.done is not None and not run.hold and _has_input():
        raise click.UsageError(
            "The lessons on standard input would be lost. Add --hold to put them in the inbox."
        )


def _has_input() -> bool:
    """Return whether standard input has non-blank text ready, without blocking on an empty pipe.

    The text that is read is discarded.
    """
    with suppress(OSError):  # `select` fails on a pipe on Windows, so assume no input there
        if not sys.stdin.isatty() and select.select([sys.stdin], [], [], 0)[0]:
            return bool(os.read(sys.stdin.fileno(), flush_lessons.MAX_INPUT).strip())
    return False


def _offer_transcript(run: Run) -> list[Item]:
    from budmem.agents import clients, transcripts

    found = transcripts.candidates(clients.AnyReader(), run.transcript)
    return inbox.offer(run.source, found, dry_run=run.dry_run)


@contextmanager
def _inbox_owner(target: Corpus) -> Iterator[Corpus]:
    """Yield the corpus whose inbox (the proposed lessons that await a decision) `flush` reads.

    That is normally `target`. With --global, `target` is the personal store, but the inbox is still
    that of the current project, if there is one.
    """
    root = (named_store() or location.find_store(Path.cwd())) if target.store.personal else None
    if root is None or root.resolve() == target.store.root:
        yield target
    else:
        with opened(root, screens=True) as project:
            yield project
