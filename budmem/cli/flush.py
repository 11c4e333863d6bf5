"""budmem flush: its options, and which of the `flush_*` modules does the job."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click

from budmem.cli import flush_batch, flush_inbox, flush_input, output
from budmem.cli.flush_report import Run
from budmem.cli.options import (
    dry_run_option,
    guard_options,
    instructions_option,
    json_option,
    named_store,
    pass_corpus,
)
from budmem.entry import FIELDS, GUARD_FIELDS, Candidate
from budmem.operations import inbox, repeats
from budmem.recall.corpus import Corpus, opened
from budmem.store import location
from budmem.store.local.inbox import waiting
from budmem.writing.drafts import given


@click.command("flush")
@click.option("--yes", "-y", is_flag=True, help="Add all that are new without asking.")
@click.option(
    "--accept",
    multiple=True,
    metavar="ID",
    help="Add this candidate, or count its repeats. Repeatable.",
)
@click.option(
    "--decline", multiple=True, metavar="ID", help="Drop this candidate for good. May be repeated."
)
@click.option(
    "--repeat",
    multiple=True,
    metavar="ID[@DAY[@LINK]]",
    help="Record that somebody had to say this entry or rule again, today or on that day."
    " One LINK counts once. May be repeated.",
)
@click.option(
    "--force", is_flag=True, help="With --accept: keep it beside a similar or conflicting entry."
)
@click.option("--merge", metavar="ID", help="With --accept: fold it into this entry.")
@click.option("--supersedes", metavar="ID", help="With --accept: replace this entry.")
@click.option(
    "--when", multiple=True, metavar="CUE", help="With one --accept: a cue for it. May be repeated."
)
@guard_options
@click.option(
    "--transcript",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Review the candidates in this transcript.",
)
@click.option(
    "--history",
    is_flag=True,
    help="Hand over a batch of what you typed to agents, and nobody has read.",
)
@click.option(
    "--reviews",
    is_flag=True,
    help="Hand over a batch of unread comments on pull requests, through gh.",
)
@click.option(
    "--since", metavar="DAY", help="With --reviews: go back to this day, and not 90 days."
)
@click.option(
    "--everyone", is_flag=True, help="With --reviews: not only owners, members and collaborators."
)
@click.option("--bots", is_flag=True, help="With --reviews: also the comments of bots.")
@click.option(
    "--done",
    metavar="CURSOR",
    help="Mark a batch as read. With --history or --reviews, go on to the next.",
)
@click.option(
    "--hold", is_flag=True, help="Put the learnings on standard input in the inbox, and save none."
)
@dry_run_option
@instructions_option("flush")
@json_option
@pass_corpus
def command(
    corpus: Corpus, yes: bool, dry_run: bool, as_json: bool, done: str | None, **options: Any
) -> None:
    """Review the inbox, or add several learnings from standard input.

    The inbox holds what the hooks noticed and nobody has answered. With --global, what you accept
    from it goes to your personal store.

    Standard input has one learning a line, which may start with [category] or [category/service].
    Each is checked against the store and against the others. The inbox is reviewed when that input
    is a terminal or empty.

    A batch of --history or --reviews is for an agent to read, and the first comes with its
    instructions.

    \b
    Examples:
      budmem flush
      budmem flush --history
      budmem flush --history --done h5d2w7nea --hold < lessons.txt
      budmem flush --reviews --since 1y
      budmem flush --accept k3f6a2xq --decline m2c7de4a --repeat p5d2w7ne
      budmem flush --yes < learnings.txt
    """
    flags = SimpleNamespace(**options)
    answer = given(force=flags.force or None, merge=flags.merge, supersedes=flags.supersedes)
    fields = given(when=flags.when or None, **{name: options[name] for name in GUARD_FIELDS})
    _check_answers(flags, yes, answer, fields)
    _check_batch(flags, done)
    with _inbox_owner(corpus) as source:
        run = Run(source, corpus, yes, dry_run, as_json, done)
        found = None
        if flags.transcript:
            found = inbox.offer(source, _candidates(flags.transcript), dry_run=dry_run)
        if flags.history:
            from budmem.cli import flush_history

            flush_history.hand_over(run, _finish_batch(run, flags.hold, flags.repeat))
        elif flags.reviews:
            from budmem.cli import flush_reviews

            selection = flush_reviews.select(
                run, flags.since, everyone=flags.everyone, bots=flags.bots
            )
            flush_reviews.hand_over(run, _finish_batch(run, flags.hold, flags.repeat), selection)
        elif flags.hold or done is not None:
            finished = _finish_batch(run, flags.hold, flags.repeat)
            if as_json:
                output.say_json(finished)
        elif flags.accept or flags.decline:
            items = waiting(source.store) if found is None else found
            flush_inbox.answer_by_id(
                run, items, flags.accept, flags.decline, flags.repeat, answer, fields
            )
        elif flags.repeat:
            drafts = flush_input.piped() if yes else []
            repeated = repeats.record(source, flags.repeat, dry_run=dry_run)
            flush_input.add(replace(run, repeated=repeated), drafts)
        elif found is None and (drafts := flush_input.piped()):
            flush_input.add(run, drafts)
        else:
            flush_inbox.review(run, inbox.waiting(source) if found is None else found)


def _check_answers(
    flags: SimpleNamespace, yes: bool, answer: dict[str, Any], fields: dict[str, Any]
) -> None:
    if answer and (not flags.accept or len(answer) > 1):
        raise click.UsageError(
            "Give one of --force, --merge and --supersedes, together with --accept."
        )
    if fields and len(flags.accept) != 1:
        flag = FIELDS[next(iter(fields))].flag.split()[0]
        raise click.UsageError(
            f"{flag} goes with one --accept. `budmem enrich` gives cues to several entries."
        )
    if yes and (flags.accept or flags.decline):
        raise click.UsageError(
            "--yes answers for all candidates, so it does not go with --accept or --decline."
        )


def _check_batch(flags: SimpleNamespace, done: str | None) -> None:
    is_batch = flags.history or flags.reviews or flags.hold or done is not None
    if is_batch and (flags.transcript or flags.accept or flags.decline):
        raise click.UsageError(
            "Give --transcript, --accept and --decline in a call of their own, without a batch."
        )
    if flags.history and flags.reviews:
        raise click.UsageError("Give --history or --reviews, and read one after the other.")
    if (flags.since is not None or flags.everyone or flags.bots) and not flags.reviews:
        raise click.UsageError("--since, --everyone and --bots go with --reviews.")
    if done is not None and not flags.hold and flush_input.is_waiting():
        raise click.UsageError(
            "The lessons on standard input would be lost. Add --hold to put them in the inbox."
        )


def _finish_batch(run: Run, hold: bool, repeat: Sequence[str]) -> dict[str, Any]:
    """Carry out --hold, --repeat and --done, and return their JSON.

    The lessons are stored first, so that a batch whose lessons are refused stays unread.
    """
    finished: dict[str, Any] = {}
    if hold:
        held = flush_input.hold(run)
        finished["held"] = [item.id for item in held]
        output.notice(
            f"{'Would put' if run.dry_run else 'Put'} "
            f"{output.count(len(held), 'lesson')} in the inbox."
        )
    if repeat:
        if run.done is not None:  # a wrong cursor stops the call before any repeat is counted
            flush_batch.mark_read(replace(run, dry_run=True), run.done)
        recorded = repeats.record(run.source, repeat, dry_run=run.dry_run)
        finished["repeated"] = [each.as_json() for each in recorded]
        for each in recorded:
            output.notice(each.describe(dry_run=run.dry_run))
    if run.done is not None:
        finished["read"] = flush_batch.mark_read(run, run.done)
        output.notice(f"{'Would mark' if run.dry_run else 'Marked'} {finished['read']:,} as read.")
    return finished


def _candidates(transcript: Path) -> Iterable[Candidate]:
    from budmem.agents import clients, transcripts

    return transcripts.candidates(clients.AnyReader(), transcript)


@contextmanager
def _inbox_owner(target: Corpus) -> Iterator[Corpus]:
    """Open the store whose inbox is meant, which is the project's even with --global."""
    root = None
    if target.store.personal:
        root = named_store() or location.find_store(Path.cwd())
    if root is None or root.resolve() == target.store.root:
        yield target
    else:
        with opened(root, screens=True) as project:
            yield project
