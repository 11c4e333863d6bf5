"""Ask about, save and report the lessons of `budmem flush`, from the inbox or standard input."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import click

from budmem.cli import add, asking, editor, output
from budmem.cli.options import read_value
from budmem.cli.output import notice, quote, say
from budmem.entry import AddResult, shorten
from budmem.operations import inbox
from budmem.operations.add import add_all, added
from budmem.operations.promote import worth_promoting
from budmem.operations.repeats import Recorded
from budmem.recall.corpus import Corpus, opened
from budmem.store import Store, location
from budmem.store.local.inbox import SAID, Item
from budmem.text.lines import split_lines
from budmem.writing.drafts import Draft

MAX_INPUT = 1024 * 1024
_SUGGESTIONS = 3
_SHOWN_WIDTH = 600
_EDIT = {"edit": "reword it in your editor first"}
_NOT_NOW = {"no": "drop it, and do not offer it again", "later": "leave it in the inbox"}


class Run(SimpleNamespace):
    """The state of one `budmem flush` call. Each command-line option is also an attribute."""

    source: Corpus  # the store whose inbox is read
    target: Corpus  # the store that new entries are written to
    # The fields to add to the accepted lesson: its guards, and its cues (the tasks that it applies
    # to, such as "adding a package").
    fields: dict[str, Any]
    # The repeats that this call has recorded. A repeat means that a lesson was already saved, but a
    # user still had to tell it to an agent again.
    repeated: Sequence[Recorded] = ()

    @property
    def asks(self) -> bool:
        return not (self.yes or self.dry_run) and asking.can_ask()

    @property
    def is_batch(self) -> bool:
        return bool(self.history or self.reviews or self.hold) or self.done is not None


def piped_lines() -> list[str]:
    return [] if sys.stdin.isatty() else split_lines(read_value("-", MAX_INPUT))


def add_piped(run: Run, drafts: list[Draft]) -> None:
    if run.asks:
        try:
            drafts = _confirmed(run.target, drafts)
        except click.Abort:
            notice("\nNothing was written.")
            raise
    writes = run.asks or (run.yes and not run.dry_run)
    results = add_all(run.target, drafts, dry_run=not writes)
    status = _report(run, results, written=writes)
    if added(results) and not (writes or run.dry_run or status == 1):
        asking.undecided("Nothing was written. Run it again with --yes to add those that are new.")
    raise click.exceptions.Exit(status)


def _confirmed(corpus: Corpus, drafts: list[Draft]) -> list[Draft]:
    """Ask the user about each draft, and return the drafts to add. Nothing is written yet."""
    chosen: list[Draft | None] = []  # the answer for each draft so far

    def visit(number: int) -> Draft | None:
        # The user can answer `undo` to go back to an earlier draft. Discard the old answers for
        # that draft and for all later ones.
        del chosen[number:]
        chosen.append(_ask_about_draft(corpus, drafts[number], list(filter(None, chosen))))
        asking.done("Noted. Nothing is written before the end." if chosen[-1] else "Left out.")
        return chosen[-1]

    return list(filter(None, asking.walk(range(len(drafts)), visit)))


def _ask_about_draft(corpus: Corpus, draft: Draft, earlier: list[Draft]) -> Draft | None:
    """Ask the user about one draft, and return it with their changes, or None if they reject it.

    It is compared with the store and with the `earlier` drafts, which are accepted but not yet
    written.
    """

    def attempt(text: str, **decision: Any) -> AddResult:
        nonlocal draft
        draft = replace(draft, text=text, **decision)
        return add_all(corpus, [*earlier, draft], dry_run=True)[-1]

    result = add.settle(corpus.store, draft.text, attempt)
    if result is None:
        return None
    if draft.force or draft.merge or draft.supersedes:
        # The user has just chosen how to resolve a match, so do not ask again whether to add it.
        return draft
    quote(result.text, _SHOWN_WIDTH)
    if result.status != "added" or not result.entry:
        # A duplicate or refused draft needs no question. Keep it, so that the final report says why
        # it was not added.
        return draft
    labels = f"{result.entry.category}/{', '.join(result.entry.services)}"
    answer = asking.choose(
        "Add it?", {"yes": f"add it as [{labels}]", "no": "leave it out", **_EDIT}, "yes"
    )
    if answer == "edit":
        return _ask_about_draft(corpus, replace(draft, text=editor.edit_text(draft.text)), earlier)
    return draft if answer == "yes" else None


def answer_by_id(run: Run, items: list[Item], decision: dict[str, Any]) -> None:
    """Accept and decline the inbox items named by --accept and --decline, then report and exit.

    `decision` holds the value of --force, --merge or --supersedes, if one was given.
    """
    accepted, declined = inbox.pick(items, run.accept), inbox.pick(items, run.decline)
    if any(item in declined for item in accepted):
        raise click.UsageError("A lesson cannot be both accepted and declined.")
    # Accepting an item that repeats an existing entry normally only records the repeat. With
    # --force, --merge or --supersedes, it is saved like any other lesson instead.
    repeats = [item for item in accepted if inbox.is_repeat(item) and not decision]
    if repeats and run.fields:
        raise click.UsageError(
            "That lesson is a repeat. `budmem enrich` gives cues and guards to its entry."
        )
    run.repeated = inbox.accept_repeats(run.source, repeats, run.repeat, dry_run=run.dry_run)
    accepted = [
        replace(item, fields={**item.fields, **run.fields})
        for item in accepted
        if item not in repeats
    ]
    if not run.dry_run:
        inbox.decline(run.source, declined)
    for item in declined:
        say(
            "Would decline" if run.dry_run else "Declined", f" {item.id} ({shorten(item.text, 60)})"
        )
    asks = run.asks and not decision
    if asks:
        results = [result for item in accepted for result in _save(run.source, run.target, item)]
    else:
        results = inbox.accept(run.source, run.target, accepted, dry_run=run.dry_run, **decision)
    written = bool(accepted) and not run.dry_run
    raise click.exceptions.Exit(
        _report(run, results, written=written, declined=declined, are_shown=asks)
    )


def answer_all(run: Run, items: list[Item]) -> None:
    """Go through the proposed lessons that wait in the inbox, then report and exit.

    At a terminal, ask the user about each item. Otherwise just list the items. With --yes, accept
    them without asking, except those that the user must answer one by one. An example is a lesson
    that may have come from a hook and not from the user.
    """
    taken: list[Item] = []
    left: list[Item] = []
    if run.asks:
        visits = asking.walk(items, partial(_ask, run), run.source)
        results = [result for visit in visits for result in visit]
    else:
        for item in items:
            is_covered = run.yes and not inbox.needs_own_answer(item, run.target)
            (taken if is_covered else left).append(item)
        results = inbox.accept(run.source, run.target, taken, dry_run=run.dry_run)
    written = bool(results) and not run.dry_run
    status = _report(run, results, written=written, left=left, are_shown=run.asks)
    if not items:
        notice("Nothing to flush.")
    if left and not run.dry_run:
        notice(
            "Answer with --accept ID or --decline ID. "
            "Add --global to accept into your personal store."
        )
        status = status or asking.UNDECIDED
    raise click.exceptions.Exit(status)


def _ask(run: Run, item: Item) -> list[AddResult]:
    """Ask the user about one inbox item, and return the result of saving it, or [] if not saved.

    The answer is applied at once, so that quitting partway through the inbox loses no answers.
    """
    _show(item)
    if inbox.is_repeat(item):
        question, answers = "Record it?", {"yes": "count it as a repeat of the saved entry"}
    elif inbox.needs_audience(item, run.target):
        question = "Save it for whom?"
        answers = {"team": "save it in this project", "personal": "save it only for you", **_EDIT}
    else:
        question, answers = "Save it?", {"yes": "add it to today's log", **_EDIT}
    answer = asking.choose(question, answers | _NOT_NOW, "later")
    if answer == "edit":
        return _ask(run, replace(item, text=editor.edit_text(item.text)))
    if answer == "personal":
        with opened(location.personal_root(), screens=True) as personal:
            return _save(run.source, personal, item)
    if answer == "no":
        inbox.decline(run.source, [item])
        asking.done(f"Declined {item.id}.")
    elif answer == "later":
        say("It stays in the inbox.")
    elif inbox.is_repeat(item):
        asking.done(" ".join(each.describe() for each in inbox.accept_repeats(run.source, [item])))
    else:
        return _save(run.source, run.target, item)
    return []


def _save(source: Corpus, target: Corpus, item: Item) -> list[AddResult]:
    """Save an inbox item, prompting if it is similar to or conflicts with an entry.

    Print the result and return it in a list, which is empty if the user skips the item.
    """

    def attempt(text: str, **decision: Any) -> AddResult:
        return inbox.accept(source, target, [replace(item, text=text)], **decision)[0]

    result = add.settle(target.store, item.text, attempt)
    if result is None:
        return []
    add.show(replace(result, text="") if result.entry else result, mark=asking.TICK)
    return [result]


def _show(item: Item) -> None:
    why = f"said {output.count(len(item.evidence), 'time')}" if item.evidence else item.reason
    if inbox.is_repeat(item):
        why += "; a repeat, which --accept records"
    elif item.evidence and item.reason != SAID:
        why += f"; {item.reason}"
    say(output.an_id(item.id), "  ", output.dim(why))
    quote(item.text, _SHOWN_WIDTH)
    for note in item.evidence:
        quote(note, _SHOWN_WIDTH, "  - ")


def _report(
    run: Run,
    results: Sequence[AddResult],
    *,
    written: bool,
    declined: Sequence[Item] = (),
    left: Sequence[Item] = (),
    are_shown: bool = False,
) -> int:
    """Print the results and the items `left` in the inbox, and return the exit status.

    `are_shown` means that the results were already printed. The status is 1 if a lesson was
    refused, 3 if one still needs a decision, and otherwise 0.
    """
    store, new = run.target.store, added(results)
    worthy = worth_promoting(run.target, new)[:_SUGGESTIONS] if written and new else []
    if run.as_json:
        keys = ("id", "text", "action", "reason", "evidence")
        output.say_json(
            {
                "written": written or (not run.dry_run and any(each.days for each in run.repeated)),
                "results": list(map(_result_json, results)),
                "promote": [entry for entry, _ in worthy],
                **output.replay_json(store, new),
                "candidates": [{key: getattr(item, key) for key in keys} for item in left],
                "declined": [item.id for item in declined],
                "repeated": [each.as_json() for each in run.repeated],
            }
        )
    else:
        for each in run.repeated:
            say(each.describe(dry_run=run.dry_run))
        if not are_shown:
            _show_results(store, results, written)
        for entry, reason in worthy:
            say(f"Worth promoting ({reason}): budmem promote {entry.id}  # {entry.label}")
        for item in left:
            _show(item)
    if any(result.error for result in results):
        return 1
    return asking.UNDECIDED if any(result.is_open for result in results) else 0


def _show_results(store: Store, results: Sequence[AddResult], written: bool) -> None:
    accept = "flush --global --accept" if store.personal else "flush --accept"
    for result in results:
        if result.is_open:
            flags = add.show_open(store, result.text, result)
            retry = f"{accept} {result.candidate}" if result.candidate else "add"
            say(f"Not added. Use `budmem {retry}` with {flags}.")
        else:
            add.show(result, dry_run=not written)


def _result_json(result: AddResult) -> dict[str, Any]:
    error = {"error": str(result.error)} if result.error else {}
    return {"text": result.text} | add.result_json(result) | error
