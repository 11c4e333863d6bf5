"""Page through the entries of all stores. Browsing does not count as using an entry."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from budmem.entry import Entry
from budmem.errors import InvalidInputError, UnknownEntryError, blaming
from budmem.operations.search import by_rank, checked_query, filters_for, in_order
from budmem.operations.usage import usage_in
from budmem.operations.verify import verify
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import frequencies, queries
from budmem.recall.index.filters import Filters
from budmem.recall.index.index import CURRENT
from budmem.recall.index.suspects import screen_for
from budmem.recall.search.search import search
from budmem.store import relatives
from budmem.text import dates
from budmem.text.terms import words
from budmem.writing import lookup

PAGE = 50
RULE_FILES = "rule files"  # in place of a store's name
# The SQL condition for each state. A `?` takes a JSON list of ids.
STATES = {
    "current": "1",
    "promoted": "promoted",
    "guarded": "guarded",
    "without cues": f"cues IS NULL AND {CURRENT}",
    "never given": f"entries.id NOT IN (SELECT value FROM json_each(?)) AND {CURRENT}",
    "outdated": "entries.id IN (SELECT value FROM json_each(?))",
    "retired": "stale",
    "superseded": "superseded",
    "all": "1",
}
_HITS = 20
_MOST_WORDS = 8  # of a query that is still being typed


@dataclass(frozen=True)
class View:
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
    entries: list[Entry]
    total: int  # a search counts only its best hits
    number: int
    pages: int


class Facets(NamedTuple):
    """How many current entries have each name, the commonest first. A service may have 0."""

    services: dict[str, int]
    categories: dict[str, int]
    tags: dict[str, int]
    stores: dict[str, int]


def every_store(corpus: Corpus) -> dict[str, Corpus]:
    """Map names to the stores that are read with this store, and to its packages.

    Call this inside a `reconciled` operation.
    """
    found = list(corpus.stores)
    for store in relatives.read_with_packages(corpus.store, listed=corpus.index.listed):
        if store.place and (package := corpus.open(store)) not in found:
            package.index.refresh()
            found.append(package)
    return {each.store.place or each.store.label: each for each in found}


def _named(stores: Mapping[str, Corpus], name: str) -> Corpus:
    if not (found := stores.get(name)):
        raise InvalidInputError(f"There is no store {name[:70]!r} here.")
    return found


@reconciled
def choose(corpus: Corpus, entry_id: str, store: str = "") -> Entry:
    """Return the entry with this whole id.

    Several stores may have the id. If `store` is given, the id means that store's entry from now
    on.
    """
    if store:
        corpus.meant[entry_id] = _named(every_store(corpus), store)
    if not any(entry.id == entry_id for entry in lookup.with_prefix(corpus, entry_id)):
        raise UnknownEntryError(
            f"No entry has the id {entry_id[:70]!r}. It may have been removed or reworded."
        )
    return lookup.get(corpus, entry_id)


@reconciled
def browse(corpus: Corpus, view: View, number: int = 1) -> tuple[Page, Facets]:
    """Return a page of the newest entries, or of the best for a query.

    As with `search` and `list`, rule files are included only for a query, or when asked for.
    """
    stores = every_store(corpus)
    name = corpus.store.label if view.store == RULE_FILES else view.store
    chosen = [_named(stores, name)] if name else stores.values()
    scopes = {each: _filters(each, view) for each in chosen}
    if not view.q.strip():
        return _newest(scopes, number), facets_of(stores)
    with blaming("q"):
        found = _found(corpus, scopes, checked_query(view.q))
    return Page(found, len(found), 1, 1), facets_of(stores)


def _filters(corpus: Corpus, view: View) -> Filters:
    if (state := view.state or "current") not in STATES:
        raise InvalidInputError(f"The state must be one of {', '.join(STATES)}.")
    for name in ("since", "until"):
        with blaming(name):
            dates.parse_day(getattr(view, name) or "today")
    with blaming("until"):
        filters = filters_for(
            view.category,
            view.service,
            view.tag,
            view.since or None,
            view.until or None,
            state in ("superseded", "all"),
            instructions=view.store == RULE_FILES or bool(view.q.strip() and not view.store),
        )
    condition = STATES[state]
    if view.store == RULE_FILES:
        condition += " AND origin = 'instructions'"
    if "?" in condition:
        return replace(filters, also=(condition, json.dumps(_ids(corpus, state))))
    return replace(filters, also=(condition,))


def _ids(corpus: Corpus, state: str) -> list[str]:
    """Return the ids that fill the `?` in a state's condition."""
    if state == "outdated":
        return (
            [] if corpus.store.included_by else [each.entry.id for each in verify(corpus).outdated]
        )
    return [key for key, used in usage_in(corpus).items() if used.given]


def _newest(scopes: Mapping[Corpus, Filters], number: int) -> Page:
    total = sum(queries.count(each.index, filters) for each, filters in scopes.items())
    pages = max(1, -(-total // PAGE))
    number = min(max(number, 1), pages)
    rows = [
        (moment, each, row)
        for each, filters in scopes.items()
        for moment, row in queries.newest_rows(each.index, filters, number * PAGE)
    ]
    shown = sorted(rows, key=lambda found: found[0], reverse=True)[(number - 1) * PAGE :][:PAGE]
    loaded = {
        each: each.index.load(row for _, holder, row in shown if holder is each) for each in scopes
    }
    return Page(
        [loaded[each][row] for _, each, row in shown if row in loaded[each]], total, number, pages
    )


def _found(corpus: Corpus, scopes: Mapping[Corpus, Filters], query: str) -> list[Entry]:
    """Return the hits of `search`, and the entries whose words or id start as the query does.

    If no entry has the last word, the user is still typing it, so prefix matches come first.
    """
    by_store = [
        search(each, query, filters=filters, limit=_HITS) for each, filters in scopes.items()
    ]
    hits = [hit.entry for hit in in_order(by_store, _HITS)]
    typed = words(query)
    if not 0 < len(typed) <= _MOST_WORDS:
        return hits
    is_whole = any(frequencies.frequency(each.index, typed[-1]) for each in scopes)
    if is_whole and len(hits) == _HITS:
        return hits
    may_be_id = len(query) >= lookup.SHORTEST_PREFIX and len(query.split()) == 1
    by_id = lookup.with_prefix(corpus, query) if may_be_id else []
    begun = by_rank(
        (
            queries.with_word_starts(each.index, typed, filters, _HITS)
            for each, filters in scopes.items()
        ),
        _HITS,
    )
    ordered = [*hits, *begun, *by_id] if is_whole else [*by_id, *begun, *hits]
    return list(dict.fromkeys(ordered))[:PAGE]


@reconciled
def facets(corpus: Corpus) -> Facets:
    return facets_of(every_store(corpus))


def facets_of(stores: Mapping[str, Corpus]) -> Facets:
    own = {name: each.derived(_tally) for name, each in stores.items()}
    rules = next(iter(own.values())).rules
    return Facets(
        _commonest(each.services for each in own.values()),
        _commonest(each.categories for each in own.values()),
        _commonest(each.tags for each in own.values()),
        {name: each.entries for name, each in own.items()} | ({RULE_FILES: rules} if rules else {}),
    )


def _commonest(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for each in counts:
        total.update(each)  # unlike `+`, this keeps the names that have no entry
    return dict(total.most_common())


class _Tally(NamedTuple):
    services: dict[str, int]
    categories: dict[str, int]
    tags: dict[str, int]
    entries: int
    rules: int  # in rule files


def _tally(corpus: Corpus) -> _Tally:
    index = corpus.index
    known = Entry(id="", title="", text="", services=tuple(index.services()))
    services = {name.lower(): 0 for name in screen_for(corpus.store)(known).services}
    return _Tally(
        services | dict(queries.label_counts(index, "services")),
        queries.label_counts(index, "category"),
        queries.label_counts(index, "tags"),
        queries.count(index, Filters(instructions=False)),
        index.count() - index.count(instructions=False),
    )
