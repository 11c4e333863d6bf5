"""How many entries hold a word. This is the one place where a user's text becomes FTS5 syntax."""

import math
from collections.abc import Sequence

from budmem.recall.index.index import Index
from budmem.text.terms import is_unspaced, words

_PHRASE_WORDS = 48  # enough to tell any line from every other


def match_term(word: str) -> str:
    """FTS5 syntax for indexed words.

    Unspaced scripts are indexed as pairs of characters, so a lone character matches as a prefix.
    """
    last = word.rpartition(" ")[2]
    return f'"{word}"*' if len(last) == 1 and is_unspaced(last) else f'"{word}"'


def match_phrase(text: str) -> str:
    """FTS5 syntax for a text's words in their order. Only letters and digits get this far."""
    return match_term(" ".join(words(text)[:_PHRASE_WORDS]))


def frequency(index: Index, text: str) -> int:
    """How many entries have a word, in any form, or several words in their order."""
    return count(index, match_phrase(text))


def rarities(index: Index, texts: Sequence[str]) -> list[float]:
    """The inverse document frequency of each word. It is 0 for what is not a word."""
    size = index.count()
    known = {
        text: rarity(frequency(index, text), size) if words(text) else 0.0 for text in set(texts)
    }
    return [known[text] for text in texts]


def rarity(count: int, size: int) -> float:
    return math.log(1 + (max(size - count, 0) + 0.5) / (count + 0.5))


def count(index: Index, match: str) -> int:
    return index.number("SELECT count(*) FROM words WHERE words MATCH ?", match)
