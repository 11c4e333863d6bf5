"""Turn the places at which a change raises rules into a few questions for the agent."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from budmem.entry import derived_id
from budmem.guards import branches, raising
from budmem.guards.guard import Guard
from budmem.guards.raising import Raised
from budmem.operations import guards
from budmem.operations.turns import runs
from budmem.operations.turns.start import Guarded
from budmem.store import Store
from budmem.store.git.diffs import FileChange
from budmem.store.local import guard_state, journal
from budmem.store.local.turn_state import Facts

_MOST_PLACES = 1000  # of one rule, that are remembered as asked about


class Question(NamedTuple):
    """One raised rule."""

    store: Store  # that holds the rule
    places: list[Raised]  # the surest first
    keys: list[str]  # name the places, so that none is asked about again

    @property
    def guard(self) -> Guard:
        return self.places[0].guard

    @property
    def is_requirement(self) -> bool:
        return self.places[0].kind in ("missing-change", "missing-command")


def raised_by(
    change: Sequence[FileChange],
    due: Sequence[Guard],
    conversation: Facts,
    store: Store,
    repo: Path,
) -> list[list[Raised]]:
    """Return the places of each rule that a change raises and no command has settled."""
    judgement = raising.judge(due, change, branch=partial(branches.current, repo))
    for sentence in judgement.left_out:
        journal.record(store, "unguarded", reason=sentence)
    # Many rules ask for the same command, and each comparison runs git.
    changed_since = cache(partial(runs.changed_since, conversation, repo))
    return list(filter(None, (_unsettled(places, changed_since) for places in judgement.rules)))


def _unsettled(places: list[Raised], changed_since: Callable[..., set[str]]) -> list[Raised]:
    guard = places[0].guard
    if forbidden := _paths(place for place in places if place.field == "forbid_edits"):
        by_hand = changed_since(runs.generators(guard), forbidden, must_succeed=False)
        places = [
            place for place in places if place.field != "forbid_edits" or place.path in by_hand
        ]
    if watched := _paths(place for place in places if place.kind == "missing-command"):
        commands = tuple(guard.require_commands)
        unmet = changed_since(commands, watched, must_succeed=True)
        places = [
            place for place in places if place.kind != "missing-command" or place.path in unmet
        ]
        # Only the agent has seen whether `make test | tail` passed. Ask the agent once, and do not
        # require another run.
        if unmet and unmet.isdisjoint(changed_since(commands, watched, must_succeed=False)):
            return [
                each._replace(kind="hidden-status") if each.kind == "missing-command" else each
                for each in places
            ]
    return places


def _paths(places: Iterable[Raised]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(place.path for place in places))


def question(
    guarded: Guarded, places: Sequence[Raised], identify: Callable[[Raised], str]
) -> Question:
    """Make the question for one rule. Places that `identify` names alike count as the same."""
    guard = places[0].guard
    store = guards.holder(guarded, guard)
    places = places[:_MOST_PLACES]
    keys, seen = [], Counter[str]()
    for place in places:
        identity = identify(place)
        # Number lines with the same words, so that each is a place of its own.
        if place.text:
            seen[identity] += 1
        keys.append(derived_id(ascii((store.root, guard.id, place.kind, identity, seen[identity]))))
    return Question(store, list(places), keys)


def not_yet_asked(conversation: Facts, questions: Iterable[Question]) -> list[Question]:
    asked = conversation.names("asked")
    left = []
    for each in questions:
        new = [at for at, key in enumerate(each.keys) if key not in asked]
        if new:
            left.append(
                Question(each.store, [each.places[at] for at in new], [each.keys[at] for at in new])
            )
    return left


def mark_asked(conversation: Facts, questions: Sequence[Question]) -> bool:
    """Record questions as asked, and return whether that worked. If not, they would recur."""
    return conversation.write("asked", [key for each in questions for key in each.keys])


def count(questions: Iterable[Question], event: guard_state.Event) -> None:
    """Add to the figures that `budmem guards` shows."""
    ids: dict[Store, list[str]] = {}
    for each in questions:
        ids.setdefault(each.store, []).append(each.guard.id)
    for store, own in ids.items():
        guard_state.count(store, own, event)
        journal.record(store, "deny" if event == "denials" else "raise", ids=own)
