"""Long random strings that nothing else explains."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from budmem.secrets.leak import Leak

# Object ids of common APIs have up to 28 random characters; keys have 32 or more.
_MIN_LENGTH = 32
# Of random 32-character base62 strings, 99.9% have more bits a character than this.
_MIN_BITS = 4.0
# Random base62 changes between words, capitals and digits about every 1.9 characters. Names change
# after 3 or more.
_MAX_PIECE_LENGTH = 2.7

# A URL is consumed up to its query, so that the ids in its path are passed over.
_RUN = re.compile(rf"://[^\s?#)\"'`]*+|(?<![\w+/-])([\w+/-]{{{_MIN_LENGTH},}}+=?=?)", re.ASCII)
_PIECE = re.compile(r"[0-9a-f]{7,}|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_PATH_WORD = re.compile(r"(?<![^/])[a-z_-]{3,}(?![^/])")
_FILE_SUFFIX = re.compile(r"\.[a-z]{1,5}\b")
_PUBLIC_START = re.compile(
    r"sha\d+-|pk_(?:live|test)_|AAAA[BCE]|MI[IG]|Qm[1-9A-Za-z]{44}$|[a-z]{2,5}_\w{1,28}$"
)
_PUBLIC_LABEL = re.compile(
    r"""(?ix)(?:sha-?\d+|md5|\bh1|base64|hash|digest|checksum|integrity|fingerprint|etag|nonce"""
    r"""|cursor|page_?token
    |public[-_ ]?key|(?:\b|_)id|(?-i:Id))(?:[ ]is)?[\s"'`:=,]{1,5}\Z"""
)
_PUBLIC_BLOCK = re.compile(
    r"-----BEGIN [A-Z ]{0,20}(?:CERTIFICATE|PUBLIC KEY|SIGNATURE)[A-Z ]{0,10}-----[\w\s+/=>]*"
)


def find_random_strings(text: str) -> Iterator[Leak]:
    for run in _RUN.finditer(_PUBLIC_BLOCK.sub(lambda block: " " * len(block[0]), text)):
        if run[1] and _is_random(run[1]) and not _is_public(run):
            yield Leak(*run.span(), "high-entropy")


def _is_random(value: str) -> bool:
    """Whether a value looks random. Values in one case never do: they could be hashes or ids."""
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
