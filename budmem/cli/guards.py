"""Commands for guards: `guards` lists and tests them, `audit` applies them, `allow` lifts them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from budmem.cli import output
from budmem.cli.options import (
    flag,
    global_option,
    id_argument,
    instructions_option,
    json_option,
    named_store,
    needs,
    only_one,
    pass_corpus,
    read_value,
    store_root,
)
from budmem.cli.output import an_id, count, dim, notice, quote, say, say_json
from budmem.entry import shorten
from budmem.errors import NoStoreError
from budmem.guards import explanations, pattern_limits
from budmem.guards.guard import Call, Change, Guard, Write, watches
from budmem.operations import guards
from budmem.operations.guards import Standing
from budmem.recall.corpus import Corpus
from budmem.store import Store

_SHOWN_WIDTH = 200
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 24 * 3600}


@click.command
@instructions_option("guards")
@id_argument("entry_id", metavar="[ID]", required=False)
@flag(
    "--replay",
    help="Say how often the guards, or those of ID, would have fired on the last 200 commits."
    " History has no commands, so only guards on files and text are tried.",
)
@click.option(
    "--command",
    "line",
    metavar="COMMAND",
    help="Say whether this shell command would be denied. It is not run. Up to 200 KB.",
)
@click.option(
    "--edit",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Say whether a change to this file would be denied, or would raise a rule.",
)
@click.option("--text", metavar="TEXT", help="With --edit: the text that the change adds.")
@global_option
@json_option
def guards_command(
    entry_id: str | None,
    replay: bool,
    line: str | None,
    edit: Path | None,
    text: str | None,
    personal: bool,
    as_json: bool,
) -> None:
    """List the guards, or try them on a command, an edit or the history.

    A guard is the part of a saved rule that forbids, watches or requires something. Trying changes
    nothing, and exits 1 if a call would be denied. With - as a value, it is read from standard
    input.

    \b
    Examples:
      budmem guards
      budmem guards --replay k3f6
      budmem guards --command 'cd api && pip install httpx'
      budmem guards --edit api/app.py --text 'print(order)'
    """
    only_one("--command --edit --replay")
    needs("--text", "--edit")
    needs("ID", "--replay")
    stores, here = _guarding_stores(), Path.cwd()
    if not all(store.config.guards for store in stores):
        notice("Guards are switched off by the setting `guards`.")
    elif not all(store.config.hooks for store in stores):
        notice(
            "Hooks are switched off by the setting `hooks`, "
            "so no guard of that store stops an agent."
        )
    if replay:
        _replay(stores, entry_id, as_json)
    elif edit is not None:
        changes = () if text is None else (Change("", read_value(text, name="200 KB")),)
        _try(stores, Call(here, writes=(Write(here / edit, changes),)), as_json)
    elif line is not None:
        _try(stores, Call(here, read_value(line, name="200 KB")), as_json)
    elif as_json:
        say_json(_standings_json(guards.standings(stores, here)))
    else:
        _list(guards.standings(stores, here))


def _guarding_stores() -> list[Store]:
    """Return the stores whose guards apply in the working directory.

    If there is no project store and none was named explicitly, fall back to the personal store.
    """
    problems: list[str] = []
    try:
        stores = guards.stores_from(store_root(), problems)
    except NoStoreError:
        stores = [] if named_store() else guards.stores_from(store_root(personal=True))
        if not stores:
            raise
    for problem in dict.fromkeys(problems):
        notice("Warning: ", problem)
    return stores


def _standings_json(standings: Sequence[Standing]) -> dict[str, Any]:
    rows = [
        each.guard._asdict()
        | {
            "denials": each.denials,
            "raised": each.raised,
            "changed": each.changed,
            "lifted_until": each.lifted_until and output.timestamp(each.lifted_until),
        }
        for each in standings
    ]
    return {"guards": rows}


def _list(standings: Sequence[Standing]) -> None:
    for standing in standings:
        guard = standing.guard
        say(an_id(guard.id), "  ", _counts(standing), *(f"  [{mark}]" for mark in _marks(standing)))
        quote(guard.text, _SHOWN_WIDTH)
        output.say_guards(guard)
    if not standings:
        notice("No entry has a guard. `budmem add --help` shows how to give one.")
    elif any(any(pattern_limits.faults(each.guard._asdict())) for each in standings):
        notice("Some of these patterns are unfit, and guard nothing. `budmem check` says why.")


def _counts(standing: Standing) -> str:
    guard, counts = standing.guard, []
    if standing.denials or guard.forbid_commands or guard.forbid_edits or guard.forbid_texts:
        counts.append(count(standing.denials, "denial"))
    if standing.raised or watches(guard):
        counts.append(
            f"raised {count(standing.raised, 'time')}, {standing.changed:,} led to a change"
        )
    return ", ".join(counts)


def _marks(standing: Standing) -> list[str]:
    guard = standing.guard
    origin = "rule file" if guard.origin == "instructions" else guard.origin
    marks = [] if origin == "project" else [f"{origin} {guard.store}".strip()]
    marks += [f"overridden in {folder}" for folder in guard.overridden_in]
    if standing.lifted_until:
        marks.append(f"lifted until {output.moment(standing.lifted_until)}")
    return marks


def _replay(stores: Sequence[Store], entry_id: str | None, as_json: bool) -> None:
    from budmem.operations import replay

    replays = replay.of_stored(stores, Path.cwd(), entry_id)
    if not replays:
        notice(
            "No guard to replay. History has no commands, so only guards on files and text can be."
        )
    if as_json:
        say_json({"replay": [each.as_json() for each in replays]})
    for each in replays:
        say(each.summary)
        quote(each.guard.text, _SHOWN_WIDTH)
        for line in each.example_lines:
            say(dim(output.without_workflow_commands(f"    {line}")))
    if len(replays) > 1:
        say(replay.together(replays))


def _try(stores: Sequence[Store], call: Call, as_json: bool) -> None:
    from budmem.operations import trials

    watched = trials.try_call(stores, call)
    breaches, late, unreadable = watched.breaches, watched.late, watched.unreadable
    lifted = [each.guard.id for each in watched.guards if each.lifted_until]
    if lifted:
        notice(f"These are lifted, and were not tried: {', '.join(lifted)}.")
    if unreadable:
        notice("The command cannot be parsed, so no guard sees it.")
    if late:
        notice(f"These ran out of time, and so do not stop it: {', '.join(late)}.")
    if as_json:
        rows = [
            {
                "id": breach.guard.id,
                "rule": breach.guard.text,
                "field": breach.field,
                "pattern": breach.pattern,
                "path": breach.path or None,
                "found": breach.found,
            }
            for breach in breaches
        ]
        more = {
            "raised": [rule.as_json() for rule in watched.raised],
            "checked_before": [guard.id for guard in watched.checked_before],
        }
        present = {key: value for key, value in more.items() if value}
        say_json({"denied": bool(breaches), "breaches": rows, **present})
    for breach in breaches:
        _say_rule("Denied by ", breach.guard, explanations.matched(breach))
    if not breaches:
        say("No ban stops it." if watched.checked_before else "No guard stops it.")
    for rule in watched.raised:
        _say_rule("It raises ", rule.guard, explanations.raised(rule.places[0]))
    for guard in watched.checked_before:
        _say_rule("It waits for ", guard, "The change is checked before this command.")
    if breaches:
        raise click.exceptions.Exit(1)


def _say_rule(lead: str, guard: Guard, reason: str) -> None:
    say(lead, an_id(guard.id), ": ", reason)
    quote(guard.text, _SHOWN_WIDTH)


@click.command
@instructions_option("audit")
@click.option("--base", metavar="REF", help="Audit all that has changed since the branch left REF.")
@flag("--staged", help="Audit what is staged for the next commit.")
@click.option(
    "--part",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Print this part of a long audit. JSON has all parts.",
)
@json_option
@pass_corpus
def audit_command(corpus: Corpus, base: str | None, staged: bool, part: int, as_json: bool) -> None:
    """Print the rules that a change may break.

    First come those whose guards match the change, and then all others that apply to its files.
    They are for you or an agent to read the diff against. The change is the uncommitted one, with
    untracked files. The rules come from the store and the rule files, each whole, and in parts if
    they are many. It exits 0 whatever is raised.

    \b
    Examples:
      budmem audit
      budmem audit --base origin/main --part 2
    """
    from budmem.agents.checking import audit_parts
    from budmem.operations.audit import audit

    only_one("--base --staged")
    found = audit(corpus, base=base, staged=staged)
    if as_json:
        say_json(
            {
                "raised": [rule.as_json() for rule in found.raised],
                "rules": found.rules,
                "paths": found.paths,
                "unchecked": found.left_out,
            }
        )
    else:
        text = audit_parts.spell(found, part, "Run this again with --part {}.")
        say(output.without_workflow_commands(text))


def _seconds(given: str) -> int:
    if found := re.fullmatch(r"(\d{1,9}) ?([a-z]+)", given.strip().lower()):
        for name, seconds in _UNITS.items():
            if name.startswith(found[2]) and int(found[1]):
                return int(found[1]) * seconds
    raise click.BadParameter("Give a time such as 10m, 2h or 1d.", param_hint="--for")


@click.command
@id_argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option(
    "--for",
    "time",
    default="1h",
    show_default=True,
    metavar="TIME",
    help="Lift them for this long, such as 10m, 2h or 1d. At most 7d.",
)
@flag("--end", help="Put the guards back now.")
@global_option
@json_option
def allow(ids: list[str], time: str, end: bool, personal: bool, as_json: bool) -> None:
    """Lift an entry's guards in this clone, for a while.

    This is the user's decision, so `install` does not pre-approve it for agents. `budmem log`
    records it.

    \b
    Examples:
      budmem allow k3f6a2xq
      budmem allow k3f6 --for 10m
    """
    seconds = _seconds(time)
    lifted = guards.lift(_guarding_stores(), Path.cwd(), ids, 0 if end else seconds)
    if as_json:
        say_json(_standings_json(lifted))
    for each in lifted:
        until = each.lifted_until
        state = f"lifted in this clone until {output.moment(until)}" if until else "in force"
        say(f"The guards of {each.guard.id} ({shorten(each.guard.text, 60)}) are {state}.")
