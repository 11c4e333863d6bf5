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
from budmem.writing import editing, guarding, lookup, succession

log = logging.getLogger(__name__)

_CURRENT: Mapping[str, Any] = {"stale": None, "superseded": False}


def check_cues_and_guards(corpus: Corpus, entry: Entry, changes: Mapping[str, Any]) -> None:
    """Refuse new cues or guards for an entry that is not current, since agents never get it."""
    given = [name for name in LONG_LISTS if changes.get(name)]
    if entry.state != "current" and any(changes[name] != getattr(entry, name) for name in given):
        raise not_current(corpus, entry)


def check_revivable(corpus: Corpus, entry: Entry) -> None:
    """Refuse to reword, merge into or promote a superseded entry or an annotation."""
    if entry.state == "superseded" or entry.is_annotation:
        raise not_current(corpus, entry)


def check_fold(corpus: Corpus, entry: Entry, other: Entry) -> None:
    """Refuse to join two stored entries if that would change who gets the text of `other`."""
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
    """Refuse a second successor, or a successor that ends guards without the user's consent.

    `new` need not be stored yet. Return whether its guards can stand in for those of `old`.
    """
    successor = succession.current_successor(corpus, old) if old.superseded else None
    if successor and fingerprint(successor.text) != fingerprint(new.text):
        raise InvalidInputError(
            f"{old.id} is already superseded by {lookup.name_of(successor)}. Replace that one."
        )
    is_heir = _is_heir(corpus, old, new)
    guarding.require_user(
        corpus.holder_of(old).store, old, [new] if is_heir else [], by_user=by_user
    )
    return is_heir


def _is_heir(corpus: Corpus, old: Entry, new: Entry) -> bool:
    """Whether guards on `new` would hold for everybody for whom the guards of `old` hold."""
    if not is_guarding(old):
        return True
    lifted = guard_state.lifts(corpus.store, corpus.store.base)
    if new.id in lifted and old.id not in lifted:
        return False
    return not succession.is_private(corpus, new) or succession.is_private(corpus, old)


def not_current(corpus: Corpus, entry: Entry) -> InvalidInputError:
    """Return the error for an entry that is not current, which says how to make it so."""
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
    """Retire entries for the user. An entry that is already retired keeps its day."""
    today = date.today().isoformat()
    lookup.by_owner(corpus, entries)  # raises for a rule of a rule file
    with editing.locked(corpus, entries) as entries:
        return _end(
            corpus, {each: {"stale": each.stale or today} for each in entries}, by_user=True
        )


def restore(corpus: Corpus, entries: Sequence[Entry], *, by_user: bool = False) -> list[Entry]:
    """Make entries current. An entry that had replaced one of them stays current too."""
    lookup.by_owner(corpus, entries)  # raises for a rule of a rule file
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
            guarding.require_user(*override, by_user=by_user)
        editing.change_all(corpus, ended)
        for override in overrides:
            guarding.tell_of_loss(*override)
    _release_successors(corpus, entries)
    restored = editing.as_shown(corpus, entries)
    for old, new in zip(entries, restored, strict=True):
        if is_guarding(new) and not is_guarding(old):
            log.info("The guards of %s hold again.", new.id)
    return restored


def _release_successors(corpus: Corpus, restored: Sequence[Entry]) -> None:
    """Take restored entries out of the Supersedes of the entries that had replaced them."""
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
    """Return the inherited entries that a package's entry overrides through Supersedes."""
    above = [each for each in corpus.stores if holder.lies_within(each.store)]
    named = [] if entry.stale else entry.supersedes
    # Read the inherited entries as written, which is without the override.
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
    """Put entries of one store in its MEMORY.md, under `section` or where each belongs."""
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
    """Restore those of some locked entries that are retired, and return them all."""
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
    """Replace an entry of this store, or an inherited entry, by `new`.

    Return the updated `new`. `given` has fields that the user wants the successor to have. An
    inherited entry's file is not changed: naming the entry under Supersedes overrides it in this
    store.
    """
    holder = corpus.holder_of(old)
    with corpus.store.locked():
        corpus.refresh()
        if holder is corpus:
            old = editing.tied(corpus, old)
        else:
            old = editing.as_one(holder, editing.as_typed(holder, old))
        if new.is_rule:  # budmem never writes to a rule file, so `new` takes over nothing
            _end(corpus, {old: {"superseded": True}}, by_user=by_user)
            return new
        new = editing.tied(corpus, new)
        if new.id == old.id:  # they were the two copies of one promoted entry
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
            guarding.tell_of_loss(holder.store, old, heirs)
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
    """Delete entries for the user, and keep imports from bringing them back.

    The caller holds the lock. `heir` is the entry that they were merged into.
    """
    entries = [*entries, *filter(None, (editing.other_copy(owner, entry) for entry in entries))]
    by_path = removals(owner, entries)
    # The marks are of the texts as they were typed.
    places = [place for entry in entries for place in owner.unscreened.index.places(entry.id)]
    marks = [mark for place in places for mark in (place.id, fingerprint(place.text))]
    hashlist.add(owner.store, hashlist.FORGOTTEN, marks)
    for path, changes in by_path.items():
        writer.revise(owner.store, path, changes)
    for entry in entries:
        guarding.tell_of_loss(owner.store, entry, [heir] if heir else [])


def removals(
    owner: Corpus, entries: Sequence[Entry]
) -> dict[str, dict[str, Callable[[Entry], None]]]:
    """Return the changes that delete entries, by file. Raise now if any file would refuse."""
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
    """Mark entries as retired or superseded, and point out copies that stay in force."""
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
    """Return the entries whose logs git ignores, if git would commit their bullets."""
    logs, curated = {entry.path for entry in entries}, corpus.store.curated
    private = private_paths(corpus.store, [*logs, curated]) if logs - {curated} else set()
    return [] if curated in private else [entry for entry in entries if entry.path in private]


def write_bullets(
    corpus: Corpus, entries: Sequence[Entry], section: tuple[str, ...] | None
) -> None:
    """Put a store's entries under `section`, or where each belongs. The caller holds the lock."""
    store = corpus.store
    flags = defaultdict[str, dict[str, Callable[[Entry], Entry]]](dict)
    for entry in entries:
        for place in corpus.index.places(entry.id):
            if not is_curated(place.path):
                flags[place.path][entry.id] = partial(replace, promoted=True)
    for path in flags:
        writer.load(store, path)
    # MEMORY.md first: a crash here leaves an unflagged copy, which the next promote finishes.
    _add_bullets(corpus, [entry for entry in entries if not is_curated(entry.path)], section)
    if section:
        moved = [each for each in entries if is_curated(each.path) and not _is_under(each, section)]
        if moved:
            editing.change_all(corpus, {entry: {} for entry in moved})  # writes the ids to move by
            writer.move_bullets(store, {entry.id for entry in moved}, section)
    for path, changes in flags.items():
        writer.revise(store, path, changes)


def _add_bullets(corpus: Corpus, entries: Sequence[Entry], section: tuple[str, ...] | None) -> None:
    """Add bullets to MEMORY.md. A bullet that was copied there by hand only gets its entry's id."""
    store, curated = corpus.store, corpus.store.curated
    copied: dict[str, Callable[[Entry], Entry]] = {}
    new = defaultdict(list)
    for entry in entries:
        for copy in queries.with_text(corpus.index, entry.text):
            is_loose = (copy.path, copy.state, copy.log_path) == (curated, "current", None)
            if is_loose and copy.id not in copied:
                copied[copy.id] = partial(replace, id=entry.id)
                break
        else:
            new[section or sections.home_of(entry)].append(entry)
    if copied:
        writer.revise(store, curated, copied)
    writer.add_bullets(store, new)


def _is_under(entry: Entry, section: tuple[str, ...]) -> bool:
    """Whether a bullet of MEMORY.md already stands under these headings."""
    names = (entry.section or "").split(SECTION_SEPARATOR)[-len(section) :]
    return list(map(sections.key, names)) == list(map(sections.key, section))
