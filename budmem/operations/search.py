"""Search and list entries. A search covers every store. The `only` arguments are filters."""

from collections.abc import Iterable, Sequence
from datetime import date
from itertools import chain, islice, zip_longest
from typing import Any, TypeVar

from budmem.entry import MAX_QUERY, Entry, Hit, fingerprint
from budmem.errors import InvalidInputError
from budmem.markdown.fields import unbracketed
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.filters import Filters
from budmem.store.local import recall_counts
from budmem.text import date_formats
from budmem.text.lines import well_formed

Names = str | Sequence[str]
Day = str | date
_Found = TypeVar("_Found", Hit, Entry)

MODES = ("hybrid", "keyword", "rrf")
ALL_WEAK = "Nothing matches well. These are the nearest, and may be beside the point."
# Only this many top hits count in the usage statistics, since lower hits are seldom read.
_COUNTED_HITS = 3


@reconciled
def search_all(
    corpus: Corpus,
    /,
    query: str,
    *,
    mode: str = "hybrid",
    limit: int = 10,
    instructions: bool = True,
    **only: Any,
) -> list[Hit]:
    from budmem.recall.search.search import search

    filters = filters_for(**only, instructions=instructions)
    query = checked_query(query)
    if mode not in MODES:
        raise InvalidInputError(f"The mode must be one of {', '.join(MODES)}.")
    limit = _checked_limit(limit)
    first, *others = (
        search(each, query, mode=mode, filters=filters, limit=limit) for each in corpus.stores
    )
    copies = {fingerprint(hit.entry.text) for hit in chain(*others) if hit.entry.is_inherited}
    first = [
        hit for hit in first if not (hit.entry.is_rule and fingerprint(hit.entry.text) in copies)
    ]
    counted = chain(first[:_COUNTED_HITS], *(hits[:1] for hits in others))
    count_uses(corpus, [hit.entry for hit in counted if not hit.weak])
    return in_order([first, *others], limit)


@reconciled
def list_entries(corpus: Corpus, /, *, limit: int | None = None, **only: Any) -> list[Entry]:
    return corpus.index.entries(
        filters_for(**only, instructions=False), None if limit is None else _checked_limit(limit)
    )


def checked_query(query: str) -> str:
    if not query.strip():
        raise InvalidInputError("The query is empty. Say what to look for.")
    if len(query) > MAX_QUERY:
        raise InvalidInputError(f"The query is longer than the limit of {MAX_QUERY:,} characters.")
    return well_formed(query)


def _checked_limit(limit: int) -> int:
    if not 1 <= limit < 10**9:
        raise InvalidInputError("The limit must be 1 or more, and under a billion.")
    return limit


def in_order(found: Sequence[list[Hit]], limit: int) -> list[Hit]:
    """Combine one list of hits per store into a single list of at most `limit` hits.

    The first store's hits come first. The other stores share up to a third of the limit, or more if
    the first store has too few hits to fill the rest.
    """
    # Drop the weak hits, unless there is no good hit in any store.
    if not all(hit.weak for hit in chain(*found)):
        found = [[hit for hit in hits if not hit.weak] for hits in found]
    kept = by_rank(found[1:], max(limit - len(found[0]), limit // 3))
    return found[0][: limit - len(kept)] + [
        hit for hits in found[1:] for hit in hits if hit in kept
    ]


def by_rank(found: Iterable[Sequence[_Found]], limit: int) -> list[_Found]:
    """Interleave the lists, up to `limit` items: the first of each, then the second, and so on."""
    return list(
        islice((each for same_rank in zip_longest(*found) for each in same_rank if each), limit)
    )


def count_uses(corpus: Corpus, entries: Sequence[Entry]) -> None:
    for each in corpus.stores:
        recall_counts.record(each.store, [entry.id for entry in each.own(entries)])


def filters_for(
    category: Names = (),
    service: Names = (),
    tag: Names = (),
    since: Day | None = None,
    until: Day | None = None,
    include_superseded: bool = False,
    *,
    kind: Names = (),
    instructions: bool,
) -> Filters:
    first, last = (
        None if day is None else date_formats.parse_day(str(day)).isoformat()
        for day in (since, until)
    )
    if first and last and first > last:
        raise InvalidInputError(f"The range is empty: {first} is after {last}.")
    return Filters(
        categories=_names(category),
        services=_names(service),
        tags=_names(tag),
        kinds=_names(kind),
        since=first,
        until=last,
        superseded=include_superseded,
        instructions=instructions,
    )


def _names(names: Names | None) -> tuple[str, ...]:
    joined = ",".join(unbracketed(names or (), "names"))
    return tuple(filter(None, map(str.strip, well_formed(joined).split(","))))
