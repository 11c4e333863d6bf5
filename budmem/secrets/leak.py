"""A place in a text that should not be committed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Leak:
    """`text[start:end]` is a secret or personal data. The value itself is never kept."""

    start: int
    end: int
    type: str


def redaction(type_: str) -> str:
    """What stands in the place of a leak."""
    return f"[REDACTED:{type_}]"


def without_redactions(text: str) -> str:
    return re.sub(r"\[REDACTED:[\w-]+\]", "", text)


def join_overlaps(leaks: Iterable[Leak]) -> list[Leak]:
    """Join overlapping leaks, in text order. A joined leak has the type of the first one given."""
    joined: list[tuple[int, Leak]] = []
    for rank, leak in sorted(enumerate(leaks), key=lambda ranked: ranked[1].start):
        if joined and leak.start < joined[-1][1].end:
            last_rank, last = joined.pop()
            named = last if last_rank < rank else leak
            joined.append(
                (min(rank, last_rank), Leak(last.start, max(last.end, leak.end), named.type))
            )
        else:
            joined.append((rank, leak))
    return [leak for _, leak in joined]
