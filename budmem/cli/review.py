"""budmem review"""

import sys
from collections.abc import Sequence
from itertools import groupby

import click

from budmem.cli import editor, findings, output, terminal
from budmem.cli.options import instructions_option, json_option, pass_corpus
from budmem.cli.progress import progress_bar
from budmem.entry import is_guarding, shorten
from budmem.errors import InvalidInputError, StoreError, UnknownEntryError
from budmem.findings import Finding
from budmem.operations import review_actions
from budmem.operations.review import KINDS, review_with_gaps
from budmem.recall.context import curated_overflow
from budmem.recall.corpus import Corpus
from budmem.store.local import undo_log

_LISTED = 20  # of each kind, unless kinds are named
_SHOWN_WIDTH = 600
_HINTS = {
    "repeated": (
        "`budmem edit ID` gives it a guard, such as --watch-text, "
        "and --dismiss ID waits for another repeat"
    ),
    "detached": (
        "--fix ID gives the cues and guards to a rule, --to RULE names which, "
        "and --retire ID ends them"
    ),
    "rule-copies": (
        "`budmem import --rules` replaces the copies by their rules, and --dismiss ID keeps them"
    ),
    "conflict": "--supersede ID lets the first entry win, and --keep ENTRY another",
    "duplicate": (
        "--merge ID --wording TEXT joins them, and --supersede ID keeps the first, "
        "or the --keep ENTRY"
    ),
    "related": (
        "look at both: --merge ID joins them, --supersede ID keeps the first, and --dismiss ID both"
    ),
    "copies": (
        "--fix ID makes MEMORY.md and the log agree, in the log's words, "
        "and --dismiss ID leaves them"
    ),
    "stale-link": "--fix ID follows the rename or drops the link, and --to PATH names the new path",
    "outdated": (
        "--confirm ID records that the entry still holds, and --retire ID marks it as stale"
    ),
    "promote": "--promote ID puts the entry in MEMORY.md",
    "unused": "--retire ID marks the entry as stale",
}


@click.command("review")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(KINDS),
    help="Only these findings, and all of them.",
)
@click.option("--merge", multiple=True, metavar="ID", help="Fold duplicates into one entry.")
@click.option(
    "--supersede",
    multiple=True,
    metavar="ID",
    help="Replace this entry; of a finding's, all but the first.",
)
@click.option(
    "--fix",
    multiple=True,
    metavar="ID",
    help="Mend a dead path, two copies that differ, or detached guards.",
)
@click.option(
    "--confirm",
    multiple=True,
    metavar="ID",
    help="Record that an entry still holds, though the code changed.",
)
@click.option("--promote", multiple=True, metavar="ID", help="Put an entry in MEMORY.md.")
@click.option(
    "--retire",
    multiple=True,
    metavar="ID",
    help="Mark an entry as stale; of several, all but the first.",
)
@click.option(
    "--dismiss",
    multiple=True,
    metavar="ID",
    help="Do not report this again. A+B keeps two entries side by side.",
)
@click.option(
    "--keep", metavar="ENTRY", help="The entry that stays, with --merge, --supersede or --retire."
)
@click.option(
    "--wording", metavar="TEXT", help="With --merge: the joined wording, or - for standard input."
)
@click.option(
    "--to", metavar="PATH|RULE", help="With --fix: the file's new path, or the id of the rule."
)
@instructions_option("review")
@json_option
@pass_corpus
def command(
    corpus: Corpus,
    kinds: tuple[str, ...],
    keep: str | None,
    to: str | None,
    wording: str | None,
    as_json: bool,
    **answers: tuple[str, ...],
) -> None:
    """Find duplicates, conflicts, outdated entries, and what to promote or retire.

    It changes nothing unasked. At a terminal it walks through the findings; elsewhere it lists
    them, and each answer is an option, which may be repeated. An ID is a finding's or an entry's.

    \b
    Examples:
      budmem review --kind conflict
      budmem review --supersede p4xq7ma2 --keep k3f6a2xq
      budmem review --dismiss p4xq7ma2 --retire m2c7de5b
    """
    if keep is not None and sum(len(answers[name]) for name in review_actions.KEEPS_ONE) != 1:
        raise click.UsageError("--keep goes with one --merge, --supersede or --retire.")
    if to is not None and not answers["fix"]:
        raise click.UsageError("--to goes with --fix.")
    if wording is not None:
        if len(answers["merge"]) != 1:
            raise click.UsageError("--wording goes with one --merge.")
        wording = terminal.read_given([wording])
    if any(answers.values()):
        given = {name: answers[name] for name in review_actions.ANSWERS if answers[name]}
        _answer(corpus, given, keep, to, wording, as_json)
        return
    with progress_bar(
        lambda total: "Comparing entries with the code", quiet=not sys.stderr.isatty()
    ) as advance:
        cases, unchecked = review_with_gaps(corpus, kinds or KINDS, advance)
    for reason in unchecked:
        output.notice(reason)
    if as_json:
        output.say_json({"findings": findings.as_json(cases), "unchecked": unchecked})
    elif not cases:
        output.say(
            "Nothing was found, but not all could be checked."
            if unchecked
            else "Nothing needs attention."
        )
    elif terminal.can_ask():
        _walk(corpus, cases)
    else:
        _list(cases, len(cases) if kinds else _LISTED)


def _answer(
    corpus: Corpus,
    answers: dict[str, tuple[str, ...]],
    keep: str | None,
    to: str | None,
    wording: str | None,
    json: bool,
) -> None:
    done = []
    for answered in review_actions.answer_all(corpus, answers, keep=keep, to=to, wording=wording):
        done.append({"answer": answered.answer, "id": answered.id, "message": answered.message})
        if not json:
            output.say(answered.message)
        if answered.merged and wording is None:
            editor.join_wordings(corpus, answered.merged)
    if json:
        output.say_json({"answered": done})
    if "promote" in answers and (overflow := curated_overflow(corpus)):
        output.notice(overflow)


def _list(cases: Sequence[Finding], most: int) -> None:
    for kind, grouped in groupby(cases, lambda case: case.kind):
        found = list(grouped)
        output.say(output.styled(f"{kind}: {len(found):,}", bold=True), f" ({_HINTS[kind]})")
        for finding in found[:most]:
            output.say("  ", output.styled(finding.id, fg="magenta"), "  ", findings.line(finding))
        if len(found) > most:
            output.say(f"  and {len(found) - most:,} more: `budmem review --kind {kind}` lists all")
    output.say("Nothing was changed. `budmem review --dismiss ID` silences a finding.")


def _walk(corpus: Corpus, cases: Sequence[Finding]) -> None:
    totals = [f"{len(list(same)):,} {kind}" for kind, same in groupby(case.kind for case in cases)]
    output.say(f"{output.count(len(cases), 'finding')}: {', '.join(totals)}")
    skipped_kind = None
    for number, case in enumerate(cases, 1):
        if case.kind == skipped_kind or not review_actions.is_open(corpus, case):
            continue
        output.say(
            "\n",
            output.styled(f"{number}/{len(cases)} {case.kind}", bold=True),
            f" {case.id}",
        )
        _show(case)
        answer = _settle(corpus, case)
        if answer == "quit":
            return
        skipped_kind = case.kind if answer == "next kind" else None


def _show(case: Finding) -> None:
    several = len(case.entries) > 1
    if not several:
        output.say(case.message)
    for number, entry in enumerate(case.entries, 1):
        label = f"{number}. " if several else ""
        output.say(label, output.place(entry), f"  {entry.date}" if entry.date else "")
        output.say(output.indented(shorten(entry.wording, _SHOWN_WIDTH), "   "))
        if is_guarding(entry):
            output.say("   It has guards, which may end if it is retired or superseded.")


def _settle(corpus: Corpus, case: Finding) -> str:
    """Ask until an answer works, or the user moves on."""
    answers = review_actions.answers_for(case)
    while True:
        answer = terminal.choose("What now?", [*answers, "later", "next kind", "quit"], "later")
        if answer not in answers:
            return answer
        try:
            to = _ask_target(case) if answer == "fix" else None
            with undo_log.step():
                chosen = _ask_kept(case, answer)
                output.say(review_actions.apply(corpus, answer, chosen, to=to))
                if answer == "merge" and (merged := review_actions.merged_entry(corpus, chosen)):
                    editor.join_wordings(corpus, merged, was_asked=True)
            return answer
        except (InvalidInputError, StoreError, UnknownEntryError) as error:
            output.notice(str(error))


def _ask_kept(case: Finding, answer: str) -> Finding:
    numbers = [n for n, e in enumerate(case.entries, 1) if answer != "merge" or not e.is_rule]
    if answer == "dismiss" or len(numbers) < 2:
        return case
    number = click.prompt("Keep which?", type=click.Choice(numbers), default=numbers[0])
    return review_actions.keeping(case, case.entries[number - 1].id)


def _ask_target(case: Finding) -> str | None:
    """Ask for the new path or the rule of a fix. None stands for the finding's own suggestion."""
    if case.kind == "detached":
        return str(click.prompt("The id of the rule?", default=case.target))
    if not case.dead_path:
        return None
    default = output.join(case.target or "none")
    typed = str(click.prompt("New path?", default=default)).strip()
    return None if typed == default else typed
