"""Which files and folders a guard's globs cover."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from budmem.guards.guard import Call, Clock
from budmem.store import Store, location
from budmem.text import globs

_BRANCH = "branch:"
_BETWEEN_PATHS = str.maketrans("<>|&;(){}=", " " * 10, "'\"")
_MOST_WORDS = 1000
_LONGEST_COMMAND = 100_000  # characters


def covers(listed: Sequence[str], path: str, clock: Clock) -> bool:
    """Whether `path`, from the git root, matches a glob in `listed` and none of its `!globs`."""
    found = any(not glob.startswith("!") and _matches(glob, path, clock) for glob in listed)
    return found and not _excepts(listed, path, clock)


def split(listed: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split patterns into the ordinary ones and the exceptions (`!pattern`), without the `!`."""
    own = [pattern for pattern in listed if not pattern.startswith("!")]
    return own, [pattern[1:] for pattern in listed if pattern.startswith("!")]


def samples(glob: str) -> list[str]:
    """Return made-up paths, shallow and deep, that a glob matches.

    Callers use them to test whether other globs cover this one.
    """
    paths = []
    for spelling in globs.spellings(plain(glob)):
        for folders in ("NAME", "NAME/NAME/NAME"):
            paths.append(spelling.replace("**", folders).replace("*", "NAME").replace("?", "N"))
    return list(dict.fromkeys(paths))


def with_exceptions(glob: str, listed: Sequence[str]) -> list[str]:
    return [glob, *(each for each in listed if each.startswith("!"))]


def is_within(listed: Sequence[str], path: str | None, clock: Clock) -> bool:
    """Whether the globs of a `Forbid in` field include `path`, ignoring `branch:` patterns.

    A field with no ordinary globs includes every path, apart from its `!glob` exceptions. `path` is
    None for a location outside the project. Such a location is included only if the field has no
    ordinary globs.
    """
    listed = split_branches(listed)[0]
    if any(not glob.startswith("!") for glob in listed):
        return path is not None and covers(listed, path, clock)
    return path is None or not _excepts(listed, path, clock)


def may_cover(listed: Sequence[str], text: str) -> bool:
    """Whether `text` may contain a path that matches a glob in `listed`.

    This is a quick substring test, which avoids importing the glob library.
    """
    return any(globs.may_match(plain(glob), text) for glob in listed if not glob.startswith("!"))


def may_be_within(listed: Sequence[str], text: str) -> bool:
    listed = split_branches(listed)[0]
    return all(glob.startswith("!") for glob in listed) or may_cover(listed, text)


def split_branches(listed: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split a `Forbid in` field into path globs and branch globs, without the `branch:` prefix."""
    paths, branches = [], []
    for glob in listed:
        sign, is_branch, name = glob.partition(_BRANCH)
        if is_branch and sign in ("", "!"):
            branches.append(sign + name.strip())
        else:
            paths.append(glob)
    return paths, branches


def is_on(listed: Sequence[str], branch: str, clock: Clock) -> bool:
    """Whether the `branch:` patterns of a `Forbid in` field include `branch`.

    A field without such patterns includes every branch. An empty `branch` means that none is
    checked out, and matches no glob.
    """

    def has(glob: str) -> bool:
        # In git's branch patterns a `*` also matches slashes, unlike in a path glob. So replace
        # slashes with colons, which no branch name can contain.
        return bool(branch) and globs.matches(
            glob.replace("/", ":"), branch.replace("/", ":"), clock
        )

    own, exceptions = split(split_branches(listed)[1])
    return (not own or any(map(has, own))) and not any(map(has, exceptions))


def ignores_case(repo: Path) -> bool:
    """Whether the repository has `core.ignorecase`, which git sets on a case-insensitive disk.

    The config file is read directly, because running git before every edit would be too slow.
    """
    try:
        settings = (location.common_dir(repo) / "config").read_bytes()
    except OSError:
        return False
    values = re.findall(rb"(?im)^[ \t]*ignorecase\b[ \t=\"]*(\w*)", settings)
    return bool(values) and values[-1].lower() not in (b"false", b"no", b"off", b"0")


def plain(glob: str) -> str:
    """Return a glob with forward slashes, and without a leading `!`, `./` or `/`."""
    glob = glob.removeprefix("!")
    glob = (glob if "/" in glob else glob.replace("\\", "/")).removeprefix("./").lstrip("/")
    if glob in ("", "."):
        return "**"
    return f"{glob}**" if glob.endswith("/") else glob


def _excepts(listed: Sequence[str], path: str, clock: Clock) -> bool:
    return any(glob.startswith("!") and _matches(glob, path, clock) for glob in listed)


def _matches(given: str, path: str, clock: Clock) -> bool:
    return globs.covers(plain(given), path, anchored=True, clock=clock)


def named_paths(call: Call) -> list[Path]:
    """Return the paths that a tool call may work on.

    A shell command's paths are guessed from its words, because parsing it would be slow.
    """
    found = [call.folder, *(write.file for write in call.writes)]
    for word in words_in(call)[:_MOST_WORDS]:
        # The command may have done a `cd` to the last path found, so try the word relative to that
        # as well as to the working directory.
        for folder in (found[-1], call.folder):
            if os.path.isdir(os.path.join(folder, word.partition("/")[0])):
                found.append(folder / word)
    return list(dict.fromkeys(found))


def words_in(call: Call) -> list[str]:
    """Split a command roughly into the words that may be paths."""
    text = call.command[:_LONGEST_COMMAND].replace("\\", "" if call.dialect == "posix" else "/")
    return [native(word) for word in text.translate(_BETWEEN_PATHS).split()]


def native(path: str) -> str:
    """Convert a path in a shell command to a native path.

    Expand `~`, and on Windows turn Git Bash's `/c/` into `c:/`.
    """
    if os.name == "nt":
        path = re.sub(r"^/([A-Za-z])(?:/|$)", r"\1:/", path)
    return os.path.expanduser(path)


def names_of(store: Store, folder: Path, file: Path) -> Iterator[str]:
    """Yield a file's paths from the git root, for matching against a store's guards.

    The path with symbolic links resolved comes first, then the path as given, if it differs. A path
    where the store's guards do not apply is left out.
    """
    real, given = Path(os.path.realpath(file)), Path(os.path.normpath(file))
    paths = [real, given] if given != real and os.path.realpath(given) == str(real) else [real]
    for path in paths:
        if top := _root_for(store, folder, path):
            yield "" if path == top else path.relative_to(top).as_posix()


def _root_for(store: Store, folder: Path, path: Path) -> Path | None:
    """Return the folder that a store's globs are relative to, when matching `path`.

    Return None if the store's guards do not apply to `path`. A project's guards apply in all of its
    worktrees, and personal guards in any folder.
    """
    repo = location.find_repo(path)
    if store.personal:
        return repo or (folder if path.is_relative_to(folder) else Path(path.anchor))
    with suppress(OSError):
        if (
            repo
            and store.repo
            and repo != store.repo
            and location.clone_of(repo) == location.clone_of(store.repo)
        ):
            return repo
    return store.base if path.is_relative_to(store.base) else None
