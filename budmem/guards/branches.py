"""Which branch is checked out at each point of a shell line."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from budmem.errors import GitError
from budmem.guards import commands
from budmem.guards.commands import Reading
from budmem.guards.guard import Command
from budmem.store import location
from budmem.store.git import git

_SWITCHES = ("git switch", "git checkout")
_LEAVE_IN_DOUBT = ("gh pr checkout", "git branch -m", "git branch -M", "git stash branch")
_MAKE_CHECKOUTS = ("git worktree add", "git clone", "git init")
_CHANGING = (*_SWITCHES, *_LEAVE_IN_DOUBT, *_MAKE_CHECKOUTS)
_SUBCOMMANDS = {pattern.split()[1] for pattern in _CHANGING}
_MOST_CHANGES = 100  # in one line. Each may cost a run of git.


def current(folder: Path) -> str:
    """Return the branch of the worktree that a folder is in, or nothing if it is on none."""
    repo = location.find_repo(folder)
    with suppress(GitError):  # the guards that name no branch must still be judged
        return git.branch(repo) if repo else ""
    return ""


class Checkouts:
    """Follows the commands of a line that change a worktree's branch."""

    def __init__(self, run: Sequence[Command]) -> None:
        self._run = run
        changes = (at for at, each in enumerate(run) if _may_change_branch(each))
        self._changes = list(islice(changes, _MOST_CHANGES + 1))
        self._at_start: dict[Path, str] = {}

    def branch(self, folder: Path, position: int) -> str | None:
        """Return a folder's branch before the command at a position, or None if it is unknown."""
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
            if commands.first_match(_MAKE_CHECKOUTS, command):
                if not folder.is_dir():  # it may be in the new checkout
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
        commands.first_match(_CHANGING, command)
    )


def _repo(folder: Path) -> Path | None:
    return location.find_repo(Path(os.path.realpath(folder)))


def _target(command: Command, repo: Path, before: str | None, previous: str | None) -> str | None:
    """Return the branch after a command that may change it, or None if that cannot be known."""
    if not commands.first_match(_SWITCHES, command):
        return None
    reading = Reading(command.words, command.dialect)
    subcommand, *names = (operand.word for operand in reading.arguments())
    # Before the subcommand, `-c` and `-C` are git's own.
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
    """Whether a `git checkout` leaves the branch as it is."""
    name, folder = names[0], Path(command.folder or "")
    if (
        len(names) > 1
        or "--" in command.words[:-1]
        or reading.find("--patch", "--ours", "--theirs")
    ):
        return True
    if name in ("HEAD", "@") or "*" in name:
        return True
    # A name that is both a file and a branch means the branch.
    with suppress(GitError):
        return os.path.lexists(folder / name) and not git.commit_of(folder, f"refs/heads/{name}")
    return True
