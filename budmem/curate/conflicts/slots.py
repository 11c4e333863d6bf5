"""Where two sentences put different words in the same slot, and whether that makes a contradiction."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Literal

from budmem.curate.conflicts.clauses import BE, CHOOSING, Sentence, Word

IsRare = Callable[[str], bool]

# The share of their other words that two sentences must have in common before a name or an opposite counts, which is
# weaker evidence than a negation or a number. Set on false alarms among real rules.
SAME_JOB = 0.65
_LONGEST_CHOICE = 3  # words

_VERBS = BE | CHOOSING
_MEANS = _VERBS | {"with", "by", "as", "via", "through", "over"}
_PLAIN_CHOICE = (_MEANS - BE) | {"in", "from"}
PLACES = frozenset({"in", "on"})


@dataclass(frozen=True)
class Gap:
    """Adjacent words that the other sentence lacks, and their neighbours."""

    words: Sentence
    before: Word | None
    after: Word | None
    name: bool

    @property
    def lead(self) -> str:
        return self.words[0].lead


def find_gaps(words: Sentence, is_shared: Callable[[Word], bool], is_rare: IsRare) -> list[Gap]:
    runs: list[list[int]] = []
    for at, word in enumerate(words):
        if is_shared(word):
            continue
        last = words[at - 1]
        joined = runs and runs[-1][-1] == at - 1 and last.clause == word.clause and not word.lead
        if joined and not word.quantity and not last.quantity:
            runs[-1].append(at)
        else:
            runs.append([at])
    return [_gap(words, run[0], run[-1] + 1, is_rare) for run in runs]


def find_rivals(mine: list[Gap], theirs: list[Gap]) -> list[tuple[Gap, Gap]]:
    """The pairs of gaps that fill the same slot."""
    return [pair for pair in product(mine, theirs) if _same_slot(*pair)]


def _gap(words: Sentence, start: int, stop: int, is_rare: IsRare) -> Gap:
    inside = words[start:stop]
    name = any(word.name or _is_lower_case_name(word, is_rare) for word in inside)
    return Gap(inside, words[start - 1] if start else None, words[stop] if stop < len(words) else None, name)


def _is_lower_case_name(word: Word, is_rare: IsRare) -> bool:
    return word.lead in _MEANS | PLACES and not word.text.endswith(("ed", "ing", "ly")) and is_rare(word.text)


def _alike(first: Word | None, second: Word | None) -> bool:
    return bool(first and second and first.keys & second.keys)


def _same_slot(here: Gap, there: Gap) -> bool:
    mine, theirs = here.words[0], there.words[0]
    if mine.denied != theirs.denied:
        return False
    neighbour = _alike(here.before, there.before) or _alike(here.after, there.after)
    if mine.quantity and theirs.quantity:
        return mine.quantity.kind == theirs.quantity.kind and (
            neighbour or bool(mine.quantity.kind) or here.lead == there.lead != ""
        )
    if mine.quantity or theirs.quantity:
        return False
    if here.lead in CHOOSING and there.lead in CHOOSING:
        return neighbour or not (here.before or there.before)
    if here.name and there.name and {here.lead, there.lead} <= _MEANS:
        return neighbour or (here.lead == there.lead and here.lead not in _VERBS)
    return neighbour and here.lead == there.lead


def _modifies(here: Gap, there: Gap) -> bool:
    """Whether two gaps qualify one noun, as in "unit tests" and "browser tests"."""
    after = here.after
    return bool(after and _alike(after, there.after) and not after.lead and after.clause == here.words[0].clause)


def other_subject(here: Gap, there: Gap) -> bool:
    """Whether two gaps say what their sentences are about, so that both can be true."""
    if here.words[0].quantity:
        return False
    if here.lead == there.lead == "for":
        return True
    if here.lead in PLACES and (_modifies(here, there) or not (here.before or there.before)):
        return not (here.after and here.after.name)
    opening = not (here.before or there.before or here.lead or there.lead)
    return opening and all(gap.words[0].subject for gap in (here, there))


def rivalry(rivals: list[tuple[Gap, Gap]], overlap: float) -> Literal["number", "choice"] | None:
    """What the gaps in the same slots amount to, given how much of the rest the sentences share."""
    alone = overlap == 1 and len(rivals) == 1
    for here, there in rivals:
        if not here.words[0].quantity and here.before and here.lead not in _MEANS and _modifies(here, there):
            # Another kind of the same thing, unless that is all that differs.
            return "choice" if alone and here.name and there.name and _are_alternatives(here, there) else None
    for here, there in rivals:
        mine, theirs = here.words[0].quantity, there.words[0].quantity
        if mine and theirs:
            if not mine.agrees(theirs):
                return "number"
        elif _are_alternatives(here, there):
            if here.name and there.name and (here.lead or here.before) and overlap >= SAME_JOB:
                return "choice"
            # Ordinary words may be synonyms, but whoever rewords a rule changes more than one word of it.
            single = min(len(here.words), len(there.words)) == 1 and not _modifies(here, there)
            if alone and single and here.lead in _PLAIN_CHOICE:
                return "choice"
    return None


def _are_alternatives(here: Gap, there: Gap) -> bool:
    """Whether each gap could be the one thing chosen: short, not one of a list, and not the other abbreviated."""
    for gap, other in ((here, there), (there, here)):
        listed = gap.lead == "or" or (gap.after and gap.after.lead == "or")
        if gap.words[0].denied or listed or len(gap.words) > _LONGEST_CHOICE or _abbreviates(gap, other):
            return False
    return True


def _abbreviates(short: Gap, long: Gap) -> bool:
    """Whether one gap is the start of the other, as "Postgres" is of "PostgreSQL", or its initials."""
    letters = "".join(word.text for word in short.words)
    parts = [part for word in long.words for part in word.text.split("-") if part]
    return (letters.isalpha() and "".join(parts).startswith(letters)) or letters == "".join(part[0] for part in parts)
