"""The notes that an agent is given unasked: at the start, and for a prompt, a file or a failure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from budmem.agents.events import Event
from budmem.agents.telling import shared_files
from budmem.agents.telling.already_told import Agent, key_of
from budmem.entry import Entry
from budmem.operations import context
from budmem.recall import links
from budmem.recall.context import MIN_BUDGET, Excerpt, is_older, tokens, tokens_for
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.store import other_stores
from budmem.store.local import recall_counts
from budmem.text.lines import joined

_MOST_FILES = 20  # the most files of one tool call for which notes are looked up
# A prompt of up to this many words may also be searched together with an earlier turn.
_SHORT_PROMPT = 8
_EARLIER_TURNS = 3
# Before a search, budmem checks whether the agent already has every entry, since the search can
# then be skipped. It checks this many entries first. In a large store the agent usually lacks one
# of them, and the rest need no check.
_SAMPLE = 10
# A search is skipped if the agent already has every entry. In a store with this many entries or
# more, finding that out would save no time, so the search always runs.
_MOST_COMPARED = 500
# At the start of a session, any spare room in the reply is filled with log entries that are over a
# week old. The session records those entries under this label, and not as sent. So they can be sent
# again when a later prompt is about them.
_FILLER = "filler"


@reconciled
def at_start(corpus: Corpus, event: Event, beside: str = "") -> str:
    """Return the text to send the agent when a conversation starts.

    First come the rule files that the team shares between agents, such as a CLAUDE.md that this
    agent does not load by itself. Then come the entries. `beside` is other text that will go in the
    same reply, and so leaves less room.
    """
    agent, excerpt = Agent(corpus, event), Excerpt()
    budget = _budget(event, corpus.store.config.context_budget, beside)
    rule_files, documents = shared_files.due(agent)
    if rule_files:
        # Long rule files must not crowd out the team's latest lessons, so reserve up to half of
        # the budget for those.
        for_entries = min(context.tokens_for_start(corpus), budget // 2)
        shared_files.give(agent, excerpt, rule_files, budget - for_entries)
    room = max(budget - excerpt.tokens(may_grow=bool(documents)), 0)
    source = event.source or "startup"

    def lacks(entries: list[Entry]) -> list[Entry]:
        untold = agent.not_told_as_rules(entries)
        lacking = agent.not_loaded(untold)
        agent.log({entry: source for entry in untold if entry not in lacking}, kind="loaded")
        return lacking

    notes = context.for_start(corpus, room, lacks)
    # Log entries that are over a week old were included only to fill spare room. Record them under
    # the `_FILLER` key, and not as sent, so that they can be sent again when a later prompt is
    # about them.
    agent.note(*(key_of(entry, _FILLER) for entry in notes.entries if is_older(entry)))
    agent.mark(entry for entry in notes.entries if not is_older(entry))
    shared_files.give(agent, excerpt, documents, budget - tokens(notes.text))
    agent.log(dict.fromkeys([*notes.entries, *excerpt.rules], source))
    return joined(excerpt.text, notes.text)


@reconciled
def for_prompt(corpus: Corpus, event: Event, words: str, beside: str) -> str:
    """Return the notes to send with a prompt, or "" if there are none.

    `words` is the part of the prompt that the user typed. `beside` is other text that will go in
    the same reply, and so reduces the room for the notes.
    """
    agent = Agent(corpus, event)
    # A short prompt may be searched together with the user's earlier messages. Do that only at the
    # first prompt since the agent lost its context, or since the hooks began to run. At any later
    # prompt, the entries that match those earlier messages have already been sent.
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
            # The prompt is a follow-up if it matches an entry that was sent for an earlier prompt.
            # After a follow-up, new entries need a higher score to be sent. A match with a rule
            # from a file such as CLAUDE.md does not make a follow-up, because budmem does not
            # record whether a rule was sent for a prompt.
            known = [pick.hit.entry for pick in choice.known if not pick.hit.entry.is_rule]
            is_follow_up = agent.untold(known, "prompt") != known
            entries = choice.entries_for_follow_up if is_follow_up else choice.entries
            budget = _budget(event, context.budget_for_prompt(corpus, entries), beside)
            return _give(agent, dict.fromkeys(entries, reason), budget, "prompt")
    return ""


def _left_to_give(agent: Agent, rule_files: Sequence[str]) -> Literal["news", "repeats", "nothing"]:
    """Return what a search could still find for the agent, so that a useless search is skipped.

    "news" means that there may be an entry that the agent does not have. Only this result justifies
    the time to load the embedding model.

    "repeats" means that the agent has every entry, but some may be sent again. Those are old
    entries that only filled spare room at the start of the session, and rules that the agent loaded
    by itself but that may need a warning that they are outdated.

    "nothing" means that everything has been sent.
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
    """Yield the search queries to try for a prompt, each with the reason to log.

    The first is the prompt itself. A short prompt is then tried with each recent turn of the user
    prepended, the latest turn first.
    """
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
            by_package[other_stores.holder_of(corpus.store, path)].append(path)
    notes = ""
    for paths in by_package.values():
        notes = joined(notes, _for_paths(corpus.for_paths(paths[0]), event, paths, beside + notes))
    return notes


@reconciled
def _for_paths(corpus: Corpus, event: Event, paths: list[str], beside: str) -> str:
    agent, excerpt = Agent(corpus, event, paths), Excerpt()
    shared_files.note_reading(agent)
    found = dict(pair for path in paths for pair in context.for_file(corpus, path))
    # Some entries only mention the file's name, or are about its part of the project.
    # `nearest_to_file` keeps just the first few of those. Call it before `lacks` drops the entries
    # that were already sent. In the other order, each use of the file would send a few more.
    #
    # Passing "file" lets an entry be sent again even if it was sent at the start of the session.
    # The agent was not told then which files the entry applies to.
    new = agent.lacks(context.nearest_to_file(found), "file")
    new += agent.lacks(entry for entry in found if found[entry] == "package")

    # Rule files that this agent does not load by itself, such as another agent's CLAUDE.md, are
    # sent first. Reserve up to half of the budget, so that they cannot crowd out the entries.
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
    # Skip only the entries that were already sent after a failure. An entry that was sent for
    # another reason, such as a prompt, is sent again: the command failed despite it.
    new = agent.lacks(entries, "failure")
    budget = _budget(event, context.budget_for_prompt(corpus, new), "")
    return _give(agent, dict.fromkeys(new, "failure"), budget, "failure")


def _give(agent: Agent, reasons: Mapping[Entry, str], budget: int, occasion: str) -> str:
    """Return the text of the entries that fit in `budget` tokens, and record them as sent.

    `reasons` maps each entry to why it was chosen. An entry that does not fit is not recorded, so
    it can be sent at a later event.
    """
    notes = context.whole(agent.corpus, list(reasons), budget)
    # If no entry fits, the text is just a count of the entries left out. Send that count only if it
    # includes an entry that was not counted before. Otherwise an entry that is too long for any
    # reply would make the agent get the same count at every event.
    if not (notes.entries or agent.note(*(key_of(entry) + " counted" for entry in reasons))):
        return ""
    for store, own in agent.by_store(notes.entries).items():
        recall_counts.record(store, [entry.id for entry in own if not entry.is_rule], asked=False)
    agent.log({entry: reasons[entry] for entry in notes.entries})
    agent.mark(notes.entries, occasion)
    return notes.text


def _budget(event: Event, wanted: int, beside: str) -> int:
    """Return how many tokens the entries in a hook's reply may take, normally `wanted`.

    The agent limits the size of a reply, and `beside` is other text in the same reply. Return less
    than `wanted` if both would not fit, but never less than `MIN_BUDGET`.
    """
    room = tokens(" " * event.client.MAX_REPLY_BYTES) - tokens(beside)
    return max(MIN_BUDGET, min(wanted, room))
