"""The files of a repository at any commit, and what each commit changed. No text of an entry goes to git."""

import os
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from budmem.errors import GitError
from budmem.store import Store, programs
from budmem.store.git import changed_files, git

MAX_SOURCE_BYTES = 2 * 1024 * 1024  # a larger file is data, or generated
UNCOMMITTED = ""  # in place of a commit

_ON_DISK = "/"  # with a path, in place of a blob's id
_RAW = ("--raw", "-r", "-z", "--no-renames", "--no-abbrev")
_LOG = ("log", "--no-show-signature", "--no-notes", "--format=%H")
_SNIFFED = 8000  # bytes in which git, too, looks for a NUL

Files = dict[str, str]  # each regular file's blob, by its path from the git root


class Step(NamedTuple):
    """What became of one file. A blob is None where there is no regular file."""

    path: str
    old: str | None
    new: str | None


class Commit(NamedTuple):
    id: str
    steps: list[Step]


class Head(NamedTuple):
    commit: str
    is_shallow: bool

    @property
    def key(self) -> str:
        """Stands for all that the history can tell."""
        return self.commit + " shallow" * self.is_shallow


def find_head(store: Store) -> Head:
    if store.repo is None:
        raise GitError("The store is not in a git repository.")
    done = git.run(store.repo, "rev-parse", "--is-shallow-repository", "--quiet", "--verify", "HEAD")
    if done.returncode:
        raise GitError(" ".join(done.stderr.decode(errors="replace").split()) or "The repository has no commit yet.")
    shallow, commit = done.stdout.decode().split()
    return Head(commit, shallow == "true")


class Versions:
    """Each method runs git once. One process reads all the blobs, until `close`."""

    def __init__(self, repo: Path, head: str) -> None:
        self.repo, self.head = repo, head

    def close(self) -> None:
        if reader := vars(self).pop("_reader", None):
            with suppress(OSError):
                reader.communicate()

    def files(self) -> Files:
        rows = git.listed(self.repo, "ls-tree", "-r", "-z", self.head)
        return {path: blob for path, (mode, _, blob) in rows if mode.startswith(changed_files.REGULAR)}

    def times(self) -> dict[str, int]:
        """When each commit of HEAD's history was made, the latest first."""
        rows = self._output("rev-list", "--timestamp", self.head, "--").split(b"\n")
        return {commit.decode(): int(time) for time, commit in map(bytes.split, filter(None, rows))}

    def uncommitted(self) -> list[Step]:
        steps = []
        for path, old_path, old, new in changed_files.since(self.repo, self.head):
            steps += [Step(old_path, old, None)] * (old_path != path)
            steps.append(Step(path, old if old_path == path else None, None if new is None else _ON_DISK + path))
        return steps

    def log(self, *, after: str | None = None, paths: Sequence[str] = ()) -> list[Commit]:
        """The latest first. A merge changes nothing: what it brings in has commits of its own."""
        since = [f"^{after}"] * bool(after)
        return list(_commits(self._output(*_LOG, *_RAW, "--root", self.head, *since, "--", *paths)))

    def differences(self, commits: Sequence[str]) -> list[list[Step]]:
        """For each commit, the steps from it to the one before it in the list; for the first, to HEAD."""
        pairs = [(new, old) for new, old in zip([self.head, *commits], commits, strict=False)]
        asked = "".join(f"{new} {old}\n" for new, old in pairs if new != old)
        found = dict(_commits(self._output("diff-tree", "--stdin", *_RAW, stdin=asked.encode())))
        return [found.get(new, []) if new != old else [] for new, old in pairs]

    def read(self, blob: str) -> bytes | None:
        """None for what is binary or too large."""
        data = self._from_disk(blob[1:]) if blob.startswith(_ON_DISK) else self._from_git(blob)
        return None if data is None or b"\0" in data[:_SNIFFED] else data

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
        if not (size := b"".join(answers.readline().split()[2:])):
            raise GitError("This clone lacks old versions of its files, as a partial clone does. Use a full clone.")
        if int(size) <= MAX_SOURCE_BYTES:
            return answers.read(int(size) + 1)[:-1]
        for left in range(int(size) + 1, 0, -MAX_SOURCE_BYTES):
            answers.read(min(left, MAX_SOURCE_BYTES))
        return None

    @cached_property
    def _reader(self) -> "subprocess.Popen[bytes]":
        # Git's own caches would grow to hundreds of megabytes.
        small = ("-c", "core.deltaBaseCacheLimit=32m", "-c", "core.packedGitLimit=64m")
        return programs.start_git(self.repo, *small, "cat-file", "--batch", env=git.OFFLINE)

    def _output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git.output(self.repo, *arguments, stdin=stdin, env=git.OFFLINE)


def _commits(raw: bytes) -> Iterator[Commit]:
    """Read git's raw format: a commit's id, then a header and a path for each file."""
    fields, commit = iter(os.fsdecode(raw).split("\0")), None
    for field in fields:
        if field.lstrip().startswith(":") and commit:
            old_mode, new_mode, old, new, _ = field.lstrip("\n:").split()
            regular = [mode.startswith(changed_files.REGULAR) for mode in (old_mode, new_mode)]
            commit.steps.append(Step(next(fields), old if regular[0] else None, new if regular[1] else None))
        else:
            yield from [commit] if commit else []
            commit = Commit(field.strip(), [])
