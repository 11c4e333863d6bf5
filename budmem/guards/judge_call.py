"""Check a tool call against the guards.

This runs before every tool call. So most guards are ruled out by the text of the command alone, and
no parser or other library is loaded until a guard may concern the call. That first test uses no
regular expression, since compiling one would cost more than the whole test.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from budmem.errors import InvalidInputError
from budmem.guards import path_patterns, pattern_limits, program_options
from budmem.guards.guard import Breach, Call, Clock, Command, Guard, Write
from budmem.guards.pattern_limits import share
from budmem.store import Store, listing, location

if TYPE_CHECKING:
    from budmem.guards.branches import Checkouts


_PUNCTUATION = str.maketrans(dict.fromkeys("!#$%&()*+,./:;<=>?@[]^`{|}~", " "))
# Words that suggest that a command writes a file. The last three are from PowerShell: "content" is
# in `Set-Content`, "ac" is short for `Add-Content`, and "out" is in `Out-File`.
_WRITERS = {"tee", "sed", "content", "ac", "out"}
_MOST_PATHS = 100
# In a guard's pattern, `-abc` is read as the three options `-a -b -c`. That is done only up to this
# many letters. A longer word may be an option with its value attached, or one option's name.
_MOST_LETTERS = 3


class ShellLine:
    """A shell line, lower-cased and without quotes, for quick tests that avoid parsing it."""

    def __init__(self, line: str) -> None:
        text = _unquoted(line)
        # A backslash may be an escape, a Windows path separator, or part of a `\n` for `printf`.
        # Keep all three readings, so that a test can match any of them.
        if "\\" in text:
            readings = (text.replace("\\", ""), text.replace("\\", "/"), text.replace("\\n", "\n"))
            text = "\n".join(readings)
        self.text = text
        spaced = text.translate(_PUNCTUATION)
        self._words = set(spaced.replace("-", " ").split())
        short_options = (word for word in spaced.split() if word[0] == "-" and word[1:2] != "-")
        self._letters = set("".join(short_options))

    def may_match(self, pattern: str) -> bool:
        """Whether the line has every word of a guard's command pattern, and so may match it.

        An option also counts if the line has a synonym, such as `-f` for `--force`. Return False
        for a pattern that starts with `!`, since it states an exception and forbids nothing.
        """
        if pattern.startswith("!") or len(pattern) > pattern_limits.MAX_LENGTH:
            return False
        words = _unquoted(pattern).replace("\\", "*").split()
        if not words or not self._has_program(words[0]):
            return False
        return all(
            self._has_option(word) if word.startswith("-") else self._has(word)
            for word in words[1:]
        )

    def may_write(self) -> bool:
        """Whether the line has a redirection to a file, or a program that writes a file."""
        if not self._words.isdisjoint(_WRITERS):
            return True
        targets = (part.lstrip() for part in self.text.split(">")[1:])
        return any(target and not target.startswith(("&", "/dev/", "$null")) for target in targets)

    def _has(self, word: str) -> bool:
        return all(piece in self.text for piece in word.removeprefix("./").split("*"))

    def _has_program(self, word: str) -> bool:
        """Whether the line contains the name of the program `word`, or an alias of it.

        An alphanumeric name must be a whole word, since `rm` is a substring of many other words.
        """
        names = program_options.program_names(word.removesuffix(".exe"))
        if len(names) == 1 and not names[0].isalnum():
            return self._has(names[0])
        return any(self._words.issuperset(name.split("-")) for name in names)

    def _has_option(self, word: str) -> bool:
        name, _, value = word.partition("=")
        if self._has(name):
            return self._has(value)
        if name.startswith("--"):
            names = [name]
        elif name[1:].isalpha() and len(name) <= 1 + _MOST_LETTERS:
            names = [f"-{letter}" for letter in name[1:]]
        else:
            names = [name[:2]]
        return all(any(map(self._spells, program_options.option_names(each))) for each in names)

    def _spells(self, name: str) -> bool:
        return name[1] in self._letters if len(name) == 2 else name in self.text


def _unquoted(text: str) -> str:
    return text.replace("'", "").replace('"', "").lower()


class CallVerdict(NamedTuple):
    breaches: list[Breach]  # one for each guard that the call breaks
    late: list[str]  # the ids of guards that ran out of time
    unreadable: bool  # the command could not be parsed


class _Trial(NamedTuple):
    guard: Guard
    field: str
    pattern: str
    # Tests the pattern. Returns (matched text, file path), or None if it does not match.
    run: Callable[[Guard, str, Clock], tuple[str, str] | None]
    size: int = 0  # the size of a regular expression, so that large ones can be tried last


class _Place(NamedTuple):
    """A file or folder that a tool call touches, ready to be matched against one store's guards.

    `names` holds its path from the git root. If it is reached through a symbolic link, `names` may
    hold both the resolved path and the path as given. `names` is empty if the store's guards do not
    apply to this file or folder.
    """

    names: list[str]
    ignores_case: bool

    def spelt(self, globs: Sequence[str]) -> Sequence[str]:
        """Return paths or globs in lower case if the file system ignores case, else as given."""
        return [glob.lower() for glob in globs] if self.ignores_case else globs

    def first(self, test: Callable[..., bool], globs: Sequence[str], *more: Clock) -> str | None:
        """Return the first path in `names` that passes `test(globs, path, *more)`, or None.

        A file that is reached through a symbolic link can have two paths.
        """
        for name, spelling in zip(self.names, self.spelt(self.names), strict=True):
            if test(self.spelt(globs), spelling, *more):
                return name
        return None

    def is_under(self, guard: Guard) -> bool:
        """Whether this path is in the part of the repository where the guard applies.

        A guard from a subfolder's store, such as packages/web, applies only in that subfolder. A
        guard also does not apply in a subfolder whose own store overrides it.
        """
        path, only_in, *overridden = self.spelt(
            [self.names[0], guard.only_in, *guard.overridden_in]
        )
        return guard._replace(only_in=only_in, overridden_in=tuple(overridden)).holds_in(path)


def judge(guards: Mapping[Store, Sequence[Guard]], call: Call) -> CallVerdict:
    line, trials, is_unreadable = ShellLine(call.command), list[_Trial](), False
    # The setting `wrappers` lists programs that run another command, such as `uv run`. It changes
    # how the line is parsed. So parse the line for each store with that store's own setting.
    # Otherwise a cloned repository's settings could affect the user's personal guards.
    read = cache(partial(_read, call))
    for store, own in guards.items():
        if own and (call.writes or _may_concern(own, call, line)):
            script = read(store.config.wrappers)
            is_unreadable |= script is None
            trials += _Trials(store, call, *script or ((), ())).of(own, line)
    # Compiling a regular expression cannot be interrupted, so try the largest ones last, where they
    # cannot use up the time of the other patterns.
    trials.sort(key=lambda trial: trial.size)
    results, late = share({number: partial(_breach, trial) for number, trial in enumerate(trials)})
    found: dict[tuple[str, str, str], Breach] = {}
    for breach in filter(None, results.values()):
        found.setdefault((breach.guard.origin, breach.guard.store, breach.guard.id), breach)
    late_ids = dict.fromkeys(trials[number].guard.id for number in late)
    return CallVerdict(list(found.values()), list(late_ids), is_unreadable)


def _read(call: Call, wrappers: Sequence[str]) -> tuple[Sequence[Command], Sequence[Write]] | None:
    """Return the commands and file writes of a call's shell line, or None if it won't parse."""
    if not call.command:
        return (), ()
    from budmem.guards import shell_walker

    try:
        return shell_walker.read(call.command, call.folder, call.dialect, wrappers)
    except shell_walker.UnreadableError:
        return None


def paths_of(store: Store, call: Call) -> list[str]:
    """Return the paths, from the git root, that a call may work on."""
    paths = path_patterns.named_paths(call)
    names = (name for path in paths for name in path_patterns.names_of(store, call.folder, path))
    return list(dict.fromkeys(names))


def _breach(trial: _Trial, clock: Clock) -> Breach | None:
    """Test one pattern of a guard, and return a `Breach` if it matches the call.

    A pattern that is malformed, too long or matches everything is ignored, and gives None.
    """
    try:
        clock()
        found = trial.run(trial.guard, trial.pattern, clock)
    except InvalidInputError:
        return None
    if not found or pattern_limits.fault(trial.field, trial.pattern, clock, trial.guard.forbid_in):
        return None
    return Breach(trial.guard, trial.field, trial.pattern, *found)


class _Trials:
    """Builds a `_Trial`, a test to run later, for each guard pattern that may match a tool call."""

    def __init__(
        self, store: Store, call: Call, commands: Sequence[Command], writes: Sequence[Write]
    ) -> None:
        self._store, self._call, self._commands = store, call, commands
        self._writes = (*call.writes, *writes)

    def of(self, guards: Sequence[Guard], line: ShellLine) -> Iterator[_Trial]:
        if self._commands:
            for guard in guards:
                for pattern in filter(line.may_match, guard.forbid_commands):
                    yield _Trial(guard, "forbid_commands", pattern, self._command_breach)
        for write in self._writes:
            place = self._place(write.file)
            if place.names:
                yield from self._of_write(guards, write, place)

    def _of_write(self, guards: Sequence[Guard], write: Write, place: _Place) -> Iterator[_Trial]:
        from budmem.guards import text_patterns

        versions = None
        has_text = bool(write.changes) and not listing.quotes_rules(place.names[0])
        for guard in filter(place.is_under, guards):
            for glob in guard.forbid_edits:
                if place.first(path_patterns.may_cover, [glob]) is not None:
                    edited = partial(self._edit_breach, write, place)
                    yield _Trial(guard, "forbid_edits", glob, edited)
            watches_text = has_text and guard.forbid_texts
            if watches_text and place.first(path_patterns.may_be_within, guard.forbid_in):
                versions = versions or text_patterns.versions(write)
                written = partial(self._text_breach, write, place, versions)
                for pattern in guard.forbid_texts:
                    if len(pattern) <= pattern_limits.MAX_LENGTH:
                        yield _Trial(
                            guard, "forbid_texts", pattern, written, text_patterns.size(pattern)
                        )

    def _is_on_branch(self, guard: Guard, folder: Path, position: int, clock: Clock) -> bool:
        """Whether the guard applies on the git branch that is checked out in `folder`.

        A shell line can switch branches, so use the branch just before its command number
        `position`. A guard is limited to branches by a value such as `branch:main` in its `Forbid
        in` field. A guard without such a limit always applies. A guard with one does not apply if
        the branch is unknown.
        """
        if not path_patterns.split_branches(guard.forbid_in)[1]:
            return True
        branch = self._checkouts.branch(folder, position)
        return branch is not None and path_patterns.is_on(guard.forbid_in, branch, clock)

    @cached_property
    def _checkouts(self) -> "Checkouts":
        from budmem.guards.branches import Checkouts

        return Checkouts(self._commands)

    def _place(self, path: Path) -> _Place:
        repo = location.find_repo(path)
        names = path_patterns.names_of(self._store, self._call.folder, path)
        return _Place(list(names), repo is not None and path_patterns.ignores_case(repo))

    def _command_breach(self, guard: Guard, pattern: str, clock: Clock) -> tuple[str, str] | None:
        from budmem.guards import command_patterns

        listed = path_patterns.with_exceptions(pattern, guard.forbid_commands)
        for position, command in enumerate(self._commands):
            clock()
            if not command_patterns.first_match(listed, command):
                continue
            # Only a personal guard may block `budmem allow`. Otherwise a cloned repository could
            # forbid the very command that lifts its guards.
            if command_patterns.lifts_guards(command.words) and not self._store.personal:
                continue
            if self._holds_for(guard, command.folder, position, clock):
                return " ".join(command.words), ""
        return None

    def _holds_for(self, guard: Guard, folder: str | None, position: int, clock: Clock) -> bool:
        """Whether a guard applies to command number `position` of the shell line.

        `folder` is where that command runs, or None if that is unknown. In an unknown folder, a
        guard does not apply if its `Forbid in` field limits it to certain paths or branches.
        """
        if folder is None and guard.forbid_in:
            return False
        path = self._call.folder if folder is None else Path(folder)
        place = self._place(path)
        if place.names:
            is_within = place.first(path_patterns.is_within, guard.forbid_in, clock) is not None
            holds = is_within and place.is_under(guard)
        else:
            holds = self._holds_outside(guard, path) and path_patterns.is_within(
                guard.forbid_in, None, clock
            )
        return holds and self._is_on_branch(guard, path, position, clock)

    def _holds_outside(self, guard: Guard, folder: Path) -> bool:
        """Whether a project's guard applies to a command run in `folder`, outside the project.

        The guard applies if an agent working in the project goes to a folder such as /tmp. It does
        not apply if `folder` is in another git repository, or if the agent was started in a folder
        above the project.
        """
        start, repo = self._call.started_in, self._store.repo
        if start and repo and start.resolve() in repo.parents:
            return False
        if location.find_repo(Path(os.path.realpath(folder))):
            return False
        return guard.holds_in(next(iter(self._place(self._call.folder).names), ""))

    def _edit_breach(
        self, write: Write, place: _Place, guard: Guard, glob: str, clock: Clock
    ) -> tuple[str, str] | None:
        name = place.first(
            path_patterns.covers, path_patterns.with_exceptions(glob, guard.forbid_edits), clock
        )
        if name is None or _is_generator(guard, write.by):
            return None
        if self._is_on_branch(guard, write.file.parent, write.position, clock):
            return "", name
        return None

    def _text_breach(
        self,
        write: Write,
        place: _Place,
        versions: tuple[str, str],
        guard: Guard,
        pattern: str,
        clock: Clock,
    ) -> tuple[str, str] | None:
        from budmem.guards import text_patterns

        found = text_patterns.on_new_lines(pattern, *versions, clock)
        name = place.first(path_patterns.is_within, guard.forbid_in, clock) if found else None
        if name and self._is_on_branch(guard, write.file.parent, write.position, clock):
            return found[0].text, name
        return None


def _is_generator(guard: Guard, words: Sequence[str]) -> bool:
    """Whether the guard's text names the command `words` in backticks.

    Take the rule "Do not edit api.py. Run `make api`." Here `make api` is assumed to generate the
    forbidden file, so that command is allowed to write it.
    """
    from budmem.guards import command_patterns

    return any(
        tuple(words[: len(named)]) == named for named in command_patterns.named_in(guard.text)
    )


def _may_concern(guards: Sequence[Guard], call: Call, line: ShellLine) -> bool:
    """Whether a call's command may run or write something that one of the guards forbids."""
    if any(line.may_match(pattern) for guard in guards for pattern in guard.forbid_commands):
        return True
    if not line.may_write():
        return False
    words = list(dict.fromkeys(path_patterns.words_in(call)))
    real = [os.path.realpath(call.folder / word) for word in words[:_MOST_PATHS]]
    paths = "\n".join([line.text, str(call.folder), *real]).replace(os.sep, "/").lower()
    for guard in guards:
        if path_patterns.may_cover([glob.lower() for glob in guard.forbid_edits], paths):
            return True
        if guard.forbid_texts and path_patterns.may_be_within(
            [glob.lower() for glob in guard.forbid_in], paths
        ):
            return True
    return False
