"""The part of an entry that shows why a query found it."""

import re
import unicodedata
from bisect import bisect
from itertools import groupby

from budmem.recall.search.parse_query import read_query
from budmem.text.terms import is_unspaced, stems, words

_Match = tuple[int, int, str]  # the start and end in the text, and the query term that matched


def excerpt(
    text: str, query: str, width: int = 160, *, begun: bool = False
) -> list[tuple[str, bool]]:
    """Return the `width` characters of a text that contain the most words of the query.

    The result is a list of (piece of text, whether to highlight it). With `begun`, the query's last
    word may be incomplete, so it also matches as a prefix.
    """
    line = " ".join(unicodedata.normalize("NFC", text).split())
    matches = sorted(_matches(line, query, begun))
    start, end = _window(line, matches, max(width, 3))
    lit = {place for first, last, _ in matches for place in range(first, min(last, end))}
    marked = [(line[place], place in lit) for place in range(start, end)]
    if start > 0:
        marked.insert(0, ("…", False))
    if end < len(line):
        marked.append(("…", False))
    runs = groupby(marked, key=lambda pair: pair[1])
    return [("".join(letter for letter, _ in run), is_lit) for is_lit, run in runs]


def _matches(line: str, query: str, begun: bool) -> list[_Match]:
    terms = read_query(query).terms
    wanted = set(stems(" ".join(term for term in terms if not is_unspaced(term))))
    found = list(re.finditer(r"[^\W_]+(?:['’]t\b|\+\+|#)?", line))
    parts_of = {word: words(word) for word in {match[0] for match in found}}
    parts = [part for each in parts_of.values() for part in each if not is_unspaced(part)]
    stem_of = dict(zip(parts, stems(" ".join(parts)), strict=False))
    matches = [
        (*match.span(), stem_of[part])
        for match in found
        for part in parts_of[match[0]]
        if stem_of.get(part) in wanted
    ]
    # Non-ASCII terms, and a query made only of symbols, are matched as literal substrings.
    literals = [term for term in terms if not term.isascii()] if terms else query.split()
    patterns = list(map(re.escape, literals))
    if begun and terms:
        patterns.append(rf"(?i)\b{re.escape(terms[-1])}")
    return matches + [(*each.span(), p) for p in patterns for each in re.finditer(p, line)]


def _window(line: str, matches: list[_Match], width: int) -> tuple[int, int]:
    """Return the start and end of the excerpt of `line`, cutting at spaces where possible.

    An ellipsis will mark each cut end, so one character of `width` is reserved for each.
    """
    if len(line) <= width:
        return 0, len(line)
    first, last = _densest(matches, width - 2)
    start = max(0, min(first - max(0, width - (last - first)) // 3, len(line) - width + 1))
    if start and (space := line.find(" ", start - 1, first)) >= 0:
        start = space + 1
    end = start + (width - 1 if start else width)
    if end >= len(line):
        return start, len(line)
    space = line.rfind(" ", max(last, end - 1 - width // 4), end)
    return start, space if space > start else end - 1


def _densest(matches: list[_Match], width: int) -> tuple[int, int]:
    """Return the span of about `width` characters that has the most distinct query terms.

    If several spans tie, the first is returned.
    """
    runs = (
        matches[bisect(matches, (end - width,), hi=at) : at + 1]
        for at, (_, end, _) in enumerate(matches)
    )
    best = max(runs, key=lambda run: len({term for *_, term in run}), default=[(0, 0, "")])
    return best[0][0], best[-1][1]
