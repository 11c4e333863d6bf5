"""Whether two texts have nearly the same sentence, with a negation, a number or one name changed.

A conflict fails a pull request with nobody there to judge it, so nothing less plain counts.
Any other clash is for the agent to see, among the nearest entries.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

from budmem.text import negation, terms
from budmem.text.quantities import Quantity, read_quantity
from budmem.text.sentences import CHOOSING, is_name, statements, typed_words

Reason = Literal["negation", "number", "name"]

_MAX_SENTENCES = 40
_MAX_SENTENCE_LENGTH = 400
_CODE_BLOCK = re.compile(r"(?ms)^ *(```|~~~).*?(?:^ *\1|\Z)")
_REASON_OR_EXAMPLE = re.compile(r"(?i)\b(?:because|since|so|such as|for example|e\.g)\b.*")
# "To" negates in "prefer tuples to lists", and not in "prefer tuples to save memory".
_PREFER_TO = re.compile(r"(?i)\bprefer (?!to )(?!.* over ).* to ")

_PREPOSITIONS = frozenset({"in", "for", "on", "at", "with", "to", "from", "by", "as", "via"})
_CONDITIONS = frozenset({"if", "when", "whenever", "while", "that", "which"})
# Search ignores these words, but they change what a rule says.
_SIGNIFICANT_STOP_WORDS = _CONDITIONS | {
    "before",
    "after",
    "above",
    "below",
    "off",
    "only",
    "most",
    "other",
}
# Words that only say how firmly a rule holds.
_EMPHASIS = {"always", "ever", "please", "used", "allowed", "fine", "required", "longer"}
_FILLER = (terms.STOP_WORDS | CHOOSING | _EMPHASIS) - _SIGNIFICANT_STOP_WORDS
# "Use npm" and "use pnpm" clash although neither says what for. "Use ruff" and "use uv" do not.
_PACKAGE_MANAGERS = frozenset({"npm", "pnpm", "yarn", "bun"})


class _Word(NamedTuple):
    """A word or an amount that carries meaning."""

    key: str | Quantity  # what it is compared by
    text: str
    before: str  # the word before it, in lower case
    is_negated: bool
    is_choice: bool  # it names the tool or the means, as in "stored in Redis"


def find_conflict(first: str, second: str) -> Reason | None:
    """How two texts contradict each other, if they plainly do."""
    mine, theirs = _sentences(first), _sentences(second)
    shared = set(mine) & set(theirs)
    mine = [each for each in mine if each not in shared][:_MAX_SENTENCES]
    theirs = [each for each in theirs if each not in shared][:_MAX_SENTENCES]
    # A later sentence takes its subject from earlier sentences. So it is compared only if the other
    # text has just one sentence that differs.
    if len(mine) > 1 and len(theirs) > 1:
        mine, theirs = mine[:1], theirs[:1]
    reasons = (_compare(one, other) for one, other in product(mine, theirs))
    return next(filter(None, reasons), None)


@lru_cache(maxsize=4096)
def _sentences(text: str) -> list[str]:
    found = statements(_CODE_BLOCK.sub("", text), semicolons=False)
    return [each for each in found if len(each) <= _MAX_SENTENCE_LENGTH]


def _compare(first: str, second: str) -> Reason | None:
    mine, theirs = _read(first), _read(second)
    if _denies(mine, theirs) or _denies(theirs, mine):
        is_unsure = any(
            negation.HEDGE.search(each) or _PREFER_TO.search(each) for each in (first, second)
        )
        return None if is_unsure or _says_both(mine) or _says_both(theirs) else "negation"
    only_mine, only_theirs = _lacking(mine, theirs), _lacking(theirs, mine)
    if len(only_mine) != 1 or len(only_theirs) != 1:
        return None
    one, other = only_mine[0], only_theirs[0]
    if _negated_keys(mine) != _negated_keys(theirs):  # "never X" and "never Y" can both hold
        return None
    if _is_condition(one, mine) or _is_condition(other, theirs):
        return None
    if isinstance(one.key, Quantity) and isinstance(other.key, Quantity):
        # A bare number at the start says which thing is meant, as in "Port 5432 must be free".
        is_subject = not one.key.kind and one in mine[:2] and one != mine[-1]
        differs = one.key.kind == other.key.kind and not one.key.agrees(other.key)
        return "number" if differs and not is_subject else None
    return "name" if _are_rivals(one, other, has_subject=len(mine) > 1) else None


def _are_rivals(one: _Word, other: _Word, *, has_subject: bool) -> bool:
    """Whether two words name different tools for one job. "Postgres" and "PostgreSQL" are one."""
    if not (one.is_choice and other.is_choice):
        return False
    if {one.text, other.text} <= _PACKAGE_MANAGERS:
        return True
    first, second = (re.sub(r"[_.-]", "", word.text) for word in (one, other))
    return has_subject and first not in second and second not in first


def _denies(ban: Sequence[_Word], rule: Sequence[_Word]) -> bool:
    """Whether `ban` negates what `rule` asks for. `rule` may add a short phrase at its end."""
    banned, ruled_out = _negated_keys(ban), _negated_keys(rule)
    if banned <= ruled_out or _lacking(ban, rule):
        return False
    if ruled_out and ruled_out <= banned:  # both ban something, and one only says more about it
        return False
    if not ruled_out and _swap_roles(ban, rule):
        return False
    first = next(word for word in ban if word.key in banned - ruled_out)
    if _is_condition(first, ban):
        return False
    added = _lacking(rule, ban)
    if not added:
        return True
    is_at_end = list(rule[-len(added) :]) == added
    return is_at_end and added[0].before in _PREPOSITIONS and len(added) <= len(ban)


def _swap_roles(ban: Sequence[_Word], rule: Sequence[_Word]) -> bool:
    """Whether words have changed places, as in "A must not import B" and "B must import A".

    Moving a phrase from one end of a sentence to the other changes no role.
    """
    mine = list(dict.fromkeys(word.key for word in ban))
    theirs = list(dict.fromkeys(word.key for word in rule if word.key in mine))
    start = theirs.index(mine[0])
    return theirs[start:] + theirs[:start] != mine


def _lacking(words: Sequence[_Word], others: Sequence[_Word]) -> list[_Word]:
    """The words that `others` does not have."""
    keys = {word.key for word in others}
    return [word for word in words if word.key not in keys]


def _negated_keys(words: Sequence[_Word]) -> set[str | Quantity]:
    return {word.key for word in words if word.is_negated}


def _says_both(words: Sequence[_Word]) -> bool:
    """Whether a word is both asked for and negated, as in "Not using HTTPS: always use HTTPS"."""
    negated = _negated_keys(words)
    return any(word.key in negated for word in words if not word.is_negated)


def _is_condition(word: _Word, sentence: Sequence[_Word]) -> bool:
    """Whether a word follows "if" or the like. Rules for two different cases can both hold."""
    return any(each.text in _CONDITIONS for each in sentence[: sentence.index(word)])


@lru_cache(maxsize=16_384)
def _read(sentence: str) -> tuple[_Word, ...]:
    claim = _REASON_OR_EXAMPLE.sub("", sentence)
    found = []
    for stretch, is_negated in negation.stretches(claim):
        typed = typed_words(stretch)
        lower = [word.lower() for word in typed]
        at = 0
        while at < len(lower):
            amount, size = read_quantity(lower[at : at + 2]) or (None, 1)
            if amount or lower[at] not in _FILLER:
                before = lower[at - 1] if at else ""
                key = amount or _stem(lower[at])
                found.append(_Word(key, lower[at], before, is_negated, _is_choice(typed, at)))
            at += size
    return tuple(found)


def _is_choice(typed: Sequence[str], at: int) -> bool:
    """Whether a word stands as X does in "use X for tests" or in "the site is built with X"."""
    before = [word.lower() for word in typed[max(0, at - 2) : at]]
    after = typed[at + 1].lower() if at + 1 < len(typed) else ""
    if not before or (after and after not in _PREPOSITIONS):  # as in "use short names"
        return False
    if before[-1] in CHOOSING:
        return True
    is_passive = before[0].endswith(("ed", "built", "written", "kept"))
    is_means = before[-1] in ("with", "via") or (is_passive and before[-1] in ("in", "by"))
    is_path_or_flag = "/" in typed[at] or typed[at].startswith("-")
    return is_means and is_name(typed[at], opens_sentence=False) and not is_path_or_flag


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str:
    return " ".join(terms.stems(word)) or word
