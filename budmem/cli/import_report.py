"""The answering flags of `import` and `sync`, and their report of what came in."""

from collections import Counter
from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import output, questions, terminal
from budmem.cli.options import UNDECIDED, Callback
from budmem.entry import FIELDS, shorten

if TYPE_CHECKING:
    from budmem.bridges.importing import Answer, Decide, Outcome

_FLAGS: dict[str, tuple["Answer", str]] = {
    "force": ("keep both", "Keep both, where one resembles or contradicts an entry."),
    "merge": ("merge", "Fold such a one into the entry."),
    "supersede": ("replace", "Let such a one supersede the entry."),
    "skip": ("skip", "Leave such a one out, now and later."),
}
_MOST_SHOWN = 20
_OTHERS = {
    "merged": "merged",
    "duplicate": "already here",
    "differs": "worded otherwise here",
    "forgotten": "forgotten here",
    "skipped": "skipped or merged by choice",
    "invalid": "refused",
}


def decision_options(callback: Callback) -> Callback:
    """Add the answering flags to a command, and pass the callback `decide` in their place."""

    @wraps(callback)
    def run(*arguments: Any, only: tuple[str, ...], **options: Any) -> Any:
        answers = [answer for flag, (answer, _) in _FLAGS.items() if options.pop(flag)]
        if len(answers) > 1 or (only and not answers):
            raise click.UsageError("Give one of --force, --merge, --supersede and --skip.")
        decide = _decider(
            next(iter(answers), None), only, asks=terminal.can_ask() and not options["dry_run"]
        )
        return callback(*arguments, decide=decide, **options)

    only_option = click.option(
        "--only", multiple=True, metavar="ID", help="Answer only for this id. May be repeated."
    )
    decorated = only_option(run)
    for flag, (_, text) in reversed(_FLAGS.items()):
        decorated = click.option(f"--{flag}", is_flag=True, help=text)(decorated)
    return decorated


def _decider(answer: "Answer | None", only: Sequence[str], *, asks: bool) -> "Decide":
    def decide(outcome: "Outcome") -> "Answer | None":
        nonlocal asks
        if answer:
            return answer if not only or outcome.row.record["id"] in map(str.lower, only) else None
        if not asks:
            return None
        _show_question(outcome)
        answers = [each for each, _ in _FLAGS.values()]
        typed = terminal.choose("What should become of it?", [*answers, "later", "quit"], "later")
        asks = typed != "quit"
        return next((each for each in answers if each == typed), None)

    return decide


def _show_question(outcome: "Outcome") -> None:
    output.say(
        output.styled(outcome.row.place, bold=True),
        "  ",
        output.styled(outcome.row.record["id"], fg="yellow"),
    )
    for old in outcome.superseded:
        output.say(
            "Says that it supersedes ",
            output.place(old),
            "\n",
            output.indented(shorten(old.wording, 400)),
        )
    matches = () if outcome.superseded else outcome.matches[:1]
    questions.show_beside(outcome.text, matches)
    output.say()


def as_json(outcomes: Sequence["Outcome"]) -> dict[str, Any]:
    counts: Counter[str] = Counter(outcome.status for outcome in outcomes)
    return {
        "counts": {status: counts[status] for status in ("added", *_OTHERS, "similar", "conflict")},
        "results": [_row_json(outcome) for outcome in outcomes],
    }


def _row_json(outcome: "Outcome") -> dict[str, Any]:
    row: dict[str, Any] = {
        "path": outcome.row.path,
        "line": outcome.row.line,
        "status": outcome.status,
    }
    if outcome.status == "invalid":
        return row | {"error": outcome.error}
    row["id"] = outcome.entry.id if outcome.entry else outcome.row.record["id"]
    if outcome.regained:
        row["regained"] = list(outcome.regained)
    if not outcome.is_open:
        return row
    matches = list(map(output.match_json, outcome.matches))
    return row | {"text": outcome.text, "matches": matches}


def report(outcomes: Sequence["Outcome"], *, dry_run: bool) -> None:
    if dry_run or not terminal.can_ask():  # otherwise the user has seen the questions
        for outcome in [each for each in outcomes if each.is_open][:_MOST_SHOWN]:
            _show_question(outcome)
    for outcome in [each for each in outcomes if each.status == "differs"][:_MOST_SHOWN]:
        entry_id = outcome.row.record["id"]
        output.say(
            f"{outcome.row.place}: {entry_id} stays as it is here. There it reads: "
            f"{shorten(outcome.text, 200)}"
        )
    for outcome in [each for each in outcomes if each.regained][:_MOST_SHOWN]:
        assert outcome.entry
        labels = ", ".join(FIELDS[name].label for name in outcome.regained)
        output.say(
            f"{outcome.entry.id} {'would get' if dry_run else 'got'} back these cues or guards: "
            f"{labels}."
        )
    counts: Counter[str] = Counter(outcome.status for outcome in outcomes)
    others = [f"{counts[status]:,} {words}" for status, words in _OTHERS.items() if counts[status]]
    added = f"{'Would import' if dry_run else 'Imported'} {output.count(counts['added'], 'entry')}"
    output.say(added, f" ({', '.join(others)})." if others else ".")


def exit_if_open(outcomes: Sequence["Outcome"], status: int = UNDECIDED) -> None:
    undecided = [outcome for outcome in outcomes if outcome.is_open]
    if not undecided:
        return
    waiting = len(undecided)
    flags = "--force to keep both, --merge, --supersede or --skip"
    if all(outcome.superseded for outcome in undecided):
        flags = "--supersede to mark here what was superseded there"
    output.notice(
        f"{waiting:,} {'needs' if waiting == 1 else 'need'} a decision. Run it again with {flags}.",
        " --only ID answers for one." if waiting > 1 else "",
        " --json lists them all." if waiting > _MOST_SHOWN else "",
    )
    raise click.exceptions.Exit(status)
