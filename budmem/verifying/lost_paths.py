"""The paths that an entry cites, that were there in its time, and that have moved or gone."""

import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path

from budmem.findings import Evidence
from budmem.recall.links import covers, spellings
from budmem.store.git.history import History, by_name, ending_so
from budmem.text.globs import ends_with, is_glob


class LostPaths:
    """Finds lost paths.

    A cited path may be a file, a folder, the end of either, or a glob. The caller updates `then` as
    it walks back through the commits.
    """

    def __init__(
        self,
        repo: Path,
        now: Mapping[str, str],
        then: Mapping[str, str | None],
        changed: Iterable[str],
    ) -> None:
        self._history, self._now, self._then = History(repo), now, then
        self._absent = sorted(set(changed) - now.keys())
        self._present, self._gone = by_name(now), by_name(self._absent)

    def is_known(self, path: str) -> bool:
        return bool(ending_so(self._present, path) or ending_so(self._gone, path))

    def files_of(self, path: str) -> list[str]:
        """The files that a path stood for, if it stands for none now."""
        if any(ending_so(self._present, each) for each in spellings(path)):
            return []
        wholes = [whole for each in spellings(path) for whole in ending_so(self._gone, each)]
        if not wholes and is_glob(path):
            wholes = [path]
        files = [
            file
            for whole in wholes
            for file in self._absent
            if self._then.get(file) and covers(whole, file)
        ]
        if files and is_glob(path) and any(covers(path, file) for file in self._now):
            return []
        return files

    def evidence(self, path: str, cited: Mapping[str, bool]) -> Evidence | None:
        """Report a lost path. `cited` maps the entry's paths to whether the entry needs them."""
        whole = self._history.removed_with_ending(path) or path
        successor = self._history.successor(whole) or self._namesake(whole)
        if successor and any(ends_with(successor, other) for other in cited):
            return None  # the entry tells of the move
        # What git no longer has as a file may be built now, or be a link or a submodule.
        if not successor and (not cited[path] or self._is_outside_git(whole)):
            return None
        files = set(self.files_of(path))
        commit = next(
            (commit for file, commit in self._history.removed.items() if file in files), None
        )
        return Evidence.of_path(path, successor, commit)

    def _is_outside_git(self, path: str) -> bool:
        return self._history.is_present(path) or path in self._history.ignored([path])

    def _namesake(self, path: str) -> str | None:
        """What git does not see as a rename: `a.js` has become `a.ts`, or the folder `a`."""
        stem = posixpath.splitext(path)[0]
        new = (
            each
            for each in self._now
            if each.startswith((f"{stem}.", f"{stem}/")) and not self._then.get(each)
        )
        return next((stem if each.startswith(f"{stem}/") else each for each in new), None)
