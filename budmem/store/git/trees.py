"""A store as git holds it: in the staging area, or in a commit."""

import os
import posixpath
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from budmem.errors import GitError
from budmem.filenames import is_curated
from budmem.store import listing, rule_files
from budmem.store.git import git
from budmem.store.location import LOGS
from budmem.store.snapshot import LISTS, Snapshot
from budmem.store.store import MAX_FILE_BYTES, Store, decode, too_large

_LINK, _SUBMODULE = "120000", "160000"
_MOST_LINKS = 16
FULL_HISTORY = "Run `git fetch --unshallow`, or set `fetch-depth: 0` for actions/checkout."


@dataclass(frozen=True)
class Tree:
    """The id of each file's blob, by its path from the store. Equal trees hold equal memory."""

    memory: dict[str, str] = field(default_factory=dict)
    rules: dict[str, str] = field(default_factory=dict)
    lists: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)  # with the reason
    scopes: listing.Rules = field(default_factory=dict)


def staged(store: Store) -> Tree:
    rows = git.listed(_repo(store), "ls-files", "--stage", "-z")
    return _Files(store, {path: (mode, blob) for path, (mode, blob, _) in rows}).tree(rules=False)


def committed(store: Store, commit: str, *, rules: bool = False) -> Tree:
    rows = git.listed(_repo(store), "ls-tree", "-r", "-z", commit)
    return _Files(store, {path: (mode, blob) for path, (mode, _, blob) in rows}).tree(rules=rules)


def head(store: Store, ref: str = "HEAD") -> Tree:
    """The last commit of `ref`, which is empty before the first."""
    commit = _commit(store, ref)
    return committed(store, commit) if commit else Tree()


def merge_base(store: Store, ref: str) -> str:
    """The commit at which HEAD left `ref`."""
    commit = _commit(store, ref)
    if commit and (base := git.answer(_repo(store), "merge-base", commit, "HEAD")):
        return base
    if git.answer(_repo(store), "rev-parse", "--is-shallow-repository") == "true":
        raise GitError(
            f"This clone is shallow, and lacks the commit where HEAD left {ref!r}. {FULL_HISTORY}"
        )
    if commit:
        raise GitError(f"HEAD has no history in common with {ref!r}.")
    raise GitError(f"Git knows no commit {ref!r}. Fetch it, or name another, such as origin/main.")


def texts_since_fork(store: Store, ref: str, paths: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield (path, text) for each version of the files that `ref` committed since HEAD forked.

    The fork is earlier than the merge base if the two have been merged since, as they are in a pull
    request's CI.
    """
    tip = _commit(store, ref)
    own = git.answer(store.root, "rev-list", "--boundary", "HEAD", f"^{tip}", "--").split()
    forks = [commit.removeprefix("-") for commit in own if commit.startswith("-")]
    fork = git.answer(store.root, "merge-base", "--octopus", *(forks or ["HEAD"]))
    if not fork:
        return
    for path in paths:
        commits = git.answer(
            store.root, "rev-list", "--full-history", tip, f"^{fork}", "--", path
        ).split()
        for blob in git.blobs(store.root, [f"{commit}:./{path}" for commit in commits]):
            if blob:
                yield path, blob.decode(errors="replace")


def commits_since(store: Store, commit: str) -> list[str]:
    return git.output(_repo(store), "rev-list", "HEAD", f"^{commit}", "--").decode().split()


def read(store: Store, tree: Tree) -> Snapshot:
    blobs = tree.rules | tree.memory | tree.lists
    found = contents(_repo(store), set(blobs.values()))

    def text(path: str) -> str:
        if path in blobs and blobs[path] not in found:
            raise too_large(path)
        return decode(found[blobs[path]], path) if path in blobs else ""

    return Snapshot.read(text, tree.memory, tree.scopes, tree.refused)


def _repo(store: Store) -> Path:
    if store.repo is None:
        raise GitError(
            f"{store.root} is not in a git repository. Only --base and --staged need one."
        )
    return store.repo


def _commit(store: Store, ref: str) -> str:
    return git.answer(
        _repo(store), "rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}"
    )


def contents(repo: Path, blobs: Collection[str]) -> dict[str, bytes]:
    """The blobs that are within the limit for a file."""
    if not blobs:
        return {}
    git.fetch_blobs(repo, blobs)
    sizes = (
        git.output(repo, "cat-file", "--batch-check", stdin="\n".join(blobs).encode())
        .decode()
        .splitlines()
    )
    if any(row.endswith(" missing") for row in sizes):
        raise GitError(
            "This clone lacks some of the store's files. Run `git fetch`, then `git fsck`."
        )
    fitting = [row.split()[0] for row in sizes if int(row.split()[2]) <= MAX_FILE_BYTES]
    return {
        blob: data
        for blob, data in zip(fitting, git.blobs(repo, fitting), strict=True)
        if data is not None
    }


@dataclass
class _Files:
    """A repository's files, each with its mode and blob. Links are followed as on disk."""

    store: Store
    files: Mapping[str, tuple[str, str]]
    refused: dict[str, str] = field(default_factory=dict)

    @property
    def home(self) -> str:
        """The store's folder, as the start of a path."""
        return "".join(f"{part}/" for part in self.store.root.relative_to(self.store.base).parts)

    def tree(self, *, rules: bool) -> Tree:
        home = self.home
        paths = [path for path in self._under(home) if is_curated(path)]
        if logs := self._inside(LOGS):
            paths += filter(
                listing.is_memory_file, (f"{LOGS}/{name}" for name in self._under(f"{logs}/"))
            )
        memory: dict[str, str] = {}
        for path in sorted(paths, key=lambda path: self.files.get(home + path, ("",))[0] == _LINK):
            if (real := self._inside(path)) in self.files and real.removeprefix(home) not in memory:
                memory[path] = self.files[real][1]
        lists = {
            path: self.files[real][1]
            for path in LISTS
            if logs and (real := self._inside(path)) in self.files
        }
        scopes = self._rules() if rules and not self.store.included_by else {}
        blobs = {path: self.files[posixpath.normpath(home + path)][1] for path in scopes}
        return Tree(memory, blobs, lists, self.refused, scopes)

    def _rules(self) -> listing.Rules:
        linked = rule_files.in_folders(
            lambda name: [f"{name}/{each}" for each in self._under(f"{self._follow(name)}/")]
        )
        paths = [*rule_files.AT_TOP, *self._under(""), *linked]

        def follow(path: str) -> str | None:
            real = self._follow(path)
            return real if real in self.files and (real == path or _is_markdown(real)) else None

        def read(path: str) -> str:
            if path not in self.files:
                return ""
            blob = self.files[path][1]
            return decode(known.get(blob) or contents(self.store.base, [blob]).get(blob, b""), path)

        found = filter(None, map(follow, filter(rule_files.scope_of, paths)))
        known = contents(self.store.base, {self.files[path][1] for path in found})
        return rule_files.scopes_of(rule_files.among(self.store, paths, follow, read))

    def _under(self, start: str) -> list[str]:
        inside = (
            path
            for path, (mode, _) in self.files.items()
            if path.startswith(start) and mode != _SUBMODULE
        )
        return [path.removeprefix(start) for path in inside]

    def _inside(self, path: str) -> str:
        """Return where a path of the store leads, or "" if it is refused."""
        given = self.home + path
        real = self._follow(given)
        linked = self.files.get(given, ("",))[0] == _LINK
        if (
            real
            and real.startswith(self.home)
            and not (linked and real in self.files and not _is_markdown(real))
        ):
            return real
        self.refused[path] = f"{path} is a link that leads out of the store."
        return ""

    def _follow(self, path: str) -> str:
        """Resolve a path's links. Return "" if they leave the repository or form a loop."""
        done: list[str] = []
        left, links = path.split("/"), 0
        while left:
            done.append(left.pop(0))
            mode, blob = self.files.get("/".join(done), ("", ""))
            if mode == _LINK:
                target = os.fsdecode(contents(self.store.base, [blob]).get(blob, b"/"))
                left = posixpath.normpath(posixpath.join(*done[:-1], target, *left)).split("/")
                done, links = [], links + 1
                if left[0] in ("", "..", ".git") or links > _MOST_LINKS:
                    return ""
        return "/".join(done)


def _is_markdown(path: str) -> bool:
    return path.lower().endswith((".md", ".mdc"))
