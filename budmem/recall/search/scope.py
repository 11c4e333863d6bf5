"""The entries that a search may return, as a condition on the index."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from budmem.recall.index.index import NEWEST_FIRST, Index
from budmem.recall.search.periods import Period


@dataclass(frozen=True)
class Scope:
    index: Index
    condition: str
    parameters: list[str]

    def among(self, rows: Iterable[int]) -> set[int]:
        """The given rows that are in scope."""
        query = (
            "SELECT row FROM json_each(?) AS given CROSS JOIN entries ON row = given.value "
            f"WHERE {self.condition}"
        )
        return set(self.index.column(query, json.dumps(list(rows)), *self.parameters))

    def rows(self) -> list[int]:
        query = f"SELECT json_group_array(row) FROM entries WHERE {self.condition}"
        return list(json.loads(self.index.db.execute(query, self.parameters).fetchone()[0]))

    def newest(self, limit: int) -> list[int]:
        query = f"SELECT row FROM entries WHERE {self.condition} {NEWEST_FIRST} LIMIT ?"
        return self.index.column(query, *self.parameters, limit)

    def around(self, period: Period, closeness: float) -> "Scope":
        """The part of this scope whose dates have at least this `closeness` to a period."""
        days = self.index.column("SELECT DISTINCT date FROM entries")
        close = json.dumps([day for day in days if period.closeness(day) >= closeness])
        condition = f"{self.condition} AND entries.date IN (SELECT value FROM json_each(?))"
        return Scope(self.index, condition, [*self.parameters, close])
