"""Detect two texts with nearly the same sentence, but a negation, a number or one name changed.

A conflict fails a pull request's CI with nobody there to judge it, so only obvious cases count.
Subtler contradictions are left for the agent to spot when it is shown the most similar entries.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Literal, NamedTuple

from budmem.text import negation, terms
from budmem.text.lazy_regex import lazy_regex
from budmem.text.quantities import Quantity, read_quantity
from budmem.text.sentences import CHOOSING, is_name, statements, typed_words

Reason = Literal["negation", "number", "name"]

_MAX_SENTENCES = 40
_MAX_SENTENCE_LENGTH = 400
_CODE_BLOCK = lazy_regex(r"(?ms)^ *(```|~~~).*?(?:^ *\1|\Z)")
_REASON_OR_EXAMPLE = lazy_regex(r"(?i)\b(?:because|since|so|such as|for example|e\.g)\b.*")
# Matches "prefer X to Y", which is ambiguous: "to" rejects Y in "prefer tuples to lists", but not
# in "prefer tuples to save memory".
_PREFER_TO = lazy_regex(r"(?i)\bprefer (?!to )(?!.* over ).* to ")

_PREPOSITIONS = frozenset({"in", "for", "on", "at", "with", "to", "from", "by", "as", "via"})
_CONDITIONS = frozenset({"if", "when", "whenever", "while", "that", "which"})
# Search drops these as stop words, but they change a rule's meaning, so they are compared here.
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
# A project uses only one of these package managers. So "use npm" conflicts with "use pnpm", even
# though neither sentence says what the tool is for. That does not hold for tools in general: "use
# ruff" and "use uv" may be about different jobs.
_PACKAGE_MANAGERS = frozenset({"npm", "pnpm", "yarn", "bun"})


class _Word(NamedTuple):
    """A significant word of a sentence, or a quantity such as "30 seconds"."""

    key: str | Quantity  # the word's stem or the parsed quantity, used for comparing
    text: str
    before: str  # the word before it, in lower case
    is_negated: bool
    is_choice: bool  # whether it names the chosen tool, as "Redis" does in "stored in Redis"


def find_conflict(first: str, second: str) -> Reason | None:
    """Return the way in which two texts obviously contradict each other, or None if they do not."""
    mine, theirs = _sentences(first), _sentences(second)
    shared = set(mine) & set(theirs)
    mine = [each for each in mine if each not in shared][:_MAX_SENTENCES]
    theirs = [each for each in theirs if each not in shared][:_MAX_SENTENCES]
    # A later sentence often depends on earlier ones for its subject, and could be misread alone. So
    # if both texts have several differing sentences, compare only the first of each.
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
        # A unitless number at the start identifies the subject, as in "Port 5432 must be free". A
        # different number there means a different subject, and so no conflict.
        is_subject = not one.key.kind and one in mine[:2] and one != mine[-1]
        differs = one.key.kind == other.key.kind and not one.key.agrees(other.key)
        return "number" if differs and not is_subject else None
    return "name" if _are_rivals(one, other, has_subject=len(mine) > 1) else None


def _are_rivals(one: _Word, other: _Word, *, has_subject: bool) -> bool:
    """Whether two words name different tools for the same job.

    If one name contains the other, as with "Postgres" and "PostgreSQL", they are the same tool.
    """
    if not (one.is_choice and other.is_choice):
        return False
    if {one.text, other.text} <= _PACKAGE_MANAGERS:
        return True
    first, second = (re.sub(r"[_.-]", "", word.text) for word in (one, other))
    return has_subject and first not in second and second not in first


def _denies(ban: Sequence[_Word], rule: Sequence[_Word]) -> bool:
    """Whether the sentence `ban` forbids what the sentence `rule` asks for.

    For example, "never use mocks" forbids "use mocks in tests". `rule` must contain every
    significant word of `ban`. Its only extra words may be a short phrase at its end that starts
    with a preposition, such as "in tests".
    """
    banned, ruled_out = _negated_keys(ban), _negated_keys(rule)
    if banned <= ruled_out or _lacking(ban, rule):
        return False
    # Both sentences forbid the same thing and `ban` only adds detail, so they do not conflict.
    if ruled_out and ruled_out <= banned:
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
    """Whether two sentences swap their words' roles: "A must not import B", "B must import A".

    Moving a phrase from one end of the sentence to the other does not count as a swap.
    """
    mine = list(dict.fromkeys(word.key for word in ban))
    theirs = list(dict.fromkeys(word.key for word in rule if word.key in mine))
    start = theirs.index(mine[0])
    return theirs[start:] + theirs[:start] != mine


def _lacking(words: Sequence[_Word], others: Sequence[_Word]) -> list[_Word]:
    """Return the items of `words` that are not in `others`, compared by key."""
    keys = {word.key for word in others}
    return [word for word in words if word.key not in keys]


def _negated_keys(words: Sequence[_Word]) -> set[str | Quantity]:
    return {word.key for word in words if word.is_negated}


def _says_both(words: Sequence[_Word]) -> bool:
    """Whether a word is both asked for and negated, as in "Not using HTTPS: always use HTTPS"."""
    negated = _negated_keys(words)
    return any(word.key in negated for word in words if not word.is_negated)


def _is_condition(word: _Word, sentence: Sequence[_Word]) -> bool:
    """Whether a word comes after "if", "when" or the like in its sentence.

    Sentences that differ in such a word describe different cases, and so do not conflict.
    """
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
    """Whether `typed[at]` names a chosen tool, like X in "use X for tests" or "built with X"."""
    before = [word.lower() for word in typed[max(0, at - 2) : at]]
    after = typed[at + 1].lower() if at + 1 < len(typed) else ""
    # A word followed by anything but a preposition, like "short" in "use short names", is no tool.
    if not before or (after and after not in _PREPOSITIONS):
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
