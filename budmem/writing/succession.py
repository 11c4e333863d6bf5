"""Work out which fields an entry inherits from the entry it replaces, and find successors."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from budmem.entry import BLANK, GUARD_FIELDS, Entry
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.store.git.privacy import private_paths
from budmem.writing import guard_safety

log = logging.getLogger(__name__)

# The fields that an entry inherits from the entry that it replaces. They describe the rule's
# subject: `when`, for example, lists the situations in which the rule applies. Other fields, such
# as the source or the date of confirmation, apply only to the old wording.
#
# Guards are inherited only with `keep_guards`, because the new entry often says the opposite: "Use
# pnpm" must not keep forbidding pnpm.
#
# `repeats` records each time that a user had to restate the rule. It too is inherited only with
# `keep_guards`, since keeping the guards shows that the rule is still the same.
TAKEN_OVER = ("category", "services", "tags", "importance", "links", "when", "kind", "scope")


def inheritance(
    corpus: Corpus, old: Entry, path: str, own: Mapping[str, Any], *, keep_guards: bool
) -> dict[str, Any]:
    """Return the fields that a new entry in the file `path` inherits from `old`, which it replaces.

    Fields in `own` are already set on the new entry, and are not inherited. With `keep_guards`, the
    guards of both entries are combined. So are their `repeats`, which record each time that a user
    had to restate the rule.

    If git ignores the file of `old` but not `path`, nothing is inherited, since that would put
    private data in a commit.
    """
    if is_private(corpus, old) and not private_paths(corpus.store, [path]):
        log.info(
            "Git ignores the file of %s, so its successor takes over none of its fields.", old.id
        )
        return {}
    taken = {
        name: value
        for name, value in set_fields(vars(old)).items()
        if name in TAKEN_OVER and name not in own
    }
    if keep_guards:
        for name in (*GUARD_FIELDS, "repeats"):
            if getattr(old, name):
                taken[name] = tuple(dict.fromkeys([*getattr(old, name), *(own.get(name) or ())]))
    return taken


def set_fields(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes of an entry that differ from their defaults."""
    return {name: value for name, value in values.items() if value != getattr(BLANK, name)}


def changes_for(
    corpus: Corpus, old: Entry, new: Entry, given: Mapping[str, Any], *, keep_guards: bool
) -> dict[str, Any]:
    """Return the field values to set on the existing entry `new`, so that it supersedes `old`.

    `given` has the field values that the user chose for `new`.
    """
    changes = {name: given[name] for name in (*TAKEN_OVER, *GUARD_FIELDS) if name in given}
    guard_safety.refuse_to_unite(new, replace(new, **changes))
    if keep_guards:
        guard_safety.refuse_to_unite(new, old)
    for name, value in changes.items():
        if isinstance(value, tuple) and name != "services":
            changes[name] = tuple(dict.fromkeys(getattr(new, name) + value))
    # If `new` already lists `old` as superseded, it was created to replace `old`. Its empty fields
    # then count as deliberate, and are not filled from `old`.
    if old.id in new.supersedes:
        own = vars(new)
    # Otherwise, fields that still have their default value are filled from `old`, except
    # `services`. Its default, `general`, means all services, and must not be narrowed to the
    # services of `old`.
    else:
        own = set_fields(vars(new)) | {"services": new.services}
        changes["supersedes"] = (*new.supersedes, old.id)
    changes |= inheritance(
        corpus, old, new.log_path or new.path, own | changes, keep_guards=keep_guards
    )
    return {name: value for name, value in changes.items() if value != getattr(new, name)}


def is_private(corpus: Corpus, entry: Entry) -> bool:
    """Whether git ignores a file that holds the entry."""
    return bool(
        private_paths(corpus.holder_of(entry).store, [entry.path, entry.log_path or entry.path])
    )


def successors(corpus: Corpus, entry: Entry) -> list[Entry]:
    """Return the other entries, in any store, that have `entry` in their Supersedes field."""
    return [
        other
        for each in corpus.stores
        for other in queries.superseding(each.index, entry.id)
        if other.id != entry.id
    ]


def current_successor(corpus: Corpus, entry: Entry) -> Entry | None:
    """Return the current entry that has replaced `entry`, directly or through others."""
    waiting, seen = [entry], {entry.id}
    while waiting:
        for successor in successors(corpus, waiting.pop()):
            if successor.state == "current":
                return successor
            if successor.id not in seen:
                seen.add(successor.id)
                waiting.append(successor)
    return None
