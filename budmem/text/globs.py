"""Match paths against globs, which may come from a stranger's clone."""

import re
from collections.abc import Callable
from functools import cache

_SPECIAL = re.compile(r"[*?\[\]{}]")
_MOST_SPELLINGS = 256  # that a glob's braces may stand for
# A glob takes microseconds. One with a dozen stars can take hours, and then matches nothing.
_SECONDS = 0.05
_given_up: set[str] = set()


def is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[") or ("{" in path and "," in path)


def matches(glob: str, path: str) -> bool:
    """Whether a glob matches all of a path. `**` spans folders, `{a,b}` is either, and `*` matches a leading dot."""
    first, *others = _SPECIAL.split(glob)
    if not others or glob in _given_up:
        return glob == path
    # Loading the libraries takes as long as Python does to start, and a glob's two ends rule out most paths.
    if not (path.startswith(first.rstrip("/")) and path.endswith(others[-1].lstrip("/"))):
        return False
    try:
        return _matcher(glob)(path)
    except TimeoutError:
        _given_up.add(glob)
        return False


@cache
def _matcher(text: str) -> Callable[[str], bool]:
    import regex
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    try:
        pattern = regex.compile("|".join(glob.translate(text, flags=flags, limit=_MOST_SPELLINGS)[0]))
    except Exception:  # wcmatch exports no class for too many spellings
        return text.__eq__
    # As in a shell, `a/**` is also the folder itself, which wcmatch wants spelt with a slash.
    end = "/" * text.endswith("/**")
    return lambda path: bool(pattern.fullmatch(path + end, timeout=_SECONDS))
