"""A repository's files at any commit, and what each commit changed. No entry text goes to git."""

import os
import stat
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import IO, NamedTuple

from budmem.errors import GitError
from budmem.store import programs
from budmem.store.git import checkpoints, git
from budmem.store.programs import run_git

MAX_SOURCE_BYTES = 2 * 1024 * 1024  # a larger file is data, or generated
UNCOMMITTED = ""  # in place of a commit

_ON_DISK = "/"  # with a path, in place of a blob's id
_REGULAR = "100"  # how the mode of a file starts, and not that of a link or a submodule
_RAW = ("--raw", "-r", "-z", "--no-renames", "--no-abbrev")
_LOG = ("log", "--no-show-signature", "--no-notes", "--format=%H")
# Git's own caches would grow to hundreds of megabytes.
_LOW_MEMORY = ("-c", "core.packedGitLimit=64m", "-c", f"core.bigFileThreshold={MAX_SOURCE_BYTES}")
_PARTIAL = "This clone lacks old versions of its files, as a partial clone does. Use a full clone."
# A clone that lacks more blobs than this is partial. There, a name that seems gone may well be in a
# missing file.
_MOST_MISSING = 100
_BINARY_PROBE_BYTES = 8000  # git looks this far for a NUL

Files = dict[str, str]  # each regular file's blob, by its path from the git root


class Step(NamedTuple):
    """What became of one file. A blob is None where there is no regular file."""

    path: str
    old: str | None
    new: str | None


class Commit(NamedTuple):
    id: str
    steps: list[Step]


class Versions:
    """Each method runs git once. One process reads all the blobs, until `close`."""

    def __init__(self, repo: Path, head: str) -> None:
        self.repo, self.head = repo, head
        self.missing: set[str] = set()  # the blobs that were asked for, and that the clone lacks

    def close(self) -> None:
        if reader := vars(self).pop("_reader", None):
            with suppress(OSError):
                reader.communicate()

    def files(self) -> Files:
        rows = git.listed(self.repo, "ls-tree", "-r", "-z", self.head)
        return {path: blob for path, (mode, _, blob) in rows if mode.startswith(_REGULAR)}

    def times(self) -> dict[str, int]:
        """When each commit of HEAD's history was made, the latest first."""
        rows = self._output("rev-list", "--timestamp", self.head, "--").split(b"\n")
        return {commit.decode(): int(time) for time, commit in map(bytes.split, filter(None, rows))}

    def uncommitted(self) -> list[Step]:
        """Return the changes from HEAD to the disk.

        `git diff` would write the index. `diff-index` does not, but also lists files that were only
        touched, so its list is checked against `git status`.
        """
        status = checkpoints.status(self.repo, timeout=None)
        changed = set(status.paths)
        fields = git.paths(self.repo, "diff-index", *_RAW, self.head, "--")
        tracked = [
            _step(header, path)
            for header, path in zip(fields[::2], fields[1::2], strict=True)
            if path in changed
        ]
        return tracked + [Step(path, None, _ON_DISK + path) for path in sorted(status.untracked)]

    def log(self, *, after: str | None = None, paths: Sequence[str] = ()) -> list[Commit]:
        """Return the commits, latest first. A merge has no steps, as it only repeats others."""
        since = [f"^{after}"] if after else []
        return list(_commits(self._output(*_LOG, *_RAW, "--root", self.head, *since, "--", *paths)))

    def differences(self, commits: Sequence[str]) -> list[list[Step]]:
        """Return the steps from each commit to the previous in the list, or else to HEAD."""
        found = dict(
            _commits(self._output("diff-tree", "--stdin", *_RAW, stdin=self._pairs(commits)))
        )
        return [
            found.get(new, []) if new != old else [] for new, old in pairwise([self.head, *commits])
        ]

    def lacking(self, steps: Sequence[Step]) -> set[str]:
        """Return the paths of the steps whose old or new blob the clone lacks."""
        blobs = {
            blob
            for step in steps
            for blob in (step.old, step.new)
            if blob and not blob.startswith(_ON_DISK)
        }
        if not blobs:
            return set()
        done = run_git(
            self.repo, "cat-file", "--batch-check", stdin="\n".join(blobs).encode(), env=git.OFFLINE
        )
        if done.returncode:  # git would have had to fetch one
            raise GitError(_PARTIAL)
        for row in done.stdout.decode().splitlines():
            if row.endswith(" missing"):
                self._note_missing(row.split()[0])
        return {step.path for step in steps if step.old in self.missing or step.new in self.missing}

    def _note_missing(self, blob: str) -> None:
        self.missing.add(blob)
        if len(self.missing) > _MOST_MISSING:
            raise GitError(_PARTIAL)

    def patches(
        self, commits: Sequence[str], context: int, *, skipping: Collection[str]
    ) -> Iterator[tuple[tuple[str | None, str | None], bytes]]:
        """Yield the old and new blob and the patch for each step that `differences` finds.

        Git gives up at the first missing blob, so `skipping` must have the paths of missing blobs.
        """
        options = ["-r", "--no-renames", "--no-commit-id", "--full-index", f"--unified={context}"]
        options += ["--", *(f":(exclude,literal){path}" for path in skipping)]
        blobs: tuple[str | None, str | None] = None, None
        # A pipe for git's input could fill up while git waits for its output to be read.
        with tempfile.TemporaryFile() as asked:
            asked.write(self._pairs(commits))
            asked.seek(0)
            with self._start(
                "--no-literal-pathspecs", "diff-tree", "--stdin", *options, stdin=asked
            ) as process:
                assert process.stdout
                for is_header, lines in groupby(
                    process.stdout, lambda line: line.startswith(b"index ")
                ):
                    if is_header:
                        old, new = [*lines][-1].decode().split()[1].split("..")
                        blobs = (old if old.strip("0") else None, new if new.strip("0") else None)
                    else:
                        yield blobs, b"".join(lines)
        if process.returncode:
            raise GitError(_PARTIAL)

    def _pairs(self, commits: Sequence[str]) -> bytes:
        return "".join(
            f"{new} {old}\n" for new, old in pairwise([self.head, *commits]) if new != old
        ).encode()

    def read(self, blob: str) -> bytes | None:
        """Return a blob's content, or None if it is binary, too large or missing."""
        data = self._from_disk(blob[1:]) if blob.startswith(_ON_DISK) else self._from_git(blob)
        return None if data is None or b"\0" in data[:_BINARY_PROBE_BYTES] else data

    def _from_disk(self, path: str) -> bytes | None:
        with suppress(OSError):
            found = os.lstat(file := self.repo / path)
            if stat.S_ISREG(found.st_mode) and found.st_size <= MAX_SOURCE_BYTES:
                return file.read_bytes() if file.resolve().is_relative_to(self.repo) else None
        return None

    def _from_git(self, blob: str) -> bytes | None:
        asking, answers = self._reader.stdin, self._reader.stdout
        assert asking and answers
        with suppress(OSError):
            asking.write(f"{blob}\n".encode())
            asking.flush()
        header = answers.readline().split()
        if header[1:] == [b"missing"]:
            self._note_missing(blob)
            return None
        if not (size := b"".join(header[2:])):
            raise GitError(_PARTIAL)
        if int(size) <= MAX_SOURCE_BYTES:
            return answers.read(int(size) + 1)[:-1]
        for left in range(int(size) + 1, 0, -MAX_SOURCE_BYTES):
            answers.read(min(left, MAX_SOURCE_BYTES))
        return None

    @cached_property
    def _reader(self) -> "subprocess.Popen[bytes]":
        return self._start("cat-file", "--batch")

    def _start(
        self, *arguments: str, stdin: IO[bytes] | int = subprocess.PIPE
    ) -> "subprocess.Popen[bytes]":
        return programs.start(self.repo, *_LOW_MEMORY, *arguments, stdin=stdin)

    def _output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git.output(self.repo, *arguments, stdin=stdin, env=git.OFFLINE)


def _step(header: str, path: str) -> Step:
    """Read a file's header in git's raw format. A blob of zeros is not yet stored in git."""
    old_mode, new_mode, old, new, _ = header.lstrip("\n:").split()
    new = new if new.strip("0") else _ON_DISK + path
    return Step(
        path,
        old if old_mode.startswith(_REGULAR) else None,
        new if new_mode.startswith(_REGULAR) else None,
    )


def _commits(raw: bytes) -> Iterator[Commit]:
    """Read git's raw format: a commit's id, then a header and a path for each file."""
    fields, commit = iter(os.fsdecode(raw).split("\0")), None
    for field in fields:
        if field.lstrip().startswith(":") and commit:
            commit.steps.append(_step(field, next(fields)))
        else:
            if commit:
                yield commit
            commit = Commit(field.strip(), [])
