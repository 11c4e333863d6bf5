"""Correcting a query's misspelt words to words that the store has."""

import json
import re
from collections.abc import Callable
from string import ascii_lowercase

from budmem.recall.index import word_index
from budmem.recall.index.index import Index
from budmem.text.terms import STOP_WORDS, words

# A word that is not part of a name from code. Names are meant as they are spelt.
_CANDIDATE = re.compile(r"(?<![\w./-])[A-Za-z]{4,24}(?![\w/(-]|\.\w)")
_MAX_CORRECTIONS = 4  # each takes a few hundred look-ups
_TWO_SLIPS_FROM = 8  # letters
_SAMPLE = 5  # entries that are read to see how the store spells a word
_NEIGHBOURHOOD = 200  # entries that are read for a word with two slips


def corrected(index: Index, text: str, is_word: Callable[[str], bool]) -> str:
    """Replace each word that neither the store nor `is_word` knows with the store's closest."""
    unknown = [
        word
        for word in dict.fromkeys(map(str.lower, _CANDIDATE.findall(text)))
        if word not in STOP_WORDS and not is_word(word) and not word_index.frequency(index, word)
    ]
    better = {
        word: _one_slip(index, word, is_word) or _two_slips(index, word)
        for word in unknown[:_MAX_CORRECTIONS]
    }
    return _CANDIDATE.sub(lambda found: better.get(found[0].lower()) or found[0], text)


def _one_slip(index: Index, word: str, is_word: Callable[[str], bool]) -> str | None:
    query = (
        "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM words WHERE words MATCH value)"
    )
    likely = index.column(query, json.dumps(sorted(_slips(word))))
    # The index holds stems, and many non-words have the stem of a word.
    spelt = [slip for slip in likely if slip in _words_near(index, slip, _SAMPLE, spelling=slip)]
    inflected = [slip for slip in likely if is_word(slip) or slip.endswith(("ing", "ed", "s"))]
    return _commonest(
        index, spelt or inflected or [slip for slip in likely if len(word) >= _TWO_SLIPS_FROM]
    )


def _two_slips(index: Index, word: str) -> str | None:
    if len(word) < _TWO_SLIPS_FROM:
        return None
    slips, opening = _slips(word), word[:3]
    others = (
        other
        for other in _words_near(index, f"{opening}*", _NEIGHBOURHOOD)
        if other.startswith(opening)
    )
    return _commonest(
        index,
        [other for other in others if abs(len(other) - len(word)) < 2 and slips & _slips(other)],
    )


def _slips(word: str) -> set[str]:
    """The spellings with one letter added, swapped, changed or dropped.

    Changing or dropping a letter of a short word makes another word, so those are left out.
    """
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    slips = {head + letter + tail for head, tail in cuts for letter in ascii_lowercase}
    slips |= {head + tail[1] + tail[0] + tail[2:] for head, tail in cuts if len(tail) > 1}
    if len(word) > 4:
        slips |= {
            head + letter + tail[1:]
            for head, tail in cuts[1:-1]
            for letter in (*ascii_lowercase, "")
        }
    return slips


def _words_near(index: Index, match: str, limit: int, spelling: str = "") -> set[str]:
    query = (
        "SELECT body || ' ' || context || ' ' || cues AS text FROM words WHERE words MATCH ? "
        "AND instr(text, ?) LIMIT ?"
    )
    return {word for text in index.column(query, match, spelling, limit) for word in words(text)}


def _commonest(index: Index, options: list[str]) -> str | None:
    return max(
        sorted(set(options) - STOP_WORDS),
        key=lambda word: word_index.frequency(index, word),
        default=None,
    )
