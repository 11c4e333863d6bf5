"""Whether two texts contradict each other. A wrong alarm fails a pull request, so only plain evidence counts."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, pairwise, permutations, product
from typing import Literal

from budmem.curate.conflicts.clauses import BE, CHOOSING, HEDGE, Sentence, Word, conditions, read, statements, topic
from budmem.curate.conflicts.quantities import Quantity

Reason = Literal["polarity", "opposite", "order", "number", "choice"]
IsRare = Callable[[str], bool]

# Bounds on the comparison of every sentence with every other, after those that both texts hold are set aside.
_MAX_SENTENCES = 40
_MAX_SENTENCE_LENGTH = 400
_PARTNERS = 2
# The share of one sentence's words that the other text must hold, apart from those in dispute. Names and opposites are
# weaker evidence than a negation or a number, so more is asked of them. Set on `additions`: see docs/benchmarks.md.
SAME_SUBJECT = 0.55
SAME_JOB = 0.65
_MOST_NAMES = 1
_SHORTEST_ABBREVIATION = 4

# A project takes one of each, so these conflict even where the sentences name no subject.
_EXCLUSIVE = (frozenset({"npm", "pnpm", "yarn", "bun"}), frozenset({"tab", "space"}), frozenset({"lf", "crlf"}))
_ADDING = re.compile(r"(?i)\b(?:also|too|as well)\b")
_LOWER_BOUND = re.compile(r"(?i)\b(?:at least|minimum|min)\b")
_UPPER_BOUND = re.compile(r"(?i)\b(?:at most|up to|maximum|max)\b")
_MEANS = BE | CHOOSING | {"with", "by", "as", "via", "through", "over", "in"}
_SCOPES = frozenset({"for", "in", "on", "under", "inside", "within", "during"})


@dataclass(frozen=True)
class _Side:
    """One sentence of a pair, with the keys of what its whole text mentions and denies."""

    text: str
    words: Sentence
    mentioned: frozenset[str]
    denied: frozenset[str]
    amounts: tuple[Quantity, ...]
    is_first: bool

    @property
    def granted(self) -> frozenset[str]:
        return _keys(word for word in self.words if not word.denied)

    def has_own_subject(self, other: "_Side") -> bool:
        """Whether it says what it is about, in words of which the other text has none."""
        subject = [word for word in self.words if word.subject and not word.denied]
        return bool(subject) and not any(word.keys <= other.mentioned for word in subject)

    def own(self, other: "_Side") -> list[Word]:
        """The words that the other text lacks, amounts and opposites aside."""
        plain = (word for word in self.words if not word.quantity and word.scale is None)
        return [word for word in plain if not word.keys <= other.mentioned]


def find_conflict(first: str, second: str, *, is_rare: IsRare = lambda word: False) -> Reason | None:
    """How two texts contradict each other, if they do.

    `is_rare` tells whether a word is outside everyday English, which marks a name that is written in lower case.
    """
    mine, theirs = statements(first), statements(second)
    common = set(mine) & set(theirs)
    others = _sides(theirs, common)
    for side in _sides(mine, common):
        for other in sorted(others, key=lambda other: -len(_keys(side.words) & _keys(other.words)))[:_PARTNERS]:
            if reason := _compare(side, other, is_rare):
                return reason
    return None


def new_specifics(text: str, known: str) -> int:
    """How many names and numbers a text has that another lacks."""
    keys = subject(known)
    words = chain.from_iterable(_read_all(statements(text)))
    return len({word.keys for word in words if (word.name or word.quantity) and not word.keys & keys})


def subject(text: str) -> frozenset[str]:
    """The terms that say what a text is about, and not how firmly it holds."""
    return _keys(chain.from_iterable(_read_all(statements(text))))


def rivals_of(terms: Iterable[str]) -> frozenset[str]:
    """The terms that name another choice for the same job as one of these."""
    given = frozenset(terms)
    return frozenset(chain.from_iterable(group for group in _EXCLUSIVE if group & given)) - given


def _sides(texts: list[str], common: set[str]) -> list[_Side]:
    own = [text[:_MAX_SENTENCE_LENGTH] for text in texts if text not in common][:_MAX_SENTENCES]
    words = list(chain(*_read_all(own), *_read_all(text for text in texts if text in common)))
    mentioned, denied = _keys(words), _keys(word for word in words if word.denied)
    amounts = tuple(word.quantity for word in words if word.quantity)
    return [_Side(text, read(text), mentioned, denied, amounts, text == own[0]) for text in own]


def _read_all(texts: Iterable[str]) -> list[Sentence]:
    return [read(text[:_MAX_SENTENCE_LENGTH]) for text in islice(texts, _MAX_SENTENCES)]


def _keys(words: Iterable[Word]) -> frozenset[str]:
    return frozenset(key for word in words for key in word.keys)


def _compare(mine: _Side, theirs: _Side, is_rare: IsRare) -> Reason | None:
    if _are_apart(mine, theirs):
        return None
    if _are_exclusive(mine, theirs):
        return "choice"
    here, there = _own_names(mine, theirs, is_rare), _own_names(theirs, mine, is_rare)
    if (overlap := max(_overlap(mine, theirs, here), _overlap(theirs, mine, there))) < SAME_SUBJECT:
        return None
    if _denies(mine, theirs) or _denies(theirs, mine):
        return "polarity"
    labels = topic(mine.text), topic(theirs.text)
    if all(labels) and labels[0].isdisjoint(labels[1]):
        return None
    if _differ_in_amount(mine, theirs):  # with other names too, they are two facts of one pattern
        return None if (here and there) or (mine.has_own_subject(theirs) and theirs.has_own_subject(mine)) else "number"
    if overlap < SAME_JOB:
        return None
    if _chooses(mine, theirs, here, there) or _chooses(theirs, mine, there, here):
        return "choice"
    return None if mine.own(theirs) and theirs.own(mine) else _opposes(mine, theirs)


def _are_apart(mine: _Side, theirs: _Side) -> bool:
    """Whether each sentence has a condition, a place or a kind of thing of its own, so that both can be true."""
    return bool(set(_narrowings(mine, theirs)) & set(_narrowings(theirs, mine)))


def _narrowings(side: _Side, other: _Side) -> Iterator[object]:
    """The ways in which a sentence narrows its subject by words of its own."""
    if conditions(side.text) - other.mentioned - conditions(other.text):
        yield "condition"
    own = side.own(other)
    for word, after in pairwise([*side.words, None]):
        if word and word in own:
            is_place = word.lead in _SCOPES and (not word.name or "/" in word.text or word is side.words[0])
            if word.lead == "for" or is_place:
                yield "scope"
            qualifies = (
                after and after not in own and not (after.lead or after.quantity) and after.clause == word.clause
            )
            if after and qualifies and not word.denied and (not word.name or word.lead in _SCOPES or "_" in word.text):
                yield after.keys  # as in "unit tests" and "browser tests"


def _are_exclusive(mine: _Side, theirs: _Side) -> bool:
    is_bare = min(len(mine.words), len(theirs.words)) == 1
    rivals = rivals_of(mine.granted) & theirs.granted
    apart = (any(word.name and not rivals_of(word.keys) for word in a.own(b)) for a, b in permutations((mine, theirs)))
    return bool(rivals and (is_bare or _keys(mine.words) & _keys(theirs.words))) and not all(apart)


def _own_names(side: _Side, other: _Side, is_rare: IsRare) -> list[Word]:
    """The names that the other sentence lacks in any spelling: "Postgres" is "PostgreSQL"."""

    def is_name(word: Word) -> bool:
        could_be = _is_chosen(side, word) and not word.text.endswith(("ed", "ing", "ly"))
        return word.name or (could_be and is_rare(word.text))

    def is_known(word: Word) -> bool:
        pairs = (sorted((word.text, each.text)) for each in other.words)
        return any(len(short) >= _SHORTEST_ABBREVIATION and long.startswith(short) for short, long in pairs)

    keys = _keys(other.words)
    plain = (word for word in side.words if not (word.denied or word.quantity or word.keys & keys))
    return [word for word in plain if word.scale is None and is_name(word) and not is_known(word)]


def _is_chosen(side: _Side, word: Word) -> bool:
    """Whether a word stands where the means of doing something does. One runs on one thing, but depends on many."""
    if word.lead == "on":
        return "run" in _keys(side.words)
    return word.lead in _MEANS or word is side.words[0]


def _overlap(side: _Side, other: _Side, names: Sequence[Word]) -> float:
    """The share of a sentence's words that the other text holds, apart from what the two may disagree in."""
    words = [word for word in side.words if word not in names and not word.quantity]
    return sum(len(word.keys & other.mentioned) / len(word.keys) for word in words) / max(1, len(words))


def _denies(side: _Side, other: _Side) -> bool:
    """Whether a clause denies what the other text opens by asserting. Later sentences mostly give reasons."""
    if HEDGE.search(side.text) or not other.is_first or side.has_own_subject(other):
        return False
    for _, clause in groupby((word for word in side.words if word.denied), lambda word: word.clause):
        words = list(clause)
        own = [word for word in words if not word.keys <= side.granted]
        if not own or words[0].lead in _SCOPES or any(word.keys <= other.denied for word in own):
            continue
        if any(word.scale == theirs.scale and word.end != theirs.end for word in words for theirs in other.words):
            continue  # "never disable" agrees with "enable"
        granted = sum(word.keys <= other.granted for word in own)
        needed = len(own) - sum(word.lead == "or" for word in own[1:])  # one of "a or b" is enough
        if granted >= needed or (2 * granted > needed and own[0].keys <= other.granted and not other.own(side)):
            return True
    return False


def _differ_in_amount(mine: _Side, theirs: _Side) -> bool:
    """Whether each has an amount that the other text lacks: of one kind, or a bare number beside the same word."""

    def own(side: _Side, other: _Side) -> Iterator[tuple[str, frozenset[str]]]:
        for at, word in enumerate(side.words):
            if word.quantity and not word.quantity.kind and word.subject:
                continue  # as in "port 5432", it says which thing is meant
            if word.quantity and not word.denied and not any(map(word.quantity.agrees, other.amounts)):
                yield word.quantity.kind, _keys(side.words[max(0, at - 1) : at + 2])

    if any(_LOWER_BOUND.search(a.text) and _UPPER_BOUND.search(b.text) for a, b in permutations((mine, theirs))):
        return False
    pairs = product(own(mine, theirs), own(theirs, mine))
    return any(kind == other and (kind or near & other_near) for (kind, near), (other, other_near) in pairs)


def _chooses(side: _Side, other: _Side, names: Sequence[Word], others: Sequence[Word]) -> bool:
    """Whether a text opens by choosing a name, where the other chooses another, or has its only word of its own."""
    chosen = [word for word in names if _is_chosen(side, word)]
    if not (chosen and side.is_first and other.is_first) or min(len(names), len(others)) > _MOST_NAMES:
        return False
    if _ADDING.search(f"{side.text} {other.text}"):
        return False
    own = other.own(side)
    is_swap = len(own) == 1 and own[0].lead in _MEANS - BE and any(word.lead == own[0].lead for word in chosen)
    return is_swap or any(_is_chosen(other, word) for word in others)


def _opposes(mine: _Side, theirs: _Side) -> Reason | None:
    """Opposite words in one place, or the same word with the things that it orders swapped."""
    for (at, here), (to, there) in product(enumerate(mine.words), enumerate(theirs.words)):
        if here.scale is None or here.scale != there.scale or here.denied or there.denied:
            continue
        (head, tail), (other_head, other_tail) = _around(mine.words, at), _around(theirs.words, to)
        if here.orders and head & other_tail and tail & other_head:
            if here.end == there.end and not head & tail:
                return "order"
        elif here.end != there.end and sum(word.scale == here.scale for word in mine.words + theirs.words) == 2:
            near = tail & other_tail if here.orders else (head | tail) & (other_head | other_tail)
            if near:
                return "opposite"
    return None


def _around(words: Sentence, at: int) -> tuple[frozenset[str], frozenset[str]]:
    return _keys(words[max(0, at - 2) : at]), _keys(words[at + 1 : at + 3])
