"""Keep an entry's guards whole when it gains others or is replaced. Only the user may end or narrow one."""

from collections.abc import Mapping
from typing import Any

from budmem.entry import Entry, is_guarding
from budmem.errors import GuardedError, InvalidInputError
from budmem.rules import patterns


def refuse_idle(attributes: Mapping[str, Any]) -> None:
    """A field that does nothing would pass for a guard."""
    for reason in patterns.lacks(attributes):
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


def refuse_to_replace(entry: Entry) -> None:
    if is_guarding(entry):
        raise GuardedError(
            f"Replacing {entry.id} would end its guards, which only the user can do: at a terminal, or first with"
            f" `budmem edit {entry.id} --clear guards`."
        )


def is_limited(entry: Entry) -> bool:
    """Whether it has a pattern that `Forbid in` bears on."""
    return bool(entry.forbid_commands or entry.forbid_texts)
