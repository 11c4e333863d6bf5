"""Remove entries from the markdown, and from every file that budmem keeps for itself."""

import logging
from collections.abc import Sequence

from budmem.entry import Entry
from budmem.recall import traces
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.store.local import journal, undo_log
from budmem.writing import life_cycle, lookup

log = logging.getLogger(__name__)


@reconciled
def forget(corpus: Corpus, entry_ids: Sequence[str]) -> list[Entry]:
    """Remove entries from their logs and from MEMORY.md, for good.

    The caller has asked the user.
    """
    entries = lookup.get_all(corpus, entry_ids)
    for owner, own in lookup.by_owner(corpus, entries).items():
        with (
            journal.timed(owner.store, "forget", ids=[entry.id for entry in own]),
            owner.store.locked(),
        ):
            owner.index.refresh()
            found = traces.of(owner, own)
            with undo_log.unrecorded():
                life_cycle.remove(owner, own)
            owner.index.refresh()
            traces.wipe(corpus, owner, found)
        for entry in own:
            _tell_of_superseded(owner, entry)
            for twin in queries.with_text(owner.index, entry.text):
                log.warning("%s:%d still has the same text, as %s.", twin.path, twin.line, twin.id)
    return entries


def _tell_of_superseded(corpus: Corpus, forgotten: Entry) -> None:
    for old_id in forgotten.supersedes:
        for old in queries.with_id(corpus.index, old_id):
            if old.superseded:
                log.info(
                    "%s stays superseded. `budmem restore %s` brings it back: %s",
                    old.id,
                    old.id,
                    old.label,
                )
