"""Read what each of the latest commits changed, also in a shallow or partial clone."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from budmem.errors import GitError
from budmem.store.git import diffs, git
from budmem.store.git.diffs import FileChange

_AT_ONCE = 50  # commits
_SECONDS = 20  # for one run of git
_MOST_ARGUMENTS = 200
# A line of a file's content has a prefix in a patch, so none starts with this NUL.
_OF_COMMITS = ("--stdin", "-r", "--root", "--always", "--abbrev", "--format=%x00%h")


class Commit(NamedTuple):
    id: str  # abbreviated
    change: list[FileChange]


def latest(repo: Path, count: int) -> Iterator[Commit]:
    """Yield the newest first. Merges are left out: what they bring in has commits of its own."""
    # The oldest commit of a shallow clone has no parent there, and would seem to add every file.
    is_shallow = git.answer(repo, "rev-parse", "--is-shallow-repository") == "true"
    parents = ("--no-merges", f"--min-parents={int(is_shallow)}")
    commits = git.answer(repo, "rev-list", f"--max-count={count}", *parents, "HEAD", "--").split()
    for start in range(0, len(commits), _AT_ONCE):
        yield from _read_around_gaps(repo, commits[start : start + _AT_ONCE])


def _read_around_gaps(repo: Path, commits: Sequence[str]) -> Iterator[Commit]:
    """Git gives up at the first missing file, so a batch that fails is read again in smaller pieces."""
    try:
        yield from _read(repo, commits)
    except GitError:
        for commit in commits:
            with suppress(GitError):  # the clone lacks even its list of files
                yield _read_what_is_there(repo, commit)


def _read(repo: Path, commits: Sequence[str], paths: Sequence[str] = ()) -> list[Commit]:
    ids = "".join(f"{commit}\n" for commit in commits).encode()
    output = diffs.patch(repo, "diff-tree", *_OF_COMMITS, "--", *paths, stdin=ids, timeout=_SECONDS)
    sections = (b"\n" + output).split(b"\n\0")[1:]
    return [Commit(section.partition(b"\n")[0].decode(), diffs.parse(section)) for section in sections]


def _read_what_is_there(repo: Path, commit: str) -> Commit:
    """A file whose old or new content is missing counts as changed, with unknown lines."""
    with suppress(GitError):
        return _read(repo, [commit])[0]
    raw = git.output(repo, "diff-tree", "-r", "--root", "--no-commit-id", "-z", commit, env=git.OFFLINE)
    fields = os.fsdecode(raw).split("\0")[:-1]
    blobs = {path: header.split()[2:4] for header, path in zip(fields[::2], fields[1::2], strict=True)}
    missing = _missing(repo, commit)
    readable = [path for path in blobs if missing.isdisjoint(blobs[path])][:_MOST_ARGUMENTS]
    change = _read(repo, [commit], readable)[0].change if readable else []
    change += [FileChange(path, path, is_read=False) for path in sorted(blobs.keys() - readable)]
    return Commit(git.answer(repo, "rev-parse", "--short", commit), change)


def _missing(repo: Path, commit: str) -> set[str]:
    """Return the objects of a commit and its parent that the clone lacks, without fetching any."""
    listed = git.output(repo, "rev-list", "--objects", "--quiet", "--missing=print", "--no-walk", commit, f"{commit}^@")
    return {line.removeprefix("?") for line in listed.decode().split()}
