"""Tell which entries in two versions of a store, or of one file, are the same entry.

Merging has its own pairing in `markdown/merge_entries.py`, since it matches three versions, and
other text as well as entries.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from budmem.config import is_curated
from budmem.entry import Entry, fingerprint
from budmem.markdown.document import Document
from budmem.text.terms import stems

# Two entries without a stored id are treated as one reworded entry if their texts have at least
# this fraction of their words in common.
_REWORDED = 0.5
_NEARBY = 200  # the most old entries that each new entry is compared with

Pair = tuple[Entry | None, Entry | None]  # (old, new): old is None if added, new is None if removed


def pair_entries(
    before: Sequence[Entry], after: Sequence[Entry], documents: Iterable[Document]
) -> list[Pair]:
    """Return (old, new) pairs of entries, matched by id, then by text, and then by similarity.

    An added entry has None as its old side, and a removed entry has None as its new side.
    `documents` are the parsed files of both versions, and show which ids are written in a file. A
    written id survives edits, so entries with different written ids are never paired. Any other id
    is derived from the text, and changes with it.
    """
    written = {span.entry.id for document in documents for span in document.spans if span.has_id}
    old, new = dict(enumerate(before)), dict(enumerate(after))
    pairs: list[Pair] = []

    def pair_by(key: Callable[[Entry], Hashable], score: Callable[[Entry, Entry], float]) -> None:
        """Pair each unpaired new entry with the best-scoring old entry that has the same key."""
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
        # `other` is the newer entry, and its id matched no old entry. If that id is written in the
        # file, `other` is really new, and not an edit of `one`. An edit that writes an id into the
        # file always writes the id that the entry already had, so the ids would have matched.
        if other.id in written:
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
