"""budmem flush"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from budmem.cli import flush_report, output, questions, terminal
from budmem.cli.options import UNDECIDED, dry_run_option, guard_options, json_option, pass_corpus
from budmem.curate.drafts import Draft, given, read_drafts
from budmem.entry import FIELDS, GUARD_FIELDS, AddResult, Candidate, shorten
from budmem.errors import BudmemError
from budmem.operations import inbox
from budmem.operations.add import Outcome, add_all, added
from budmem.recall.corpus import Corpus, opened
from budmem.store import location
from budmem.store.local import undo_log
from budmem.store.local.inbox import Item, waiting
from budmem.text.lines import split_lines

_MAX_INPUT = 1024 * 1024
_MOST_FROM_HISTORY = 30


@dataclass(frozen=True)
class _Run:
    """`source` has the inbox, and `target` takes what is added."""

    source: Corpus
    target: Corpus
    yes: bool
    dry_run: bool
    as_json: bool
    history: dict[str, Any] | None = None  # what was read

    @property
    def asking(self) -> bool:
        return not (self.yes or self.dry_run) and terminal.can_ask()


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
@click.option("--history", is_flag=True, help="First read this project's earlier conversations, with any agent.")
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
    **options: Any,
) -> None:
    """Review the inbox, or add several learnings from standard input.

    The inbox holds what the hooks noticed and nobody has answered. With --global, what you accept from it goes to
    your personal store.

    Standard input has one learning a line, which may start with [category] or [category/service]. Each is checked
    against the store and against the others. The inbox is reviewed when that input is a terminal or empty.

    \b
    Examples:
      budmem flush
      budmem flush --history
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
    if history and (transcript or accept or decline):
        raise click.UsageError("--history does not go with --transcript, --accept or --decline.")
    with _source_for(corpus) as source:
        run = _Run(source, corpus, **options)
        found = inbox.offer(source, _candidates(transcript), dry_run=run.dry_run) if transcript else None
        if history:
            from budmem.cli.flush_history import gather

            items, read = gather(source, dry_run=run.dry_run)
            _review(replace(run, history=read), items)
        elif accept or decline:
            _answer(run, waiting(source.store) if found is None else found, accept, decline, answer, fields)
        elif found is None and (drafts := _piped()):
            _add(run, drafts)
        else:
            _review(run, inbox.waiting(source) if found is None else found)


def _candidates(transcript: Path) -> Iterable[Candidate]:
    from budmem.agents import clients, transcripts

    return transcripts.candidates(clients.AnyReader(), transcript)


def _piped() -> list[Draft]:
    return [] if sys.stdin.isatty() else read_drafts(split_lines(terminal.read_stdin(_MAX_INPUT, "1 MB")))


def _add(run: _Run, drafts: list[Draft]) -> None:
    if run.asking:
        try:
            drafts = _confirmed(run.target, drafts)
        except click.Abort:
            output.notice("\nNothing was written.")
            raise
    written = run.asking or (run.yes and not run.dry_run)
    done = add_all(run.target, drafts, dry_run=not written)
    _report(run, done, written=written)
    if added(done) and not (written or run.dry_run or any(isinstance(r, BudmemError) for _, r, _ in done)):
        terminal.undecided("Nothing was written. Run it again with --yes to add those that are new.")
    flush_report.exit_unless_settled(done)


def _confirmed(corpus: Corpus, drafts: list[Draft]) -> list[Draft]:
    kept: list[Draft] = []
    for draft in drafts:
        text, outcome, _ = add_all(corpus, [*kept, draft], dry_run=True)[-1]
        if isinstance(outcome, BudmemError) or outcome.status == "duplicate":
            kept.append(draft)
        elif outcome.entry is None:
            questions.show_question(text, outcome)
            kept += [replace(draft, **answer)] if (answer := questions.ask(corpus.store, outcome)) else []
        else:
            output.say(f"[{outcome.entry.category}/{', '.join(outcome.entry.services)}] {outcome.entry.text}")
            kept += [draft] * click.confirm("Add it?", default=True)
    return kept


def _answer(
    run: _Run,
    items: list[Item],
    accept: Sequence[str],
    decline: Sequence[str],
    answer: dict[str, Any],
    fields: dict[str, Any],
) -> None:
    accepted, declined = inbox.pick(items, accept), inbox.pick(items, decline)
    if any(item in declined for item in accepted):
        raise click.UsageError("A candidate cannot be both accepted and declined.")
    accepted = [replace(item, fields={**item.fields, **fields}) for item in accepted]
    if not run.dry_run:
        inbox.decline(run.source, declined)
    if run.asking and not answer:
        done = _gathered(run, (each for item in accepted for each in _accept_asking(run.source, run.target, item)))
    else:
        done = inbox.accept(run.source, run.target, accepted, dry_run=run.dry_run, **answer)
    _report(run, done, written=bool(accepted) and not run.dry_run, declined=declined)
    flush_report.exit_unless_settled(done)


def _review(run: _Run, items: list[Item]) -> None:
    if run.asking:
        done, left = _gathered(run, _ask_each(run.source, run.target, items)), []
    else:
        left = [item for item in items if not run.yes or inbox.needs_own_answer(item, run.target)]
        taken = [item for item in items if item not in left] if run.yes else []
        done = inbox.accept(run.source, run.target, taken, dry_run=run.dry_run)
    _report(run, done, written=bool(done) and not run.dry_run, left=left)
    if not items:
        output.notice("Nothing to flush.")
    if left and not run.dry_run:
        output.notice("Answer with --accept ID or --decline ID. Add --global to accept into your personal store.")
    flush_report.exit_unless_settled(done)
    if left and not run.dry_run:
        raise click.exceptions.Exit(UNDECIDED)


def _gathered(run: _Run, answered: Iterable[Outcome]) -> list[Outcome]:
    """A user who leaves halfway is still told what was saved."""
    done: list[Outcome] = []
    try:
        for outcome in answered:
            done.append(outcome)
    except click.Abort:
        output.say("")
        _report(run, done, written=True)
        raise
    return done


def _report(
    run: _Run, done: Sequence[Outcome], *, written: bool, declined: Sequence[Item] = (), left: Sequence[Item] = ()
) -> None:
    if run.as_json:
        inbox_json = {"candidates": flush_report.items_json(left), "declined": [item.id for item in declined]}
        read = {"history": run.history} if run.history else {}
        output.say_json(flush_report.to_json(run.target, done, written=written) | inbox_json | read)
        return
    flush_report.report(run.target, done, written=written)
    for item in declined:
        output.say(f"{'Would decline' if run.dry_run else 'Declined'} {item.id} ({shorten(item.text, 60)})")
    shown = left[:_MOST_FROM_HISTORY] if run.history else left
    for item in shown:
        flush_report.show(item)
    if more := len(left) - len(shown):
        output.say(f"And {more:,} more, which `budmem flush --dry-run` lists.")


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


def _ask_each(source: Corpus, target: Corpus, items: Sequence[Item]) -> Iterator[Outcome]:
    """Ask about each in turn. An answer takes effect at once, so leaving halfway loses none."""
    for item in items:
        flush_report.show(item)
        if inbox.needs_audience(item, target):
            answer = terminal.choose("Save it for whom?", ("team", "personal", "no", "later"), "later")
        else:
            answer = terminal.choose("Save it?", ("yes", "no", "later"), "later")
        with undo_log.step():
            outcomes = _carry_out(source, target, item, answer)
        yield from outcomes


def _carry_out(source: Corpus, target: Corpus, item: Item, answer: str) -> list[Outcome]:
    if answer == "personal":
        with opened(location.personal_root(), screens=True) as personal:
            return _accept_asking(source, personal, item)
    if answer == "no":
        inbox.decline(source, [item])
    return [] if answer in ("no", "later") else _accept_asking(source, target, item)


def _accept_asking(source: Corpus, target: Corpus, item: Item) -> list[Outcome]:
    (outcome,) = inbox.accept(source, target, [item])
    if not isinstance(outcome.result, AddResult) or outcome.result.entry:
        return [outcome]
    questions.show_question(item.text, outcome.result)
    answer = questions.ask(target.store, outcome.result)
    return inbox.accept(source, target, [item], **answer) if answer else []
