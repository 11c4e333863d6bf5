"""Dates and times as people spell them. Nothing is fuzzy, and an ambiguous date is refused."""

import re
from contextlib import suppress
from datetime import date, timedelta

from budmem.errors import InvalidInputError

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_SPELLINGS = (
    r"\d{4}[-/._年]\d{1,2}[-/._月]\d{1,2}日?",
    r"(?:19|20)\d\d[01]\d[0-3]\d",
    r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}",
    r"\d{1,2}/\d{1,2}/\d\d",
    rf"{_MONTH}[ -]{_DAY},?[ -]\d{{4}}",
    rf"{_DAY}\.?[ -](?:of )?{_MONTH},?[ -]\d{{4}}",
)
# These patterns are left as strings, so that a command that reads no date spends no time compiling
# them.
DATE = rf"(?i:(?:{_WEEKDAY}\.?,? )?(?:{'|'.join(_SPELLINGS)})(?!\d)(?:,? \(?{_WEEKDAY}\b\)?)?)"
TIME = (
    r"(?i:\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[ap]\.?m\b\.?)?(?:Z|[+-]\d\d:?\d\d| UTC)?"
    r"|\d{1,2}\s?[ap]m\b)"
)

# An error message quotes invalid input only up to this length. Anything longer could be a secret
# key that was pasted in the wrong place.
_LONGEST_ECHO = 12
_UNIT_DAYS = {"d": 1, "w": 7, "m": 30, "y": 365}


def parse_day(text: str) -> date:
    """Parse a date, `today`, `yesterday`, or a relative date such as `7d` or `2 weeks ago`."""
    spelled = " ".join(text.lower().split())
    if spelled in ("today", "yesterday"):
        return days_ago(int(spelled == "yesterday"))
    if distance := re.fullmatch(
        r"(\d{1,5}) ?(d|w|m|y|days?|weeks?|months?|years?)(?: ago)?", spelled
    ):
        return days_ago(int(distance[1]) * _UNIT_DAYS[distance[2][0]])
    if whole := re.fullmatch(rf"({DATE})(?:[ t]{TIME})?", spelled):
        return parse_date(whole[1])
    named = repr(text) if len(text) <= _LONGEST_ECHO else "That"
    raise InvalidInputError(
        f"{named} is not a date. Write it as 2026-12-25, 25 Dec 2026, yesterday or 7d."
    )


def days_ago(days: int) -> date:
    today = date.today()
    return today - timedelta(days=min(days, today.toordinal() - 1))


def parse_date(text: str) -> date:
    """Parse text that matches `DATE`. Raise if the date is ambiguous or does not exist."""
    try:
        if year_first := re.search(r"(\d{4})\D(\d{1,2})\D(\d{1,2})", text):
            return date(*map(int, year_first.groups()))
        from dateutil.parser import parse

        day = parse(text).date()
        if re.search(r"\d[-/.]\d{1,2}[-/.]\d", text) and day != parse(text, dayfirst=True).date():
            raise InvalidInputError(
                f"{text!r} is ambiguous: day or month could come first. Write it as YYYY-MM-DD."
            )
    except (ValueError, OverflowError):
        raise InvalidInputError(
            f"{text!r} is not a day in the calendar. Write it as YYYY-MM-DD."
        ) from None
    return day


def parse_time(text: str) -> str | None:
    """Parse text that matches `TIME` into 24-hour `HH:MM`. Return None if it is out of range."""
    parts = re.match(r"(?i)(\d+)(?::(\d\d))?[\d:.]*\s?([ap])?", text)
    if not parts:
        return None
    hour, minute = int(parts[1]), int(parts[2] or 0)
    if parts[3] and hour <= 12:
        hour = hour % 12 + (12 if parts[3].lower() == "p" else 0)
    return f"{hour:02}:{minute:02}" if hour < 24 and minute < 60 else None


def date_in_name(path: str) -> str | None:
    """Return the date at the start of a file's name as YYYY-MM-DD, or None if there is none.

    Raise if the date is ambiguous or does not exist.
    """
    name = path.rpartition("/")[2]
    # Try YYYY-MM-DD first, without the slower regex: nearly every daily log is named that way, and
    # a store has thousands of logs.
    if name[4:5] == name[7:8] == "-" and not name[10:11].isdigit():
        with suppress(ValueError):
            return date.fromisoformat(name[:10]).isoformat()
    found = re.match(DATE, name)
    return parse_date(found[0]).isoformat() if found else None
