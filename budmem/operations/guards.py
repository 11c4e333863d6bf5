"""Find the guards in force, check a tool call against them, and lift them temporarily.

The hook that runs before every tool call loads this module, so its imports must stay fast.
"""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, get_args

from budmem.errors import InvalidInputError
from budmem.guards.guard import Breach, Call, Guard
from budmem.guards.judge_call import CallVerdict, judge
from budmem.recall.stored_guards import guards_of
from budmem.store import Store, location, other_stores
from budmem.store.local import activity_log, guard_state

if TYPE_CHECKING:
    from budmem.guards.judge_change import Raised

    _Match = TypeVar("_Match", Breach, Raised)

MOST_SECONDS = 7 * 24 * 3600


class Standing(NamedTuple):
    guard: Guard
    denials: int
    lifted_until: float | None
    raised: int  # how often an agent was asked to check its work against the guard's rule
    changed: int  # how often the agent then changed the work that had triggered the guard


def stores_from(root: Path, problems: list[str] | None = None) -> list[Store]:
    """Return every store whose guards can apply to work in the store at `root`."""
    return [
        store for store in other_stores.read_with_packages(Store(root), problems) if store.exists
    ]


def in_force(stores: Iterable[Store], folder: Path) -> dict[Store, list[Guard]]:
    """Return each store's guards that apply to somebody who works in `folder`.

    A store is skipped if its settings turn guards off. A guard is skipped while the user has
    suspended it, with `budmem allow`, in the git clone that contains `folder`.
    """
    found = guards_of(store for store in stores if store.config.guards)
    lifted = {
        store: guard_state.lifts(store, location.clone_of(folder))
        for store, own in found.items()
        if own
    }
    return {
        store: [guard for guard in found[store] if guard.id not in ids]
        for store, ids in lifted.items()
    }


def judge_call(guarded: Mapping[Store, Sequence[Guard]], call: Call) -> CallVerdict:
    verdict = judge(guarded, call)
    return verdict._replace(
        breaches=[screened(holder(guarded, each.guard), each) for each in verdict.breaches]
    )


def holder(stores: Iterable[Store], guard: Guard) -> Store:
    return next(
        store for store in stores if (store.label, store.place) == (guard.origin, guard.store)
    )


def screened(store: Store, breach: "_Match") -> "_Match":
    """Return a copy of `breach` that is safe to show.

    `breach` records which pattern of which guard matched. Secrets are redacted from that pattern,
    and from the guard's own text and patterns.
    """
    guard = shown(store, breach.guard)
    patterns = dict(
        zip(getattr(breach.guard, breach.field), getattr(guard, breach.field), strict=True)
    )
    return breach._replace(guard=guard, pattern=patterns.get(breach.pattern, breach.pattern))


def shown(store: Store, guard: Guard) -> Guard:
    """Return a guard that is safe to show, with secrets redacted from its text and patterns."""
    if guard.is_free_of_secrets:
        return guard
    from budmem.entry import GUARD_FIELDS, Entry
    from budmem.recall.index.typed_secrets import screen_for

    patterns: dict[str, Any] = {name: tuple(getattr(guard, name)) for name in GUARD_FIELDS}
    entry = screen_for(store)(Entry(id=guard.id, title=guard.title, text=guard.text, **patterns))
    return guard._replace(**{name: getattr(entry, name) for name in ("title", "text", *patterns)})


def record_denial(stores: Sequence[Store], breaches: Sequence[Breach]) -> None:
    """Count a denied tool call against each guard that it broke, and record it in the journal.

    The call itself is not recorded, since it has not passed the secret filter.
    """
    for store in stores:
        own = {
            each.guard.id: each.pattern for each in breaches if holder(stores, each.guard) is store
        }
        if own:
            guard_state.count(store, own)
            most = activity_log.MOST_IDS
            activity_log.record(store, "deny", ids=[*own][:most], patterns=[*own.values()][:most])


def standings(stores: Iterable[Store], folder: Path) -> list[Standing]:
    found = []
    for store, own in guards_of(stores).items():
        package = other_stores.package_of(store.seen_from or store)
        found += _standings(
            store, [guard for guard in own if _holds_within(package, guard)], folder
        )
    return found


def _standings(store: Store, own: Iterable[Guard], folder: Path) -> list[Standing]:
    lifts = guard_state.lifts(store, location.clone_of(folder))
    denials, raised, changed = (
        Counter(guard_state.counts(store, event)) for event in get_args(guard_state.Event)
    )
    return [
        Standing(
            shown(store, guard),
            denials[guard.id],
            lifts.get(guard.id),
            raised[guard.id],
            changed[guard.id],
        )
        for guard in own
    ]


def _holds_within(package: str, guard: Guard) -> bool:
    """Return whether a guard applies anywhere in the folder `package`, such as "services/api/".

    An empty `package` means the whole repository.
    """
    return guard.holds_in(package) or bool(guard.only_in and guard.only_in.startswith(package))


def lift(stores: Sequence[Store], folder: Path, ids: Iterable[str], seconds: int) -> list[Standing]:
    """Suspend the guards of these entries in this clone for `seconds`, and return their status.

    With 0 seconds, the guards are back in force at once. Nothing in a store's files can make this
    fail or block.
    """
    if not 0 <= seconds <= MOST_SECONDS:
        raise InvalidInputError(
            "A guard is lifted for 7 days at most. `budmem edit ID --clear guards` ends it."
        )
    known = [(store, guard) for store, own in guards_of(stores).items() for guard in own]
    wanted = {full_id([guard for _, guard in known], given) for given in ids}
    lifted = {(store, guard.id): guard for store, guard in known if guard.id in wanted}
    until = time.time() + seconds
    for store, entry_id in lifted:
        guard_state.lift(store, entry_id, location.clone_of(folder), until)
        activity_log.record(store, "allow", id=entry_id, seconds=seconds)
    return [
        each for (store, _), guard in lifted.items() for each in _standings(store, [guard], folder)
    ]


def full_id(known: Iterable[Guard], given: str) -> str:
    """Return the full id of the guard in `known` whose id is, or starts with, `given`."""
    # Imported late: this module is loaded before every tool call, and `entry` is slow to import.
    from budmem.entry import by_prefix

    ids = (guard.id for guard in known)
    return by_prefix(ids, given, "entry with a guard", "`budmem guards` lists them.")
