"""Page through the entries of all stores. Browsing does not count as using an entry."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from budmem.entry import Entry
from budmem.errors import InvalidInputError, UnknownEntryError, blaming
from budmem.operations import tally
from budmem.operations.repeats import RepeatTally, tally_repeats
from budmem.operations.search import checked_query, filters_for
from budmem.operations.tally import LABELS, RULE_FILES
from budmem.operations.verify import verify
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.filters import Filters
from budmem.recall.search.search import search
from budmem.store import relatives
from budmem.text import dates
from budmem.text.terms import words
from budmem.writing import lookup

PAGE = 50
STATES = (*tally.STATES, "outdated")
_MOST_WORDS = 8  # of a query that is still being typed

Row = tuple[Entry, int]  # an entry, with its count in the chosen state


class View(NamedTuple):
    """What somebody wants to see. An empty value narrows nothing."""

    q: str = ""
    service: str = ""
    category: str = ""
    tag: str = ""
    since: str = ""
    until: str = ""
    store: str = ""
    state: str = ""


class Page(NamedTuple):
    rows: list[Row]
    total: int
    number: int
    pages: int
    # For each label, how many entries each of its names would leave, given the other filters.
    facets: dict[str, dict[str, int]]
    is_weak: bool  # no entry matches the query well, and these are only the nearest


def every_store(corpus: Corpus) -> dict[str, Corpus]:
    """Map names to the stores that are read with this store, and to its packages.

    Call this inside a `reconciled` operation.
    """
    found = list(corpus.stores)
    for store in relatives.read_with_packages(corpus.store, listed=corpus.index.file.listed):
        if store.place and (package := corpus.open(store)) not in found:
            package.index.refresh()
            found.append(package)
    return {each.store.place or each.store.label: each for each in found}


def _named(stores: Mapping[str, Corpus], name: str) -> Corpus:
    if name not in stores:
        raise InvalidInputError(f"There is no store {name[:70]!r} here.")
    return stores[name]


@reconciled
def with_id_in(corpus: Corpus, entry_id: str, store: str) -> Corpus:
    """Return a corpus in which an id, which several stores may have, means one store's entry."""
    holder = _named(every_store(corpus), store).store
    return replace(corpus, meant={**corpus.meant, entry_id: holder})


@reconciled
def choose(corpus: Corpus, entry_id: str) -> Entry:
    """Return the entry with this whole id."""
    if not any(entry.id == entry_id for entry in lookup.with_prefix(corpus, entry_id)):
        raise UnknownEntryError(
            f"No entry has the id {entry_id[:70]!r}. It may have been removed or reworded."
        )
    return lookup.get(corpus, entry_id)


@reconciled
def overview(corpus: Corpus, store: str) -> tuple[list[str], tally.Tally, RepeatTally]:
    """Return the names of all stores, and the figures that `stats` gives for one of them."""
    stores = every_store(corpus)
    chosen = _named(stores, store)
    return list(stores), tally.tally(chosen), tally_repeats(chosen)


@reconciled
def browse(corpus: Corpus, view: View, number: int = 1) -> Page:
    """Return a page of the entries: the best for a query, else the most counted, or the newest."""
    state = view.state or "current"
    if state not in STATES:
        raise InvalidInputError(f"The state must be one of {', '.join(STATES)}.")
    stores = every_store(corpus)
    if view.store not in ("", RULE_FILES):
        _named(stores, view.store)
    counted = {each: tally.tally(each) for each in stores.values()}
    rows = _in_period(view, chain(*(_in_state(each, counted[each], state) for each in counted)))
    rows.sort(key=lambda row: (row[1], row[0].date or "", row[0].time or ""), reverse=True)
    is_weak = False
    if view.q.strip():
        with blaming("q"):
            rows, is_weak = _found(counted, rows, checked_query(view.q))
    known = [name for each in counted.values() for name in each.known_services]
    facets = {}
    for label in LABELS:
        others = _with_labels(view._replace(**{label: ""}), rows)
        facets[label] = tally.count_labels((entry for entry, _ in others), label, known)
    if rules := _with_labels(view._replace(store=RULE_FILES), rows):
        facets["store"][RULE_FILES] = len(rules)
    facets["store"] = dict.fromkeys(stores, 0) | facets["store"]
    rows = _with_labels(view, rows)
    pages = max(1, -(-len(rows) // PAGE))
    number = min(max(number, 1), pages)
    shown = rows[(number - 1) * PAGE : number * PAGE]
    return Page(shown, len(rows), number, pages, facets, is_weak)


def _in_state(corpus: Corpus, counted: tally.Tally, state: str) -> list[Row]:
    if state != "outdated":
        return counted.having(state, with_rules=True)
    ids = set() if corpus.store.included_by else {each.entry.id for each in verify(corpus).outdated}
    return [(entry, 1) for entry in counted.entries if entry.id in ids]


def _in_period(view: View, rows: Iterable[Row]) -> list[Row]:
    if not (view.since or view.until):
        return list(rows)
    with blaming("since"):
        dates.parse_day(view.since or "today")
    with blaming("until"):
        days = filters_for(since=view.since or None, until=view.until or None, instructions=True)
    first, last = days.since or "0", days.until or "9"
    return [row for row in rows if first <= (row[0].date or "") <= last]


def _with_labels(view: View, rows: list[Row]) -> list[Row]:
    """Keep the rows that have the view's labels. A list may be given as names between commas.

    As with `search` and `list`, rule files are left out unless the view asks for them somehow.
    """
    if not (view.q.strip() or view.store == RULE_FILES or view.state in tally.STATES_WITH_RULES):
        rows = [row for row in rows if not row[0].is_rule]
    for label, names_of in LABELS.items():
        if given := getattr(view, label).strip().lower():
            wanted = {given, *map(str.strip, given.split(","))}
            rows = [row for row in rows if wanted.intersection(map(str.lower, names_of(row[0])))]
    return rows


def _found(stores: Iterable[Corpus], rows: list[Row], query: str) -> tuple[list[Row], bool]:
    """Return the rows that match a query, the best first, and whether all match only weakly.

    These are the hits of `search`, and the entries whose words or id start as the query does. If no
    entry has the last word whole, the user is still typing it, so the latter come first.
    """
    everything = Filters(superseded=True)
    hits = [hit for each in stores for hit in search(each, query, filters=everything, limit=None)]
    begun, is_whole = _with_word_starts([entry for entry, _ in rows], words(query))
    if len(query) >= lookup.SHORTEST_PREFIX:
        begun += [entry for entry, _ in rows if entry.id.startswith(query.strip().lower())]
    is_weak = not begun and all(hit.weak for hit in hits)
    found = [hit.entry for hit in hits if is_weak or not hit.weak]
    place = attrgetter("origin", "store", "path", "line", "id")  # far quicker to hash than an entry
    by_place = {place(row[0]): row for row in rows}
    ordered = dict.fromkeys(map(place, found + begun if is_whole else begun + found))
    return [by_place[each] for each in ordered if each in by_place], is_weak


def _with_word_starts(entries: list[Entry], typed: list[str]) -> tuple[list[Entry], bool]:
    """Return the entries that have a word for each typed start, and whether the last is whole."""
    if not 0 < len(typed) <= _MOST_WORDS:
        return [], True
    texts = [(entry, f"{entry.title} {entry.text}".lower()) for entry in entries]
    for word in typed:
        starts = re.compile(rf"(?<![a-z]){re.escape(word)}").search
        texts = [(entry, text) for entry, text in texts if word in text and starts(text)]
    is_whole = re.compile(rf"\b{re.escape(typed[-1])}\b").search
    return [entry for entry, _ in texts], any(is_whole(text) for _, text in texts)
