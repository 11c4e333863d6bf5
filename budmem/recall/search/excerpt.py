"""The part of an entry that shows why a query found it."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import groupby, pairwise

from budmem.recall.search.query import read_query
from budmem.text.terms import is_unspaced, stems, words

_ELLIPSIS = "…"

_parts = lru_cache(maxsize=4096)(words)

Span = tuple[int, int]


def excerpt(
    text: str, query: str, width: int = 160, *, begun: bool = False
) -> list[tuple[str, bool]]:
    """The `width` characters of a text with most of the query's words, as (piece, highlight).

    With `begun`, the query's last word may be incomplete.
    """
    line = " ".join(unicodedata.normalize("NFC", text).split())
    matches = _matches(line, query)
    terms, _ = _sought(query)
    if begun and terms:
        start_of_word = terms[-1]
        found = re.finditer(rf"\b{re.escape(start_of_word)}", line, re.IGNORECASE)
        matches = sorted([*matches, *((match.span(), start_of_word) for match in found)])
    start, end = _window(line, matches, max(width, 3))
    lit = {
        place
        for (first, last), _ in matches
        if first < end and last > start
        for place in range(first, last)
    }
    edges = sorted(
        {start, end} | {edge for span, _ in matches for edge in span if start < edge < end}
    )
    marked = [(line[first:last], first in lit) for first, last in pairwise(edges)]
    if start > 0:
        marked.insert(0, (_ELLIPSIS, False))
    if end < len(line):
        marked.append((_ELLIPSIS, False))
    return [
        ("".join(piece for piece, _ in run), on)
        for on, run in groupby(marked, key=lambda pair: pair[1])
    ]


@lru_cache(maxsize=1)
def _sought(query: str) -> tuple[tuple[str, ...], set[str]]:
    """A query's terms, and their stems."""
    terms = read_query(query).terms
    return terms, set(stems(" ".join(term for term in terms if not is_unspaced(term))))


def _matches(line: str, query: str) -> list[tuple[Span, str]]:
    """Each span of the line that matches the query, in order, with the term that it matches."""
    terms, wanted = _sought(query)
    found = list(re.finditer(r"[^\W_]+(?:['’]t\b|\+\+|#)?", line))
    spelt = {word: _parts(word) for word in {match[0] for match in found}}
    # Stemming is slow, so stem only the words that could match. A word and its stem agree up to the
    # stem's last two letters.
    openings = tuple(term[: max(1, len(term) - 2)] for term in wanted)
    parts = {part for parts in spelt.values() for part in parts}
    likely = sorted(part for part in parts if part.startswith(openings) and not is_unspaced(part))
    stemmed = {
        part: stem
        for part, stem in zip(likely, stems(" ".join(likely)), strict=False)
        if stem in wanted
    }
    matches = [
        (match.span(), stemmed[part])
        for match in found
        for part in spelt[match[0]]
        if part in stemmed
    ]
    unstemmed = [term for term in terms if is_unspaced(term) or not term.isascii()]
    for literal in unstemmed if terms else query.split():
        matches += [(match.span(), literal) for match in re.finditer(re.escape(literal), line)]
    return sorted(matches)


def _window(line: str, matches: list[tuple[Span, str]], width: int) -> Span:
    if len(line) <= width:
        return 0, len(line)
    first, last = _densest(matches, width - 2)
    start = max(0, min(first - max(0, width - (last - first)) // 3, len(line) - width + 1))
    if start and (space := line.find(" ", start - 1, first)) >= 0:
        start = space + 1
    room = width - 1 if start else width  # less the leading ellipsis
    if start + room >= len(line):
        return start, len(line)
    end = start + room - 1
    space = line.rfind(" ", max(last, end - width // 4), end + 1)
    return start, space if space > start else end


def _densest(matches: list[tuple[Span, str]], width: int) -> Span:
    """The first stretch of at most `width` characters with the most different terms."""
    best, most, left, inside = (0, 0), 0, 0, Counter[str]()
    for right, ((_, end), term) in enumerate(matches):
        inside[term] += 1
        while left < right and end - matches[left][0][0] > width:
            inside -= Counter([matches[left][1]])
            left += 1
        if len(inside) > most:
            best, most = (matches[left][0][0], end), len(inside)
    return best
