"""What an agent is given of one turn of the user's. Only what is plainly not prose is left out."""

import re
from collections.abc import Iterator
from itertools import groupby

from budmem.learning import prose
from budmem.learning.batches import printed_size

# In other languages a go-ahead is handed over, but only once, like any turn that is repeated.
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


def has_prose(text: str) -> bool:
    if len(text) <= _LONGEST_GO_AHEAD and _GO_AHEAD.fullmatch(text.strip()):
        return False
    if "\n" not in text.strip():  # one line that looks like output may well be a remark
        return any(map(str.isalpha, text))
    return any(
        not is_pasted and any(map(str.isalpha, line))
        for line, is_pasted in prose.pasted_lines(text)
    )


def without_pastes(text: str) -> str:
    """A turn with only the two ends of each long stretch of code or output."""
    stretches = []
    for is_pasted, lines in groupby(prose.pasted_lines(text), key=lambda line: line[1]):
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
    """The end of what the agent said, on one line."""
    words = " ".join(answer.split())
    return words if len(words) <= _LAST_WORDS else "…" + words[-_LAST_WORDS:]
