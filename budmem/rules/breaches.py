"""Try a tool call on the guards. No library is loaded until a guard may concern the call."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from budmem.errors import InvalidInputError
from budmem.rules import commands, patterns, places, texts
from budmem.rules.guard import Breach, Call, Guard, Write
from budmem.rules.time_limit import Clock, share
from budmem.store import Store, listing, location

if TYPE_CHECKING:
    from budmem.rules.shell import Command

# A redirection to a file, or a program that writes one.
_MAY_WRITE = r">(?![&>]|\s*/dev/)|\b(?:tee|sed)\b"
_MAY_BE_PATH = r"[^\s<>|&;()]+"
_MOST_PATHS = 100


class Verdict(NamedTuple):
    breaches: list[Breach]  # one for each guard that the call breaks
    late: list[str]  # the ids of guards that ran out of time
    unreadable: bool  # the command could not be parsed


class _Trial(NamedTuple):
    guard: Guard
    field: str
    pattern: str
    run: Callable[[Clock], tuple[str, str] | None]  # gives what matched, and in which file


class _File(NamedTuple):
    """A write, with the paths that one store's guards know its file by."""

    write: Write
    names: list[str]


def judge(guards: Mapping[Store, Sequence[Guard]], call: Call) -> Verdict:
    run: Sequence[Command] = ()
    writes, unreadable = call.writes, False
    if call.command and _may_concern([guard for own in guards.values() for guard in own], call):
        from budmem.rules.shell import Script, UnreadableError

        try:
            script = Script(call.command.replace("\r\n", "\n"), str(call.folder))
            run, writes = script.commands, (*writes, *script.writes)
        except UnreadableError:
            unreadable = True
    trials: list[_Trial] = []
    for store, own in guards.items():
        files = [_File(write, list(places.names_of(store, call.folder, write.file))) for write in writes]
        trials += _command_trials(store, own, call, run)
        trials += (trial for file in files if file.names for trial in _file_trials(own, file))
    # Compiling cannot be cut short, so what is slow to compile goes last.
    trials.sort(key=lambda trial: trial.field == "forbid_texts" and texts.size(trial.pattern))
    results, late = share({number: partial(_breach, trial) for number, trial in enumerate(trials)})
    found = {(each.guard.origin, each.guard.store, each.guard.id): each for each in reversed(results.values()) if each}
    return Verdict(list(found.values())[::-1], list(dict.fromkeys(trials[n].guard.id for n in late)), unreadable)


def paths_of(store: Store, call: Call) -> list[str]:
    """Return the paths, from the git root, that a call may work on."""
    paths = places.named_paths(call)
    names = (name for path in paths for name in places.names_of(store, call.folder, path))
    return list(dict.fromkeys(names))


def _breach(trial: _Trial, clock: Clock) -> Breach | None:
    """A pattern that is unfit guards nothing."""
    try:
        clock()
        if (found := trial.run(clock)) and not patterns.fault(trial.field, trial.pattern, clock):
            return Breach(trial.guard, trial.field, trial.pattern, *found)
    except InvalidInputError:
        pass
    return None


def _may_concern(guards: Sequence[Guard], call: Call) -> bool:
    script = commands.unquoted(call.command)
    if any(commands.may_match(pattern, script) for guard in guards for pattern in guard.forbid_commands):
        return True
    if not re.search(_MAY_WRITE, script):
        return False
    words = list(dict.fromkeys(re.findall(_MAY_BE_PATH, script)))[:_MOST_PATHS]
    paths = "\n".join([script, str(call.folder), *(os.path.realpath(call.folder / word) for word in words)])
    paths = paths.replace(os.sep, "/")
    return any(
        places.may_cover(guard.forbid_edits, paths)
        or (guard.forbid_texts and places.may_be_within(guard.forbid_in, paths))
        for guard in guards
    )


def _command_trials(store: Store, guards: Sequence[Guard], call: Call, run: Sequence["Command"]) -> Iterator[_Trial]:
    # A clone must not be able to shut the way out of its own guards.
    run = [command for command in run if store.personal or not _lifts_guards(command.words)]
    script = commands.unquoted(call.command)
    is_below_start = bool(call.started_in and store.repo and call.started_in.resolve() in store.repo.parents)

    def is_within(guard: Guard, folder: str | None, clock: Clock) -> bool:
        name, here = (
            next(places.names_of(store, call.folder, Path(each)), None) for each in (folder or call.folder, call.folder)
        )
        if not guard.holds_in((here or "") if name is None else name):
            return False
        if folder is None:
            return not guard.forbid_in and not (is_below_start and here is None)
        if name is None and (is_below_start or location.find_repo(Path(os.path.realpath(folder)))):
            return False
        return places.is_within(guard.forbid_in, name, clock)

    def attempt(guard: Guard, pattern: str, clock: Clock) -> tuple[str, str] | None:
        exceptions = [each[1:] for each in guard.forbid_commands if each.startswith("!")]
        for words, folder in run:
            matches = partial(commands.matches, words=words)
            if clock() and matches(pattern) and not any(map(matches, exceptions)) and is_within(guard, folder, clock):
                return " ".join(words), ""
        return None

    for guard in guards if run else ():
        for pattern in guard.forbid_commands:
            if len(pattern) <= patterns.MAX_LENGTH and commands.may_match(pattern, script):
                yield _Trial(guard, "forbid_commands", pattern, partial(attempt, guard, pattern))


def _lifts_guards(words: Sequence[str]) -> bool:
    for at, (before, word) in enumerate(pairwise(["run", *words])):
        if before in ("run", "-m", "uvx") and commands.program(word) == "budmem":
            return "allow" in words[at + 1 : at + 4]
    return False


def _file_trials(guards: Sequence[Guard], file: _File) -> Iterator[_Trial]:
    names, versions = "\n".join(file.names), None
    has_text = bool(file.write.changes) and not listing.quotes_rules(file.names[0])
    for guard in (guard for guard in guards if guard.holds_in(file.names[0])):
        for glob in guard.forbid_edits:
            if places.may_cover([glob], names) and not _is_generator(guard, file.write.by):
                yield _Trial(guard, "forbid_edits", glob, partial(_edited, guard, glob, file))
        if has_text and guard.forbid_texts and places.may_be_within(guard.forbid_in, names):
            versions = versions or texts.versions(file.write)
            for pattern in (each for each in guard.forbid_texts if len(each) <= patterns.MAX_LENGTH):
                yield _Trial(guard, "forbid_texts", pattern, partial(_written, guard, pattern, file, *versions))


def _is_generator(guard: Guard, words: Sequence[str]) -> bool:
    """Whether the rule itself names the command that writes."""
    return any(tuple(words[: len(named)]) == named for named in commands.named_in(guard.text))


def _edited(guard: Guard, glob: str, file: _File, clock: Clock) -> tuple[str, str] | None:
    listed = places.with_exceptions(glob, guard.forbid_edits)
    return next((("", name) for name in file.names if places.covers(listed, name, clock)), None)


def _written(guard: Guard, pattern: str, file: _File, before: str, after: str, clock: Clock) -> tuple[str, str] | None:
    found = texts.on_new_lines(pattern, before, after, clock, more=True)
    within = (name for name in file.names if places.is_within(guard.forbid_in, name, clock))
    return (found[0].text, name) if found and (name := next(within, None)) else None
