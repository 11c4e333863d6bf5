"""Find the commands that a shell line runs and the files that it writes, without running it."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from budmem.guards import path_patterns, program_options
from budmem.guards.command_patterns import ASSIGNMENT, Quoted, Reading, lifts_guards
from budmem.guards.guard import Change, Command, Dialect, Write
from budmem.guards.script_outline import (
    Conditional,
    Group,
    Items,
    Redirection,
    Simple,
    UnreadableError,
    Words,
)

__all__ = ["Script", "UnreadableError", "read"]

MAX_BYTES = 200 * 1024
# The most bytes to parse for one command line, in total. A nested script, as in `sh -c '...'`, is
# parsed a second time, so the total can exceed the length of the line.
_MOST_PARSED = 5 * MAX_BYTES
_MOST_WRAPPERS = 20  # the most nested wrappers, such as `sudo` or `env`, to look through
# For each command, remember only this many of the earlier commands that must have succeeded.
# Otherwise a long `&&` chain would take quadratic time.
_MOST_NEEDS = 100
# A path with more characters or more folders than this is treated as unknown. Repeated `cd`s can
# grow a path without limit. That would slow the checks, which examine every folder of the path for
# every write.
_LONGEST_PATH, _DEEPEST_PATH = 4096, 64


# Prefixes that run the rest of the line as a command: `rtk git status` runs `git status`. The user
# can add more, in the same format, with the `wrappers` setting.
_PREFIXES = ("rtk proxy", "rtk err", "rtk test", "rtk")
_IN_SAME_SHELL = ("builtin", "command", "time")
_MOVES = {"cd": "cd", "pushd": "pushd", "popd": "popd"}
_MOVES |= {"set-location": "cd", "push-location": "pushd", "pop-location": "popd"}
_WRITING_CMDLETS = ("set-content", "add-content", "out-file", "tee-object")
_CMD_TOKEN = r'&&|\|\||[&|\n]|\d?>&\d|\d?>>?|<|(?:"[^"]*"?|\^.?|[^\s"^&|<>])+'
_CMD_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "&": ";", "\n": ";"}


class Script(NamedTuple):
    # The commands in order; a wrapped command appears once per layer, so `sudo rm x` is followed by
    # `rm x`.
    commands: list[Command]
    writes: list[Write]


def read(
    line: str, folder: str | Path | None, dialect: Dialect = "posix", wrappers: Sequence[str] = ()
) -> Script:
    """Return the commands that a shell line would run from `folder`, and the files it would write.

    `wrappers` lists the user's own prefixes that run another command, in addition to built-in ones
    such as `sudo`. Raises UnreadableError for a line that cannot be parsed.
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
    """What is known about the shell at one point in a script.

    The state that is returned for a command describes the case in which that command succeeded.
    """

    dialect: Dialect
    folder: str | None  # the working folder; None if it cannot be known without running the script
    # Indexes in `_Walk.commands` of the commands that must have succeeded to get here.
    succeeded: tuple[int, ...] = ()
    printed: str | None = None  # the standard output of the previous step, or None if unknown
    # This point may be skipped: it is in a branch, in a loop or after `||`.
    is_optional: bool = False
    pipefail: bool = False
    previous: str | None = None  # the folder that `cd -` would return to
    pushed: tuple[str | None, ...] = ()


class _Inner(NamedTuple):
    """What a wrapper runs: a command in `words`, as for `sudo`, or a `script`, as for `sh -c`."""

    dialect: Dialect
    words: Words = ()
    script: str = ""
    # True if the wrapped command runs in the calling shell, as in `builtin cd web`. A `cd` then
    # also affects later commands.
    is_same_shell: bool = False


class _Output(NamedTuple):
    file: str
    text: str | None  # None if it is not known
    appends: bool = False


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
        # Import only the parser that is needed, because import time delays the agent's hook.
        if state.dialect == "posix":
            from budmem.guards.bash_parser import parse
        elif state.dialect == "powershell":
            from budmem.guards.powershell_parser import parse
        else:
            return self._sequence(_parse_cmd(text), state)
        return self._sequence(parse(text), state)

    def _sequence(self, items: Items, state: _State) -> _State:
        """Process statements separated by `;` or `&`, and return the state after the last of them.

        A statement normally runs even if the previous one failed, so earlier statements count as
        having succeeded only under `set -e` or with `|| exit`.
        """
        last, exits_on_error = state, False
        for statement, end in _split(items, ";", "&"):
            after = self._chain(statement, state)
            last = state if end == "&" else after
            exits_on_error = _shell_option(_words(statement), "errexit", exits_on_error)
            links = [link for link, _ in _split(statement, "&&", "||")]
            falls_back_to_exit = _fails(_words(links[-1]))
            ends_on_failure = (exits_on_error and len(links) == 1) or falls_back_to_exit
            state = last if ends_on_failure else last._replace(succeeded=state.succeeded)
        return last

    def _chain(self, items: Items, start: _State) -> _State:
        """Process pipelines joined by `&&` and `||`, and return the state after the whole chain."""
        state, operator = start, "&&"
        for pipeline, next_operator in _split(items, "&&", "||"):
            if operator == "&&":
                state = self._pipeline(pipeline, state)
            else:
                self._pipeline(
                    pipeline, state._replace(succeeded=start.succeeded, is_optional=True)
                )
                if not _fails(_words(pipeline)):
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
            # PowerShell runs a pipeline's steps in the current shell, so a `cd` affects later
            # steps. Other shells use subshells, so only the step's output is carried forward.
            state = (
                after if start.dialect == "powershell" else state._replace(printed=after.printed)
            )
            state = state._replace(succeeded=start.succeeded)
        return state._replace(succeeded=succeeded[-_MOST_NEEDS:])

    def _step(self, step: Simple | Group | Conditional, state: _State) -> _State:
        if isinstance(step, Simple):
            return self._simple(step, state)
        if isinstance(step, Conditional):
            return self._conditional(step, state)
        after = self._sequence(step.items, state)
        succeeded = state.succeeded if step.hides_status else after.succeeded
        return (state if step.keeps_folder else after)._replace(succeeded=succeeded, printed=None)

    def _conditional(self, step: Conditional, start: _State) -> _State:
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
            self._write(_Output(target, text, appends), state, innermost, first)
        return after

    def _run(self, words: Words, state: _State, depth: int = 0) -> tuple[_State, Words]:
        """Record a command, any command that it wraps, and the files that they write.

        Return the state afterwards, and the words of the innermost command: `rm x` for `sudo rm x`.
        """
        command, stdin, position = Reading(words, state.dialect), state.printed, len(self.commands)
        inner = _inner(command, stdin, self._wrappers)
        folder = _working_folder(command, state.folder)
        self.commands.append(
            Command(words, folder, state.dialect, state.succeeded, state.is_optional)
        )
        for output in _outputs(command, state.folder, stdin):
            self._write(output, state, words, position)

        after = _after_builtin(command, state)._replace(printed=_printed(command, stdin))
        innermost = words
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
        """Process a nested script, such as that of `sh -c`, and return the state after it.

        A parse error is ignored, so that the commands of the outer script are still checked.
        """
        try:
            return self.script(text, state)._replace(printed=None)
        except UnreadableError:
            return state._replace(printed=None)

    def _write(self, output: _Output, state: _State, by: Words, position: int) -> None:
        path = _path(output.file, state.folder, state.dialect)
        if not path or path.startswith("/dev/") or output.file.lower() == "nul":
            return
        changes: tuple[Change, ...] = ()
        if output.text is not None:
            changes = (Change("" if output.appends else None, output.text),)
            # Combine consecutive writes to the same file, so that guards check the resulting text
            # as a whole.
            if self.writes and self.writes[-1].file == Path(path) and self.writes[-1].changes:
                changes = self.writes.pop().changes + changes
        self.writes.append(Write(Path(path), changes, by, position))


def _split(items: Items, *operators: str) -> Iterator[tuple[Items, str]]:
    """Split `items` at `operators`, and yield each non-empty part with the operator after it."""
    start = 0
    for end, item in enumerate([*items, operators[0]]):
        if isinstance(item, str) and item in operators:
            if end > start:
                yield items[start:end], item
            start = end + 1


def _words(items: Items) -> Words:
    """Return the words of `items` if it is a single simple command, and otherwise `()`."""
    return items[0].words if len(items) == 1 and isinstance(items[0], Simple) else ()


def _after_builtin(command: Reading, state: _State) -> _State:
    """Return `state` updated for a `cd`, `pushd`, `popd` or `set -o pipefail` command."""
    is_posix = state.dialect == "posix"
    move = _MOVES.get(command.words[0] if is_posix else command.program)
    if not move:
        return state._replace(pipefail=_shell_option(command.words, "pipefail", state.pipefail))
    targets = (
        word for word in _arguments(command) if (state.dialect, word.lower()) != ("cmd", "/d")
    )
    target = next(targets, "~" if is_posix else ".")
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
    """Resolve the path in a shell word against the working folder `folder`.

    Return None if the result is unknown, because of a variable, a wildcard or an unknown `folder`,
    or if it is too long.
    """
    word = path_patterns.native(word if dialect == "posix" else word.replace("\\", "/"))
    marks = {"posix": "$`*?", "powershell": "$*?(", "cmd": "%*?"}[dialect]
    if any(mark in word for mark in marks) or (folder is None and not os.path.isabs(word)):
        return None
    if word == ".":
        return folder
    path = os.path.join(folder or "", word)
    is_short = len(path) <= _LONGEST_PATH and os.path.normpath(path).count(os.sep) <= _DEEPEST_PATH
    return path if is_short else None


def _inner(command: Reading, stdin: str | None, wrappers: Sequence[str]) -> _Inner | None:
    """Return the command or script that a wrapper such as `sudo` or `sh -c` runs, or None."""
    name, words, dialect = command.program, command.words, command.dialect
    if (ASSIGNMENT.match(words[0]) and dialect == "posix") or (name, dialect) == ("call", "cmd"):
        return _Inner(dialect, words[1:], is_same_shell=True)
    if name == "eval":
        return _Inner("posix", script=" ".join(words[1:]))
    if name == "invoke-expression":
        return _Inner("powershell", script=" ".join(_arguments(command)) or stdin or "")
    if name.lower() in ("pwsh", "powershell"):
        return _in_powershell(command, stdin)
    if name.lower() == "cmd":
        return _in_cmd(words)
    if name in program_options.SHELLS or name in program_options.WRAPPERS:
        return _behind_known_wrapper(command, stdin)
    # Never treat `budmem allow`, with which the user suspends a guard, as a wrapper. Otherwise a
    # repository could list `budmem allow` in its `wrappers` setting. In `budmem allow ID`, the ID
    # would then count as a command, and a guard could forbid it. The user could no longer suspend
    # that repository's guards.
    if lifts_guards(words):
        return None
    for wrapper in (*wrappers, *_PREFIXES):
        if rest := _behind_prefix(wrapper.split(), command):
            return _Inner(dialect, rest)
    return None


def _behind_known_wrapper(command: Reading, stdin: str | None) -> _Inner | None:
    name, words = command.program, command.words
    own, start = command.leading_options()
    names = {option.names[0] for option in own}
    if any(option.mark == "!" for option in own) or names & {"--help", "--version"}:
        return None
    if name in program_options.SHELLS and "-c" in names:
        return _Inner("posix", script="".join(words[start : start + 1]))
    if name in program_options.SHELLS and ("-s" in names or start == len(words)):
        return _Inner("posix", script=stdin or "")
    if name == "timeout":
        start += 1  # past the duration
    return _Inner(command.dialect, words[start:], is_same_shell=name in _IN_SAME_SHELL)


def _behind_prefix(wrapper: Sequence[str], command: Reading) -> Words:
    """Return the words of the command that `wrapper` runs, or `()` if there is no such command.

    `wrapper` holds the words of a prefix, such as `uv run`. The wrapped command follows that prefix
    and its options. If `wrapper` ends with `--`, the wrapped command starts only after a `--`.
    """
    if not wrapper or program_options.program(wrapper[0], command.dialect) != command.program:
        return ()
    operands = [each for each in command.operands[1:] if each.role != "value"]
    for wanted in (word for word in wrapper[1:] if word != "--"):
        if not operands or operands.pop(0).word != wanted:
            return ()
    for operand in operands:
        if operand.word == "--":
            return command.words[operand.position + 1 :]
        if operand.role == "operand" and wrapper[-1] != "--":
            break
    return command.words[operands[0].position :] if operands and wrapper[-1] != "--" else ()


def _in_powershell(command: Reading, stdin: str | None) -> _Inner | None:
    own, start = command.leading_options()
    names, rest = {name for option in own for name in option.names}, command.words[start:]
    if any(option.mark == "!" for option in own):
        return None
    if rest in ((), ("-",)):
        return _Inner("powershell", script=stdin or "")
    if "-file" in names or ("-command" not in names and rest[0].lower().endswith(".ps1")):
        return _Inner("powershell", rest)
    return _Inner("powershell", script=" ".join(rest))


def _in_cmd(words: Words) -> _Inner | None:
    for position, word in enumerate(words):
        if word.lower() in ("/c", "/k", "//c", "//k"):  # Git Bash needs the slash doubled
            rest = words[position + 1 :]
            if len(rest) > 1:
                rest = tuple(f'"{each}"' if " " in each else each for each in rest)
            return _Inner("cmd", script=" ".join(rest))
    return None


def _working_folder(command: Reading, folder: str | None) -> str | None:
    """Return the folder that a command works in, after applying options like `git -C web`."""
    syntax = program_options.syntax_of(command.program, command.dialect)
    hands_over = syntax.hands_over or ASSIGNMENT.match(command.words[0])
    for option in command.leading_options()[0] if hands_over else command.options:
        if option.mark == "/" and option.value:
            folder = _path(option.value, folder, command.dialect)
    return folder


def _shell_option(words: Words, name: str, before: bool) -> bool:
    """Return whether the shell option `name` (`errexit` or `pipefail`) is on after a command.

    `before` is its previous value, which only a `set` command can change.
    """
    if words[:1] != ("set",):
        return before
    for word, following in zip(words, (*words[1:], ""), strict=True):
        by_letter = name == "errexit" and "e" in word
        if word.startswith(("-", "+")) and (by_letter or following == name):
            return word.startswith("-")
    return before


def _fails(words: Words) -> bool:
    """Whether a command is an `exit` other than `exit 0`.

    In `make || exit 1`, such a command makes the script fail if `make` fails.
    """
    return words[:1] == ("exit",) and words[1:] != ("0",)


def _printed(command: Reading, stdin: str | None) -> str | None:
    """Predict the output of a simple `echo`, `printf`, `cat` or `tee`. Return None if unknown."""
    name, words = command.program, command.words
    if name in ("tee", "tee-object") or (name == "cat" and not _arguments(command)):
        return stdin
    if name not in ("echo", "printf", "write-output"):
        return None
    operands = [word for word in words[1:] if not re.fullmatch(r"--?[\w=.-]+", word)]
    if name != "printf":
        return " ".join(operands).replace("\\n", "\n" if "-e" in words else "\\n")
    if operands and operands[0].count("%") == operands[0].count("%s") <= 1:
        form = operands[0].replace("\\n", "\n")
        return "".join(form.replace("%s", each) for each in operands[1:] or [""])
    return None


def _outputs(command: Reading, folder: str | None, stdin: str | None) -> list[_Output]:
    """Return the files that `tee`, `sed -i` or a cmdlet such as `Set-Content` writes."""
    name, arguments = command.program, _arguments(command)
    if name == "sed" and command.find("-i"):
        return [
            _Output(word, None)
            for word in arguments
            if os.path.isfile(os.path.join(folder or "", word))
        ]
    if name == "tee":
        return [_Output(word, stdin, bool(command.find("-a", "--append"))) for word in arguments]
    if name not in _WRITING_CMDLETS or command.find("-whatif", "-variable"):
        return []
    path, value = command.find("-path"), command.find("-value")
    positional = iter(arguments)
    file = path.value if path else next(positional, None)
    unnamed_text = next(positional, stdin) if "content" in name else stdin
    text = value.value if value else unnamed_text
    appends = name == "add-content" or bool(command.find("-append"))
    return [_Output(file, text, appends)] if file else []


def _arguments(command: Reading) -> list[str]:
    return [operand.word for operand in command.arguments()]


def _parse_cmd(text: str) -> Items:
    """Parse a Windows `cmd /c` command line into a list of commands and operators."""
    items: list[Simple | str] = []
    words: list[str] = []
    redirections: list[Redirection] = []
    tokens = iter(re.findall(_CMD_TOKEN, f"{text}\n"))
    for token in tokens:
        if token in _CMD_OPERATORS:
            if words and words[0].lower() in ("rem", "if", "for"):
                # The rest of the line is a comment or the body of an `if` or `for`. It may never
                # run, so stop parsing here.
                return items
            items += [Simple(tuple(words), redirections), _CMD_OPERATORS[token]]
            words, redirections = [], []
        elif re.fullmatch(r"\d?>>?|<", token):
            target = _cmd_word(next(tokens, ""))
            if token != "<":
                redirections.append(Redirection(target, ">>" in token, token[0] in ">1"))
        elif not re.fullmatch(r"\d?>&\d", token):
            words.append(_cmd_word(token if words else token.lstrip("@")))
    if words:  # a quote is not closed
        raise UnreadableError
    return items


def _cmd_word(token: str) -> str:
    word = re.sub(r'"([^"]*)"|\^(.)', lambda found: found[1] or found[2] or "", token)
    return Quoted(word) if token.startswith('"') else word
