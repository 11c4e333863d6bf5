"""Put raised rules to an agent: at the end of its turn, or before a command."""

from collections.abc import Sequence
from typing import Any

from budmem.agents.events import Event, Reply
from budmem.entry import code_span, shorten
from budmem.operations.turns import end, questions
from budmem.operations.turns.questions import Question
from budmem.operations.turns.start import file_key
from budmem.rules import wording
from budmem.rules.raising import Raised
from budmem.store.local.turn_state import Facts
from budmem.text.notes import CHECK_CLOSING, CHECK_OPENING, inert
from budmem.text.plurals import count

MOST_RULES = 8
_LINE_WIDTH = 200
_FRAME_BYTES = 1000  # for all the sentences around the rules
_DENIALS_BEFORE_GIVING_UP = 3


def at_end_of_turn(turn: Facts, event: Event, starts: Sequence[Any]) -> Reply:
    foreign = set()
    if event.is_subagent:  # it shares the working tree with other agents, and cannot answer for their files
        foreign = turn.names_of_other_agents("written") - turn.names("written") - set(map(file_key, event.files))
    raised = end.raised_in(turn, starts, foreign)
    if turn.names("continued"):
        end.count_mended(turn, raised)
        return Reply()
    new = questions.not_yet_asked(turn.shared, raised)
    # Of two hooks that answer the same stop, only one can record this.
    if not new or not turn.write("continued", ["once"], replace=False):
        return Reply()
    asked, rules = _listed(new, event)
    end.mark_raised(turn, asked)
    request = (
        "For each rule, mend the change, or say in one sentence why the rule does not apply."
        " Patterns raised them, so judge by each rule's own words. budmem does not ask twice."
    )
    if event.is_subagent:
        request += " Then give your whole report again, because only your last message is passed on."
    subject = "this turn's" if event.can_continue else "your last turn's"
    opening = f"budmem compared {subject} changes with the saved rules, and they raise {count(len(new), 'rule')}."
    text = "\n".join([CHECK_OPENING, opening, *rules, request, CHECK_CLOSING])
    ids = ", ".join(each.guard.id for each in asked)
    if event.can_continue:
        return Reply(continuation=text, for_user=f"budmem asked the agent to check its changes against {ids}.")
    turn.shared.write("undelivered", ["text"], text)
    return Reply(for_user=f"budmem: the changes raise {ids}. The agent is told with your next prompt.")


def before_command(turn: Facts, event: Event, raised: Sequence[Question], *, is_first_hook: bool) -> Reply:
    """A denial. `is_first_hook` is false if another registration of the hook has answered the same call."""
    asked, rules = _listed(raised, event)
    required = [each for each in asked if each.is_requirement]
    watched = [each for each in asked if not each.is_requirement]
    # A watch that cannot be marked as asked would deny the call for ever.
    if not questions.mark_asked(turn.shared, watched) and not required:
        return Reply()
    ids = " ".join(each.guard.id for each in required)
    denials = turn.read("denied").get(ids, 0) + is_first_hook
    if is_first_hook:
        turn.write("denied", [ids], denials)
        questions.count(asked, "denials")
    lines = [f"budmem stopped this call, because the change that it covers raises {count(len(raised), 'saved rule')}."]
    lines += rules
    if not required:
        lines.append("Mend the change if it breaks a rule. Then make the same call again, and it will pass.")
        return Reply(denial="\n".join(lines))
    way_out = f"tell the user why: only they can lift the rule, with `budmem allow {ids}`. Do not work around it."
    if denials >= _DENIALS_BEFORE_GIVING_UP:
        lines.append(f"This is denial {denials} in this turn. Do not try the call again. End your turn, and {way_out}")
        notice = f"budmem has stopped the agent {denials} times for an unmet rule. `budmem allow {ids}` lifts it."
        return Reply(denial="\n".join(lines), for_user=notice)
    lines.append("Do what is required, and then make the call again.")
    if any(place.kind == "missing-command" for each in required for place in each.places):
        lines.append("A required command also counts if it comes first in the same line, followed by `&&`.")
    lines.append(f"If that cannot be done, or does not apply to this change, end your turn and {way_out}")
    return Reply(denial="\n".join(lines))


def _listed(raised: Sequence[Question], event: Event) -> tuple[list[Question], list[str]]:
    """The rules that are put to the agent, and their lines. One that does not fit is named, and never cut."""
    asked = list(raised[:MOST_RULES])
    pointers = [inert(f"{_name(each)} does not fit here. `budmem show {each.guard.id}` prints it.") for each in asked]
    room = event.client.MAX_REPLY_BYTES - _FRAME_BYTES - sum(len(pointer.encode()) + 1 for pointer in pointers)
    lines = []
    for question, pointer in zip(asked, pointers, strict=True):
        places = questions.screened(question)
        reasons = "\n".join(f"  {inert(line)}" for line in _reasons(question, places))
        whole = inert(f"{_name(question)}: {places[0].guard.text}")
        choices = (f"{whole}\n{reasons}", f"{pointer}\n{reasons}", pointer)
        text = next(each for each in choices if len(each.encode()) <= room + len(pointer.encode()))
        room -= len(text.encode()) - len(pointer.encode())
        lines.append(text)
    if len(raised) > len(asked):
        lines.append(f"`budmem audit` lists the other {len(raised) - len(asked):,}.")
    return asked, lines


def _name(question: Question) -> str:
    origin = question.guard.origin
    return f"Rule {question.guard.id}" if origin == "project" else f"{origin.title()} rule {question.guard.id}"


def _reasons(question: Question, shown: Sequence[Raised]) -> list[str]:
    """The line that raised a rule, why it did, and how many other places there are."""
    first = shown[0]
    lines = []
    if first.text:
        lines.append(f"{code_span(f'{first.path}:{first.line}')}: {code_span(shorten(first.text, _LINE_WIDTH))}")
    lines += [wording.raised(place) for place in shown]
    others = {(place.path, place.line) for place in question.places} - {(each.path, each.line) for each in shown}
    if others:
        lines.append(f"It is raised in {count(len(others), 'more place')} too.")
    if first.field == "forbid_edits":
        lines.append("If its generator wrote the file, that is no breach.")
    return lines
