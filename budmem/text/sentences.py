"""Sentences as people type them: where they end, their words, and their punctuation."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

_STOP = re.compile(
    r"""
    (?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!^\d)(?<![.!?;]) [.!?;]++ ["')*_`]*+ (?=\s|$)
    | [。！？；]
    | \n(?=\s*?(?:\n|[-*+][ ]))  # a paragraph or a list item follows; any other line may be wrapped
    """,
    re.VERBOSE,
)


_WORD = re.compile(
    r"(?<![\w-])(?:--?|\.)?\w+(?:(?:[-./:@=']|::|(?<=\d),(?=\d{3}))\w+)*(?:%|\+\+?|#)?"
)
_NAME_MARK = re.compile(r"[\d_./:@=+#]|^-")

# The word after one of these is a name even in lower case, as in "use structlog".
CHOOSING = frozenset({"use", "uses", "using", "prefer", "prefers", "choose", "pick"})


_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if not chr(code).isalnum()}
_TWINS = {
    ".": "。｡۔।։።",
    ",": "、､،",
    ";": "؛",
    "?": "؟\u037e",  # the second is Greek, and looks like a semicolon
    "'": "‘’‚",
    '"': "“”„«»「」『』",
    "[": "【〔",
    "]": "】〕",
    " ": "\u00a0\u202f\u3000",
}
_TO_ASCII = _FULL_WIDTH | {ord(mark): ord(twin) for twin, marks in _TWINS.items() for mark in marks}
# A wide mark has its space built in, so people type none after it.
_WIDE_STOP = re.compile(r"[，、。．：；！？](?=[^\s，、。．：；！？）】」』”’*])")


class Sentence(NamedTuple):
    start: int
    body: str
    stop: str  # the marks that end it, with any quote or bracket that they are inside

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
    """Join neighbouring parts of a text until there are at most `most`."""
    step = -(-len(parts) // most) or 1
    return [" ".join(parts[start : start + step]) for start in range(0, len(parts), step)]


def typed_sentences(text: str, *, semicolons: bool = False) -> list[str]:
    """Return the sentences of a query or a prompt, in which every line end also ends a sentence."""
    return [
        sentence.text
        for line in text.split("\n")
        for sentence in sentences(line, semicolons=semicolons)
    ]


def statements(text: str, *, semicolons: bool = True) -> list[str]:
    """A text's sentences, each on one line and without its full stop."""
    plain = unicodedata.normalize("NFC", text).replace("’", "'")
    parts = sentences(plain, semicolons=semicolons)
    return [" ".join(part.body.split()) for part in parts if part.body]


def typed_words(sentence: str) -> list[str]:
    """A sentence's words, in which `--no-verify` and `app/http.py` are one word each."""
    return [word.removesuffix("'s") for word in _WORD.findall(sentence)]


def is_name(word: str, *, opens_sentence: bool) -> bool:
    """Whether a word has a capital, a digit or punctuation that marks it as a name."""
    letters = word[1:] if opens_sentence else word
    return letters != letters.lower() or bool(_NAME_MARK.search(word))


class AsciiTwin:
    """A text with ASCII punctuation, which remembers how each stretch was typed."""

    def __init__(self, typed: str) -> None:
        self._typed = typed
        stops = _WIDE_STOP.finditer(typed)
        self._added_spaces = [stop.end() + number for number, stop in enumerate(stops)]
        self.text = _WIDE_STOP.sub(r"\g<0> ", typed).translate(_TO_ASCII)

    def typed(self, start: int, end: int) -> str:
        """The original of `text[start:end]`."""
        start -= bisect_left(self._added_spaces, start)
        end -= bisect_left(self._added_spaces, end)
        return self._typed[start:end]
