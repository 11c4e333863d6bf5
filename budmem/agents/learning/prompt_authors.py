"""Who wrote a prompt: the user, or a hook, a model or the agent's program.

When an end-of-turn hook makes the agent go on, some agents send the hook's text as the next
prompt, with no mark. The time since the turn ended proves nothing, because that hook may run a test
suite first. So the author of a prompt that follows a turn is unknown until something shows it.
"""

from typing import Literal

from budmem.agents.events import Event
from budmem.entry import derived_id
from budmem.store import Store
from budmem.store.local import sessions

Author = Literal["user", "other", "unknown"]


def follow_turns(store: Store, event: Event) -> None:
    """Record when a turn ends, and flag the next prompt as possibly not written by the user.

    A hook that runs at the end of a turn can reply with text that tells the agent to keep working.
    Some agents submit that text as if it were the user's next prompt. This can only happen right
    after a stop event. For agents that never do it, this function does nothing.
    """
    if not event.relays_hooks:
        return
    agent = event.key
    if event.kind in ("start", "end"):
        sessions.drop_turn(store, agent)
    elif event.kind == "stop":
        sessions.set_turn(store, agent, sessions.turn(store, agent)._replace(has_stopped=True))
    elif event.kind == "prompt":
        last, prompt = sessions.turn(store, agent), derived_id(event.prompt)
        is_retry = last.doubted_prompt == prompt
        if last.has_stopped:
            sessions.set_turn(store, agent, sessions.Turn(doubted_prompt=prompt))
        elif not is_retry:
            sessions.drop_turn(store, agent)


def of_prompt(store: Store, event: Event, words: str) -> Author:
    if event.delegated or event.is_echo():
        return "other"
    if not event.relays_hooks or event.was_typed():
        return "user"
    from budmem.agents import transcripts

    if event.transcript and transcripts.was_just_relayed(event.client, event.transcript, words):
        return "other"
    turn = sessions.turn(store, event.key)
    return "unknown" if turn.has_stopped or turn.doubted_prompt else "user"


def of_ended_turn(turn: sessions.Turn, stop: Event) -> Author:
    """Return who wrote the prompt that began a turn, judging by the stop event that ends the turn.

    Some agents submit a hook's reply as if it were the user's prompt, so the author can be unknown
    when the prompt arrives. "other" means that the user did not write it.
    """
    began_with_another = bool(stop.prompt) and derived_id(stop.prompt) != turn.doubted_prompt
    if stop.was_continued or began_with_another:
        return "other"
    return "unknown" if stop.was_continued is None else "user"
