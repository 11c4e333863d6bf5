"""Read a repository's history: its files at any commit, and where removed paths were moved to."""

import os
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import groupby, pairwise
from pathlib import Path, PurePosixPath
from posixpath import basename, splitext

from budmem.errors import GitError
from budmem.store import disk
from budmem.store.git import checkpoints, diffs, git, runner
from budmem.store.git.diffs import ON_DISK, Commit, FileChange
from budmem.text.globs import ends_with

_UNCOMMITTED = ""  # used in place of a commit id for changes that are not committed yet
_SAMPLED_FILES = 50


# A partial clone may lack some files' contents (blobs). If more than this many are missing, reading
# the history raises an error. Carrying on could report an identifier as deleted from the code, when
# it is really in one of the missing files.
_MOST_MISSING = 100


class PathIndex:
    """An index of file paths and their parent folders, for looking them up by path suffix."""

    def __init__(self, files: Iterable[str]) -> None:
        self._by_name: dict[str, dict[str, None]] = {}
        for path in files:
            while path and path not in self._by_name.setdefault(basename(path), {}):
                self._by_name[basename(path)][path] = None
                path = path.rpartition("/")[0]

    def ending_in(self, ending: str) -> list[str]:
        return [path for path in self._by_name.get(basename(ending), ()) if ends_with(path, ending)]


class History:
    """Says which paths of a repository exist, which were removed, and where they were moved to.

    Paths are relative to the git root. Git is run lazily, and its answers are cached.
    """

    def __init__(self, repo: Path) -> None:
        self._repo = repo
        self._moves = cache(self._moves_in)

    @cached_property
    def files(self) -> frozenset[str]:
        """The files on disk that git does not ignore, plus those omitted by a sparse checkout."""
        return frozenset(git.files(self._repo, untracked=True)).difference(self._unstaged)

    @cached_property
    def removed(self) -> dict[str, str]:
        """A map from each deleted file to the commit that deleted it, the latest deletion first.

        The commit is "" if the deletion is not committed yet.
        """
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
        """Follow renames to a removed file's or folder's current path, or return None."""
        if path in self.removed:
            return self._file_successor(path)
        # Git does not track folder renames, so infer one from the folder's files. If `old/a/x.py`
        # moved to `new/a/x.py`, that is one vote for `new`. A folder needs more than half of the
        # votes.
        inside = [file for file in self.removed if file.startswith(f"{path}/")][:_SAMPLED_FILES]
        moves = ((self._file_successor(file) or "", file.removeprefix(path)) for file in inside)
        targets = Counter(new.removesuffix(rest) for new, rest in moves if new.endswith(rest))
        return next((each for each, count in targets.items() if 2 * count > targets.total()), None)

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Return the given paths that git ignores, as files or as folders."""
        asked = [path + end for path in paths for end in ("", "/")]
        # `git check-ignore` fails if any path goes through a symlink. In that case each path is
        # retried alone below, and a path that still fails counts as not ignored.
        with suppress(GitError):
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
        """Return a map from old path to new path, for the files that a commit removed or renamed.

        Besides the renames that git detects, a deleted `a.js` maps to a new `a.ts` or a new folder
        `a`. A file with no replacement maps to itself.
        """
        change = self._change(commit, "--find-renames", "--diff-filter=ADR")
        new = [file.path for file in change if file.new_blob]
        by_stem = {str(each): str(each) for path in new for each in PurePosixPath(path).parents}
        by_stem |= {splitext(path)[0]: path for path in new}
        gone = (file.path for file in change if not file.new_blob)
        namesakes = {path: by_stem.get(splitext(path)[0], path) for path in gone}
        return {file.old_path: file.path for file in change} | namesakes

    def _change(self, commit: str, *options: str) -> list[diffs.FileChange]:
        command = ("diff-tree", commit) if commit else ("diff-index", "--cached", "HEAD")
        # Return no changes if there is no commit yet, or if a partial clone lacks a blob to
        # compare.
        with suppress(GitError):
            return diffs.changed_files(self._repo, *command, *options)
        return []


class Versions:
    """Reads the past versions of a repository's files, from the history of the commit `head`.

    Each method runs git once. Blobs are read through one process, which runs until `close`.
    """

    def __init__(self, repo: Path, head: str) -> None:
        self.repo, self.head = repo, head
        self._blobs = git.Blobs(repo, disk.MAX_CODE_BYTES)
        self.close = self._blobs.close
        self.missing = self._blobs.missing

    def files(self) -> dict[str, str]:
        """Return the blob of each file at HEAD, by its path."""
        listed = git.in_commit(self.repo, self.head)
        return {file.path: file.blob for file in listed if file.mode != git.SUBMODULE}

    def times(self) -> dict[str, int]:
        """Return the Unix time of each commit in HEAD's history, by commit id, the latest first."""
        rows = runner.output(self.repo, "rev-list", "--timestamp", self.head, "--").splitlines()
        return {commit.decode(): int(time) for time, commit in map(bytes.split, rows)}

    def uncommitted(self) -> list[FileChange]:
        """Return the changes from HEAD to the working tree, untracked files included.

        `git diff` is avoided because it writes git's index. `diff-index` does not, but it also
        lists files whose timestamp alone changed, so its list is filtered by `git status`.
        """
        status = checkpoints.status(self.repo, timeout=None)
        changed = set(status.paths)
        tracked = diffs.changed_files(self.repo, "diff-index", self.head)
        new = [FileChange(path, path, new_blob=ON_DISK + path) for path in sorted(status.untracked)]
        return [file for file in tracked if file.path in changed] + new

    def log(self, *, after: str | None = None, paths: Sequence[str] = ()) -> list[Commit]:
        """Return the commits after `after` that touch `paths`, latest first. Both are optional.

        A merge commit lists no files, since it only repeats the changes of other commits.
        """
        since = [f"^{after}"] if after else []
        return diffs.log(self.repo, "--no-follow", self.head, *since, "--", *paths)

    def differences(self, commits: Sequence[str]) -> list[list[FileChange]]:
        """Return one list of changed files for each commit in `commits`.

        For `[a, b]`, the first list has the changes from `a` to HEAD, and the second has the
        changes from `b` to `a`.
        """
        return [commit.change for commit in diffs.between_pairs(self.repo, self._pairs(commits))]

    def patches(
        self, commits: Sequence[str], files: Sequence[FileChange], context: int
    ) -> Iterator[tuple[str, bytes]]:
        """Yield (path, patch) for each of `files`, which come from `differences(commits)`.

        Files whose blobs a partial clone lacks are left out, because git would abort at the first
        one.
        """
        self.missing |= git.missing_blobs(self.repo, diffs.blobs_of(files))
        self._refuse_if_partial()
        lacking = {file.path for file in files if self.missing & {file.old_blob, file.new_blob}}
        options = ["-r", "--no-commit-id", "--full-index", f"--unified={context}", "--"]
        options += [f":(exclude,literal){path}" for path in lacking]
        paths: dict[str, list[str]] = {}
        for file in files:
            paths.setdefault(f"{file.old_blob or ''}..{file.new_blob or ''}", []).append(file.path)
        # Pass git its input in a file. With a pipe, both sides could deadlock: we would block
        # writing while git waits for its output to be read.
        with tempfile.TemporaryFile() as asked:
            asked.write(self._pairs(commits))
            asked.seek(0)
            command = (
                *git.frugal(disk.MAX_CODE_BYTES),
                runner.AS_PATTERNS,
                "diff-tree",
                "--stdin",
            )
            with runner.start(self.repo, *command, *options, stdin=asked) as process:
                blobs = ""
                for is_header, lines in groupby(process.stdout or (), _is_index_line):
                    text = b"".join(lines)
                    if is_header:  # "index OLD..NEW"; an absent file's id is all zeros
                        sides = text.decode().split()[1].split("..")
                        blobs = "..".join(side if side.strip("0") else "" for side in sides)
                    else:
                        yield from ((path, text) for path in paths.get(blobs, ()))
        if process.returncode:
            raise GitError(git.PARTIAL)

    def read(self, blob: str | None) -> str | None:
        """Return a blob's text with LF line ends, or None if it is binary, too large or missing.

        Return "" if `blob` is None, which means that the file does not exist in that version.
        """
        if not blob:
            return ""
        if blob.startswith(ON_DISK):
            file = self.repo / blob[1:]
            return disk.read_code(file) if file.resolve() == file else None
        data = self._blobs.read(blob)
        self._refuse_if_partial()
        return disk.code_text(data)

    def _refuse_if_partial(self) -> None:
        if len(self.missing) > _MOST_MISSING:
            raise GitError(git.PARTIAL)

    def _pairs(self, commits: Sequence[str]) -> bytes:
        return git.as_lines(f"{new} {old}" for new, old in pairwise([self.head, *commits]))


def _is_index_line(line: bytes) -> bool:
    return line.startswith(b"index ")
