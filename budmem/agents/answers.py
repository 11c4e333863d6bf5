"""What budmem does at each event of a conversation, other than the one before a tool."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from budmem.agents.events import Event, Reply
from budmem.agents.learning import authors
from budmem.agents.limits import MAX_PAYLOAD_MB
from budmem.agents.telling import reminders, told
from budmem.agents.telling.reminders import joined
from budmem.entry import derived_id, printable
from budmem.errors import BudmemError
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.local import sessions

_MOST_FAULTS = 3
_DURING_A_TURN = ("prompt", "after_tool", "failure")


def answer(
    root: Path, event: Event, data: bytes, started: float, send: Callable[[Reply], None]
) -> None:
    if event.kind not in _HANDLERS:
        return
    store, run = None, sessions.HookRun(data, event.caller, started)
    try:
        store = Store(root)
        if not store.config.hooks:
            return
        # Each kind has its own queue: Copilot runs a start beside the first prompt, and neither
        # needs to wait for the other. A failure shares held texts with other tools' results.
        queue = "after_tool" if event.kind == "failure" else event.kind
        corpus = Corpus(store, reads_rules=False, screens=True)
        with (
            sessions.answering(store, derived_id(event.agent), queue, run) as is_ours,
            closing(corpus),
        ):
            if is_ours:
                reply = _reply(corpus, event)
                send(reply._replace(for_user=printable(reply.for_user)))
    except BudmemError as error:
        # Broken settings do not go away by themselves, so every prompt reports them.
        is_reported = event.kind == "start" or (event.kind == "prompt" and not store)
        if not is_reported:
            raise
        from budmem.agents.telling import status_block

        occasion = "session" if event.kind == "start" else "prompt"
        said = f"budmem gave this {occasion} no memory. {error}"
        send(Reply(status_block.status([status_block.quoted(said)]), printable(said)))


def _reply(corpus: Corpus, event: Event) -> Reply:
    config = corpus.store.config
    authors.follow_turns(corpus.store, event)
    is_lost = event.kind == "compaction" or told.has_newly_lost(corpus, event)
    is_new = event.kind in ("start", "subagent_start") and event.source != "resume"
    if is_lost or is_new or event.source == "subagent":
        told.start_afresh(corpus, event)
    if is_lost and "compaction" in event.client.DEFERRED and config.hook_session_start:
        sessions.hold(*_holder(corpus, event), _start(corpus, event).for_agent)
    reply = Reply()
    if event.kind == "stop" and event.relays_hooks:
        reply = _settle_prompt(corpus, event)
    switch, handle = _HANDLERS[event.kind]
    if getattr(config, switch):
        handled = handle(corpus, event)
        reply = handled._replace(for_user=joined(reply.for_user, handled.for_user))
    if event.kind in _DURING_A_TURN:
        reply = _with_troubles(corpus, event, reply)
    return _with_held(corpus, event, reply) if event.client.DEFERRED else reply


def _with_held(corpus: Corpus, event: Event, reply: Reply) -> Reply:
    """Hold text that the client cannot take now, or add held text to a reply that it takes."""
    store, agent = _holder(corpus, event)
    if event.kind in event.client.DEFERRED:
        sessions.hold(store, agent, reply.for_agent)
        return reply._replace(for_agent="")
    if event.kind not in _DURING_A_TURN:
        return reply
    room = event.client.MAX_REPLY_BYTES - len(reply.for_agent.encode())
    return reply._replace(for_agent=joined(*sessions.release(store, agent, room), reply.for_agent))


def _holder(corpus: Corpus, event: Event) -> tuple[Store, str]:
    """Return the store that holds an agent's undelivered text, and that agent's key.

    The personal store is preferred, because its notes must stay out of the project's folder.
    Without a personal store, the topmost store holds the text.
    """
    stores = [each.store for each in corpus.stores if not each.store.included_by]
    return stores[-1], derived_id(event.agent)


def _start(corpus: Corpus, event: Event) -> Reply:
    from budmem.agents.telling import status_block

    if corpus.store.config.notes_fetch:
        from budmem.bridges import notes_background

        notes_background.fetch_at_start(corpus)
    corpus.refresh()
    faults, secrets = _troubles(corpus, event, again=True)
    guide = status_block.guide(corpus.store, faults)
    for_user = _for_user(*faults, *secrets, *_unread_turns(corpus, event))
    return Reply(joined(reminders.at_start(corpus, event, beside=guide), guide), for_user)


def _unread_turns(corpus: Corpus, event: Event) -> list[str]:
    """The reminder of `flush --history`, which does not interrupt a conversation that is under way.

    Counting reads transcripts, so only the first conversation of a day pays for it.
    """
    if (
        event.kind != "start"
        or event.source == "compact"
        or not sessions.is_first_today(corpus.store, "count turns")
    ):
        return []
    from budmem.agents.learning import history_reminder

    advice = history_reminder.unread(corpus.store, history_reminder.SECONDS_AT_START).advice
    return [advice] if advice else []


def _subagent_start(corpus: Corpus, event: Event) -> Reply:
    """Give a subagent the standing notes, since it sees nothing that its parent was told.

    A subagent has no user to ask, so it gets no guide to saving.
    """
    return Reply(reminders.at_start(corpus, event, beside=""))


def _troubles(corpus: Corpus, event: Event, *, again: bool = False) -> tuple[list[str], list[str]]:
    """Return the faults that keep memory from the agent, and the warnings of secrets.

    Each is returned once in a conversation, unless `again` is set.
    """
    faults = [
        *corpus.problems,
        *(fault for each in corpus.touched for fault in each.index.file.faults),
    ]
    if len(faults) > _MOST_FAULTS:
        faults[_MOST_FAULTS:] = [
            f"`budmem check` lists {len(faults) - _MOST_FAULTS:,} more like these."
        ]
    secrets = [warning for each in corpus.touched for warning in each.index.secrets()]
    keys = [derived_id(each) for each in faults + secrets]
    new = sessions.tell(corpus.store, derived_id(event.agent), keys)
    if not again:
        faults = [each for each in faults if derived_id(each) in new]
        secrets = [each for each in secrets if derived_id(each) in new]
    return faults, secrets


def _with_troubles(corpus: Corpus, event: Event, reply: Reply) -> Reply:
    """A file can be damaged, or get a secret, in the middle of a conversation."""
    faults, secrets = _troubles(corpus, event)
    if not (faults or secrets):
        return reply
    from budmem.agents.telling import status_block

    text = joined(reply.for_agent, status_block.status(status_block.lacking(faults)))
    fits = len(text.encode()) <= event.client.MAX_REPLY_BYTES
    return Reply(
        text if fits else reply.for_agent, joined(reply.for_user, _for_user(*faults, *secrets))
    )


def _for_user(*messages: str) -> str:
    return joined(*(f"budmem: {each}" for each in messages))


def _prompt(corpus: Corpus, event: Event) -> Reply:
    from budmem.learning.prose import own_words

    if event.is_too_large:
        said = f"This prompt is over the limit of {MAX_PAYLOAD_MB} MB, so it was not read."
        return Reply(for_user=_for_user(said))
    words, notes = own_words(event.prompt), ""
    if not words:
        return Reply()
    learned = Reply() if corpus.store.personal else _learn(corpus, event, words)
    # Even if the search fails, the user must hear of what was saved.
    with suppress(BudmemError, OSError):
        notes = reminders.for_prompt(corpus, event, words, beside=learned.for_agent)
    return Reply(joined(notes, learned.for_agent), learned.for_user)


def _learn(corpus: Corpus, event: Event, words: str) -> Reply:
    from budmem.agents import messages

    found = messages.find_learnings(words)
    if not found and not messages.is_cut(words):
        return Reply()
    author = authors.of_prompt(corpus.store, event)
    if author == "other":
        return Reply()
    from budmem.agents.learning import prompt_capture

    learned, taken = Reply(), messages.first_learnings(found)
    if author == "user":
        # A text is compared with the rule files before it is saved.
        saves = any(each.action == "save" for each in taken)
        learned = prompt_capture.learn(replace(corpus, reads_rules=saves), event, taken)
    else:
        with suppress(BudmemError):  # an inbox that cannot be used must not cost the notes
            learned = prompt_capture.hold_until_stop(corpus, event, taken)
    return learned._replace(
        for_user=joined(learned.for_user, _for_user(*messages.left_out(words, found)))
    )


def _after_tool(corpus: Corpus, event: Event) -> Reply:
    return Reply(reminders.for_files(corpus, event) if event.files else "")


def _failure(corpus: Corpus, event: Event) -> Reply:
    """A command that fails may have read or changed files before it did."""
    notes = reminders.for_failure(corpus, event) if event.error else ""
    if event.files and corpus.store.config.hook_post_tool_use:
        notes = joined(notes, reminders.for_files(corpus, event, beside=notes))
    return Reply(notes)


def _read_transcript(corpus: Corpus, event: Event) -> Reply:
    from budmem.agents import transcripts

    if not (corpus.store.personal or event.delegated):
        transcripts.harvest_turns(corpus, event.turns)
        if event.transcript:
            transcripts.harvest(corpus, event.client, event.transcript)
    return Reply()


def _stop(corpus: Corpus, event: Event) -> Reply:
    if corpus.store.config.notes_push:
        from budmem.bridges import notes_background

        notes_background.push_at_stop(corpus)
    return _read_transcript(corpus, event)


def _settle_prompt(corpus: Corpus, event: Event) -> Reply:
    """Finish with the learnings of a prompt whose author was not known when it came."""
    agent = derived_id(event.agent)
    turn = sessions.turn(corpus.store, agent)
    if not (turn.marked or turn.added):
        return Reply()
    from budmem.agents.learning import prompt_capture

    reply = prompt_capture.settle_at_stop(corpus, event, turn)
    sessions.set_turn(corpus.store, agent, sessions.Turn(has_stopped=True))
    # Text in a Stop hook's reply would make the agent go on working, so it is held until the next
    # prompt.
    sessions.hold(*_holder(corpus, event), reply.for_agent)
    return Reply(for_user=reply.for_user)


_HANDLERS = {
    "start": ("hook_session_start", _start),
    "prompt": ("hook_user_prompt_submit", _prompt),
    "after_tool": ("hook_post_tool_use", _after_tool),
    "failure": ("hook_post_tool_use_failure", _failure),
    "compaction": ("hook_pre_compact", _read_transcript),
    "stop": ("hook_stop", _stop),
    "end": ("hook_session_end", _read_transcript),
    "subagent_start": ("hook_session_start", _subagent_start),
}
