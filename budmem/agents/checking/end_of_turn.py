"""Turn the rules that a change raises into a few questions, and put them at the end of a turn."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from budmem.agents.checking.guarded_work import GuardedWork, file_key, generators, run_key
from budmem.agents.events import Event, Reply
from budmem.entry import code_span, derived_id, shorten
from budmem.errors import BudmemError
from budmem.guards import branches, explanations, judge_change
from budmem.guards.guard import Guard
from budmem.guards.judge_change import Raised
from budmem.operations import guards
from budmem.store import Store, other_stores
from budmem.store.git import checkpoints, diffs, own_work
from budmem.store.git.diffs import FileChange
from budmem.store.local import activity_log, guard_state
from budmem.store.local.turn_state import Facts
from budmem.text.escaping import CHECK_CLOSING, CHECK_OPENING, inert
from budmem.text.plurals import count

_MOST_RULES = 8
# The most matching lines or files that are kept for one rule. Each is recorded when the agent is
# asked about the rule, so that the agent is not asked about the same match again.
_MOST_PLACES = 1000
_PATH_WIDTH = 100
_FRAME_BYTES = 1000  # reserved in a reply for the sentences before and after the rules


class Question(NamedTuple):
    """A rule whose guard matched the agent's change, with the matches to ask the agent about."""

    store: Store  # the store that holds the rule
    guard: Guard
    places: Sequence[Raised]  # the lines or files that matched, the most certain first
    keys: Sequence[str]  # an id for each place, recorded so that it is asked about only once

    @property
    def is_requirement(self) -> bool:
        return self.places[0].kind in ("missing-change", "missing-command")

    @property
    def keys_until_mended(self) -> Sequence[str]:
        """Keys by which a later check can tell whether the agent has fixed the matches.

        A match counts as fixed if the later check does not produce its key. Normally each matching
        line or file has its own key. A rule that requires an action, such as running `make test`,
        has just one key, which depends on no line. Otherwise editing the line would count as a fix,
        although the tests have not run.
        """
        return [ascii((self.store.root, self.guard.id))] if self.is_requirement else self.keys


def at_end_of_turn(event: Event, turn: Facts, starts: Iterable[Any]) -> Reply:
    """Return a reply that asks the agent to check the rules that this turn's changes match.

    `starts` has a tuple for each working tree: the store's root, the tree's path, and a serialised
    snapshot of the tree from the start of the turn. The reply is empty if there is no new match. It
    is also empty if the agent has already been sent back to work once in this turn.
    """
    raised = []
    for root, repo, packed in starts:
        store = Store(Path(root))
        try:
            raised += _raised_in_tree(event, turn, store, Path(repo), checkpoints.unpacked(packed))
        except (BudmemError, OSError) as error:
            activity_log.record(store, "unguarded", reason=str(error))
    if turn.names("continued"):
        _count_mended(turn, raised)
        return Reply()
    new = not_yet_asked(turn, raised)
    # If the hook is installed twice, both copies get this event. Only one of them succeeds in
    # writing "continued", so the agent is asked only once.
    if not new or not turn.write("continued", ["once"], replace=False):
        return Reply()
    asked, rules = listed(new, event)
    mark_asked(turn, asked)
    add_to_figures(asked, "raised")
    for each in asked:
        opened = each.store.seen_from or each.store
        rule = (str(opened.root), each.guard.only_in, str(each.store.root), each.guard.id)
        turn.write("unmended", each.keys_until_mended[:1], rule)

    subject = "this turn's" if event.can_continue else "your last turn's"
    text = (
        f"{CHECK_OPENING}\nbudmem compared {subject} changes with the saved rules,"
        f" and they raise {count(len(new), 'rule')}.\n{rules}\n"
        "For each rule, mend the change, or say in one sentence why the rule does not apply."
        " Patterns raised them, so judge by each rule's own words. budmem does not ask twice."
    )
    if event.is_subagent:
        text += " Then give your whole report again, because only your last message is passed on."
    text += f"\n{CHECK_CLOSING}"
    ids = ", ".join(each.guard.id for each in asked)
    if event.can_continue:
        notice = f"budmem asked the agent to check its changes against {ids}."
        return Reply(continuation=text, for_user=notice)
    turn.shared.write("undelivered", ["text"], text)
    notice = f"budmem: the changes raise {ids}. The agent is told with your next prompt."
    return Reply(for_user=notice)


def _raised_in_tree(
    event: Event, turn: Facts, store: Store, repo: Path, start: checkpoints.Checkpoint
) -> list[Question]:
    done = own_work.since(repo, start)
    for sentence in done.left_out:
        activity_log.record(store, "unguarded", reason=sentence)
    own_paths = {file.path for file in done.change}
    if event.is_subagent:
        # A subagent shares the working tree with other agents, so do not ask it about files that
        # only the others wrote. Keep those files in `done.change`, though. A rule may require a
        # change to a certain file, such as the changelog, and another agent's edit satisfies that
        # rule too.
        written = turn.names("written") | set(map(file_key, event.files))
        foreign = turn.names_of_other_agents("written") - written
        own_paths = {path for path in own_paths if file_key(repo / path) not in foreign}
    if not own_paths:
        return []

    def identify(place: Raised) -> object:
        """Return the identity of a match, by which a repeated question is recognised.

        That is the path and the line's words, since line numbers shift. For a match on a whole file
        it is the path and the file's checksum.
        """
        content = done.checksums.get(place.path, start.time)
        return place.path, place.text.split() or content

    folders = dict.fromkeys(path.rpartition("/")[0] for path in diffs.paths_of(done.change))
    work = GuardedWork(event, turn, store, other_stores.read_with(store, folders), repo)
    return raised_by(
        work, repo, done.change, work.due_at_end, identify, lambda place: place.path in own_paths
    )


def _count_mended(turn: Facts, still_raised: Iterable[Question]) -> None:
    """Update the statistics for each rule that the agent was asked about and has since fixed.

    A rule counts as fixed if the match that was asked about is missing from `still_raised`. That
    happens when the agent changes the matched line, or does what the rule requires, such as running
    the tests.
    """
    remaining = {key for each in still_raised for key in each.keys_until_mended}
    unmended = turn.read("unmended")
    turn.drop("unmended")
    for key, rule in unmended.items():
        if key in remaining:
            turn.write("unmended", [key], rule)
            continue
        opened, package, holder, entry_id = rule
        for store in other_stores.read_with(Store(Path(opened)), [package]):
            if store.root == Path(holder):
                guard_state.count(store, [entry_id], "changed")


def raised_by(
    work: GuardedWork,
    repo: Path,
    change: Sequence[FileChange],
    due: Sequence[Guard],
    identify: Callable[[Raised], object],
    counts: Callable[[Raised], bool],
) -> list[Question]:
    """Return a `Question` for each guard in `due` that matches `change`.

    A match is dropped if `counts` returns False for it. It is also dropped if a certain command has
    run since the matched file last changed. That command is either one that the rule requires, such
    as `make test`, or the file's generator, such as `uv` for uv.lock.

    `identify` returns a value by which a match can be recognised later, such as its path and its
    line's words. The match's key in the `Question` is derived from that value. The keys keep the
    agent from being asked about the same match twice.
    """
    judgement = judge_change.judge(due, change, branch=partial(branches.current, repo))
    for sentence in judgement.left_out:
        work.log_unchecked(sentence)

    @cache  # many rules ask for the same command, and each comparison runs git
    def changed_since(commands: tuple[str, ...], *paths: str, must_succeed: bool) -> set[str]:
        """Return the paths that changed since one of the commands last ran, or all if none has."""
        run = work.turn.shared.read("run").get(run_key(repo, commands, must_succeed=must_succeed))
        return own_work.differing(repo, checkpoints.unpacked(run), paths) if run else set(paths)

    found = []
    for raised in judgement.rules:
        guard = raised[0].guard
        store = guards.holder(work.stores, guard)
        places = list(filter(counts, _unsettled(raised, changed_since)))[:_MOST_PLACES]
        keys, seen = [], Counter[str]()
        for place in places:
            identity = ascii((store.root, guard.id, place.kind, repo, identify(place)))
            # Number identical lines, so that each of them gets a different key.
            if place.text:
                seen[identity] += 1
            keys.append(derived_id(identity, str(seen[identity])))
        if places:
            found.append(Question(store, guard, places, keys))
    return found


def _unsettled(places: list[Raised], changed_since: Callable[..., set[str]]) -> list[Raised]:
    """Return one rule's matches, without those that a command has already dealt with.

    A rule may forbid editing a generated file, such as uv.lock. Drop that match if the generator,
    here `uv`, has run and the file has not changed since.

    A rule may require a command, such as `make test`, after certain files change. Drop such a
    file's match if the command has succeeded and the file has not changed since.
    """
    guard = places[0].guard
    if forbidden := {each.path for each in places if each.field == "forbid_edits"}:
        by_hand = changed_since(generators(guard), *sorted(forbidden), must_succeed=False)
        places = [each for each in places if each.field != "forbid_edits" or each.path in by_hand]
    if watched := {each.path for each in places if each.kind == "missing-command"}:
        changed = partial(changed_since, tuple(guard.require_commands), *sorted(watched))
        unmet = changed(must_succeed=True)
        places = [each for each in places if each.kind != "missing-command" or each.path in unmet]
        # The required command ran, but its exit status was hidden, as in `make test | tail`. Only
        # the agent saw whether it passed, so ask the agent once, and do not require another run.
        if unmet and unmet.isdisjoint(changed(must_succeed=False)):
            return [
                each._replace(kind="hidden-status") if each.kind == "missing-command" else each
                for each in places
            ]
    return places


def not_yet_asked(turn: Facts, questions: Iterable[Question]) -> list[Question]:
    """Return the questions without the matches already asked about in this conversation.

    A question with no match left is dropped.
    """
    asked = turn.shared.names("asked")
    left = []
    for each in questions:
        new = [pair for pair in zip(each.places, each.keys, strict=True) if pair[1] not in asked]
        if new:
            places, keys = zip(*new, strict=True)
            left.append(each._replace(places=places, keys=keys))
    return left


def mark_asked(turn: Facts, questions: Iterable[Question]) -> bool:
    """Record questions as asked, so that they are not repeated. Return whether any was saved."""
    return turn.shared.write("asked", [key for each in questions for key in each.keys])


def add_to_figures(questions: Sequence[Question], outcome: guard_state.Event) -> None:
    """Add the questions' rules to the statistics that `budmem guards` shows, and log them."""
    for store in {each.store for each in questions}:
        ids = [each.guard.id for each in questions if each.store is store]
        guard_state.count(store, ids, outcome)
        activity_log.record(store, "deny" if outcome == "denials" else "raise", ids=ids)


def listed(raised: Sequence[Question], event: Event) -> tuple[Sequence[Question], str]:
    """Return the first `_MOST_RULES` questions, and the text that lists them for the agent.

    If the reply has no room for a rule's whole text, the rule is listed by its id. Its text is
    never truncated.
    """
    asked = raised[:_MOST_RULES]
    forms = [_forms(each) for each in asked]
    texts = [each[0] for each in forms]
    room = event.client.MAX_REPLY_BYTES - _FRAME_BYTES - len("\n".join(texts).encode())
    # Start from each rule's shortest form, and expand while there is room: first to the rule's text
    # with one match, and only then to the text with a list of matches.
    for size in (1, 2):
        for number, each in enumerate(forms):
            growth = len(each[size].encode()) - len(texts[number].encode())
            if growth <= room:
                texts[number], room = each[size], room - growth
    if more := len(raised[_MOST_RULES:]):
        texts.append(f"`budmem audit` lists the other {more:,}.")
    return asked, "\n".join(texts)


def _forms(question: Question) -> list[str]:
    """Return three messages about a rule whose guard matched, from the shortest to the longest.

    The first has only the rule's id and a matching path. The second has the rule's text and its
    first match. The third has the text and as many matches as `raised_rules.of` keeps.
    """
    from budmem.operations import raised_rules  # slow to import, and most turns match no rule

    guard, places, more = raised_rules.of(question.store, question.places)
    path = code_span(shorten(places[0].path, _PATH_WIDTH))
    forms = [
        f"{guard.name} is raised in {path}. `budmem show {guard.id}` prints it.",
        _with_reasons(guard, places[:1], more + len(places) - 1),
        _with_reasons(guard, places, more),
    ]
    return [inert(form) for form in forms]


def _with_reasons(guard: Guard, places: Sequence[Raised], more: int) -> str:
    """Format a rule's text, why its guard matched, and the lines or files that it matched.

    `more` is the number of further matches, which are not listed.
    """
    first_of_kind: dict[str, Raised] = {}
    for place in places:
        first_of_kind.setdefault(place.kind, place)
    lines = [f"{guard.name}: {guard.text}", *map(explanations.raised, first_of_kind.values())]
    for place in places:
        if place.text:
            lines.append(f"{code_span(explanations.where(place))}: {code_span(place.text)}")
        elif place not in first_of_kind.values():
            lines.append(code_span(explanations.one_line(place.path)))
    if more:
        lines.append(f"and {more:,} more")
    if any(place.field == "forbid_edits" for place in places):
        lines.append("If its generator wrote the file, that is no breach.")
    return "\n".join(dict.fromkeys(lines))
