"""What git knows of a repository's paths: which are there, which are gone, and where those went."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath
from posixpath import basename, splitext

from budmem.errors import GitError
from budmem.store.git import diffs, git, runner
from budmem.text.globs import ends_with

_UNCOMMITTED = ""  # in place of a commit
_SAMPLED_FILES = 50


class PathIndex:
    """Some files and the folders above them, to be looked up by how their paths end."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_name: dict[str, dict[str, None]] = {}
        for path in files:
            while path and path not in self._by_name.setdefault(basename(path), {}):
                self._by_name[basename(path)][path] = None
                path = path.rpartition("/")[0]

    def ending_in(self, ending: str) -> list[str]:
        return [path for path in self._by_name.get(basename(ending), ()) if ends_with(path, ending)]


class History:
    """Paths are from the git root. Git is asked only when an answer needs it, and once."""

    def __init__(self, repo: Path) -> None:
        self._repo = repo
        self._moves = cache(self._moves_in)

    @cached_property
    def files(self) -> frozenset[str]:
        """The files on disk that git does not ignore, and those a sparse checkout leaves out."""
        return frozenset(git.files(self._repo, untracked=True)).difference(self._unstaged)

    @cached_property
    def removed(self) -> dict[str, str]:
        """The commit that removed each file that is gone, the latest removal first."""
        found = dict.fromkeys(self._unstaged, _UNCOMMITTED)
        staged = diffs.Commit(_UNCOMMITTED, self._change(_UNCOMMITTED, "--diff-filter=D"))
        for commit in (staged, *diffs.log(self._repo, "--diff-filter=D", "HEAD", "--")):
            for file in commit.change:
                found.setdefault(file.path, commit.id)
        return {path: commit for path, commit in found.items() if path not in self.files}

    @cached_property
    def present(self) -> PathIndex:
        return PathIndex(self.files)

    @cached_property
    def absent(self) -> PathIndex:
        return PathIndex(self.removed)

    def is_present(self, path: str) -> bool:
        """Whether a file or folder exists. Any path in a submodule counts as existing."""
        if os.path.lexists(self._repo / path) or path in self.present.ending_in(path):
            return True
        parents = PurePosixPath(path).parents[:-1]
        return any(str(each) in self.files and (self._repo / each).is_dir() for each in parents)

    def successor(self, path: str) -> str | None:
        """Return where a file or folder is now, through any number of renames."""
        if path in self.removed:
            return self._file_successor(path)
        # A folder has moved to where most of its files went under their old names.
        inside = [file for file in self.removed if file.startswith(f"{path}/")][:_SAMPLED_FILES]
        moves = ((self._file_successor(file) or "", file.removeprefix(path)) for file in inside)
        targets = Counter(new.removesuffix(rest) for new, rest in moves if new.endswith(rest))
        return next((each for each, count in targets.items() if 2 * count > targets.total()), None)

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Return the given paths that git ignores, as files or as folders."""
        asked = [path + end for path in paths for end in ("", "/")]
        with suppress(GitError):  # git does not judge a path beyond a symbolic link
            return {
                each.rstrip("/") for each in git.ignored(self._repo, asked, even_if_tracked=True)
            }
        return set().union(*(self.ignored([path]) for path in paths)) if len(paths) > 1 else set()

    @cached_property
    def _unstaged(self) -> list[str]:
        return runner.fields(self._repo, "ls-files", "-z", "--deleted")

    def _file_successor(self, path: str) -> str | None:
        seen = set()
        while path in self.removed and path not in seen:
            seen.add(path)
            path = self._moves(self.removed[path]).get(path, path)
        return path if path in self.present.ending_in(path) else None

    def _moves_in(self, commit: str) -> dict[str, str]:
        """Return where each file that a commit removed went.

        Beside git's renames, `a.js` may have been rewritten as `a.ts`, or split into a folder `a`.
        """
        change = self._change(commit, "--find-renames", "--diff-filter=ADR")
        new = [file.path for file in change if file.new_blob]
        by_stem = {
            str(folder): str(folder) for path in new for folder in PurePosixPath(path).parents
        }
        by_stem |= {splitext(path)[0]: path for path in new}
        return {
            file.old_path: file.path
            if file.new_blob
            else by_stem.get(splitext(file.path)[0], file.path)
            for file in change
        }

    def _change(self, commit: str, *options: str) -> list[diffs.FileChange]:
        command = ("diff-tree", commit) if commit else ("diff-index", "--cached", "HEAD")
        with suppress(GitError):  # there is no commit yet, or the clone lacks a file to compare
            return diffs.changed_files(self._repo, *command, *options)
        return []
