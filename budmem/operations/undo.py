"""Undo one of this clone's recent writes, or restore retired or superseded entries.

The undo log records one step for each command, tool call or form. Undoing a step is a three-way
merge, entry by entry, of each file as it is now, as it was after the step, and as it was before.
"""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from budmem.config import is_curated
from budmem.entry import BLANK, LONG_LISTS, Entry, shorten
from budmem.errors import GuardedError, InvalidInputError, StoreError
from budmem.markdown import annotations, splice
from budmem.markdown.parse import parse
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.reconcile import memories_of
from budmem.recall.index.typed_secrets import screen_for
from budmem.store import Store, hashlist, location, writer
from budmem.store.git.merge_driver import merge_texts
from budmem.store.local import activity_log, inbox, undo_log
from budmem.store.local.undo_log import RecordedChange, Step
from budmem.text.lines import without_bom
from budmem.writing import editing, guard_safety, life_cycle, lookup

log = logging.getLogger(__name__)

_CANDIDATE_WIDTH = 80
_LISTS = {
    hashlist.DISMISSED: "dismissed a finding",
    hashlist.ALLOWLIST: f"changed {hashlist.ALLOWLIST}",
    hashlist.SHARED_RULES: "changed which rule files are shared",
}


class WriteEndsGuardError(GuardedError):
    """Undoing the write `write_id` would weaken a guard, and the user has not confirmed that."""

    def __init__(self, problem: str, write_id: str) -> None:
        super().__init__(problem)
        self.write_id = write_id


@dataclass(frozen=True)
class PastWrite:
    """A recorded write, as `undo` describes it to the user."""

    id: str
    time: float
    did: list[str]  # phrases, such as "added k3f6a2xq (Use structlog)"
    dropped: list[Entry] = field(default_factory=list)  # entries whose text the undo removes


class _Effect(NamedTuple):
    """An entry before and after a change. None means that the entry does not exist."""

    old: Entry | None
    new: Entry | None


@dataclass
class _Reversal:
    """The plan for undoing a recorded write in one store. `_plan` fills in the last four fields."""

    holder: Corpus
    changes: list[RecordedChange]
    written: list[_Effect]  # what the original write did to entries
    now: dict[str, str] = field(default_factory=dict)  # each affected file's text, by path
    later: dict[str, str] = field(default_factory=dict)  # each file's text after the undo, by path
    moves: list[writer.Move] = field(default_factory=list)
    effects: list[_Effect] = field(default_factory=list)


@reconciled
def last_writes(corpus: Corpus) -> list[PastWrite]:
    """Return the writes that `undo` can take back, the newest first."""
    return [_read(corpus, step)[0] for step in _steps(corpus) if not step.is_forget]


@reconciled
def undo(
    corpus: Corpus, step_id: str | None = None, *, by_user: bool = False, dry_run: bool = False
) -> PastWrite:
    """Undo the last write, or the write with this id, and return a description of that write.

    If that would weaken a guard, raise WriteEndsGuardError, unless `by_user` says that the user has
    confirmed it.
    """
    corpus = corpus.unscreened
    step = _chosen(corpus, step_id)
    with ExitStack() as locks:
        for store in _changes_by_store(corpus, step):
            if not store.root.is_dir():
                raise StoreError(
                    f"The store in {store.root} is gone, so its write cannot be undone."
                )
            # Lock through the same Store object that will write. A second Store object for the same
            # folder would block on this lock.
            locks.enter_context(corpus.open(store).store.locked())
        # Read the step again under the locks, since another process may have undone it.
        write, reversals = _read(corpus, _chosen(corpus, step.id))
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
        for reversal in reversals:
            screen = screen_for(reversal.holder.store)
            kept = {new.text for _, new in reversal.effects if new}
            # An annotation is an entry that only adds fields, such as guards, to a rule in a file
            # like AGENTS.md. The rule's text stays in that file when the annotation is removed, so
            # do not report the text as dropped.
            own = [old for old, _ in reversal.effects if old and not old.is_annotation]
            write.dropped.extend(screen(old) for old in own if old.text not in kept)
        if not dry_run:
            _carry_out(corpus, step, reversals)
    for loss in losses:
        log.warning(
            "This %s %s.", "would end or narrow" if dry_run else "has ended or narrowed", loss
        )
    return write


def is_recorded(corpus: Corpus, step_id: str) -> bool:
    return any(step.id == step_id and not step.is_forget for step in _steps(corpus))


@reconciled
def restore(corpus: Corpus, ids: Sequence[str], *, by_user: bool) -> list[Entry]:
    """Make retired or superseded entries current again.

    `by_user` says that the user has confirmed this. That is needed in one case only: a restored
    entry would supersede an entry of a parent folder's store, and that entry has guards.
    """
    entries = lookup.get_all(corpus, ids)
    with editing.journaled(corpus, "restore", entries):
        return life_cycle.restore(corpus, entries, by_user=by_user)


def _stores_with_logs(corpus: Corpus) -> list[Store]:
    """Return the stores whose undo logs may hold a write made from the current store.

    These are the current store and the personal store, which keeps a separate log.
    """
    if corpus.store.personal:
        return [corpus.store]
    return [corpus.store, Store(location.personal_root(), seen_from=corpus.store)]


def _steps(corpus: Corpus) -> list[Step]:
    """Return the writes in the undo logs, newest first, stopping at the latest `budmem forget`.

    Normally, only the writes made from this git working tree are returned. But if the open store is
    the user's personal store, the writes made from every project are returned.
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
    for step in _steps(corpus):
        if step_id is None or step.id == step_id.strip().lower():
            if step.is_forget:
                raise InvalidInputError(
                    "`forget` cannot be undone, and neither can a write before it."
                    " Git has what was committed."
                )
            return step
    if step_id is not None:
        raise InvalidInputError(
            "No write that can be undone has that id. `budmem undo --list` shows them."
        )
    raise InvalidInputError(
        f"There is nothing to undo. budmem keeps a clone's last {undo_log.MOST_STEPS} writes,"
        f" for {undo_log.KEPT_DAYS} days."
    )


def _changes_by_store(corpus: Corpus, step: Step) -> dict[Store, list[RecordedChange]]:
    """Group the changes of one recorded write, `step`, by the store in which they were made.

    The stores are sorted by path. `undo` locks them in that order.
    """
    changes = defaultdict[Path, list[RecordedChange]](list)
    for store in _stores_with_logs(corpus):
        for change in undo_log.changes_of(store, step.id):
            changes[change.root].append(change)
    known = {each.store.root: each.store for each in corpus.stores if not each.store.included_by}
    return {
        known.get(root) or Store(root, seen_from=corpus.store): changes[root]
        for root in sorted(changes)
    }


def _read(corpus: Corpus, step: Step) -> tuple[PastWrite, list[_Reversal]]:
    """Return a description of a recorded write, and a `_Reversal` for each store that it changed.

    Only the undo log is read, not the files as they are now. `_plan` completes each `_Reversal`
    later.
    """
    reversals, did = [], list[str]()
    for store, changes in _changes_by_store(corpus, step).items():
        files = [change for change in changes if change.kind == "file"]
        before = {change.path: change.before or "" for change in reversed(files)}
        written = _effects(before, {change.path: change.after for change in files})
        reversals.append(_Reversal(corpus.open(store), changes, written))
        did += _phrases(store, changes, written)
    paths = {change.path for each in reversals for change in each.changes if change.path}
    return PastWrite(step.id, step.time, did or [f"changed {', '.join(sorted(paths))}"]), reversals


def _effects(
    before: Mapping[str, str],
    after: Mapping[str, str],
    elsewhere: Callable[[str], list[Entry]] = lambda entry_id: [],
) -> list[_Effect]:
    """Return the old and new version of each entry that differs between two sets of files.

    `before` and `after` map paths to texts. `elsewhere` returns the copies of an entry in other
    files, by its id. An entry whose line numbers alone changed is left out.
    """
    old, new = defaultdict[str, list[Entry]](list), defaultdict[str, list[Entry]](list)
    for texts, places in ((before, old), (after, new)):
        for path in sorted(texts.keys() - set(hashlist.ALL)):
            for entry in parse(texts[path], path).entries:
                places[entry.id].append(entry)

    def content(places: list[Entry]) -> list[dict[str, object]]:
        return [vars(place) | {"line": 0, "end_line": 0} for place in places]

    def joined(places: list[Entry]) -> Entry | None:
        return next(iter(memories_of(sorted(places, key=lambda place: place.path))), None)

    return [
        _Effect(joined(old[key] + elsewhere(key)), joined(new[key] + elsewhere(key)))
        for key in {**old, **new}
        if content(old[key]) != content(new[key])
    ]


def _phrases(
    store: Store, changes: Sequence[RecordedChange], effects: Sequence[_Effect]
) -> Iterator[str]:
    """Yield a phrase for each change in one store, such as "added k3f6a2xq (Use structlog)"."""
    screen = screen_for(store)
    whose = "your personal " if store.personal else ""
    for old, new in effects:
        yield f"{_verb(old, new)} {whose}{lookup.name_of(screen(new or old or BLANK))}"
    for change in changes:
        if change.kind == "move":
            yield f"moved {change.before} to {change.after}"
        elif change.kind == "answer":
            verb = "declined" if change.after == "declined" else "accepted"
            rows = json.loads(change.before or "")["candidates"]
            quotes = [
                f"({shorten(json.loads(data)['text'], _CANDIDATE_WIDTH)})" for _, data in rows
            ]
            yield " ".join([verb, "the lesson", change.path, *quotes])
        elif change.path in _LISTS:
            yield _LISTS[change.path]


def _verb(old: Entry | None, new: Entry | None) -> str:
    """Return the verb for what a write did to an entry."""
    if not new:
        return "removed the cues and guards of" if old and old.is_annotation else "removed"
    # `repeats` lists the times that a user had to tell an agent a rule again. budmem never edits a
    # file like AGENTS.md. So for a rule in such a file, the first repeat is saved in a new entry,
    # called an annotation. The verb for that should be "recorded a repeat of", not "added". To get
    # it, act as if the annotation had existed before, with only its text.
    was = old or replace(BLANK, text=new.text if new.is_annotation else "")
    is_same = all(getattr(was, name) == getattr(new, name) for name in ("text", *LONG_LISTS))
    if is_same and set(new.repeats) - set(was.repeats):
        return "recorded a repeat of"
    if not old:
        return "added cues or guards to" if new.is_annotation else "added"
    if old.state != new.state:
        return "restored" if new.state == "current" else new.state
    return "promoted" if is_curated(new.path) and not is_curated(old.path) else "changed"


def _plan(reversal: _Reversal) -> None:
    """Compute the file texts and moves that undo a write, and store them in `reversal`.

    Raise StoreError if the write cannot be undone.
    """
    store, index = reversal.holder.store, reversal.holder.index
    now, later = reversal.now, reversal.later
    for change in reversed(reversal.changes):
        if change.kind == "file":
            if change.path not in now:
                now[change.path] = later[change.path] = store.read(change.path)
            later[change.path] = _reverted(change, later[change.path])
        elif change.kind == "move":
            reversal.moves += _move_back(store, change)
    index.refresh()

    def elsewhere(entry_id: str) -> list[Entry]:
        return [place for place in index.places(entry_id) if place.path not in now]

    reversal.effects = _effects(now, later, elsewhere)
    for old, new in reversal.written:
        if new and not old and (moved := elsewhere(new.id)):
            raise StoreError(f"{new.id} is in {moved[0].path} by now.")


def _refuse_if_absent(reversals: Sequence[_Reversal]) -> None:
    """Raise StoreError if the write to undo is not present in the current files.

    The write may have been made on another git branch. Raising keeps it in the undo log, so that
    the user can still undo it on that branch.
    """
    kinds = {change.kind for each in reversals for change in each.changes}
    changes_files = any(each.moves or each.now != each.later for each in reversals)
    if kinds & {"file", "move"} and not changes_files and "undoing" not in kinds:
        raise StoreError("It is not in the files as they are now. Perhaps it is on another branch.")


def _reverted(change: RecordedChange, now: str) -> str:
    """Return a file's text with a change taken back. `now` is empty if the file is not there."""
    before = change.before or ""
    if now in (change.after, before):
        return before
    if change.path in hashlist.ALL:
        old, new = set(hashlist.items_of(before)), set(hashlist.items_of(change.after))
        return hashlist.with_items(hashlist.without_items(now, new - old), sorted(old - new))
    if not now:
        raise StoreError(f"{change.path} has been moved or deleted since.")
    if parse(now, change.path).conflicted:
        raise StoreError(f"{change.path} has git conflict markers. Run `budmem resolve` first.")
    # The change created this file, and somebody has edited it since. So remove only the entries
    # that the change wrote, and keep the file's title.
    if change.before is None:
        before = splice.without_entries(parse(change.after, change.path))
    # Undo by a three-way merge. The base is the text after the change, one side is the current
    # text, and the other side is the text before the change.
    text, conflicts = merge_texts(change.after, now, before, path=change.path)
    if conflicts:
        raise StoreError(
            f"What it wrote in {change.path} has been changed since, and that change would be lost."
        )
    # If the change created the file and only its title is left, return "" so that it is deleted.
    # Ignore whitespace in the comparison, since git may have converted the line ends.
    is_bare = change.before is None and without_bom(text).split() == before.split()
    return "" if is_bare else text


def _move_back(store: Store, change: RecordedChange) -> list[writer.Move]:
    """Return the move that puts an archived log back, or none if it is back already."""
    source, target = change.after, change.before or ""
    is_at_source, is_at_target = (os.path.lexists(store.root / path) for path in (source, target))
    if is_at_source and is_at_target:
        raise StoreError(f"There is another {target} by now.")
    if not (is_at_source or is_at_target):
        raise StoreError(f"{source} has been moved or deleted since.")
    return [writer.Move(location.log_date(target) or "", source, target)] if is_at_source else []


def _guard_losses(corpus: Corpus, reversal: _Reversal) -> list[str]:
    """Describe the guards that an undo would remove or narrow.

    The write being undone may have moved a guard from entry A to entry B. The undo then moves the
    guard back to A, which does not count as a loss.
    """
    store = reversal.holder.store
    heirs = _with_rules(reversal.holder, [new for _, new in reversal.effects if new])
    at_risk = _with_rules(reversal.holder, [old for old, _ in reversal.effects if old])
    for old, new in reversal.effects:
        was_overridden = life_cycle.overridden_by(corpus, store, old) if old else []
        overridden = life_cycle.overridden_by(corpus, store, new) if new else []
        at_risk += [rule for rule in overridden if rule not in was_overridden]
        heirs += [rule for rule in was_overridden if rule not in overridden]
    losses = {entry.id: guard_safety.loss(store, entry, heirs) for entry in at_risk}
    return [f"these guards of {entry_id}: {lost}" for entry_id, lost in losses.items() if lost]


def _with_rules(holder: Corpus, entries: Sequence[Entry]) -> list[Entry]:
    """Return `entries` with each annotation replaced by the rule that it belongs to.

    An annotation is an entry that adds guards or other fields to a rule in a file like AGENTS.md.
    Its guards count only once they are joined to that rule, so the returned rule carries them. An
    annotation is left out if its rule is not found, or may have changed its meaning.
    """
    detached = [entry for entry in entries if entry.state == "detached"]
    ties = annotations.follow(detached, holder.index.rules()) if detached else []
    return [entry for entry in entries if not entry.is_annotation] + [
        annotations.joined(rule, annotation)
        for annotation, fate, rule in ties
        if rule and fate == "followed"
    ]


def _carry_out(corpus: Corpus, step: Step, reversals: Sequence[_Reversal]) -> None:
    """Apply a planned undo to the files and the inbox.

    The step is removed from the undo log last, so that running `undo` again after a crash finishes
    the job.
    """
    undo_log.mark_as_undoing(reversals[0].holder.store, step.id)
    for reversal in reversals:
        for change in reversal.changes:
            if change.kind == "answer":
                inbox.put_back(reversal.holder.store, change.path, change.before or "")
    for reversal in reversals:
        store, now, later = reversal.holder.store, reversal.now, reversal.later
        created = {change.path for change in reversal.changes if change.before is None}
        # Write the files that grow first. If an entry is moving between files, a crash then
        # duplicates it instead of losing it.
        for _, path in sorted((len(now[path]) - len(later[path]), path) for path in now):
            store.rewrite(path, partial(_unless_changed, reversal, path))
            if path in created:
                store.delete_if_empty(path)
        if reversal.moves:
            writer.move_all(store, reversal.moves)
        reversal.holder.index.refresh()
        ids = [(old or new or BLANK).id for old, new in reversal.effects[: activity_log.MOST_IDS]]
        activity_log.record(store, "undo", ids=ids)
    for store in _stores_with_logs(corpus):
        undo_log.drop_step(store, step.id)


def _unless_changed(reversal: _Reversal, path: str, text: str) -> str:
    if text != reversal.now[path]:
        raise StoreError(f"{path} has just been changed. Run `budmem undo` again.")
    return reversal.later[path]
