"""Mark an entry as said again, together with the guard that it had at the time.

The mark records the guard, so counting needs no git history and every clone gets the same figures.
"""

import json
from contextlib import suppress
from dataclasses import replace
from datetime import date

from budmem.entry import GUARD_FIELDS, Entry, derived_id, is_guarding, new_id
from budmem.errors import GitError
from budmem.store import Store
from budmem.text.repeat_marks import CODE_LENGTH, Repeat, read_marks


def new_repeat(store: Store, entry: Entry, day: str, link: str) -> Repeat:
    """Make the mark of a repeat. The same `link` gives every teammate the same tag."""
    tag = derived_id(entry.id, link) if link else new_id()
    return Repeat(day, tag[:CODE_LENGTH], guard_digest(_as_it_was(store, entry, day)))


def guard_digest(entry: Entry) -> str:
    """Return a short digest of an entry's guard, or '' if the entry has no guard."""
    if not is_guarding(entry):
        return ""
    patterns = {name: sorted(getattr(entry, name)) for name in GUARD_FIELDS if getattr(entry, name)}
    return derived_id(json.dumps(patterns, sort_keys=True))[:CODE_LENGTH]


def unanswered(entry: Entry) -> list[Repeat]:
    """The repeats that the entry's present guard, or its lack of one, did not prevent."""
    guard = guard_digest(entry)
    return [repeat for repeat in read_marks(entry.repeats) if repeat.guard == guard]


def _as_it_was(store: Store, entry: Entry, day: str) -> Entry:
    """Return the entry with the guard that it had when `day` began. Today has the present guard."""
    from budmem.store.git.revisions import revisions

    today = date.today().isoformat()
    if day >= today:
        return entry
    # The fields of a promoted entry stand in its log, and those of a rule in its annotation.
    holder = replace(entry, path=entry.log_path or entry.path, log_path=None)
    written_on = entry.date or today
    with suppress(GitError):  # outside a repository, the entry's date is all that is known
        for revision in revisions(store, holder):
            changed_on = revision.commit.day or today
            if revision.came_into:
                written_on = entry.date or changed_on
            elif changed_on >= day:
                changes = revision.changes.items()
                entry = replace(
                    entry, **{name: old for name, (old, _) in changes if name in GUARD_FIELDS}
                )
    if written_on >= day:
        return Entry(id=entry.id, title=entry.title, text=entry.text)
    return entry
