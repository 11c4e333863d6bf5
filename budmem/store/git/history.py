"""What git knows of a repository's files: which are there, which are gone, and where those went."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path, PurePosixPath
from posixpath import basename

from budmem.store.git import git
from budmem.store.programs import run_git
from budmem.text.globs import ends_with

_STAGED = ""  # in place of a commit
_COMMIT_MARK = "/"  # no path starts with this
_SAMPLED_FILES = 50


class History:
    """Paths are from the git root. Git is asked only when an answer needs it, and once."""

    def __init__(self, repo: Path) -> None:
        self._repo = repo
        self._renames: dict[str, dict[str, str]] = {}

    @cached_property
    def files(self) -> frozenset[str]:
        """The files on disk that git does not ignore, and those a sparse checkout leaves out."""
        listed = git.paths(
            self._repo, "ls-files", "-z", "--cached", "--others", "--exclude-standard"
        )
        return frozenset(listed) - self._unstaged

    @cached_property
    def removed(self) -> dict[str, str]:
        """The commit that removed each file that is gone, the latest removal first."""
        found = dict.fromkeys(sorted(self._unstaged), _STAGED)
        names = ("--no-renames", "--diff-filter=D", "--name-only", "-z")
        staged = self._fields("diff-index", "--cached", *names, "HEAD", "--")
        committed = self._fields(
            "log", "--no-show-signature", f"--format={_COMMIT_MARK}%H", *names, "HEAD", "--"
        )
        commit = _STAGED
        for field in (field.removeprefix("\n") for field in (*staged, *committed)):
            if field.startswith(_COMMIT_MARK):
                commit = field[1:]
            elif field:
                found.setdefault(field, commit)
        return {path: commit for path, commit in found.items() if path not in self.files}

    def is_present(self, path: str) -> bool:
        """Whether a file or folder exists. Any path in a submodule counts as existing."""
        if os.path.lexists(self._repo / path) or path in self._present.get(basename(path), ()):
            return True
        parents = PurePosixPath(path).parents[:-1]
        return any(
            str(parent) in self.files and (self._repo / parent).is_dir() for parent in parents
        )

    def has_ending(self, ending: str) -> bool:
        """Whether the path of an existing file or folder ends with `ending`."""
        return bool(ending_so(self._present, ending))

    def removed_with_ending(self, ending: str) -> str | None:
        """Return the removed path that equals `ending`, or else the latest that ends with it."""
        paths = ending_so(self._absent, ending)
        return ending if ending in paths else next(iter(paths), None)

    def successor(self, path: str) -> str | None:
        """Where a file or folder is now, through any number of renames."""
        return self._file_successor(path) if path in self.removed else self._folder_successor(path)

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Return the given paths that git ignores, as files or as folders."""
        listed = b"".join(os.fsencode(f"./{path}{end}\0") for path in paths for end in ("", "/"))
        arguments = ("--no-literal-pathspecs", "check-ignore", "--no-index", "--stdin", "-z")
        found = run_git(self._repo, *arguments, stdin=listed).stdout if paths else b""
        return {os.fsdecode(path).removeprefix("./").rstrip("/") for path in found.split(b"\0")}

    @cached_property
    def _unstaged(self) -> frozenset[str]:
        return frozenset(git.paths(self._repo, "ls-files", "-z", "--deleted"))

    @cached_property
    def _present(self) -> dict[str, dict[str, None]]:
        return by_name(self.files)

    @cached_property
    def _absent(self) -> dict[str, dict[str, None]]:
        return by_name(self.removed)

    def _file_successor(self, path: str) -> str | None:
        seen = set()
        while path in self.removed and path not in seen:
            seen.add(path)
            path = self._renamed_in(self.removed[path]).get(path, path)
        return path if path in self.files else None

    def _folder_successor(self, folder: str) -> str | None:
        """Return the folder to which most files of `folder` moved under their old names."""
        inside = [path for path in self.removed if path.startswith(f"{folder}/")][:_SAMPLED_FILES]
        moves = ((self._file_successor(path) or "", path.removeprefix(folder)) for path in inside)
        targets = Counter(new.removesuffix(rest) for new, rest in moves if new.endswith(rest))
        return next(
            (target for target, count in targets.items() if 2 * count > targets.total()), None
        )

    def _renamed_in(self, commit: str) -> dict[str, str]:
        if commit not in self._renames:
            command = (
                ("diff-tree", "-r", "--no-commit-id", commit)
                if commit
                else ("diff-index", "--cached", "HEAD")
            )
            fields = self._fields(*command, "-M", "--diff-filter=R", "--name-status", "-z", "--")
            self._renames[commit] = dict(zip(fields[1::3], fields[2::3], strict=False))
        return self._renames[commit]

    def _fields(self, *arguments: str) -> list[str]:
        """Return git's NUL-separated output, which is empty if git fails, as with no commits."""
        return [
            os.fsdecode(field)
            for field in run_git(self._repo, *arguments, env=git.OFFLINE).stdout.split(b"\0")
        ]


def by_name(files: Collection[str]) -> dict[str, dict[str, None]]:
    """Files and the folders above them, in order, by their last part."""
    named = defaultdict[str, dict[str, None]](dict)
    for path in files:
        while path and path not in named[basename(path)]:
            named[basename(path)][path] = None
            path = path.rpartition("/")[0]
    return dict(named)


def ending_so(named: dict[str, dict[str, None]], ending: str) -> list[str]:
    return [path for path in named.get(basename(ending), ()) if ends_with(path, ending)]
