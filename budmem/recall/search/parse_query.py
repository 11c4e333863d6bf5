"""Parse a query: its words, its identifiers, the dates that it is about, and its typos."""

import json
import math
import re
from collections.abc import Callable
from datetime import date, timedelta
from itertools import pairwise
from string import ascii_lowercase
from typing import TYPE_CHECKING, NamedTuple

from budmem.errors import InvalidInputError
from budmem.recall.index import word_index
from budmem.recall.index.index import Index
from budmem.text import date_formats
from budmem.text.terms import STOP_WORDS, is_unspaced, words

if TYPE_CHECKING:
    from budmem.recall.model import Model

_MAX_NAMES = 16
# Matches a word that is probably an identifier, path or code, because English prose is not spelt
# this way.
_NAME = re.compile(
    r"""
    \w_ | _\w | \w\w[.:/\\=@]+\w | \w\(\) | \w\+\+ | ^\w\#$  # punctuation inside or after
    | ^--?\w | ^[./~$]+\w                                # a flag, a path or a variable
    | [a-z]{2}[A-Z] | ^[A-Z]{5,}$                        # humps, or a long run of capitals
    | [A-Za-z]-?\d | ^\d{3}$                             # a code
    | [^\W\x00-\x7f]                                     # a letter of another language
    """,
    re.VERBOSE,
)

# How fast the date bonus decays for entries dated outside the query's period. It decays gradually
# because events are often written down a few days late. Fitted on the LoCoMo benchmark.
_FADE_DAYS = 5
_DATE_WORTH = 0.17  # the score bonus for an entry dated inside the period that the query names

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DATE_HINT = rf"(?i)\d|day\b|\b(?:last|this|{'|'.join(_MONTHS)})"
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:(?:r?uary|ch|il|e|y|ust|t|(?:t?em|o)?ber)\b|\b\.?)"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"((?:19|20)\d\d)"


# Matches a word whose spelling may be corrected. Parts of identifiers and paths are excluded, since
# those must be searched for exactly as typed.
_CORRECTABLE = re.compile(r"(?<![\w./-])[A-Za-z]{4,24}(?![\w/(-]|\.\w)")
_MAX_CORRECTIONS = 4  # words corrected per query; each costs a few hundred index look-ups
_TWO_SLIPS_FROM = 8  # a word needs this many letters before two typos in it are corrected
_SPELLING_SAMPLE = 5  # entries read to check that the store really uses a candidate spelling
_NEIGHBOURHOOD = 200  # entries read to find corrections for a word with two typos


class Period(NamedTuple):
    """A range of days named in a query. `spelling` is the part of the query that named it.

    `yearly` is true if no year was given, so that the same days match in any year.
    """

    first: date
    last: date
    spelling: str
    yearly: bool = False

    def closeness(self, day: str | None) -> float:
        """Return 1 for an ISO date inside the period, decaying to 0 with distance outside it."""
        if not day:
            return 0.0
        when = date.fromisoformat(day)
        if self.yearly:
            when += timedelta(days=round(365.25 * round((self.first - when).days / 365.25)))
        distance = max((self.first - when).days, (when - self.last).days, 0)
        return math.exp(-distance / _FADE_DAYS) if distance <= 2 * _FADE_DAYS else 0.0


class Query(NamedTuple):
    """A parsed query.

    `terms` are the words to look for. `names` are identifiers and paths to match exactly.
    """

    text: str
    terms: tuple[str, ...]
    names: tuple[str, ...]
    period: Period | None

    @property
    def is_only_a_date(self) -> bool:
        return self.period is not None and not content_words(
            self.text.replace(self.period.spelling, " ")
        )

    def date_worth(self, day: str | None) -> float:
        return _DATE_WORTH * self.period.closeness(day) if self.period else 0.0

    def suits(self, model: "Model") -> bool:
        return model.can_read(self.terms, 1 / 3)


def read_query(text: str) -> Query:
    text = text.strip()
    terms = content_words(text) or words(text)
    bare = (
        word.strip("`'\"“”‘’,;!?<>[]{}*").rstrip(".:").removesuffix("'s") for word in text.split()
    )
    bare = (word if word.endswith("()") else word.strip("()") for word in bare)
    names = dict.fromkeys(
        word.removesuffix("()") for word in bare if _NAME.search(word) and words(word)
    )
    return Query(text, tuple(dict.fromkeys(terms)), tuple(names)[:_MAX_NAMES], find_period(text))


def content_words(text: str) -> list[str]:
    """Return a text's words without the stop words.

    For a script without spaces, such as Chinese, `words` splits "ABC" into "AB", "BC" and "C". The
    final "C" only repeats the end of the last pair, so it is dropped too.
    """
    return [
        word
        for before, word in pairwise(["", *words(text)])
        if word not in STOP_WORDS and not (before[1:] == word and is_unspaced(word))
    ]


def find_period(text: str) -> Period | None:
    """Return the range of days that a text names, such as "last week", or None.

    Most texts name no date, so a cheap check comes first to avoid compiling the date patterns.
    """
    if not re.search(_DATE_HINT, text):
        return None
    try:
        return _whole_date(text) or _with_month(text) or _relative(text) or _year(text)
    except (InvalidInputError, ValueError, OverflowError):
        return None  # an impossible or ambiguous date is searched for as words


def _whole_date(text: str) -> Period | None:
    if not re.search(r"\d{4}", text):
        return None
    if found := re.search(rf"(?<![\w./-]){date_formats.DATE}(?![\w/-])", text):
        day = date_formats.parse_date(found[0])
        return Period(day, day, found[0])
    found = re.search(rf"(?<![\w./-]){_YEAR}-(\d\d)(?![\w/-])", text)
    return found and _month(int(found[1]), int(found[2]), found[0])


def _with_month(text: str) -> Period | None:
    lead = r"(?:\b(in|during|since|of|last|this|early|mid|late) )?"
    for found in re.finditer(
        rf"(?i){lead}(?:\b{_DAY} (?:of )?)?\b({_MONTH})(?!\w)(?: {_DAY}\b)?(?:,? {_YEAR}\b)?", text
    ):
        led, day, year = found[1], found[2] or found[4], found[5]
        # "May" and "march" are also verbs, so a month name counts only with a year, a day, or a
        # leading word such as "in". For lower-case "may", a day is not enough.
        if year or led or (day and found[3] != "may"):
            month = _MONTHS.index(found[3][:3].lower()) + 1
            whole = _month(int(year or date.today().year), month, found[0])
            first, last = whole.first, whole.last
            if day:
                first = last = first.replace(day=int(day))
            return Period(first, last, found[0], yearly=not year)
    return None


def _relative(text: str) -> Period | None:
    today = date.today()
    if found := re.search(r"(?i)\b(?:today|yesterday|\d{1,3} (day|week|month)s? ago)\b", text):
        day = date_formats.parse_day(found[0])
        spread = timedelta(days={"week": 3, "month": 15}.get((found[1] or "").lower(), 0))
        return Period(day - spread, day + spread, found[0])
    if found := re.search(rf"(?i)\blast ({'|'.join(_WEEKDAYS)})\b", text):
        day = date_formats.days_ago((today.weekday() - _WEEKDAYS.index(found[1].lower())) % 7 or 7)
        return Period(day, day, found[0])
    if found := re.search(r"(?i)\b(last|this) (week|month)\b", text):
        back = found[1].lower() == "last"
        if found[2].lower() == "week":
            monday = date_formats.days_ago(today.weekday() + (7 if back else 0))
            return Period(monday, monday + timedelta(days=6), found[0])
        inside = date_formats.days_ago(today.day if back else 0)
        return _month(inside.year, inside.month, found[0])
    return None


def _year(text: str) -> Period | None:
    found = re.search(rf"(?i)\b(?:in|during) {_YEAR}\b", text)
    return found and Period(date(int(found[1]), 1, 1), date(int(found[1]), 12, 31), found[0])


def _month(year: int, month: int, spelling: str) -> Period:
    last = date(year + month // 12, month % 12 + 1, 1) - timedelta(days=1)
    return Period(date(year, month, 1), last, spelling)


def corrected(index: Index, text: str, is_word: Callable[[str], bool]) -> str:
    """Return `text` with its typos replaced by the closest words in the store.

    A word counts as a typo if it is not in the index and `is_word` rejects it.
    """
    unknown = [
        word
        for word in dict.fromkeys(map(str.lower, _CORRECTABLE.findall(text)))
        if word not in STOP_WORDS and not is_word(word) and not word_index.frequency(index, word)
    ]
    better = {
        word: _one_slip(index, word, is_word) or _two_slips(index, word)
        for word in unknown[:_MAX_CORRECTIONS]
    }
    return _CORRECTABLE.sub(lambda found: better.get(found[0].lower()) or found[0], text)


def _one_slip(index: Index, word: str, is_word: Callable[[str], bool]) -> str | None:
    query = (
        "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM words WHERE words MATCH value)"
    )
    likely = index.column(query, json.dumps(sorted(_slips(word))))
    # The index matches by stem, and many non-words share a stem with a real word. So prefer the
    # candidates that some entry spells exactly this way.
    spelt = [
        slip for slip in likely if slip in _words_near(index, slip, _SPELLING_SAMPLE, spelling=slip)
    ]
    inflected = [slip for slip in likely if is_word(slip) or slip.endswith(("ing", "ed", "s"))]
    return _commonest(
        index, spelt or inflected or [slip for slip in likely if len(word) >= _TWO_SLIPS_FROM]
    )


def _two_slips(index: Index, word: str) -> str | None:
    if len(word) < _TWO_SLIPS_FROM:
        return None
    slips, opening = _slips(word), word[:3]
    others = (
        other
        for other in _words_near(index, f"{opening}*", _NEIGHBOURHOOD)
        if other.startswith(opening)
    )
    return _commonest(
        index,
        [other for other in others if abs(len(other) - len(word)) < 2 and slips & _slips(other)],
    )


def _slips(word: str) -> set[str]:
    """Return the spellings one edit away: a letter added, swapped, changed or dropped.

    A word of up to four letters gets no changed or dropped letters, since those would usually give
    a different real word. The first letter is never changed or dropped.
    """
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    slips = {head + letter + tail for head, tail in cuts for letter in ascii_lowercase}
    slips |= {head + tail[1] + tail[0] + tail[2:] for head, tail in cuts if len(tail) > 1}
    if len(word) > 4:
        slips |= {
            head + letter + tail[1:]
            for head, tail in cuts[1:-1]
            for letter in (*ascii_lowercase, "")
        }
    return slips


def _words_near(index: Index, match: str, limit: int, spelling: str = "") -> set[str]:
    query = (
        "SELECT body || ' ' || context || ' ' || cues AS text FROM words WHERE words MATCH ? "
        "AND instr(text, ?) LIMIT ?"
    )
    return {word for text in index.column(query, match, spelling, limit) for word in words(text)}


def _commonest(index: Index, options: list[str]) -> str | None:
    return max(
        sorted(set(options) - STOP_WORDS),
        key=lambda word: word_index.frequency(index, word),
        default=None,
    )
