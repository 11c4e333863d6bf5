"""budmem guards"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from budmem.cli import output, terminal
from budmem.cli.options import global_option, guarding_stores, instructions_option, json_option
from budmem.entry import FIELDS, GUARD_FIELDS, code_span, shorten
from budmem.guards import due, patterns, wording
from budmem.guards.guard import Breach, Call, Change, Guard, Write
from budmem.operations import guards
from budmem.operations.guards import Standing
from budmem.store import Store

_SHOWN_WIDTH = 200


@click.command("guards")
@click.argument("entry_id", metavar="[ID]", required=False)
@click.option(
    "--replay", is_flag=True, help="Try the guards, or those of ID, on the last 200 commits."
)
@click.option(
    "--command", "line", metavar="COMMAND", help="Try this shell command, which is not run; or -."
)
@click.option(
    "--edit", type=click.Path(path_type=Path), metavar="FILE", help="Try a change to this file."
)
@click.option("--text", metavar="TEXT", help="With --edit: the text that the change adds; or -.")
@global_option
@instructions_option("guards")
@json_option
def command(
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
    if (text is not None and edit is None) or (line is not None and edit is not None):
        raise click.UsageError("Give --command, or else --edit with or without --text.")
    if (entry_id is not None and not replay) or (replay and (line is not None or edit is not None)):
        raise click.UsageError(
            "An ID goes with --replay, and --replay with neither --command nor --edit."
        )
    stores, here = guarding_stores(personal=personal), Path.cwd()
    if not all(store.config.guards for store in stores):
        output.notice("Guards are switched off by the setting `guards`.")
    elif not all(store.config.hooks for store in stores):
        output.notice(
            "Hooks are switched off by the setting `hooks`, "
            "so no guard of that store stops an agent."
        )
    if replay:
        _replay(stores, here, entry_id, as_json)
    elif edit is not None:
        changes = () if text is None else (Change("", _read(text)),)
        _try(stores, Call(here, writes=(Write(here / edit, changes),)), as_json)
    elif line is not None:
        _try(stores, Call(here, _read(line)), as_json)
    else:
        _list(guards.standings(stores, here), as_json)


def _read(value: str) -> str:
    return terminal.read_given([value], limit_name="200 KB")


def standing_json(standing: Standing) -> dict[str, Any]:
    until = standing.lifted_until and output.timestamp(standing.lifted_until)
    counts = {"denials": standing.denials, "raised": standing.raised, "changed": standing.changed}
    return standing.guard._asdict() | counts | {"lifted_until": until}


def _breach_json(breach: Breach) -> dict[str, Any]:
    return {
        "id": breach.guard.id,
        "rule": breach.guard.text,
        "field": breach.field,
        "pattern": breach.pattern,
        "path": breach.path or None,
        "found": breach.found,
    }


def _list(standings: Sequence[Standing], as_json: bool) -> None:
    if as_json:
        output.say_json({"guards": list(map(standing_json, standings))})
        return
    for standing in standings:
        guard = standing.guard
        output.say(
            output.styled(guard.id, fg="yellow"),
            "  ",
            "  ".join([_counts(standing), *_marks(standing)]),
        )
        output.say(output.indented(shorten(guard.text, _SHOWN_WIDTH)))
        for name in GUARD_FIELDS:
            if listed := getattr(guard, name):
                output.say(
                    output.styled(f"  {FIELDS[name].label}: ", dim=True),
                    ", ".join(map(code_span, listed)),
                )
    if not standings:
        output.notice("No entry has a guard. `budmem add --help` shows how to give one.")
    elif any(any(patterns.faults(each.guard._asdict())) for each in standings):
        output.notice(
            "Some of these patterns are unfit, and guard nothing. `budmem check` says why."
        )


def _counts(standing: Standing) -> str:
    guard, counts = standing.guard, []
    if standing.denials or guard.forbid_commands or guard.forbid_edits or guard.forbid_texts:
        counts.append(output.count(standing.denials, "denial"))
    if standing.raised or due.watches(guard):
        counts.append(
            f"raised {output.count(standing.raised, 'time')}, then changed {standing.changed:,}"
        )
    return ", ".join(counts)


def _marks(standing: Standing) -> list[str]:
    guard, marks = standing.guard, []
    if guard.origin != "project":
        marks.append(f"{guard.origin} {guard.store}".strip())
    marks += [f"overridden in {folder}" for folder in guard.overridden_in]
    if standing.lifted_until:
        marks.append(f"lifted until {output.moment(standing.lifted_until)}")
    return [f"[{mark}]" for mark in marks]


def _replay(stores: Sequence[Store], folder: Path, entry_id: str | None, as_json: bool) -> None:
    from budmem.operations import replay

    replays = replay.of_stored(stores, folder, entry_id)
    if not replays:
        output.notice(
            "No guard to replay. History has no commands, so only guards on files and text can be."
        )
    if as_json:
        output.say_json({"replay": [each.as_json() for each in replays]})
        return
    for each in replays:
        output.say(each.summary)
        output.say(output.indented(shorten(each.guard.text, _SHOWN_WIDTH)))
        for line in each.example_lines:
            output.say(output.styled(output.without_workflow_commands(f"    {line}"), dim=True))
    if len(replays) > 1:
        output.say(replay.together(replays))


def _try(stores: Sequence[Store], call: Call, as_json: bool) -> None:
    from budmem.operations import watch_trials

    breaches, late, unreadable = guards.try_call(stores, call, call.folder)
    lifted = [each.guard.id for each in guards.standings(stores, call.folder) if each.lifted_until]
    if lifted:
        output.notice(f"These are lifted, and were not tried: {', '.join(lifted)}.")
    if unreadable:
        output.notice("The command cannot be parsed, so no guard sees it.")
    if late:
        output.notice(f"These ran out of time, and so do not stop it: {', '.join(late)}.")
    watched = watch_trials.try_call(stores, call)
    if as_json:
        more = {
            "raised": [rule.as_json() for rule in watched.raised],
            "checked_before": [guard.id for guard in watched.checked_before],
        }
        present = {key: value for key, value in more.items() if value}
        output.say_json(
            {"denied": bool(breaches), "breaches": list(map(_breach_json, breaches)), **present}
        )
    else:
        for breach in breaches:
            _say_rule("Denied by", breach.guard, wording.matched(breach))
        if not breaches:
            output.say("No ban stops it." if watched.checked_before else "No guard stops it.")
        for rule in watched.raised:
            _say_rule("It raises", rule.guard, wording.raised(rule.places[0]))
        for guard in watched.checked_before:
            _say_rule("It waits for", guard, "The change is checked before this command.")
    if breaches:
        raise click.exceptions.Exit(1)


def _say_rule(lead: str, guard: Guard, reason: str) -> None:
    output.say(f"{lead} ", output.styled(guard.id, fg="yellow"), f": {reason}")
    output.say(output.indented(shorten(guard.text, _SHOWN_WIDTH)))
