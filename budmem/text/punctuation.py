"""Read the punctuation of other scripts as its ASCII twin."""

import re
from bisect import bisect_left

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
