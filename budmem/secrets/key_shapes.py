"""Find secrets by their format alone: keys, long random strings and personal numbers.

Each kind has its patterns, and then its `find_` function.
"""

import importlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from budmem.text.lazy_regex import lazy_regex


class Leak(NamedTuple):
    """`text[start:end]` is a secret or personal data. The value itself is never kept."""

    start: int
    end: int
    type: str


def redaction(type_: str) -> str:
    """Return the placeholder that replaces a secret of this type."""
    return f"[REDACTED:{type_}]"


def without_redactions(text: str) -> str:
    return re.sub(r"\[REDACTED:[\w-]+\]", "", text)


def join_overlaps(leaks: Iterable[Leak]) -> list[Leak]:
    """Merge overlapping leaks, and return all in text order.

    A merged leak takes the type of whichever of its parts came first in `leaks`.
    """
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


class Plugin(NamedTuple):
    """A detect-secrets plugin, which is imported only when a text matches `hint`.

    `hint` is a cheap pattern that the plugin's keys match. `chosen` selects which of the plugin's
    own patterns are used.
    """

    type: str
    module: str
    detector: str
    hint: re.Pattern[str]
    chosen: slice


_ALL = slice(None)

# The detect-secrets plugins in use. Some are left out because they take quadratic time (keyword,
# JWT, OpenAI, npm, basic auth), and some patterns because they match ordinary names and ids
# (Artifactory, Discord, Telegram, IP addresses, Twilio's account id).
PLUGINS = tuple(
    Plugin(type_, module, detector, re.compile(hint), chosen)
    for type_, module, detector, hint, chosen in (
        ("aws-key", "aws", "AWSKeyDetector", r"A(?:3T|BIA|CCA|KIA|SIA)[0-9A-Z]{16}", slice(1)),
        ("azure-key", "azure_storage_key", "AzureStorageKeyDetector", r"AccountKey=\S{40}", _ALL),
        ("github-token", "github_token", "GitHubTokenDetector", r"gh[a-z]_\w{30}", _ALL),
        (
            "gitlab-token",
            "gitlab_token",
            "GitLabTokenDetector",
            r"gl(?:[a-z]{1,4}t|oas)-[\w-]{20}|GR1348941",
            _ALL,
        ),
        ("mailchimp-key", "mailchimp", "MailchimpDetector", r"-us(?<=\w{32}-us)\d", _ALL),
        ("pypi-token", "pypi_token", "PypiTokenDetector", r"pypi-AgE", _ALL),
        ("sendgrid-key", "sendgrid", "SendGridDetector", r"SG\.[\w-]{22}", _ALL),
        (
            "slack-token",
            "slack",
            "SlackDetector",
            r"(?i)-(?<=xox.-)\d|\.slack\.com/services/T",
            _ALL,
        ),
        ("square-secret", "square_oauth", "SquareOAuthDetector", r"sq0csp-", _ALL),
        ("stripe-key", "stripe", "StripeDetector", r"k_live_\w{24}", _ALL),
        ("twilio-key", "twilio", "TwilioKeyDetector", r"SK[a-z0-9]{32}", slice(1, 2)),
    )
)

# budmem's own patterns for keys, in addition to those of detect-secrets. For speed, each starts
# with a literal that the regex engine can scan for, so any look-behind is placed after that
# literal. A look-behind also keeps a text such as "eyJeyJeyJ..." from being scanned again from
# every "eyJ".
_OWN = tuple(
    (type_, re.compile(pattern, re.ASCII))
    for type_, pattern in (
        ("anthropic-key", r"sk-ant-[\w-]{20,}"),
        (
            "openai-key",
            r"sk-(?<![A-Za-z0-9]sk-)(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|[A-Za-z0-9]{20,})",
        ),
        ("github-token", r"github_pat_\w{22,}"),
        ("google-key", r"AIza[\w-]{35,}"),
        ("google-key", r"GOCSPX-[\w-]{24,}"),
        ("google-key", r"ya29\.[\w-][\w.-]{28,}[\w-]"),
        ("stripe-key", r"sk_(?:test_[A-Za-z0-9]{16,}|live_[A-Za-z0-9]{16,23}\b)"),
        ("stripe-key", r"rk_test_[A-Za-z0-9]{16,}"),
        ("stripe-key", r"whsec_[A-Za-z0-9+/]{24,}=*"),
        ("slack-token", r"x(?:app|oxe|oxc)-\d[\w-]{20,}"),
        ("npm-token", r"npm_[A-Za-z0-9]{36,}"),
        ("huggingface-token", r"hf_[A-Za-z0-9]{34,}"),
        ("digitalocean-token", r"do[opr]_v1_[0-9a-f]{64}"),
        ("vault-token", r"hv[sb]\.[\w-]{24,}"),
        ("discord-webhook", r"discord(?:app)?\.com/api/webhooks/\d+/[\w-]{30,}"),
        (
            "jwt",
            r"eyJ(?:(?<![\w-]eyJ)|(?<=\\[nt]eyJ)|(?<=%..eyJ))"
            r"[\w-]{8,}+=*+\.[\w-]{2,}+=*+(?:\.[\w-]++=*+){0,3}",
        ),
    )
)

# Some detect-secrets patterns match only the start of a key. This extends a match to the key's end.
_REST_OF_KEY = lazy_regex(r"(?:[_-]*+[A-Za-z0-9]++)*+")

_ARMOUR = lazy_regex(r"-----? ?(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?----+")
# Matches one character that can stand between two lines of a private key. That is whitespace, the
# ">" of a markdown quote, or a quote mark, comma or escaped line break in a JSON string.
_BREAK = r"(?:[\s>\"',]|\\[nr])"
_KEY_FOLLOWS = lazy_regex(
    rf"{_BREAK}*+(?:[A-Za-z0-9+/=]{{16}}|MI[IGH]|Proc-Type:|Version:|Comment:"
    rf"|(?<! )[A-Za-z0-9+/=.]++{_BREAK}++----)"
)
_UNCLOSED_BODY = lazy_regex(
    rf"(?:{_BREAK}*+(?:[A-Za-z0-9+/=]{{16,}}+|[A-Za-z0-9+/]++=++"
    r"|(?:Proc-Type|DEK-Info): [\w,-]++))++"
)


def find_keys(text: str) -> Iterator[Leak]:
    """Find private keys, and the keys and tokens of known services."""
    yield from _find_private_keys(text)
    for type_, pattern in _OWN:
        for match in pattern.finditer(text):
            yield Leak(*match.span(), type_)
    for plugin in PLUGINS:
        if plugin.hint.search(text):
            for pattern in plugin_patterns(plugin.module, plugin.detector)[plugin.chosen]:
                yield from _find_whole_keys(text, pattern, plugin.type)


@cache
def plugin_patterns(module: str, detector: str) -> tuple[re.Pattern[str], ...]:
    """Import a detect-secrets plugin, and return its regular expressions.

    The plugin itself is never run, so it cannot send a key over the network to verify it.
    """
    return tuple(
        getattr(importlib.import_module(f"detect_secrets.plugins.{module}"), detector).denylist
    )


def _find_whole_keys(text: str, pattern: re.Pattern[str], type_: str) -> Iterator[Leak]:
    end = 0
    while match := pattern.search(text, end):
        rest = _REST_OF_KEY.match(text, match.end())
        end = rest.end() if rest else match.end()
        is_long_word = end > match.end() and match[0].isalpha()
        if not is_long_word:
            yield Leak(match.start(), end, type_)


def _find_private_keys(text: str) -> Iterator[Leak]:
    """Find PEM private keys, even truncated ones. A BEGIN line with no key after it is ignored."""
    lines = list(_ARMOUR.finditer(text))
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        if line[1] == "BEGIN" and _KEY_FOLLOWS.match(text, line.end()):
            last = (
                following
                if following and following[1] == "END"
                else _UNCLOSED_BODY.match(text, line.end())
            )
            if last:
                yield Leak(line.start(), last.end(), "private-key")


# The shortest random string that counts as a secret. Keys have 32 characters or more, while the
# object ids of common APIs have up to 28 random characters.
_MIN_LENGTH = 32
# The lowest entropy of a secret, in bits per character. 99.9% of random 32-character base62 strings
# exceed it.
_MIN_BITS = 4.0
# A string is split into pieces: words, runs of capitals and runs of digits. The pieces of random
# base62 average about 1.9 characters, and those of identifiers 3 or more. A string whose average is
# above this limit is not random.
_MAX_PIECE_LENGTH = 2.7

# Group 1 matches a long run of key characters. The first alternative consumes a URL up to its query
# string, so that ids in the URL's path are not reported.
_RUN = lazy_regex(rf"://[^\s?#)\"'`]*+|(?<![\w+/-])([\w+/-]{{{_MIN_LENGTH},}}+=?=?)", re.ASCII)
_PIECE = lazy_regex(r"[0-9a-f]{7,}|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PATH_WORD = lazy_regex(r"(?<![^/])[a-z_-]{3,}(?![^/])")
_FILE_SUFFIX = lazy_regex(r"\.[a-z]{1,5}\b")
_PUBLIC_START = lazy_regex(
    r"sha\d+-|pk_(?:live|test)_|AAAA[BCE]|MI[IG]|Qm[1-9A-Za-z]{44}$|[a-z]{2,5}_\w{1,28}$"
)
_PUBLIC_LABEL = lazy_regex(
    r"""(?ix)(?:sha-?\d+|md5|\bh1|base64|hash|digest|checksum|integrity|fingerprint|etag|nonce"""
    r"""|cursor|page_?token
    |public[-_ ]?key|(?:\b|_)id|(?-i:Id))(?:[ ]is)?[\s"'`:=,]{1,5}\Z"""
)
_PUBLIC_BLOCK = lazy_regex(
    r"-----BEGIN [A-Z ]{0,20}(?:CERTIFICATE|PUBLIC KEY|SIGNATURE)[A-Z ]{0,10}-----[\w\s+/=>]*"
)


def find_random_strings(text: str) -> Iterator[Leak]:
    """Find long random strings, except those that look like paths, digests, ids or public keys."""
    for run in _RUN.finditer(_PUBLIC_BLOCK.sub(lambda block: " " * len(block[0]), text)):
        if run[1] and _is_random(run[1]) and not _is_public(run):
            yield Leak(*run.span(), "high-entropy")


def _is_random(value: str) -> bool:
    """Whether a value looks like a random key.

    A value all in lower or all in upper case never counts, since it could be a hash or an id.
    """
    if value.islower() or value.isupper():
        return False
    pieces = _PIECE.findall(value)
    characters = sum(map(len, pieces))
    if characters < _MIN_LENGTH - 4 or characters > _MAX_PIECE_LENGTH * len(pieces):
        return False
    shares = (count / len(value) for count in Counter(value).values())
    return -sum(share * math.log2(share) for share in shares) >= _MIN_BITS


def _is_public(run: re.Match[str]) -> bool:
    """Whether a random run is a path, a file's name, a digest, an id or a public key."""
    return bool(
        len(_PATH_WORD.findall(run[1])) >= 2
        or _FILE_SUFFIX.match(run.string, run.end())
        or _PUBLIC_START.match(run[1])
        or _PUBLIC_LABEL.search(run.string, max(0, run.start() - 24), run.start())
    )


# Matches a run of nine or more digits, with separators. Card, social security and phone numbers all
# have that many, so their slower patterns are tried only on these runs.
_STRETCH = lazy_regex(r"[0-9](?:[ .()\u00a0-]{0,3}+[0-9]){8,}+")
_ALONE = r"(?<![\w/#+])(?<!\w[.-])(?:{})(?![\w/]|[.-]\w)"

_CARD = lazy_regex(
    _ALONE.format(r"\d{13,19}|\d{4}([ \u00a0-])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{4})"), re.ASCII
)
# The prefixes and lengths of Visa, Mastercard, Amex, Diners, JCB, Discover and UnionPay cards. A
# number must match these too, because one in ten timestamps and ids passes the Luhn checksum.
_ISSUED = lazy_regex(
    r"4(?:\d{12}|\d{15})|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"
    r"|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}|(?:35\d\d|6011|6[245]\d\d)\d{12}"
)
_SSN = lazy_regex(_ALONE.format(r"(?!000|666)\d{3}([ -]?)(?!00)\d\d\1(?!0000)\d{4}"), re.ASCII)
_PHONE = lazy_regex(
    _ALONE.format(
        r"\+[1-9]\d{0,2}(?:[ .\u00a0-]?\(\d{1,4}\))?(?:[ .\u00a0-]?\d){6,12}"
        r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?\d{3}[ .-]|[2-9]\d\d([.-])\d{3}\1)\d{4}"
    ),
    re.ASCII,
)
_LOCAL_PHONE = lazy_regex(_ALONE.format(r"(?!\d{4}-\d\d-)\(?\d(?:\)?[ -]?\d){8,11}"), re.ASCII)

_ID_CUE = lazy_regex(
    r"(?i)(?:(?:\b|_)(?:ids?|order|invoice|ticket|run|job|build|trace|seed|sku|part)"
    r"|(?-i:Id))\W{1,4}\Z"
)
_SSN_CUE = lazy_regex(r"(?i)(?:ssn|social security)\D{0,20}\Z")
_PHONE_CUE = lazy_regex(
    r"(?i)(?:phone|\btel|\bmobile|\bcell|\bfax|\bwhatsapp|\b(?:call|text|reach) \w+ (?:at|on))"
    r"(?:[ _]?(?:number|no))?(?: is)?\W{1,4}\Z"
)


def find_personal_data(text: str) -> Iterator[Leak]:
    """Find card numbers, US social security numbers and phone numbers."""
    for stretch in _STRETCH.finditer(text):
        # Widen the search by one character before the digits, which may be a "+" or "(". Also widen
        # it by two characters after the digits, because the patterns' look-aheads read those.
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
