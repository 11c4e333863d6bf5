"""Compare what entries cite in the code of their time with the code now."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property

from budmem.entry import Entry, derived_id
from budmem.errors import GitError
from budmem.findings import Evidence
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, listing
from budmem.store.git.entry_commits import births
from budmem.store.git.versions import UNCOMMITTED, Commit, Step, Versions
from budmem.store.local.verdicts import Verdict
from budmem.verifying.causes import Causes
from budmem.verifying.citations import Citation, Kind, cited
from budmem.verifying.code import Code, File
from budmem.verifying.losses import Loss, find_loss, is_common
from budmem.verifying.lost_paths import LostPaths
from budmem.verifying.source_file import is_manifest, is_named
from budmem.verifying.values import may_state

_CONTEXT = 20  # lines around a change, in which it may bear on a name


def compare(
    store: Store,
    versions: Versions,
    entries: Sequence[Entry],
    uncommitted: list[Step],
    progress: Callable[[int, int], None] | None = None,
    since: str | None = None,
) -> dict[Entry, Verdict]:
    """Judge entries by walking back from now through the commits at which they were written.

    Only a changed file can outdate an entry. With `since`, a name is passed over unless it stands
    in a file that has changed since that commit.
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
    comparison = _Comparison(versions, entries, uncommitted, differences, commits)
    comparison.suspects = suspects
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


def _changed_since(versions: Versions, commit: str, uncommitted: list[Step]) -> set[str]:
    """Return the paths whose changes since a commit could outdate an entry.

    A rule file counts only if it was deleted.
    """
    steps = [*uncommitted, *versions.differences([commit])[0]]
    steps += [step for later in versions.log(after=commit) for step in later.steps]
    return {step.path for step in steps if is_code(step.path) or step.new is None}


def untouched(versions: Versions, entries: Sequence[Entry], commit: str) -> list[Entry]:
    """Return the entries that nothing since a commit has outdated, or none if git lacks it."""
    with suppress(GitError):
        (steps,) = versions.differences([commit])
        comparison = _Comparison(versions, entries, [], [steps], [commit])
        comparison.undo(steps)
        return [
            entry for number, entry in enumerate(entries) if not any(comparison.evidence(number))
        ]
    return []


def is_code(path: str) -> bool:
    """Whether a file counts as code. Memory and rule files only repeat what entries name."""
    return not listing.quotes_rules(path)


class _Comparison:
    suspects: set[str] | None = None  # the only files whose changes are of interest

    def __init__(
        self,
        versions: Versions,
        entries: Sequence[Entry],
        uncommitted: list[Step],
        differences: Sequence[list[Step]],
        commits: Sequence[str],
    ) -> None:
        self._versions, self._uncommitted, self._oldest = versions, uncommitted, commits[-1]
        files = versions.files() | {step.path: step.new for step in uncommitted}
        self._now = {path: blob for path, blob in files.items() if blob}
        self._then: dict[str, str | None] = self._now | {
            step.path: step.old for step in uncommitted
        }
        steps = [step for steps in (uncommitted, *differences) for step in steps]
        self._paths = LostPaths(versions.repo, self._now, self._then, (step.path for step in steps))
        self.cited = [cited(entry, self._paths.is_known) for entry in entries]
        self._code = Code(versions, (each.name for own in self.cited for each in own.names))
        self._unread = set(filter(is_code, self._now))
        self._read({step.path for step in steps})
        self._note_changes(steps, commits)

    def undo(self, steps: list[Step]) -> None:
        self._then |= {step.path: step.old for step in steps}

    def evidence(self, number: int) -> Iterator[Evidence]:
        names, paths, _ = self.cited[number]
        lost = {path for path in paths if self._paths.files_of(path)}
        yield from filter(
            None, (self._paths.evidence(path, paths) for path in paths if path in lost)
        )
        told: list[str] = []
        for citation in names:
            # `a.b` says no more than that `b` has gone.
            if any(name in citation.name.split(".") for name in told):
                continue
            loss = self._loss(citation._replace(paths=tuple(set(citation.paths) - lost)))
            if not loss:
                continue
            told.append(citation.name)
            commit, successor = self._causes.find(loss)
            if any(each.name == successor for each in names):  # the entry tells of the change
                continue
            words = loss.words
            if successor:
                words += f"; `{successor}` may have replaced it"
            yield Evidence(loss.name, derived_id(loss.kind, loss.name, loss.state), words, commit)

    def _read(self, paths: set[str]) -> None:
        self._places = cache(self._find_places)
        for path in sorted(paths & self._unread):
            self._code.note_file(File(path, self._now[path]))
        self._unread -= paths

    def _note_changes(self, steps: Sequence[Step], commits: Sequence[str]) -> None:
        paths = defaultdict(list)
        for step in steps:
            if is_code(step.path):
                paths[step.old, step.new].append(step.path)
        for blobs, lines in self._versions.patches(
            commits, _CONTEXT, skipping=self._versions.lacking(steps)
        ):
            for path in paths[blobs]:
                self._code.note_change(path, lines)
        for step in self._uncommitted:
            for blob in filter(None, (step.old, step.new)):
                self._code.note_change(step.path, self._versions.read(blob) or b"")

    def _find_places(self, name: str, kind: Kind) -> tuple[set[str], set[str], bool]:
        having = self._code.having(name)
        return having, self._code.changed_near(name), is_common(having, kind)

    def _loss(self, citation: Citation) -> Loss | None:
        """Return what a name has lost. Unchanged files are read only to confirm a loss."""
        having, near, common = self._places(citation.name, citation.kind)
        if self.suspects is not None and self.suspects.isdisjoint(near):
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
        commits = [Commit(UNCOMMITTED, self._uncommitted), *self._versions.log(after=self._oldest)]
        return Causes(
            self._code,
            [Commit(id_, [s for s in steps if is_code(s.path)]) for id_, steps in commits],
            self._now,
        )
