"""Measure the memory's growth, coverage and use, across all stores but not rule files."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta
from typing import NamedTuple

from budmem.entry import Entry, is_guarding
from budmem.operations.browse import every_store, facets_of
from budmem.operations.repeats import RepeatTally, tally_repeats
from budmem.operations.usage import Usage, usage_in
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.filters import Filters

_MOST_PERIODS = 36
_SHORT_HISTORY = 180  # days, up to which a period is a week


class Period(NamedTuple):
    first: date
    last: date
    added: int
    total: int  # by its end


class Growth(NamedTuple):
    unit: str
    periods: list[Period]
    undated: int


class Trends(NamedTuple):
    entries: list[Entry]  # the current ones
    growth: Growth
    services: dict[str, int]
    categories: dict[str, int]
    never_given: list[Entry]  # the oldest first
    most_given: list[tuple[Entry, int]]
    denials: list[tuple[Entry, int]]  # of each entry that has guards, the most first
    repeats: RepeatTally  # of the store that was opened and its rule files, as in `status`


@reconciled
def trends(corpus: Corpus) -> Trends:
    stores = every_store(corpus)
    used: list[tuple[Entry, Usage]] = []
    for each in stores.values():
        usage = usage_in(each)
        used += [
            (entry, usage.get(entry.id, Usage()))
            for entry in each.index.entries(Filters(instructions=False))
        ]
    entries, names = [entry for entry, _ in used], facets_of(stores)
    return Trends(
        entries,
        growth(entries),
        names.services,
        names.categories,
        sorted(
            (entry for entry, usage in used if not (usage.given or entry.stale)),
            key=lambda e: e.date or "9",
        ),
        sorted(
            ((entry, usage.given) for entry, usage in used if usage.given),
            key=lambda pair: -pair[1],
        ),
        sorted(
            ((entry, usage.denials) for entry, usage in used if is_guarding(entry)),
            key=lambda pair: -pair[1],
        ),
        tally_repeats(corpus),
    )


def growth(entries: Iterable[Entry]) -> Growth:
    """Count entries by week or month, up to the latest entry.

    Entries older than the first period count in that period's total.
    """
    days = Counter(
        entry.date and min(date.fromisoformat(entry.date), date.today()) for entry in entries
    )
    dated = {day: count for day, count in days.items() if day}
    if not dated:
        return Growth("month", [], days.total())
    unit = "week" if (max(dated) - min(dated)).days <= _SHORT_HISTORY else "month"
    periods, total, last = list[Period](), sum(dated.values()), max(dated)
    while len(periods) < _MOST_PERIODS:
        first = last - timedelta(days=last.weekday() if unit == "week" else last.day - 1)
        added = sum(count for day, count in dated.items() if first <= day <= last)
        periods.append(Period(first, last, added, total))
        total -= added
        if not total:
            break
        last = first - timedelta(days=1)
    return Growth(unit, periods[::-1], days.total() - sum(dated.values()))
