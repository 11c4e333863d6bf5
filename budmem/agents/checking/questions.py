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
from budmem.guards import branches, raising, wording
from budmem.guards.guard import Guard
from budmem.guards.raising import Raised
from budmem.operations import guards
from budmem.store import Store, relatives
from budmem.store.git import checkpoints, diffs, own_work
from budmem.store.git.diffs import FileChange
from budmem.store.local import guard_state, journal
from budmem.store.local.turn_state import Facts
from budmem.text.notes import CHECK_CLOSING, CHECK_OPENING, inert
from budmem.text.plurals import count

_MOST_RULES = 8
_MOST_PLACES = 1000  # of one rule, that are remembered as asked about
_PATH_WIDTH = 100
_FRAME_BYTES = 1000  # for all the sentences around the rules


class Question(NamedTuple):
    """One raised rule."""

    store: Store  # that holds the rule
    guard: Guard
    places: Sequence[Raised]  # the surest first
    keys: Sequence[str]  # one for each place, so that none is asked about again

    @property
    def is_requirement(self) -> bool:
        return self.places[0].kind in ("missing-change", "missing-command")

    @property
    def keys_until_mended(self) -> Sequence[str]:
        """A requirement has one key, since changing the watched line does not meet it."""
        return [ascii((self.store.root, self.guard.id))] if self.is_requirement else self.keys


def at_end_of_turn(event: Event, turn: Facts, starts: Iterable[Any]) -> Reply:
    """Ask about the rules raised since `starts`, the turn's checkpoints in each working tree."""
    raised = []
    for root, repo, packed in starts:
        store = Store(Path(root))
        try:
            raised += _raised_in_tree(event, turn, store, Path(repo), checkpoints.unpacked(packed))
        except (BudmemError, OSError) as error:
            journal.record(store, "unguarded", reason=str(error))
    if turn.names("continued"):
        _count_mended(turn, raised)
        return Reply()
    new = not_yet_asked(turn, raised)
    # Of two hooks that answer the same stop, only one can record this.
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
        journal.record(store, "unguarded", reason=sentence)
    own_paths = {file.path for file in done.change}
    if event.is_subagent:
        # A subagent shares the working tree with other agents, and cannot answer for their files.
        # Such a file can still be the companion change that a rule requires.
        written = turn.names("written") | set(map(file_key, event.files))
        foreign = turn.names_of_other_agents("written") - written
        own_paths = {path for path in own_paths if file_key(repo / path) not in foreign}
    if not own_paths:
        return []

    def identify(place: Raised) -> object:
        """Identify a line by its words, since its number moves, and a file by its content."""
        content = done.checksums.get(place.path, start.time)
        return place.path, place.text.split() or content

    folders = dict.fromkeys(path.rpartition("/")[0] for path in diffs.paths_of(done.change))
    work = GuardedWork(event, turn, store, relatives.read_with(store, folders), repo)
    return raised_by(
        work, repo, done.change, work.due_at_end, identify, lambda place: place.path in own_paths
    )


def _count_mended(turn: Facts, still_raised: Iterable[Question]) -> None:
    """Count the raised rules whose line has since changed, or whose requirement is now met."""
    remaining = {key for each in still_raised for key in each.keys_until_mended}
    unmended = turn.read("unmended")
    turn.drop("unmended")
    for key, rule in unmended.items():
        if key in remaining:
            turn.write("unmended", [key], rule)
            continue
        opened, package, holder, entry_id = rule
        for store in relatives.read_with(Store(Path(opened)), [package]):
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
    """Return a question for each rule that a change raises, and that no command has settled.

    Only the places that pass `counts` are kept. Places that `identify` names alike are the same.
    """
    judgement = raising.judge(due, change, branch=partial(branches.current, repo))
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
            # Number lines with the same words, so that each is a place of its own.
            if place.text:
                seen[identity] += 1
            keys.append(derived_id(identity, str(seen[identity])))
        if places:
            found.append(Question(store, guard, places, keys))
    return found


def _unsettled(places: list[Raised], changed_since: Callable[..., set[str]]) -> list[Raised]:
    """Leave out a file that is as its generator left it, or as a required command saw it."""
    guard = places[0].guard
    if forbidden := {each.path for each in places if each.field == "forbid_edits"}:
        by_hand = changed_since(generators(guard), *sorted(forbidden), must_succeed=False)
        places = [each for each in places if each.field != "forbid_edits" or each.path in by_hand]
    if watched := {each.path for each in places if each.kind == "missing-command"}:
        changed = partial(changed_since, tuple(guard.require_commands), *sorted(watched))
        unmet = changed(must_succeed=True)
        places = [each for each in places if each.kind != "missing-command" or each.path in unmet]
        # Only the agent has seen whether `make test | tail` passed. Ask the agent once, and do not
        # require another run.
        if unmet and unmet.isdisjoint(changed(must_succeed=False)):
            return [
                each._replace(kind="hidden-status") if each.kind == "missing-command" else each
                for each in places
            ]
    return places


def not_yet_asked(turn: Facts, questions: Iterable[Question]) -> list[Question]:
    """Narrow questions to the places that this conversation has not been asked about."""
    asked = turn.shared.names("asked")
    left = []
    for each in questions:
        new = [pair for pair in zip(each.places, each.keys, strict=True) if pair[1] not in asked]
        if new:
            places, keys = zip(*new, strict=True)
            left.append(each._replace(places=places, keys=keys))
    return left


def mark_asked(turn: Facts, questions: Iterable[Question]) -> bool:
    """Record questions as asked, and return whether that worked. If not, they would recur."""
    return turn.shared.write("asked", [key for each in questions for key in each.keys])


def add_to_figures(questions: Sequence[Question], outcome: guard_state.Event) -> None:
    """Count questions in the figures that `budmem guards` shows, and log them."""
    for store in {each.store for each in questions}:
        ids = [each.guard.id for each in questions if each.store is store]
        guard_state.count(store, ids, outcome)
        journal.record(store, "deny" if outcome == "denials" else "raise", ids=ids)


def listed(raised: Sequence[Question], event: Event) -> tuple[Sequence[Question], str]:
    """Return the rules to put to the agent, and their text.

    Where room is short, a rule is only named. A rule is never cut.
    """
    asked = raised[:_MOST_RULES]
    forms = [_forms(each) for each in asked]
    texts = [each[0] for each in forms]
    room = event.client.MAX_REPLY_BYTES - _FRAME_BYTES - len("\n".join(texts).encode())
    # Every rule gets its words before any gets all of its lines.
    for size in (1, 2):
        for number, each in enumerate(forms):
            growth = len(each[size].encode()) - len(texts[number].encode())
            if growth <= room:
                texts[number], room = each[size], room - growth
    if more := len(raised[_MOST_RULES:]):
        texts.append(f"`budmem audit` lists the other {more:,}.")
    return asked, "\n".join(texts)


def _forms(question: Question) -> list[str]:
    """Spell a rule by its id alone, whole with its first place, and whole with all its places."""
    from budmem.operations import raised_rules  # slow to import, and most turns raise nothing

    guard, places, more = raised_rules.of(question.store, question.places)
    path = code_span(shorten(places[0].path, _PATH_WIDTH))
    forms = [
        f"{guard.name} is raised in {path}. `budmem show {guard.id}` prints it.",
        _with_reasons(guard, places[:1], more + len(places) - 1),
        _with_reasons(guard, places, more),
    ]
    return [inert(form) for form in forms]


def _with_reasons(guard: Guard, places: Sequence[Raised], more: int) -> str:
    """Spell a rule, why it was raised, and the lines that raised it."""
    first_of_kind: dict[str, Raised] = {}
    for place in places:
        first_of_kind.setdefault(place.kind, place)
    lines = [f"{guard.name}: {guard.text}", *map(wording.raised, first_of_kind.values())]
    for place in places:
        if place.text:
            lines.append(f"{code_span(wording.where(place))}: {code_span(place.text)}")
        elif place not in first_of_kind.values():
            lines.append(code_span(wording.one_line(place.path)))
    if more:
        lines.append(f"and {more:,} more")
    if any(place.field == "forbid_edits" for place in places):
        lines.append("If its generator wrote the file, that is no breach.")
    return "\n".join(dict.fromkeys(lines))
