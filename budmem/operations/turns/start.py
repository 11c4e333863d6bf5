"""Note where a turn starts.

Hooks load this often, so git's modules are imported only when git is to run.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from budmem import config
from budmem.errors import GitError
from budmem.guards import places
from budmem.guards.due import at_end_of_turn
from budmem.guards.guard import Call, Guard
from budmem.store import Store, location
from budmem.store.local import guard_state, journal
from budmem.store.local.turn_state import Facts

Guarded = Mapping[Store, Sequence[Guard]]


def due_at_end(guarded: Guarded) -> list[Guard]:
    """Return the guards to check at the end of a turn.

    Each store has its own switch, so that a clone cannot turn off the user's personal guards.
    """
    checking = (
        store for store in guarded if store.config.hook_stop and store.config.hook_check_turn
    )
    return [guard for store in checking for guard in at_end_of_turn(guarded[store])]


def work_tree(store: Store, folder: Path) -> Path | None:
    """The working tree that a folder is in, if the store's guards hold there."""
    repo = location.find_repo(Path(os.path.realpath(folder)))
    if repo is None or store.personal:
        return repo
    return repo if store.repo and location.clone_of(repo) == location.clone_of(store.repo) else None


def begin(turn: Facts, store: Store, guarded: Guarded, folder: Path) -> None:
    """Take a checkpoint of the working tree at `folder`, if any guard checks the turn's end."""
    if not due_at_end(guarded):
        return
    repo = work_tree(store, folder) or store.repo
    if ascii(repo) in turn.names("start"):
        return
    from budmem.store.git import checkpoints

    try:
        if repo is None:
            raise GitError("The folder is not in a git repository.")
        start = (str(store.root), str(repo), checkpoints.packed(checkpoints.take(repo)))
    except GitError as error:
        journal.record(store, "unguarded", reason=str(error))
        start = None
    turn.write("start", [ascii(repo)], start, replace=False)
    if ascii(repo) not in turn.names("start"):
        journal.record(
            store,
            "unguarded",
            reason=f"The turn's start cannot be recorded in {config.data_dir()}.",
        )


def resume(turn: Facts, paused: float) -> None:
    """Continue a paused turn. Changes since `paused`, when its last tool ended, are the user's."""
    from budmem.store.git import checkpoints

    starts = filter(None, turn.read("start").values())
    turn.drop("start")
    turn.drop("denied")
    for root, repo, stored in starts:
        with suppress(GitError):  # `begin` tries again, and logs it
            resumed = checkpoints.resumed(Path(repo), checkpoints.unpacked(stored), paused)
            turn.write("start", [ascii(Path(repo))], (root, repo, checkpoints.packed(resumed)))


def before_writing(turn: Facts, store: Store, guarded: Guarded, call: Call) -> None:
    """Start checking a package, worktree or repository that a tool is about to write to.

    The guards of that place may not have been known when the turn began.
    """
    packages = {
        guard.only_in
        for own in guarded.values()
        for guard in own
        if guard.only_in and guard.check_before
    }
    packages |= {guard.only_in for guard in due_at_end(guarded) if guard.only_in}
    if packages:
        turn.shared.write("package", packages)
        with suppress(OSError):
            guard_state.package_mark().touch()
    if not due_at_end(guarded):
        return
    files = [
        write.file for write in call.writes if any(places.names_of(store, call.folder, write.file))
    ]
    for folder in dict.fromkeys(file.parent for file in files):
        begin(turn, store, guarded, folder)
    turn.write("written", [file_key(file) for file in files])


def file_key(file: Path) -> str:
    return ascii(os.path.realpath(file))
