"""A raised rule as it may be shown to a person, an agent or a CI log."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from budmem.entry import shorten
from budmem.guards import wording
from budmem.guards.guard import Guard
from budmem.guards.raising import Judgement, Raised
from budmem.operations import guards
from budmem.secrets.filter import SecretFilter
from budmem.store import Store

_LINE_WIDTH = 160
_FILTERED = 2000  # characters of a line. A minified file has lines of a megabyte.
_MOST_PLACES = 10  # of one kind, for one rule


class Rule(NamedTuple):
    """A raised rule, without secrets."""

    guard: Guard
    places: list[Raised]  # the first few, the surest first
    more: int  # how many places are left out

    @property
    def reasons(self) -> list[str]:
        """Say where and why the rule was raised, a line for each place."""
        lines = [
            f"{wording.where(each)}: {wording.raised(each._replace(path=''))}"
            for each in self.places
        ]
        return [*lines, f"and {self.more:,} more"] if self.more else lines

    def as_json(self) -> dict[str, Any]:
        """Return the first line that raised the rule, and all such lines under `places`."""
        places = [
            {"path": each.path, "line": each.line, "found": each.found} for each in self.places
        ]
        return as_json(self.places[0]) | {"rule": self.guard.text, "places": places}


def by_rule(judgement: Judgement, stores: Collection[Store], *, with_bans: bool) -> list[Rule]:
    """Prepare each raised rule to be shown. `stores` hold their guards."""
    rules = (
        [place for place in places if with_bans or place.kind != "forbidden"]
        for places in judgement.rules
    )
    return [of(guards.holder(stores, places[0].guard), places) for places in rules if places]


def of(store: Store, raised: Sequence[Raised]) -> Rule:
    first, more = [], 0
    for kind, group in groupby(raised, key=lambda place: place.kind):
        same = list(group)
        if kind in ("missing-change", "missing-command", "hidden-status"):
            first.append(same[0])  # these kinds concern the whole change, so one place is enough
        else:
            first += same[:_MOST_PLACES]
            more += len(same[_MOST_PLACES:])
    secrets = SecretFilter(store)
    places = [without_secrets(guards.screened(store, each), secrets) for each in first]
    return Rule(places[0].guard, places, more)


def without_secrets(raised: Raised, secrets: SecretFilter) -> Raised:
    """Hide the secrets in the line that raised a rule, and shorten it.

    The match alone may be a part of a secret that the filter would not know. So it is kept only
    if the filtered line still has it.
    """
    line = secrets.hide(raised.text[:_FILTERED])
    first, *others = raised.found.strip().split("\n")
    found = line if first not in line else secrets.hide("\n".join([first, *others])[:_FILTERED])
    return raised._replace(
        path=secrets.hide(raised.path),
        found=shorten(found, _LINE_WIDTH),
        text=shorten(line, _LINE_WIDTH),
    )


def as_json(raised: Raised) -> dict[str, Any]:
    """Describe one place. The caller adds the rule's text."""
    return {"id": raised.guard.id} | {
        name: value for name, value in raised._asdict().items() if name != "guard"
    }
