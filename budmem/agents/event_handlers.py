"""What an agent and its user are told at each event, and what is learned from it.

The checks by guards are in `checking/`. Each event imports only the modules that it needs.
"""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from budmem.agents.events import Event, Reply
from budmem.agents.learning import prompt_authors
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
    """Build the reply to a hook event from the store at `root`, and pass it to `send`.

    The entries in the reply are recorded as sent to the agent only after `send` has returned.
    """
    store = None
    try:
        store = Store(root)
        if not store.config.hooks:
            return
        # An agent's hooks wait in queues, and each queue runs one hook at a time. Each kind of
        # event has its own queue, so that different kinds do not wait for each other. Copilot, for
        # example, runs its start hook and its first prompt hook in parallel.
        #
        # The exception is "failure", which uses the queue of "after_tool". Both of these hooks send
        # the agent any text that earlier hooks could not deliver. If the two ran at once, the agent
        # could get that text twice.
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
        # Report the error to the agent and the user at the start of a session. Report it at every
        # prompt too if the store could not be opened, since broken settings do not fix themselves.
        if not (event.kind == "start" or (event.kind == "prompt" and not store)):
            raise
        occasion = "session" if event.kind == "start" else "prompt"
        said = f"budmem gave this {occasion} no memory. {error}"
        send(Reply(status_block.status([status_block.quoted(said)]), printable(said)))


def _reply(corpus: Corpus, event: Event) -> Reply:
    """Run the event's handler, with the steps that all events share."""
    store = corpus.store
    prompt_authors.follow_turns(store, event)
    # Some agents fire no hook when they compact their context. Their events carry an id of the
    # latest compaction instead, so an id not seen before means that the context was lost.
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
        # Check for problems during each turn too, since a memory file can be damaged, or have a
        # secret written into it, in the middle of a conversation.
        faults, secrets = _troubles(corpus, event)
        lacking = status_block.status(status_block.lacking(faults))
        fits = len(lacking.encode()) < _room(event, reply)
        reply = reply.followed_by(Reply(lacking if fits else "", _for_user(*faults, *secrets)))
    # Some agents ignore a hook's text at certain events. Store the text then, and deliver it at the
    # next event where the agent does read it.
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
    """Return the store in which to keep a reply that cannot be sent to the agent until later.

    Use the user's personal store. The reply may quote personal entries, and those must stay out of
    the project's folder. If there is no personal store, use the project's store. If the project has
    nested stores, as a monorepo may, use the outermost one.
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
    # Remind the user of past conversations that budmem has not yet searched for lessons to save.
    # Counting their turns means reading transcripts, which is slow. So do it only in the first
    # conversation of each day.
    is_beginning = event.kind == "start" and event.source != "compact"
    if is_beginning and sessions.is_first_today(corpus.store, "count turns"):
        from budmem.agents.learning import history

        unread = history.unread(corpus.store, history.SECONDS_AT_START)
        for_user.append(unread.advice)
    guide = status_block.guide(corpus.store, faults)
    return Reply(joined(reminders.at_start(corpus, event, guide), guide), _for_user(*for_user))


def _subagent_start(corpus: Corpus, event: Event) -> Reply:
    """Return a session's opening notes for a subagent, which does not see its parent's context.

    The instructions on saving entries are left out, because a subagent has no user to ask first.
    """
    from budmem.agents.telling import reminders

    return Reply(reminders.at_start(corpus, event))


def _troubles(corpus: Corpus, event: Event, *, again: bool = False) -> tuple[list[str], list[str]]:
    """Return two lists of messages: why some memory cannot be read, and where it holds secrets.

    A message that was already returned in this conversation is left out, unless `again` is set.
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
    from budmem.learning.lesson_phrases import own_words

    if event.is_too_large:
        said = f"This prompt is over the limit of {MAX_PAYLOAD_MB} MB, so it was not read."
        return Reply(for_user=_for_user(said))
    words = own_words(event.prompt)
    if not words:
        return Reply()
    learned = Reply() if corpus.store.personal else _learn(corpus, event, words)
    # Ignore a failed search for notes, so that the user is still told what was just saved.
    with suppress(BudmemError, OSError):
        notes = reminders.for_prompt(corpus, event, words, learned.for_agent)
        return Reply(notes).followed_by(learned)
    return learned


def _learn(corpus: Corpus, event: Event, words: str) -> Reply:
    from budmem.learning import lesson_phrases

    found = lesson_phrases.find_in_message(words)
    if not found and len(words) <= lesson_phrases.MOST_READ:
        return Reply()
    from budmem.agents.learning import prompt_hook

    return prompt_hook.from_prompt(corpus, event, words, found)


def _after_tool(corpus: Corpus, event: Event) -> Reply:
    """After a tool call, return a reply that reminds the agent of relevant entries.

    These are the entries that match the error of a failed command, and the entries about the files
    that the tool used. A failed command may have read or changed files, so its reply can have both.
    """
    from budmem.agents.telling import reminders

    notes = reminders.for_failure(corpus, event) if event.kind == "failure" and event.error else ""
    if event.files and corpus.store.config.hook_post_tool_use:
        notes = joined(notes, reminders.for_files(corpus, event, notes))
    return Reply(notes)


def _read_transcript(corpus: Corpus, event: Event) -> Reply:
    """Find the user's new corrections in the transcript, and put them in the inbox.

    The inbox holds proposed entries until the user saves or declines them. At the end of a turn,
    also push budmem's git notes if the setting `notes_push` is on.
    """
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
    """At the end of a turn, save, offer or drop the lessons that were found in its prompt.

    Some agents send a hook's text back as a prompt. Until the turn ends, budmem may not know
    whether the user or a hook wrote the prompt. So the prompt's lessons wait in the inbox, the list
    of proposed entries. If none are waiting from this turn, do nothing.
    """
    turn = sessions.turn(corpus.store, event.key) if event.relays_hooks else sessions.Turn()
    if not (turn.marked or turn.added):
        return Reply()
    from budmem.agents.learning import prompt_hook

    reply = prompt_hook.settle_at_stop(corpus, event, turn)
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
