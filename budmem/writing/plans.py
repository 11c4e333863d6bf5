"""A draft on its way into a store, and what is to become of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from budmem.comparing.comparison import MAX_MATCHES
from budmem.entry import AddResult, Entry, Match
from budmem.errors import BudmemError
from budmem.recall.corpus import Corpus
from budmem.writing import editing, lookup


@dataclass(frozen=True)
class Place:
    """Where an imported entry stood in the store that it comes from."""

    path: str | None
    log_path: str | None
    logged: Mapping[str, str]  # the log's title and text, if they differ from the bullet's
    table_head: str  # for a row of a table


@dataclass
class Plan:
    """Checking and writing fill in `result`, `nearest`, `logged` and `refusal`."""

    entry: Entry
    answered: bool  # the caller has decided about similar entries
    merge: Entry | None
    replaces: Entry | None
    result: AddResult
    suspects: tuple[Match, ...] = ()
    place: Place | None = None  # set for an import
    logged: Entry | None = None  # an imported bullet's log entry
    refusal: BudmemError | None = None
    nearest: tuple[Match, ...] = ()
    by_user: bool = False
    given: Mapping[str, Any] = field(default_factory=dict)  # the fields that the caller chose

    @property
    def writes(self) -> bool:
        has_text = self.result.status in ("added", "merged")
        return not self.refusal and bool(
            has_text or self.result.restored or self.replaces or self.logged
        )


def merged(corpus: Corpus, entry: Entry, addition: Entry) -> AddResult:
    """What a merge would give. Nothing is written."""
    changes = editing.united(lookup.owner(corpus, entry), entry, addition)
    return AddResult("merged", replace(entry, **changes), restored=revives(addition, entry))


def revives(said: Entry, stored: Entry) -> bool:
    """Whether repeating a stored entry, or merging into it, makes that entry current again."""
    return said.state == "current" and stored.state == "retired"


def held_back(matches: Sequence[Match]) -> AddResult:
    status = matches[0].relation
    assert status != "near"
    same = matches[0].entry if status == "duplicate" else None
    return AddResult(status, same, tuple(matches[:MAX_MATCHES]))
