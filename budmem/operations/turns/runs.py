"""Remember the working tree after a command that a guard requires or allows to write files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from budmem.errors import GitError
from budmem.guards import breaches, places
from budmem.guards.guard import Call, Command, Guard
from budmem.guards.patterns import faults
from budmem.operations.turns.start import Guarded, due_at_end, work_tree
from budmem.store import Store
from budmem.store.local import journal
from budmem.store.local.turn_state import Facts

if TYPE_CHECKING:
    from budmem.guards.shell import Script

Patterns = tuple[str, ...]  # the commands of one field of a guard


def record(
    conversation: Facts, store: Store, guarded: Guarded, call: Call, succeeded: bool | None
) -> None:
    """Note the commands of a shell line that has ended.

    A generator may write its files and still fail.
    """
    wanted = {generators(guard) for guard in due_at_end(guarded) if guard.forbid_edits}
    if succeeded is not False:
        wanted |= {tuple(guard.require_commands) for own in guarded.values() for guard in own}
    reading = read_if_named(store, call, wanted)
    if reading is None:
        return
    named, script = reading
    runs: dict[Path, dict[str, int]] = {}
    for position, command in enumerate(script.commands):
        # A command in a branch or after `||` may not have run at all.
        if command.is_optional and not command.is_vouched_for:
            continue
        matched = [patterns for patterns in named if is_among(patterns, command)]
        if matched and (repo := repo_of(store, call, command)):
            # Where the client gives no status, running the command is enough.
            keys = [_key(repo, patterns, must_succeed=False) for patterns in matched]
            if command.is_vouched_for or succeeded is None:
                keys += [_key(repo, patterns, must_succeed=True) for patterns in matched]
            runs.setdefault(repo, {}).update(dict.fromkeys(keys, position))
    for repo, positions in runs.items():
        _record_in(conversation, store, repo, script, positions)


def _record_in(
    conversation: Facts, store: Store, repo: Path, script: "Script", positions: dict[str, int]
) -> None:
    from budmem.store.git import checkpoints

    try:
        after = checkpoints.without_lines(checkpoints.take(repo))
    except GitError as error:
        journal.record(store, "unguarded", reason=str(error))
        return
    for key, position in positions.items():
        # In `make test && sed -i ... FILE`, the tests did not see the file as it is now.
        unseen = dict.fromkeys(written_by(store, repo, script, after=position), checkpoints.NO_FILE)
        seen = after._replace(files=after.files | unseen)
        conversation.write("run", [key], checkpoints.packed(seen))


def changed_since(
    conversation: Facts,
    repo: Path,
    patterns: Sequence[str],
    paths: Sequence[str],
    *,
    must_succeed: bool,
) -> set[str]:
    """Return the paths that have changed since one of these commands last ran.

    If none has run, return all the paths. `must_succeed` ignores a run whose line hid its exit
    status, as `make test

    tail` does.
    """
    from budmem.store.git import checkpoints, own_work

    run = conversation.read("run").get(_key(repo, patterns, must_succeed=must_succeed))
    return own_work.differing(repo, checkpoints.unpacked(run), paths) if run else set(paths)


def generators(guard: Guard) -> Patterns:
    """The commands that may write a guard's forbidden files.

    They are those that its rule names, and a program that a file is named after, as `uv` for
    `uv.lock`.
    """
    from budmem.guards.commands import named_in

    named = {" ".join(words) for words in named_in(guard.text)}
    for glob in places.split(guard.forbid_edits)[0]:
        if lock_file := re.fullmatch(r"(\w+)[.-]lock\b.*", glob.rpartition("/")[2]):
            named.add(lock_file[1].lower())
    return tuple(sorted(named))


def read_if_named(
    store: Store, call: Call, fields: Iterable[Patterns]
) -> "tuple[list[Patterns], Script] | None":
    """Return the fields whose words a shell line has, and the parsed line.

    Most lines match no field, and then the parser, which is slow to load, is not needed.
    """
    line = breaches.ShellLine(call.command)
    named = [patterns for patterns in set(fields) if any(map(line.may_match, patterns))]
    if not named:
        return None
    from budmem.guards import shell

    try:
        return named, shell.read(call.command, call.folder, call.dialect, store.config.wrappers)
    except shell.UnreadableError:
        journal.record(store, "unguarded", reason="A command could not be parsed.")
        return None


def is_among(patterns: Sequence[str], command: Command) -> bool:
    from budmem.guards import commands

    return commands.first_match(_usable(tuple(patterns)), command) is not None


@cache
def _usable(patterns: Patterns) -> list[str]:
    unfit = {pattern for _, pattern, _ in faults({"require_commands": patterns})}
    return [pattern for pattern in patterns if pattern not in unfit]


def repo_of(store: Store, call: Call, command: Command) -> Path | None:
    return work_tree(store, Path(command.folder or call.folder))


def written_by(
    store: Store, repo: Path, script: "Script", after: int = -1, before: int | None = None
) -> Iterator[str]:
    """Yield the paths that a shell line writes between the commands at two positions."""
    for write in script.writes:
        # `make test | tee test.log` only saves what the command printed.
        if write.by[:1] == ("tee",):
            continue
        if write.position > after and (before is None or write.position < before):
            yield from places.names_of(store, repo, write.file)


def _key(repo: Path, patterns: Sequence[str], *, must_succeed: bool) -> str:
    """Return the key of a run. It is a digest, because a pattern may hold a secret."""
    import hashlib

    return hashlib.sha256(ascii((repo, must_succeed, *patterns)).encode()).hexdigest()
