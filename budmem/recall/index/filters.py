"""Which entries a search or a list may return."""

from dataclasses import dataclass

CURRENT = "NOT superseded AND NOT stale AND origin != 'instructions'"


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Filters for a search or a list. An entry must pass every filter that is set.

    It passes a tuple filter if it has any one of the values. Dates are inclusive.
    """

    categories: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    superseded: bool = False  # include superseded entries
    instructions: bool = True  # include rules from files such as CLAUDE.md

    def sql(self) -> tuple[str, list[str]]:
        """Return an SQL condition on the `entries` table for these filters, and its parameters."""
        conditions, parameters = ["1"], []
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
    """Encode a list for an index column: each value in lower case, with a newline on each side.

    A substring search for one encoded value then matches whole values only.
    """
    return "".join(f"\n{value.lower()}" for value in values) + "\n"
