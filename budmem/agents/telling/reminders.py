"""The notes that an agent is given unasked: at the start, and for a prompt, a file or a failure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from budmem.agents.events import Event
from budmem.agents.telling import shared_files
from budmem.agents.telling.agent import Agent, key_of
from budmem.entry import Entry
from budmem.operations import context
from budmem.recall import links
from budmem.recall.context import MIN_BUDGET, Excerpt, is_older, tokens, tokens_for
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.store import relatives
from budmem.store.local import uses
from budmem.text.lines import joined

_MOST_FILES = 20  # of one patch
_SHORT_PROMPT = 8  # words
_EARLIER_TURNS = 3
_SAMPLE = 10  # entries. In a large store, these few already show that the agent lacks some.
_MOST_COMPARED = 500  # to compare more entries with what the agent has would save no time
_FILLER = "filler"  # the occasion of an older entry that only filled the room at the start


@reconciled
def at_start(corpus: Corpus, event: Event, beside: str = "") -> str:
    """Return the notes that a conversation begins with, leaving room for the text `beside` them."""
    agent, excerpt = Agent(corpus, event), Excerpt()
    budget = _budget(event, corpus.store.config.context_budget, beside)
    rule_files, documents = shared_files.due(agent)
    if rule_files:
        # Rule files go before the logs, but leave MEMORY.md up to half of the room.
        for_curated = min(context.tokens_for_curated(corpus), budget // 2)
        shared_files.give(agent, excerpt, rule_files, budget - for_curated)
    room = max(budget - excerpt.tokens(may_grow=bool(documents)), 0)
    source = event.source or "startup"

    def lacks(entries: list[Entry]) -> list[Entry]:
        untold = agent.not_told_as_rules(entries)
        lacking = agent.not_loaded(untold)
        agent.log({entry: source for entry in untold if entry not in lacking}, kind="loaded")
        return lacking

    notes = context.for_start(corpus, room, lacks)
    # An older entry does not count as told, so that a later prompt can still bring it up.
    agent.note(*(key_of(entry, _FILLER) for entry in notes.entries if is_older(entry)))
    agent.mark(entry for entry in notes.entries if not is_older(entry))
    shared_files.give(agent, excerpt, documents, budget - tokens(notes.text))
    agent.log(dict.fromkeys([*notes.entries, *excerpt.rules], source))
    return joined(excerpt.text, notes.text)


@reconciled
def for_prompt(corpus: Corpus, event: Event, words: str, beside: str) -> str:
    """Return the notes for a prompt, of which the user typed `words`."""
    agent = Agent(corpus, event)
    # Each earlier turn has had its notes, unless the agent has since lost them, or began without
    # hooks.
    is_first = agent.note("prompted")
    rule_files = shared_files.on_request(agent)
    left = _left_to_give(agent, rule_files)
    if left == "nothing":
        return ""
    for query, reason in _queries(event, words) if is_first else [(event.prompt, "prompt")]:
        choice = context.for_prompt(
            corpus, event.cwd, query, rule_files, agent.lacks, by_meaning=left == "news"
        )
        if choice.given or choice.known:
            # A rule has no record of its occasions.
            known = [pick.hit.entry for pick in choice.known if not pick.hit.entry.is_rule]
            is_follow_up = agent.untold(known, "prompt") != known
            entries = choice.entries_for_follow_up if is_follow_up else choice.entries
            budget = _budget(event, context.budget_for_prompt(corpus, entries), beside)
            return _give(agent, dict.fromkeys(entries, reason), budget, "prompt")
    return ""


def _left_to_give(agent: Agent, rule_files: Sequence[str]) -> Literal["news", "repeats", "nothing"]:
    """Say what a prompt could bring. Loading the model is worth its time only for news.

    A repeat is an older entry that the agent had at the start, or a rule that it has loaded itself
    and that may need a warning.
    """
    has_repeats = False
    for each in agent.corpus.stores:
        for limit in (_SAMPLE, _MOST_COMPARED):
            entries = queries.for_prompts(each.index, rule_files, limit)
            if len(entries) == _MOST_COMPARED:
                return "news"
            untold = agent.untold(agent.not_told_as_rules(entries))
            unseen = agent.untold(untold, _FILLER)
            if unseen and agent.loaded.among(unseen) != set(unseen):
                return "news"
            has_repeats |= bool(untold)
    return "repeats" if has_repeats else "nothing"


def _queries(event: Event, words: str) -> Iterator[tuple[str, str]]:
    """Yield the prompt. If it is short, also yield it after each earlier turn, the latest first."""
    yield event.prompt, "prompt"
    if len(words.split(maxsplit=_SHORT_PROMPT)) <= _SHORT_PROMPT:
        from budmem.agents.transcripts import last_turns

        turns = [*event.turns]
        if event.transcript:
            turns = last_turns(event.client, event.transcript, _EARLIER_TURNS + 1)
        if turns[-1:] == [words]:
            turns.pop()
        for turn in reversed(turns[-_EARLIER_TURNS:]):
            yield f"{turn}\n{words}", "earlier turn"


def for_files(corpus: Corpus, event: Event, beside: str = "") -> str:
    """Return the notes for the files that a tool has read or changed."""
    project = context.project_of(corpus, event.cwd)
    by_package = defaultdict(list)
    for file in event.files[:_MOST_FILES]:
        if path := links.repository_path(project, file):
            by_package[relatives.holder_of(corpus.store, path)].append(path)
    notes = ""
    for paths in by_package.values():
        notes = joined(notes, _for_paths(corpus.for_paths(paths[0]), event, paths, beside + notes))
    return notes


@reconciled
def _for_paths(corpus: Corpus, event: Event, paths: list[str], beside: str) -> str:
    agent, excerpt = Agent(corpus, event, paths), Excerpt()
    shared_files.note_reading(agent)
    found = dict(pair for path in paths for pair in context.for_file(corpus, path))
    # The choice ignores what was told, or every touch of a file would bring more of its service's
    # entries. Entries from the start come again: the start did not say which files they are for.
    new = agent.lacks(context.nearest_to_file(found), "file")
    new += agent.lacks(entry for entry in found if found[entry] == "package")

    # The shared rule files go first, and leave the entries up to half of the room.
    rule_files, documents = shared_files.due(agent)
    budget = _budget(event, corpus.store.config.context_budget, beside)
    for_entries = min(tokens_for(new), budget // 2) if new else 0
    shared_files.give(agent, excerpt, rule_files + documents, budget - for_entries)
    agent.log(dict.fromkeys(excerpt.rules, "rule file"))

    reasons = {entry: found[entry] for entry in agent.not_told_as_rules(new)}
    budget = _budget(event, context.budget_for_file(corpus, list(reasons)), beside + excerpt.text)
    return joined(excerpt.text, _give(agent, reasons, budget, "file"))


@reconciled
def for_failure(corpus: Corpus, event: Event) -> str:
    from budmem.recall.prompts.choice import FAILURE, choose

    agent = Agent(corpus, event)
    entries = choose(corpus, corpus.store, f"{event.command}\n{event.error}", FAILURE).entries
    # An entry that the agent was given earlier comes again, since it did not prevent the failure.
    new = agent.lacks(entries, "failure")
    budget = _budget(event, context.budget_for_prompt(corpus, new), "")
    return _give(agent, dict.fromkeys(new, "failure"), budget, "failure")


def _give(agent: Agent, reasons: Mapping[Entry, str], budget: int, occasion: str) -> str:
    """Give entries within a budget. Those that do not fit stay untold, and come next time."""
    notes = context.whole(agent.corpus, list(reasons), budget)
    # An entry that is too long for any answer is counted once, and not at every chance.
    if not (notes.entries or agent.note(*(key_of(entry) + " counted" for entry in reasons))):
        return ""
    for store, own in agent.by_store(notes.entries).items():
        uses.record(store, [entry.id for entry in own if not entry.is_rule], asked=False)
    agent.log({entry: reasons[entry] for entry in notes.entries})
    agent.mark(notes.entries, occasion)
    return notes.text


def _budget(event: Event, wanted: int, beside: str) -> int:
    """Lower a budget to what the agent's program takes in one reply, beside another text."""
    room = tokens(" " * event.client.MAX_REPLY_BYTES) - tokens(beside)
    return max(MIN_BUDGET, min(wanted, room))
