"""Which entries a search or a list may return."""

from dataclasses import dataclass

CURRENT = "NOT superseded AND NOT stale AND origin != 'instructions'"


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

    def sql(self) -> tuple[str, list[str]]:
        """A condition on the index's `entries` table, and its parameters."""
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
    """A list as the index keeps it: each value in lower case, between line ends."""
    return "".join(f"\n{value.lower()}" for value in values) + "\n"
