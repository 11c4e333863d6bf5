"""Batches of what people wrote, which the user's agent reads to find lessons.

`flush` prints one batch at a time, with a cursor. A batch counts as read only when the agent passes
that cursor to `flush --done`. A user's turn is quoted in full, except for parts that are plainly
not prose.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

from budmem.learning import lesson_phrases
from budmem.text.escaping import inert

# The size limit of a batch, which is the set of quotes that one `budmem flush` prints. An agent may
# truncate a command's output after as few as 20,000 bytes. The limit is lower than that, to leave
# room for the instructions that are printed with the quotes.
MAX_BYTES = 14_000
# The heredoc delimiter in the commands that the agent is told to run. The agent may copy a quote
# into that heredoc, so quotes must not contain the delimiter.
_END_OF_INPUT = "BUDMEM_EOF"

_Item = TypeVar("_Item")
# Matches a user's turn that only tells the agent to continue. Such a turn holds no lesson, so it is
# not quoted. The pattern is English only, so "weiter" is still quoted. That wastes little, because
# identical turns are quoted only once.
_GO_AHEAD = re.compile(
    r"(?:(?:y|yes|yeah|yep|ok|okay|sure|please|thanks|thank you"
    r"|continue|proceed|go on|go ahead|go|do it|lgtm)\b\W*+)++",
    re.IGNORECASE,
)
_LONGEST_GO_AHEAD = 40  # characters
# Pasted code or output of more characters than this is shortened. A shorter paste is kept whole,
# since the words around it may refer to it.
_LONG_PASTE = 1000
_PASTE_ENDS = 200  # characters kept at each end of a paste that is shortened
# Nobody types more characters than this, so a longer turn is shortened even if it looks like prose.
_LONGEST_TYPED = 100_000
_PART_BYTES = 9_000
_LAST_WORDS = 300  # characters


@dataclass(frozen=True)
class Quote:
    """One thing that a person wrote. The caller must pass its texts through the secret filter."""

    text: str
    group: str  # where it was said. Consecutive quotes of one group are printed under one heading.
    speaker: str = "User"
    before: str = ""  # the text that this quote replies to, such as the agent's last words
    before_speaker: str = "Agent"
    count: int = 1  # how often these words were said
    details: Mapping[str, Any] = field(default_factory=dict)  # more keys for the JSON

    def as_json(self) -> dict[str, Any]:
        return {
            "text": _harmless(self.text),
            "before": _harmless(self.before),
            "count": self.count,
            **self.details,
        }

    def as_text(self) -> str:
        speaker = f"{self.speaker} (said {self.count:,} times)" if self.count > 1 else self.speaker
        said = _quoted(speaker, self.text)
        return f"{_quoted(self.before_speaker, self.before)}\n{said}" if self.before else said

    @property
    def size(self) -> int:
        """The quote's printed size in bytes, as text or as JSON, whichever is larger."""
        text = f"{_heading(self.group)}\n\n{self.as_text()}\n\n"
        return max(len(text.encode()), printed_size(self.as_json()))


@dataclass(frozen=True)
class Batch:
    quotes: Sequence[Quote]
    # The token that the agent passes to `budmem flush --done` to mark these quotes as read. It is
    # None if there are no quotes. It starts with "r" if the quotes are review comments, and with
    # "h" if they are the user's turns in past conversations.
    cursor: str | None
    left: int  # how many turns or review comments remain unread after these quotes

    def as_json(self) -> dict[str, Any]:
        return {
            "turns": [quote.as_json() for quote in self.quotes],
            "cursor": self.cursor,
            "left": self.left,
        }

    def as_text(self) -> str:
        """Format the batch for an agent to read, with a heading for each group of quotes.

        Every quoted line starts with `>`, so it cannot be mistaken for a heading or an instruction.
        """
        blocks, group = [], None
        for quote in self.quotes:
            if quote.group != group:
                group = quote.group
                blocks.append(_heading(group))
            blocks.append(quote.as_text())
        return "<budmem-quotes>\n" + "\n\n".join(blocks) + "\n</budmem-quotes>"


def fitting(pairs: Iterable[tuple[Quote, _Item]]) -> tuple[list[Quote], list[_Item]]:
    """Take (quote, item) pairs until a batch is full, and return their quotes and their items.

    The first pair is taken even if its quote is too large, so that reading always advances.
    """
    quotes: list[Quote] = []
    items, size = [], 0
    for quote, item in pairs:
        size += quote.size
        if quotes and size > MAX_BYTES:
            break
        quotes.append(quote)
        items.append(item)
    return quotes, items


def printed_size(value: object) -> int:
    """Return the bytes that a value takes in a printed JSON list, after escaping."""
    return len(inert(json.dumps(value, ensure_ascii=False)).encode()) + len(", ")


def _heading(group: str) -> str:
    return f"## {_one_line(group)}"


def _quoted(speaker: str, text: str) -> str:
    lines = (f"> {inert(line)}".rstrip() for line in _harmless(text).split("\n"))
    return "\n".join([f"{_one_line(speaker)}:", *lines])


def _harmless(text: str) -> str:
    """Alter the heredoc delimiter wherever it occurs in a quoted text.

    An agent may copy the quote into a heredoc, which the delimiter would end early.
    """
    return text.replace(_END_OF_INPUT, _END_OF_INPUT.replace("_", " "))


def _one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def has_prose(text: str) -> bool:
    """Return whether a user's turn has more than pasted text or a reply such as "ok, go on"."""
    if len(text) <= _LONGEST_GO_AHEAD and _GO_AHEAD.fullmatch(text.strip()):
        return False
    # A single line may be a remark even if it looks like program output, so any letter counts.
    if "\n" not in text.strip():
        return any(map(str.isalpha, text))
    return any(
        not is_pasted and any(map(str.isalpha, line))
        for line, is_pasted in lesson_phrases.pasted_lines(text)
    )


def without_pastes(text: str) -> str:
    """Shorten each long stretch of pasted code or output in a user's turn to its start and end."""
    stretches = []
    for is_pasted, lines in groupby(lesson_phrases.pasted_lines(text), key=lambda line: line[1]):
        stretch = "\n".join(line for line, _ in lines)
        stretches.append(
            _ends(stretch, _PASTE_ENDS) if is_pasted and len(stretch) > _LONG_PASTE else stretch
        )
    kept = "\n".join(stretches)
    return _ends(kept, _LONGEST_TYPED // 5) if len(kept) > _LONGEST_TYPED else kept


def _ends(text: str, width: int) -> str:
    return (
        f"{text[:width]}\n[{len(text) - 2 * width:,} pasted characters left out]\n{text[-width:]}"
    )


def parts(text: str) -> Iterator[str]:
    """Split a user's message into parts that are each small enough to print in one output.

    Split at a newline or a space if possible.
    """
    while text:
        end = _PART_BYTES
        while _size_as_quoted(text[:end]) > _PART_BYTES:
            end = end * 3 // 4
        if end < len(text):
            breaks = (text.rfind(space, end // 2, end) + 1 for space in "\n ")
            end = next(filter(None, breaks), end)
        yield text[:end]
        text = text[end:]


def _size_as_quoted(text: str) -> int:
    # `printed_size` measures the JSON form, where a newline takes two bytes. In the text form it
    # takes three, since each line starts with "> ". So add a byte per newline.
    return printed_size(text) + text.count("\n")


def last_words(answer: str) -> str:
    """Return the end of what the agent said, on one line."""
    words = " ".join(answer.split())
    return words if len(words) <= _LAST_WORDS else "…" + words[-_LAST_WORDS:]
