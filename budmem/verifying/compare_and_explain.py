"""Compare the code that an entry cites, as it was when the entry was written and as it is now.

Git is never asked to search for an entry's words, because `git grep` would have to run once for
every commit at which an entry was written. Instead, one `git diff-tree` steps through those
commits, and one pass over its output records which cited names occur near a changed line. Only
those names are checked, against whole files. Files that never changed are read only when a name
seems to be gone.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher, get_close_matches
from functools import cache, cached_property, partial

from budmem.entry import Entry, derived_id
from budmem.errors import GitError
from budmem.findings import Evidence
from budmem.recall.links import covers, spellings
from budmem.review.dead_links import DeadPaths
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, listing
from budmem.store.git.code_history import PathIndex, Versions
from budmem.store.git.diffs import Commit, FileChange
from budmem.store.git.entry_history import births
from budmem.store.local.verify_cache import Verdict
from budmem.text.globs import is_glob
from budmem.verifying.citations import Citation, Kind, cited
from budmem.verifying.lost_or_changed import Loss, find_loss, is_common, may_state
from budmem.verifying.source_file import Code, File, SourceFile, is_manifest, is_named

_TOKEN = re.compile(r"--[\w-]+|\w+(?:[-:]\w+)*|\S")
# A new line whose tokens are at least this similar to an old line's is taken for an edit of it.
_SAME_LINE = 0.5
# A new name whose spelling is at least this similar to a removed name's may be its replacement.
_ALIKE = 0.75
# Size limits on the search for a renamed name, since diffing takes more than linear time.
_MOST_LINES = 5000
_LONGEST_LINE = 200
_NEARBY = 20
_LARGEST_COMMIT = 300  # only this many of a commit's changed files are searched
_MOST_FILES = 5
_MOST_RENAMES = 4


class Causes:
    """Finds the commit that removed or changed a cited name. `commits` are ordered newest first."""

    def __init__(self, code: Code, commits: Sequence[Commit], now: Mapping[str, str]) -> None:
        self._code, self._commits, self._now = code, commits, now
        self._steps = defaultdict[str, list[tuple[int, FileChange]]](list)
        for number, commit in enumerate(commits):
            for step in commit.change:
                self._steps[step.path].append((number, step))

    def find(self, loss: Loss) -> tuple[str | None, str | None]:
        """Return the commit that removed or changed a cited name, and what the name was renamed to.

        Either is None if it cannot be found. If the name first moved from `a.py` to `b.py` and was
        deleted later, the commit is the one that deleted it from `b.py`.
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
        """Return the newest commit that removed a name or value from the files in `loss.paths`.

        That commit may only have moved the name or value to other files. In that case, search again
        with those files added. The exception is a loss of kind "moved", where the move is what is
        sought.

        Also return the commit's changes to the searched files. Return `(None, [])` if no commit is
        found.
        """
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
        """Guess what `name` was renamed to in these file changes, or return None.

        The candidates are tokens that are new in a file. A candidate gets two votes for taking the
        old name's position in a line, and one for being the closest in spelling.
        """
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
    """Yield the token that replaced `name` in each line that is otherwise much the same."""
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


# A name counts as affected by a change if it occurs within this many lines of the change.
_CONTEXT = 20


def compare(
    store: Store,
    versions: Versions,
    entries: Sequence[Entry],
    uncommitted: list[FileChange],
    progress: Callable[[int, int], None] | None = None,
    since: str | None = None,
) -> dict[Entry, Verdict]:
    """Return a verdict for each entry on whether later changes to the code have outdated it.

    The present code is compared with the code from when each entry was written, newest entry first.
    Only the files that differ are looked at.

    `since` is a commit that limits the check. A name that an entry mentions, such as a function's,
    is then checked only if it occurs in a file that has changed after that commit.
    """
    progress, hide = progress or (lambda done, total: None), SecretFilter(store).hide
    born, commits = births(store, versions, entries)
    suspects = None if since is None else _changed_since(versions, since, uncommitted)
    if suspects == set():
        return {
            entry: Verdict((), birth.is_known, birth.is_early)
            for entry, birth in zip(entries, born, strict=True)
        }
    differences = versions.differences(commits)
    comparison = _Comparison(versions, entries, uncommitted, differences, commits, suspects)
    due = defaultdict(list)
    for number, birth in enumerate(born):
        for commit in birth.commits:
            due[commit].append(number)
    found: list[dict[str, Evidence]] = [{} for _ in entries]
    done, total = 0, sum(map(len, due.values()))
    for commit, steps in zip(commits, differences, strict=True):
        comparison.undo(steps)
        for number in due[commit]:
            progress(done, total)
            done += 1
            for evidence in comparison.evidence(number):
                found[number].setdefault(
                    evidence.about, evidence._replace(words=hide(evidence.words))
                )
    progress(total, total)
    lacks_files = bool(versions.missing)
    return {
        entry: Verdict(
            tuple(own.values()), birth.is_known, birth.is_early, citations.is_whole, lacks_files
        )
        for entry, own, birth, citations in zip(entries, found, born, comparison.cited, strict=True)
    }


def _changed_since(versions: Versions, commit: str, uncommitted: list[FileChange]) -> set[str]:
    """Return the paths whose changes since a commit could outdate an entry.

    Memory files and rule files are not code, so they count only if they were deleted.
    """
    steps = [*uncommitted, *versions.differences([commit])[0]]
    steps += [step for later in versions.log(after=commit) for step in later.change]
    return {step.path for step in steps if is_code(step.path) or step.new_blob is None}


def untouched(versions: Versions, entries: Sequence[Entry], commit: str) -> list[Entry]:
    """Return the entries that no committed change since `commit` has outdated.

    If git fails, for example because it does not have that commit, return an empty list.
    """
    with suppress(GitError):
        (steps,) = versions.differences([commit])
        comparison = _Comparison(versions, entries, [], [steps], [commit])
        comparison.undo(steps)
        return [
            entry for number, entry in enumerate(entries) if not any(comparison.evidence(number))
        ]
    return []


def is_code(path: str) -> bool:
    """Return whether a file counts as code, which memory files and rule files do not.

    They quote the same names as entries do, so they are no evidence that a name still exists.
    """
    return not listing.quotes_rules(path)


class _Comparison:
    """Compares the present code with an earlier version, to find the entries that are outdated.

    Each call to `undo` moves the earlier version further back.

    `suspects` is an optional set of paths that limits the check. A name that an entry mentions,
    such as a function's, is then checked only if it occurs near a changed line in one of those
    files.
    """

    def __init__(
        self,
        versions: Versions,
        entries: Sequence[Entry],
        uncommitted: list[FileChange],
        differences: Sequence[list[FileChange]],
        commits: Sequence[str],
        suspects: set[str] | None = None,
    ) -> None:
        self._entries, self._suspects = entries, suspects
        self._versions, self._uncommitted, self._oldest = versions, uncommitted, commits[-1]
        files = versions.files() | {step.path: step.new_blob for step in uncommitted}
        self._now = {path: blob for path, blob in files.items() if blob}
        self._then: dict[str, str | None] = self._now | {
            step.path: step.old_blob for step in uncommitted
        }
        steps = [step for steps in (uncommitted, *differences) for step in steps]
        self._absent = {step.path for step in steps} - self._now.keys()
        self._present, self._gone = PathIndex(self._now), PathIndex(self._absent)
        self._dead_paths = DeadPaths(versions.repo)
        self.cited = [cited(entry, self._is_path) for entry in entries]
        self._code = Code(versions, (each.name for own in self.cited for each in own.names))
        self._unread = set(filter(is_code, self._now))
        self._read({step.path for step in steps})
        for path, lines in versions.patches(commits, steps, _CONTEXT):
            if is_code(path):
                self._code.note_change(path, lines)
        for step in uncommitted:
            for blob in (step.old_blob, step.new_blob):
                self._code.note_change(step.path, (versions.read(blob) or "").encode())

    def undo(self, steps: list[FileChange]) -> None:
        """Revert these file changes in the older of the two code versions being compared."""
        self._then |= {step.path: step.old_blob for step in steps}

    def evidence(self, number: int) -> Iterator[Evidence]:
        """Yield evidence that the entry at index `number` is outdated.

        An example is a function that the entry mentions, which exists in the earlier version of the
        code but not in the present one.
        """
        names, paths, _ = self.cited[number]
        lost = {path: files for path in paths if (files := self._lost_files(path))}
        for dead in self._dead_paths.find([self._entries[number]], only=lost):
            path = dead.dead_path
            # Always report a path that has moved. Report a deleted path too, unless the entry only
            # forbids it or says that it is gone. For example, deleting X does not outdate "never
            # edit X".
            if dead.target or paths[path]:
                removed = self._dead_paths.history.removed
                commit = next((removed[file] for file in removed if file in lost[path]), None)
                yield Evidence.of_path(path, dead.target, commit)
        reported: list[str] = []
        for citation in names:
            # Once `b` is reported as gone, `a.b` would only repeat that.
            if any(name in citation.name.split(".") for name in reported):
                continue
            loss = self._loss(citation._replace(paths=tuple(set(citation.paths) - lost.keys())))
            if not loss:
                continue
            reported.append(citation.name)
            commit, successor = self._causes.find(loss)
            if any(
                each.name == successor for each in names
            ):  # the entry already mentions the new name, so it is not outdated
                continue
            words = loss.words
            if successor:
                words += f"; `{successor}` may have replaced it"
            yield Evidence(loss.name, derived_id(loss.kind, loss.name, loss.state), words, commit)

    def _is_path(self, word: str) -> bool:
        return bool(self._present.ending_in(word) or self._gone.ending_in(word))

    def _lost_files(self, path: str) -> set[str]:
        """Return the files that `path` matched when the entry was written, but that are now gone.

        `path` is a file, folder or glob that an entry mentions. Return an empty set if it still
        names an existing file or folder.
        """
        if any(map(self._present.ending_in, spellings(path))):
            return set()
        wholes = [whole for each in spellings(path) for whole in self._gone.ending_in(each)]
        if is_glob(path):
            wholes.append(path)
        return {
            file
            for whole in set(wholes)
            for file in self._absent
            if self._then.get(file) and covers(whole, file)
        }

    def _read(self, paths: set[str]) -> None:
        self._places = cache(self._find_places)
        for path in sorted(paths & self._unread):
            self._code.note_file(File(path, self._now[path]))
        self._unread -= paths

    def _find_places(self, name: str, kind: Kind) -> tuple[set[str], set[str], bool]:
        having = self._code.having(name)
        return having, self._code.changed_near(name), is_common(having, kind)

    def _loss(self, citation: Citation) -> Loss | None:
        """Return what happened to a code name that an entry cites, or None if nothing did.

        A `Loss` says that the name was removed, moved or given another value. At first only changed
        files are read. If they show a loss, the unchanged files are read too and the check is
        repeated, since the name may still be in one of them.
        """
        having, near, common = self._places(citation.name, citation.kind)
        if self._suspects is not None and self._suspects.isdisjoint(near):
            return None
        if citation.owner and not citation.paths:
            citation = citation._replace(
                paths=tuple(
                    path for path in near if path in self._now and is_named(path, citation.owner)
                )
            )
        if common and not (citation.paths and citation.kind == "name"):
            if not may_state(citation):
                return None
            having, near = (
                {path for path in paths if is_manifest(path)} for paths in (having, near)
            )
        if not (changed := {path for path in near if self._then.get(path) != self._now.get(path)}):
            return None
        now = [File(path, self._now[path]) for path in sorted(having)]
        then = [File(path, blob) for path in sorted(changed) if (blob := self._then.get(path))]
        then += [file for file in now if file.path not in changed]
        loss = find_loss(self._code, citation, then, now, common=common)
        if loss and self._unread:
            self._read(set(self._unread))
            return self._loss(citation)
        return loss

    @cached_property
    def _causes(self) -> Causes:
        commits = [Commit("", self._uncommitted), *self._versions.log(after=self._oldest)]
        for commit in commits[1:]:
            commit.change[:] = [step for step in commit.change if is_code(step.path)]
        return Causes(self._code, commits, self._now)
