"""Say which guards a change is judged by, and when.

Hooks ask this before they load the engine or run git.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from budmem.guards.guard import Guard

if TYPE_CHECKING:
    from budmem.entry import Entry

WATCHING = ("watch_in", "watch_texts", "require_changes", "require_commands", "check_before")


def watches(guard: "Guard | Entry") -> bool:
    """Whether a guard watches or requires anything."""
    return any(getattr(guard, field) for field in WATCHING)


def judges_changes(guard: Guard) -> bool:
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
