"""Make a retired or superseded entry current."""

from collections.abc import Sequence

from budmem.entry import Entry
from budmem.recall.corpus import Corpus, reconciled
from budmem.writing import editing, life_cycle, lookup


@reconciled
def restore(corpus: Corpus, ids: Sequence[str], *, by_user: bool) -> list[Entry]:
    """`by_user` is needed only if an entry overrides an inherited one that has guards."""
    entries = lookup.get_all(corpus, ids)
    with editing.journaled(corpus, "restore", entries):
        return life_cycle.restore(corpus, entries, by_user=by_user)
