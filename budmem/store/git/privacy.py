"""What git ignores is private. Whatever copies text out of a file, or moves a file, asks here."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from budmem.errors import GitError
from budmem.store import location
from budmem.store.git import git
from budmem.store.programs import run_git
from budmem.store.store import Store

log = logging.getLogger(__name__)

_MOST_NAMED = 5
_WILDCARDS = frozenset("*?[\\")


def private_paths(store: Store, paths: Iterable[str]) -> set[str]:
    """Return the paths that git ignores. They are relative to the store, and need not exist.

    A tracked file is not private, whatever pattern matches it. A link is as private as the file
    that it leads to. Git runs once for each repository that holds any of the paths. If it fails,
    this raises GitError: nothing passes for public because git could not be asked.
    """
    if store.repo is None:
        return set()
    asked: dict[Path, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for path in set(paths):
        for repo, name in _names_in_git(store.repo, store.root / path):
            asked[repo][name].add(path)
    private = set()
    for repo, paths_by_name in asked.items():
        for name in _ignored(repo, paths_by_name):
            private |= paths_by_name[name]
    return private


def tell_left_out(paths: Iterable[str]) -> None:
    """Say which private files an output goes without, if there are any."""
    names = sorted(set(paths))
    if names:
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        pronoun = "it" if len(names) == 1 else "them"
        log.warning("Left out, because git ignores %s: %s%s.", pronoun, ", ".join(names[:_MOST_NAMED]), more)


def _names_in_git(top: Path, path: Path) -> Iterator[tuple[Path, str]]:
    """Yield each repository that can ignore a file, with the name that it knows the file by.

    A clone or submodule inside `top` decides about its own files. The repository around it sees
    only its folder, and can ignore that as a whole.
    """
    target = Path(os.path.realpath(path))
    while repo := location.find_repo(target.parent):
        yield repo, target.relative_to(repo).as_posix()
        if top not in repo.parents:
            break
        target = repo


def _ignored(repo: Path, names: Collection[str]) -> list[str]:
    # check-ignore looks a name up in the index as a pattern, so it would take an ignored `[a].md`
    # for the tracked `a.md`. Such rare names are judged without the index, which errs on the safe side.
    plain = [name for name in names if _WILDCARDS.isdisjoint(name)]
    like_patterns = [name for name in names if not _WILDCARDS.isdisjoint(name)]
    return _check_ignore(repo, plain) + _check_ignore(repo, like_patterns, "--no-index")


def _check_ignore(repo: Path, names: list[str], *options: str) -> list[str]:
    if not names:
        return []
    # "./" keeps git from reading a leading colon as pathspec magic.
    stdin = b"".join(os.fsencode(f"./{name}\0") for name in names)
    arguments = ("--no-literal-pathspecs", "check-ignore", "--stdin", "-z", *options)
    done = run_git(repo, *arguments, stdin=stdin, env=git.OFFLINE)
    if done.returncode not in (0, 1):  # 1 means that none is ignored
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise GitError(f"Git cannot say which files it ignores, and those are private: {reason}")
    return [os.fsdecode(name).removeprefix("./") for name in done.stdout.split(b"\0") if name]
