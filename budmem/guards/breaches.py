"""Try a tool call on the guards. No library is loaded until a guard may concern the call."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from budmem.errors import InvalidInputError
from budmem.guards import patterns, places, screening
from budmem.guards.guard import Breach, Call, Command, Guard, Write
from budmem.guards.time_limit import Clock, share
from budmem.store import Store, listing, location

if TYPE_CHECKING:
    from budmem.guards.branches import Checkouts


class Verdict(NamedTuple):
    breaches: list[Breach]  # one for each guard that the call breaks
    late: list[str]  # the ids of guards that ran out of time
    unreadable: bool  # the command could not be parsed


class _Trial(NamedTuple):
    guard: Guard
    field: str
    pattern: str
    run: Callable[[Clock], tuple[str, str] | None]  # gives what matched, and in which file
    size: int = 0  # of a regular expression


class _Place(NamedTuple):
    """A file or a folder, with the paths from the git root that one store's guards know it by."""

    names: list[str]
    ignores_case: bool

    def spelt(self, globs: Sequence[str]) -> Sequence[str]:
        """Return paths or globs as the disk compares them."""
        return [glob.lower() for glob in globs] if self.ignores_case else globs

    def first(self, test: Callable[..., bool], globs: Sequence[str], *more: Clock) -> str | None:
        """Return the first name that passes one of the tests in `places`."""
        for name, spelling in zip(self.names, self.spelt(self.names), strict=True):
            if test(self.spelt(globs), spelling, *more):
                return name
        return None


def judge(guards: Mapping[Store, Sequence[Guard]], call: Call) -> Verdict:
    line = screening.Line(call.command)
    trials: list[_Trial] = []
    # Each store uses its own wrappers, so that a clone has no say in personal guards.
    readings: dict[tuple[str, ...], _Actions] = {}
    for store, own in guards.items():
        if not (own and (call.writes or screening.may_concern(own, call, line))):
            continue
        wrappers = store.config.wrappers
        if wrappers not in readings:
            readings[wrappers] = _Actions(call, wrappers)
        trials += _Trials(store, call, readings[wrappers]).of(own, line)
    # Compiling cannot be cut short, so what is slow to compile goes last.
    trials.sort(key=lambda trial: trial.size)
    results, late = share({number: partial(_breach, trial) for number, trial in enumerate(trials)})
    found: dict[tuple[str, str, str], Breach] = {}
    for breach in filter(None, results.values()):
        found.setdefault((breach.guard.origin, breach.guard.store, breach.guard.id), breach)
    late_ids = list(dict.fromkeys(trials[number].guard.id for number in late))
    return Verdict(
        list(found.values()), late_ids, any(each.is_unreadable for each in readings.values())
    )


def paths_of(store: Store, call: Call) -> list[str]:
    """Return the paths, from the git root, that a call may work on."""
    paths = places.named_paths(call)
    names = (name for path in paths for name in places.names_of(store, call.folder, path))
    return list(dict.fromkeys(names))


def _breach(trial: _Trial, clock: Clock) -> Breach | None:
    """Run a trial and return its breach, if any. A pattern that is unfit guards nothing."""
    try:
        clock()
        found = trial.run(clock)
    except InvalidInputError:
        return None
    if not found or patterns.fault(trial.field, trial.pattern, clock, trial.guard.forbid_in):
        return None
    return Breach(trial.guard, trial.field, trial.pattern, *found)


class _Actions:
    """The commands that a call runs, and the files that it writes."""

    def __init__(self, call: Call, wrappers: Sequence[str]) -> None:
        self.commands: Sequence[Command] = ()
        self.writes, self.is_unreadable = call.writes, False
        if call.command:
            from budmem.guards import shell

            try:
                script = shell.read(call.command, call.folder, call.dialect, wrappers)
                self.commands, self.writes = script.commands, (*call.writes, *script.writes)
            except shell.UnreadableError:
                self.is_unreadable = True

    def is_on_branch(self, guard: Guard, folder: Path, position: int, clock: Clock) -> bool:
        """Whether the guard holds on a folder's branch, just before the command at a position."""
        if not places.split_branches(guard.forbid_in)[1]:
            return True
        branch = self._checkouts.branch(folder, position)
        return branch is not None and places.is_on(guard.forbid_in, branch, clock)

    @cached_property
    def _checkouts(self) -> "Checkouts":
        from budmem.guards.branches import Checkouts

        return Checkouts(self.commands)


class _Trials:
    """Makes a trial of each pattern of one store's guards that may match a call."""

    def __init__(self, store: Store, call: Call, actions: _Actions) -> None:
        self._store, self._call, self._actions = store, call, actions

    def of(self, guards: Sequence[Guard], line: screening.Line) -> Iterator[_Trial]:
        if self._actions.commands:
            for guard in guards:
                for pattern in filter(line.may_match, guard.forbid_commands):
                    yield _Trial(
                        guard,
                        "forbid_commands",
                        pattern,
                        partial(self._command_breach, guard, pattern),
                    )
        for write in self._actions.writes:
            place = self._place(write.file)
            if place.names:
                yield from self._of_write(guards, write, place)

    def _of_write(self, guards: Sequence[Guard], write: Write, place: _Place) -> Iterator[_Trial]:
        from budmem.guards import texts

        versions = None
        has_text = bool(write.changes) and not listing.quotes_rules(place.names[0])
        for guard in guards:
            if not guard.holds_in(place.names[0]):
                continue
            for glob in guard.forbid_edits:
                if place.first(places.may_cover, [glob]) is not None:
                    yield _Trial(
                        guard,
                        "forbid_edits",
                        glob,
                        partial(self._edit_breach, guard, glob, write, place),
                    )
            if (
                has_text
                and guard.forbid_texts
                and place.first(places.may_be_within, guard.forbid_in)
            ):
                versions = versions or texts.versions(write)
                for pattern in guard.forbid_texts:
                    if len(pattern) <= patterns.MAX_LENGTH:
                        written = partial(self._text_breach, guard, pattern, write, place, versions)
                        yield _Trial(guard, "forbid_texts", pattern, written, texts.size(pattern))

    def _place(self, path: Path) -> _Place:
        repo = location.find_repo(path)
        names = places.names_of(self._store, self._call.folder, path)
        return _Place(list(names), repo is not None and places.ignores_case(repo))

    def _command_breach(self, guard: Guard, pattern: str, clock: Clock) -> tuple[str, str] | None:
        from budmem.guards import commands

        listed = places.with_exceptions(pattern, guard.forbid_commands)
        for position, command in enumerate(self._actions.commands):
            clock()
            if not commands.first_match(listed, command):
                continue
            # A clone must not be able to shut the way out of its own guards.
            if commands.lifts_guards(command.words) and not self._store.personal:
                continue
            if self._holds_for(guard, command.folder, position, clock):
                return " ".join(command.words), ""
        return None

    def _holds_for(self, guard: Guard, folder: str | None, position: int, clock: Clock) -> bool:
        """Whether a guard is in force for the command at a position, which works in a folder."""
        if folder is None and guard.forbid_in:
            return False
        path = self._call.folder if folder is None else Path(folder)
        place = self._place(path)
        if place.names:
            is_within = place.first(places.is_within, guard.forbid_in, clock) is not None
            holds = is_within and guard.holds_in(place.names[0])
        else:
            holds = self._holds_outside(guard, path) and places.is_within(
                guard.forbid_in, None, clock
            )
        return holds and self._actions.is_on_branch(guard, path, position, clock)

    def _holds_outside(self, guard: Guard, folder: Path) -> bool:
        """Whether a guard holds in a folder outside its project.

        A project's guard follows its own agent to a folder such as /tmp, but to no other
        repository.
        """
        start, repo = self._call.started_in, self._store.repo
        if start and repo and start.resolve() in repo.parents:
            return False
        if location.find_repo(Path(os.path.realpath(folder))):
            return False
        return guard.holds_in(next(iter(self._place(self._call.folder).names), ""))

    def _edit_breach(
        self, guard: Guard, glob: str, write: Write, place: _Place, clock: Clock
    ) -> tuple[str, str] | None:
        name = place.first(places.covers, places.with_exceptions(glob, guard.forbid_edits), clock)
        if name is None or _is_generator(guard, write.by):
            return None
        if self._actions.is_on_branch(guard, write.file.parent, write.position, clock):
            return "", name
        return None

    def _text_breach(
        self,
        guard: Guard,
        pattern: str,
        write: Write,
        place: _Place,
        versions: tuple[str, str],
        clock: Clock,
    ) -> tuple[str, str] | None:
        from budmem.guards import texts

        found = texts.on_new_lines(pattern, *versions, clock)
        name = place.first(places.is_within, guard.forbid_in, clock) if found else None
        if name and self._actions.is_on_branch(guard, write.file.parent, write.position, clock):
            return found[0].text, name
        return None


def _is_generator(guard: Guard, words: Sequence[str]) -> bool:
    """Whether the rule itself names the command that writes."""
    from budmem.guards import commands

    return any(tuple(words[: len(named)]) == named for named in commands.named_in(guard.text))
