"""Read a change from git: the files that it touches, and the lines that it adds and removes.

Only plumbing commands are used. They ignore the user's diff settings, and never write git's index.
"""

import codecs
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from budmem.errors import GitError
from budmem.store import code_files
from budmem.store.git import git

MAX_CHANGE_BYTES = 20 * 1024 * 1024  # the files after this much text are known by their paths alone
CONTEXT_LINES = 3
_PATHS_AT_ONCE = 200  # a command line has a limit
_PATCH = ("-p", f"-U{CONTEXT_LINES}", "--find-renames", "--ignore-submodules=dirty")
# Git calls a file binary if it is past the threshold, and then does not compare its lines.
_SETTINGS = (
    "-c",
    f"core.bigFileThreshold={code_files.MAX_BYTES}",
    "-c",
    "diff.suppressBlankEmpty=false",
)
_LINK_OR_SUBMODULE = re.compile(
    rb"^(?:index|new file mode|deleted file mode) .*\b1[26]0000$", re.MULTILINE
)

Lines = Mapping[int, str]  # by their numbers, from 1
_NO_LINES: Lines = {}


class FileChange(NamedTuple):
    """The change to one file, with paths from the git root. A deletion has only removed lines."""

    path: str
    old_path: str  # differs from `path` after a rename
    added: Lines = _NO_LINES
    removed: Lines = _NO_LINES
    # The changed lines and a few around them, for patterns that span lines.
    before: Lines = _NO_LINES
    after: Lines = _NO_LINES
    is_read: bool = True  # false if the file is binary, too large or missing


class Git(NamedTuple):
    """How git is run for one change."""

    repo: Path
    timeout: float | None = None  # for each run

    def output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git.output(self.repo, *arguments, stdin=stdin, timeout=self.timeout)

    def patch(self, command: str, *arguments: str, stdin: bytes = b"") -> bytes:
        """Run `diff-index` or `diff-tree` with the options that `parse` expects."""
        return self.output(*_SETTINGS, command, *_PATCH, *arguments, stdin=stdin)


def staged(repo: Path) -> list[FileChange]:
    """Return what the next commit would change."""
    head = _head(repo)
    return read(Git(repo), ["diff-index", "--cached", "--ita-invisible-in-index", head], [head])


def between(repo: Path, old: str, new: str) -> list[FileChange]:
    """Return the change from one commit or tree to another."""
    return read(Git(repo), ["diff-tree", "-r", old, new], [old, new])


def since(
    repo: Path, commit: str | None = None, *, timeout: float | None = None, may_fetch: bool = False
) -> list[FileChange]:
    """Return the change from a commit, by default HEAD, to the disk, untracked files included."""
    runner, commit = Git(repo, timeout), commit or _head(repo)
    if may_fetch:
        rows = os.fsdecode(runner.output("diff-index", "-z", commit, "--")).split("\0")[:-1:2]
        git.fetch_blobs(repo, {row.split()[2] for row in rows if row.startswith(":100")})
    change = read(runner, ["diff-index", commit], [commit])
    untracked = runner.output("ls-files", "--others", "--exclude-standard", "-z")
    room = MAX_CHANGE_BYTES
    for path in map(os.fsdecode, untracked.split(b"\0")[:-1]):
        if (repo / path).is_symlink():  # it may lead out of the repository
            change.append(FileChange(path, path))
            continue
        text = code_files.read(repo / path) if room > 0 else None
        room -= len(text or "")
        change.append(of_new_file(path.rstrip("/"), text))
    return change


def read(runner: Git, command: Sequence[str], revisions: Sequence[str]) -> list[FileChange]:
    """Run a command that compares revisions. A file that the clone lacks has unknown lines."""
    try:
        return parse(runner.patch(*command, "--"))
    except GitError as error:
        if isinstance(error.__context__, subprocess.TimeoutExpired):
            raise
    # Git gives up at the first missing file, so the others have to be named to it.
    listed = runner.output(
        "rev-list", "--objects", "--quiet", "--missing=print", "--no-walk", *revisions, "--"
    )
    missing = {line.removeprefix("?") for line in listed.decode().split()}
    fields = os.fsdecode(runner.output(*command, "-z", "--")).split("\0")[:-1]
    readable, change = [], []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        if missing.isdisjoint(header.split()):
            readable.append(path)
        else:
            change.append(FileChange(path, path, is_read=False))
    for start in range(0, len(readable), _PATHS_AT_ONCE):
        change += parse(runner.patch(*command, "--", *readable[start : start + _PATHS_AT_ONCE]))
    return change


def of_new_file(path: str, text: str | None) -> FileChange:
    """Return the change that creates a file. `text` is None if it cannot be read."""
    if text is None:
        return FileChange(path, path, is_read=False)
    lines = dict(enumerate(text.removesuffix("\n").split("\n"), 1)) if text else {}
    return FileChange(path, path, added=lines, after=lines)


def paths_of(change: Iterable[FileChange]) -> list[str]:
    """Return the changed paths, with both paths of a renamed file."""
    return list(dict.fromkeys(path for file in change for path in (file.old_path, file.path)))


def parse(output: bytes) -> list[FileChange]:
    """Read the output of `git diff`."""
    change = []
    room = MAX_CHANGE_BYTES
    # Every line of a file's content has a prefix, so none can pass for a header.
    for section in (b"\n" + output).split(b"\ndiff --git ")[1:]:
        header, has_hunks, hunks = section.partition(b"\n@@ ")
        old_path, path = _paths(header)
        room -= len(hunks)
        if b"\nBinary files " in header or room < 0:
            change.append(FileChange(path, old_path, is_read=False))
        elif has_hunks and not _LINK_OR_SUBMODULE.search(header):
            change.append(_with_lines(path, old_path, hunks))
        else:
            change.append(FileChange(path, old_path))
    return change


def _head(repo: Path) -> str:
    """Return the last commit, or the empty tree before the first."""
    commit = git.answer(repo, "rev-parse", "--quiet", "--verify", "HEAD")
    return commit or git.output(repo, "hash-object", "-t", "tree", "--stdin").decode().strip()


def _paths(header: bytes) -> tuple[str, str]:
    """Return a file's old and new path."""
    if renamed := re.search(rb"\nrename from (.*)\nrename to (.*)", header):
        return _unquoted(renamed[1]), _unquoted(renamed[2])
    # The first line is "a/PATH b/PATH". A path may hold spaces, but both halves are equally long.
    both = header.partition(b"\n")[0]
    path = _unquoted(both[: len(both) // 2]).removeprefix("a/")
    return path, path


def _unquoted(path: bytes) -> str:
    """Undo the C-style quoting that git gives an unusual path."""
    if path.startswith(b'"'):
        path = codecs.decode(path[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(path)


def _with_lines(path: str, old_path: str, hunks: bytes) -> FileChange:
    added, removed, before, after = {}, {}, {}, {}
    for hunk in hunks.decode(errors="replace").split("\n@@ "):
        header, *lines = hunk.split("\n")
        old, new = (abs(int(span.partition(",")[0])) for span in header.split()[:2])
        for line in lines:
            sign, text = line[:1], line[1:].removesuffix("\r").removeprefix("\ufeff")
            if sign == "+":
                added[new] = after[new] = text
                new += 1
            elif sign == "-":
                removed[old] = before[old] = text
                old += 1
            elif sign == " ":
                before[old] = after[new] = text
                old, new = old + 1, new + 1
    return FileChange(path, old_path, added, removed, before, after)
