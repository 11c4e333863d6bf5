"""What is known of the programs that run another command, or that write a file from a shell."""

import getopt
import os
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from budmem.rules.commands import ASSIGNMENT, program

Words = tuple[str, ...]


class _Wrapper(NamedTuple):
    """Its options, as getopt takes them. With any other, such as `command -v`, it may run nothing."""

    short: str = ""
    long: str = ""
    operands: int = 0  # between its options and the command


_WRAPPERS = {
    "builtin": _Wrapper(),
    "command": _Wrapper("p"),
    "doas": _Wrapper("nu:"),
    "env": _Wrapper("iu:C:", "ignore-environment unset= chdir="),
    "exec": _Wrapper("cla:"),
    "nice": _Wrapper("n:0123456789", "adjustment="),
    "nohup": _Wrapper(),
    "stdbuf": _Wrapper("i:o:e:"),
    "sudo": _Wrapper("AEHPSbinsg:p:u:D:", "preserve-env set-home non-interactive login group= user= chdir="),
    "time": _Wrapper("pvf:o:"),
    "timeout": _Wrapper("vk:s:", "foreground preserve-status kill-after= signal=", operands=1),
    "xargs": _Wrapper("0rtxa:d:E:I:L:n:P:s:", "null no-run-if-empty max-args= max-procs= delimiter="),
}
_CHANGES_FOLDER = ("-C", "-D", "--chdir")
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh")
_SHELL = _Wrapper("aceilsuvxEo:O:", "login noprofile norc posix")


class Inner(NamedTuple):
    """What a command runs: other words, or a script. `folder` is where, from its own folder."""

    words: Words = ()
    script: str = ""
    folder: str = "."


def inner(words: Words, stdin: str | None) -> Inner:
    name = program(words[0])
    if ASSIGNMENT.match(words[0]):
        return Inner(words[1:])
    if name == "eval":
        return Inner(script=" ".join(words[1:]))
    if not (wrapper := _SHELL if name in _SHELLS else _WRAPPERS.get(name)):
        return Inner()
    try:
        pairs, rest = getopt.getopt(list(words[1:]), wrapper.short, wrapper.long.split())
    except getopt.GetoptError:
        return Inner()
    options = dict(pairs)
    if wrapper is _SHELL and "-c" in options:
        return Inner(script="".join(rest[:1]))
    if wrapper is _SHELL and ("-s" in options or not rest):
        return Inner(script=stdin or "")
    folder = next((options[option] for option in _CHANGES_FOLDER if option in options), ".")
    return Inner(tuple(rest[wrapper.operands :]), folder=folder)


def printed(words: Words, stdin: str | None) -> str | None:
    """What a command prints, where its words say so."""
    name, operands = program(words[0]), _operands(words)
    if name == "echo":
        return " ".join(operands).replace("\\n", "\n" if "-e" in words else "\\n")
    if name == "printf" and operands and operands[0].count("%") == operands[0].count("%s") <= 1:
        return "".join(operands[0].replace("\\n", "\n").replace("%s", each) for each in operands[1:] or [""])
    return stdin if name == "tee" or (name == "cat" and not operands) else None


def written(words: Words, folder: str | None) -> Sequence[str]:
    """The files that `tee` or `sed -i` writes."""
    name = program(words[0])
    if name == "sed" and any(re.match(r"-[Ernsz]*i|--in-place", word) for word in words):
        return [word for word in _operands(words, skip_after="-f") if os.path.isfile(os.path.join(folder or "", word))]
    return _operands(words) if name == "tee" else ()


def _operands(words: Words, skip_after: str | None = None) -> list[str]:
    pairs = pairwise(words)
    return [word for before, word in pairs if before != skip_after and not re.fullmatch(r"--?[\w=.-]+", word)]
