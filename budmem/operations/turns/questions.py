"""From the places at which a change raises rules, to the few questions that an agent is asked."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from budmem.entry import derived_id
from budmem.operations.turns import runs
from budmem.operations.turns.start import Guarded
from budmem.rules import branches, raising
from budmem.rules.guard import Guard
from budmem.rules.raising import Raised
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
    change: Sequence[FileChange], due: Sequence[Guard], conversation: Facts, store: Store, repo: Path
) -> list[list[Raised]]:
    """The places of each rule that a change raises, less those that a command has settled."""
    judgement = raising.judge(due, change, branch=partial(branches.current, repo))
    for sentence in judgement.left_out:
        journal.record(store, "unguarded", reason=sentence)
    by_rule: dict[int, list[Raised]] = {}
    for place in judgement.raised:
        by_rule.setdefault(id(place.guard), []).append(place)

    # Many rules ask for the same command, and each comparison runs git.
    changed_since = cache(partial(runs.changed_since, conversation, repo))
    found = []
    for places in by_rule.values():
        guard = places[0].guard
        requiring = [place for place in places if place.kind == "missing-command"]
        generated = [place for place in places if place.field == "forbid_edits"]
        settled: set[int] = set()
        for patterns, some in ((tuple(guard.require_commands), requiring), (runs.generators(guard), generated)):
            if patterns and some:
                changed = changed_since(patterns, tuple(dict.fromkeys(place.path for place in some)))
                settled.update(id(place) for place in some if place.path not in changed)
        if left := [place for place in places if id(place) not in settled]:
            found.append(left)
    return found


def question(guarded: Guarded, places: Sequence[Raised], identify: Callable[[Raised], str]) -> Question:
    """`identify` says what makes a place the same as one that was asked about before."""
    guard = places[0].guard
    store = next(store for store in guarded if (store.label, store.place) == (guard.origin, guard.store))
    places = places[:_MOST_PLACES]
    keys, seen = [], Counter[str]()
    for place in places:
        identity = identify(place)
        # A second line that reads as the first is another place.
        seen[identity] += bool(place.text)
        keys.append(derived_id(ascii((store.root, guard.id, place.kind, identity, seen[identity]))))
    return Question(store, list(places), keys)


def not_yet_asked(conversation: Facts, questions: Iterable[Question]) -> list[Question]:
    asked = conversation.names("asked")
    left = []
    for each in questions:
        new = [at for at, key in enumerate(each.keys) if key not in asked]
        if new:
            left.append(Question(each.store, [each.places[at] for at in new], [each.keys[at] for at in new]))
    return left


def mark_asked(conversation: Facts, questions: Sequence[Question]) -> bool:
    """Say whether it was recorded. If not, the same questions would come again and again."""
    return conversation.write("asked", [key for each in questions for key in each.keys])


def count(questions: Iterable[Question], event: guard_state.Event) -> None:
    """Add to the figures that `budmem guards` shows."""
    ids: dict[Store, list[str]] = {}
    for each in questions:
        ids.setdefault(each.store, []).append(each.guard.id)
    for store, own in ids.items():
        guard_state.count(store, own, event)
        journal.record(store, "deny" if event == "denials" else "raise", ids=own)
