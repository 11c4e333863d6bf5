"""Tell which entries in two versions of a store, or of one file, are the same entry.

A merge pairs more than entries, and three versions of them: see `markdown/merging.py`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from budmem.config import is_curated
from budmem.entry import Entry, fingerprint
from budmem.markdown.document import Document
from budmem.text.terms import stems

# An entry without an id counts as reworded if its old and new texts share this part of their words.
_REWORDED = 0.5
_NEARBY = 200  # old entries that a new entry is compared with

Pair = tuple[Entry | None, Entry | None]  # an entry that came has no old side, one that went no new


def pair_entries(
    before: Sequence[Entry], after: Sequence[Entry], documents: Iterable[Document]
) -> list[Pair]:
    """Pair entries by id, then by text, and then by likeness. `documents` are both versions' files.

    An id that is derived from the text changes with it. An id that is written in a file does not,
    so two such ids are two entries, however alike their texts.
    """
    written = {span.entry.id for document in documents for span in document.spans if span.has_id}
    old, new = dict(enumerate(before)), dict(enumerate(after))
    pairs: list[Pair] = []

    def pair_by(key: Callable[[Entry], Hashable], score: Callable[[Entry, Entry], float]) -> None:
        """Among the entries that agree in a key, give each new one the old one that scores best."""
        waiting = defaultdict(list)
        for number, entry in old.items():
            waiting[entry.origin, key(entry)].append(number)
        for number, entry in list(new.items()):
            rivals = waiting[entry.origin, key(entry)]
            scores = [score(old[rival], entry) for rival in rivals[:_NEARBY]]
            if scores and max(scores) >= _REWORDED:
                pairs.append((old.pop(rivals.pop(scores.index(max(scores)))), new.pop(number)))

    def may_be_same(one: Entry, other: Entry) -> bool:
        return one.id == other.id or not written >= {one.id, other.id}

    def likeness(one: Entry, other: Entry) -> float:
        if other.id in written:  # an edit keeps the id, even where it first writes it down
            return 0
        if one.time and (one.time, one.title) == (other.time, other.title):
            return 1
        first, second = set(stems(one.text)), set(stems(other.text))
        return len(first & second) / (len(first | second) or 1)

    pair_by(lambda entry: (entry.id, entry.text), may_be_same)
    pair_by(lambda entry: entry.id, may_be_same)
    pair_by(lambda entry: (is_curated(entry.path), fingerprint(entry.text)), may_be_same)
    pair_by(lambda entry: fingerprint(entry.text), may_be_same)
    pair_by(lambda entry: entry.path, likeness)
    return [
        *((None, each) for each in new.values()),
        *pairs,
        *((each, None) for each in old.values()),
    ]
