"""A batch of what people wrote, which the user's agent reads for lessons.

`flush` hands over one batch at a time. A batch counts as read only when its cursor comes back.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from budmem.text.notes import inert

# Clients cut a command's output at 20,000 bytes or more. This leaves room for the instructions.
MAX_BYTES = 14_000
# The line that ends a heredoc in the agent's instructions. The agent may copy a quote into one.
_END_OF_INPUT = "BUDMEM_EOF"

_Item = TypeVar("_Item")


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
    return text.replace(_END_OF_INPUT, _END_OF_INPUT.replace("_", " "))


def _one_line(text: str) -> str:
    return inert(" ".join(text.split()))
