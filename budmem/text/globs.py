"""Match paths against globs, which may come from a stranger's clone."""

import re
from collections.abc import Callable
from functools import cache

# Matches a glob's `{a,b}` group, so that its commas are not taken for the separators of a list.
BRACES = r"\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}+\}"
_SPECIAL = re.compile(r"[*?\[\]{}]")
_MOST_SPELLINGS = 256  # the most patterns that one glob's braces may expand to
# The default time limit for one match. An ordinary glob takes microseconds, but a glob with a dozen
# stars can backtrack for hours. A glob that times out is treated as not matching.
_SECONDS = 0.05
_given_up: set[str] = set()
_Clock = Callable[[], float]


def is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[") or ("{" in path and "," in path)


def ends_with(path: str, ending: str) -> bool:
    """Return whether a path ends with `ending`, comparing whole path components.

    `app/http.py` ends with `http.py`, but `app/myhttp.py` does not.
    """
    return f"/{path}".endswith(f"/{ending}")


def covers(pattern: str, path: str, *, anchored: bool = False, clock: _Clock | None = None) -> bool:
    """Return whether `pattern`, which is a file, a folder or a glob, includes `path`.

    By default a glob is read as in .gitignore. Without a slash it matches at any depth, and if it
    matches a folder, it includes everything in that folder. An entry's links are read this way.

    Guards pass `anchored`, which matches the glob from the git root. A glob with a `*` in its last
    component then includes only what it matches: `src/*` includes `src/a.py`, but not
    `src/lib/b.py`.

    `clock` returns the seconds left for matching, after which TimeoutError is raised.
    """
    pattern = pattern.rstrip("/")
    is_inside = f"{path}/".startswith(f"{pattern}/")
    if not is_glob(pattern) or path == pattern:
        return is_inside
    if anchored:
        stops = "*" in pattern.rpartition("/")[2]
        return pattern == "**" or matches(pattern if stops else f"{pattern}/**", path, clock)
    deep = f"{pattern}/**" if "/" in pattern else f"**/{pattern}/**"
    # Try brackets both as a character class and literally, since they can be part of a name, as in
    # the web route `app/[id]/`.
    return is_inside or any(matches(each, path, clock) for each in {deep, deep.replace("[", "[[]")})


def spellings(glob: str) -> list[str]:
    """Expand a glob's braces. A glob with too many expansions is returned as it is."""
    import bracex

    try:
        return bracex.expand(glob, limit=_MOST_SPELLINGS)
    except bracex.ExpansionLimitException:
        return [glob]


def may_match(glob: str, text: str) -> bool:
    """Return whether `text` contains every literal part of a glob, which any match must.

    This is a cheap test that avoids the slow import of the glob library.
    """
    return all(piece in text for piece in _plain_parts(glob))


def matches(glob: str, path: str, clock: _Clock | None = None) -> bool:
    """Return whether a glob matches the whole of a path.

    `**` spans folders, `{a,b}` matches either alternative, and `*` also matches a leading dot.

    `clock` returns the seconds left for matching. If they run out, TimeoutError is raised. Without
    a clock, a default time limit applies, and a timeout returns False. Later calls without a clock
    then compare that glob as a literal string.
    """
    first, *others = _SPECIAL.split(glob)
    if not others or (glob in _given_up and not clock):
        return glob == path
    ends_agree = path.startswith(first.rstrip("/")) and path.endswith(others[-1].lstrip("/"))
    if not (ends_agree and may_match(glob, path)):
        return False
    try:
        return _matcher(glob)(path, clock() if clock else _SECONDS)
    except TimeoutError:
        if clock:
            raise
        _given_up.add(glob)
        return False


@cache
def _plain_parts(glob: str) -> list[str]:
    """Return the literal substrings between a glob's wildcards and slashes.

    Everything from the first opening bracket or brace to the last closing one is skipped.
    """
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
    # wcmatch raises if the braces expand to too many patterns, but does not export the exception
    # class. The glob is then compared as a literal string.
    except Exception:
        return lambda path, seconds: path == text
    # As in a shell, `a/**` should match the folder `a` itself. wcmatch only matches it as `a/`, so
    # append a slash to the path.
    end = "/" if text.endswith("/**") else ""
    return lambda path, seconds: bool(pattern.fullmatch(path + end, timeout=seconds))
