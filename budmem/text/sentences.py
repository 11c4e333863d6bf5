"""Where sentences end."""

import re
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
