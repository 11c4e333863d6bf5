"""What budmem asks of a repository and does to it, each in one run of git.

Every function raises GitError if git is missing or refuses the repository. Paths are relative to
the folder that a function is given.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from budmem.errors import GitError
from budmem.store.git.runner import (
    AS_PATTERNS,
    answer,
    error_of,
    fields,
    require_working,
    run,
    start,
)
from budmem.store.git.runner import output as output

if TYPE_CHECKING:
    import subprocess

NETWORK_SECONDS = 120
# The prefix of git's mode for a regular file, as opposed to a symlink or a submodule.
REGULAR = "100"
LINK, SUBMODULE = "120000", "160000"
FULL_HISTORY = "Run `git fetch --unshallow`, or set `fetch-depth: 0` for actions/checkout."
PARTIAL = "This clone lacks old versions of its files, as a partial clone does. Use a full clone."
_NOBODY = {
    f"GIT_{who}_{part}": "budmem" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")
}
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")


def refusal(repo: Path) -> str | None:
    """Return why git cannot be used in a repository, or None if it can."""
    try:
        require_working(repo)
    except GitError as error:
        return str(error)
    return None


# Commits and branches


def commit_of(repo: Path, ref: str = "HEAD") -> str:
    """Resolve a ref or other revision to a commit id. Return "" if there is no such commit."""
    return answer(repo, "rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}")


class Head(NamedTuple):
    """The commit that is checked out."""

    commit: str
    is_shallow: bool


def head(repo: Path | None) -> Head:
    if repo is None:
        raise GitError("The store is not in a git repository.")
    found = answer(repo, "rev-parse", "--is-shallow-repository", "--quiet", "--verify", "HEAD")
    if not found:
        raise GitError("The repository has no commit yet.")
    return Head(found.split()[1], found.startswith("true"))


def branch(repo: Path) -> str:
    """Return the branch that is checked out, or "" if HEAD is detached."""
    return answer(repo, "branch", "--show-current")


def previous_branch(repo: Path) -> str:
    return answer(repo, "rev-parse", "--abbrev-ref", "@{-1}")


def is_shallow(repo: Path) -> bool:
    return answer(repo, "rev-parse", "--is-shallow-repository") == "true"


def merge_base(repo: Path, *commits: str) -> str:
    """Return the common ancestor of the first commit and the others, or "" if there is none."""
    return answer(repo, "merge-base", *commits)


def commits_since(repo: Path, commit: str) -> list[str]:
    return answer(repo, "rev-list", "HEAD", f"^{commit}", "--").split()


def refs(repo: Path, *patterns: str) -> dict[str, str]:
    """Return a map from ref name to object id, for the refs that match a glob or a prefix."""
    rows = answer(repo, "for-each-ref", "--format=%(refname) %(objectname)", *patterns)
    return dict(row.split(" ") for row in rows.split("\n") if row)


def unreachable(repo: Path, commits: Collection[str]) -> set[str]:
    """Return those of `commits` that exist in this clone but are not reachable from any ref."""
    asked = ("rev-list", "--ignore-missing", "--stdin", "--not", "--all")
    return set(answer(repo, *asked, stdin=as_lines(commits)).split()).intersection(commits)


# Settings and remotes


def setting(repo: Path, name: str) -> str:
    """Return a value of git's config, from whichever file sets it."""
    return answer(repo, "config", "--get", name)


def settings(repo: Path, pattern: str) -> list[tuple[str, str]]:
    """Return the name and value of each setting whose name matches a regular expression."""
    rows = answer(repo, "config", "--null", "--get-regexp", pattern).split("\0")[:-1]
    return [row.partition("\n")[::2] for row in rows]


def remotes(repo: Path) -> list[str]:
    return answer(repo, "remote").splitlines()


def remote_url(repo: Path, remote: str) -> str:
    """Return a remote's URL, after any `insteadOf` has been applied."""
    return answer(repo, "remote", "get-url", "--", remote)


def worktrees(repo: Path) -> list[Path]:
    rows = answer(repo, "worktree", "list", "--porcelain").split("\n")
    return [Path(row.removeprefix("worktree ")) for row in rows if row.startswith("worktree ")]


# Files


class TrackedFile(NamedTuple):
    """A file as it is recorded in a commit or in git's index."""

    path: str
    mode: str
    blob: str
    stage: int = 0  # 1 to 3 for the versions of an unmerged file


def files(folder: Path, *globs: str, untracked: bool = False) -> list[str]:
    """Return the tracked files that match the git pathspecs `globs`.

    With `untracked`, also return the matching untracked files that git does not ignore.
    """
    others = ("--others", "--exclude-standard") if untracked else ()
    found = fields(folder, AS_PATTERNS, "ls-files", "-z", "--cached", *others, "--", *globs)
    return list(dict.fromkeys(found))


def untracked(folder: Path, *paths: str, timeout: float | None = None) -> list[str]:
    """Return the files at or below some paths that git neither tracks nor ignores."""
    others = ("--others", "--exclude-standard")
    return fields(folder, "ls-files", "-z", *others, "--", *paths, timeout=timeout)


def skipped(folder: Path, *paths: str) -> list[str]:
    """Return the tracked files under `paths` that are skip-worktree, as in a sparse checkout."""
    return [
        row[2:] for row in fields(folder, "ls-files", "-t", "-z", "--", *paths) if row[0] == "S"
    ]


def in_index(folder: Path, *paths: str) -> list[TrackedFile]:
    rows = (row.split("\t", 1) for row in fields(folder, "ls-files", "-s", "-z", "--", *paths))
    return [TrackedFile(path, about[:6], about[7:-2], int(about[-1])) for about, path in rows]


def in_commit(folder: Path, commit: str, *paths: str) -> list[TrackedFile]:
    rows = (row.split("\t", 1) for row in fields(folder, "ls-tree", "-rz", commit, "--", *paths))
    return [TrackedFile(path, about[:6], about.split()[2]) for about, path in rows]


def as_checked_out(folder: Path, path: str, blob: str = "") -> bytes:
    """Return a file's content with the line ends that a checkout of `path` would give it.

    The content is that of `blob`, or of the staged version of `path` if no blob is given.
    """
    name = (f"--path={path}", blob) if blob else (f":./{path}",)
    return output(folder, "cat-file", "--filters", *name)


def stage(folder: Path, *paths: str) -> None:
    """Stage files as they are on disk, which also marks their merge conflicts as resolved."""
    output(folder, "update-index", "--add", "--remove", "--", *paths)


def ignored(repo: Path, paths: Collection[str], *, even_if_tracked: bool = False) -> set[str]:
    """Return the given paths that git ignores. They need not exist."""
    if not paths:
        return set()
    # "./" keeps git from reading a leading colon as pathspec magic.
    stdin = b"".join(os.fsencode(f"./{path}\0") for path in paths)
    index = "--no-index" if even_if_tracked else "--index"
    done = run(repo, AS_PATTERNS, "check-ignore", "--stdin", "-z", index, stdin=stdin)
    if done.returncode not in (0, 1):  # 1 means that none is ignored
        reason = error_of(done)
        raise GitError(f"Git cannot say which files it ignores, and those are private: {reason}")
    return {path.removeprefix("./") for path in os.fsdecode(done.stdout).split("\0")[:-1]}


def find_words(
    repo: Path, words: Iterable[str], paths: Sequence[str], timeout: float
) -> list[tuple[str, str]]:
    """Search the tracked files in `paths` for whole words. Return (file, word) for each match."""
    options = ("-F", "-w", "-o", "-z", "-I", "--no-color", "--no-line-number", "--no-column")
    wanted = (f"-e{word}" for word in words)
    found = answer(repo, "grep", *options, *wanted, "--", *paths, timeout=timeout)
    return [line.partition("\0")[::2] for line in found.splitlines()]


# Blobs


def frugal(limit: int) -> tuple[str, ...]:
    """Return `-c` options that limit git's memory use, which otherwise grows large in a long run.

    Git treats a file of more than `limit` bytes as binary, and does not diff it.
    """
    return "-c", "core.packedGitLimit=64m", "-c", f"core.bigFileThreshold={limit}"


class Blobs:
    """Reads blobs through one `git cat-file` process, which runs until `close` is called.

    Blobs larger than `limit` bytes are not read.
    """

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self._limit = folder, limit
        self.missing: set[str] = set()  # the blobs that were asked for, and that the clone lacks

    @cached_property
    def _process(self) -> "subprocess.Popen[bytes]":
        return start(self.folder, *frugal(self._limit), "cat-file", "--batch")

    def close(self) -> None:
        if process := vars(self).pop("_process", None):
            with suppress(OSError):
                process.communicate()

    def read(self, blob: str) -> bytes | None:
        """Return a blob's content, or None if it is missing or larger than the size limit."""
        asking, answers = self._process.stdin, self._process.stdout
        assert asking and answers
        with suppress(OSError):
            asking.write(as_lines([blob]))
            asking.flush()
        header = answers.readline().split()
        # No reply means that git has exited. Older versions do so when a partial clone lacks the
        # blob.
        if not header:
            raise GitError(refusal(self.folder) or PARTIAL)
        if not header[-1].isdigit():
            self.missing.add(blob)
            return None
        size = int(header[-1])
        if size <= self._limit:
            return answers.read(size + 1)[:-1]
        self._process.kill()  # a new process costs less than reading a huge blob to its end
        self.close()
        return None


def read_blobs(folder: Path, blobs: Iterable[str], limit: int) -> dict[str, bytes | None]:
    """Return each blob's content by id, or None if it is missing or larger than `limit` bytes."""
    with closing(Blobs(folder, limit)) as reader:
        return {blob: reader.read(blob) for blob in dict.fromkeys(blobs)}


def missing_blobs(repo: Path, blobs: Collection[str]) -> set[str]:
    """Return the given blobs that this clone lacks."""
    asked = ("rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin")
    return set(blobs).difference(answer(repo, *asked, stdin=as_lines(blobs)).split())


def fetch_blobs(repo: Path, blobs: Collection[str]) -> set[str]:
    """Download any of `blobs` that this clone lacks, and return the ids that cannot be requested.

    Only a partial clone can request single blobs from its remote. So a partial clone requests all
    the missing blobs, and returns an empty set. Any other clone requests nothing, and returns all
    the missing ids.

    The blobs are fetched in one request. Left to itself, git would make a request for each blob,
    with no timeout.
    """
    missing = missing_blobs(repo, blobs) if blobs else set()
    promised = settings(repo, r"^remote\..*\.promisor$") if missing else []
    if not promised:
        return missing
    remote = promised[0][0].removeprefix("remote.").removesuffix(".promisor")
    asked = ("-c", "fetch.negotiationAlgorithm=noop", *_FETCH, "--stdin", "--", remote)
    output(repo, *asked, stdin=as_lines(missing), timeout=NETWORK_SECONDS)
    return set()


# Writing commits and refs, and sharing them, for git notes


def write_blob(repo: Path, data: bytes) -> str:
    return output(repo, "hash-object", "-w", "--stdin", stdin=data).decode().strip()


def top_level(repo: Path, commit: str) -> dict[str, str]:
    """Return the mode, type and id of each file and folder at the top of a commit, by its name."""
    rows = (row.split("\t", 1) for row in fields(repo, "ls-tree", "-z", commit))
    return {name: about for about, name in rows}


def write_commit(repo: Path, top: Mapping[str, str], parents: Iterable[str], message: str) -> str:
    """Create a commit and return its id, without moving any ref.

    `top` maps each name in the commit's root tree to its "mode type id", as `top_level` returns.
    """
    listing = os.fsencode("".join(f"{about}\t{name}\0" for name, about in top.items()))
    tree = output(repo, "mktree", "-z", stdin=listing).decode().strip()
    identity = {} if answer(repo, "var", "GIT_COMMITTER_IDENT") else _NOBODY
    options = [word for parent in parents for word in ("-p", parent)]
    return output(repo, "commit-tree", tree, "-m", message, *options, env=identity).decode().strip()


def move_ref(repo: Path, ref: str, commit: str, *expected: str) -> None:
    """Point a ref at `commit`.

    If `expected` is given, this fails unless the ref is now at that commit. An `expected` of ""
    requires that the ref does not exist yet.
    """
    output(repo, "update-ref", "-m", "budmem sync", ref, commit, *expected)


def new_objects(repo: Path, heads: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Return a map from object id to path, for objects reachable from `heads` but not `known`."""
    rows = output(repo, "rev-list", "--objects", *heads, "--not", *known, "--")
    return dict(row.partition(" ")[::2] for row in rows.decode(errors="replace").splitlines())


def fetch(repo: Path, remote: str, refspec: str) -> None:
    # Update only the refs that `refspec` names. Without the empty `--refmap=`, git would also apply
    # the refspecs in the user's config, which could move other refs.
    asked = (*_FETCH, "--prune", "--refmap=", "--", remote, refspec)
    output(repo, *asked, timeout=NETWORK_SECONDS)


def push(repo: Path, remote: str, refspecs: Iterable[str]) -> None:
    """Push without force, and skip the project's pre-push hook, which is meant for code."""
    options = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
    output(repo, "push", *options, "--", remote, *refspecs, timeout=NETWORK_SECONDS)


def as_lines(items: Iterable[str]) -> bytes:
    """Encode items one per line, as the standard input for a git command."""
    return os.fsencode("".join(f"{item}\n" for item in items))
