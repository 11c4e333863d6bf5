"""A title from the opening of a text."""

import re

from budmem.entry import TITLE_WIDTH
from budmem.text.sentences import sentences
from budmem.text.terms import STOP_WORDS

_SHORTEST = 16  # a break before this leaves too little to recognise the entry by
_MARKUP = re.compile(r"(?:[#>]+ ?|[-*+] (?:\[[ xX]\] )?|\d{1,3}[.)] )*")
_FENCE_OR_RULE = re.compile(r"```|~~~|[-=*_ ]{3,}$")
_LOOSE_ENDS = STOP_WORDS - {"off", "on", "out", "up", "down", "it", "them", "once"}
# From the most natural break to the least.
_BREAKS = (
    re.compile(r"[;:] | [-–—]+ | \(|[；：]"),
    re.compile(
        r", |[，、]| (?=(?:because|since|so|but|unless|which|when|while|if|instead|rather) )"
    ),
    re.compile(
        r" (?=(?:and|or|plus|with|for|in|on|at|to|from|over|before|after|by|via|through|that) )"
    ),
    re.compile(" "),
)


def derive_title(text: str) -> str:
    """The first sentence, cut at a natural break if it is longer than 60 characters."""
    line = _first_line(text)
    ends = (
        start + len(body)
        for start, body, stop in sentences(line)
        if stop.endswith(tuple(".!?。！？"))
    )
    sentence = line[: next((end for end in ends if end >= _SHORTEST), None)].rstrip(".:。 ") or line
    if len(sentence) <= TITLE_WIDTH:
        return sentence
    for pattern in _BREAKS:
        cuts = (sentence[: cut.start()] for cut in pattern.finditer(sentence))
        fitting = [cut for cut in cuts if _SHORTEST <= len(cut) <= TITLE_WIDTH and _is_closed(cut)]
        if fitting:
            return _without_loose_end(fitting[-1])
    return sentence[: TITLE_WIDTH - 1] + "…"


def _first_line(text: str) -> str:
    lines = [" ".join(line[: 8 * TITLE_WIDTH].split()) for line in text.strip().splitlines()[:20]]
    prose = (_MARKUP.sub("", line, count=1) for line in lines if not _FENCE_OR_RULE.match(line))
    return next(filter(None, prose), lines[0] if lines else "")


def _is_closed(text: str) -> bool:
    """Whether a text leaves no code span, quotation, emphasis or bracket open."""
    return not (
        text.count("`") % 2
        or text.count('"') % 2
        or text.count("**") % 2
        or text.count("(") > text.count(")")
    )


def _without_loose_end(title: str) -> str:
    words = title.split(" ")
    while len(words) > 2 and words[-1] in _LOOSE_ENDS:
        words.pop()
    return " ".join(words).rstrip(",;:")
