"""What `import` and `sync` share: the flags that settle conflicts, and the final report."""

from collections import Counter
from collections.abc import Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from budmem.cli import asking, options, output
from budmem.entry import FIELDS, shorten

if TYPE_CHECKING:
    from budmem.bridges.importing import Answer, Imported

_FLAGS: dict[str, "Answer"] = {
    "force": "keep both",
    "merge": "merge",
    "supersede": "replace",
    "skip": "skip",
}
_EFFECTS = {
    "keep both": "add it beside the entry",
    "merge": "fold it into the entry",
    "replace": "add it, and mark the entry as superseded",
    "skip": "leave it out, now and later",
    "later": "leave it out, and ask again next time",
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


def decision_options(callback: options.Callback) -> Any:
    """Add the flags that say what to do with an incoming entry that resembles a stored entry.

    The command receives one argument, `decide`, instead of the flags. That function takes the
    undecided entries and returns the answers, from the flags or else by asking the user.
    """

    @options.flag(
        "--force",
        help="Keep both, where an incoming entry is similar to one here or conflicts with it.",
    )
    @options.flag("--merge", help="Fold such an entry into the one here.")
    @options.supersedes_option(
        "supersede", is_flag=True, help="Let such an entry supersede the one here."
    )
    @options.flag("--skip", help="Leave such an entry out, now and later.")
    @options.repeated("--only", metavar="ID", help="Answer only for this id. May be repeated.")
    @wraps(callback)
    def run(only: tuple[str, ...], **given: Any) -> Any:
        answers = [answer for flag, answer in _FLAGS.items() if given.pop(flag)]
        if len(answers) > 1 or (only and not answers):
            raise click.UsageError("Give one of --force, --merge, --supersedes and --skip.")

        def decide(waiting: Sequence["Imported"]) -> Sequence["Answer"]:
            if answers:
                ids = {each.lower() for each in only}
                return [answers[0] if not ids or each.row.id in ids else None for each in waiting]
            return asking.walk(waiting, _ask) if asking.can_ask() and not given["dry_run"] else []

        return callback(decide=decide, **given)

    return run


def _ask(result: "Imported") -> "Answer":
    _show_question(result)
    typed = asking.choose("What should become of it?", _EFFECTS, "later")
    return next((answer for answer in _FLAGS.values() if answer == typed), None)


def _show_question(result: "Imported") -> None:
    # Imported here because it is slow to import, and `export` loads this module without using it.
    from budmem.cli import add

    row = result.row
    output.say(output.bold(row.place), "  ", output.an_id(row.id))
    for old in result.superseded:
        output.say("Says that it supersedes ", output.place(old))
        output.quote(old.wording, 400)
    add.show_beside(result.text, () if result.superseded else result.matches[:1])
    output.say()


def _status(result: "Imported") -> str:
    return "invalid" if result.status == "refused" else result.status


def as_json(results: Sequence["Imported"]) -> dict[str, Any]:
    counts = Counter(map(_status, results))
    return {
        "counts": {status: counts[status] for status in ("added", *_OTHERS, "similar", "conflict")},
        "results": list(map(_row_json, results)),
    }


def _row_json(result: "Imported") -> dict[str, Any]:
    row: dict[str, Any] = {
        "path": result.row.path,
        "line": result.row.line,
        "status": _status(result),
    }
    if result.error:
        return row | {"error": str(result.error)}
    row["id"] = (result.entry or result.row).id
    if result.regained:
        row["regained"] = result.regained
    if result.is_open:
        row |= {"text": result.text, "matches": list(map(output.match_json, result.matches))}
    return row


def report(results: Sequence["Imported"], *, dry_run: bool) -> None:
    # An incoming entry is open if it resembles a stored entry and nobody has decided what to do.
    # Show the open entries, unless the user has already seen them in interactive prompts.
    if dry_run or not asking.can_ask():
        for result in [each for each in results if each.is_open][:_MOST_SHOWN]:
            _show_question(result)
    notes = []
    for result in results:
        if result.status == "differs":
            there = shorten(result.text, 200)
            notes.append(
                f"{result.row.place}: {result.row.id} stays as it is here. There it reads: {there}"
            )
        elif result.entry and result.regained:
            labels = ", ".join(FIELDS[name].label for name in result.regained)
            verb = "would get" if dry_run else "got"
            notes.append(f"{result.entry.id} {verb} back these fields: {labels}.")
    output.say_some(notes, _MOST_SHOWN)
    counts = Counter(map(_status, results))
    added = f"{'Would import' if dry_run else 'Imported'} {output.count(counts['added'], 'entry')}"
    say_counts(added, {words: counts[status] for status, words in _OTHERS.items()})


def say_counts(opening: str, counts: dict[str, int]) -> None:
    """Print a sentence that ends with the counts that are not zero, in brackets."""
    details = ", ".join(f"{number:,} {words}" for words, number in counts.items() if number)
    output.say(opening, f" ({details})." if details else ".")


def exit_if_open(results: Sequence["Imported"], status: int = asking.UNDECIDED) -> None:
    undecided = [result for result in results if result.is_open]
    if not undecided:
        return
    waiting = len(undecided)
    flags = "--force to keep both, --merge, --supersedes or --skip"
    if all(result.superseded for result in undecided):
        flags = "--supersedes to mark here what was superseded there"
    output.notice(
        f"{waiting:,} {'needs' if waiting == 1 else 'need'} a decision. Run it again with {flags}.",
        " --only ID answers for one." if waiting > 1 else "",
        " --json lists them all." if waiting > _MOST_SHOWN else "",
    )
    raise click.exceptions.Exit(status)
