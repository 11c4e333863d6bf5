"""Refuse to save a guard that cannot fire, or to end a guard without the user's consent."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from budmem.entry import FIELDS, Entry, shorten
from budmem.errors import GuardedError, InvalidInputError, blaming
from budmem.guards import never_fires, path_patterns
from budmem.guards.guard import WATCHING, watches
from budmem.guards.weakening import lost_patterns, weakened_watch
from budmem.secrets.filter import SecretFilter
from budmem.store import Store
from budmem.store.local import guard_state

log = logging.getLogger(__name__)

_PATTERNS_WIDTH = 400
_ONLY_THE_USER = "That is something only the user can do: at a terminal"


def refuse_idle(store: Store, attributes: Mapping[str, Any]) -> None:
    """Raise if an entry's fields define a guard that could never trigger."""
    found = next(never_fires.reasons(attributes, None if store.personal else store.base), None)
    if found:
        field, reason = found
        with blaming(field):
            raise InvalidInputError(SecretFilter(store).hide(reason))


def refuse_to_unite(entry: Entry, other: Entry) -> None:
    """Raise if merging two entries would change what the guards of either one forbid.

    An entry has only one `Forbid in` scope and one set of `!` exceptions for all its patterns, so
    after a merge the scope and the exceptions of each would apply to the other's patterns too.
    """
    _refuse_to_unite_watches(entry, other)
    if _limits_differ(entry, other):
        raise InvalidInputError(
            f"The guards of {entry.id} have another Forbid in. Give the same,"
            " or keep the new ones in their own entry."
        )
    for own, theirs in (
        (entry.forbid_commands, other.forbid_commands),
        (entry.forbid_edits, other.forbid_edits),
    ):
        if own and any(pattern.startswith("!") and pattern not in own for pattern in theirs):
            raise InvalidInputError(
                f"That adds an exception to the guards of {entry.id}. To do so,"
                " `edit` its patterns."
            )


def _limits_differ(entry: Entry, other: Entry) -> bool:
    """Return whether merging two entries would change where their guards apply.

    An entry's `Forbid in` field limits its guards to certain paths and branches. The merged entry
    would have only one such field, for the guards of both.
    """
    paths, branches = path_patterns.split_branches(entry.forbid_in)
    other_paths, other_branches = path_patterns.split_branches(other.forbid_in)
    if _forbids(entry) and (other_branches or _forbids(other)) and {*branches} != {*other_branches}:
        return True
    return (
        _is_limited_by_paths(entry)
        and bool(other_paths or _is_limited_by_paths(other))
        and {*paths} != {*other_paths}
    )


def _refuse_to_unite_watches(entry: Entry, other: Entry) -> None:
    """Raise if two entries' Watch and Require fields cannot be merged safely.

    Together these fields form one check, such as "if `api/` changes (Watch), run `make test`
    (Require)". Merging that with "if `docs/` changes, run `make docs`" would mix up which change
    needs which command. So the entries may differ in at most one of these fields. The merged check
    must also be at least as strict as each original.
    """
    if not (watches(entry) and watches(other)):
        return
    differing = [
        field for field in WATCHING if {*getattr(entry, field)} != {*getattr(other, field)}
    ]
    united = replace(
        entry, **{field: getattr(entry, field) + getattr(other, field) for field in differing}
    )
    if len(differing) > 1 or weakened_watch(entry, united) or weakened_watch(other, united):
        labels = " and ".join(FIELDS[field].label for field in differing)
        raise InvalidInputError(
            f"That changes what {entry.id} watches and requires, by another {labels}."
            " To do so, `edit` its patterns. Or keep the new ones in their own entry."
        )


def is_limited(entry: Entry) -> bool:
    """Return whether an entry has a pattern that its `Forbid in` field can restrict.

    `Forbid in` restricts patterns to certain paths or git branches. A forbidden command or text can
    be restricted in both ways. A forbidden edit can be restricted only to branches.
    """
    has_branches = bool(path_patterns.split_branches(entry.forbid_in)[1])
    return _is_limited_by_paths(entry) or (has_branches and bool(entry.forbid_edits))


def _is_limited_by_paths(entry: Entry) -> bool:
    return bool(entry.forbid_commands or entry.forbid_texts)


def _forbids(entry: Entry) -> bool:
    return _is_limited_by_paths(entry) or bool(entry.forbid_edits)


def loss(holder: Store, old: Entry, heirs: Sequence[Entry]) -> str:
    """List the guard patterns that are dropped or narrowed if the entry `old` is replaced.

    `heirs` are the entries that replace it, and `holder` is its store. The result is one line for a
    message, with secrets redacted, or "" if nothing is lost.
    """
    named = ", ".join(lost_patterns(old, heirs))
    return shorten(SecretFilter(holder).hide(named), _PATTERNS_WIDTH) if named else ""


def require_user(holder: Store, old: Entry, heirs: Sequence[Entry], *, by_user: bool) -> None:
    """Raise if replacing the entry `old` would weaken its guards without the user's consent.

    `heirs` are the entries that replace `old`, and `holder` is its store. `by_user` means that the
    user asked for the change.

    A subfolder's store, such as `packages/api`, inherits the entries of the stores above it. For
    such an inherited entry, the user can also consent by suspending its guards with `budmem allow`.
    """
    lost = "" if by_user else loss(holder, old, heirs)
    if lost and not old.is_inherited:
        raise GuardedError(
            f"{old.id} has guards that this would end or narrow: {lost}",
            f"{_ONLY_THE_USER}, or first with `budmem edit {old.id} --clear guards`.",
        )
    if lost and old.id not in guard_state.lifts(holder, holder.base):
        raise GuardedError(
            f"{old.id} has guards that this would end in this package: {lost}",
            f"{_ONLY_THE_USER}, or after `budmem allow {old.id} --for 1m`.",
        )


def tell_of_loss(holder: Store, old: Entry, heirs: Sequence[Entry]) -> None:
    """Log a warning that names the guards of `old` that were dropped or narrowed, if any.

    `heirs` are the entries that replace `old`. Every front end shows this warning.
    """
    if lost := loss(holder, old, heirs):
        log.warning("These guards of %s have ended, or are narrower now: %s.", old.id, lost)
