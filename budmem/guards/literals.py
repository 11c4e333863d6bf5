"""Find the plain text that a regular expression needs in order to match.

Most lines lack that text, and most patterns then need not even be compiled. With 200 guards,
compiling and running them all would take longer than the rest of a hook.
"""

import re
from collections.abc import Iterator
from functools import cache

_REPEAT = r"(?:[*+?]|\{\d+(?:,\d*)?\})[?+]?"
_PART = re.compile(
    rf"""
      (?P<open> \( (?: \?: | (?![?*]) ) )
    | (?P<look> \( \?<?[=!] )
    | (?P<or> \| )
    | (?: (?P<close> \) )
        | (?P<plain> \\[^\w] | [^\\\[(){{.^$*+?] )
        | (?P<other> \\[bBdDsSwWAZnrt] | \\\d+ | [.^$] | \[ \^?+ (?: \\. | [^\[\]\\] )+ \] )
      ) (?P<repeat> {_REPEAT} )?
    """,
    re.VERBOSE,
)

Choices = tuple[str, ...]


@cache
def needed(pattern: str) -> Choices:
    """Return lower-case texts, one of which is in the lower case of any line that matches.

    The empty text is in every line. It is the answer for any syntax that is not understood here.
    """
    pattern = pattern.removeprefix("(?i)")
    parts = list(_PART.finditer(pattern))
    if sum(len(part[0]) for part in parts) != len(pattern):
        return ("",)
    return _group(iter(parts))


def _group(parts: Iterator[re.Match[str]]) -> Choices:
    """Read up to the end of a group, and return what one or another of its alternatives needs."""
    choices: list[str] = []
    candidates: list[Choices] = []  # the present alternative needs each of these
    run = ""
    for part in parts:
        if part["plain"] and part["plain"].isascii() and not part["repeat"]:
            run += part["plain"][-1].lower()
            continue
        candidates.append((run,))
        run = ""
        if part["open"]:
            candidates.append(_group(parts))
        elif part["look"]:
            _group(parts)
        elif part["or"]:
            choices += _rarest(candidates)
            candidates = []
        elif part["close"]:
            if part["repeat"]:
                return ("",)
            break
    return (*choices, *_rarest([*candidates, (run,)]))


def _rarest(candidates: list[Choices]) -> Choices:
    """Choose the candidate whose shortest text is longest, not counting spaces at its ends."""
    return max(candidates, key=lambda texts: min(len(text.strip()) for text in texts))
