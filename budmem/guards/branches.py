"""Which branch is checked out at each point of a shell line."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from budmem.errors import GitError
from budmem.guards import command_patterns
from budmem.guards.command_patterns import Reading
from budmem.guards.guard import Command
from budmem.store import location
from budmem.store.git import git

_SWITCHES = ("git switch", "git checkout")
_LEAVE_IN_DOUBT = ("gh pr checkout", "git branch -m", "git branch -M", "git stash branch")
_MAKE_CHECKOUTS = ("git worktree add", "git clone", "git init")
_CHANGING = (*_SWITCHES, *_LEAVE_IN_DOUBT, *_MAKE_CHECKOUTS)
_SUBCOMMANDS = {pattern.split()[1] for pattern in _CHANGING}
# The most branch-changing commands to follow in one shell line, since each may need a git call.
_MOST_CHANGES = 100


def current(folder: Path) -> str:
    """Return the branch checked out in the worktree that contains `folder`, or "" if none is."""
    repo = location.find_repo(folder)
    # Do not fail if git does. The guards that apply on every branch must still be checked.
    with suppress(GitError):
        return git.branch(repo) if repo else ""
    return ""


class Checkouts:
    """Works out which branch is checked out at each command of a shell line, without running it."""

    def __init__(self, run: Sequence[Command]) -> None:
        self._run = run
        changes = (at for at, each in enumerate(run) if _may_change_branch(each))
        self._changes = list(islice(changes, _MOST_CHANGES + 1))
        self._at_start: dict[Path, str] = {}

    def branch(self, folder: Path, position: int) -> str | None:
        """Return the branch of `folder` just before the shell line's command at index `position`.

        Return "" if it is on no branch, and None if the branch cannot be known.
        """
        if len(self._changes) > _MOST_CHANGES:
            return None
        repo = _repo(folder)
        needs = self._run[position].needs if position < len(self._run) else ()
        if repo and repo not in self._at_start:
            self._at_start[repo] = current(repo)
        branch: str | None = self._at_start[repo] if repo else ""
        previous: str | None = "@{-1}"
        for at in (at for at in self._changes if at < position):
            command = self._run[at]
            if command_patterns.first_match(_MAKE_CHECKOUTS, command):
                # the folder may be in the checkout that this command creates
                if not folder.is_dir():
                    return None
            elif command.folder is None:
                branch = None
            elif repo and _repo(Path(command.folder)) == repo:
                target = _target(command, repo, branch, previous)
                if target != branch:
                    is_sure = not command.is_optional or at in needs
                    previous, branch = branch, target if is_sure else None
        return branch


def _may_change_branch(command: Command) -> bool:
    return not _SUBCOMMANDS.isdisjoint(command.words) and bool(
        command_patterns.first_match(_CHANGING, command)
    )


def _repo(folder: Path) -> Path | None:
    return location.find_repo(Path(os.path.realpath(folder)))


def _target(command: Command, repo: Path, before: str | None, previous: str | None) -> str | None:
    """Return the branch after a command that may change it, or None if that cannot be known."""
    if not command_patterns.first_match(_SWITCHES, command):
        return None
    reading = Reading(command.words, command.dialect)
    subcommand, *names = (operand.word for operand in reading.arguments())
    # Drop the options that come before the subcommand: `git -c` and `git -C` create no branch.
    reading.options = [option for option in reading.options if not option.owner]
    new = reading.find("-b", "-B", "-c", "-C", "--orphan")
    if new:
        name = new.value
    elif reading.find("--detach"):
        return ""
    elif not names or (subcommand == "checkout" and _restores_files(command, reading, names)):
        return before
    elif reading.find("--track"):
        name = names[0].partition("/")[2]
    else:
        name = previous if names[0] == "-" else names[0]
    if name == "@{-1}":
        with suppress(GitError):
            return git.previous_branch(repo) or None
        return None
    return None if not name or any(mark in name for mark in "$`(") else name


def _restores_files(command: Command, reading: Reading, names: Sequence[str]) -> bool:
    """Whether a `git checkout` only restores files or stays on HEAD, and so switches no branch."""
    name, folder = names[0], Path(command.folder or "")
    if (
        len(names) > 1
        or "--" in command.words[:-1]
        or reading.find("--patch", "--ours", "--theirs")
    ):
        return True
    if name in ("HEAD", "@") or "*" in name:
        return True
    # If the name is both a file and a branch, git switches to the branch.
    with suppress(GitError):
        return os.path.lexists(folder / name) and not git.commit_of(folder, f"refs/heads/{name}")
    return True
