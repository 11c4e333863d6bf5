"""Which entries a search or a list may return."""

import json
from dataclasses import dataclass
from typing import Literal

CURRENT = "NOT superseded AND NOT stale AND origin != 'instructions'"

Only = Literal[
    "rules",
    "current",
    "promoted",
    "guarded",
    "retired",
    "superseded",
    "without cues",
    "without links",
]
_CONDITIONS: dict[Only, str] = {
    "rules": "origin = 'instructions'",
    "current": CURRENT,  # of the store's own files
    "promoted": "promoted",
    "guarded": "guarded",
    "retired": "stale",
    "superseded": "superseded",
    "without cues": "entries.cues IS NULL",
    "without links": "links IS NULL",
}


@dataclass(frozen=True, kw_only=True)
class Filters:
    """An entry must have one of the values of each filter that is set. Dates are inclusive."""

    categories: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    superseded: bool = False  # let superseded entries through
    instructions: bool = True  # let the rules of the rule files through
    only: tuple[Only, ...] = ()  # an entry must be all of these
    ids: tuple[str, ...] | None = None
    without_ids: tuple[str, ...] | None = None

    def sql(self) -> tuple[str, list[str]]:
        """A condition on the index's `entries` table, and its parameters."""
        conditions, parameters = (
            ["1", *(_CONDITIONS[name] for name in self.only)],
            [],
        )
        for test, ids in (("IN", self.ids), ("NOT IN", self.without_ids)):
            if ids is not None:
                conditions.append(f"entries.id {test} (SELECT value FROM json_each(?))")
                parameters.append(json.dumps(ids))
        lists = {
            "category": self.categories,
            "services": self.services,
            "tags": self.tags,
            "kind": self.kinds,
        }
        for column, values in lists.items():
            if values:
                has_any = " OR ".join(f"instr(entries.{column}, ?)" for _ in values)
                conditions.append(f"({has_any})")
                parameters += [as_column((value,)) for value in values]
        for comparison, day in ((">=", self.since), ("<=", self.until)):
            if day:
                conditions.append(f"entries.date {comparison} ?")
                parameters.append(day)
        if not self.superseded:
            conditions.append("NOT entries.superseded")
        if not self.instructions:
            conditions.append("entries.origin != 'instructions'")
        return " AND ".join(conditions), parameters


def as_column(values: tuple[str, ...]) -> str:
    """A list as the index keeps it: each value in lower case, between line ends."""
    return "".join(f"\n{value.lower()}" for value in values) + "\n"
