"""The commands that find entries which need mending: `review` and `verify`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import click

from budmem.cli import asking, editor, output
from budmem.cli.options import (
    id_option,
    instructions_option,
    json_option,
    needs,
    only_one,
    pass_corpus,
    read_value,
    repeated,
    supersedes_option,
)
from budmem.cli.output import bold, count, notice, quote, say, say_json
from budmem.entry import is_guarding, shorten
from budmem.errors import InvalidInputError, StoreError, UnknownEntryError
from budmem.findings import Finding
from budmem.operations import review_actions
from budmem.operations.review import KINDS, review_with_gaps
from budmem.operations.verify import confirm, verify
from budmem.recall.context import curated_overflow
from budmem.recall.corpus import Corpus
from budmem.writing.lookup import name_of

# The most findings of each kind that `review` lists. With --kind it lists them all.
_LISTED = 20
# For each kind of finding, a hint on how to resolve it with command-line options.
_HINTS = {
    "repeated": "`budmem edit ID` gives it a guard, such as --watch-text, "
    "and --dismiss ID waits for another repeat",
    "detached": "--fix ID gives the cues and guards to a rule, --to RULE names which, "
    "and --retire ID ends them",
    "rule-copies": "`budmem import --rules` replaces the copies by their rules, "
    "and --dismiss ID keeps them",
    "conflict": "--supersedes ID lets the first entry win, and --keep ENTRY another",
    "duplicate": "--merge ID --wording TEXT joins them, and --supersedes ID keeps the first, "
    "or the --keep ENTRY",
    "related": "these are similar, so look at both: --merge ID joins them, "
    "--supersedes ID keeps the first, and --dismiss ID both",
    "copies": "--fix ID makes MEMORY.md and the log agree, in the log's words, "
    "and --dismiss ID leaves them",
    "stale-link": "--fix ID follows the rename or drops the link, and --to PATH names the new path",
    "outdated": "--confirm ID records that the entry still holds, and --retire ID retires it",
    "promote": "--promote ID puts the entry in MEMORY.md",
    "unused": "--retire ID retires the entry",
}
# The description of each choice in the interactive menu. The choice `fix` is described in `_FIXES`
# instead, because what it does depends on the kind of finding.
_EFFECTS = {
    "merge": "fold them into one entry",
    "supersede": "keep one, in place of the rest",
    "confirm": "record that it still holds",
    "promote": "put it in MEMORY.md, where agents always see it",
    "retire": "stop giving it to agents; it stays on record",
    "dismiss": "change no entry, and do not report this again",
    "edit": "open an entry in your editor",
    "later": "leave it for the next review",
    "next kind": "leave all of this kind for the next review",
}
_FIXES = {
    "stale-link": "give the new path, or drop the link",
    "copies": "give MEMORY.md the log's words",
    "detached": "give the cues and guards to a rule",
}
_PLAIN_KINDS = {"related": "similar", "stale-link": "dead link"}

_answer_option = partial(id_option, multiple=True)


@click.command
@repeated(
    "--kind",
    "kinds",
    type=click.Choice(KINDS),
    metavar="KIND",
    help=f"Only findings of this kind, and all of them, not the first {_LISTED}. The kinds are"
    f" {', '.join(KINDS)}. Of those, related means similar entries, and stale-link a path that is"
    " gone. May be repeated.",
)
@_answer_option("--merge", help="Fold a finding's entries into one.")
@supersedes_option(
    "supersede",
    multiple=True,
    help="Let a finding's first entry replace the others. With an entry's id: replace that one.",
)
@_answer_option("--fix", help="Mend a dead path, two copies that differ, or detached guards.")
@_answer_option("--confirm", help="Record that an entry still holds, though the code changed.")
@_answer_option("--promote", help="Put an entry in MEMORY.md.")
@_answer_option(
    "--retire",
    help="Stop giving an entry to agents, and end its guards; it stays on record."
    " Of a finding's several entries, retire all but the first.",
)
@_answer_option(
    "--dismiss", help="Do not report this again. A+B keeps the entries A and B side by side."
)
@id_option(
    "--keep", metavar="ENTRY", help="The entry that stays, with --merge, --supersedes or --retire."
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
def review(
    corpus: Corpus,
    kinds: list[str],
    keep: str | None,
    to: str | None,
    wording: str | None,
    as_json: bool,
    **answers: list[str],
) -> None:
    """Find duplicates, conflicts, outdated entries, and what to promote or retire.

    It changes nothing unasked, and exits 0 whatever it finds. At a terminal it walks through the
    findings; elsewhere it lists them, and each answer is an option, which may be repeated. An ID is
    a finding's or an entry's.

    \b
    Examples:
      budmem review --kind conflict
      budmem review --supersedes p4xq7ma2 --keep k3f6a2xq
      budmem review --dismiss p4xq7ma2 --retire m2c7de5b
    """
    needs("--to", "--fix")
    if keep is not None and sum(len(answers[name]) for name in review_actions.KEEPS_ONE) != 1:
        raise click.UsageError("--keep goes with one --merge, --supersedes or --retire.")
    if wording is not None and len(answers["merge"]) != 1:
        raise click.UsageError("--wording goes with one --merge.")
    if not any(answers.values()):
        _find(corpus, kinds)
        return
    answers = {name: answers[name] for name in review_actions.ANSWERS if answers[name]}
    wording, done = wording and read_value(wording), []
    for each in review_actions.answer_all(corpus, answers, keep=keep, to=to, wording=wording):
        done.append({"answer": each.answer, "id": each.id, "message": each.message})
        say(each.message)
        if each.merged and wording is None:
            editor.join_wordings(corpus, each.merged)
    if as_json:
        say_json({"answered": done})
    if "promote" in answers and (overflow := curated_overflow(corpus)):
        notice(overflow)


def _find(corpus: Corpus, kinds: list[str]) -> None:
    with comparing(quiet=True) as advance:
        findings, unchecked = review_with_gaps(corpus, kinds or KINDS, advance)
    for reason in unchecked:
        notice(reason)
    if output.wants_json():
        say_json({"findings": findings, "unchecked": unchecked})
    elif findings and asking.can_ask():
        _walk(corpus, findings)
    elif findings:
        _list(findings, len(findings) if kinds else _LISTED)
    elif unchecked:
        say("Nothing was found, but not all could be checked.")
    else:
        say("Nothing needs attention.")


def _list(findings: Sequence[Finding], most: int) -> None:
    for kind, group in groupby(findings, lambda finding: finding.kind):
        lines = [
            output.join(output.an_id(each.id), "  ", output.finding_line(each)) for each in group
        ]
        say(bold(f"{kind}: {len(lines):,}"), f" ({_HINTS[kind]})")
        output.say_some(lines, most, f"more: `budmem review --kind {kind}` lists all")
    say("Nothing was changed. `budmem review --dismiss ID` silences a finding.")


def _walk(corpus: Corpus, findings: Sequence[Finding]) -> None:
    totals = Counter(_PLAIN_KINDS.get(each.kind, each.kind) for each in findings)
    say(count(len(findings), "finding"), ": ", ", ".join(f"{k} {n:,}" for k, n in totals.items()))
    skipped_kind = None

    def visit(finding: Finding) -> None:
        nonlocal skipped_kind
        # Refresh the finding, because the answer to an earlier finding may have changed its
        # entries.
        (finding,) = review_actions.still_open(corpus, [finding]) or [finding]
        _show(finding)
        skipped_kind = finding.kind if _settle(corpus, finding) == "next kind" else None

    asking.walk(
        findings,
        visit,
        corpus,
        is_open=lambda each: each.kind != skipped_kind and review_actions.is_open(corpus, each),
    )


def _show(finding: Finding) -> None:
    kind = _PLAIN_KINDS.get(finding.kind, finding.kind)
    say(bold(kind.capitalize()), "  ", output.an_id(finding.id))
    are_several = len(finding.entries) > 1
    if not (are_several or finding.evidence):
        say(finding.message)
    for number, entry in enumerate(finding.entries, 1):
        say(f"{number}. " if are_several else "", output.place(entry))
        quote(entry.wording, 600, "   ")
        if is_guarding(entry):
            say("   It has guards, which may end if it is retired or superseded.")
    show_evidence(finding)
    # These kinds are fixed by another command and not from the menu, so print that command.
    if finding.kind in ("repeated", "rule-copies"):
        hint = _HINTS[finding.kind].partition(", and --dismiss")[0]
        say(hint.replace(" ID`", f" {finding.entry.id}`"), ".")


def _settle(corpus: Corpus, finding: Finding) -> str:
    """Ask the user what to do about a finding, carry it out, and return the chosen answer.

    If the action fails, print the error and ask again.
    """
    names = review_actions.answers_for(finding)
    if not all(entry.is_rule for entry in finding.entries):
        names.append("edit")
    answers = {name: _EFFECTS.get(name) or _FIXES[finding.kind] for name in names}
    if "retire" in answers and len(finding.entries) > 1:
        answers["retire"] = "keep one, and stop giving the rest to agents"
    answers |= {name: _EFFECTS[name] for name in ("later", "next kind")}
    while True:
        answer = asking.choose("What now?", answers, "later")
        if answer not in names:
            say("Left for the next review.")
            return answer
        try:
            _carry_out(corpus, answer, _with_chosen_first(finding, answer))
            return answer
        except (InvalidInputError, StoreError, UnknownEntryError) as error:
            notice(str(error))


def _carry_out(corpus: Corpus, answer: str, finding: Finding) -> None:
    if answer == "edit":
        entry = editor.open_entry(corpus, finding.entry.id)
        asking.done(f"Saved {name_of(entry)}." if entry else "The entry is gone from its file.")
        return
    to = _ask_target(finding) if answer == "fix" else None
    asking.done(review_actions.apply(corpus, answer, finding, to=to))
    if answer == "merge" and (merged := review_actions.merged_entry(corpus, finding)):
        editor.join_wordings(corpus, merged, was_asked=True)


def _with_chosen_first(finding: Finding, answer: str) -> Finding:
    """Ask which of a finding's entries to keep or edit, and return the finding with it first.

    The finding is returned unchanged if it has only one entry or is being dismissed.
    """
    entries = {
        str(number): entry
        for number, entry in enumerate(finding.entries, 1)
        # budmem never writes to a rule file, so a rule cannot be edited or merged into.
        if answer not in ("merge", "edit") or not entry.is_rule
    }
    if answer == "dismiss" or len(finding.entries) < 2:
        return finding
    number = next(iter(entries))
    if len(entries) > 1:
        labels = {key: f"{entry.id}  {shorten(entry.text, 60)}" for key, entry in entries.items()}
        number = asking.choose("Edit which?" if answer == "edit" else "Keep which?", labels, number)
    return review_actions.keeping(finding, entries[number].id)


def _ask_target(finding: Finding) -> str | None:
    """Ask the user where a fix should point, and return the answer.

    If guards have lost their rule, ask for the id of the rule to attach them to. If an entry links
    to a missing file, ask for the file's new path. Return None if there is nothing to ask, or if
    the user accepts the default path.
    """
    if finding.kind == "detached":
        return str(click.prompt("The id of the rule?", default=finding.target))
    if not finding.dead_path:
        return None
    default = output.join(finding.target or "none, to drop the link")
    typed = str(click.prompt("New path?", default=default)).strip()
    return None if typed == default else typed


comparing = partial(output.progress, lambda total: "Comparing entries with the code")


@click.command
@click.option(
    "--base", metavar="REF", help="Report only what the change since the branch left REF outdates."
)
@id_option(
    "--confirm",
    "ids",
    multiple=True,
    help="Record that this entry still holds, until the code changes again. May be repeated.",
)
@instructions_option("verify")
@json_option
@pass_corpus
def verify_command(corpus: Corpus, base: str | None, ids: list[str], as_json: bool) -> None:
    """Find the entries and rules that the code has outdated.

    It compares the names, paths and values in each with the code of its time and the code now, so
    it needs the history: a shallow clone hides older changes. It changes nothing unasked, and exits
    0 whatever it finds.

    \b
    Examples:
      budmem verify
      budmem verify --base origin/main
      budmem verify --confirm k3f6a2xq
    """
    only_one("--base --confirm")
    if ids:
        entries = confirm(corpus, ids)
        if as_json:
            say_json({"confirmed": entries})
        for entry in entries:
            say(f"Confirmed {name_of(entry)}. It is reported again if the code changes again.")
        return
    with comparing() as advance:
        result = verify(corpus, base=base, progress=advance)
    for finding in result.outdated:
        say(output.place(finding.entry))
        quote(finding.entry.wording, 300)
        show_evidence(finding)
        say()
    for reason in result.unchecked:
        notice(reason)
    if as_json:
        counts = {"checked": result.checked, "complete": not result.unchecked}
        say_json({"findings": result.outdated, **counts, "unchecked": result.unchecked})
    _sum_up(result.outdated, count(result.checked, "entry"), bool(result.unchecked), base)


def _sum_up(outdated: Sequence[Finding], checked: str, has_gaps: bool, base: str | None) -> None:
    if outdated:
        say(f"{len(outdated):,} of {checked} may be outdated.")
        say("`budmem verify --confirm ID` records that one still holds.")
        if not all(each.entry.is_rule for each in outdated):
            say("`budmem edit ID` mends an entry, and `budmem review --retire ID` retires it.")
        if any(each.entry.is_rule for each in outdated):
            say("budmem never writes to a rule file, so mend its rules by hand.")
        if has_gaps:
            say("The check was incomplete, so there may be more.")
    elif has_gaps:
        say(f"The check of {checked} was incomplete, so it cannot tell whether any is outdated.")
    else:
        sought = "is outdated" if base is None else "this change outdates"
        say(f"Checked {checked}, and found none that {sought}.")


def show_evidence(finding: Finding) -> None:
    for evidence in finding.evidence:
        say("  ", output.styled(f"! {evidence.sentence}".replace("\n", "\\n"), fg="red"))
