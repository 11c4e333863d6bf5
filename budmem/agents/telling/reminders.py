"""The notes that an agent is given unasked: at the start, and for a prompt, a file or a failure."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from budmem.agents.events import Event
from budmem.agents.telling import told
from budmem.entry import Entry
from budmem.operations import context
from budmem.operations.outdated_warnings import warnings_for
from budmem.recall.context import MIN_BUDGET, is_older, tokens, tokens_for
from budmem.recall.corpus import Corpus, reconciled
from budmem.store import hashlist, relatives
from budmem.store.local import journal, uses

if TYPE_CHECKING:
    from budmem.agents.telling.loaded_rules import LoadedRules

_MOST_FILES = 20  # of one patch
_SHORT_PROMPT = 8  # words
_EARLIER_TURNS = 3
_RULE_FILE_ENDINGS = (".md", ".mdc", ".markdown", ".txt", ".cursorrules")


class _Agent:
    """Finds what an agent lacks. Rule files are read only if there is something to give."""

    def __init__(self, corpus: Corpus, event: Event, paths: Collection[str] = ()) -> None:
        self._corpus, self._event, self._paths = corpus, event, paths
        self.loaded_at_start: list[Entry] = []  # the entries that its rule files spared us giving

    @cached_property
    def loaded(self) -> "LoadedRules":
        from budmem.agents.telling.loaded_rules import LoadedRules

        return LoadedRules(self._corpus, self._event, self._paths)

    def lacks(self, entries: list[Entry], occasion: str = "") -> list[Entry]:
        return self._not_loaded(told.untold(self._corpus, self._event, entries, occasion))

    def lacks_at_start(self, entries: list[Entry]) -> list[Entry]:
        untold = told.without_given_rules(self._corpus, self._event, entries)
        lacking = self._not_loaded(untold)
        self.loaded_at_start += set(untold).difference(lacking)
        return lacking

    def _not_loaded(self, entries: list[Entry]) -> list[Entry]:
        """Leave out loaded entries, unless they may be outdated: a rule file carries no warning."""
        if not entries:
            return []
        known = self.loaded.among(entries)
        known -= warnings_for(self._corpus, list(known)).keys()
        return [entry for entry in entries if entry not in known]


def _shares_rules(corpus: Corpus) -> bool:
    stores = (each.store for each in corpus.stores if each.store.label in ("project", "inherited"))
    return any((store.root / hashlist.SHARED_RULES).exists() for store in stores)


@reconciled
def at_start(corpus: Corpus, event: Event, *, beside: str) -> str:
    started, agent = time.perf_counter(), _Agent(corpus, event)
    budget = _budget(event, corpus.store.config.context_budget, beside)
    if not _shares_rules(corpus):
        return _standing(corpus, event, agent, budget, started)
    from budmem.agents.telling import shared_files
    from budmem.recall.rule_text import Excerpt

    due, excerpt = shared_files.at_start(corpus, event, agent.loaded), Excerpt()
    documents = [each for each in due if shared_files.is_only_linked(each.file)]
    # Rule files go before the logs, but leave MEMORY.md up to half of the room.
    for_curated = min(context.tokens_for_curated(corpus), budget // 2)
    rule_files = [each for each in due if each not in documents]
    shared_files.give(corpus, event, excerpt, rule_files, budget - for_curated)
    room = budget - excerpt.tokens(may_grow=bool(documents))
    notes = _standing(corpus, event, agent, room, started)
    shared_files.give(corpus, event, excerpt, documents, budget - tokens(notes))
    _record(corpus, event, dict.fromkeys(excerpt.rules, event.source or "startup"), started)
    return joined(excerpt.text, notes)


def _standing(corpus: Corpus, event: Event, agent: _Agent, budget: int, started: float) -> str:
    notes = context.for_start(corpus, max(budget, 0), agent.lacks_at_start)
    # Older entries only fill spare room. They stay unmarked, so that a later prompt can bring them
    # up.
    told.mark(corpus, event, [entry for entry in notes.entries if not is_older(entry)])
    _record(corpus, event, dict.fromkeys(notes.entries, event.source or "startup"), started)
    for each in corpus.stores:
        if ids := sorted(entry.id for entry in each.own(agent.loaded_at_start)):
            journal.record(each.store, "loaded", reason=event.source or "startup", ids=ids)
    return notes.text


@reconciled
def for_prompt(corpus: Corpus, event: Event, words: str, *, beside: str) -> str:
    started, agent, rule_files = time.perf_counter(), _Agent(corpus, event), []
    if _shares_rules(corpus):
        from budmem.agents.telling import shared_files

        rule_files = shared_files.on_request(corpus, agent.loaded)
    # Each earlier turn has had its notes, unless the agent has since lost them, or began without
    # hooks.
    is_first = told.is_first_time(corpus, event, "prompted")
    for query, reason in _queries(event, words) if is_first else [(event.prompt, "prompt")]:
        choice = context.for_prompt(corpus, event.cwd, query, rule_files, agent.lacks)
        if choice.given or choice.known:
            known = [pick.hit.entry for pick in choice.known]
            is_follow_up = told.has_had_any(corpus, event, known, "prompt")
            entries = choice.entries_for_follow_up if is_follow_up else choice.entries
            budget = _budget(event, context.budget_for_prompt(corpus, entries), beside)
            return _give(corpus, event, dict.fromkeys(entries, reason), started, budget, "prompt")
    return ""


def _queries(event: Event, words: str) -> Iterator[tuple[str, str]]:
    """Yield the prompt. If it is short, also yield it after each earlier turn, the latest first."""
    yield event.prompt, "prompt"
    if len(words.split(maxsplit=_SHORT_PROMPT)) <= _SHORT_PROMPT:
        from budmem.agents.transcripts import last_turns

        turns = (
            last_turns(event.client, event.transcript, _EARLIER_TURNS + 1)
            if event.transcript
            else [*event.turns]
        )
        earlier = turns[:-1] if turns[-1:] == [words] else turns
        for turn in reversed(earlier[-_EARLIER_TURNS:]):
            yield f"{turn}\n{words}", "earlier turn"


def for_files(corpus: Corpus, event: Event, *, beside: str = "") -> str:
    from budmem.recall import links

    project = context.project_of(corpus, event.cwd)
    by_package = defaultdict(list)
    for file in event.files[:_MOST_FILES]:
        if path := links.repository_path(project, file):
            by_package[relatives.holder_of(corpus.store, path)].append(path)
    notes = ""
    for paths in by_package.values():
        with corpus.working_on(*paths[:1]):
            notes = joined(notes, _for_paths(corpus, event, paths, beside + notes))
    return notes


@reconciled
def _for_paths(corpus: Corpus, event: Event, paths: list[str], beside: str) -> str:
    started, agent = time.perf_counter(), _Agent(corpus, event, paths)
    if any(path.lower().endswith(_RULE_FILE_ENDINGS) for path in paths):
        from budmem.agents.telling import shared_files

        shared_files.note_reading(corpus, event, paths)
    found = dict(pair for path in paths for pair in context.for_file(corpus, path))
    # The choice ignores what was told, or every touch of a file would bring more of its service's
    # entries.
    chosen = context.nearest_to_file(found)
    # Entries from the session's start come again: the start did not say which files they are for.
    of_package = [entry for entry in found if found[entry] == "package"]
    new = agent.lacks(chosen, "file") + agent.lacks(of_package)
    rules = ""
    if _shares_rules(corpus):
        rules = _shared_for_paths(corpus, event, agent, paths, beside, new)
        new = told.without_given_rules(corpus, event, new)
    budget = _budget(event, context.budget_for_file(corpus, new), beside + rules)
    return joined(
        rules, _give(corpus, event, {entry: found[entry] for entry in new}, started, budget, "file")
    )


def _shared_for_paths(
    corpus: Corpus, event: Event, agent: _Agent, paths: list[str], beside: str, entries: list[Entry]
) -> str:
    """Give the shared rule files for some paths, leaving room for the entries that follow."""
    from budmem.agents.telling import shared_files
    from budmem.recall.rule_text import Excerpt

    started, excerpt = time.perf_counter(), Excerpt()
    due = shared_files.for_paths(corpus, event, agent.loaded, paths)
    budget = _budget(event, corpus.store.config.context_budget, beside)
    if entries:
        budget -= min(tokens_for(entries), budget // 2)
    due.sort(key=lambda each: shared_files.is_only_linked(each.file))
    shared_files.give(corpus, event, excerpt, due, budget)
    _record(corpus, event, dict.fromkeys(excerpt.rules, "rule file"), started)
    return excerpt.text


@reconciled
def for_failure(corpus: Corpus, event: Event) -> str:
    from budmem.recall.prompts.choice import FAILURE, choose

    started = time.perf_counter()
    entries = choose(corpus, corpus.store, f"{event.command}\n{event.error}", FAILURE).entries
    # An entry that the agent was given earlier comes again, since it did not prevent the failure.
    new = _Agent(corpus, event).lacks(entries, "failure")
    budget = _budget(event, context.budget_for_prompt(corpus, new), "")
    return _give(corpus, event, dict.fromkeys(new, "failure"), started, budget, "failure")


def _give(
    corpus: Corpus,
    event: Event,
    reasons: Mapping[Entry, str],
    started: float,
    budget: int,
    occasion: str,
) -> str:
    """Give entries within a budget. Those that do not fit stay untold, and come next time."""
    notes = context.whole(corpus, list(reasons), budget)
    if not notes.entries:
        # An entry that is too long for any answer is counted once, and not at every chance.
        is_new = told.is_first_time(
            corpus, event, *(f"counted {told.key_of(entry)}" for entry in reasons)
        )
        return notes.text if is_new else ""
    for each in corpus.stores:
        uses.record(each.store, [entry.id for entry in each.own(notes.entries)], asked=False)
    _record(corpus, event, {entry: reasons[entry] for entry in notes.entries}, started)
    told.mark(corpus, event, notes.entries, occasion)
    return notes.text


def _budget(event: Event, wanted: int, beside: str) -> int:
    room = tokens(" " * event.client.MAX_REPLY_BYTES) - tokens(beside)
    return max(MIN_BUDGET, min(wanted, room))


def _record(corpus: Corpus, event: Event, reasons: Mapping[Entry, str], started: float) -> None:
    ms = round(1000 * (time.perf_counter() - started))
    for each in corpus.stores:
        own = told.kept_by(each, corpus, reasons)
        for reason in dict.fromkeys(reasons[entry] for entry in own):
            ids = [entry.id for entry in own if reasons[entry] == reason]
            journal.record(each.store, "inject", event=event.name, reason=reason, ids=ids, ms=ms)


def joined(*parts: str) -> str:
    return "\n".join(filter(None, parts))
