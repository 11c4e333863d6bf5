"""Judge a change by the guards, and say which rules it raises.

The hooks, `audit`, `check`, replay and the page all judge a change here.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple, get_args

from budmem.errors import InvalidInputError
from budmem.guards import path_patterns, pattern_limits, text_patterns
from budmem.guards.guard import Clock, Guard, watches
from budmem.guards.pattern_limits import share
from budmem.guards.text_patterns import NewText, Spot
from budmem.store import listing
from budmem.store.git.diffs import FileChange, paths_of

SECONDS = 2.0  # the default limit on processor time for matching all the patterns
_MOST_SECONDS = 20.0
_LINES_A_SECOND = 5000
_MOST_NAMED = 5

# The ways in which a change can match a rule's guard. They are ordered from a certain violation
# ("forbidden") to a mere reminder ("watched-file"). "hidden-status" means that a required command
# ran, but its exit status is unknown, as in `make test | tail` or `make test; ls`.
Kind = Literal[
    "forbidden",
    "missing-change",
    "missing-command",
    "hidden-status",
    "watched-text",
    "watched-file",
]


class Raised(NamedTuple):
    """One place in a change that matches a rule's guard, and so raises the rule.

    The fields have not been through the secret filter, so they may contain secrets.
    """

    guard: Guard
    kind: Kind
    field: str  # the guard's field that the pattern comes from, such as "forbid_texts"
    pattern: str  # empty if the guard watches every change
    path: str
    line: int
    found: str  # the text that matched; empty if the match was on the file's path
    text: str  # the whole line


class Judgement(NamedTuple):
    # One list for each rule whose guard matched, with the places where it matched. The most certain
    # violations come first.
    rules: list[list[Raised]]
    late: list[str]  # the ids of the guards that ran out of time
    # The files that a text pattern could not be checked against, being binary, too large or
    # missing.
    unread: list[str]

    @property
    def raised(self) -> list[Raised]:
        return [place for places in self.rules for place in places]

    @property
    def left_out(self) -> list[str]:
        """Return sentences for the user about the guards and files that were not checked."""
        sentences = []
        if self.late:
            sentences.append(f"These guards ran out of time: {_first_few(self.late)}.")
        if self.unread:
            sentences.append(
                "The text of these files is binary, too large or missing: "
                f"{_first_few(self.unread)}."
            )
        return sentences


def judge(
    guards: Sequence[Guard],
    change: Sequence[FileChange],
    *,
    branch: Callable[[], str] = str,
    seconds: float = SECONDS,
) -> Judgement:
    """Match guards against a change to files, and return each place where a guard matches.

    A guard may require a command, such as `make test`, after certain changes. This function cannot
    know which commands have run, so it always reports such a command as "missing-command". The
    caller must drop the reports for commands that did run.

    `branch` is a function that returns the change's git branch. The default returns "", for no
    branch. It is called only if a guard is limited to some branches.
    """
    judged = _JudgedChange(change, cache(branch))
    trials: dict[tuple[int, str], Callable[[Clock], list[Raised]]] = {}
    # Compiling a regex cannot be interrupted, so the guards with the largest regexes go last, where
    # they cannot use up the time of the other guards.
    for number, guard in sorted(enumerate(guards), key=lambda pair: _size(pair[1])):
        for name, trial in judged.trials(guard):
            trials[number, name] = trial
    results, late = share(trials, seconds)
    by_rule: dict[int, list[Raised]] = {}
    for (number, _), raised in sorted(results.items()):
        by_rule.setdefault(number, []).extend(raised)
    rules = [sorted(raised, key=_rank_of_kind) for raised in by_rule.values() if raised]
    # Put first the rules that were most certainly broken: a forbidden edit, for example, comes
    # before a change to a file that is only watched. If two rules tie, the one with more matches of
    # that kind comes first, since it is more likely to have been broken.
    rules.sort(
        key=lambda raised: (
            _rank_of_kind(raised[0]),
            -sum(each.kind == raised[0].kind for each in raised),
        )
    )
    late_ids = dict.fromkeys(guards[number].id for number, _ in late)
    return Judgement(rules, list(late_ids), judged.unread())


def patience_for(change: Sequence[FileChange]) -> float:
    """Return a time limit in seconds for judging a change, which grows with its size.

    This is for CLI commands, which can afford to take longer than a hook.
    """
    lines = sum(len(file.added) + 1 for file in change)
    return min(SECONDS + lines / _LINES_A_SECOND, _MOST_SECONDS)


class _JudgedChange:
    """Matches guards against one change, caching results by glob since guards often share globs."""

    def __init__(self, change: Sequence[FileChange], branch: Callable[[], str]) -> None:
        self.change, self.branch = change, branch
        self.paths = paths_of(change)
        self.rule_files = frozenset(filter(listing.quotes_rules, self.paths))
        self._all_paths = "\n".join(self.paths)
        self._answers: dict[str, dict[str, bool]] = {}
        self._by_glob: dict[str, frozenset[str]] = {}
        self._by_scope: dict[frozenset[str], NewText] = {}

    def trials(self, guard: Guard) -> Iterator[tuple[str, Callable[[Clock], list[Raised]]]]:
        """Yield a name and a function for each separate check that a guard needs.

        Each check gets its own time limit, so that one slow pattern does not prevent the rest from
        being checked.
        """
        for glob in path_patterns.split(guard.forbid_edits)[0]:
            yield f"edit {glob}", partial(self._forbidden_edits, guard, glob)
        for pattern in guard.forbid_texts:
            yield f"text {pattern}", partial(self._forbidden_text, guard, pattern)
        if watches(guard):
            yield "watch", partial(self._watched, guard)

    def unread(self) -> list[str]:
        return sorted({path for scope in self._by_scope.values() for path in scope.unread})

    def _forbidden_edits(self, guard: Guard, glob: str, clock: Clock) -> list[Raised]:
        paths = self._covered(guard, path_patterns.with_exceptions(glob, guard.forbid_edits), clock)
        if (
            not paths
            or not self._is_on_branch(guard, clock)
            or pattern_limits.fault("forbid_edits", glob, clock, guard.forbid_in)
        ):
            return []
        return [
            Raised(guard, "forbidden", "forbid_edits", glob, *Spot(path)) for path in sorted(paths)
        ]

    def _forbidden_text(self, guard: Guard, pattern: str, clock: Clock) -> list[Raised]:
        if not self._is_on_branch(guard, clock):
            return []
        globs = path_patterns.split_branches(guard.forbid_in)[0]
        scope = self._within(guard, globs, clock) - self.rule_files
        found = self._new_text("forbid_texts", pattern, scope, clock)
        return [Raised(guard, "forbidden", "forbid_texts", pattern, *place) for place in found]

    def _is_on_branch(self, guard: Guard, clock: Clock) -> bool:
        is_limited = bool(path_patterns.split_branches(guard.forbid_in)[1])
        return not is_limited or path_patterns.is_on(guard.forbid_in, self.branch(), clock)

    def _watched(self, guard: Guard, clock: Clock) -> list[Raised]:
        raised = self._raised_by_watch(guard, clock)
        if not raised or not (guard.require_changes or guard.require_commands):
            return raised
        return [each._replace(kind=kind) for kind in self._unmet(guard, clock) for each in raised]

    def _raised_by_watch(self, guard: Guard, clock: Clock) -> list[Raised]:
        scope = self._within(guard, guard.watch_in, clock)
        own = path_patterns.split(guard.watch_in)[0]
        if scope & self.rule_files:
            # Memory files and rule files contain the patterns themselves, and would match them. So
            # skip these files unless a glob names them explicitly.
            asked_for = self._covered(guard, list(filter(_names_rule_files, own)), clock)
            scope -= self.rule_files - asked_for
        if not guard.watch_texts:
            globs = {path: glob for glob in reversed(own) for path in self._matching(glob, clock)}
            return [
                Raised(guard, "watched-file", "watch_in", globs.get(path, ""), *Spot(path))
                for path in sorted(scope)
            ]
        by_line: dict[tuple[str, int], Raised] = {}
        for pattern in guard.watch_texts:
            for place in self._new_text("watch_texts", pattern, scope, clock):
                by_line.setdefault(
                    place[:2], Raised(guard, "watched-text", "watch_texts", pattern, *place)
                )
        return [by_line[place] for place in sorted(by_line)]

    def _unmet(self, guard: Guard, clock: Clock) -> list[Kind]:
        kinds: list[Kind] = []
        if not self._listed(guard.require_changes, clock) and _can_be_met(guard, "require_changes"):
            kinds.append("missing-change")
        if _can_be_met(guard, "require_commands"):
            kinds.append("missing-command")
        return kinds

    def _new_text(
        self, field: str, pattern: str, scope: frozenset[str], clock: Clock
    ) -> list[Spot]:
        if not scope or len(pattern) > pattern_limits.MAX_LENGTH:
            return []
        if scope not in self._by_scope:
            self._by_scope[scope] = NewText(self.change, scope.__contains__)
        new_text = self._by_scope[scope]
        spans_lines = field == "forbid_texts" or "\\n" in pattern
        try:
            found = (
                new_text.across_lines(pattern, clock)
                if spans_lines
                else new_text.on_single_lines(pattern, clock)
            )
        except InvalidInputError:  # the regex is invalid; `budmem check` tells the user that
            return []
        return found if found and not pattern_limits.fault(field, pattern, clock) else []

    def _within(self, guard: Guard, globs: Sequence[str], clock: Clock) -> frozenset[str]:
        """Return the changed paths that `globs` cover and that the guard applies to.

        If `globs` is empty or has only `!` exceptions, it covers every file that is not excepted.
        """
        own, _ = path_patterns.split(globs)
        return self._covered(guard, globs if own else ["**", *globs], clock)

    def _covered(self, guard: Guard, globs: Sequence[str], clock: Clock) -> frozenset[str]:
        paths = self._listed(globs, clock)
        if guard.only_in or guard.overridden_in:
            return frozenset(filter(guard.holds_in, paths))
        return paths

    def _listed(self, globs: Sequence[str], clock: Clock) -> frozenset[str]:
        """Return the changed paths that match one of `globs` and none of its `!` exceptions."""
        clock()
        own, exceptions = path_patterns.split(globs)
        paths = frozenset[str]().union(*(self._matching(glob, clock) for glob in own))
        return paths and paths.difference(*(self._matching(glob, clock) for glob in exceptions))

    def _matching(self, glob: str, clock: Clock) -> frozenset[str]:
        if glob not in self._by_glob:
            # Cache the result for each path, so that after a timeout the next call continues where
            # this one stopped.
            answers = self._answers.setdefault(glob, {})
            if path_patterns.may_cover([glob], self._all_paths):
                for path in self.paths[len(answers) :]:
                    answers[path] = path_patterns.covers([glob], path, clock)
            self._by_glob[glob] = frozenset(filter(answers.get, answers))
        return self._by_glob[glob]


def _names_rule_files(glob: str) -> bool:
    """Whether a glob explicitly names memory or rule files, like `**/AGENTS.md` or `.claude/**`."""
    return listing.quotes_rules(glob) or listing.quotes_rules(f"{glob}/any.md")


def _can_be_met(guard: Guard, field: str) -> bool:
    """Whether the guard's `field`, such as `require_commands`, has at least one valid pattern.

    A requirement without a valid pattern could never be met, so the caller does not report it.
    """
    own = path_patterns.split(getattr(guard, field))[0]
    return len(own) > sum(1 for _ in pattern_limits.faults({field: own}))


def _size(guard: Guard) -> int:
    return max(map(text_patterns.size, (*guard.forbid_texts, *guard.watch_texts)), default=0)


def _rank_of_kind(raised: Raised) -> int:
    return get_args(Kind).index(raised.kind)


def _first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
