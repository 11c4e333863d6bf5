"""Make a retired or superseded entry current."""

from budmem.entry import Entry
from budmem.recall.corpus import Corpus, reconciled
from budmem.store.local import journal
from budmem.writing import life_cycle, lookup


@reconciled
def restore(corpus: Corpus, entry_id: str, *, by_user: bool) -> Entry:
    """`by_user` is needed only if the entry overrides an inherited one that has guards."""
    entry = lookup.get(corpus, entry_id)
    with journal.timed(lookup.owner(corpus, entry).store, "restore", id=entry.id):
        return life_cycle.restore(corpus, entry, by_user=by_user)
