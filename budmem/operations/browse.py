"""Page through the entries of all stores, and gather the details of one.

Browsing does not count as using an entry.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from budmem.entry import Entry, heading_of
from budmem.errors import GitError, InvalidInputError, UnknownEntryError, blaming
from budmem.findings import Finding
from budmem.guards import explanations, path_patterns, pattern_limits
from budmem.operations import tally
from budmem.operations.repeats import RepeatTally, tally_repeats
from budmem.operations.search import checked_query, filters_for
from budmem.operations.tally import LABELS, RULE_FILES, Usage, usage_in
from budmem.operations.verify import verify, verify_one
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.recall.index.filters import Filters
from budmem.recall.index.typed_secrets import screen_for
from budmem.recall.search.search import search
from budmem.store import location, other_stores
from budmem.store.git.entry_history import Revision, revisions
from budmem.store.local import guard_state
from budmem.text import date_formats
from budmem.text.terms import words
from budmem.writing import lookup
from budmem.writing.editing import as_typed, log_copies, logged_wording

PAGE = 50
STATES = (*tally.STATES, "outdated")
_STATES_WITH_RULES = (*tally.STATES_WITH_RULES, "outdated")
_MOST_WORDS = 8  # a longer query is not matched by word prefixes

# An entry and a count. The count depends on the list's `state` filter. With the state "repeated",
# for example, it is how often somebody had to tell an agent the entry's rule again. With a
# yes-or-no state such as "current", it is always 1.
Row = tuple[Entry, int]


class View(NamedTuple):
    """The query and filters for the list of entries. An empty value does not filter."""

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
    # For each filter, such as "tag", the number of entries that each of its values would match,
    # with the other filters still applied.
    facets: dict[str, dict[str, int]]
    is_weak: bool  # true if no entry matches the query well, so the rows are only the nearest


def every_store(corpus: Corpus) -> dict[str, Corpus]:
    """Return, by name, this store, the stores that are read along with it, and package stores.

    Call this from a function decorated with `@reconciled`, so that the index matches the files.
    """
    found = list(corpus.stores)
    for store in other_stores.read_with_packages(corpus.store, listed=corpus.index.file.listed):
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
    """Return a copy of the corpus in which `entry_id` means the entry in the store named `store`.

    This is needed because entries in different stores can have the same id.
    """
    holder = _named(every_store(corpus), store).store
    return replace(corpus, meant={**corpus.meant, entry_id: holder})


@reconciled
def choose(corpus: Corpus, entry_id: str) -> Entry:
    """Return the entry with exactly this id. A prefix of an id is not accepted."""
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
    """Return page `number` of the entries that match the view.

    With a query they are sorted by relevance. Otherwise they are sorted by a count, and then newest
    first. `view.state` says what is counted, such as how often each entry was recalled.
    """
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
        date_formats.parse_day(view.since or "today")
    with blaming("until"):
        days = filters_for(since=view.since or None, until=view.until or None, instructions=True)
    first, last = days.since or "0", days.until or "9"
    return [row for row in rows if first <= (row[0].date or "") <= last]


def _with_labels(view: View, rows: list[Row]) -> list[Row]:
    """Keep the rows that match the view's service, category, tag and store filters.

    A filter may list several names, separated by commas. Rules from files such as AGENTS.md are
    normally left out. They are kept if the user has typed a query, or has chosen the rule files as
    the store. They are also kept if the user has chosen a state that applies to rules too, such as
    "outdated".
    """
    if not (view.q.strip() or view.store == RULE_FILES or view.state in _STATES_WITH_RULES):
        rows = [row for row in rows if not row[0].is_rule]
    for label, names_of in LABELS.items():
        if given := getattr(view, label).strip().lower():
            wanted = {given, *map(str.strip, given.split(","))}
            rows = [row for row in rows if wanted.intersection(map(str.lower, names_of(row[0])))]
    return rows


def _found(stores: Iterable[Corpus], rows: list[Row], query: str) -> tuple[list[Row], bool]:
    """Return the rows that match a query, the best first, and whether all match only weakly.

    The matches are the hits of `search`, plus prefix matches on an entry's words or id. If the
    query's last word matches only as a prefix, the user is probably still typing it, so the prefix
    matches come first.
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
    """Return the entries in which every typed word is the prefix of some word.

    Also return whether one of these entries has the last typed word as a whole word.
    """
    if not 0 < len(typed) <= _MOST_WORDS:
        return [], True
    texts = [(entry, f"{entry.title} {entry.text}".lower()) for entry in entries]
    for word in typed:
        starts = re.compile(rf"(?<![a-z]){re.escape(word)}").search
        texts = [(entry, text) for entry, text in texts if word in text and starts(text)]
    is_whole = re.compile(rf"\b{re.escape(typed[-1])}\b").search
    return [entry for entry, _ in texts], any(is_whole(text) for _, text in texts)


class EntryDetails(NamedTuple):
    entry: Entry
    # An entry that was promoted to MEMORY.md also has a copy in a daily log. This is that copy, if
    # its text differs.
    logged: Entry | None
    replaced: dict[str, Entry | None]  # the entries that it supersedes, by id; None if not found
    replaced_by: list[Entry]
    outdated: Finding | None
    unfit: list[str]  # for each unusable guard pattern, the reason
    example: dict[str, str]  # a sample command or path for its guards, to prefill the Try page
    lifted_until: float | None
    usage: Usage
    history: list[Revision]
    no_history: str  # why the history is unavailable, or "" if it is available


@reconciled
def details(corpus: Corpus, entry_id: str) -> EntryDetails:
    entry = lookup.get(corpus, entry_id)
    holder = corpus.holder_of(entry)
    typed = as_typed(corpus, entry)  # the entry as its file has it, with secrets unredacted
    history, no_history = _history(holder, typed)
    stores = dict.fromkeys([*corpus.stores, holder])
    return EntryDetails(
        entry,
        logged_wording(corpus, entry),
        {
            old: next((e for each in stores for e in queries.with_id(each.index, old)), None)
            for old in entry.supersedes
        },
        [new for each in stores for new in queries.superseding(each.index, entry.id)],
        verify_one(corpus, entry),
        _unfit(typed, entry),
        _example(entry, other_stores.package_of(holder.store)),
        guard_state.lifts(holder.store, location.clone_of(corpus.store.root)).get(entry.id),
        usage_in(holder.store)[entry.id],
        history,
        no_history,
    )


@reconciled
def log_copy(corpus: Corpus, entry: Entry) -> Entry | None:
    """Return the daily log's version of an entry that is also in MEMORY.md."""
    return next(iter(log_copies(corpus, entry)), None)


def _unfit(typed: Entry, shown: Entry) -> list[str]:
    """Return a message for each guard pattern of an entry that is unusable.

    The patterns are checked in `typed`, the unredacted entry, but are quoted from `shown`, in which
    secrets are redacted.
    """
    reasons = []
    for name, pattern, why in pattern_limits.faults(vars(typed)):
        position = getattr(typed, name).index(pattern)
        reasons.append(explanations.unfit(name, getattr(shown, name)[position], why))
    return reasons


def _example(entry: Entry, package: str) -> dict[str, str]:
    """Make up a command or a file path that would trigger an entry's guard.

    The example is built from the guard's first pattern. It prefills the web page on which the user
    tries a guard out. In a monorepo, the entry's store may belong to a subfolder such as
    "services/api/". `package` is that subfolder. The example is placed there if the guard's
    patterns name no path.
    """

    def first_name(globs: Sequence[str]) -> str:
        return next((path_patterns.samples(glob)[0] for glob in path_patterns.split(globs)[0]), "")

    within, branches = path_patterns.split_branches(entry.forbid_in)
    commands = path_patterns.split([*entry.forbid_commands, *entry.check_before])[0]
    if not commands:
        path = first_name([*entry.forbid_edits, *within, *entry.watch_in])
        return {"mode": "file", "path": path or f"{package}NAME"}
    command = " ".join(word.replace("*", "NAME") for word in commands[0].split() if word != "*")
    if branch := first_name(branches):
        command = f"git switch {branch} && {command}"
    folder = first_name([glob.removesuffix("/**") for glob in within])
    return {"command": command, "folder": folder or package}


def _history(holder: Corpus, entry: Entry) -> tuple[list[Revision], str]:
    if not entry.is_writable or holder.store.personal:
        return [], "budmem shows history only for the entries of this repository's own stores."
    try:
        return _without_secrets(revisions(holder.store, entry), entry, screen_for(holder.store)), ""
    except GitError as error:
        return [], str(error)


def _without_secrets(
    history: list[Revision], entry: Entry, screen: Callable[[Entry], Entry]
) -> list[Revision]:
    """Redact the secrets in an entry's history, since git holds the unredacted text.

    A secret can span two fields, as in "**Password**: hunter2", so a changed field cannot be
    redacted alone. Each version of the whole entry is rebuilt, working back from the current one,
    and then redacted.
    """

    def shown(version: Entry) -> dict[str, object]:
        hidden = screen(version)
        return vars(hidden) | {"title": heading_of(hidden)}

    result = []
    for revision in history:
        after = replace(entry, **{name: new for name, (_, new) in revision.changes.items()})
        before = replace(entry, **{name: old for name, (old, _) in revision.changes.items()})
        old_values, new_values = shown(before), shown(after)
        changes = {name: (old_values[name], new_values[name]) for name in revision.changes}
        subject = screen(Entry(id="", title="", text=revision.commit.subject)).text
        result.append(
            revision._replace(commit=revision.commit._replace(subject=subject), changes=changes)
        )
        entry = before
    return result
