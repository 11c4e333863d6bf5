"""Read what each of the latest commits changed, also in a shallow or partial clone."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from budmem.errors import GitError
from budmem.store.git import diffs, git
from budmem.store.git.diffs import FileChange

_AT_ONCE = 50  # commits
_SECONDS = 20  # for one run of git
_OF_A_COMMIT = ("diff-tree", "-r", "--root")


class Commit(NamedTuple):
    id: str
    change: list[FileChange]


def latest(repo: Path, count: int) -> Iterator[Commit]:
    """Yield the latest commits, newest first. Merges only repeat others, and are left out."""
    # The oldest commit of a shallow clone has no parent there, and would seem to add every file.
    is_shallow = git.answer(repo, "rev-parse", "--is-shallow-repository") == "true"
    parents = ("--no-merges", f"--min-parents={int(is_shallow)}")
    commits = git.answer(repo, "rev-list", f"--max-count={count}", *parents, "HEAD", "--").split()
    for start in range(0, len(commits), _AT_ONCE):
        yield from _read(diffs.Git(repo, _SECONDS), commits[start : start + _AT_ONCE])


def _read(runner: diffs.Git, commits: Sequence[str]) -> Iterator[Commit]:
    """Read the commits in one run of git, or one by one if the clone lacks a file of theirs."""
    ids = "".join(f"{commit}\n" for commit in commits).encode()
    try:
        output = runner.patch(*_OF_A_COMMIT, "--stdin", "--always", "--format=%x00%H", stdin=ids)
    except GitError:
        for commit in commits:
            with suppress(GitError):  # the clone lacks even its list of files
                command = [*_OF_A_COMMIT, "--no-commit-id", commit]
                yield Commit(commit, diffs.read(runner, command, [commit, f"{commit}^@"]))
        return
    # A line of a file's content has a prefix in a patch, so none starts with the NUL of the format.
    for section in (b"\n" + output).split(b"\n\0")[1:]:
        yield Commit(section.partition(b"\n")[0].decode(), diffs.parse(section))
