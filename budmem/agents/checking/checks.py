"""What the checks of an agent's work do at each event.

Most events need no check, so slow modules are imported only where they are used.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from budmem.agents.events import Event, Reply
from budmem.errors import BudmemError
from budmem.guards.guard import Guard
from budmem.store import Store
from budmem.store.local.turn_state import Facts

_MAIN_AGENT = "main"


def turn_of(event: Event) -> Facts:
    return Facts(event.conversation, event.agent if event.is_subagent else _MAIN_AGENT)


def before_tool(
    store: Store,
    guarded: Mapping[Store, Sequence[Guard]],
    event: Event,
    is_first_hook: Callable[[], bool],
) -> Reply:
    """Check a call that breaks no ban, and deny it if `Check before` raises a rule."""
    turn, call = turn_of(event), event.call
    if event.writes:
        from budmem.operations.turns import start

        start.before_writing(turn, store, guarded, call)
    fields = {
        tuple(guard.check_before) for own in guarded.values() for guard in own if guard.check_before
    }
    if not (fields and event.command):
        return Reply()
    from budmem.operations.turns import runs

    reading = runs.read_if_named(store, call, fields)
    if reading is None:
        return Reply()
    from budmem.agents.checking import asking
    from budmem.operations.turns import check_before

    raised = check_before.raised_before(turn.shared, store, guarded, call, reading[1])
    if not raised:
        return Reply()
    return asking.before_command(turn, event, raised, is_first_hook=is_first_hook())


def reply_to(event: Event) -> Reply:
    """What the checks add to the answer to an event: the rules that a turn has raised."""
    turn = turn_of(event)
    if event.kind in ("stop", "subagent_stop"):
        return _at_stop(turn, event)
    is_main_prompt = event.kind == "prompt" and not event.is_subagent
    if is_main_prompt and (held := turn.shared.read("undelivered")):
        turn.shared.drop("undelivered")
        return Reply(held["text"])
    return Reply()


def _at_stop(turn: Facts, event: Event) -> Reply:
    # What a subagent cannot be asked about comes up when its parent's turn ends.
    if event.is_subagent and not event.can_continue:
        return Reply()
    if turn.names("continued") and not turn.names("unmended"):
        return Reply()
    # A subagent whose start was not seen has worked since the user's prompt at the earliest.
    starts = turn.read("start") or Facts(event.conversation, _MAIN_AGENT).read("start")
    if not any(starts.values()):
        return Reply()
    turn.write("stopped", ["once"])
    if event.is_interrupted:
        return Reply()
    from budmem.agents.checking import asking

    return asking.at_end_of_turn(turn, event, list(filter(None, starts.values())))


def follow(roots: Sequence[Path], event: Event) -> None:
    """Record what later checks need of an event.

    Call this after the answer, which may save an entry.
    """
    turn = turn_of(event)
    if event.kind == "end":
        turn.drop_all()
    elif _starts_turn(turn, event):
        # A client also sends prompts of its own in the middle of a turn, as when a background task
        # ends.
        is_typed = not (event.delegated or event.prompt.lstrip().startswith("<task-notification"))
        if turn.names("stopped") or (is_typed and not _resumes(turn)):
            turn.drop_all()
        for store, guarded in _guarded_stores(roots, event):
            from budmem.operations.turns import start

            start.begin(turn, store, guarded, event.cwd)
    elif event.kind in ("after_tool", "failure"):
        main = Facts(event.conversation, _MAIN_AGENT)
        if main.names("start"):
            main.write("worked", ["last"], time.time())
        if not event.command:
            return
        for store, guarded in _guarded_stores(roots, event):
            from budmem.operations.turns import runs

            runs.record(turn.shared, store, guarded, event.call, event.succeeded)


def _resumes(turn: Facts) -> bool:
    """Resume a turn that has had no stop, if the agent has worked in it. Return whether it has.

    This happens when the user types in the middle of a turn, or interrupts the turn in a client
    that sends no event for that.
    """
    paused = turn.read("worked").get("last")
    if paused:
        from budmem.operations.turns import start

        start.resume(turn, paused)
    return bool(paused)


def _starts_turn(turn: Facts, event: Event) -> bool:
    if event.kind == "subagent_start":
        # A subagent that is known only by the tool call that starts it has another name when it
        # stops.
        return event.task is None and event.can_continue
    return event.kind == "prompt" and not _is_continuation(turn, event)


def _is_continuation(turn: Facts, event: Event) -> bool:
    """Whether a prompt is budmem's own request to go on with a turn.

    Some clients send that request as a prompt, and may join other hooks' texts to it.
    """
    from budmem.text.notes import CHECK_CLOSING, CHECK_OPENING

    prompt = event.prompt.strip()
    if prompt.startswith(CHECK_OPENING) and prompt.endswith(CHECK_CLOSING):
        return True
    return event.relays_hooks and CHECK_OPENING in prompt and bool(turn.names("continued"))


def _guarded_stores(
    roots: Sequence[Path], event: Event
) -> Iterator[tuple[Store, Mapping[Store, Sequence[Guard]]]]:
    """Yield each store that has a guard in force, with the guards of the stores read with it."""
    for root in roots:
        from budmem.agents.event_stores import project_of, stores_for
        from budmem.operations import guards

        try:
            store = Store(root)
            stores = [each for each in stores_for(store, event) if each.config.hooks]
            guarded = guards.in_force(stores, project_of(root, event))
        except BudmemError:  # the answer to a prompt says what is wrong with the store
            continue
        if any(guarded.values()):
            yield store, guarded
