"""A store in numbers."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from budmem.entry import Entry
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.filters import Filters
from budmem.store.local import uses

_LISTED = 5
NONE = "none"


@dataclass(frozen=True)
class Tallies:
    """A store's counts. Only `superseded` counts superseded entries. Recalls are this clone's."""

    entries: int
    promoted: int
    superseded: int
    stale: int
    files: int
    categories: dict[str, int]
    services: dict[str, int]
    months: dict[str, int]
    most_recalled: list[tuple[Entry, int]]
    never_recalled: int
    oldest_never_recalled: list[Entry]
    index_bytes: int
    vector_bytes: int


@reconciled
def tally(corpus: Corpus) -> Tallies:
    index = corpus.index
    stored = index.entries(Filters(superseded=True, instructions=False))
    entries = [entry for entry in stored if not entry.superseded]
    used = uses.read(corpus.store)
    recalled = [(entry, used[entry.id].recalls) for entry in entries if entry.id in used]
    never = [entry for entry in entries if entry.id not in used]
    return Tallies(
        entries=len(entries),
        promoted=sum(entry.promoted for entry in entries),
        superseded=len(stored) - len(entries),
        stale=sum(bool(entry.stale) for entry in entries),
        files=len(index.paths()),
        categories=_commonest(entry.category or NONE for entry in entries),
        services=_commonest(service for entry in entries for service in entry.services),
        months=dict(
            sorted(Counter(entry.date[:7] if entry.date else NONE for entry in entries).items())
        ),
        most_recalled=sorted(recalled, key=lambda pair: -pair[1])[:_LISTED],
        never_recalled=len(never),
        oldest_never_recalled=sorted(
            never, key=lambda entry: (entry.date or NONE, entry.time or "")
        )[:_LISTED],
        index_bytes=_size(index.path.parent.glob(f"{index.path.name}*")) if index.path else 0,
        vector_bytes=_size(corpus.store.state_dir.glob("vectors-*")),
    )


def _commonest(names: Iterable[str]) -> dict[str, int]:
    """Count names, the commonest first. Case is ignored, as it is by a filter."""
    spellings: dict[str, str] = {}
    return dict(Counter(spellings.setdefault(name.lower(), name) for name in names).most_common())


def _size(files: Iterable[Path]) -> int:
    total = 0
    for file in files:
        with suppress(OSError):
            total += file.stat().st_size
    return total
