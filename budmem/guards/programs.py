"""What particular programs do: run another command, change the folder, print, or write a file."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from budmem.guards import commands, syntaxes
from budmem.guards.guard import Dialect
from budmem.guards.options import ASSIGNMENT, Reading
from budmem.guards.steps import Words

# Spelt as in the setting `wrappers`.
_PREFIXES = ("rtk proxy", "rtk err", "rtk test", "rtk")
_IN_SAME_SHELL = ("builtin", "command", "time")
_MOVES = {"cd": "cd", "pushd": "pushd", "popd": "popd"}
_MOVES |= {"set-location": "cd", "push-location": "pushd", "pop-location": "popd"}
_WRITING_CMDLETS = ("set-content", "add-content", "out-file", "tee-object")


class Inner(NamedTuple):
    """What a command runs: other words, or else a script."""

    dialect: Dialect
    words: Words = ()
    script: str = ""
    is_same_shell: bool = False  # so that its `cd` lasts


class Output(NamedTuple):
    file: str
    text: str | None  # None if it is not known
    appends: bool = False


def inner(
    words: Words, reading: Reading, dialect: Dialect, stdin: str | None, wrappers: Sequence[str]
) -> Inner | None:
    """Return what a command runs in its turn, if anything."""
    name = syntaxes.program(words[0], dialect)
    if (ASSIGNMENT.match(words[0]) and dialect == "posix") or (name, dialect) == ("call", "cmd"):
        return Inner(dialect, words[1:], is_same_shell=True)
    if name == "eval":
        return Inner("posix", script=" ".join(words[1:]))
    if name == "invoke-expression":
        return Inner("powershell", script=" ".join(_arguments(reading)) or stdin or "")
    if name.lower() in ("pwsh", "powershell"):
        return _in_powershell(words, reading, stdin)
    if name.lower() == "cmd":
        return _in_cmd(words)
    if name in syntaxes.SHELLS or name in syntaxes.WRAPPERS:
        return _behind_known_wrapper(name, words, reading, dialect, stdin)
    # A clone's wrapper must not make its guards match the command that lifts them.
    if commands.lifts_guards(words):
        return None
    for wrapper in (*wrappers, *_PREFIXES):
        if rest := _behind_prefix(wrapper.split(), words, reading, dialect):
            return Inner(dialect, rest)
    return None


def _behind_known_wrapper(
    name: str, words: Words, reading: Reading, dialect: Dialect, stdin: str | None
) -> Inner | None:
    own, start = reading.leading_options()
    names = {option.names[0] for option in own}
    if any(option.mark == "!" for option in own) or names & {"--help", "--version"}:
        return None
    if name in syntaxes.SHELLS and "-c" in names:
        return Inner("posix", script="".join(words[start : start + 1]))
    if name in syntaxes.SHELLS and ("-s" in names or start == len(words)):
        return Inner("posix", script=stdin or "")
    if name == "timeout":
        start += 1  # past the duration
    return Inner(dialect, words[start:], is_same_shell=name in _IN_SAME_SHELL)


def _behind_prefix(
    wrapper: Sequence[str], words: Words, reading: Reading, dialect: Dialect
) -> Words:
    """Return the words after a wrapper and its options, or after `--` if the wrapper ends so."""
    if not wrapper or syntaxes.program(wrapper[0], dialect) != syntaxes.program(words[0], dialect):
        return ()
    operands = [each for each in reading.operands[1:] if each.role != "value"]
    for wanted in (word for word in wrapper[1:] if word != "--"):
        if not operands or operands.pop(0).word != wanted:
            return ()
    for operand in operands:
        if operand.word == "--":
            return words[operand.position + 1 :]
        if operand.role == "operand" and wrapper[-1] != "--":
            break
    return words[operands[0].position :] if operands and wrapper[-1] != "--" else ()


def _in_powershell(words: Words, reading: Reading, stdin: str | None) -> Inner | None:
    own, start = reading.leading_options()
    names = {name for option in own for name in option.names}
    if any(option.mark == "!" for option in own):
        return None
    if words[start:] in ((), ("-",)):
        return Inner("powershell", script=stdin or "")
    if "-file" in names or ("-command" not in names and words[start].lower().endswith(".ps1")):
        return Inner("powershell", words[start:])
    return Inner("powershell", script=" ".join(words[start:]))


def _in_cmd(words: Words) -> Inner | None:
    for position, word in enumerate(words):
        if word.lower() in ("/c", "/k", "//c", "//k"):  # Git Bash needs the slash doubled
            rest = words[position + 1 :]
            if len(rest) > 1:
                rest = tuple(f'"{each}"' if " " in each else each for each in rest)
            return Inner("cmd", script=" ".join(rest))
    return None


def folders(reading: Reading, dialect: Dialect) -> list[str]:
    """Return the folders that a program's own options send it to, as in `git -C web`."""
    first = reading.operands[0].word
    syntax = syntaxes.syntax_of(syntaxes.program(first, dialect), dialect)
    hands_over = syntax.hands_over or ASSIGNMENT.match(first)
    options = reading.leading_options()[0] if hands_over else reading.options
    return [option.value for option in options if option.mark == "/" and option.value]


def move(reading: Reading, dialect: Dialect) -> tuple[str, str]:
    """Return `cd`, `pushd` or `popd` with its target, or two empty strings for other commands."""
    word = reading.operands[0].word
    kind = _MOVES.get(word if dialect == "posix" else syntaxes.program(word, dialect))
    if not kind:
        return "", ""
    targets = [word for word in _arguments(reading) if dialect != "cmd" or word.lower() != "/d"]
    default = "~" if dialect == "posix" else "."
    return kind, targets[0] if targets else default


def shell_option(words: Words, name: str, before: bool) -> bool:
    """Return whether `errexit` or `pipefail` is on after a command, which may be a `set`."""
    if words[:1] != ("set",):
        return before
    for word, following in zip(words, (*words[1:], ""), strict=True):
        by_letter = name == "errexit" and "e" in word
        if word.startswith(("-", "+")) and (by_letter or following == name):
            return word.startswith("-")
    return before


def fails(words: Words) -> bool:
    """Whether a command ends the script with a failure, if it follows `||`."""
    return words[:1] == ("exit",) and words[1:] != ("0",)


def printed(words: Words, reading: Reading, dialect: Dialect, stdin: str | None) -> str | None:
    """Return what a command prints, where its words say so."""
    name = syntaxes.program(words[0], dialect)
    if name in ("tee", "tee-object") or (name == "cat" and not _arguments(reading)):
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


def outputs(
    reading: Reading, dialect: Dialect, folder: str | None, stdin: str | None
) -> list[Output]:
    """Return the files that `tee`, `sed -i` or a cmdlet such as `Set-Content` writes."""
    name = syntaxes.program(reading.operands[0].word, dialect)
    arguments = _arguments(reading)
    if name == "sed" and reading.find("-i"):
        return [
            Output(word, None)
            for word in arguments
            if os.path.isfile(os.path.join(folder or "", word))
        ]
    if name == "tee":
        return [Output(word, stdin, bool(reading.find("-a", "--append"))) for word in arguments]
    if name not in _WRITING_CMDLETS or reading.find("-whatif", "-variable"):
        return []
    path, value = reading.find("-path"), reading.find("-value")
    positional = iter(arguments)
    file = path.value if path else next(positional, None)
    unnamed_text = next(positional, stdin) if "content" in name else stdin
    text = value.value if value else unnamed_text
    appends = name == "add-content" or bool(reading.find("-append"))
    return [Output(file, text, appends)] if file else []


def _arguments(reading: Reading) -> list[str]:
    return [operand.word for operand in reading.arguments()]
