"""Match paths against globs, which may come from a stranger's clone."""

import re
from collections.abc import Callable
from functools import cache

BRACES = r"\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}+\}"  # of a glob, in which a comma parts no list
_SPECIAL = re.compile(r"[*?\[\]{}]")
_MOST_SPELLINGS = 256  # that a glob's braces may stand for
# A glob takes microseconds. One with a dozen stars can take hours, and then matches nothing.
_SECONDS = 0.05
_given_up: set[str] = set()


def is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[") or ("{" in path and "," in path)


def ends_with(path: str, ending: str) -> bool:
    """Compare whole parts: `app/http.py` ends with `http.py`, and `app/myhttp.py` does not."""
    return f"/{path}".endswith(f"/{ending}")


def covers(pattern: str, path: str) -> bool:
    """Whether a file, a folder or a glob takes in a path."""
    pattern = pattern.rstrip("/")
    if path == pattern or path.startswith(f"{pattern}/"):
        return True
    if not is_glob(pattern):
        return False
    # As in .gitignore, a glob of one part matches at any depth, and a folder has all in it.
    parts, anchored = path.split("/"), pattern if "/" in pattern else f"**/{pattern}"
    # Brackets are a set of characters, or part of a name, as in the folder of a web route.
    readings = {anchored, anchored.replace("[", "[[]")}
    return any(
        matches(each, "/".join(parts[:depth]))
        for each in readings
        for depth in range(len(parts), 0, -1)
    )


def spellings(glob: str) -> list[str]:
    """Expand a glob's braces. A glob with too many expansions is returned as it is."""
    import bracex

    try:
        return bracex.expand(glob, limit=_MOST_SPELLINGS)
    except bracex.ExpansionLimitException:
        return [glob]


def may_match(glob: str, text: str) -> bool:
    """Whether a text has all the plain parts of a glob. This check needs no slow import."""
    return all(piece in text for piece in _plain_parts(glob))


def matches(glob: str, path: str) -> bool:
    """Whether a glob matches all of a path.

    `**` spans folders, `{a,b}` is either, and `*` matches a leading dot.
    """
    try:
        return glob == path if glob in _given_up else matches_in_time(glob, path, lambda: _SECONDS)
    except TimeoutError:
        _given_up.add(glob)
        return False


def matches_in_time(glob: str, path: str, seconds: Callable[[], float]) -> bool:
    """As `matches`, but raises TimeoutError."""
    first, *others = _SPECIAL.split(glob)
    if not others:
        return glob == path
    if not (
        path.startswith(first.rstrip("/"))
        and path.endswith(others[-1].lstrip("/"))
        and may_match(glob, path)
    ):
        return False
    return _matcher(glob)(path, seconds())


@cache
def _plain_parts(glob: str) -> list[str]:
    """Return a glob's literal parts, skipping all between its first bracket and its last."""
    start, *rest = re.split(r"[\[{]", glob, maxsplit=1)
    end = re.split(r"[\]}]", rest[0])[-1] if rest else ""
    return list(filter(None, re.split(r"[*?/\\]", f"{start}/{end}")))


@cache
def _matcher(text: str) -> Callable[[str, float], bool]:
    import regex
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    try:
        pattern = regex.compile(
            "|".join(glob.translate(text, flags=flags, limit=_MOST_SPELLINGS)[0])
        )
    except Exception:  # wcmatch exports no class for too many spellings
        return lambda path, seconds: path == text
    # As in a shell, `a/**` is also the folder itself, which wcmatch wants spelt with a slash.
    end = "/" if text.endswith("/**") else ""
    return lambda path, seconds: bool(pattern.fullmatch(path + end, timeout=seconds))
