"""The notes that an agent is given unasked: at the start, and for a prompt, a file or a failure."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial

from budmem.agents.events import Event
from budmem.entry import Entry, derived_id
from budmem.operations import context
from budmem.operations.doubts import warnings_for
from budmem.operations.search import count_uses
from budmem.recall.context import MIN_BUDGET, is_older, tokens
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


def untold(corpus: Corpus, event: Event, entries: Iterable[Entry], occasion: str = "") -> list[Entry]:
    """Those of some entries that the agent has not been given on such an occasion, as they are worded now."""
    keys = {entry: _key(entry, occasion) for entry in entries}
    new: set[str] = set()
    for each in corpus.stores:
        new |= sessions.untold(each.store, derived_id(event.agent), [keys[entry] for entry in each.own(keys)])
    return [entry for entry, key in keys.items() if key in new]


def mark_told(corpus: Corpus, event: Event, entries: Collection[Entry], occasion: str = "") -> None:
    for each in corpus.stores:
        keys = {_key(entry, when) for entry in each.own(entries) for when in ("", occasion)}
        sessions.tell(each.store, derived_id(event.agent), keys)


def _key(entry: Entry, occasion: str) -> str:
    return derived_id(entry.id, entry.wording, occasion)


@reconciled
def at_start(corpus: Corpus, event: Event, *, beside: str) -> str:
    started = time.perf_counter()
    budget = _budget(event, corpus.store.config.context_budget, beside)
    notes = context.for_start(corpus, budget, _not_loaded(corpus, event))
    # An older entry only fills the room, and says nothing of when it matters. It may come again when it does.
    mark_told(corpus, event, [entry for entry in notes.entries if not is_older(entry)])
    _record(corpus, event, dict.fromkeys(notes.entries, event.source or "startup"), started)
    return notes.text


def _not_loaded(corpus: Corpus, event: Event) -> context.Unknown:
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
        choice = context.for_prompt(corpus, event.cwd, query, unknown=partial(untold, corpus, event))
        if choice.given or choice.known:
            budget = _budget(event, context.budget_for_prompt(corpus, choice.entries), beside)
            return _give(corpus, event, dict.fromkeys(choice.entries, reason), started, budget)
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


def for_files(corpus: Corpus, event: Event, *, beside: str = "") -> str:
    from budmem.recall import links

    project = context.project_of(corpus, event.cwd)
    by_package = defaultdict(list)
    for path in filter(None, (links.repository_path(project, file) for file in event.files[:_MOST_FILES])):
        by_package[relatives.holder_of(corpus.store, path)].append(path)
    notes = ""
    for paths in by_package.values():
        with corpus.working_on(*paths[:1]):
            notes = "\n".join(filter(None, (notes, _for_paths(corpus, event, paths, beside + notes))))
    return notes


@reconciled
def _for_paths(corpus: Corpus, event: Event, paths: list[str], beside: str) -> str:
    started = time.perf_counter()
    found = dict(pair for path in paths for pair in context.for_file(corpus, path))
    # The choice ignores what was told, or every touch of a file would bring more of its service's entries.
    chosen = context.nearest_to_file(found)
    # What the start of the session gave is far behind by now, and did not say which files it is for.
    new = untold(corpus, event, chosen, "file")
    new += untold(corpus, event, [entry for entry in found if found[entry] == "package"])
    budget = _budget(event, context.budget_for_file(corpus, new), beside)
    return _give(corpus, event, {entry: found[entry] for entry in new}, started, budget, "file")


@reconciled
def for_failure(corpus: Corpus, event: Event) -> str:
    from budmem.recall.prompts.choice import FAILURE, choose

    started = time.perf_counter()
    entries = choose(corpus, corpus.store, f"{event.command}\n{event.error}", FAILURE).entries
    # The agent may have been told, and have run into it all the same.
    new = untold(corpus, event, entries, "failure")
    budget = _budget(event, context.budget_for_prompt(corpus, new), "")
    return _give(corpus, event, dict.fromkeys(new, "failure"), started, budget, "failure")


def _give(
    corpus: Corpus, event: Event, reasons: Mapping[Entry, str], started: float, budget: int, occasion: str = ""
) -> str:
    """Entries that do not fit stay untold, and so come at the next chance."""
    notes = context.whole(corpus, list(reasons), budget)
    if not notes.entries:
        # An entry that is too long for any answer is counted once, and not at every chance.
        is_new = sessions.tell(corpus.store, derived_id(event.agent), [_key(entry, "counted") for entry in reasons])
        return notes.text if is_new else ""
    count_uses(corpus, notes.entries, asked=False)
    _record(corpus, event, {entry: reasons[entry] for entry in notes.entries}, started)
    mark_told(corpus, event, notes.entries, occasion)
    return notes.text


def _budget(event: Event, wanted: int, beside: str) -> int:
    room = tokens(" " * event.client.MAX_REPLY_BYTES) - tokens(beside)
    return max(MIN_BUDGET, min(wanted, room))


def _record(corpus: Corpus, event: Event, reasons: Mapping[Entry, str], started: float) -> None:
    ms = round(1000 * (time.perf_counter() - started))
    for each in corpus.stores:
        own = each.own(reasons)
        for reason in dict.fromkeys(reasons[entry] for entry in own):
            ids = [entry.id for entry in own if reasons[entry] == reason]
            journal.record(each.store, "inject", event=event.name, reason=reason, ids=ids, ms=ms)
