"""The guards in force for one event, and the checkpoints that later checks compare with.

A turn's change is not a git diff, because the working tree may have uncommitted edits when the
turn begins. So a checkpoint is taken then, and another after each command that a guard names.

Every tool call loads this module, so git and the shell parser are imported only where they run.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from budmem import config
from budmem.agents.events import Event
from budmem.errors import BudmemError, GitError
from budmem.guards import path_patterns
from budmem.guards.guard import Command, Guard, at_end_of_turn
from budmem.guards.judge_call import ShellLine, paths_of
from budmem.guards.pattern_limits import is_among
from budmem.operations import guards
from budmem.store import Store, location, other_stores
from budmem.store.local import activity_log, guard_state
from budmem.store.local.turn_state import Facts

if TYPE_CHECKING:
    from budmem.guards.shell_walker import Script

Patterns = tuple[str, ...]  # the command patterns in one field of a guard


class GuardedWork:
    """The guards in force at one hook event, with methods that record what the agent does.

    `opened` is the store that the hook opened. `stores` are all the stores whose guards apply, such
    as the project's store and the user's personal store. Each store's guards are switched on or off
    by that store's own settings. So a cloned repository cannot switch off the user's personal
    guards.

    The user can suspend a guard for a while with `budmem allow`. Guards that are suspended for the
    folder `project` are left out.
    """

    def __init__(
        self, event: Event, turn: Facts, opened: Store, stores: Iterable[Store], project: Path
    ) -> None:
        self.event, self.turn, self.opened = event, turn, opened
        self.stores = [each for each in stores if each.config.hooks]
        # The store whose settings and log are used: `opened`, or if its hooks are switched off, the
        # first store that has them on.
        self.store = opened if opened.config.hooks or not self.stores else self.stores[0]
        self.by_store = guards.in_force(self.stores, project)
        self.guards = [guard for own in self.by_store.values() for guard in own]
        self.due_at_end = [
            guard
            for store, own in self.by_store.items()
            if store.config.hook_stop and store.config.hook_check_turn
            for guard in at_end_of_turn(own)
        ]

    def log_unchecked(self, reason: str | Exception, **details: object) -> None:
        activity_log.record(self.store, "unguarded", reason=_loggable(reason), **details)

    def is_first_hook(self) -> bool:
        """Mark this event as handled, and return whether this hook is the first to handle it.

        The hook may be installed more than once, and then every copy denies the same call. Only the
        first should count the denial.
        """
        from budmem.store.local import sessions

        event = self.event
        return sessions.is_first(
            self.store, sessions.HookRun(event.payload, event.caller, event.started)
        )

    def work_tree(self, folder: str | Path | None) -> Path | None:
        """Return the root of the git working tree that contains `folder`.

        `folder` defaults to the event's working directory. Return None outside git, and in a
        repository where this store's guards do not apply. A project's guards apply only in the
        worktrees of the project's clone. The user's personal guards apply everywhere.
        """
        repo = location.find_repo(Path(os.path.realpath(folder or self.event.cwd)))
        if repo is None or self.store.personal:
            return repo
        is_ours = self.store.repo and location.clone_of(repo) == location.clone_of(self.store.repo)
        return repo if is_ours else None

    def begin_turn(self, folder: Path) -> None:
        """Snapshot the working tree at `folder`, to compare with at the end of the turn.

        Do nothing if no guard needs an end-of-turn check, or if this turn already has a snapshot of
        that tree.
        """
        repo = self.work_tree(folder) or self.opened.repo
        if not self.due_at_end or ascii(repo) in self.turn.names("start"):
            return
        from budmem.store.git import checkpoints

        try:
            if repo is None:
                raise GitError("The folder is not in a git repository.")
            start = (str(self.opened.root), str(repo), checkpoints.packed(checkpoints.take(repo)))
        except GitError as error:
            self.log_unchecked(error)
            start = None
        self.turn.write("start", [ascii(repo)], start, replace=False)
        if ascii(repo) not in self.turn.names("start"):
            self.log_unchecked(f"The turn's start cannot be recorded in {config.data_dir()}.")

    def before_writing(self) -> None:
        """Record where a tool is about to write, for the checks that run later.

        Two things are recorded: the files, and the monorepo packages whose guards apply to the
        call. A package is a subfolder with its own store, such as `packages/api`.

        Also snapshot each file's git working tree, unless this turn already has a snapshot of it.
        The snapshot is normally taken when the turn begins. But at that time the hook may not have
        known about the guards of this file's package, worktree or repository.
        """
        checked_later = self.due_at_end + [guard for guard in self.guards if guard.check_before]
        if packages := {guard.only_in for guard in checked_later if guard.only_in}:
            self.turn.shared.write("package", packages)
            with suppress(OSError):
                guard_state.package_mark().touch()
        if self.due_at_end:
            files = [
                write.file
                for write in self.event.writes
                if any(path_patterns.names_of(self.store, self.event.cwd, write.file))
            ]
            for folder in dict.fromkeys(file.parent for file in files):
                self.begin_turn(folder)
            self.turn.write("written", map(file_key, files))

    def after_command(self) -> None:
        """Snapshot the working tree after a command that matters to a guard.

        Two kinds of command matter. One is a command that a guard requires, such as `make test`.
        The other may generate a file that the agent must not edit by hand, as `uv lock` generates
        `uv.lock`. Later checks use the snapshot to see whether a file has changed since the command
        ran.
        """
        # A command that generates files may write them and still fail, so it counts even if the
        # line failed. A required command does not.
        fields = {generators(guard) for guard in self.due_at_end if guard.forbid_edits}
        if self.event.succeeded is not False:
            fields |= {tuple(guard.require_commands) for guard in self.guards}
        script = self.script_if_named(fields)
        if not script:
            return
        from budmem.store.git import checkpoints

        # Maps each working tree to {snapshot key: position}. The position is the index, in the
        # shell line, of the command that the snapshot is for.
        runs: dict[Path, dict[str, int]] = {}
        for position, command in enumerate(script.commands):
            repo = self.work_tree(command.folder)
            # A command inside an `if` or after `||` may not have run at all (`is_optional`). Count
            # such a command only if the success of the whole line would prove that the command ran
            # and succeeded (`is_vouched_for`).
            if repo and (command.is_vouched_for or not command.is_optional):
                for patterns in fields:
                    if is_among(patterns, command):
                        keys = self._keys_of_run(repo, patterns, command)
                        runs.setdefault(repo, {}).update(dict.fromkeys(keys, position))
        for repo, positions in runs.items():
            try:
                after = checkpoints.without_lines(checkpoints.take(repo))
            except GitError as error:
                self.log_unchecked(error)
                continue
            for key, position in positions.items():
                # In `make test && sed -i ... FILE`, the tests did not see FILE as it is now. So
                # record files written later in the line as absent, which makes them count as
                # changed since the command.
                unseen = dict.fromkeys(self.written(repo, script, position), checkpoints.NO_FILE)
                seen = after._replace(files=after.files | unseen)
                self.turn.shared.write("run", [key], checkpoints.packed(seen))

    def _keys_of_run(self, repo: Path, patterns: Patterns, command: Command) -> Iterator[str]:
        yield run_key(repo, patterns, must_succeed=False)
        # Only the whole line's exit status is known. So count the command as successful if the line
        # cannot succeed without it: true of `make test && ls`, but not of `make test; ls`. If the
        # agent reports no exit status at all, having run the command is enough.
        if command.is_vouched_for or self.event.succeeded is None:
            yield run_key(repo, patterns, must_succeed=True)

    def script_if_named(self, fields: Iterable[Sequence[str]]) -> "Script | None":
        """Return the event's parsed shell line, if it may match a command pattern in `fields`.

        A quick text test rules out most lines, which avoids loading the slow parser. Return None
        for those lines, and for a line that cannot be parsed.
        """
        event = self.event
        line = ShellLine(event.command)
        if not any(map(line.may_match, {pattern for field in fields for pattern in field})):
            return None
        from budmem.guards import shell_walker

        try:
            return shell_walker.read(
                event.command, event.cwd, event.shell, self.store.config.wrappers
            )
        except shell_walker.UnreadableError:
            self.log_unchecked("A command could not be parsed.")
            return None

    def written(
        self, repo: Path, script: "Script", after: int = -1, before: float = float("inf")
    ) -> set[str]:
        """Return the paths that a shell line writes between the commands at two positions."""
        return {
            path
            for write in script.writes
            # Ignore files that `tee` writes. In `make test | tee test.log`, the log only holds the
            # output of the tests, so it is not a change that the tests have missed.
            if after < write.position < before and write.by[:1] != ("tee",)
            for path in path_patterns.names_of(self.store, repo, write.file)
        }


def in_store(root: Path, event: Event, turn: Facts) -> GuardedWork | None:
    """Return a `GuardedWork` with the guards of the store at `root` and of its related stores.

    An example of a related store is the user's personal store.

    If the store at `root` cannot be read, log the error and try a store in a parent folder instead,
    or else the personal store. Return None if no store is left to try.
    """
    # `budmem allow` suspends a guard in one project only, so find which project this is. The
    # personal store belongs to no project, so for that store use the project that the agent is
    # working in.
    project = event.project or event.cwd if root == location.personal_root() else root
    try:
        store = Store(root)
        return GuardedWork(event, turn, store, _stores_for(store, event, turn), project)
    except Exception as error:
        state_dir = location.state_dir(root, location.find_repo(root))
        activity_log.record_in(state_dir, "unguarded", reason=_loggable(error))
    above = location.store_above(root) or location.personal_root()
    return in_store(above, event, turn) if above != root and location.is_store(above) else None


def _loggable(reason: str | Exception) -> str:
    """Return a reason as text that is safe to log.

    An unexpected exception is reduced to its class name, since its message may quote a secret from
    the tool call.
    """
    return str(reason) if isinstance(reason, str | BudmemError) else type(reason).__name__


def _stores_for(store: Store, event: Event, turn: Facts) -> list[Store]:
    # An oversized event arrives without its tool call, so the paths are unknown. Include the store
    # of every subfolder that has one, such as `packages/api`.
    if event.is_too_large:
        return other_stores.read_with_packages(store)
    paths = paths_of(store, event.call) if store.repo else []
    # A subfolder such as `packages/api` can have its own store and guards. A command such as
    # `git commit` at the git root may affect that folder's files without naming them. So also
    # include each such folder that a tool has written to in this conversation.
    if not event.writes and guard_state.package_mark().exists():
        paths += turn.shared.names("package")
    return other_stores.read_with(store, paths)


def generators(guard: Guard) -> Patterns:
    """Return the commands that may write the files that a guard forbids the agent to edit.

    These are the commands in backticks in the rule's text, as in "Regenerate it with `make proto`".
    If a forbidden file is a lock file, the program in its name counts too, such as `uv` for
    `uv.lock`.
    """
    from budmem.guards.command_patterns import named_in

    named = {" ".join(words) for words in named_in(guard.text)}
    for glob in path_patterns.split(guard.forbid_edits)[0]:
        if lock_file := re.fullmatch(r"(\w+)[.-]lock\b.*", glob.rpartition("/")[2]):
            named.add(lock_file[1].lower())
    return tuple(sorted(named))


def run_key(repo: Path, patterns: Sequence[str], *, must_succeed: bool) -> str:
    """Return the key for the snapshot taken after a command matching `patterns` ran in `repo`.

    The key is a hash, since a pattern may contain a secret.
    """
    import hashlib

    return hashlib.sha256(ascii((repo, must_succeed, *patterns)).encode()).hexdigest()


def file_key(file: Path) -> str:
    """Return the key under which a file is recorded as written by an agent's tools."""
    return ascii(os.path.realpath(file))
