"""Put raised rules to an agent: at the end of its turn, or before a command."""

from collections.abc import Sequence
from typing import Any

from budmem.agents.events import Event, Reply
from budmem.entry import code_span, shorten
from budmem.guards import wording
from budmem.guards.raising import Raised
from budmem.operations import raised_rules
from budmem.operations.raised_rules import Rule
from budmem.operations.turns import end, questions
from budmem.operations.turns.questions import Question
from budmem.operations.turns.start import file_key
from budmem.store.local.turn_state import Facts
from budmem.text.notes import CHECK_CLOSING, CHECK_OPENING, inert
from budmem.text.plurals import count

MOST_RULES = 8
_PATH_WIDTH = 100
_FRAME_BYTES = 1000  # for all the sentences around the rules
_DENIALS_BEFORE_GIVING_UP = 3


def at_end_of_turn(turn: Facts, event: Event, starts: Sequence[Any]) -> Reply:
    foreign: set[str] = set()
    if event.is_subagent:
        # A subagent shares the working tree with other agents, and cannot answer for their files.
        own = turn.names("written") | set(map(file_key, event.files))
        foreign = turn.names_of_other_agents("written") - own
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
        request += (
            " Then give your whole report again, because only your last message is passed on."
        )
    subject = "this turn's" if event.can_continue else "your last turn's"
    opening = (
        f"budmem compared {subject} changes with the saved rules,"
        f" and they raise {count(len(new), 'rule')}."
    )
    text = "\n".join([CHECK_OPENING, opening, *rules, request, CHECK_CLOSING])
    ids = ", ".join(each.guard.id for each in asked)
    if event.can_continue:
        return Reply(
            continuation=text,
            for_user=f"budmem asked the agent to check its changes against {ids}.",
        )
    turn.shared.write("undelivered", ["text"], text)
    return Reply(
        for_user=f"budmem: the changes raise {ids}. The agent is told with your next prompt."
    )


def before_command(
    turn: Facts, event: Event, raised: Sequence[Question], *, is_first_hook: bool
) -> Reply:
    """Deny a command that raises rules.

    `is_first_hook` is false if another registration of the hook has answered the same call.
    """
    asked, rules = _listed(raised, event)
    required = [each for each in asked if each.is_requirement]
    watched = [each for each in asked if not each.is_requirement]
    # A watch that cannot be marked as asked would deny the call for ever.
    if not questions.mark_asked(turn.shared, watched) and not required:
        return Reply()
    ids = " ".join(each.guard.id for each in required)
    denials = turn.read("denied").get(ids, 0)
    if is_first_hook:
        denials += 1
        turn.write("denied", [ids], denials)
        questions.count(asked, "denials")
    lines = [
        "budmem stopped this call, because the change that it covers raises"
        f" {count(len(raised), 'saved rule')}."
    ]
    lines += rules
    if not required:
        lines.append(
            "Mend the change if it breaks a rule. Then make the same call again, and it will pass."
        )
        return Reply(denial="\n".join(lines))
    way_out = (
        f"tell the user why: only they can lift the rule, with `budmem allow {ids}`."
        " Do not work around it."
    )
    if denials >= _DENIALS_BEFORE_GIVING_UP:
        lines.append(
            f"This is denial {denials} in this turn. Do not try the call again. End your turn,"
            f" and {way_out}"
        )
        notice = (
            f"budmem has stopped the agent {denials} times for an unmet rule."
            f" `budmem allow {ids}` lifts it."
        )
        return Reply(denial="\n".join(lines), for_user=notice)
    lines.append("Do what is required, and then make the call again.")
    if any(place.kind == "missing-command" for each in required for place in each.places):
        lines.append(
            "A required command also counts if it comes first in the same line,"
            " followed by `&&` and no pipe."
        )
    lines.append(
        f"If that cannot be done, or does not apply to this change, end your turn and {way_out}"
    )
    return Reply(denial="\n".join(lines))


def _listed(raised: Sequence[Question], event: Event) -> tuple[list[Question], list[str]]:
    """Return the rules to put to the agent, and a text for each.

    Where room is short, a rule is only named. A rule is never cut.
    """
    asked = list(raised[:MOST_RULES])
    forms = [_forms(each) for each in asked]
    texts = [each[0] for each in forms]
    room = (
        event.client.MAX_REPLY_BYTES - _FRAME_BYTES - sum(len(text.encode()) + 1 for text in texts)
    )
    # Every rule gets its words before any gets all of its lines.
    for size in (1, 2):
        for number, each in enumerate(forms):
            growth = len(each[size].encode()) - len(texts[number].encode())
            if growth <= room:
                texts[number], room = each[size], room - growth
    if len(raised) > len(asked):
        texts.append(f"`budmem audit` lists the other {len(raised) - len(asked):,}.")
    return asked, texts


def _forms(question: Question) -> tuple[str, str, str]:
    """A rule by its id alone, whole with its first place, and whole with all of its places."""
    rule = raised_rules.of(question.store, question.places)
    name, entry_id = question.guard.name, question.guard.id
    path = code_span(shorten(rule.places[0].path, _PATH_WIDTH))
    whole = f"{name}: {rule.guard.text}"
    brief = rule._replace(places=rule.places[:1], more=rule.more + len(rule.places) - 1)
    return (
        inert(f"{name} is raised in {path}. `budmem show {entry_id}` prints it."),
        inert("\n".join([whole, *_reasons(brief)])),
        inert("\n".join([whole, *_reasons(rule)])),
    )


def _reasons(rule: Rule) -> list[str]:
    """Why a rule was raised, and the lines that raised it."""
    first_of_kind: dict[str, Raised] = {}
    for place in rule.places:
        first_of_kind.setdefault(place.kind, place)
    lines = [wording.raised(place) for place in first_of_kind.values()]
    for place in rule.places:
        if place.text:
            lines.append(f"{code_span(wording.where(place))}: {code_span(place.text)}")
        elif place not in first_of_kind.values():
            lines.append(code_span(wording.one_line(place.path)))
    if rule.more:
        lines.append(f"and {rule.more:,} more")
    if any(place.field == "forbid_edits" for place in rule.places):
        lines.append("If its generator wrote the file, that is no breach.")
    return list(dict.fromkeys(lines))
