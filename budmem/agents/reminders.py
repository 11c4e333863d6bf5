"""The notes that an agent is given unasked: at the start, and for a prompt, a file or a failure."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from budmem.agents.events import Event
from budmem.entry import Entry, derived_id
from budmem.operations.context import (
    PASSING_BUDGET,
    budget_for_file,
    fit,
    for_file,
    is_set_of_rules,
    nearest_to_file,
    project_of,
)
from budmem.operations.context import for_prompt as choose_for_prompt
from budmem.operations.doubts import warnings_for
from budmem.operations.search import count_uses
from budmem.recall import context
from budmem.recall.corpus import Corpus, reconciled
from budmem.store import relatives
from budmem.store.local import journal, sessions

_MOST_FILES = 20  # of one patch
_SHORT_PROMPT = 8  # words
_EARLIER_TURNS = 3


def start_afresh(corpus: Corpus, event: Event) -> None:
    for each in corpus.stores:
        sessions.start_afresh(each.store, derived_id(event.agent))
    has_newly_lost(corpus, event)  # note the loss again, since that record has gone with the rest


def has_newly_lost(corpus: Corpus, event: Event) -> bool:
    return bool(event.lost and sessions.tell(corpus.store, derived_id(event.agent), [f"lost {event.lost}"]))


def mark_told(corpus: Corpus, event: Event, entries: Iterable[Entry], occasion: str = "") -> list[Entry]:
    """Record that the agent knows these entries. Returns those that are new to it, or reworded since."""
    keys = {entry: derived_id(entry.id, entry.wording, occasion) for entry in entries}
    new: set[str] = set()
    for each in corpus.stores:
        new |= sessions.tell(each.store, derived_id(event.agent), [keys[entry] for entry in each.own(keys)])
    return [entry for entry, key in keys.items() if key in new]


def _take_back(corpus: Corpus, entries: Iterable[Entry]) -> None:
    occasions = "", "file", "failure"
    for each in corpus.stores:
        keys = [derived_id(entry.id, entry.wording, when) for entry in each.own(entries) for when in occasions]
        sessions.take_back(each.store, keys)


@reconciled
def at_start(corpus: Corpus, event: Event, *, beside: str) -> str:
    started = time.perf_counter()
    budget = _budget(event, corpus.store.config.context_budget, beside)
    entries, beyond = context.standing(corpus, budget)
    unknown = _not_loaded(corpus, event)
    notes = fit(corpus, unknown(entries), budget, beyond=beyond)
    # An entry that was only named may still come in full, when a prompt or a file calls for it.
    mark_told(corpus, event, [entry for entry in notes.entries if context.note(entry) in notes.text])
    # So may an older one: it only fills the room, and says nothing of when it matters.
    notes = context.with_older(corpus, notes, budget, partial(warnings_for, corpus), unknown)
    _record(corpus, event, dict.fromkeys(notes.entries, event.source or "startup"), started)
    return notes.text


def _not_loaded(corpus: Corpus, event: Event) -> Callable[[list[Entry]], list[Entry]]:
    """Takes out what the client has read in its rule files. Those carry no warning that an entry is outdated."""
    from budmem.bridges.files.publishing import loaded

    store = corpus.store
    among = loaded(store, () if store.personal else event.client.rule_files(store.base))

    def unknown(entries: list[Entry]) -> list[Entry]:
        known = among(entries)
        known -= warnings_for(corpus, list(known)).keys()
        return [entry for entry in entries if entry not in known]

    return unknown


@reconciled
def for_prompt(corpus: Corpus, event: Event, words: str, *, beside: str) -> str:
    started = time.perf_counter()
    for query, reason in _queries(event, words):
        if entries := choose_for_prompt(corpus, event.cwd, query).entries:
            reasons = dict.fromkeys(mark_told(corpus, event, entries), reason)
            return _give(corpus, event, reasons, started, _budget(event, PASSING_BUDGET, beside))
    return ""


def _queries(event: Event, words: str) -> Iterator[tuple[str, str]]:
    """The prompt; then, if it is short, the same after each earlier turn, the latest first."""
    yield event.prompt, "prompt"
    if len(words.split(maxsplit=_SHORT_PROMPT)) <= _SHORT_PROMPT:
        from budmem.agents.transcripts import last_turns

        turns = last_turns(event.client, event.transcript, _EARLIER_TURNS + 1) if event.transcript else [*event.turns]
        earlier = turns[:-1] if turns[-1:] == [words] else turns
        for turn in reversed(earlier[-_EARLIER_TURNS:]):
            yield f"{turn}\n{words}", "earlier turn"


def for_files(corpus: Corpus, event: Event) -> str:
    from budmem.recall import links

    project = project_of(corpus, event.cwd)
    by_package = defaultdict(list)
    for path in filter(None, (links.repository_path(project, file) for file in event.files[:_MOST_FILES])):
        by_package[relatives.holder_of(corpus.store, path)].append(path)
    notes = ""
    for paths in by_package.values():
        with corpus.working_on(*paths[:1]):
            notes = "\n".join(filter(None, (notes, _for_paths(corpus, event, paths, notes))))
    return notes


@reconciled
def _for_paths(corpus: Corpus, event: Event, paths: list[str], beside: str) -> str:
    started = time.perf_counter()
    found = dict(pair for path in paths for pair in for_file(corpus, path))
    # The choice ignores what was told, or every touch of a file would bring more of its service's entries.
    chosen = nearest_to_file(found)
    untold = mark_told(corpus, event, chosen + [entry for entry in found if found[entry] == "package"])
    # What the start of the session gave is far behind by now, and did not say which files it is for.
    new = mark_told(corpus, event, chosen, "file") + [entry for entry in untold if found[entry] == "package"]
    budget = _budget(event, budget_for_file(corpus, new), beside)
    given = context.first_that_fit(new, budget) if is_set_of_rules(new) else new
    _take_back(corpus, new[len(given) :])
    return _give(corpus, event, {entry: found[entry] for entry in given}, started, budget)


@reconciled
def for_failure(corpus: Corpus, event: Event) -> str:
    from budmem.recall.prompts.choice import FAILURE, choose

    started = time.perf_counter()
    entries = choose(corpus, corpus.store, f"{event.command}\n{event.error}", FAILURE).entries
    # The agent may have been told, and have run into it all the same.
    mark_told(corpus, event, entries)
    reasons = dict.fromkeys(mark_told(corpus, event, entries, "failure"), "failure")
    return _give(corpus, event, reasons, started, _budget(event, PASSING_BUDGET, ""))


def _give(corpus: Corpus, event: Event, reasons: Mapping[Entry, str], started: float, budget: int) -> str:
    """Entries that do not fit, and all of them if this fails, stay untold."""
    untold = set(reasons)
    try:
        notes = fit(corpus, list(reasons), budget)
        count_uses(corpus, notes.entries)
        _record(corpus, event, {entry: reasons[entry] for entry in notes.entries}, started)
        untold -= set(notes.entries)
        return notes.text
    finally:
        _take_back(corpus, untold)


def _budget(event: Event, wanted: int, beside: str) -> int:
    room = context.tokens(" " * event.client.MAX_REPLY_BYTES) - context.tokens(beside)
    return max(context.MIN_BUDGET, min(wanted, room))


def _record(corpus: Corpus, event: Event, reasons: Mapping[Entry, str], started: float) -> None:
    ms = round(1000 * (time.perf_counter() - started))
    for each in corpus.stores:
        own = each.own(reasons)
        for reason in dict.fromkeys(reasons[entry] for entry in own):
            ids = [entry.id for entry in own if reasons[entry] == reason]
            journal.record(each.store, "inject", event=event.name, reason=reason, ids=ids, ms=ms)
