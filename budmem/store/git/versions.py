"""A repository's files at any commit, for comparing entries with the code of their time."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path

from budmem.errors import GitError
from budmem.store import code_files
from budmem.store.git import checkpoints, diffs, git, runner
from budmem.store.git.diffs import ON_DISK, Commit, FileChange

# In a clone that lacks more blobs than this, a name that seems gone may well be in a missing file.
_MOST_MISSING = 100


class Versions:
    """Each method runs git once. One process reads all the blobs, until `close`."""

    def __init__(self, repo: Path, head: str) -> None:
        self.repo, self.head = repo, head
        self._blobs = git.Blobs(repo, code_files.MAX_BYTES)
        self.close = self._blobs.close
        self.missing = self._blobs.missing

    def files(self) -> dict[str, str]:
        """Return the blob of each file at HEAD, by its path."""
        listed = git.in_commit(self.repo, self.head)
        return {file.path: file.blob for file in listed if file.mode != git.SUBMODULE}

    def times(self) -> dict[str, int]:
        """Return when each commit of HEAD's history was made, the latest first."""
        rows = runner.output(self.repo, "rev-list", "--timestamp", self.head, "--").splitlines()
        return {commit.decode(): int(time) for time, commit in map(bytes.split, rows)}

    def uncommitted(self) -> list[FileChange]:
        """Return the changes from HEAD to the disk.

        `git diff` would write the index. `diff-index` does not, but also lists files that were only
        touched, so its list is checked against `git status`.
        """
        status = checkpoints.status(self.repo, timeout=None)
        changed = set(status.paths)
        tracked = diffs.changed_files(self.repo, "diff-index", self.head)
        new = [FileChange(path, path, new_blob=ON_DISK + path) for path in sorted(status.untracked)]
        return [file for file in tracked if file.path in changed] + new

    def log(self, *, after: str | None = None, paths: Sequence[str] = ()) -> list[Commit]:
        """Return the commits, latest first. A merge changes nothing, as it only repeats others."""
        since = [f"^{after}"] if after else []
        return diffs.log(self.repo, "--no-follow", self.head, *since, "--", *paths)

    def differences(self, commits: Sequence[str]) -> list[list[FileChange]]:
        """Return the change from each commit to the previous in the list, or else to HEAD."""
        return [commit.change for commit in diffs.between_pairs(self.repo, self._pairs(commits))]

    def patches(
        self, commits: Sequence[str], files: Sequence[FileChange], context: int
    ) -> Iterator[tuple[str, bytes]]:
        """Yield the path and the patch of each of `files`, which `differences` found for `commits`.

        Git gives up at the first missing blob, so the files that the clone lacks are left out.
        """
        self.missing |= git.missing_blobs(self.repo, diffs.blobs_of(files))
        self._refuse_if_partial()
        lacking = {file.path for file in files if self.missing & {file.old_blob, file.new_blob}}
        options = ["-r", "--no-commit-id", "--full-index", f"--unified={context}", "--"]
        options += [f":(exclude,literal){path}" for path in lacking]
        paths: dict[str, list[str]] = {}
        for file in files:
            paths.setdefault(f"{file.old_blob or ''}..{file.new_blob or ''}", []).append(file.path)
        # A pipe for git's input could fill up while git waits for its output to be read.
        with tempfile.TemporaryFile() as asked:
            asked.write(self._pairs(commits))
            asked.seek(0)
            command = (
                *git.frugal(code_files.MAX_BYTES),
                runner.AS_PATTERNS,
                "diff-tree",
                "--stdin",
            )
            with runner.start(self.repo, *command, *options, stdin=asked) as process:
                blobs = ""
                for is_header, lines in groupby(process.stdout or (), _is_index_line):
                    text = b"".join(lines)
                    if is_header:  # "index OLD..NEW", with zeros for a side that has no file
                        sides = text.decode().split()[1].split("..")
                        blobs = "..".join(side if side.strip("0") else "" for side in sides)
                    else:
                        yield from ((path, text) for path in paths.get(blobs, ()))
        if process.returncode:
            raise GitError(git.PARTIAL)

    def read(self, blob: str | None) -> str | None:
        """Return a blob's text with LF line ends, or None if it is binary, too large or missing."""
        if not blob:
            return ""
        if blob.startswith(ON_DISK):
            file = self.repo / blob[1:]
            return code_files.read(file) if file.resolve() == file else None
        data = self._blobs.read(blob)
        self._refuse_if_partial()
        return code_files.text_of(data)

    def _refuse_if_partial(self) -> None:
        if len(self.missing) > _MOST_MISSING:
            raise GitError(git.PARTIAL)

    def _pairs(self, commits: Sequence[str]) -> bytes:
        return git.as_lines(f"{new} {old}" for new, old in pairwise([self.head, *commits]))


def _is_index_line(line: bytes) -> bool:
    return line.startswith(b"index ")
