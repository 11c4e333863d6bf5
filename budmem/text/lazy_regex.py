"""Compile a regular expression when it is first used.

The parsers and the secret filter have dozens of patterns, of which one command needs few.
"""

import re
from typing import cast


class _Lazy:
    def __init__(self, pattern: str, flags: int) -> None:
        self._source = pattern, flags

    def __getattr__(self, name: str) -> object:
        value = vars(self)[name] = getattr(re.compile(*self._source), name)
        return value


def lazy_regex(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Return a proxy for a pattern that is compiled on first use.

    Call its methods, as in `pattern.search(text)`. It is not a real `re.Pattern`, so
    `re.search(pattern, text)` fails.
    """
    return cast("re.Pattern[str]", _Lazy(pattern, flags))
