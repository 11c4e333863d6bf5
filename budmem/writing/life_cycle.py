"""The states of an entry, and the moves between them, which every front end uses.

| Move                       | A current entry | A retired one     | A superseded one             |
|----------------------------|-----------------|-------------------|------------------------------|
| give it cues or guards     | stays current   | refused           | refused                      |
| reword, merge, promote     | stays current   | becomes current   | refused                      |
| say it again (`intake`)    | stays current   | becomes current   | stays; a new entry is added  |
| retire                     | is retired      | stays             | stays                        |
| supersede                  | is superseded   | is superseded     | refused if it has a successor|
| restore                    | stays current   | becomes current   | becomes current              |
| remove (forget, prune)     | is gone         | is gone           | is gone                      |

An annotation whose rule is gone is detached. It can be retired, removed, or given to another rule
by `review --fix`.

A move that weakens a guard says so, and is refused unless it is `by_user`. Each move takes the lock
and reads its entries again. Writes are ordered so that a crash leaves one current entry too many,
never too few, and making the move again finishes it.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

from budmem.config import is_curated
from budmem.entry import LONG_LISTS, SECTION_SEPARATOR, Entry, file_of, fingerprint, is_guarding
from budmem.errors import InvalidInputError
from budmem.markdown import sections
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.index.reconcile import memories_of
from budmem.store import Store, hashlist, writer
from budmem.store.git.privacy import private_paths
from budmem.store.local import guard_state
from budmem.writing import editing, guard_safety, lookup, succession

log = logging.getLogger(__name__)

_CURRENT: Mapping[str, Any] = {"stale": None, "superseded": False}


def check_cues_and_guards(corpus: Corpus, entry: Entry, changes: Mapping[str, Any]) -> None:
    """Raise if `changes` sets new cues or guards on an entry that is not current.

    A cue is a phrase that says when to send the entry to an agent, such as "adding a migration".
    Only current entries are sent or enforced, so the new cues and guards would have no effect.
    """
    given = [name for name in LONG_LISTS if changes.get(name)]
    if entry.state != "current" and any(changes[name] != getattr(entry, name) for name in given):
        raise not_current(corpus, entry)


def check_revivable(corpus: Corpus, entry: Entry) -> None:
    """Raise if an entry may not be reworded, have text merged into it, or be copied to MEMORY.md.

    Two kinds of entry are refused. One is a superseded entry. The other is an annotation: an entry
    that only holds extra fields, such as guards, for a rule in a file like AGENTS.md.
    """
    if entry.state == "superseded" or entry.is_annotation:
        raise not_current(corpus, entry)


def check_fold(corpus: Corpus, entry: Entry, other: Entry) -> None:
    """Raise if merging `other` into `entry` would change who can see the text of `other`.

    Agents see only current entries. So a current text may not go into a superseded entry, and a
    text that is not current may not go into a current entry. Teammates do not see files that git
    ignores. So git must ignore either all of the two entries' files or none of them.
    """
    if other.state == "current":
        check_revivable(corpus, entry)
    elif entry.state == "current":
        raise not_current(corpus, other)
    files = {path for each in (entry, other) for path in (each.path, each.log_path) if path}
    private = private_paths(corpus.holder_of(entry).store, files)
    if private and private != files:
        raise InvalidInputError(
            f"Git ignores {min(private)}, so it is private, and {min(files - private)} is not."
            " Their entries cannot be merged. Edit one and forget the other."
        )


def check_supersede(corpus: Corpus, old: Entry, new: Entry, *, by_user: bool) -> bool:
    """Raise if `new` may not replace `old`. `new` need not be stored yet.

    It may not if another entry has already replaced `old`, or if guards would be lost without the
    user's consent.

    Return whether guards on `new` can stand in for those of `old`. They can if they would apply to
    the same people. They cannot if, for example, only `new` is in a file that git ignores.
    """
    successor = succession.current_successor(corpus, old) if old.superseded else None
    if successor and fingerprint(successor.text) != fingerprint(new.text):
        raise InvalidInputError(
            f"{old.id} is already superseded by {lookup.name_of(successor)}. Replace that one."
        )
    is_heir = _is_heir(corpus, old, new)
    guard_safety.require_user(
        corpus.holder_of(old).store, old, [new] if is_heir else [], by_user=by_user
    )
    return is_heir


def _is_heir(corpus: Corpus, old: Entry, new: Entry) -> bool:
    """Return whether guards on `new` would apply to everybody that the guards of `old` apply to.

    They would not in two cases. One is that `budmem allow` has suspended the guards of `new` but
    not those of `old`. The other is that git ignores the file of `new` but not that of `old`, so
    teammates would never get `new`.
    """
    if not is_guarding(old):
        return True
    lifted = guard_state.lifts(corpus.store, corpus.store.base)
    if new.id in lifted and old.id not in lifted:
        return False
    return not succession.is_private(corpus, new) or succession.is_private(corpus, old)


def not_current(corpus: Corpus, entry: Entry) -> InvalidInputError:
    """Build the error for an entry that is not current, with the command that would fix that."""
    if entry.state == "detached":
        return InvalidInputError(
            f"{entry.id} holds the cues and guards of a rule that is gone or reversed."
            f" `budmem review --fix {entry.id} --to RULE` gives them to a rule,"
            f" and `--retire {entry.id}` ends them."
        )
    successor = succession.current_successor(corpus, entry)
    instead = f" Its successor is {lookup.name_of(successor)}." if successor else ""
    return InvalidInputError(
        f"{entry.id} is {entry.state},"
        f" so agents do not get it.{instead} `budmem restore {entry.id}` makes it current."
    )


def retire(corpus: Corpus, entries: Sequence[Entry]) -> list[Entry]:
    """Retire entries at the user's request. An entry that is already retired keeps its date."""
    today = date.today().isoformat()
    lookup.by_owner(corpus, entries)  # raises if one is read-only, like a CLAUDE.md rule
    with editing.locked(corpus, entries) as entries:
        return _end(
            corpus, {each: {"stale": each.stale or today} for each in entries}, by_user=True
        )


def restore(corpus: Corpus, entries: Sequence[Entry], *, by_user: bool = False) -> list[Entry]:
    """Make retired or superseded entries current again, and return them.

    If entry B had replaced entry A, restoring A leaves both A and B current.
    """
    lookup.by_owner(corpus, entries)  # raises if one is read-only, like a CLAUDE.md rule
    with editing.locked(corpus, entries) as entries:
        ended, overrides = {}, []
        for entry in entries:
            if entry.state == "detached":
                raise not_current(corpus, entry)
            owner = corpus.holder_of(entry)
            if any(
                place.state != "current" for place in owner.index.places(entry.id, overrides=False)
            ):
                ended[entry] = _CURRENT
                revived = replace(entry, **_CURRENT)
                for rule in overridden_by(corpus, owner.store, revived):
                    overrides.append((corpus.holder_of(rule).store, rule, [revived]))
        for override in overrides:
            guard_safety.require_user(*override, by_user=by_user)
        editing.change_all(corpus, ended)
        for override in overrides:
            guard_safety.tell_of_loss(*override)
    _release_successors(corpus, entries)
    restored = editing.as_shown(corpus, entries)
    for old, new in zip(entries, restored, strict=True):
        if is_guarding(new) and not is_guarding(old):
            log.info("The guards of %s hold again.", new.id)
    return restored


def _release_successors(corpus: Corpus, restored: Sequence[Entry]) -> None:
    """Remove the restored entries' ids from the Supersedes field of their replacements."""
    ids = {entry.id for entry in restored}
    successors = [new for old in restored for new in succession.successors(corpus, old)]
    with editing.locked(corpus, successors, tie=False) as successors:
        changes = {
            new: {"supersedes": tuple(old for old in new.supersedes if old not in ids)}
            for new in successors
        }
        for new in editing.change_all(corpus, changes):
            if new.state == "current" and new.id not in ids:
                log.info(
                    "%s had replaced it, and is still current."
                    " `budmem review --retire %s` retires that one.",
                    lookup.name_of(new),
                    new.id,
                )


def overridden_by(corpus: Corpus, holder: Store, entry: Entry) -> list[Entry]:
    """Return the entries of parent stores that `entry` overrides.

    In a monorepo, a package such as `apps/web` can have its own store, here `holder`. An entry in
    that store overrides an entry of a parent store by listing its id under Supersedes. A retired
    entry overrides nothing, so for it the list is empty.
    """
    above = [each for each in corpus.stores if holder.lies_within(each.store)]
    named = [] if entry.stale else entry.supersedes
    # Without `overrides=False`, the index would report these entries as superseded, because `entry`
    # overrides them. With it, each entry has the state that is written in its own file.
    return [
        rule
        for each in above
        for rule_id in named
        for rule in memories_of(each.index.places(rule_id, overrides=False))
    ]


def merge(corpus: Corpus, entry: Entry, addition: Entry, *, by_user: bool = False) -> Entry:
    """Add another text and its fields to a stored entry."""
    with editing.locked(corpus, [entry]) as (entry,):
        changes = editing.united(lookup.owner(corpus, entry), entry, addition)
        if addition.state == "current":
            (entry,) = made_current(corpus, [entry], by_user=by_user)
        return editing.change(corpus, entry, changes, by_user=by_user)


def promote(
    corpus: Corpus, entries: Sequence[Entry], section: tuple[str, ...] | None
) -> list[Entry]:
    """Add entries of one store to its MEMORY.md, under `section` or each one's default section."""
    owner = lookup.owner(corpus, entries[0])
    with editing.locked(corpus, entries) as entries:
        if private := leaking(owner, entries):
            raise InvalidInputError(
                f"Git ignores {private[0].path}, so {private[0].id} is private, and MEMORY.md is"
                " not. To share it, move it to a log that git does not ignore."
            )
        write_bullets(owner, made_current(corpus, entries), section)
        return editing.as_shown(corpus, entries)


def made_current(corpus: Corpus, entries: Sequence[Entry], *, by_user: bool = False) -> list[Entry]:
    """Restore any of `entries` that are retired, and return all of `entries`, read afresh.

    Raise if any is superseded, or is an annotation (an entry that only holds extra fields, such as
    guards, for a rule in a file like CLAUDE.md). The caller must hold the lock.
    """
    for entry in entries:
        check_revivable(corpus, entry)
    if retired := [entry for entry in entries if entry.state != "current"]:
        for entry in restore(corpus, retired, by_user=by_user):
            log.info("%s was retired, and is restored.", entry.id)
    return [editing.as_typed(corpus.holder_of(entry), entry) for entry in entries]


def supersede(
    corpus: Corpus,
    old: Entry,
    new: Entry,
    *,
    by_user: bool,
    keep_guards: bool = False,
    given: Mapping[str, Any] | None = None,
) -> Entry:
    """Replace `old` by `new`, and return the updated `new`.

    `given` has fields that the user wants `new` to have. `old` may belong to this store, or be
    inherited from a store in a parent folder. The file of an inherited entry is not changed.
    Instead, `new` lists it under Supersedes, which overrides it in this store only.
    """
    holder = corpus.holder_of(old)
    with corpus.store.locked():
        corpus.refresh()
        if holder is corpus:
            old = editing.tied(corpus, old)
        else:
            old = editing.as_one(holder, editing.as_typed(holder, old))
        # A rule in a file such as CLAUDE.md is never edited, so copy no fields from `old` to it.
        if new.is_rule:
            _end(corpus, {old: {"superseded": True}}, by_user=by_user)
            return new
        new = editing.tied(corpus, new)
        # If the ids are equal, `old` and `new` are two copies of one entry: its bullet in MEMORY.md
        # and its original in a daily log. So there is nothing to replace.
        if new.id == old.id:
            return lookup.get(corpus, new.id)
        taken = succession.changes_for(corpus, old, new, given or {}, keep_guards=keep_guards)
        is_heir = check_supersede(corpus, old, replace(new, **taken), by_user=by_user)
        if taken:
            new = editing.as_typed(corpus, editing.change(corpus, new, taken, by_user=by_user))
        take_place(corpus, old, new)
        heirs = [new] if is_heir else []
        if old.is_inherited:
            log.info(
                "%s is overridden in this package only. %s is unchanged.", old.id, file_of(old)
            )
            guard_safety.tell_of_loss(holder.store, old, heirs)
        else:
            _end(corpus, {old: {"superseded": True}}, by_user=by_user, heirs=heirs)
        return lookup.get(corpus, new.id)


def take_place(corpus: Corpus, old: Entry, new: Entry) -> None:
    """If `old` is in MEMORY.md, put its successor `new` in the same section."""
    if (
        not is_curated(old.path)
        or new.state != "current"
        or (is_curated(new.path) and not new.log_path)
    ):
        return
    if leaking(corpus, [new]):
        log.info("%s stays out of MEMORY.md, because git ignores %s.", new.id, new.path)
        return
    section = None
    if old.section and not is_curated(new.path):
        section = tuple(old.section.split(SECTION_SEPARATOR))
    write_bullets(corpus, [new], section)
    corpus.index.refresh()


def remove(owner: Corpus, entries: Sequence[Entry], *, heir: Entry | None = None) -> None:
    """Delete entries at the user's request, and record them so that no import adds them again.

    The caller must hold the lock. `heir` is the entry that they were merged into, if any.
    """
    entries = [*entries, *filter(None, (editing.other_copy(owner, entry) for entry in entries))]
    by_path = removals(owner, entries)
    # Add the ids and the texts' hashes to memory/.forgotten, so that imports skip these entries.
    # Hash each text exactly as it is in its file, with any secrets still in it.
    places = [place for entry in entries for place in owner.unscreened.index.places(entry.id)]
    marks = [mark for place in places for mark in (place.id, fingerprint(place.text))]
    hashlist.add(owner.store, hashlist.FORGOTTEN, marks)
    for path, changes in by_path.items():
        writer.revise(owner.store, path, changes)
    for entry in entries:
        guard_safety.tell_of_loss(owner.store, entry, [heir] if heir else [])


def removals(
    owner: Corpus, entries: Sequence[Entry]
) -> dict[str, dict[str, Callable[[Entry], None]]]:
    """Return the changes that would delete `entries`, grouped by file. Nothing is written.

    Each change is tried in memory, so this raises early if any file cannot be changed.
    """
    by_path = defaultdict[str, dict[str, Callable[[Entry], None]]](dict)
    for entry in entries:
        for place in owner.index.places(entry.id):
            by_path[place.path][place.id] = lambda _: None
    for path, changes in by_path.items():
        writer.revised(writer.load(owner.store, path), changes)
    return dict(sorted(by_path.items()))


def _end(
    corpus: Corpus,
    marks: Mapping[Entry, Mapping[str, Any]],
    *,
    by_user: bool,
    heirs: Sequence[Entry] = (),
) -> list[Entry]:
    """Mark entries as retired or superseded, and return the changed entries.

    `marks` maps each entry to the fields to set on it. Another entry may have the same text and
    still be current. If so, tell the user where that entry is.
    """
    ended = editing.change_all(corpus, marks, by_user=by_user, heirs=heirs)
    for entry in marks:
        for copy in queries.with_text(corpus.holder_of(entry).index, entry.text):
            if copy.state == "current" and all(copy.id != heir.id for heir in heirs):
                log.info(
                    "%s:%d has the same text as %s, and is still current.",
                    copy.path,
                    copy.line,
                    entry.id,
                )
    return ended


def leaking(corpus: Corpus, entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries whose private text would be committed if they went into MEMORY.md.

    Those are the entries in logs that git ignores. If git ignores MEMORY.md too, there are none.
    """
    logs, curated = {entry.path for entry in entries}, corpus.store.curated
    private = private_paths(corpus.store, [*logs, curated]) if logs - {curated} else set()
    return [] if curated in private else [entry for entry in entries if entry.path in private]


def write_bullets(
    corpus: Corpus, entries: Sequence[Entry], section: tuple[str, ...] | None
) -> None:
    """Copy entries into MEMORY.md as bullets, and mark their daily log copies as promoted.

    `section` is the path of headings to put the bullets under. If it is None, each bullet goes in
    the default section for its entry. The caller must hold the lock.
    """
    store = corpus.store
    flags = defaultdict[str, dict[str, Callable[[Entry], Entry]]](dict)
    for entry in entries:
        for place in corpus.index.places(entry.id):
            if not is_curated(place.path):
                flags[place.path][entry.id] = partial(replace, promoted=True)
    for path in flags:
        writer.load(store, path)
    # Write MEMORY.md before the logs. A crash in between leaves a bullet whose log entry is not
    # flagged as promoted, and promoting it again completes the job.
    _add_bullets(corpus, [entry for entry in entries if not is_curated(entry.path)], section)
    if section:
        moved = [each for each in entries if is_curated(each.path) and not _is_under(each, section)]
        if moved:
            # `move_bullets` finds bullets by id, but a hand-written bullet may have no id in the
            # file. Applying an empty change to each bullet writes its id there.
            editing.change_all(corpus, {entry: {} for entry in moved})
            writer.move_bullets(store, {entry.id for entry in moved}, section)
    for path, changes in flags.items():
        writer.revise(store, path, changes)


def _add_bullets(corpus: Corpus, entries: Sequence[Entry], section: tuple[str, ...] | None) -> None:
    """Add a bullet to MEMORY.md for each entry.

    If somebody has already copied an entry's text there by hand, give that bullet the entry's id
    and add no second bullet.
    """
    store, curated = corpus.store, corpus.store.curated
    copied: dict[str, Callable[[Entry], Entry]] = {}
    new = defaultdict(list)
    for entry in entries:
        for copy in queries.with_text(corpus.index, entry.text):
            is_hand_copy = (copy.path, copy.state, copy.log_path) == (curated, "current", None)
            if is_hand_copy and copy.id not in copied:
                copied[copy.id] = partial(replace, id=entry.id)
                break
        else:
            new[section or sections.home_of(entry)].append(entry)
    if copied:
        writer.revise(store, curated, copied)
    writer.add_bullets(store, new)


def _is_under(entry: Entry, section: tuple[str, ...]) -> bool:
    """Return whether a bullet in MEMORY.md is already under the headings in `section`."""
    names = (entry.section or "").split(SECTION_SEPARATOR)[-len(section) :]
    return list(map(sections.key, names)) == list(map(sections.key, section))
