"""Find the rules that stand in the way of a command, by their `Check before`."""

from collections.abc import Sequence
from pathlib import Path

from budmem.errors import GitError
from budmem.guards.guard import Call, Guard
from budmem.guards.raising import Raised
from budmem.guards.shell import Script
from budmem.operations.turns import coverage, questions, runs
from budmem.operations.turns.questions import Question
from budmem.operations.turns.start import Guarded
from budmem.store import Store
from budmem.store.git.diffs import FileChange
from budmem.store.local import journal
from budmem.store.local.turn_state import Facts

_OF_COMMANDS = ("missing-command", "hidden-status")


def raised_before(
    conversation: Facts, store: Store, guarded: Guarded, call: Call, script: Script
) -> list[Question]:
    """Return the unmet requirements of a shell line's commands, and the unasked watches."""
    # Leave out the bans, which are checked before each tool and at the end of the turn.
    watches = [
        guard._replace(forbid_edits=(), forbid_texts=())
        for own in guarded.values()
        for guard in own
    ]
    for position, command in enumerate(script.commands):
        due = [
            guard
            for guard in watches
            if guard.check_before and runs.is_among(guard.check_before, command)
        ]
        repo = runs.repo_of(store, call, command) if due else None
        if not repo:
            continue
        try:
            found = _raised(conversation, store, guarded, due, repo, script, position)
            if found:
                return found
        except GitError as error:
            journal.record(store, "unguarded", reason=str(error))
    return []


def _raised(
    conversation: Facts,
    store: Store,
    guarded: Guarded,
    due: Sequence[Guard],
    repo: Path,
    script: Script,
    position: int,
) -> list[Question]:
    covered = coverage.covered_by(repo, script.commands[position], script.commands[:position])
    written = set(runs.written_by(store, repo, script, before=position)) - {
        file.path for file in covered.change
    }
    change = [*covered.change, *(FileChange(path, path) for path in sorted(written))]

    def identify(place: Raised) -> str:
        """Identify a place, so that a watch on whole files is asked about once for all files."""
        line = (place.path, place.text.split()) if place.text else None
        return ascii((repo, covered.name, line))

    def is_met_in_line(place: Raised) -> bool:
        """Whether the same line runs the required command, as `make test && git commit` does.

        The command itself counts too, or a command that requires itself could never run.
        """
        return any(
            runs.is_among(place.guard.require_commands, script.commands[at])
            and place.path not in runs.written_by(store, repo, script, after=at, before=position)
            for at in (*script.commands[position].needs, position)
        )

    found = []
    for places in questions.raised_by(change, due, conversation, store, repo):
        left = [each for each in places if not (each.kind in _OF_COMMANDS and is_met_in_line(each))]
        if left:
            found.append(questions.question(guarded, left, identify))
    watches = [each for each in found if not each.is_requirement]
    return [each for each in found if each.is_requirement] + questions.not_yet_asked(
        conversation, watches
    )
