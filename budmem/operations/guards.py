"""The guards in force, what they say to a tool call, and lifting them. The hook before a tool loads this."""

import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from budmem.errors import InvalidInputError, UnknownEntryError
from budmem.recall.guarded import guards_of
from budmem.rules.breaches import Verdict, judge
from budmem.rules.guard import Breach, Call, Guard
from budmem.store import Store, location, relatives
from budmem.store.local import guard_state, journal

if TYPE_CHECKING:
    from budmem.rules.raising import Raised

MOST_SECONDS = 7 * 24 * 3600

_Match = TypeVar("_Match", Breach, "Raised")


class Standing(NamedTuple):
    guard: Guard
    denials: int
    lifted_until: float | None


def stores_from(root: Path, problems: list[str] | None = None) -> list[Store]:
    """All whose guards somebody who works in the store at `root` can meet."""
    return [store for store in relatives.read_with_packages(Store(root), problems) if store.exists]


def in_force(stores: Iterable[Store], folder: Path) -> dict[Store, list[Guard]]:
    """The guards that hold for somebody who works in a folder."""
    found = guards_of(store for store in stores if store.config.guards)
    lifted = {store: guard_state.lifts(store, location.clone_of(folder)) for store, own in found.items() if own}
    return {store: [guard for guard in found[store] if guard.id not in ids] for store, ids in lifted.items()}


def try_call(stores: Iterable[Store], call: Call, project: Path) -> Verdict:
    return judge_call(in_force(stores, project), call)


def judge_call(guarded: Mapping[Store, Sequence[Guard]], call: Call) -> Verdict:
    verdict = judge(guarded, call)
    holders: dict[tuple[str, str], Store] = {(store.label, store.place): store for store in guarded}
    return verdict._replace(
        breaches=[screened(holders[each.guard.origin, each.guard.store], each) for each in verdict.breaches]
    )


def screened(store: Store, breach: _Match) -> _Match:
    """A match whose rule and pattern have passed the secret filter."""
    guard = shown(store, breach.guard)
    patterns = dict(zip(getattr(breach.guard, breach.field), getattr(guard, breach.field), strict=True))
    return breach._replace(guard=guard, pattern=patterns.get(breach.pattern, breach.pattern))


def shown(store: Store, guard: Guard) -> Guard:
    """Without the secrets that were typed into its entry."""
    from budmem.entry import GUARD_FIELDS, Entry
    from budmem.recall.index.suspects import screen_for

    patterns: dict[str, Any] = {name: tuple(getattr(guard, name)) for name in GUARD_FIELDS}
    entry = screen_for(store)(Entry(id=guard.id, title=guard.title, text=guard.text, **patterns))
    return guard._replace(**{name: getattr(entry, name) for name in ("title", "text", *patterns)})


def record_denial(stores: Iterable[Store], breaches: Sequence[Breach]) -> None:
    """The call itself is left out, since it has not passed the secret filter."""
    for store in stores:
        whose = store.label, store.place
        if own := {each.guard.id: each.pattern for each in breaches if (each.guard.origin, each.guard.store) == whose}:
            guard_state.count(store, own)
            journal.record(store, "deny", ids=[*own][: journal.MOST_IDS], patterns=[*own.values()][: journal.MOST_IDS])


def standings(stores: Iterable[Store], folder: Path) -> list[Standing]:
    found = []
    for store, own in guards_of(stores).items():
        denials, lifts = guard_state.denials(store), guard_state.lifts(store, location.clone_of(folder))
        package = relatives.package_of(store.seen_from or store)
        found += [
            Standing(shown(store, guard), denials.get(guard.id, 0), lifts.get(guard.id))
            for guard in own
            if _holds_within(package, guard)
        ]
    return found


def _holds_within(package: str, guard: Guard) -> bool:
    """Whether it is in force anywhere in a package's folder, or with none in the repository."""
    return guard.holds_in(package) or bool(guard.only_in and guard.only_in.startswith(package))


def lift(stores: Sequence[Store], folder: Path, ids: Iterable[str], seconds: int) -> list[Standing]:
    """Lift entries' guards in this clone. No seconds puts them back. Nothing in a store can make this fail or wait."""
    if not 0 <= seconds <= MOST_SECONDS:
        raise InvalidInputError("A guard is lifted for 7 days at most. `budmem edit ID --clear guards` ends it.")
    known = [(store, guard) for store, own in guards_of(stores).items() for guard in own]
    named = {(store, guard.id): guard for given in ids for store, guard in _named(known, given.strip().lower())}
    until = time.time() + seconds
    for store, entry_id in named:
        guard_state.lift(store, entry_id, location.clone_of(folder), until)
        journal.record(store, "allow", id=entry_id, seconds=seconds)
    return [
        Standing(shown(store, guard), guard_state.denials(store).get(guard.id, 0), until if seconds else None)
        for (store, _), guard in named.items()
    ]


def _named(known: Sequence[tuple[Store, Guard]], given: str) -> list[tuple[Store, Guard]]:
    """All that have the id, since a file may repeat one."""
    found = [pair for pair in known if pair[1].id == given]
    found = found or [pair for pair in known if given and pair[1].id.startswith(given)]
    if not found:
        raise UnknownEntryError(f"No entry with a guard has the id {given[:70]!r}. `budmem guards` lists them.")
    if len({guard.id for _, guard in found}) > 1:
        raise UnknownEntryError(f"{given!r} starts the ids of {len(found)} entries with guards. Give more of the id.")
    return found
