"""Parse numbers and units in English text, and normalise them so that equal amounts match."""

from collections.abc import Sequence
from dataclasses import dataclass

from budmem.text.lazy_regex import lazy_regex
from budmem.text.terms import STOP_WORDS

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {
    **{word: value for value, word in enumerate(_SMALL.split())},
    **{word: 10 * value for value, word in enumerate(_TENS.split(), 2)},
}
_DAY = 86_400
_UNITS = {
    spelling: (kind, size)
    for kind, size, spellings in (
        ("duration", 0.001, "ms millisecond"),
        ("duration", 1, "s sec second"),
        ("duration", 60, "min minute"),
        ("duration", 3600, "h hr hour"),
        ("duration", _DAY, "d day"),
        ("duration", 7 * _DAY, "week"),
        ("duration", 30 * _DAY, "month"),
        ("duration", 360 * _DAY, "year"),  # 360 days, so that a year equals 12 months
        ("size", 1, "byte"),
        ("size", 2**10, "kb kib kilobyte"),
        ("size", 2**20, "mb mib mi megabyte"),
        ("size", 2**30, "gb gib gi gigabyte"),
        ("size", 2**40, "tb tib terabyte"),
        ("share", 1, "% percent"),
    )
    for spelling in spellings.split()
}
_PERIODS = {
    "hourly": "hour",
    "daily": "day",
    "weekly": "week",
    "monthly": "month",
    "yearly": "year",
}
_MULTIPLES = {"k": 1000, "hundred": 100, "thousand": 1000, "million": 10**6}
_OPENERS = frozenset({*_NUMBER_WORDS, *_PERIODS, "a", "an", "every", "twice"})
_CLOCK = lazy_regex(r"(\d\d?)(?::(\d\d))?(am|pm)?")
_NUMBER = lazy_regex(
    r"v?(\d{1,3}(?:,\d{3}){1,5}|\d{1,18}(?:\.\d{1,18}){0,3})(?:\.x|\+)?-?([a-z%]*)"
)


@dataclass(frozen=True)
class Quantity:
    """An amount. `kind` is what it measures, or "" for a bare number or a version."""

    value: str
    kind: str = ""

    def agrees(self, other: "Quantity") -> bool:
        """Return whether two amounts are equal, or are versions such as 3.11 and 3.11.2."""
        mine, theirs = f"{self.value}.", f"{other.value}."
        if self.kind or other.kind:
            return self == other
        return mine.startswith(theirs) or theirs.startswith(mine)


def read_quantity(words: Sequence[str]) -> tuple[Quantity, int] | None:
    """Parse the amount at the start of a list of lower-case words.

    Return the amount and the number of words that it uses, or None if there is no amount.
    """
    first, second = words[0], words[1] if len(words) > 1 else ""
    if first.isalpha() and first not in _OPENERS:
        return None
    if first in _PERIODS:
        return _measure(1, _PERIODS[first]), 1
    if (
        first in ("a", "an", "every")
        and len(second) > 2
        and second in _UNITS
        and second != "second"
    ):
        return _measure(1, second), 2
    if first == "twice":
        return Quantity("2"), 1
    if first == "one" and (not second or second in STOP_WORDS):
        return None  # here "one" is a pronoun, as in "one of them", and not a number
    word, _, rest = first.partition("-")
    if word in _NUMBER_WORDS:
        ones = _NUMBER_WORDS.get(rest)
        first = str(_NUMBER_WORDS[word] + ones) if ones else f"{_NUMBER_WORDS[word]}{rest}"
    if not first[-1:].isdigit() and not first[:1].isdigit():
        return None
    return _read_clock(first, second) or _read_number(first, second)


def _read_clock(first: str, second: str) -> tuple[Quantity, int] | None:
    half = second if second in ("am", "pm") else ""
    clock = _CLOCK.fullmatch(first + half)
    if not clock or not (clock[2] or clock[3]):
        return None
    hour = int(clock[1])
    if clock[3]:
        hour = hour % 12 + (12 if clock[3] == "pm" else 0)
    return Quantity(f"{hour}:{clock[2] or '00'}", "clock"), 2 if half else 1


def _read_number(first: str, second: str) -> tuple[Quantity, int] | None:
    number = _NUMBER.fullmatch(first)
    if not number:
        return None
    digits, attached = number[1].replace(",", ""), number[2]
    unit = attached or second
    unit = unit if unit in _UNITS else unit.removesuffix("s")
    taken = 1 if attached else 2
    if digits.count(".") < 2 and unit in _UNITS:
        return _measure(float(digits), unit), taken
    if digits.count(".") < 2 and unit in _MULTIPLES:
        return Quantity(f"{float(digits) * _MULTIPLES[unit]:.12g}"), taken
    return Quantity(digits), 1


def _measure(amount: float, unit: str) -> Quantity:
    kind, size = _UNITS[unit]
    return Quantity(f"{amount * size:.12g}", kind)
