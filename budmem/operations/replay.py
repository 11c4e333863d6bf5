"""Try guards on the latest commits, to show a guard that would fire too often."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from budmem.entry import GUARD_FIELDS, Entry
from budmem.errors import GitError
from budmem.guards import explanations, judge_change, path_patterns
from budmem.guards.guard import Guard, judges_changes
from budmem.guards.judge_change import Raised
from budmem.operations import guards, raised_rules
from budmem.recall.stored_guards import guards_of
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, location, other_stores
from budmem.store.git import diffs, git

COMMITS = 200
_EXAMPLES = 3
_MOST_REPORTED = 10  # the most guards that one report describes in full, with examples
_SECONDS = 30
_MOST_LATE = 2  # stop replaying a guard once it has timed out on this many commits

# The results of trying guards on past commits, keyed by repository, HEAD commit and guard. A
# command may need the same result twice: to log it as text, and then for its JSON output.
_known: dict[tuple[Path, str, str], "Replay"] = {}
# A cache of the most recently read commits, keyed by repository and HEAD commit. Reading them takes
# 90% of a replay's time, and the web page replays a guard each time its form changes.
_history: dict[tuple[Path, str], list[diffs.Commit]] = {}
_MOST_KEPT_LINES = 300_000


@dataclass
class Replay:
    """The result of trying one guard on past commits. Secrets in its examples are redacted."""

    guard: Guard
    commits: int = 0  # the number of commits that the guard was tried on
    fired: list[str] = field(default_factory=list)  # the ids of the commits that the guard fired on
    late: int = 0  # the number of commits on which the guard timed out
    # Each is a commit id, and the place in that commit where the guard fired.
    examples: list[tuple[str, Raised]] = field(default_factory=list)

    @property
    def summary(self) -> str:
        """Say how often the guard would have fired, with any caveats."""
        if not self.commits:
            return f"{self.guard.id} was not replayed, for want of a commit to try it on."
        commits = "1 commit" if self.commits == 1 else f"the last {self.commits} commits"
        sentences = [f"{self.guard.id} would have fired on {len(self.fired)} of {commits}."]
        if self.fired and self.guard.require_commands:
            sentences.append("History does not show which commands ran, so none counts as run.")
        if path_patterns.split_branches(self.guard.forbid_in)[1]:
            sentences.append(
                "History does not show on which branch a commit was made, so each counts as on"
                " none."
            )
        if self.late:
            sentences.append(f"It ran out of time on {self.late}.")
        return " ".join(sentences)

    @property
    def example_lines(self) -> list[str]:
        return [
            f"{commit[:10]} {explanations.one_line(each.path)}"
            + (f":{each.line}: {each.text}" if each.text else "")
            for commit, each in self.examples
        ]

    def as_json(self) -> dict[str, Any]:
        examples = [
            {"commit": commit, **raised_rules.as_json(each)} for commit, each in self.examples
        ]
        counts = {"commits": self.commits, "fired": len(self.fired), "late": self.late}
        return {"id": self.guard.id, **counts, "examples": examples}


def together(replays: Sequence[Replay]) -> str:
    """Return a sentence on how often these guards, taken together, would have fired.

    Guards that require a command are left out, because history does not show which commands ran.
    """
    commits = max(replay.commits for replay in replays)
    counted = [replay for replay in replays if not replay.guard.require_commands]
    fired = [commit for replay in counted for commit in replay.fired]
    mean, quiet = len(fired) / max(commits, 1), commits - len(set(fired))
    which = "these" if len(counted) == len(replays) else "those that require no command"
    return (
        f"Together, {which} would have raised {mean:.1f} rules a commit, and none on {quiet} of"
        f" {commits}."
    )


def report(replays: Sequence[Replay]) -> Iterator[str]:
    """Yield a message for each of the guards that fire most, then summaries of the others."""
    replays = _noisiest_first(replays)
    shown = (
        [each for each in replays[:_MOST_REPORTED] if each.fired or each.late]
        if len(replays) > 1
        else replays
    )
    for each in shown:
        yield "\n  ".join([each.summary, *each.example_lines])
    rest = replays[len(shown) :]
    seldom = [f"{each.guard.id} on {len(each.fired)}" for each in rest if each.fired or each.late]
    quiet = [each.guard.id for each in rest if not (each.fired or each.late)]
    if seldom:
        yield (
            f"These would have fired too: {', '.join(seldom)}. `budmem guards --replay ID` has"
            " examples."
        )
    if quiet:
        yield f"These would not have fired: {', '.join(quiet)}."
    if len(replays) > 1:
        yield together(replays)


def _noisiest_first(replays: Iterable[Replay]) -> list[Replay]:
    return sorted(replays, key=lambda replay: (-len(replay.fired), -replay.late))


def of_stored(stores: Sequence[Store], folder: Path, entry_id: str | None = None) -> list[Replay]:
    """Try the saved guards on recent commits, and return the results, most often fired first.

    `entry_id` limits this to one entry's guard. Guards that only forbid commands are skipped, since
    a commit does not show commands.
    """
    repo = _repo(stores[0], folder)
    if repo is None:
        raise GitError("Replay needs a git repository, and this folder is in none.")
    stored = [standing.guard for standing in guards.standings(stores, folder)]
    if entry_id is not None:
        wanted = guards.full_id(stored, entry_id)
        stored = [guard for guard in stored if guard.id == wanted]
    replays = _replay(repo, list(filter(judges_changes, stored)), SecretFilter(stores[0]))
    return _noisiest_first(replays)


def of_saved(store: Store, entries: Iterable[Entry]) -> list[Replay]:
    """Run the guards of `entries` on recent commits, to show how often they would have fired.

    The entries have just been saved, or would have been if this were not a dry run. Return an empty
    list if none of their guards checks file changes, or if there is no git history to read.
    """
    entries = [entry for entry in entries if judges_changes(Guard.of(vars(entry)))]
    repo = _repo(store, Path.cwd())
    if not entries or repo is None:
        return []
    try:
        return _replay(repo, _guards_of(store, entries), SecretFilter(store))
    except GitError:  # the replay is only advice, so its failure must not fail the save
        return []


def _repo(store: Store, folder: Path) -> Path | None:
    """Return the repository whose commits are replayed, or None if there is no repository.

    A personal store belongs to no repository, so it uses the one that contains `folder`.
    """
    return location.find_repo(folder) if store.personal else store.repo


def _guards_of(store: Store, entries: Sequence[Entry]) -> list[Guard]:
    """Return each entry's guard.

    If the store belongs to a subfolder such as services/api/, the guard applies only in there.
    """
    stored = {
        guard.id: guard
        for own in guards_of(guards.stores_from(store.root)).values()
        for guard in own
    }
    found = []
    for entry in entries:
        unsaved = Guard.of(vars(entry))._replace(only_in=other_stores.package_of(store).rstrip("/"))
        patterns = {name: getattr(entry, name) for name in GUARD_FIELDS}
        found.append(stored.get(entry.id, unsaved)._replace(**patterns))
    return found


def _replay(repo: Path, tried: Sequence[Guard], secrets: SecretFilter) -> list[Replay]:
    head = git.commit_of(repo)
    keys = {(repo, head, repr(guard)): guard for guard in tried}
    new = {key: Replay(guard) for key, guard in keys.items() if key not in _known}
    if new:
        _try_on_history(_commits(repo, head), list(new.values()), secrets)
        _known.update(new)
    return [_known[key] for key in keys]


def _commits(repo: Path, head: str) -> Iterator[diffs.Commit]:
    """Yield the latest commits, and cache them for the next replay unless their diffs are large."""
    if (repo, head) in _history:
        yield from _history[repo, head]
        return
    _history.clear()
    kept, lines = [], 0
    for commit in diffs.latest(repo, COMMITS):
        lines += sum(len(file.before) + len(file.after) for file in commit.change)
        if lines <= _MOST_KEPT_LINES:
            kept.append(commit)
        yield commit
    if lines <= _MOST_KEPT_LINES:
        _history[repo, head] = kept


def _try_on_history(
    commits: Iterable[diffs.Commit],
    replays: list[Replay],
    secrets: SecretFilter,
) -> None:
    end = time.monotonic() + _SECONDS
    for commit in commits:
        replays = [replay for replay in replays if replay.late < _MOST_LATE]
        if not replays or time.monotonic() > end:
            return
        judgement = judge_change.judge([replay.guard for replay in replays], commit.change)
        first = {id(places[0].guard): places[0] for places in judgement.rules}
        for replay in replays:
            replay.commits += 1
            raised = first.get(id(replay.guard))
            if raised:
                replay.fired.append(commit.id)
                if len(replay.examples) < _EXAMPLES:
                    replay.examples.append(
                        (commit.id, raised_rules.without_secrets(raised, secrets))
                    )
            elif replay.guard.id in judgement.late:
                replay.late += 1
