"""Keep an entry's guards whole when it gains others or is replaced. Only the user may end or narrow one."""

from collections.abc import Mapping
from typing import Any

from budmem.entry import Entry, is_guarding
from budmem.errors import GuardedError, InvalidInputError, blaming
from budmem.rules import patterns
from budmem.store import Store
from budmem.store.local import guard_state


def refuse_idle(attributes: Mapping[str, Any]) -> None:
    """A field that does nothing would pass for a guard."""
    for name, reason in patterns.lacks(attributes):
        with blaming(name):
            raise InvalidInputError(reason)


def refuse_to_unite(entry: Entry, other: Entry) -> None:
    """An entry has one `Forbid in`, and one set of exceptions, for all its patterns. Joining two would change both."""
    if is_limited(entry) and (other.forbid_in or is_limited(other)) and {*entry.forbid_in} != {*other.forbid_in}:
        raise InvalidInputError(
            f"The guards of {entry.id} have another Forbid in. Give the same, or keep the new ones in their own entry."
        )
    for own, theirs in ((entry.forbid_commands, other.forbid_commands), (entry.forbid_edits, other.forbid_edits)):
        if own and any(pattern.startswith("!") and pattern not in own for pattern in theirs):
            raise InvalidInputError(
                f"That adds an exception to the guards of {entry.id}. To do so, `edit` its patterns."
            )


def refuse_to_replace(holder: Store, entry: Entry) -> None:
    """`holder` is the entry's store. Lifting an inherited guard is the user's consent to overriding it."""
    if is_guarding(entry) and entry.origin != "inherited":
        raise GuardedError(
            f"Replacing {entry.id} would end its guards, which only the user can do: at a terminal, or first with"
            f" `budmem edit {entry.id} --clear guards`."
        )
    if is_guarding(entry) and entry.id not in guard_state.lifts(holder, holder.base):
        raise GuardedError(
            f"Overriding {entry.id} would end its guards in this package, which only the user can do: at a terminal,"
            f" or after `budmem allow {entry.id} --for 1m`."
        )


def is_limited(entry: Entry) -> bool:
    """Whether it has a pattern that `Forbid in` bears on."""
    return bool(entry.forbid_commands or entry.forbid_texts)
