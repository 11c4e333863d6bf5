"""Find the change that a command covers: a commit's content, or else the whole branch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from budmem.errors import GitError
from budmem.guards import commands
from budmem.guards.commands import Reading
from budmem.guards.guard import Command
from budmem.store import location
from budmem.store.git import checkpoints, diffs, git
from budmem.store.git.diffs import FileChange

_TRUNKS = (
    "refs/remotes/*/HEAD",
    "refs/remotes/*/main",
    "refs/remotes/*/master",
    "refs/heads/main",
    "refs/heads/master",
)
_BASE_OPTIONS = ("--base", "-B", "--target-branch")  # of `gh pr create` and `glab mr create`


class Coverage(NamedTuple):
    change: list[FileChange]
    name: str  # stays the same while the agent mends this commit or branch


def covered_by(repo: Path, command: Command, earlier: Sequence[Command]) -> Coverage:
    """Return what `command` covers. `earlier` has the commands before it in its shell line."""
    if commands.matches("git commit", command.words, command.dialect):
        return Coverage(_of_commit(repo, command, earlier), git.commit_of(repo))
    branch = git.branch(repo)
    fork = _fork_point(repo, branch, command.words)
    return Coverage(
        diffs.since(repo, fork or None, timeout=checkpoints.GIT_SECONDS), f"{branch} {fork}"
    )


def _of_commit(repo: Path, commit: Command, earlier: Sequence[Command]) -> list[FileChange]:
    """Return what is staged or the line will stage, or else everything that is uncommitted."""
    change = diffs.staged(repo)
    adding = [
        command
        for command in earlier
        if commands.matches("git add", command.words, command.dialect)
    ]
    patterns = [pattern for command in (*adding, commit) for pattern in _named_paths(repo, command)]
    if adding and not patterns:  # as in `git add -A`
        patterns = ["*"]
    takes_tracked = commands.matches("git commit --all", commit.words, commit.dialect)
    is_amending = "--amend" in commit.words
    if patterns or takes_tracked or not (change or is_amending):
        uncommitted = diffs.since(repo, timeout=checkpoints.GIT_SECONDS)
        tracked = set()
        if takes_tracked:
            tracked = {file.path for file in uncommitted} - checkpoints.status(repo).untracked
        added = [
            file for file in uncommitted if file.path in tracked or _is_named(file.path, patterns)
        ]
        change = list({file.path: file for file in (*change, *added)}.values())
        if not (change or is_amending):
            change = uncommitted
    if is_amending:
        with suppress(GitError):  # the first commit has no parent
            change = [*diffs.between(repo, "HEAD^", "HEAD"), *change]
    # In a merge, the other branch's files have already been checked on that branch.
    if (location.git_dir(repo) / "MERGE_HEAD").exists():
        differing = {
            file.path for file in diffs.since(repo, "MERGE_HEAD", timeout=checkpoints.GIT_SECONDS)
        }
        change = [file for file in change if file.path in differing]
    return change


def _named_paths(repo: Path, command: Command) -> Iterator[str]:
    """The paths that `git add` or `git commit` is given, as patterns from the git root."""
    for operand in Reading(command.words, command.dialect).arguments()[1:]:
        word = operand.word
        if command.folder is None or word.startswith(
            ("$", "`", ":")
        ):  # only the shell can resolve this path
            yield "*"
        else:
            path = os.path.relpath(os.path.join(os.path.realpath(command.folder), word), repo)
            yield "*" if path == "." else path.replace(os.sep, "/")


def _is_named(path: str, patterns: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{each}/") or fnmatchcase(path, each) for each in patterns)


def _fork_point(repo: Path, branch: str, words: Sequence[str]) -> str:
    """Return the commit at which the branch left its base.

    The base is the branch that the command names, or else the trunk, or else the upstream. Without
    a base, the last commit counts as the whole branch.
    """
    words = [part for word in words for part in word.split("=", 1)]
    named = [base for option, base in pairwise(words) if option in _BASE_OPTIONS]
    named_refs = [f"refs/{folder}/{base}" for base in named for folder in ("remotes/*", "heads")]
    for patterns in filter(None, (named_refs, _TRUNKS)):
        refs = git.refs(repo, *patterns)
        bases = [ref for ref in refs if ref != f"refs/heads/{branch}"]
        if bases and (fork := git.merge_base(repo, "HEAD", *bases)):
            return fork
    return git.merge_base(repo, "HEAD", "@{upstream}") or git.commit_of(repo, "HEAD^")
