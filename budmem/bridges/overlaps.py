"""Find the entries whose title or text has a Jaccard over the limit with another's, without comparing every pair."""

from collections import defaultdict
from collections.abc import Sequence

from budmem.curate.comparing import tfidf
from budmem.curate.comparing.duplicates import JACCARD
from budmem.entry import Entry, Match


class Overlaps:
    def __init__(self, wordings: Sequence[tuple[Entry, str]]) -> None:
        self._bags = [(entry, tfidf.bag(text)) for entry, text in wordings]
        self._holders: defaultdict[str, list[int]] = defaultdict(list)
        for position, (_, bag) in enumerate(self._bags):
            for token in bag.tokens:
                self._holders[token].append(position)

    def matches(self, text: str) -> list[Match]:
        bag = tfidf.bag(text)
        # An entry that lacks all of this many tokens cannot reach the limit, so the rarest are enough to look up.
        enough = int(len(bag.tokens) * (1 - JACCARD)) + 1
        rarest = sorted((self._holders.get(token, []) for token in bag.tokens), key=len)[:enough]
        candidates = (self._bags[position] for position in sorted(set[int]().union(*rarest)))
        scored = ((entry, tfidf.jaccard(bag, other)) for entry, other in candidates)
        return [Match(entry, "similar", score) for entry, score in scored if score > JACCARD]
