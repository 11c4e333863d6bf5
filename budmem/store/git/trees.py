"""A store as git holds it: in the staging area, or in a commit."""

import os
import posixpath
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from budmem.config import is_curated
from budmem.errors import GitError
from budmem.store import listing, rule_files
from budmem.store.git import diffs, git, runner
from budmem.store.location import LOGS
from budmem.store.snapshot import LISTS, Snapshot
from budmem.store.store import MAX_FILE_BYTES, Store, decode, too_large

_MOST_LINKS = 16


@dataclass(frozen=True)
class Tree:
    """A store's files as they are in a commit or in the staging area.

    `memory` has MEMORY.md and the logs. `rules` has rule files such as AGENTS.md. `lists` has
    `memory/.allowlist` and `memory/.forgotten`. Each maps a path, relative to the store, to a git
    blob id. So if two trees are equal, the store has the same content in both.
    """

    memory: dict[str, str] = field(default_factory=dict)
    rules: dict[str, str] = field(default_factory=dict)
    lists: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)  # why each skipped path is not read
    scopes: listing.Rules = field(default_factory=dict)


def staged(store: Store) -> Tree:
    return _Files(store, git.in_index(_repo(store))).tree(rules=False)


def committed(store: Store, ref: str = "HEAD", *, rules: bool = False) -> Tree:
    """Return the store's files in the commit `ref`, or an empty tree if it does not exist."""
    commit = git.commit_of(_repo(store), ref)
    return _Files(store, git.in_commit(store.base, commit) if commit else []).tree(rules=rules)


def merge_base(store: Store, ref: str) -> str:
    """Return the merge base of HEAD and `ref`, or raise GitError saying why there is none."""
    commit = git.commit_of(_repo(store), ref)
    base = commit and git.merge_base(store.base, commit, "HEAD")
    if base:
        return base
    if git.is_shallow(store.base):
        lack = f"This clone is shallow, and lacks the commit where HEAD left {ref!r}."
        raise GitError(f"{lack} {git.FULL_HISTORY}")
    if commit:
        raise GitError(f"HEAD has no history in common with {ref!r}.")
    raise GitError(f"Git knows no commit {ref!r}. Fetch it, or name another, such as origin/main.")


def texts_since_fork(store: Store, ref: str, paths: Collection[str]) -> list[tuple[str, str]]:
    """Return (path, text) for each version of `paths` committed on `ref` since HEAD branched off.

    The search starts at the commit where the two first diverged, which is not always their merge
    base. If HEAD and `ref` have been merged since, as they are in a pull request's CI, the merge
    base is a later commit. Starting there would miss versions.
    """
    tip = git.commit_of(store.root, ref)
    own = runner.answer(store.root, "rev-list", "--boundary", "HEAD", f"^{tip}", "--").split()
    forks = [commit.removeprefix("-") for commit in own if commit.startswith("-")]
    fork = git.merge_base(store.root, "--octopus", *(forks or ["HEAD"]))
    if not fork:
        return []
    asked = ("--full-history", "--no-follow", "-c", tip, f"^{fork}")
    commits = diffs.log(store.root, *asked, "--", LOGS, store.curated)
    wanted = {_home(store) + path: path for path in paths}
    files = (file for commit in commits for file in commit.change if file.path in wanted)
    versions = {(wanted[file.path], file.new_blob) for file in files if file.new_blob}
    found = _contents(store, {blob for _, blob in versions})
    return [(path, (found[blob] or b"").decode(errors="replace")) for path, blob in versions]


def read(store: Store, tree: Tree) -> Snapshot:
    blobs = tree.rules | tree.memory | tree.lists
    found = _contents(store, blobs.values())

    def text(path: str) -> str:
        data = found[blobs[path]] if path in blobs else b""
        if data is None:
            raise too_large(path)
        return decode(data, path)

    return Snapshot.read(text, tree.memory, tree.scopes, tree.refused)


def _repo(store: Store) -> Path:
    if store.repo is None:
        raise GitError(
            f"{store.root} is not in a git repository. Only --base and --staged need one."
        )
    return store.repo


def _home(store: Store) -> str:
    """Return the store's path from the git root with a trailing slash, or "" at the root."""
    return "".join(f"{part}/" for part in store.root.relative_to(store.base).parts)


def _contents(store: Store, blobs: Collection[str]) -> dict[str, bytes | None]:
    """Return the content of each blob by its id, or None for a blob larger than MAX_FILE_BYTES."""
    if git.fetch_blobs(store.base, blobs):
        raise GitError(
            "This clone lacks some of the store's files. Run `git fetch`, then `git fsck`."
        )
    return git.read_blobs(store.base, blobs, MAX_FILE_BYTES)


class _Files:
    """The files of a commit or of the staging area, with symlinks resolved as they are on disk."""

    def __init__(self, store: Store, listed: Collection[git.TrackedFile]) -> None:
        self.store, self.home = store, _home(store)
        self.files = {file.path: file.blob for file in listed if file.mode != git.SUBMODULE}
        self.links = {file.path for file in listed if file.mode == git.LINK}
        self.refused: dict[str, str] = {}

    def tree(self, *, rules: bool) -> Tree:
        home = self.home
        paths = [path for path in self._under(home) if is_curated(path)]
        if logs := self._inside(LOGS):
            paths += filter(
                listing.is_memory_file, (f"{LOGS}/{name}" for name in self._under(f"{logs}/"))
            )
        memory: dict[str, str] = {}
        for path in sorted(paths, key=lambda path: home + path in self.links):
            if (real := self._inside(path)) in self.files and real.removeprefix(home) not in memory:
                memory[path] = self.files[real]
        lists = {
            path: self.files[real]
            for path in LISTS
            if logs and (real := self._inside(path)) in self.files
        }
        scopes = self._rules() if rules and not self.store.included_by else {}
        blobs = {path: self.files[posixpath.normpath(home + path)] for path in scopes}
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
            blob = self.files.get(path)
            return decode(known.get(blob) or self._content(blob), path) if blob else ""

        found = filter(None, map(follow, filter(rule_files.scope_of, paths)))
        known = _contents(self.store, {self.files[path] for path in found})
        return rule_files.scopes_of(rule_files.among(self.store, paths, follow, read))

    def _under(self, start: str) -> list[str]:
        return [path.removeprefix(start) for path in self.files if path.startswith(start)]

    def _content(self, blob: str) -> bytes:
        return _contents(self.store, [blob])[blob] or b""

    def _inside(self, path: str) -> str:
        """Resolve the symlinks in `path`, and return the result relative to the git root.

        `path` is relative to the store. It is refused if it leads outside the store, or if it is a
        link to a file that is not markdown. Then add it to `self.refused`, and return "".
        """
        given = self.home + path
        real = self._follow(given)
        leads_to_code = given in self.links and real in self.files and not _is_markdown(real)
        if real and real.startswith(self.home) and not leads_to_code:
            return real
        self.refused[path] = f"{path} is a link that leads out of the store."
        return ""

    def _follow(self, path: str) -> str:
        """Resolve a path's links. Return "" if they leave the repository or form a loop."""
        done: list[str] = []
        left, links = path.split("/"), 0
        while left:
            done.append(left.pop(0))
            if "/".join(done) in self.links:
                target = os.fsdecode(self._content(self.files["/".join(done)]) or b"/")
                left = posixpath.normpath(posixpath.join(*done[:-1], target, *left)).split("/")
                done, links = [], links + 1
                if left[0] in ("", "..", ".git") or links > _MOST_LINKS:
                    return ""
        return "/".join(done)


def _is_markdown(path: str) -> bool:
    return path.lower().endswith((".md", ".mdc"))
