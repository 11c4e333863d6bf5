"""Whether two texts contradict each other. Only the sentences that match each other are compared."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice, product
from typing import Literal

from budmem.curate.conflicts.clauses import Sentence, Word, read, statements, topic
from budmem.curate.conflicts.slots import PLACES, SAME_JOB, Gap, IsRare, find_gaps, find_rivals, other_subject, rivalry

Reason = Literal["polarity", "opposite", "order", "number", "choice"]

# Bounds on the comparison of every sentence with every other, after those that both texts hold are set aside.
_MAX_SENTENCES = 40
_MAX_SENTENCE_LENGTH = 400
_PARTNERS = 2
# The share of one sentence's remaining words that the other text must hold for the two to be on one subject.
# Set on the `additions` measure.
SAME_SUBJECT = 0.5

# A project takes one of each, so these conflict even where the sentences name no subject.
_EXCLUSIVE = (frozenset({"npm", "pnpm", "yarn", "bun"}), frozenset({"tab", "space"}), frozenset({"lf", "crlf"}))


@dataclass(frozen=True)
class _Side:
    """One sentence of a pair, with its own keys and those that its whole text is labelled with, mentions and claims."""

    words: Sentence
    topic: frozenset[str]
    keys: frozenset[str]
    mentioned: frozenset[str]
    asserted: frozenset[str]
    denied: frozenset[str]


def find_conflict(first: str, second: str, *, is_rare: IsRare = lambda word: False) -> Reason | None:
    """How two texts contradict each other, if they do.

    `is_rare` tells whether a word is outside everyday English, which marks a name that is written in lower case.
    """
    return next(filter(None, (_compare(*pair, is_rare) for pair in _matching_sentences(first, second))), None)


def new_specifics(text: str, known: str) -> int:
    """How many names and numbers a text has that another lacks."""
    keys = _keys(chain.from_iterable(_read_all(statements(known))))
    words = chain.from_iterable(_read_all(statements(text)))
    return len({word.keys for word in words if (word.name or word.quantity) and not word.keys & keys})


def rivals_of(terms: Iterable[str]) -> frozenset[str]:
    """The terms that name another choice for the same job as one of these."""
    given = frozenset(terms)
    return frozenset(chain.from_iterable(group for group in _EXCLUSIVE if group & given)) - given


def _matching_sentences(first: str, second: str) -> Iterator[tuple[_Side, _Side]]:
    mine, theirs = statements(first), statements(second)
    common = set(mine) & set(theirs)
    others = _sides(theirs, common)
    for side in _sides(mine, common):
        ranked = sorted(others, key=lambda other: -len(side.keys & other.keys))
        yield from ((side, other) for other in ranked[:_PARTNERS] if other.keys & (side.keys | rivals_of(side.keys)))


def _sides(texts: list[str], common: set[str]) -> list[_Side]:
    own = _read_all(text for text in texts if text not in common)
    words = list(chain(*own, *_read_all(text for text in texts if text in common)))
    mentioned, asserted = _keys(words), _keys(word for word in words if not word.denied)
    denied = _keys(word for word in words if word.denied)
    label = topic(texts[0][:_MAX_SENTENCE_LENGTH]) if texts else frozenset()
    return [_Side(sentence, label, _keys(sentence), mentioned, asserted, denied) for sentence in own]


def _read_all(texts: Iterable[str]) -> list[Sentence]:
    return [read(text[:_MAX_SENTENCE_LENGTH]) for text in islice(texts, _MAX_SENTENCES)]


def _keys(words: Iterable[Word]) -> frozenset[str]:
    return frozenset(key for word in words for key in word.keys)


def _compare(mine: _Side, theirs: _Side, is_rare: IsRare) -> Reason | None:
    if not mine.keys & theirs.keys:
        bare = len(mine.words) == 1 or len(theirs.words) == 1
        return "choice" if bare and rivals_of(_granted(mine)) & _granted(theirs) else None
    rivals = find_rivals(_gaps(mine, theirs, is_rare), _gaps(theirs, mine, is_rare))
    if any(other_subject(*pair) for pair in rivals):
        return None
    left = _overlap(mine, theirs, [here for here, _ in rivals])
    right = _overlap(theirs, mine, [there for _, there in rivals])
    if (overlap := max(left, right)) < SAME_SUBJECT:
        return None
    if _denies(mine, theirs) or _denies(theirs, mine):
        return "polarity"
    if mine.topic and theirs.topic and not mine.topic & theirs.topic:
        return None
    return (_opposes(mine, theirs) if overlap >= SAME_JOB else None) or rivalry(rivals, overlap)


def _overlap(side: _Side, other: _Side, apart: list[Gap]) -> float:
    """The share of a sentence's words, outside some gaps, that the other text holds."""
    skipped = {word for gap in apart for word in gap.words}
    shares = [len(word.keys & other.mentioned) / len(word.keys) for word in side.words if word not in skipped]
    return sum(shares) / len(shares) if shares else 0.0


def _denies(side: _Side, other: _Side) -> bool:
    """Whether a clause of one sentence denies what the other asserts."""
    for _, clause in groupby((word for word in side.words if word.denied), lambda word: word.clause):
        words = list(clause)
        own = [word for word in words if not word.keys <= side.asserted] or [
            word for word in words if not word.keys <= _granted(side)
        ]
        if not own or words[0].lead in PLACES | {"for"} or own[0].keys <= other.denied:
            continue
        if any(_are_opposites(word, theirs) for word in words for theirs in other.words):
            continue  # "never disable" agrees with "enable"
        granted = [word for word in own if word.keys <= _granted(other)]
        if _covers(own, granted) or (own[0] in granted and 2 * len(granted) > len(own) and _only_repeats(other, side)):
            return True
    return False


def _granted(side: _Side) -> frozenset[str]:
    return _keys(word for word in side.words if not word.denied)


def _covers(denied: list[Word], granted: list[Word]) -> bool:
    """Whether every denied word is granted, where one of "a or b" is enough."""
    groups: list[list[Word]] = []
    for word in denied:
        if word.lead != "or" or not groups:
            groups.append([])
        groups[-1].append(word)
    return all(any(word in granted for word in choices) for choices in groups)


def _only_repeats(side: _Side, other: _Side) -> bool:
    """Whether a sentence says nothing but what the other text mentions."""
    return not any(word.denied for word in side.words) and side.keys <= other.mentioned


def _opposes(mine: _Side, theirs: _Side) -> Reason | None:
    """Opposite words in one place, or the same word with the things that it orders swapped."""
    for (at, here), (to, there) in product(_scaled(mine.words), _scaled(theirs.words)):
        if here.scale != there.scale or here.denied or there.denied:
            continue
        (head, tail), (other_head, other_tail) = _around(mine.words, at), _around(theirs.words, to)
        if here.orders and head & other_tail and tail & other_head:
            if here.end == there.end and not head & tail:
                return "order"
        elif here.end != there.end:
            near = tail & other_tail if here.orders else (head | tail) & (other_head | other_tail)
            if near and not _has_both_ends(theirs, here) and not _has_both_ends(mine, here):
                return "opposite"
    return None


def _around(words: Sentence, at: int) -> tuple[frozenset[str], frozenset[str]]:
    return _keys(words[max(0, at - 2) : at]), _keys(words[at + 1 : at + 3])


def _are_opposites(first: Word, second: Word) -> bool:
    return first.scale == second.scale and first.end != second.end


def _has_both_ends(side: _Side, word: Word) -> bool:
    return len({other.end for other in side.words if other.scale == word.scale and not other.denied}) == 2


def _scaled(words: Sentence) -> list[tuple[int, Word]]:
    return [(at, word) for at, word in enumerate(words) if word.scale is not None]


def _gaps(side: _Side, other: _Side, is_rare: IsRare) -> list[Gap]:
    def is_shared(word: Word) -> bool:
        return word.keys <= (other.keys if word.quantity else other.mentioned if word.denied else other.asserted)

    return find_gaps(side.words, is_shared, is_rare)
