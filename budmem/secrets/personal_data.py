"""Card numbers, US social security numbers and phone numbers."""

import re
from collections.abc import Iterator

from budmem.secrets.leak import Leak

# Every number below has nine digits or more, so only such stretches are looked at closely.
_STRETCH = re.compile(r"[0-9](?:[ .()\u00a0-]{0,3}+[0-9]){8,}+")
_ALONE = r"(?<![\w/#+])(?<!\w[.-])(?:{})(?![\w/]|[.-]\w)"

_CARD = re.compile(
    _ALONE.format(r"\d{13,19}|\d{4}([ \u00a0-])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{4})"), re.ASCII
)
# The prefixes and lengths of Visa, Mastercard, Amex, Diners, JCB, Discover and UnionPay. Luhn alone
# passes one in ten of all timestamps and ids.
_ISSUED = re.compile(
    r"4(?:\d{12}|\d{15})|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"
    r"|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}|(?:35\d\d|6011|6[245]\d\d)\d{12}"
)
_SSN = re.compile(_ALONE.format(r"(?!000|666)\d{3}([ -]?)(?!00)\d\d\1(?!0000)\d{4}"), re.ASCII)
_PHONE = re.compile(
    _ALONE.format(
        r"\+[1-9]\d{0,2}(?:[ .\u00a0-]?\(\d{1,4}\))?(?:[ .\u00a0-]?\d){6,12}"
        r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\1)\d{4}"
    ),
    re.ASCII,
)
_LOCAL_PHONE = re.compile(_ALONE.format(r"(?!\d{4}-\d\d-)\(?\d(?:\)?[ -]?\d){8,11}"), re.ASCII)

_ID_CUE = re.compile(
    r"(?i)(?:(?:\b|_)(?:ids?|order|invoice|ticket|run|job|build|trace|seed|sku|part)"
    r"|(?-i:Id))\W{1,4}\Z"
)
_SSN_CUE = re.compile(r"(?i)(?:ssn|social security)\D{0,20}\Z")
_PHONE_CUE = re.compile(
    r"(?i)(?:phone|\btel|\bmobile|\bcell|\bfax|\bwhatsapp|\b(?:call|text|reach) \w+ (?:at|on))"
    r"(?:[ _]?(?:number|no))?(?: is)?\W{1,4}\Z"
)


def find_personal_data(text: str) -> Iterator[Leak]:
    for stretch in _STRETCH.finditer(text):
        # Room for the "+" or "(" before a number, and for seeing what follows it.
        window = text, max(0, stretch.start() - 1), stretch.end() + 2
        for match in _CARD.finditer(*window):
            if _is_card(_digits(match)) and (match[1] or not _follows(_ID_CUE, match)):
                yield Leak(*match.span(), "card-number")
        for match in _SSN.finditer(*window):
            if _follows(_SSN_CUE, match) or (match[1] == "-" and not _follows(_ID_CUE, match)):
                yield Leak(*match.span(), "ssn")
        for match in _PHONE.finditer(*window):
            if (
                len(_digits(match)) >= 10
                and not _follows(_ID_CUE, match)
                and not _is_signed_number(match[0])
            ):
                yield Leak(*match.span(), "phone-number")
        for match in _LOCAL_PHONE.finditer(*window):
            if _follows(_PHONE_CUE, match):
                yield Leak(*match.span(), "phone-number")


def _digits(match: re.Match[str]) -> str:
    return "".join(filter(str.isdigit, match[0]))


def _follows(cue: re.Pattern[str], match: re.Match[str]) -> bool:
    return bool(cue.search(match.string, max(0, match.start() - 40), match.start()))


def _is_signed_number(value: str) -> bool:
    return bool(re.fullmatch(r"\+(?:\d{10}|\d{1,3}\.\d{1,9}|\d{1,3}(?: 000)+)", value))


def _is_card(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (
        bool(_ISSUED.fullmatch(digits)) and (sum(doubled) + sum(map(int, digits[::-2]))) % 10 == 0
    )
