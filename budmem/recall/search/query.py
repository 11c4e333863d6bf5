"""Reading a query: its words, the names in it, and the days that it is about."""

import re
from dataclasses import dataclass
from itertools import pairwise

from budmem.recall.search.periods import Period, find_period
from budmem.text.terms import STOP_WORDS, is_unspaced, words

_MAX_NAMES = 16
# Spellings that mark a word as a name from code, because English prose lacks them.
_NAME = re.compile(
    r"""
    \w_ | _\w | \w\w[.:/\\=@]+\w | \w\(\) | \w\+\+ | ^\w\#$  # punctuation inside or after
    | ^--?\w | ^[./~$]+\w                                # a flag, a path or a variable
    | [a-z]{2}[A-Z] | ^[A-Z]{5,}$                        # humps, or a long run of capitals
    | [A-Za-z]-?\d | ^\d{3}$                             # a code
    | [^\W\x00-\x7f]                                     # a letter of another language
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Query:
    """`terms` are words to look for. `names` are identifiers and paths to find as spelt."""

    text: str
    terms: tuple[str, ...]
    names: tuple[str, ...]
    period: Period | None

    @property
    def is_only_a_date(self) -> bool:
        return self.period is not None and not content_words(
            self.text.replace(self.period.spelling, " ")
        )


def read_query(text: str) -> Query:
    text = text.encode(errors="replace").decode().strip()
    terms = content_words(text) or words(text)
    bare = (
        word.strip("`'\"“”‘’,;!?<>[]{}*").rstrip(".:").removesuffix("'s") for word in text.split()
    )
    bare = (word if word.endswith("()") else word.strip("()") for word in bare)
    names = dict.fromkeys(
        word.removesuffix("()") for word in bare if _NAME.search(word) and words(word)
    )
    return Query(text, tuple(dict.fromkeys(terms)), tuple(names)[:_MAX_NAMES], find_period(text))


def content_words(text: str) -> list[str]:
    """A text's words, without stop words or the lone last character of unspaced text."""
    return [
        word
        for before, word in pairwise(["", *words(text)])
        if word not in STOP_WORDS and not (before[1:] == word and is_unspaced(word))
    ]


def holds(text: str, name: str) -> bool:
    """Whether a text has a name, not just as part of a longer name. Normalise both first."""
    start = text.find(name)
    while start >= 0:
        end = start + len(name)
        if not _joins(text[start - 1 : start], name[0]) and not _joins(
            text[end : end + 1], name[-1]
        ):
            return True
        start = text.find(name, start + 1)
    return False


def _joins(outer: str, inner: str) -> bool:
    return outer.isascii() and (outer.isalnum() or outer == "_") and inner.isalnum()
