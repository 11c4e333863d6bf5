"""What an agent and its user are told at each event, and what is learned from it.

The checks by guards are in `checking/`. Each event imports only the modules that it needs.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from budmem.agents.events import Event, Reply
from budmem.agents.learning import authors
from budmem.agents.payloads import MAX_PAYLOAD_MB
from budmem.agents.telling import status_block
from budmem.entry import derived_id, printable
from budmem.errors import BudmemError
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.local import sessions
from budmem.text.lines import joined

_MOST_FAULTS = 3
_DURING_A_TURN = ("prompt", "after_tool", "failure")


def answer(root: Path, event: Event, send: Callable[[Reply], None]) -> None:
    """Answer an event from the store at `root`. A reply counts as told once it is sent."""
    store = None
    try:
        store = Store(root)
        if not store.config.hooks:
            return
        # Each kind has its own queue: Copilot runs a start beside the first prompt, and neither
        # needs to wait for the other. A failure shares held texts with other tools' results.
        queue = "after_tool" if event.kind == "failure" else event.kind
        run = sessions.HookRun(event.payload, event.caller, event.started)
        with (
            sessions.answering(store, event.key, queue, run) as is_ours,
            closing(Corpus(store, reads_rules=False, screens=True)) as corpus,
        ):
            if is_ours:
                reply = _reply(corpus, event)
                send(reply._replace(for_user=printable(reply.for_user)))
    except BudmemError as error:
        # Broken settings do not go away by themselves, so every prompt reports them.
        if not (event.kind == "start" or (event.kind == "prompt" and not store)):
            raise
        occasion = "session" if event.kind == "start" else "prompt"
        said = f"budmem gave this {occasion} no memory. {error}"
        send(Reply(status_block.status([status_block.quoted(said)]), printable(said)))


def _reply(corpus: Corpus, event: Event) -> Reply:
    """Run the event's handler, with the steps that all events share."""
    store = corpus.store
    authors.follow_turns(store, event)
    # Some agents send no event for a compaction, and only name their latest one.
    compactions = [f"lost {event.lost}"] if event.lost else []
    is_lost = event.kind == "compaction" or sessions.untold(store, event.key, compactions)
    is_new = event.kind in ("start", "subagent_start") and event.source != "resume"
    if is_lost or is_new or event.source == "subagent":
        for each in corpus.stores:
            sessions.start_afresh(each.store, event.key)
        sessions.tell(store, event.key, compactions)
    if is_lost and "compaction" in event.client.DEFERRED and store.config.hook_session_start:
        sessions.hold(_holder(corpus), event.key, _start(corpus, event).for_agent)
    reply = _settle_prompt(corpus, event) if event.kind == "stop" else Reply()
    switch, handle = _HANDLERS[event.kind]
    if getattr(store.config, switch):
        reply = reply.followed_by(handle(corpus, event))
    if event.kind in _DURING_A_TURN:
        # A file can be damaged, or get a secret, in the middle of a conversation.
        faults, secrets = _troubles(corpus, event)
        lacking = status_block.status(status_block.lacking(faults))
        fits = len(lacking.encode()) < _room(event, reply)
        reply = reply.followed_by(Reply(lacking if fits else "", _for_user(*faults, *secrets)))
    # An agent that cannot take a text at this event gets it at the next one that can.
    if event.kind in event.client.DEFERRED:
        sessions.hold(_holder(corpus), event.key, reply.for_agent)
        return reply._replace(for_agent="")
    if event.client.DEFERRED and event.kind in _DURING_A_TURN:
        held = sessions.release(_holder(corpus), event.key, _room(event, reply))
        return Reply(joined(*held)).followed_by(reply)
    return reply


def _room(event: Event, reply: Reply) -> int:
    return event.client.MAX_REPLY_BYTES - len(reply.for_agent.encode())


def _holder(corpus: Corpus) -> Store:
    """Return the store that holds an agent's undelivered text.

    The personal store is preferred, because its notes must stay out of the project's folder.
    Without a personal store, the topmost store holds the text.
    """
    return [each.store for each in corpus.stores if not each.store.included_by][-1]


def _start(corpus: Corpus, event: Event) -> Reply:
    from budmem.agents.telling import reminders

    if corpus.store.config.notes_fetch:
        from budmem.bridges import notes_background

        notes_background.fetch_at_start(corpus)
    corpus.refresh()
    faults, secrets = _troubles(corpus, event, again=True)
    for_user = faults + secrets
    # Counting unread turns reads transcripts, so only a day's first conversation pays for it.
    is_beginning = event.kind == "start" and event.source != "compact"
    if is_beginning and sessions.is_first_today(corpus.store, "count turns"):
        from budmem.agents.learning import history

        unread = history.unread(corpus.store, history.SECONDS_AT_START)
        for_user.append(unread.advice)
    guide = status_block.guide(corpus.store, faults)
    return Reply(joined(reminders.at_start(corpus, event, guide), guide), _for_user(*for_user))


def _subagent_start(corpus: Corpus, event: Event) -> Reply:
    """Give a subagent the standing notes, since it sees nothing that its parent was told.

    A subagent has no user to ask, so it gets no guide to saving.
    """
    from budmem.agents.telling import reminders

    return Reply(reminders.at_start(corpus, event))


def _troubles(corpus: Corpus, event: Event, *, again: bool = False) -> tuple[list[str], list[str]]:
    """Return the faults that keep memory from the agent, and the warnings of secrets.

    Each is returned once in a conversation, unless `again` is set.
    """
    faults, secrets = [*corpus.problems], []
    for each in corpus.touched:
        faults += each.index.file.faults
        secrets += each.index.secrets()
    if more := len(faults[_MOST_FAULTS:]):
        faults[_MOST_FAULTS:] = [f"`budmem check` lists {more:,} more like these."]

    def is_due(trouble: str) -> bool:
        return bool(sessions.tell(corpus.store, event.key, [derived_id(trouble)])) or again

    return list(filter(is_due, faults)), list(filter(is_due, secrets))


def _for_user(*messages: str) -> str:
    return joined(*(f"budmem: {each}" for each in messages if each))


def _prompt(corpus: Corpus, event: Event) -> Reply:
    from budmem.agents.telling import reminders
    from budmem.learning.learnings import own_words

    if event.is_too_large:
        said = f"This prompt is over the limit of {MAX_PAYLOAD_MB} MB, so it was not read."
        return Reply(for_user=_for_user(said))
    words = own_words(event.prompt)
    if not words:
        return Reply()
    learned = Reply() if corpus.store.personal else _learn(corpus, event, words)
    # Even if the search fails, the user must hear of what was saved.
    with suppress(BudmemError, OSError):
        notes = reminders.for_prompt(corpus, event, words, learned.for_agent)
        return Reply(notes).followed_by(learned)
    return learned


def _learn(corpus: Corpus, event: Event, words: str) -> Reply:
    from budmem.learning import learnings

    found = learnings.find_in_message(words)
    if not found and len(words) <= learnings.MOST_READ:
        return Reply()
    from budmem.agents.learning import prompt_capture

    return prompt_capture.from_prompt(corpus, event, words, found)


def _after_tool(corpus: Corpus, event: Event) -> Reply:
    """Give the notes for an error, and for a tool's files, which a failed command has too."""
    from budmem.agents.telling import reminders

    notes = reminders.for_failure(corpus, event) if event.kind == "failure" and event.error else ""
    if event.files and corpus.store.config.hook_post_tool_use:
        notes = joined(notes, reminders.for_files(corpus, event, notes))
    return Reply(notes)


def _read_transcript(corpus: Corpus, event: Event) -> Reply:
    """Put the transcript's new corrections in the inbox. The end of a turn also pushes notes."""
    if event.kind == "stop" and corpus.store.config.notes_push:
        from budmem.bridges import notes_background

        notes_background.push_at_stop(corpus)
    if not (corpus.store.personal or event.delegated):
        from budmem.agents import transcripts

        transcripts.harvest_turns(corpus, event.turns)
        if event.transcript:
            transcripts.harvest(corpus, event.client, event.transcript)
    return Reply()


def _settle_prompt(corpus: Corpus, event: Event) -> Reply:
    """Finish with the learnings of a prompt whose author was not known when it came."""
    turn = sessions.turn(corpus.store, event.key) if event.relays_hooks else sessions.Turn()
    if not (turn.marked or turn.added):
        return Reply()
    from budmem.agents.learning import prompt_capture

    reply = prompt_capture.settle_at_stop(corpus, event, turn)
    sessions.set_turn(corpus.store, event.key, sessions.Turn(has_stopped=True))
    # Text in a Stop hook's reply would make the agent go on working, so it is held until the next
    # prompt.
    sessions.hold(_holder(corpus), event.key, reply.for_agent)
    return Reply(for_user=reply.for_user)


# For each kind of event: the setting that switches it off, and its handler.
_HANDLERS = {
    "start": ("hook_session_start", _start),
    "prompt": ("hook_user_prompt_submit", _prompt),
    "after_tool": ("hook_post_tool_use", _after_tool),
    "failure": ("hook_post_tool_use_failure", _after_tool),
    "compaction": ("hook_pre_compact", _read_transcript),
    "stop": ("hook_stop", _read_transcript),
    "end": ("hook_session_end", _read_transcript),
    "subagent_start": ("hook_session_start", _subagent_start),
}
