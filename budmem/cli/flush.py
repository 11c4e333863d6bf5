"""budmem flush: its options, and which of the `flush_*` modules does the job."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from budmem.cli import flush_batch, flush_inbox, flush_input, output
from budmem.cli.flush_report import Run
from budmem.cli.options import dry_run_option, guard_options, json_option, pass_corpus
from budmem.curate.drafts import given
from budmem.entry import FIELDS, GUARD_FIELDS, Candidate
from budmem.operations import inbox
from budmem.recall.corpus import Corpus, opened
from budmem.store import location
from budmem.store.local.inbox import waiting


@click.command("flush")
@click.option("--yes", "-y", is_flag=True, help="Add all that are new without asking.")
@click.option("--accept", multiple=True, metavar="ID", help="Add this candidate from the inbox. May be repeated.")
@click.option("--decline", multiple=True, metavar="ID", help="Drop this candidate for good. May be repeated.")
@click.option("--force", is_flag=True, help="With --accept: keep it beside a similar or conflicting entry.")
@click.option("--merge", metavar="ID", help="With --accept: fold it into this entry.")
@click.option("--supersedes", metavar="ID", help="With --accept: replace this entry.")
@click.option("--when", multiple=True, metavar="CUE", help="With one --accept: a cue for it. May be repeated.")
@guard_options
@click.option(
    "--transcript",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Review the candidates in this transcript.",
)
@click.option("--history", is_flag=True, help="Hand over a batch of what you typed to agents, and nobody has read.")
@click.option("--done", metavar="CURSOR", help="Mark a batch as read. With --history, go on to the next.")
@click.option("--hold", is_flag=True, help="Put the learnings on standard input in the inbox, and save none.")
@dry_run_option
@json_option
@pass_corpus
def command(
    corpus: Corpus,
    accept: tuple[str, ...],
    decline: tuple[str, ...],
    force: bool,
    merge: str | None,
    supersedes: str | None,
    when: tuple[str, ...],
    transcript: Path | None,
    history: bool,
    hold: bool,
    **options: Any,
) -> None:
    """Review the inbox, or add several learnings from standard input.

    The inbox holds what the hooks noticed and nobody has answered. With --global, what you accept from it goes to
    your personal store.

    Standard input has one learning a line, which may start with [category] or [category/service]. Each is checked
    against the store and against the others. The inbox is reviewed when that input is a terminal or empty.

    A batch of --history is for an agent to read, and the first comes with its instructions.

    \b
    Examples:
      budmem flush
      budmem flush --history
      budmem flush --history --done h5d2w7nea --hold < lessons.txt
      budmem flush --accept k3f6a2xq --decline m2c7de4a
      budmem flush --yes < learnings.txt
    """
    answer = given(force=force or None, merge=merge, supersedes=supersedes)
    if answer and (not accept or len(answer) > 1):
        raise click.UsageError("Give one of --force, --merge and --supersedes, together with --accept.")
    fields = given(when=when or None, **{name: options.pop(name) for name in GUARD_FIELDS})
    if fields and len(accept) != 1:
        flag = FIELDS[next(iter(fields))].flag.split()[0]
        raise click.UsageError(f"{flag} goes with one --accept. `budmem enrich` gives cues to several entries.")
    if options["yes"] and (accept or decline):
        raise click.UsageError("--yes answers for all candidates, so it does not go with --accept or --decline.")
    if (history or hold or options["done"] is not None) and (transcript or accept or decline):
        raise click.UsageError("--history, --done and --hold do not go with --transcript, --accept or --decline.")
    with _source_for(corpus) as source:
        run = Run(source, corpus, **options)
        found = inbox.offer(source, _candidates(transcript), dry_run=run.dry_run) if transcript else None
        if history:
            from budmem.cli import flush_history

            flush_history.hand_over(run, _finish_batch(run, hold))
        elif hold or run.done is not None:
            finished = _finish_batch(run, hold)
            if run.as_json:
                output.say_json(finished)
        elif accept or decline:
            items = waiting(source.store) if found is None else found
            flush_inbox.answer_by_id(run, items, accept, decline, answer, fields)
        elif found is None and (drafts := flush_input.piped()):
            flush_input.add(run, drafts)
        else:
            flush_inbox.review(run, inbox.waiting(source) if found is None else found)


def _finish_batch(run: Run, hold: bool) -> dict[str, Any]:
    """Carry out --hold and --done, and return their JSON.

    The lessons are stored first, so that a batch whose lessons are refused stays unread.
    """
    finished: dict[str, Any] = {}
    if hold:
        held = flush_input.hold(run)
        finished["held"] = [item.id for item in held]
        output.notice(f"{'Would put' if run.dry_run else 'Put'} {output.count(len(held), 'lesson')} in the inbox.")
    if run.done is not None:
        finished["read"] = flush_batch.mark_read(run, run.done)
        output.notice(f"{'Would mark' if run.dry_run else 'Marked'} {finished['read']:,} as read.")
    return finished


def _candidates(transcript: Path) -> Iterable[Candidate]:
    from budmem.agents import clients, transcripts

    return transcripts.candidates(clients.AnyReader(), transcript)


@contextmanager
def _source_for(target: Corpus) -> Iterator[Corpus]:
    """Whose inbox is meant. With --global it is still the project's: only what is accepted goes elsewhere."""
    named = click.get_current_context().obj.store
    root = (named.expanduser() if named else location.find_store(Path.cwd())) if target.store.personal else None
    if root is None or root.resolve() == target.store.root:
        yield target
    else:
        with opened(root, screens=True) as project:
            yield project
