"""What an entry takes over from the one that it replaces, and which entry has replaced another."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from budmem.entry import BLANK, GUARD_FIELDS, Entry
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.store.git.privacy import private_paths
from budmem.writing import guarding

log = logging.getLogger(__name__)

# A successor takes over these fields, which say what a rule is about. The others, such as the
# source or the day of confirmation, are about the old wording. Guards pass only on request, because
# a successor often says the opposite: "Use pnpm" must not go on forbidding pnpm. Repeats pass with
# the guards, since the successor is then the same rule. Otherwise they stay on the old entry.
TAKEN_OVER = ("category", "services", "tags", "importance", "links", "when", "kind", "scope")


def inheritance(
    corpus: Corpus, old: Entry, path: str, own: Mapping[str, Any], *, keep_guards: bool
) -> dict[str, Any]:
    """Return the fields that a successor in `path` takes from `old`, beside its `own` fields."""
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
    """Return the changes that make the stored entry `new` the successor of `old`.

    `given` has the fields that the user chose for the successor.
    """
    changes = {name: given[name] for name in (*TAKEN_OVER, *GUARD_FIELDS) if name in given}
    guarding.refuse_to_unite(new, replace(new, **changes))
    if keep_guards:
        guarding.refuse_to_unite(new, old)
    for name, value in changes.items():
        if isinstance(value, tuple) and name != "services":
            changes[name] = tuple(dict.fromkeys(getattr(new, name) + value))
    if old.id in new.supersedes:  # `new` was written as the successor, so its empty fields stay
        own = vars(new)
    else:  # `general` counts as a chosen service, so that a rule for all services stays so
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
        for other in superseding(each, entry.id)
        if other.id != entry.id
    ]


def superseding(corpus: Corpus, entry_id: str) -> list[Entry]:
    """The entries of one store that have an id in their Supersedes field."""
    return queries.superseding(corpus.index, entry_id)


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
