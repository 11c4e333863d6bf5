"""Deny a command, such as `git commit`, while a rule with that `Check before` is raised.

A commit is checked by its content, and any other command by the whole branch.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from budmem.agents.checking import end_of_turn
from budmem.agents.checking.end_of_turn import Question
from budmem.agents.checking.guarded_work import GuardedWork
from budmem.agents.events import Reply
from budmem.errors import GitError
from budmem.guards import command_patterns
from budmem.guards.command_patterns import Reading
from budmem.guards.guard import Command, Guard
from budmem.guards.judge_change import Raised
from budmem.guards.pattern_limits import is_among
from budmem.guards.shell_walker import Script
from budmem.store import location
from budmem.store.git import checkpoints, diffs, git
from budmem.store.git.diffs import FileChange
from budmem.text.plurals import count

_DENIALS_BEFORE_GIVING_UP = 3
_TRUNKS = (
    "refs/remotes/*/HEAD",
    "refs/remotes/*/main",
    "refs/remotes/*/master",
    "refs/heads/main",
    "refs/heads/master",
)
_BASE_OPTIONS = ("--base", "-B", "--target-branch")  # of `gh pr create` and `glab mr create`


def answer(work: GuardedWork, script: Script) -> Reply:
    """Deny a shell line that runs a command such as `git commit` before the rules are satisfied.

    A rule lists such commands in its `Check before` field. At each of them, the changed files are
    checked against the rule. The line is denied if something that the rule requires is missing,
    such as a run of `make test`. It is also denied if the change matches a pattern that the rule
    watches for, unless the agent was already asked about that match. An empty reply lets the line
    run.
    """
    for position, command in enumerate(script.commands):
        # Drop `Forbid edit` and `Forbid text`, which are checked elsewhere: before each tool call
        # and at the end of the turn.
        due = [
            guard._replace(forbid_edits=(), forbid_texts=())
            for guard in work.guards
            if is_among(guard.check_before, command)
        ]
        repo = work.work_tree(command.folder)
        if not (due and repo):
            continue
        try:
            raised = _raised(work, due, repo, script, position)
        except GitError as error:
            work.log_unchecked(error)
            continue
        required = [each for each in raised if each.is_requirement]
        watched = end_of_turn.not_yet_asked(
            work.turn, (each for each in raised if not each.is_requirement)
        )
        if required or watched:
            return _denial(work, required + watched)
    return Reply()


def _raised(
    work: GuardedWork, due: Sequence[Guard], repo: Path, script: Script, position: int
) -> list[Question]:
    command = script.commands[position]
    # `subject` identifies the commit or branch being checked. It stays the same while the agent
    # fixes the change, so a retry is not asked the same questions again.
    change, subject = _covered(repo, command, script.commands[:position])
    written = work.written(repo, script, before=position) - {file.path for file in change}
    change += [FileChange(path, path) for path in sorted(written)]

    def identify(place: Raised) -> object:
        """Return a key for a guard's match, so that the agent is not asked about it twice.

        For a matched line, the key has the line's path and words. A match on a whole file has no
        text, and its key has no path. So all matched files share one key, and the agent is asked
        about them only once.
        """
        return subject, place.text and (place.path, place.text.split())

    def is_unmet(place: Raised) -> bool:
        """Return whether a rule's match on a changed file, `place`, still has to be reported.

        It does not if the rule requires a command that this shell line is about to run. For
        example, `make test && git commit` meets a rule that requires `make test` before a commit.
        The rule is still unmet if the line writes that file between those two commands.

        The command being checked also counts as run. Otherwise a rule that requires `make test`,
        and is also checked before `make test`, would block that command for ever.
        """
        return place.kind not in ("missing-command", "hidden-status") or not any(
            is_among(place.guard.require_commands, script.commands[at])
            and place.path not in work.written(repo, script, after=at, before=position)
            for at in (*command.needs, position)
        )

    return end_of_turn.raised_by(work, repo, change, due, identify, is_unmet)


def _denial(work: GuardedWork, raised: Sequence[Question]) -> Reply:
    asked, rules = end_of_turn.listed(raised, work.event)
    required = [each for each in asked if each.is_requirement]
    # `asked` has the unmet requirements first, and then the questions, which only ask the agent to
    # review a match. Record the questions as asked, so that a retry of the call passes. If they
    # cannot be recorded, every retry would be denied too. So then allow the call, unless a
    # requirement is unmet.
    if not end_of_turn.mark_asked(work.turn, asked[len(required) :]) and not required:
        return Reply()
    ids = " ".join(each.guard.id for each in required)
    denials = work.turn.read("denied").get(ids, 0)
    if work.is_first_hook():
        denials += 1
        work.turn.write("denied", [ids], denials)
        end_of_turn.add_to_figures(asked, "denials")
    text = (
        "budmem stopped this call, because the change that it covers raises"
        f" {count(len(raised), 'saved rule')}.\n{rules}\n"
    )
    if not required:
        text += (
            "Mend the change if it breaks a rule. Then make the same call again, and it will pass."
        )
        return Reply(denial=text)
    way_out = (
        f"tell the user why: only they can lift the rule, with `budmem allow {ids}`."
        " Do not work around it."
    )
    if denials >= _DENIALS_BEFORE_GIVING_UP:
        return Reply(
            denial=f"{text}This is denial {denials} in this turn. Do not try the call again."
            f" End your turn, and {way_out}",
            for_user=f"budmem has stopped the agent {denials} times for an unmet rule."
            f" `budmem allow {ids}` lifts it.",
        )
    text += "Do what is required, and then make the call again.\n"
    if any(place.kind == "missing-command" for each in required for place in each.places):
        text += (
            "A required command also counts if it comes first in the same line,"
            " followed by `&&` and no pipe.\n"
        )
    text += f"If that cannot be done, or does not apply to this change, end your turn and {way_out}"
    return Reply(denial=text)


def _covered(
    repo: Path, command: Command, earlier: Sequence[Command]
) -> tuple[list[FileChange], str]:
    """Return the changed files to check before `command`, and an id for its commit or branch.

    For `git commit` the files are what it would commit. For any other command they are the changes
    of the whole branch. `earlier` holds the commands before `command` in its shell line.
    """
    if command_patterns.matches("git commit", command.words, command.dialect):
        return (_of_commit(repo, command, earlier), git.commit_of(repo))
    branch = git.branch(repo)
    fork = _fork_point(repo, branch, command.words)
    return (diffs.since(repo, fork or None, timeout=checkpoints.GIT_SECONDS), f"{branch} {fork}")


def _of_commit(repo: Path, commit: Command, earlier: Sequence[Command]) -> list[FileChange]:
    """Return the changes that a `git commit` command would commit.

    These are the changes that are staged now, plus those that the shell line will stage, as with
    `git commit -a` or `git add . && git commit`. `earlier` has the line's commands before the
    commit.

    If that finds no change, assume that all uncommitted changes will be committed. This is not
    assumed for `git commit --amend`, which can run with nothing staged.
    """
    change = diffs.staged(repo)
    # Collect patterns for the tracked and the untracked files that the shell line will stage. Only
    # `git add` without `--update` stages untracked files.
    own_paths = list(_named_paths(repo, commit))
    of_tracked, of_untracked = [*own_paths], []
    if command_patterns.matches("git commit --all", commit.words, commit.dialect):
        of_tracked.append("*")
    for command in earlier:
        if command_patterns.matches("git add", command.words, command.dialect):
            named = list(_named_paths(repo, command)) or ["*"]  # no paths: `git add -A`
            of_tracked += named
            if not command_patterns.matches("git add --update", command.words, command.dialect):
                of_untracked += named
    is_amending = "--amend" in commit.words
    if of_tracked or not (change or is_amending):
        uncommitted = diffs.since(repo, timeout=checkpoints.GIT_SECONDS)
        untracked = checkpoints.status(repo).untracked
        added = [
            file
            for file in uncommitted
            if _is_named(file.path, of_untracked if file.path in untracked else of_tracked)
        ]
        change = list({file.path: file for file in (*change, *added)}.values())
        if not (change or is_amending):
            change = uncommitted
    # A commit that names paths leaves whatever else is staged for a later commit.
    if own_paths and not command_patterns.matches(
        "git commit --include", commit.words, commit.dialect
    ):
        change = [file for file in change if _is_named(file.path, own_paths)]
    if is_amending:
        with suppress(GitError):  # the first commit has no parent
            change = [*diffs.between(repo, "HEAD^", "HEAD"), *change]
    # In a merge commit, skip the files that are the same as on the branch being merged in. They
    # were already checked on that branch.
    if (location.git_dir(repo) / "MERGE_HEAD").exists():
        differing = {
            file.path for file in diffs.since(repo, "MERGE_HEAD", timeout=checkpoints.GIT_SECONDS)
        }
        change = [file for file in change if file.path in differing]
    return change


def _named_paths(repo: Path, command: Command) -> Iterator[str]:
    """Yield the path arguments of `git add` or `git commit`, as globs from the git root."""
    for operand in Reading(command.words, command.dialect).arguments()[1:]:
        word = operand.word
        if command.folder is None or re.search(r"^[:~]|[$`{]", word):
            yield "*"  # only the shell or git can expand this path, so assume any file
        else:
            path = os.path.relpath(os.path.join(os.path.realpath(command.folder), word), repo)
            yield "*" if path == "." else path.replace(os.sep, "/")


def _is_named(path: str, patterns: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{each}/") or fnmatchcase(path, each) for each in patterns)


def _fork_point(repo: Path, branch: str, words: Sequence[str]) -> str:
    """Return the commit at which `branch` forked from its base branch.

    The base is the branch that the command's `words` name, as in `gh pr create --base dev`. Failing
    that, it is the default branch, such as main, and then the upstream branch. If there is no base,
    return HEAD's parent, so that the last commit counts as the whole branch.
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
