"""The commit in which a name was lost, and what took its place there."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher, get_close_matches
from functools import partial

from budmem.store.git.diffs import Commit, FileChange
from budmem.verifying.losses import Loss
from budmem.verifying.source_file import Code, File, SourceFile

_TOKEN = re.compile(r"--[\w-]+|\w+(?:[-:]\w+)*|\S")
_SAME_LINE = 0.5  # a new line that shares this part of an old line's tokens is that line, edited
_ALIKE = 0.75  # a new name that is spelt this much like a lost one may be its successor
# Bounds on the comparison, which takes more than linear time.
_MOST_LINES = 5000
_LONGEST_LINE = 200
_NEARBY = 20
_LARGEST_COMMIT = 300  # files
_MOST_FILES = 5
_MOST_RENAMES = 4


class Causes:
    """Searches `commits`, which come latest first, for the cause of a loss."""

    def __init__(self, code: Code, commits: Sequence[Commit], now: Mapping[str, str]) -> None:
        self._code, self._commits, self._now = code, commits, now
        self._steps = defaultdict[str, list[tuple[int, FileChange]]](list)
        for number, commit in enumerate(commits):
            for step in commit.change:
                self._steps[step.path].append((number, step))

    def find(self, loss: Loss) -> tuple[str | None, str | None]:
        """Return the commit that lost a name, and the name's successor.

        A name is followed into the files that it moved to before it went.
        """
        commit, steps = self._last_seen(loss)
        name: str | None = loss.name if loss.kind == "gone" else None
        for _ in range(_MOST_RENAMES):
            if not (name := name and self._successor(name, steps)):
                break
            held = partial(_mentions, name)
            if any(held(self._file(step.path, self._now.get(step.path))) for step in steps):
                return commit, name
            steps = self._last_seen(Loss("gone", name, "", held, [step.path for step in steps]))[1]
        return commit, None

    def _last_seen(self, loss: Loss) -> tuple[str | None, list[FileChange]]:
        """Return the commit in which the last file lost a name, and the files' changes there."""
        paths, commit, steps = set(loss.paths), None, list[FileChange]()
        while losing := self._latest_losing_commit(loss, paths):
            commit, steps = self._commits[losing[0]].id, losing[1]
            if loss.kind == "moved":
                break
            moved = self._files_that_hold(loss, self._commits[losing[0]])
            if moved <= paths:
                break
            paths |= moved
        return commit, steps

    def _latest_losing_commit(
        self, loss: Loss, paths: set[str]
    ) -> tuple[int, list[FileChange]] | None:
        steps = sorted(
            (each for path in sorted(paths) for each in self._steps[path]), key=lambda each: each[0]
        )
        latest = next((number for number, step in steps if self._loses(loss, step)), None)
        if latest is None:
            return None
        return latest, [step for number, step in steps if number == latest]

    def _loses(self, loss: Loss, step: FileChange) -> bool:
        held_before = loss.held(self._file(step.path, step.old_blob))
        return held_before and not loss.held(self._file(step.path, step.new_blob))

    def _files_that_hold(self, loss: Loss, commit: Commit) -> set[str]:
        return {
            step.path
            for step in commit.change[:_LARGEST_COMMIT]
            if loss.held(self._file(step.path, step.new_blob))
        }

    def _file(self, path: str, blob: str | None) -> SourceFile:
        return self._code.source(File(path, blob)) if blob else SourceFile(path, "")

    def _successor(self, name: str, steps: Sequence[FileChange]) -> str | None:
        """Return the new name that stands where the old name stood, or that is spelt like it."""
        votes = Counter[str]()
        for step in steps[:_MOST_FILES]:
            old, new = self._file(step.path, step.old_blob), self._file(step.path, step.new_blob)
            fresh = set(_TOKEN.findall(new.code)).difference(_TOKEN.findall(old.code))
            fresh = {token for token in fresh if len(token) > 2 and not token.isdigit()}
            if not fresh:
                continue
            for replaced in _in_place_of(name, old.code.split("\n"), new.code.split("\n")):
                if replaced in fresh:
                    votes[replaced] += 2
            votes.update(get_close_matches(name, sorted(fresh), 1, _ALIKE))
        return max(sorted(votes), key=votes.__getitem__, default=None)


def _in_place_of(name: str, old: list[str], new: list[str]) -> Iterator[str]:
    """Yield the token that took a name's place, in each line that was changed only a little."""
    spellings = {name, name.lstrip("-"), name.lstrip("-").replace("-", "_")}
    if max(len(old), len(new)) > _MOST_LINES:
        return
    for _, start, stop, other_start, other_stop in SequenceMatcher(None, old, new).get_opcodes():
        others = list(map(_tokens, new[other_start:other_stop][:_NEARBY]))
        lines = [line for line in map(_tokens, old[start:stop]) if not spellings.isdisjoint(line)]
        for line in lines[:_MOST_FILES]:
            other = max(
                others, key=lambda other: SequenceMatcher(None, line, other).ratio(), default=[]
            )
            if (best := SequenceMatcher(None, line, other)).ratio() >= _SAME_LINE:
                yield from (
                    other[c]
                    for _, a, b, c, d in best.get_opcodes()
                    if b - a == d - c == 1 and line[a] in spellings
                )


def _mentions(name: str, file: SourceFile) -> bool:
    return any(file.mentions(name))


def _tokens(line: str) -> list[str]:
    return _TOKEN.findall(line[:_LONGEST_LINE])
