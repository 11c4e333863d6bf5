"""Edit an entry."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from budmem.curate import lookup
from budmem.curate.drafts import accepted, warn_of_near_misses
from budmem.curate.editing import change, current
from budmem.curate.removal import fold
from budmem.entry import (
    Entry,
    normalise,
)
from budmem.recall.corpus import Corpus, reconciled
from budmem.secrets.filter import SecretFilter
from budmem.store.local import journal

log = logging.getLogger(__name__)


@reconciled
def edit(
    corpus: Corpus, entry_id: str, fields: Mapping[str, Any], *, merge: str | None = None, was: str | None = None
) -> Entry:
    """Set attributes of an entry, after folding in the one that `merge` names. None unsets an attribute.

    `was` is its text from before an editor changed it in one file.
    """
    entry = lookup.get(corpus, entry_id)
    owner = lookup.owner(corpus, entry)
    changes = accepted(owner.store, SecretFilter(owner.store), fields)
    warn_of_near_misses(owner, changes)
    if merge is not None:
        fold(corpus, entry.id, merge)
    with journal.timed(owner.store, "edit", id=entry.id, fields=sorted(changes)), owner.store.locked():
        before = current(owner, entry)
        before = replace(before, text=was or before.text)
        entry = change(owner, before, changes)
    if "text" in changes and "tags" not in changes:
        _tell_of_outdated_tags(entry, before.text)
    return entry


def _tell_of_outdated_tags(entry: Entry, old_text: str) -> None:
    """Somebody may have chosen them, so they stay. But the word may be the very thing that was to go."""
    old, new = normalise(old_text), normalise(entry.text)
    if outdated := [tag for tag in entry.tags if normalise(tag) in old and normalise(tag) not in new]:
        log.info("Its tags still have words of the old text: %s. `--tag` sets them anew.", ", ".join(outdated))
