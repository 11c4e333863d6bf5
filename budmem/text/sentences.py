"""Split typed text into sentences and words, and normalise its punctuation."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from budmem.text.lazy_regex import lazy_regex

_STOP = lazy_regex(
    r"""
    (?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!^\d)(?<![.!?;]) [.!?;]++ ["')*_`]*+ (?=\s|$)
    | [。！？；]
    | \n(?=\s*?(?:\n|[-*+][ ]))  # a paragraph or a list item follows; any other line may be wrapped
    """,
    re.VERBOSE,
)


_WORD = lazy_regex(
    r"(?<![\w-])(?:--?|\.)?\w+(?:(?:[-./:@=']|::|(?<=\d),(?=\d{3}))\w+)*(?:%|\+\+?|#)?"
)
_NAME_MARK = lazy_regex(r"[\d_./:@=+#]|^-")

# The word after one of these verbs is treated as the name of a tool or a library even if it is in
# lower case, as in "use structlog".
CHOOSING = frozenset({"use", "uses", "using", "prefer", "prefers", "choose", "pick"})


_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if not chr(code).isalnum()}
_ASCII_EQUIVALENTS = {
    ".": "。｡۔।։።",
    ",": "、､،",
    ";": "؛",
    "?": "؟\u037e",  # U+037E is the Greek question mark, which looks like a semicolon
    "'": "‘’‚",
    '"': "“”„«»「」『』",
    "[": "【〔",
    "]": "】〕",
    " ": "\u00a0\u202f\u3000",
}
_TO_ASCII = _FULL_WIDTH | {
    ord(mark): ord(plain) for plain, marks in _ASCII_EQUIVALENTS.items() for mark in marks
}
# Matches full-width (CJK) punctuation with no space after it. The glyph includes its own spacing,
# so a space has to be added when it is converted to ASCII.
_WIDE_STOP = lazy_regex(r"[，、。．：；！？](?=[^\s，、。．：；！？）】」』”’*])")


class Sentence(NamedTuple):
    start: int
    body: str
    stop: str  # the final punctuation, with any closing quote or bracket after it

    @property
    def text(self) -> str:
        return (self.body + self.stop).rstrip()


def sentences(text: str, *, semicolons: bool = False) -> Iterator[Sentence]:
    start = 0
    stops = (found for found in _STOP.finditer(text) if semicolons or found[0][0] not in ";；")
    for stop in (*stops, None):
        end = stop.start() if stop else len(text)
        body, marks = text[start:end].lstrip(), stop[0] if stop else ""
        if body or marks.strip():
            yield Sentence(end - len(body), body, marks)
        start = end + len(marks)


def joined_in_runs(parts: list[str], most: int) -> list[str]:
    """Join adjacent strings with spaces, so that at most `most` strings are left."""
    step = -(-len(parts) // most) or 1
    return [" ".join(parts[start : start + step]) for start in range(0, len(parts), step)]


def typed_sentences(text: str, *, semicolons: bool = False) -> list[str]:
    """Split a query or a prompt into sentences. Every line break also ends a sentence."""
    return [
        sentence.text
        for line in text.split("\n")
        for sentence in sentences(line, semicolons=semicolons)
    ]


def statements(text: str, *, semicolons: bool = True) -> list[str]:
    """Return a text's sentences, each on one line and without its final punctuation."""
    plain = unicodedata.normalize("NFC", text).replace("’", "'")
    parts = sentences(plain, semicolons=semicolons)
    return [" ".join(part.body.split()) for part in parts if part.body]


def typed_words(sentence: str) -> list[str]:
    """Split a sentence into words, keeping names such as `--no-verify` or `app/http.py` whole."""
    return [word.removesuffix("'s") for word in _WORD.findall(sentence)]


def is_name(word: str, *, opens_sentence: bool) -> bool:
    """Return whether a word looks like a name: it has a capital, a digit or code punctuation.

    The initial capital of a sentence's first word does not count.
    """
    letters = word[1:] if opens_sentence else word
    return letters != letters.lower() or bool(_NAME_MARK.search(word))


class AsciiTwin:
    """Holds a copy of a text in which the punctuation is ASCII, so "。" becomes ". ".

    `text` is that copy. `typed` finds the part of the original that a slice of the copy came from.
    """

    def __init__(self, typed: str) -> None:
        self._typed = typed
        stops = _WIDE_STOP.finditer(typed)
        self._added_spaces = [stop.end() + number for number, stop in enumerate(stops)]
        self.text = _WIDE_STOP.sub(r"\g<0> ", typed).translate(_TO_ASCII)

    def typed(self, start: int, end: int) -> str:
        """Return the part of the original text that corresponds to `self.text[start:end]`."""
        start -= bisect_left(self._added_spaces, start)
        end -= bisect_left(self._added_spaces, end)
        return self._typed[start:end]
