"""Validate a guard's patterns and limit their running time, since a stranger may have written them.

A pattern that is malformed, too long or matches everything is ignored. All the patterns that are
tried on one call or change share one time limit.
"""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, TypeVar

from budmem.errors import InvalidInputError
from budmem.guards import path_patterns
from budmem.guards.guard import Clock, Command

MAX_LENGTH = 500
_EVERYTHING = "matches everything"
# Two unrelated samples each of text, paths and commands. A pattern that matches both samples of its
# kind is taken to match everything, and is rejected.
_TEXTS = ("the quick brown fox", "RETRY_LIMIT = 3;")
_PATHS = ("NOTICE.txt", "src/app/main.c")
_COMMANDS = (("git", "log", "-3", "--stat"), ("make", "test", "V=1", "all"))


# The total time allowed for matching all guard patterns against one tool call or one diff. A guard
# that runs out of time lets the call through. So the limit is in CPU time, which a busy machine
# does not use up any faster.
SECONDS = 0.75
# How many times to try matching a pattern before giving up. The first tries may have to import
# libraries, which uses up their time. So even a quick pattern may time out twice.
_ROUNDS = 3

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")


def fault(field: str, pattern: str, clock: Clock, forbid_in: Sequence[str] = ()) -> str | None:
    """Return what is wrong with a guard's pattern, or None if it is valid.

    The result is a phrase such as "matches everything", which the caller prints after the pattern.
    `forbid_in` is the same entry's `Forbid in` field, which limits the guard to some paths or
    branches.
    """
    if len(pattern) > MAX_LENGTH:
        return f"is longer than the limit of {MAX_LENGTH} characters"
    if "[REDACTED" in pattern:
        return "has lost a part to the secret filter"
    try:
        if field == "forbid_edits" and path_patterns.split_branches(forbid_in)[1]:
            # A guard that is limited to some branches may forbid all edits there, so allow a glob
            # that matches everything.
            return _scope_fault(pattern, clock)
        return _FAULTS[field](pattern, clock)
    except InvalidInputError as error:
        return str(error)


def faults(patterns: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yield (field, pattern, what is wrong) for each invalid pattern in an entry's attributes."""
    forbid_in = patterns.get("forbid_in") or ()
    for field in _FAULTS:
        for pattern in patterns.get(field) or ():
            found, late = share({pattern: partial(fault, field, pattern, forbid_in=forbid_in)})
            why = "takes too long to match" if late else found[pattern]
            if why:
                yield field, pattern, why


def is_among(patterns: Sequence[str], command: Command) -> bool:
    """Whether a command matches the patterns of a field such as `Require command`.

    Invalid patterns are ignored.
    """
    from budmem.guards import command_patterns

    return command_patterns.first_match(_fit_commands(*patterns), command) is not None


@cache
def _fit_commands(*patterns: str) -> list[str]:
    unfit = {pattern for _, pattern, _ in faults({"require_commands": patterns})}
    return [pattern for pattern in patterns if pattern not in unfit]


def _command_fault(pattern: str, clock: Clock) -> str | None:
    from budmem.guards import command_patterns

    if all(command_patterns.matches(pattern.removeprefix("!"), each) for each in _COMMANDS):
        return _everything(pattern)
    return None


def _text_fault(pattern: str, clock: Clock) -> str | None:
    from budmem.guards import text_patterns

    compiled = text_patterns.compiled(pattern)
    return _EVERYTHING if all(compiled.search(text, timeout=clock()) for text in _TEXTS) else None


def _glob_fault(pattern: str, clock: Clock) -> str | None:
    glob = path_patterns.plain(pattern)
    if "`" in glob:
        return "is not one glob. Put each in backticks, with only commas between them"
    if glob.split("/")[0] == "~" or ".." in glob.split("/") or glob[1:3] == ":/":
        return "leads out of the repository. Give it from the git root"
    if not glob.strip("*/") or all(path_patterns.covers([glob], path, clock) for path in _PATHS):
        return _everything(pattern)
    return None


def _everything(pattern: str) -> str:
    return "excepts everything" if pattern.startswith("!") else _EVERYTHING


def _scope_fault(pattern: str, clock: Clock) -> str | None:
    """Return what is wrong with a glob that limits where a guard applies, or None.

    Unlike other globs, it is allowed to match everything.
    """
    why = _glob_fault(pattern, clock)
    return None if why == _EVERYTHING else why


def _path_or_branch_fault(pattern: str, clock: Clock) -> str | None:
    branches = path_patterns.split_branches([pattern])[1]
    if not branches:
        return _scope_fault(pattern, clock)
    if pattern.partition(":")[2].lstrip().startswith("!"):
        return "has its `!` in the wrong place. Write `!branch:NAME`"
    if not re.fullmatch(r"!?[^\s`:~^\\!][^\s`:~^\\]*", branches[0]):
        return "is not one branch. Give each as `branch:NAME` or `branch:GLOB`"
    return None


_FAULTS: dict[str, Callable[[str, Clock], str | None]] = {
    "forbid_commands": _command_fault,
    "forbid_edits": _glob_fault,
    "forbid_texts": _text_fault,
    "forbid_in": _path_or_branch_fault,
    "watch_in": _scope_fault,
    "watch_texts": _text_fault,
    "require_changes": _glob_fault,
    "require_commands": _command_fault,
    "check_before": _command_fault,
}


def share(
    trials: Mapping[_Key, Callable[[Clock], _Result]], seconds: float = SECONDS
) -> tuple[dict[_Key, _Result], list[_Key]]:
    """Run the functions in `trials` within one shared time limit.

    Return the results by key, and the keys of the functions that did not finish. They run in
    several rounds. In each, the unfinished functions get equal shares of the time, so that a slow
    one cannot starve the others.
    """
    end, results, late = time.process_time() + seconds, {}, list(trials)
    for rounds in range(_ROUNDS, 0, -1):
        for number, key in enumerate(late):
            part = (end - time.process_time()) / (rounds * len(late) - number)
            try:
                results[key] = trials[key](clock_for(part))
            except (TimeoutError, MemoryError):
                continue
        late = [key for key in late if key not in results]
    return {key: results[key] for key in trials if key in results}, late


def clock_for(seconds: float) -> Clock:
    return partial(_left, time.process_time() + seconds)


def _left(end: float) -> float:
    if (seconds := end - time.process_time()) <= 0:
        raise TimeoutError
    return seconds
