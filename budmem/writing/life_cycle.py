"""The states of an entry, and the moves between them. Every front end makes its moves through here.

| Move                       | A current entry | A retired one     | A superseded one             |
|----------------------------|-----------------|-------------------|------------------------------|
| give it cues or guards     | stays current   | refused           | refused                      |
| reword, merge, promote     | stays current   | becomes current   | refused                      |
| say it again (`intake`)    | stays current   | becomes current   | stays; a new entry is added  |
| retire                     | is retired      | stays             | stays                        |
| supersede                  | is superseded   | is superseded     | refused if it has a successor|
| restore                    | stays current   | becomes current   | becomes current              |
| remove (forget, prune)     | is gone         | is gone           | is gone                      |

An annotation whose rule is gone is detached. It can be retired or removed, and `annotating` gives it to a rule.

A move that weakens a guard says so, and is refused unless it is `by_user`. Each takes the lock and
reads its entries again. Its writes are ordered so that a crash leaves one current entry too many,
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
    """Refuse new cues or guards for a retired or superseded entry, since agents never get that entry."""
    if entry.state != "current" and any(_is_new(entry, changes, name) for name in LONG_LISTS):
        raise _not_current(corpus, entry)


def _is_new(entry: Entry, changes: Mapping[str, Any], name: str) -> bool:
    return bool(changes.get(name)) and changes[name] != getattr(entry, name)


def check_revivable(corpus: Corpus, entry: Entry) -> None:
    """Refuse to reword, merge into or promote a superseded entry. A retired one becomes current."""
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


def check_supersede(corpus: Corpus, old: Entry, new: Entry, *, by_user: bool) -> None:
    """Refuse a second successor, and one that ends guards unasked. `new` need not be stored yet."""
    successor = succession.current_successor(corpus, old) if old.superseded else None
    if successor and fingerprint(successor.text) != fingerprint(new.text):
        raise InvalidInputError(
            f"{old.id} is already superseded by {lookup.name_of(successor)}. Replace that one."
        )
    guarding.require_user(
        corpus.holder_of(old).store, old, _heirs(corpus, old, new), by_user=by_user
    )


def _heirs(corpus: Corpus, old: Entry, new: Entry) -> list[Entry]:
    """The successor, unless its guards would not hold for everybody that those of `old` hold for."""
    if not is_guarding(old):
        return [new]
    lifted = guard_state.lifts(corpus.store, corpus.store.base)
    is_lifted = new.id in lifted and old.id not in lifted
    is_hidden_from_team = succession.is_private(corpus, new) and not succession.is_private(
        corpus, old
    )
    return [] if is_lifted or is_hidden_from_team else [new]


def _not_current(corpus: Corpus, entry: Entry) -> InvalidInputError:
    if entry.state == "detached":
        return InvalidInputError(
            f"{entry.id} holds the cues and guards of a rule that is gone or reversed."
            f" `budmem review --fix {entry.id} --to RULE` gives them to a rule, and `--retire {entry.id}` ends them."
        )
    successor = succession.current_successor(corpus, entry)
    instead = f" Its successor is {lookup.name_of(successor)}." if successor else ""
    return InvalidInputError(
        f"{entry.id} is {entry.state}, so agents do not get it.{instead} `budmem restore {entry.id}` makes it current."
    )


def edit(corpus: Corpus, entry: Entry, changes: Mapping[str, Any]) -> Entry:
    """Only the user's commands edit. The caller holds the lock, and gives the `tied` entry."""
    if _is_new(entry, changes, "text"):
        entry = _made_current(corpus, entry, by_user=True)
    check_cues_and_guards(corpus, entry, changes)
    return editing.change(lookup.owner(corpus, entry), entry, changes, by_user=True)


def retire(corpus: Corpus, entry: Entry) -> Entry:
    """Only the user's commands retire. An entry that is retired already keeps its day."""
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
        if any(place.state != "current" for place in owner.index.as_written(entry.id)):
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
    """The inherited entries that a package's entry names under Supersedes, which is enough to override them."""
    above = [each for each in corpus.stores if holder.lies_within(each.store)]
    named = [] if entry.stale else entry.supersedes
    # From their places, which show each as it is without the override.
    return [
        rule
        for each in above
        for rule_id in named
        for rule in memories_of(each.index.as_written(rule_id))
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
            "%s had replaced it, and is still current. `budmem review --retire %s` retires that one.",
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
    """Replace one entry of this store, or an inherited one, by another. Returns `new` as it then is.

    `given` has fields that the user wants the successor to have. An inherited entry's file is left
    as it is: that `new` names it overrides it in this store.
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
        check_supersede(corpus, old, replace(new, **taken), by_user=by_user)
        if taken:
            editing.change(corpus, new, taken, by_user=by_user)
            new = editing.current(corpus, new)
        take_place(corpus, old, new)
        if old.origin == "inherited":
            log.info(
                "%s is overridden in this package only. %s is unchanged.", old.id, file_of(old)
            )
            guarding.tell_of_loss(holder.store, old, _heirs(corpus, old, new))
        else:
            _end(corpus, old, {"superseded": True}, by_user=by_user, heirs=_heirs(corpus, old, new))
        return editing.as_shown(corpus, new)


def take_place(corpus: Corpus, old: Entry, new: Entry) -> None:
    """Give the entry that stands for `old` from now on its section of MEMORY.md."""
    if (
        not is_curated(old.path)
        or new.state != "current"
        or (is_curated(new.path) and not new.log_path)
    ):
        return
    if promoting.would_leak(corpus, new):
        log.info("%s stays out of MEMORY.md, because git ignores %s.", new.id, new.path)
        return
    is_placed = is_curated(new.path) or not old.section
    promoting.write_bullet(
        corpus, new, None if is_placed else tuple(str(old.section).split(SECTION_SEPARATOR))
    )
    corpus.index.refresh()


def remove(owner: Corpus, entries: Sequence[Entry], *, heir: Entry | None = None) -> None:
    """Take entries out of their files, and keep imports from bringing them back. The caller holds the lock.

    Only the user's commands remove. `heir` is the entry that they were folded into.
    """
    entries = [*entries, *filter(None, (promoting.other_copy(owner, entry) for entry in entries))]
    by_path = removals(owner, entries)
    with owner.screening(False):  # the marks are of the texts as they were typed
        places = [place for entry in entries for place in owner.index.places(entry.id)]
    marks = [mark for place in places for mark in (place.id, fingerprint(place.text))]
    hashlist.add(owner.store, hashlist.FORGOTTEN, marks)
    for path, changes in by_path.items():
        writer.revise(owner.store, path, changes)
    for entry in entries:
        guarding.tell_of_loss(owner.store, entry, [heir] if heir else [])


def removals(
    owner: Corpus, entries: Sequence[Entry]
) -> dict[str, dict[str, Callable[[Entry], None]]]:
    """Each file's changes. If one file cannot take its own, that is said before another is written."""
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
