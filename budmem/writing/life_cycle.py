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
by `annotating`.

A move that weakens a guard says so, and is refused unless it is `by_user`. Each move takes the lock
and reads its entries again. Writes are ordered so that a crash leaves one current entry too many,
never too few, and making the move again finishes it.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from budmem.entry import LONG_LISTS, SECTION_SEPARATOR, Entry, file_of, fingerprint, is_guarding
from budmem.errors import InvalidInputError
from budmem.filenames import is_curated
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.index.reconcile import memories_of
from budmem.store import Store, hashlist, writer
from budmem.store.git.privacy import private_paths
from budmem.store.local import guard_state
from budmem.writing import editing, guarding, lookup, promoting, succession

log = logging.getLogger(__name__)


def check_cues_and_guards(corpus: Corpus, entry: Entry, changes: Mapping[str, Any]) -> None:
    """Refuse new cues or guards for an entry that is not current, since agents never get it."""
    if entry.state != "current" and any(_is_new(entry, changes, name) for name in LONG_LISTS):
        raise _not_current(corpus, entry)


def _is_new(entry: Entry, changes: Mapping[str, Any], name: str) -> bool:
    return bool(changes.get(name)) and changes[name] != getattr(entry, name)


def check_revivable(corpus: Corpus, entry: Entry) -> None:
    """Refuse to reword, merge into or promote a superseded entry or an annotation."""
    if entry.state == "superseded" or entry.is_annotation:
        raise _not_current(corpus, entry)


def check_fold(corpus: Corpus, entry: Entry, other: Entry) -> None:
    """Refuse to join two stored entries if that would change who gets the text of `other`."""
    if other.state == "current":
        check_revivable(corpus, entry)
    elif entry.state == "current":
        raise _not_current(corpus, other)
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


def _not_current(corpus: Corpus, entry: Entry) -> InvalidInputError:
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


def edit(corpus: Corpus, entry: Entry, changes: Mapping[str, Any]) -> Entry:
    """Edit an entry for the user. The caller holds the lock, and has called `promoting.tied`."""
    if _is_new(entry, changes, "text"):
        entry = _made_current(corpus, entry, by_user=True)
    check_cues_and_guards(corpus, entry, changes)
    return editing.change(lookup.owner(corpus, entry), entry, changes, by_user=True)


def retire(corpus: Corpus, entry: Entry) -> Entry:
    """Retire an entry for the user. An entry that is already retired keeps its day."""
    owner = lookup.owner(corpus, entry)
    with owner.store.locked():
        entry = promoting.tied(owner, entry)
        return _end(owner, entry, {"stale": entry.stale or date.today().isoformat()}, by_user=True)


def restore(corpus: Corpus, entry: Entry, *, by_user: bool = False) -> Entry:
    """Make an entry current. An entry that had replaced it stays current too."""
    owner = lookup.owner(corpus, entry)
    with owner.store.locked():
        entry = promoting.tied(owner, entry)
        if entry.state == "detached":
            raise _not_current(corpus, entry)
        if any(place.state != "current" for place in owner.index.places(entry.id, overrides=False)):
            _revive(corpus, owner, entry, by_user=by_user)
    for successor in succession.successors(corpus, entry):
        _release(corpus, successor, entry)
    corpus.refresh()  # a package may have stopped overriding it
    restored = editing.as_shown(owner, entry)
    if is_guarding(restored) and not is_guarding(entry):
        log.info("The guards of %s hold again.", entry.id)
    return restored


def _revive(corpus: Corpus, owner: Corpus, entry: Entry, *, by_user: bool) -> None:
    revived = replace(entry, stale=None, superseded=False)
    overridden = overridden_by(corpus, owner.store, revived)
    for rule in overridden:
        guarding.require_user(corpus.holder_of(rule).store, rule, [revived], by_user=by_user)
    editing.change(owner, entry, {"stale": None, "superseded": False})
    for rule in overridden:
        guarding.tell_of_loss(corpus.holder_of(rule).store, rule, [revived])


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


def _release(corpus: Corpus, successor: Entry, old: Entry) -> None:
    """Take a restored entry out of its successor's Supersedes."""
    owner = lookup.owner(corpus, successor)
    with owner.store.locked():
        successor = editing.current(owner, successor)
        others = tuple(each for each in successor.supersedes if each != old.id)
        successor = editing.change(owner, successor, {"supersedes": others})
    if successor.state == "current":
        log.info(
            "%s had replaced it, and is still current."
            " `budmem review --retire %s` retires that one.",
            lookup.name_of(successor),
            successor.id,
        )


def merge(corpus: Corpus, entry: Entry, addition: Entry, *, by_user: bool = False) -> Entry:
    """Add another text and its fields to a stored entry."""
    owner = lookup.owner(corpus, entry)
    with owner.store.locked():
        entry = promoting.tied(owner, entry)
        changes = editing.united(owner, entry, addition)
        if addition.state == "current":
            entry = _made_current(corpus, entry, by_user=by_user)
        return editing.change(owner, entry, changes, by_user=by_user)


def promote(corpus: Corpus, entry: Entry, section: tuple[str, ...] | None = None) -> Entry:
    """Put an entry in MEMORY.md, under `section` or where it belongs."""
    owner = lookup.owner(corpus, entry)
    with owner.store.locked():
        entry = promoting.tied(owner, entry)
        if promoting.would_leak(owner, entry):
            raise InvalidInputError(
                f"Git ignores {entry.path}, so {entry.id} is private, and MEMORY.md is not."
                " To share it, move it to a log that git does not ignore."
            )
        promoting.write_bullet(owner, _made_current(corpus, entry), section)
        return editing.as_shown(owner, entry)


def _made_current(corpus: Corpus, entry: Entry, *, by_user: bool = False) -> Entry:
    check_revivable(corpus, entry)
    if entry.state == "current":
        return entry
    restore(corpus, entry, by_user=by_user)
    log.info("%s was retired, and is restored.", entry.id)
    return editing.current(lookup.owner(corpus, entry), entry)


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
    with corpus.store.locked():
        holder = corpus.holder_of(old)
        if holder is corpus:
            old = promoting.tied(corpus, old)
        else:
            old = promoting.as_one(holder, editing.current(holder, old))
        if new.is_rule:  # budmem never writes to a rule file, so `new` takes over nothing
            _end(corpus, old, {"superseded": True}, by_user=by_user)
            return new
        new = promoting.tied(corpus, new)
        if new.id == old.id:  # they were the two copies of one promoted entry
            return editing.as_shown(corpus, new)
        taken = succession.changes_for(corpus, old, new, given or {}, keep_guards=keep_guards)
        is_heir = check_supersede(corpus, old, replace(new, **taken), by_user=by_user)
        if taken:
            editing.change(corpus, new, taken, by_user=by_user)
            new = editing.current(corpus, new)
        take_place(corpus, old, new)
        heirs = [new] if is_heir else []
        if old.is_inherited:
            log.info(
                "%s is overridden in this package only. %s is unchanged.", old.id, file_of(old)
            )
            guarding.tell_of_loss(holder.store, old, heirs)
        else:
            _end(corpus, old, {"superseded": True}, by_user=by_user, heirs=heirs)
        return editing.as_shown(corpus, new)


def take_place(corpus: Corpus, old: Entry, new: Entry) -> None:
    """If `old` is in MEMORY.md, put its successor `new` in the same section."""
    if (
        not is_curated(old.path)
        or new.state != "current"
        or (is_curated(new.path) and not new.log_path)
    ):
        return
    if promoting.would_leak(corpus, new):
        log.info("%s stays out of MEMORY.md, because git ignores %s.", new.id, new.path)
        return
    section = None
    if old.section and not is_curated(new.path):
        section = tuple(old.section.split(SECTION_SEPARATOR))
    promoting.write_bullet(corpus, new, section)
    corpus.index.refresh()


def remove(owner: Corpus, entries: Sequence[Entry], *, heir: Entry | None = None) -> None:
    """Delete entries for the user, and keep imports from bringing them back.

    The caller holds the lock. `heir` is the entry that they were merged into.
    """
    entries = [*entries, *filter(None, (promoting.other_copy(owner, entry) for entry in entries))]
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
    owner: Corpus,
    entry: Entry,
    mark: Mapping[str, Any],
    *,
    by_user: bool,
    heirs: Sequence[Entry] = (),
) -> Entry:
    """Mark an entry as retired or superseded."""
    ended = editing.change(owner, entry, mark, by_user=by_user, heirs=heirs)
    for copy in queries.with_text(owner.index, entry.text):
        if copy.state == "current" and copy.id not in (each.id for each in (entry, *heirs)):
            log.info(
                "%s:%d has the same text as %s, and is still current.",
                copy.path,
                copy.line,
                entry.id,
            )
    return ended
