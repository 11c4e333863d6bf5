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
# A function that returns the seconds left for pattern matching, or raises TimeoutError if the time
# is up. See `pattern_limits.share`.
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
    # If set, the guard applies only in this folder of a monorepo, such as `packages/api`. The path
    # is from the git root.
    only_in: str = ""
    # The folders of a monorepo in which this guard does not apply, such as `packages/api`. Each has
    # its own store. That store either has an entry that supersedes this guard's entry, or has
    # turned off the `inherit` setting and so ignores the stores above it.
    overridden_in: tuple[str, ...] = ()
    # True if indexing found no possible secret in this guard's store. The guard can then be shown
    # as it is, without loading the filter that redacts secrets.
    is_free_of_secrets: bool = False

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
    # True if this edit is one hunk of a patch. `old` is then whole lines, and is searched for only
    # after the place where the previous hunk matched.
    is_hunk: bool = False


class Write(NamedTuple):
    file: Path
    changes: tuple[Change, ...] = ()  # empty if the text to be written is not known
    by: tuple[str, ...] = ()  # the words of the shell command that writes
    position: int = 0  # how many commands of the shell line come before this write


class Command(NamedTuple):
    """A simple command of a shell line. A position is an index into the line's commands."""

    words: tuple[str, ...]
    folder: str | None  # the working folder. None if only running the line would tell.
    dialect: Dialect = "posix"
    # The positions of the commands that must have succeeded for this one to run, as with `a && b`.
    needs: tuple[int, ...] = ()
    is_optional: bool = False  # it may not run: it is in an `if`, loop or function, or after `||`
    is_vouched_for: bool = False  # if the whole line succeeds, so did this command


class Call(NamedTuple):
    """What a tool is about to do, in the working folder `folder`."""

    folder: Path
    command: str = ""
    writes: tuple[Write, ...] = ()
    dialect: Dialect = "posix"  # the shell syntax of `command`
    started_in: Path | None = None  # where the user started the agent


class Breach(NamedTuple):
    guard: Guard
    field: str
    pattern: str
    found: str  # the command or the text that matched
    path: str = ""  # the path of the file written, from the git root
    line: int = 1


def watches(guard: "Guard | Entry") -> bool:
    """Whether a guard sets any `Watch`, `Require` or `Check before` field."""
    return any(getattr(guard, field) for field in WATCHING)


def judges_changes(guard: "Guard | Entry") -> bool:
    """Whether a guard can be checked against a diff.

    A guard that only forbids commands cannot, since a diff does not show which commands ran.
    """
    return watches(guard) or bool(guard.forbid_edits or guard.forbid_texts)


def bans_of(guard: Guard) -> Guard:
    """Return a copy of a guard with its `Watch`, `Require` and `Check before` fields cleared."""
    return guard._replace(
        watch_in=(), watch_texts=(), require_changes=(), require_commands=(), check_before=()
    )


def at_end_of_turn(guards: Iterable[Guard]) -> list[Guard]:
    """Return the guards to check against the agent's changes at the end of a turn.

    A guard may name a command in its `Check before` field, such as `git commit`. Its `Watch` and
    `Require` fields are then checked when the agent runs that command. So only its `Forbid` fields
    are kept here.
    """
    due = (bans_of(guard) if guard.check_before else guard for guard in guards)
    return list(filter(judges_changes, due))
