"""Find the rules that a turn's change raises."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from budmem.errors import BudmemError
from budmem.guards.raising import Raised
from budmem.operations import guards
from budmem.operations.turns import questions
from budmem.operations.turns.questions import Question
from budmem.operations.turns.start import due_at_end, file_key
from budmem.store import Store, relatives
from budmem.store.git import checkpoints, diffs, own_work
from budmem.store.local import guard_state, journal
from budmem.store.local.turn_state import Facts


def raised_in(turn: Facts, starts: Sequence[Any], foreign: set[str]) -> list[Question]:
    """Return the rules raised in each working tree that has a checkpoint, the surest first.

    A file in `foreign` raises no rule, but can be the companion change that a rule requires.
    """
    found: list[Question] = []
    for root, repo, checkpoint in starts:
        store = Store(Path(root))
        try:
            found += _raised_in_tree(
                turn, store, Path(repo), checkpoints.unpacked(checkpoint), foreign
            )
        except (BudmemError, OSError) as error:
            journal.record(store, "unguarded", reason=str(error))
    return found


def _raised_in_tree(
    turn: Facts, store: Store, repo: Path, start: checkpoints.Checkpoint, foreign: set[str]
) -> Iterator[Question]:
    work = own_work.since(repo, start)
    for sentence in work.left_out:
        journal.record(store, "unguarded", reason=sentence)
    change = work.change
    own_paths = {
        file.path for file in change if not foreign or file_key(repo / file.path) not in foreign
    }
    if not own_paths:
        return
    folders = dict.fromkeys(path.rpartition("/")[0] for path in diffs.paths_of(change))
    stores = [each for each in relatives.read_with(store, folders) if each.config.hooks]
    guarded = guards.in_force(stores, repo)

    def identify(place: Raised) -> str:
        """Identify a line by its words, since its number moves, and a file by its content."""
        if place.text:
            return ascii((repo, place.path, place.text.split()))
        return ascii((repo, place.path, work.checksums.get(place.path, start.time)))

    for places in questions.raised_by(change, due_at_end(guarded), turn.shared, store, repo):
        if own := [place for place in places if place.path in own_paths]:
            yield questions.question(guarded, own, identify)


def mark_raised(turn: Facts, asked: Sequence[Question]) -> None:
    questions.mark_asked(turn.shared, asked)
    questions.count(asked, "raised")
    for each in asked:
        opened = each.store.seen_from or each.store
        rule = (str(opened.root), each.guard.only_in, str(each.store.root), each.guard.id)
        turn.write("unmended", _keys_until_mended(each)[:1], rule)


def count_mended(turn: Facts, still_raised: Sequence[Question]) -> None:
    """Count the raised rules whose line has since changed, or whose requirement is now met."""
    remaining = {name for each in still_raised for name in _keys_until_mended(each)}
    unmended = turn.read("unmended")
    turn.drop("unmended")
    for name, rule in unmended.items():
        if name in remaining:
            turn.write("unmended", [name], rule)
            continue
        opened, package, holder, entry_id = rule
        for store in relatives.read_with(Store(Path(opened)), [package]):
            if store.root == Path(holder):
                guard_state.count(store, [entry_id], "changed")


def _keys_until_mended(question: Question) -> list[str]:
    """Return the keys that disappear once a rule is mended.

    A requirement has one key for the whole rule, since changing the watched line does not meet it.
    """
    if question.is_requirement:
        return [ascii((question.store.root, question.guard.id))]
    return question.keys
