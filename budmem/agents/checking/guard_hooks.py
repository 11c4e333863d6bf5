"""What the guards do at each event: deny a call, follow a turn, and raise rules at its end.

Most events need no check, so slow modules are imported only where they are used.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from budmem.agents.events import Event, Reply
from budmem.errors import GitError
from budmem.guards.guard import Breach
from budmem.store.local import activity_log
from budmem.store.local.turn_state import Facts

if TYPE_CHECKING:
    from budmem.agents.checking.guarded_work import GuardedWork

_MAIN_AGENT = "main"
_MOST_RULES = 3
_RULE_WIDTH = 600
_TOO_LARGE = "the call was too large to check"


def reply_to(roots: Sequence[Path], event: Event) -> Reply:
    """Return the guards' reply to a hook event, or an empty reply if they have nothing to say.

    Before a tool call, the reply may deny the call. At the end of a turn, the reply lists the rules
    whose guards match the turn's changes. If that list could not be sent to the agent then, it is
    kept, and becomes the reply to the next prompt.
    """
    turn = _turn_of(event)
    if event.kind == "before_tool":
        return _before_tool(roots, event)
    if event.kind in ("stop", "subagent_stop"):
        return _at_stop(turn, event)
    is_main_prompt = event.kind == "prompt" and not event.is_subagent
    if is_main_prompt and (held := turn.shared.read("undelivered")):
        turn.shared.drop("undelivered")
        return Reply(held["text"])
    return Reply()


def _before_tool(roots: Sequence[Path], event: Event) -> Reply:
    """Deny a tool call that would break a guard of any of the stores at `roots`.

    Blocking a harmless call is worse than missing a bad one, so a call that cannot be checked is
    allowed, and logged.
    """
    if event.command or event.writes or event.is_too_large:
        for work in _guarded(roots, event):
            reply = _judge(work, event)
            if any(reply):
                return reply
    return Reply()


def _judge(work: "GuardedWork", event: Event) -> Reply:
    from budmem.operations import guards

    if event.is_too_large:
        work.log_unchecked(_TOO_LARGE)
        return Reply(for_user=f"budmem tried no guard, because {_TOO_LARGE}.")
    try:
        verdict = guards.judge_call(work.by_store, event.call)
    except Exception as error:
        work.log_unchecked(error)
        raise
    if verdict.unreadable:
        work.log_unchecked("the command could not be parsed")
    elif verdict.late:
        work.log_unchecked("patterns ran out of time", ids=verdict.late[: activity_log.MOST_IDS])
    if verdict.breaches:
        if work.is_first_hook():
            guards.record_denial(work.stores, verdict.breaches)
        return Reply(denial=denial(work.opened.root, verdict.breaches))
    if event.writes:
        work.before_writing()
    script = work.script_if_named(guard.check_before for guard in work.guards)
    if not script:
        return Reply()
    from budmem.agents.checking import check_before

    return check_before.answer(work, script)


def denial(root: Path, breaches: Sequence[Breach]) -> str:
    """Return the message that tells an agent which rules its denied tool call would break."""
    from budmem.entry import shorten
    from budmem.guards.explanations import matched
    from budmem.text.escaping import inert

    lines = ["budmem stopped this call, because it breaks a saved rule."]
    for breach in breaches[:_MOST_RULES]:
        guard = breach.guard
        lines += [f"{guard.name}: {shorten(guard.text, _RULE_WIDTH)}", f"  {matched(breach)}"]
        if guard.origin not in ("personal", "shared"):
            # The warning that a rule may be outdated is optional, so an error in looking it up must
            # not prevent the denial.
            with suppress(Exception):
                from budmem.operations.outdated_warnings import warnings_by_id

                if warning := warnings_by_id(root / guard.store, [guard.id]).get(guard.id):
                    lines.append(f"  ({warning})")
    if more := len(breaches[_MOST_RULES:]):
        lines.append(f"It breaks {more:,} more.")
    ids = " ".join(breach.guard.id for breach in breaches[:_MOST_RULES])
    lines.append(
        "Find a way that keeps to the rule, and do not work around it."
        " Only the user can lift a guard."
        f" If the rule does not fit this case, tell them why: they can run `budmem allow {ids}`."
    )
    return "\n".join(map(inert, lines))


def _at_stop(turn: Facts, event: Event) -> Reply:
    # This subagent cannot be sent back to work, so skip the check. Its changes are checked when its
    # parent's turn ends.
    if event.is_subagent and not event.can_continue:
        return Reply()
    if turn.names("continued") and not turn.names("unmended"):
        return Reply()
    # The turn's changes are found by comparing with a snapshot of the files from its start. A
    # subagent may have no such snapshot. Then use the one taken for the main agent at the user's
    # prompt, since the subagent cannot have started before that.
    starts = turn.read("start") or Facts(event.conversation, _MAIN_AGENT).read("start")
    if not any(starts.values()):
        return Reply()
    turn.write("stopped", ["once"])
    if event.is_interrupted:
        return Reply()
    from budmem.agents.checking import end_of_turn

    return end_of_turn.at_end_of_turn(event, turn, filter(None, starts.values()))


def follow(roots: Sequence[Path], event: Event) -> None:
    """Update the recorded state of the turn after a hook event, for later checks to use.

    Call this after answering the event, because answering may save an entry to a file. This
    function may snapshot the working tree. If the snapshot came first, the saved entry would later
    look like a change that the agent made.
    """
    turn = _turn_of(event)
    if event.kind == "end":
        turn.drop_all()
    elif _starts_turn(turn, event):
        # Not every prompt is typed by the user. The agent's program also sends prompts in the
        # middle of a turn, as when a background task ends, and those leave the turn's state alone.
        is_typed = not (event.delegated or event.prompt.lstrip().startswith("<task-notification"))
        if turn.names("stopped"):
            turn.drop_all()
        elif is_typed:
            _resume(turn)
        for work in _guarded(roots, event):
            work.begin_turn(event.cwd)
    elif event.kind in ("after_tool", "failure"):
        main = Facts(event.conversation, _MAIN_AGENT)
        if main.names("start"):
            main.write("worked", ["last"], time.time())
        if event.command:
            for work in _guarded(roots, event):
                work.after_command()


def _resume(turn: Facts) -> None:
    """Handle a prompt that the user typed before the previous turn fired its stop event.

    This happens when the user types in the middle of a turn. It also happens when the user
    interrupts an agent that fires no event on an interruption.

    If the agent has run no tool yet, the turn's state is dropped. Otherwise the turn goes on. Any
    file changes since the last tool call ended were made by the user. They are added to the
    snapshots from the turn's start, so that they do not count as the agent's changes.
    """
    paused = turn.read("worked").get("last")
    if not paused:
        turn.drop_all()
        return
    from budmem.store.git import checkpoints

    starts = turn.read("start")
    turn.drop("start")
    turn.drop("denied")
    for root, repo, packed in filter(None, starts.values()):
        with suppress(GitError):  # `begin_turn` tries again, and logs the error
            resumed = checkpoints.resumed(Path(repo), checkpoints.unpacked(packed), paused)
            turn.write("start", [ascii(Path(repo))], (root, repo, checkpoints.packed(resumed)))


def _starts_turn(turn: Facts, event: Event) -> bool:
    if event.kind == "subagent_start":
        # If `event.task` is set, this event is really the parent's tool call that launches the
        # subagent. The subagent's stop event will have a different id, and so could not find a turn
        # that was recorded here. So start no turn.
        return event.task is None and event.can_continue
    if event.kind != "prompt":
        return False
    from budmem.text.escaping import CHECK_CLOSING, CHECK_OPENING

    # When budmem sends an agent back to check its changes, some agents deliver that request as a
    # prompt, perhaps joined to other hooks' texts. Such a prompt starts no new turn.
    prompt = event.prompt.strip()
    is_our_request = prompt.startswith(CHECK_OPENING) and prompt.endswith(CHECK_CLOSING)
    holds_our_request = event.relays_hooks and CHECK_OPENING in prompt and turn.names("continued")
    return not (is_our_request or holds_our_request)


def _turn_of(event: Event) -> Facts:
    return Facts(event.conversation, event.agent if event.is_subagent else _MAIN_AGENT)


def _guarded(roots: Sequence[Path], event: Event) -> "Iterator[GuardedWork]":
    """For each store in `roots` where a guard applies, yield the object that holds its guards."""
    from budmem.agents.checking import guarded_work

    for root in roots:
        work = guarded_work.in_store(root, event, _turn_of(event))
        if work and work.guards:
            yield work
