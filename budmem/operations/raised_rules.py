"""Prepare a rule whose guard matched a change for showing to a person, an agent or a CI log."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from budmem.entry import shorten
from budmem.guards import explanations
from budmem.guards.guard import Guard
from budmem.guards.judge_change import Judgement, Raised
from budmem.operations import guards
from budmem.secrets.filter import SecretFilter
from budmem.store import Store

_LINE_WIDTH = 160
# Only this many characters of a line go through the secret filter, since a minified file can have
# lines of a megabyte.
_FILTERED = 2000
_MOST_PLACES = 10  # the most matches shown for one rule, for each kind of match


class Rule(NamedTuple):
    """A rule whose guard matched a change, with the places that matched. Secrets are redacted."""

    guard: Guard
    places: list[Raised]  # the first few matches, most certain first
    more: int  # how many places are left out

    @property
    def reasons(self) -> list[str]:
        """One message per match, saying where the match is and why it triggered the rule."""
        lines = [
            f"{explanations.where(each)}: {explanations.raised(each._replace(path=''))}"
            for each in self.places
        ]
        return [*lines, f"and {self.more:,} more"] if self.more else lines

    def as_json(self) -> dict[str, Any]:
        """Return the rule as JSON: the fields of its first match, and each match under `places`."""
        places = [
            {"path": each.path, "line": each.line, "found": each.found} for each in self.places
        ]
        return as_json(self.places[0]) | {"rule": self.guard.text, "places": places}


def by_rule(judgement: Judgement, stores: Collection[Store], *, with_bans: bool) -> list[Rule]:
    """Return a `Rule`, ready to be shown, for each guard that matched in `judgement`.

    `stores` are the stores that the guards came from. A match of kind "forbidden" is a certain
    violation, such as an edit to a forbidden file. Such matches are included only with `with_bans`.
    """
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
    """Return a guard's match with secrets redacted, and with its texts shortened.

    `raised.found` is the text that matched, and `raised.text` is the whole line. The matched text
    may be only a fragment of a secret, which the filter would not recognise. So the whole line is
    redacted first. If that removes the matched text, the redacted line is used in its place.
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
    """Return one match of a guard as JSON. The rule's text is left for the caller to add."""
    return {"id": raised.guard.id} | {
        name: value for name, value in raised._asdict().items() if name != "guard"
    }
