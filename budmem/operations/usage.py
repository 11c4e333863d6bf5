"""How often entries have reached an agent, or stopped one, in this clone."""

from collections import Counter
from typing import NamedTuple

from budmem.recall.corpus import Corpus
from budmem.store.local import guard_state, journal, uses
from budmem.store.local.uses import Use

_STARTS = ("startup", "resume", "clear", "compact")


class Usage(NamedTuple):
    recalls: Use | None = None  # for a prompt, a file, a failure or a search
    starts: int = 0  # sessions that began with the entry, as far back as the local log goes
    denials: int = 0
    raised: int = 0

    @property
    def given(self) -> int:
        return (self.recalls.recalls if self.recalls else 0) + self.starts


def usage_in(corpus: Corpus) -> dict[str, Usage]:
    """Map the ids of one store's entries to their usage. Unused entries are left out."""
    store = corpus.store
    recalled = uses.read(store)
    denials, raised = guard_state.counts(store, "denials"), guard_state.counts(store, "raised")
    records = (
        each
        for each in journal.read(store)
        if each.get("kind") == "inject" and each.get("reason") in _STARTS
    )
    starts = Counter(entry_id for record in records for entry_id in record.get("ids", ()))
    return {
        key: Usage(recalled.get(key), starts[key], denials.get(key, 0), raised.get(key, 0))
        for key in {*recalled, *starts, *denials, *raised}
    }
