"""Tell which files git ignores, and so are private.

Any code that copies text out of a file, or moves a file, checks here first.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from budmem.errors import StoreError
from budmem.store import location
from budmem.store.git import git
from budmem.store.store import Store

log = logging.getLogger(__name__)

_MOST_NAMED = 5
_WILDCARDS = frozenset("*?[\\")


def private_paths(store: Store, paths: Iterable[str]) -> set[str]:
    """Return those of `paths` that are private, which means that git ignores them.

    The paths are relative to the store, and need not exist. A tracked file is not private, whatever
    pattern matches it. A symlink is private if its target is private. It is also private if git
    ignores the link itself and the link points out of its repository.

    Git runs once for each repository that holds any of the paths. If git fails, this raises
    GitError, so that a private file is never treated as public.
    """
    return set(why_private(store, paths))


def why_private(store: Store, paths: Iterable[str]) -> dict[str, Path]:
    """Map each private path to the git-ignored file or symlink that makes it private."""
    return _why_private(store.repo, store.root, paths) if store.repo else {}


def refuse_to_expose(file: Path, new_name: str) -> None:
    """Raise if renaming a git-ignored file to `new_name` would stop git from ignoring it."""
    repo = location.find_repo(file.parent)
    if repo is None or ".git" in file.parts:
        return
    if _why_private(repo, file.parent, [file.name, new_name]).keys() == {file.name}:
        raise StoreError(
            f"Git ignores {file}, and would commit it once it is set aside as {new_name}."
            " Have git ignore that name too, or move the file. Nothing was changed."
        )


def _why_private(top: Path, folder: Path, paths: Iterable[str]) -> dict[str, Path]:
    asked: dict[Path, dict[str, dict[str, Path]]] = defaultdict(lambda: defaultdict(dict))
    for path in set(paths):
        for file in _deciding_files(folder / path):
            for repo, name in _names_in_git(top, file):
                asked[repo][name][path] = file
    private: dict[str, Path] = {}
    for repo, files_by_name in asked.items():
        for name in _ignored(repo, files_by_name):
            private |= files_by_name[name]
    return private


def _deciding_files(path: Path) -> Iterator[Path]:
    """Yield the files to check against git's ignore rules. If any is ignored, `path` is private.

    The first is the real file, with all symlinks resolved. The others are the symlinks followed on
    the way to it. A symlink is included only if it is in a repository and the real file is outside
    that repository.
    """
    target = Path(os.path.realpath(path))
    yield target
    links: set[Path] = set()
    pending = [path] if path != target else []
    while pending:
        step = pending.pop()
        for named in filter(os.path.islink, (step, *step.parents)):
            link = Path(os.path.realpath(named.parent), named.name)
            if link not in links:
                links.add(link)
                pending.append(link.parent / os.readlink(link))
    for link in links:
        repo = location.find_repo(link.parent)
        if repo and not target.is_relative_to(repo):
            yield link


def tell_left_out(paths: Iterable[str]) -> None:
    """Log a warning that these git-ignored files were left out of an output, if there are any."""
    names = sorted(set(paths))
    if names:
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        pronoun = "it" if len(names) == 1 else "them"
        log.warning(
            "Left out, because git ignores %s: %s%s.", pronoun, ", ".join(names[:_MOST_NAMED]), more
        )


def _names_in_git(top: Path, target: Path) -> Iterator[tuple[Path, str]]:
    """Yield (repository, relative path) for each repository whose ignore rules apply to a file.

    A nested clone or submodule inside `top` applies its own rules to the file. The enclosing
    repository can only ignore the nested one as a whole, so it is paired with that folder's path.
    """
    while repo := location.find_repo(target.parent):
        yield repo, target.relative_to(repo).as_posix()
        if top not in repo.parents:
            break
        target = repo


def _ignored(repo: Path, names: Collection[str]) -> set[str]:
    # `git check-ignore` treats a name as a glob when it looks it up in the index, so an ignored
    # `[a].md` would match a tracked `a.md` and be reported as not ignored. Names with wildcards are
    # therefore checked without the index. At worst, a tracked file is then treated as private.
    plain = [name for name in names if _WILDCARDS.isdisjoint(name)]
    like_patterns = [name for name in names if not _WILDCARDS.isdisjoint(name)]
    return git.ignored(repo, plain) | git.ignored(repo, like_patterns, even_if_tracked=True)
