"""A guard, when it is due, the tool call that it judges, and the breach that it finds.

These are named tuples because they load before every tool call, and `dataclasses` imports slowly.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from budmem.entry import Entry

WATCHING = ("watch_in", "watch_texts", "require_changes", "require_commands", "check_before")

Dialect = Literal["posix", "powershell", "cmd"]
# Gives the seconds that are left for matching, or raises TimeoutError. See `patterns.share`.
Clock = Callable[[], float]


class Guard(NamedTuple):
    """The attributes of an entry that say what it forbids, watches and requires."""

    id: str
    text: str
    origin: str
    path: str
    line: int
    forbid_commands: Sequence[str]
    forbid_edits: Sequence[str]
    forbid_texts: Sequence[str]
    forbid_in: Sequence[str]
    watch_in: Sequence[str]
    watch_texts: Sequence[str]
    require_changes: Sequence[str]
    require_commands: Sequence[str]
    check_before: Sequence[str]
    title: str
    store: str = ""
    only_in: str = ""  # the folder of its package, from the git root
    overridden_in: tuple[str, ...] = ()  # packages
    is_free_of_secrets: bool = False  # the index knows so, which spares loading the filter

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Guard":
        return cls(*(attributes[name] for name in cls._fields if name not in cls._field_defaults))

    @property
    def name(self) -> str:
        """The guard's name in a message to an agent."""
        kind = "Rule" if self.origin == "project" else f"{self.origin.title()} rule"
        return f"{kind} {self.id}"

    def holds_in(self, path: str) -> bool:
        """Whether the guard is in force for a file or a folder, given from the git root."""
        inside = f"{path}/".startswith
        if self.only_in and not inside(f"{self.only_in}/"):
            return False
        return not any(inside(f"{folder}/") for folder in self.overridden_in)


class Change(NamedTuple):
    """An edit in which `new` replaces `old`.

    If `old` is None, `new` is the whole file. If `old` is empty, `new` is appended.
    """

    old: str | None
    new: str
    everywhere: bool = False
    is_hunk: bool = False  # of a patch: whole lines, which come after those of the hunk before


class Write(NamedTuple):
    file: Path
    changes: tuple[Change, ...] = ()  # none, if the text is not known
    by: tuple[str, ...] = ()  # the words of the shell command that writes
    position: int = 0  # how many of the line's commands come before it


class Command(NamedTuple):
    """A simple command of a shell line. A position is an index into the line's commands."""

    words: tuple[str, ...]
    folder: str | None  # the working folder. None if only running the line would tell.
    dialect: Dialect = "posix"
    needs: tuple[int, ...] = ()  # positions of the commands that have succeeded whenever it runs
    is_optional: bool = False  # it stands in a branch, a loop or a function, or after `||`
    is_vouched_for: bool = False  # if the whole line succeeds, so did this command


class Call(NamedTuple):
    """What a tool is about to do, in the working folder `folder`."""

    folder: Path
    command: str = ""
    writes: tuple[Write, ...] = ()
    dialect: Dialect = "posix"  # of the command
    started_in: Path | None = None  # where the user started the agent


class Breach(NamedTuple):
    guard: Guard
    field: str
    pattern: str
    found: str  # the command or the text that matched
    path: str = ""  # of the file, from the git root
    line: int = 1


def watches(guard: "Guard | Entry") -> bool:
    """Whether a guard watches or requires anything."""
    return any(getattr(guard, field) for field in WATCHING)


def judges_changes(guard: "Guard | Entry") -> bool:
    """Whether a change can raise a guard. A forbidden command leaves no trace in files."""
    return watches(guard) or bool(guard.forbid_edits or guard.forbid_texts)


def bans_of(guard: Guard) -> Guard:
    """Return a guard without what it watches and requires."""
    return guard._replace(
        watch_in=(), watch_texts=(), require_changes=(), require_commands=(), check_before=()
    )


def at_end_of_turn(guards: Iterable[Guard]) -> list[Guard]:
    """Return the guards due at the end of a turn. `Check before` delays a watch, but not a ban."""
    due = (bans_of(guard) if guard.check_before else guard for guard in guards)
    return list(filter(judges_changes, due))
