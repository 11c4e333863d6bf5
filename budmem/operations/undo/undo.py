"""List this clone's last writes, and take one back."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from budmem.entry import Entry
from budmem.errors import GuardedError, InvalidInputError, StoreError
from budmem.operations.undo import effects
from budmem.operations.undo.effects import Effect, of_write
from budmem.operations.undo.reverting import reverted
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.suspects import screen_for
from budmem.store import Store, archive, location
from budmem.store.local import inbox, journal, undo_log
from budmem.store.local.undo_log import Change, Step
from budmem.writing import guarding, life_cycle

log = logging.getLogger(__name__)

_FORGET = (
    "`forget` cannot be undone, and neither can a write before it. Git has what was committed."
)


class WriteEndsGuardError(GuardedError):
    """Undoing the write `write_id` would weaken a guard, and the user has not said so."""

    def __init__(self, problem: str, write_id: str) -> None:
        super().__init__(problem)
        self.write_id = write_id


@dataclass(frozen=True)
class Write:
    """A step of the undo record, as the user is told of it."""

    id: str
    time: float
    did: list[str]  # phrases, such as "added k3f6a2xq (Use structlog)"
    dropped: list[Entry] = field(default_factory=list)  # entries whose words the undo removes


@dataclass
class _Reversal:
    """What taking a step back does in one store."""

    holder: Corpus
    changes: list[Change]
    # Each file's text now, and after the undo.
    texts: dict[str, tuple[str, str]] = field(default_factory=dict)
    moves: list[archive.Move] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)

    @cached_property
    def written(self) -> list[Effect]:
        """What the step itself did to entries."""
        return of_write(self.changes)


@reconciled
def last_writes(corpus: Corpus) -> list[Write]:
    """The writes that `undo` can take back, the newest first."""
    steps = [step for step in _steps(corpus) if not step.is_forget]
    return [_described(step, _by_store(corpus, step)) for step in steps]


def is_recorded(corpus: Corpus, step_id: str) -> bool:
    return any(step.id == step_id and not step.is_forget for step in _steps(corpus))


@reconciled
def undo(
    corpus: Corpus, step_id: str | None = None, *, by_user: bool = False, dry_run: bool = False
) -> Write:
    """Take back the last write, or the write with this id. Weakening a guard needs `by_user`."""
    corpus = corpus.unscreened
    step = _chosen(corpus, step_id)
    reversals = _by_store(corpus, step)
    with ExitStack() as locks:
        for reversal in reversals:
            if not reversal.holder.store.root.is_dir():
                raise StoreError(
                    f"The store in {reversal.holder.store.root} is gone, so its write cannot be"
                    " undone."
                )
            locks.enter_context(reversal.holder.store.locked())
        # Read the step again under the locks, since another process may have undone it.
        reversals = _by_store(corpus, _chosen(corpus, step.id))
        write = _described(step, reversals)
        try:
            for reversal in reversals:
                _plan(reversal)
            _refuse_if_absent(reversals)
        except StoreError as error:
            raise StoreError(
                f"The write that {write.did[0]} cannot be undone. {error} Nothing was changed."
                " `budmem undo --list` shows the writes before it."
            ) from None
        losses = [loss for reversal in reversals for loss in _guard_losses(corpus, reversal)]
        if losses and not by_user:
            message = (
                f"Undoing the write that {write.did[0]} would end or narrow {'; '.join(losses)}"
            )
            raise WriteEndsGuardError(message, step.id)
        write = replace(
            write, dropped=[entry for reversal in reversals for entry in _dropped(reversal)]
        )
        if not dry_run:
            _carry_out(corpus, step, reversals)
    for loss in losses:
        log.warning(
            "This %s %s.", "would end or narrow" if dry_run else "has ended or narrowed", loss
        )
    return write


def _stores_with_logs(corpus: Corpus) -> list[Store]:
    """The stores whose undo logs may hold a write made here.

    The personal store keeps a log of its own.
    """
    if corpus.store.personal:
        return [corpus.store]
    return [corpus.store, Store(location.personal_root(), seen_from=corpus.store)]


def _steps(corpus: Corpus) -> list[Step]:
    """Return the recorded steps, the newest first, back to the latest `forget`.

    When the personal store is the one opened, steps made in any project count.
    """
    made_in = None if corpus.store.personal else corpus.store.base
    recorded = [
        step
        for store in _stores_with_logs(corpus)
        for step in undo_log.steps(store, made_in=made_in)
    ]
    steps: dict[str, Step] = {}
    for step in sorted(recorded, key=lambda step: -step.time):
        steps.setdefault(step.id, step)
        if step.is_forget or len(steps) == undo_log.MOST_STEPS:
            break
    return list(steps.values())


def _chosen(corpus: Corpus, step_id: str | None) -> Step:
    steps = _steps(corpus)
    if step_id is not None:
        steps = [step for step in steps if step.id == step_id.strip().lower()]
        if not steps:
            raise InvalidInputError(
                "No write that can be undone has that id. `budmem undo --list` shows them."
            )
    if not steps:
        raise InvalidInputError(
            f"There is nothing to undo. budmem keeps a clone's last {undo_log.MOST_STEPS} writes,"
            f" for {undo_log.KEPT_DAYS} days."
        )
    if steps[0].is_forget:
        raise InvalidInputError(_FORGET)
    return steps[0]


def _by_store(corpus: Corpus, step: Step) -> list[_Reversal]:
    """Group a write's changes by store.

    The stores are sorted by folder, since their locks are taken in that order.
    """
    changes = defaultdict[Path, list[Change]](list)
    for store in _stores_with_logs(corpus):
        for change in undo_log.changes_of(store, step.id):
            changes[change.root].append(change)
    return [_Reversal(_holder(corpus, root), changes[root]) for root in sorted(changes)]


def _holder(corpus: Corpus, root: Path) -> Corpus:
    known = [
        each for each in corpus.stores if each.store.root == root and not each.store.included_by
    ]
    return known[0] if known else corpus.open(Store(root, seen_from=corpus.store))


def _described(step: Step, reversals: Sequence[_Reversal]) -> Write:
    did: list[str] = []
    for each in reversals:
        did += effects.phrases(each.holder.store, each.changes, each.written)
    paths = dict.fromkeys(
        change.path for each in reversals for change in each.changes if change.path
    )
    return Write(step.id, step.time, did or [f"changed {', '.join(paths)}"])


def _plan(reversal: _Reversal) -> None:
    """Fill in what is to be written, or raise the reason why the step cannot be taken back."""
    store, index = reversal.holder.store, reversal.holder.index
    for change in reversed(reversal.changes):
        if change.kind == "file":
            if change.path in reversal.texts:
                now, so_far = reversal.texts[change.path]
            else:
                now = so_far = store.read(change.path)
            reversal.texts[change.path] = now, reverted(change, so_far)
        elif change.kind == "move":
            reversal.moves += _move_back(store, change)
    index.refresh()
    old = effects.places_by_id({path: now for path, (now, _) in reversal.texts.items()})
    new = effects.places_by_id({path: later for path, (_, later) in reversal.texts.items()})
    for key in effects.changed_ids(old, new):
        elsewhere = [place for place in index.places(key) if place.path not in reversal.texts]
        versions = (effects.joined([*each.get(key, ()), *elsewhere]) for each in (old, new))
        reversal.effects.append(Effect(*versions))
    for before, added in reversal.written:
        if added and not before:
            moved = [place for place in index.places(added.id) if place.path not in reversal.texts]
            if moved:
                raise StoreError(f"{moved[0].id} is in {moved[0].path} by now.")


def _refuse_if_absent(reversals: Sequence[_Reversal]) -> None:
    """Refuse to undo a step that is not in the files. It stays recorded for another branch."""
    kinds = {change.kind for each in reversals for change in each.changes}
    changes_files = any(
        each.moves or any(now != later for now, later in each.texts.values()) for each in reversals
    )
    if kinds & {"file", "move"} and not changes_files and "undoing" not in kinds:
        raise StoreError("It is not in the files as they are now. Perhaps it is on another branch.")


def _move_back(store: Store, change: Change) -> list[archive.Move]:
    source, target = change.after, change.before or ""
    is_at_source, is_at_target = (os.path.lexists(store.root / path) for path in (source, target))
    if is_at_source and is_at_target:
        raise StoreError(f"There is another {target} by now.")
    if not (is_at_source or is_at_target):
        raise StoreError(f"{source} has been moved or deleted since.")
    return [archive.Move(location.log_date(target) or "", source, target)] if is_at_source else []


def _guard_losses(corpus: Corpus, reversal: _Reversal) -> list[str]:
    """Describe the guards that the undo weakens. A guard that returns to its old entry is kept."""
    store = reversal.holder.store
    heirs = [effect.new for effect in reversal.effects if effect.new]
    at_risk = [effect.old for effect in reversal.effects if effect.old]
    for old, new in reversal.effects:
        was_overridden = life_cycle.overridden_by(corpus, store, old) if old else []
        overridden = life_cycle.overridden_by(corpus, store, new) if new else []
        at_risk += [rule for rule in overridden if rule not in was_overridden]
        heirs += [rule for rule in was_overridden if rule not in overridden]
    losses = {entry.id: guarding.loss(store, entry, heirs) for entry in at_risk}
    return [f"these guards of {entry_id}: {lost}" for entry_id, lost in losses.items() if lost]


def _dropped(reversal: _Reversal) -> list[Entry]:
    """Return the entries whose words the undo removes, so that the user can be shown them."""
    screen = screen_for(reversal.holder.store)
    remaining = {effect.new.text for effect in reversal.effects if effect.new}
    return [
        screen(effect.old)
        for effect in reversal.effects
        if effect.old and effect.old.text not in remaining
    ]


def _carry_out(corpus: Corpus, step: Step, reversals: Sequence[_Reversal]) -> None:
    """Write the reversals. The step is dropped last, so a second `undo` finishes after a crash."""
    undo_log.mark_as_undoing(reversals[0].holder.store, step.id)
    for reversal in reversals:
        for change in reversal.changes:
            if change.kind == "answer":
                inbox.put_back(reversal.holder.store, change.path, change.before or "")
    for reversal in reversals:
        store = reversal.holder.store
        # Files that grow come first: a crash then leaves a copy too many, and never too few.
        for path, (now, later) in sorted(
            reversal.texts.items(), key=lambda item: len(item[1][0]) - len(item[1][1])
        ):
            store.rewrite(path, partial(_unless_changed, path, now, later))
            if any(change.path == path and change.before is None for change in reversal.changes):
                store.delete_if_empty(path)
        if reversal.moves:
            archive.move_all(store, reversal.moves)
        reversal.holder.index.refresh()
        ids = [entry.id for effect in reversal.effects if (entry := effect.old or effect.new)]
        journal.record(store, "undo", ids=ids[: journal.MOST_IDS])
    for store in _stores_with_logs(corpus):
        undo_log.drop_step(store, step.id)


def _unless_changed(path: str, planned_from: str, later: str, text: str) -> str:
    if text != planned_from:
        raise StoreError(f"{path} has just been changed. Run `budmem undo` again.")
    return later
