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
from budmem.guards import places
from budmem.guards.breaches import ShellLine, paths_of
from budmem.guards.guard import Command, Guard, at_end_of_turn
from budmem.guards.patterns import is_among
from budmem.operations import guards
from budmem.store import Store, location, relatives
from budmem.store.local import guard_state, journal
from budmem.store.local.turn_state import Facts

if TYPE_CHECKING:
    from budmem.guards.shell import Script

Patterns = tuple[str, ...]  # the commands of one field of a guard


class GuardedWork:
    """An agent's work at one event, under the guards of `stores`, which are read with `opened`.

    Each store's own settings say whether its guards are checked, so that a clone cannot switch off
    the user's personal guards. Guards that were lifted in `project` are left out.
    """

    def __init__(
        self, event: Event, turn: Facts, opened: Store, stores: Iterable[Store], project: Path
    ) -> None:
        self.event, self.turn, self.opened = event, turn, opened
        self.stores = [each for each in stores if each.config.hooks]
        # This store's settings and log are used.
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
        journal.record(self.store, "unguarded", reason=_loggable(reason), **details)

    def is_first_hook(self) -> bool:
        """Whether no other registration of the hook has denied this call, which counts once."""
        from budmem.store.local import sessions

        event = self.event
        return sessions.is_first(
            self.store, sessions.HookRun(event.payload, event.caller, event.started)
        )

    def work_tree(self, folder: str | Path | None) -> Path | None:
        """Return the working tree of a folder, or of the event's, if the guards hold there."""
        repo = location.find_repo(Path(os.path.realpath(folder or self.event.cwd)))
        if repo is None or self.store.personal:
            return repo
        is_ours = self.store.repo and location.clone_of(repo) == location.clone_of(self.store.repo)
        return repo if is_ours else None

    def begin_turn(self, folder: Path) -> None:
        """Take a checkpoint of the working tree at `folder`, if any guard checks the turn's end."""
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
        """Start checking a package, worktree or repository that a tool is about to write to.

        The guards of that place may not have been known when the turn began.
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
                if any(places.names_of(self.store, self.event.cwd, write.file))
            ]
            for folder in dict.fromkeys(file.parent for file in files):
                self.begin_turn(folder)
            self.turn.write("written", map(file_key, files))

    def after_command(self) -> None:
        """Take a checkpoint if the shell line ran a required command, or a file's generator."""
        # A generator may write its files and still fail.
        fields = {generators(guard) for guard in self.due_at_end if guard.forbid_edits}
        if self.event.succeeded is not False:
            fields |= {tuple(guard.require_commands) for guard in self.guards}
        script = self.script_if_named(fields)
        if not script:
            return
        from budmem.store.git import checkpoints

        runs: dict[Path, dict[str, int]] = {}  # the position in the line, by working tree and key
        for position, command in enumerate(script.commands):
            repo = self.work_tree(command.folder)
            # A command in a branch or after `||` may not have run at all.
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
                # In `make test && sed -i ... FILE`, the tests did not see the file as it is now.
                unseen = dict.fromkeys(self.written(repo, script, position), checkpoints.NO_FILE)
                seen = after._replace(files=after.files | unseen)
                self.turn.shared.write("run", [key], checkpoints.packed(seen))

    def _keys_of_run(self, repo: Path, patterns: Patterns, command: Command) -> Iterator[str]:
        yield run_key(repo, patterns, must_succeed=False)
        # Where the agent's program gives no status, running the command is enough.
        if command.is_vouched_for or self.event.succeeded is None:
            yield run_key(repo, patterns, must_succeed=True)

    def script_if_named(self, fields: Iterable[Sequence[str]]) -> "Script | None":
        """Parse the event's shell line, if it has the words of some command in `fields`.

        Most lines have none, and then the parser, which is slow to load, is not needed.
        """
        event = self.event
        line = ShellLine(event.command)
        if not any(map(line.may_match, {pattern for field in fields for pattern in field})):
            return None
        from budmem.guards import shell

        try:
            return shell.read(event.command, event.cwd, event.shell, self.store.config.wrappers)
        except shell.UnreadableError:
            self.log_unchecked("A command could not be parsed.")
            return None

    def written(
        self, repo: Path, script: "Script", after: int = -1, before: float = float("inf")
    ) -> set[str]:
        """Return the paths that a shell line writes between the commands at two positions."""
        return {
            path
            for write in script.writes
            # `make test | tee test.log` only saves what the command printed.
            if after < write.position < before and write.by[:1] != ("tee",)
            for path in places.names_of(self.store, repo, write.file)
        }


def in_store(root: Path, event: Event, turn: Facts) -> GuardedWork | None:
    """Return an event's work under the guards of a store, and of those that are read with it.

    If the store cannot be read, that is logged, and the store above or the personal store is used.
    """
    # The personal store serves every project, so its lifted guards are looked up by the agent's.
    project = event.project or event.cwd if root == location.personal_root() else root
    try:
        store = Store(root)
        return GuardedWork(event, turn, store, _stores_for(store, event, turn), project)
    except Exception as error:
        state_dir = location.state_dir(root, location.find_repo(root))
        journal.record_in(state_dir, "unguarded", reason=_loggable(error))
    above = location.store_above(root) or location.personal_root()
    return in_store(above, event, turn) if above != root and location.is_store(above) else None


def _loggable(reason: str | Exception) -> str:
    """Only name an unexpected error, since its message may quote a secret of the call."""
    return str(reason) if isinstance(reason, str | BudmemError) else type(reason).__name__


def _stores_for(store: Store, event: Event, turn: Facts) -> list[Store]:
    if event.is_too_large:  # its paths are not known
        return relatives.read_with_packages(store)
    paths = paths_of(store, event.call) if store.repo else []
    # A command at the git root may change or commit the files of a package.
    if not event.writes and guard_state.package_mark().exists():
        paths += turn.shared.names("package")
    return relatives.read_with(store, paths)


def generators(guard: Guard) -> Patterns:
    """Return the commands that may write a guard's forbidden files.

    They are those that its rule names, and a program that a file is named after, as `uv` for
    `uv.lock`.
    """
    from budmem.guards.commands import named_in

    named = {" ".join(words) for words in named_in(guard.text)}
    for glob in places.split(guard.forbid_edits)[0]:
        if lock_file := re.fullmatch(r"(\w+)[.-]lock\b.*", glob.rpartition("/")[2]):
            named.add(lock_file[1].lower())
    return tuple(sorted(named))


def run_key(repo: Path, patterns: Sequence[str], *, must_succeed: bool) -> str:
    """Name the checkpoint after a command. This is a digest, since a pattern may hold a secret."""
    import hashlib

    return hashlib.sha256(ascii((repo, must_succeed, *patterns)).encode()).hexdigest()


def file_key(file: Path) -> str:
    """Name a file among those that an agent's tools have written."""
    return ascii(os.path.realpath(file))
