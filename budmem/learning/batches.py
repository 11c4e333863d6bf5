"""A batch of what people wrote, which the user's agent reads for lessons.

`flush` hands over one batch at a time. A batch counts as read only when its cursor comes back.
Of a user's turn, only what is plainly not prose is left out.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

from budmem.learning import learnings
from budmem.text.notes import inert

# Agents cut a command's output at 20,000 bytes or more. This leaves room for the instructions.
MAX_BYTES = 14_000
# The line that ends a heredoc in the agent's instructions. The agent may copy a quote into one.
_END_OF_INPUT = "BUDMEM_EOF"

_Item = TypeVar("_Item")
# An English turn that only says "go on". In other languages such a turn is handed over once.
_GO_AHEAD = re.compile(
    r"(?:(?:y|yes|yeah|yep|ok|okay|sure|please|thanks|thank you"
    r"|continue|proceed|go on|go ahead|go|do it|lgtm)\b\W*+)++",
    re.IGNORECASE,
)
_LONGEST_GO_AHEAD = 40  # characters
_LONG_PASTE = 1000  # characters; a shorter paste stays, since the words around it may refer to it
_PASTE_ENDS = 200  # characters that stay at each end of a longer one
_LONGEST_TYPED = 100_000  # characters; nobody types more, whatever it looks like
_PART_BYTES = 9_000
_LAST_WORDS = 300  # characters


@dataclass(frozen=True)
class Quote:
    """One thing that a person wrote. The caller must pass its texts through the secret filter."""

    text: str
    group: str  # where it was said. Consecutive quotes of one group are printed under one heading.
    speaker: str = "User"
    before: str = ""  # what it answers, such as the agent's last words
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
        """The bytes that the quote takes in a batch, whether printed as text or as JSON."""
        text = f"{_heading(self.group)}\n\n{self.as_text()}\n\n"
        return max(len(text.encode()), printed_size(self.as_json()))


@dataclass(frozen=True)
class Batch:
    quotes: Sequence[Quote]
    cursor: str | None  # None if there is nothing to read. Its first letter names the source.
    left: int  # unread items that come after this batch

    def as_json(self) -> dict[str, Any]:
        return {
            "turns": [quote.as_json() for quote in self.quotes],
            "cursor": self.cursor,
            "left": self.left,
        }

    def as_text(self) -> str:
        """Every quoted line starts with `>`, so none can pass for a heading or an instruction."""
        blocks, group = [], None
        for quote in self.quotes:
            if quote.group != group:
                group = quote.group
                blocks.append(_heading(group))
            blocks.append(quote.as_text())
        return "<budmem-quotes>\n" + "\n\n".join(blocks) + "\n</budmem-quotes>"


def fitting(pairs: Iterable[tuple[Quote, _Item]]) -> tuple[list[Quote], list[_Item]]:
    """Return the first quotes that fit a batch, and the item of each.

    The first quote is always taken, so that reading always advances.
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
    """The bytes of a value as JSON, with its control characters spelled out."""
    return len(inert(json.dumps(value, ensure_ascii=False)).encode()) + len(", ")


def _heading(group: str) -> str:
    return f"## {_one_line(group)}"


def _quoted(speaker: str, text: str) -> str:
    lines = (f"> {inert(line)}".rstrip() for line in _harmless(text).split("\n"))
    return "\n".join([f"{_one_line(speaker)}:", *lines])


def _harmless(text: str) -> str:
    """Break the heredoc's end marker in a quote, which an agent may copy into a command."""
    return text.replace(_END_OF_INPUT, _END_OF_INPUT.replace("_", " "))


def _one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def has_prose(text: str) -> bool:
    """Whether a user's turn has words of their own, beyond a go-ahead or a paste."""
    if len(text) <= _LONGEST_GO_AHEAD and _GO_AHEAD.fullmatch(text.strip()):
        return False
    if "\n" not in text.strip():  # one line that looks like output may well be a remark
        return any(map(str.isalpha, text))
    return any(
        not is_pasted and any(map(str.isalpha, line))
        for line, is_pasted in learnings.pasted_lines(text)
    )


def without_pastes(text: str) -> str:
    """Return a turn with only the two ends of each long stretch of code or output."""
    stretches = []
    for is_pasted, lines in groupby(learnings.pasted_lines(text), key=lambda line: line[1]):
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
    """Cut a turn into parts that each fit a batch, at the end of a line or a word if possible."""
    while text:
        end = _PART_BYTES
        while _printed_size(text[:end]) > _PART_BYTES:
            end = end * 3 // 4
        if end < len(text):
            breaks = (text.rfind(space, end // 2, end) + 1 for space in "\n ")
            end = next(filter(None, breaks), end)
        yield text[:end]
        text = text[end:]


def _printed_size(text: str) -> int:
    return printed_size(text) + text.count("\n")  # a quoted line starts with "> "


def last_words(answer: str) -> str:
    """Return the end of what the agent said, on one line."""
    words = " ".join(answer.split())
    return words if len(words) <= _LAST_WORDS else "…" + words[-_LAST_WORDS:]
