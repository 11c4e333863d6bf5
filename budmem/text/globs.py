"""Match paths against globs, which may come from a stranger's clone."""

import re
from collections.abc import Callable
from functools import cache

BRACES = r"\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}+\}"  # a glob's braces, whose commas split no list
_SPECIAL = re.compile(r"[*?\[\]{}]")
_MOST_SPELLINGS = 256  # the most patterns that one glob's braces may expand to
# A glob takes microseconds. One with a dozen stars can take hours, and then matches nothing.
_SECONDS = 0.05
_given_up: set[str] = set()
_Clock = Callable[[], float]


def is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[") or ("{" in path and "," in path)


def ends_with(path: str, ending: str) -> bool:
    """Compare whole parts: `app/http.py` ends with `http.py`, and `app/myhttp.py` does not."""
    return f"/{path}".endswith(f"/{ending}")


def covers(pattern: str, path: str, *, anchored: bool = False, clock: _Clock | None = None) -> bool:
    """Whether a file, a folder or a glob takes in a path. `matches` explains `clock`.

    A link is read as in .gitignore: a glob of one part matches at any depth, and a folder that it
    matches has all in it. A guard's glob is `anchored`: it starts at the git root, and if its last
    part has a `*`, it stops there.
    """
    pattern = pattern.rstrip("/")
    is_inside = f"{path}/".startswith(f"{pattern}/")
    if not is_glob(pattern) or path == pattern:
        return is_inside
    if anchored:
        stops = "*" in pattern.rpartition("/")[2]
        return pattern == "**" or matches(pattern if stops else f"{pattern}/**", path, clock)
    deep = f"{pattern}/**" if "/" in pattern else f"**/{pattern}/**"
    # Brackets are a set of characters, or part of a name, as in the folder of a web route.
    return is_inside or any(matches(each, path, clock) for each in {deep, deep.replace("[", "[[]")})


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


def matches(glob: str, path: str, clock: _Clock | None = None) -> bool:
    """Whether a glob matches all of a path.

    `**` spans folders, `{a,b}` is either, and `*` matches a leading dot. `clock` gives the seconds
    left, after which this raises TimeoutError. Without a clock, a slow glob matches nothing.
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
