"""Find the commands that a shell line runs and the files that it writes, without running it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from budmem.guards import places, programs
from budmem.guards.guard import Change, Command, Dialect, Write
from budmem.guards.options import Reading
from budmem.guards.steps import Block, Choice, Items, Simple, UnreadableError, Words

__all__ = ["Script", "UnreadableError", "read"]

MAX_BYTES = 200 * 1024
_MOST_PARSED = 5 * MAX_BYTES  # in all, since each script within a script is parsed anew
_MOST_WRAPPERS = 20  # around one command
_MOST_NEEDS = 100  # the latest are kept, or a long chain would cost the square of its length
# Each `cd` lengthens the path, and each of its folders is looked at for every write.
_LONGEST_PATH, _DEEPEST_PATH = 4096, 64


class Script(NamedTuple):
    commands: list[Command]  # in order: each as it is written, and again behind each wrapper
    writes: list[Write]


def read(
    line: str, folder: str | Path | None, dialect: Dialect = "posix", wrappers: Sequence[str] = ()
) -> Script:
    """Read a line that starts in `folder`. `wrappers` are the user's, beyond those that are known.

    Raises UnreadableError for a line that cannot be parsed.
    """
    walk = _Walk(wrappers)
    start = _State(dialect, None if folder is None else str(folder))
    try:
        end = walk.script(line.replace("\r\n", "\n"), start)
    except RecursionError:
        raise UnreadableError from None
    for position in end.succeeded:
        walk.commands[position] = walk.commands[position]._replace(is_vouched_for=True)
    return Script(walk.commands, walk.writes)


class _State(NamedTuple):
    """What is known at a point of a script. After a step, it assumes that the step succeeded."""

    dialect: Dialect
    folder: str | None  # None once only running the script would tell
    succeeded: tuple[int, ...] = ()  # positions of commands
    printed: str | None = None  # the output of the last step
    is_optional: bool = False  # in a branch, a fallback or a loop
    pipefail: bool = False
    previous: str | None = None  # the folder of `cd -`
    pushed: tuple[str | None, ...] = ()


class _Walk:
    """Goes through the steps of a script as a shell would, and notes what they run and write."""

    def __init__(self, wrappers: Sequence[str]) -> None:
        self.commands: list[Command] = []
        self.writes: list[Write] = []
        self._wrappers, self._parsed = wrappers, 0

    def script(self, text: str, state: _State) -> _State:
        size = len(text.encode())
        self._parsed += size
        if size > MAX_BYTES or self._parsed > _MOST_PARSED:
            raise UnreadableError
        # Each parser is imported only when needed, because a hook waits for it.
        if state.dialect == "posix":
            from budmem.guards.bash import parse
        elif state.dialect == "powershell":
            from budmem.guards.powershell import parse
        else:
            from budmem.guards.cmd import parse
        return self._sequence(parse(text), state)

    def _sequence(self, items: Items, state: _State) -> _State:
        """Statements, each of which runs whether or not the one before it succeeded."""
        last, exits_on_error = state, False
        for statement, end in _split(items, ";", "&"):
            after = self._chain(statement, state)
            last = state if end == "&" else after
            exits_on_error = programs.shell_option(_words(statement), "errexit", exits_on_error)
            links = [link for link, _ in _split(statement, "&&", "||")]
            falls_back_to_exit = programs.fails(_words(links[-1]))
            ends_on_failure = (exits_on_error and len(links) == 1) or falls_back_to_exit
            state = last if ends_on_failure else last._replace(succeeded=state.succeeded)
        return last

    def _chain(self, items: Items, start: _State) -> _State:
        """Pipelines that are joined by `&&` and `||`."""
        state, operator = start, "&&"
        for pipeline, next_operator in _split(items, "&&", "||"):
            if operator == "&&":
                state = self._pipeline(pipeline, state)
            else:
                self._pipeline(
                    pipeline, state._replace(succeeded=start.succeeded, is_optional=True)
                )
                if not programs.fails(_words(pipeline)):
                    state = state._replace(succeeded=start.succeeded)
            operator = next_operator
        return state

    def _pipeline(self, items: Items, start: _State) -> _State:
        steps = [item for item in items if not isinstance(item, str)]
        state = start._replace(printed=None)
        if len(steps) == 1:
            return self._step(steps[0], state)
        succeeded = start.succeeded
        for step in steps:
            first = len(self.commands)
            after = self._step(step, state)
            own = tuple(position for position in after.succeeded if position >= first)
            succeeded = (succeeded[-_MOST_NEEDS:] if start.pipefail else start.succeeded) + own
            # Only PowerShell runs the steps of a pipe in the shell itself, where a `cd` lasts.
            state = (
                after if start.dialect == "powershell" else state._replace(printed=after.printed)
            )
            state = state._replace(succeeded=start.succeeded)
        return state._replace(succeeded=succeeded[-_MOST_NEEDS:])

    def _step(self, step: Simple | Block | Choice, state: _State) -> _State:
        if isinstance(step, Simple):
            return self._simple(step, state)
        if isinstance(step, Choice):
            return self._choice(step, state)
        after = self._sequence(step.items, state)
        succeeded = state.succeeded if step.hides_status else after.succeeded
        return (state if step.keeps_folder else after)._replace(succeeded=succeeded, printed=None)

    def _choice(self, step: Choice, start: _State) -> _State:
        passed = self._sequence(step.condition, start)
        failed = passed._replace(succeeded=start.succeeded, printed=None)
        then = self._sequence(step.then, passed._replace(is_optional=True))
        otherwise = self._sequence(step.otherwise, failed._replace(is_optional=True))
        return failed._replace(folder=then.folder if then.folder == otherwise.folder else None)

    def _simple(self, step: Simple, state: _State) -> _State:
        self._sequence(step.substitutions, state)
        if step.stdin is not None:
            state = state._replace(printed=step.stdin)
        first = len(self.commands)
        after, innermost = self._run(step.words, state) if step.words else (state, ())
        for target, appends, is_output in step.redirections:
            text = after.printed if is_output else None
            self._write(programs.Output(target, text, appends), state, innermost, first)
        return after

    def _run(self, words: Words, state: _State, depth: int = 0) -> tuple[_State, Words]:
        """Return the state after a command, and the words that stand behind all its wrappers."""
        reading, stdin, position = Reading(words, state.dialect), state.printed, len(self.commands)
        inner = programs.inner(words, reading, state.dialect, stdin, self._wrappers)
        folder = state.folder
        for word in programs.folders(reading, state.dialect):
            folder = _path(word, folder, state.dialect)
        self.commands.append(
            Command(words, folder, state.dialect, state.succeeded, state.is_optional)
        )
        for output in programs.outputs(reading, state.dialect, state.folder, stdin):
            self._write(output, state, words, position)

        after, innermost = _after_builtin(words, reading, state), words
        after = after._replace(printed=programs.printed(words, reading, state.dialect, stdin))
        if inner and depth < _MOST_WRAPPERS:
            within = state._replace(folder=folder, dialect=inner.dialect)
            if inner.words:
                within, innermost = self._run(inner.words, within, depth + 1)
            else:
                within = self._inner_script(inner.script, within._replace(pipefail=False))
            after = within if inner.is_same_shell else state
            after = after._replace(succeeded=within.succeeded, printed=within.printed)
        return after._replace(succeeded=(*after.succeeded, position)[-_MOST_NEEDS:]), innermost

    def _inner_script(self, text: str, state: _State) -> _State:
        """If the script of `sh -c` cannot be read, the commands around it still count."""
        try:
            return self.script(text, state)._replace(printed=None)
        except UnreadableError:
            return state._replace(printed=None)

    def _write(self, output: programs.Output, state: _State, by: Words, position: int) -> None:
        path = _path(output.file, state.folder, state.dialect)
        if not path or path.startswith("/dev/") or output.file.lower() == "nul":
            return
        changes: tuple[Change, ...] = ()
        if output.text is not None:
            changes = (Change("" if output.appends else None, output.text),)
            # A file that is written in several parts is judged as a whole.
            if self.writes and self.writes[-1].file == Path(path) and self.writes[-1].changes:
                changes = self.writes.pop().changes + changes
        self.writes.append(Write(Path(path), changes, by, position))


def _split(items: Items, *operators: str) -> Iterator[tuple[Items, str]]:
    """Yield each part that is not empty, with the operator that ends it."""
    start = 0
    for end, item in enumerate([*items, operators[0]]):
        if isinstance(item, str) and item in operators:
            if end > start:
                yield items[start:end], item
            start = end + 1


def _words(items: Items) -> Words:
    """Return the words of the items if they are one simple command, and otherwise none."""
    return items[0].words if len(items) == 1 and isinstance(items[0], Simple) else ()


def _after_builtin(words: Words, reading: Reading, state: _State) -> _State:
    """Follow `cd`, `pushd`, `popd` and `set -o pipefail`."""
    move, target = programs.move(reading, state.dialect)
    if not move:
        return state._replace(pipefail=programs.shell_option(words, "pipefail", state.pipefail))
    moved = state._replace(previous=state.folder)
    if move == "popd":
        return moved._replace(
            folder=state.pushed[-1] if state.pushed else None, pushed=state.pushed[:-1]
        )
    if move == "pushd":
        moved = moved._replace(pushed=(*state.pushed[-_DEEPEST_PATH:], state.folder))
    return moved._replace(
        folder=state.previous if target == "-" else _path(target, state.folder, state.dialect)
    )


def _path(word: str, folder: str | None, dialect: Dialect) -> str | None:
    """Return where a word leads from a folder, or None if a variable or a wildcard decides."""
    word = places.native(word if dialect == "posix" else word.replace("\\", "/"))
    marks = {"posix": "$`*?", "powershell": "$*?(", "cmd": "%*?"}[dialect]
    if any(mark in word for mark in marks) or (folder is None and not os.path.isabs(word)):
        return None
    if word == ".":
        return folder
    path = os.path.join(folder or "", word)
    is_short = len(path) <= _LONGEST_PATH and os.path.normpath(path).count(os.sep) <= _DEEPEST_PATH
    return path if is_short else None
