"""Read changes from git: the files of a change or a commit, and the lines that came and went.

Patches come only from plumbing commands, which ignore the user's diff settings and never write
git's index.
"""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from budmem.errors import GitError
from budmem.store import disk
from budmem.store.git import git, runner
from budmem.text.lines import without_bom

MAX_CHANGE_BYTES = 20 * 1024 * 1024  # the files after this much text are known by their paths alone
CONTEXT_LINES = 3
ON_DISK = "/"  # with a path, this stands for the blob of a file that git has not stored yet
_PATHS_AT_ONCE = 200  # a command line has a limit
_COMMITS_AT_ONCE = 50
_SECONDS = 20  # to read the patches of that many commits
_RAW = ("--raw", "-r", "-z", "--no-abbrev")
_COMMIT_MARK = "\x01"
_FORMAT = "--format=%x01%H%n%ct%n%P%n%aN%n%as%n%s"
_PATCH = ("-p", f"-U{CONTEXT_LINES}", "--find-renames", "--ignore-submodules=dirty")
# Git calls a file binary if it is past the threshold, and then does not compare its lines.
_SETTINGS = (
    "-c",
    f"core.bigFileThreshold={disk.MAX_CODE_BYTES}",
    "-c",
    "diff.suppressBlankEmpty=false",
)
_LINK_OR_SUBMODULE = re.compile(
    rb"^(?:index|new file mode|deleted file mode) .*\b1[26]0000$", re.MULTILINE
)

Lines = Mapping[int, str]  # by their numbers, from 1
_NO_LINES: Lines = {}


class FileChange(NamedTuple):
    """The change to one file, with paths from the git root. A deletion has only removed lines.

    `log` and `changed_files` give a file's blobs, and the other readers give its lines.
    """

    path: str
    old_path: str  # differs from `path` after a rename
    added: Lines = _NO_LINES
    removed: Lines = _NO_LINES
    # The changed lines and a few around them, for patterns that span lines.
    before: Lines = _NO_LINES
    after: Lines = _NO_LINES
    is_read: bool = True  # false if the file is binary, too large or missing
    old_blob: str | None = None  # None where there is no file, or a submodule
    new_blob: str | None = None


class Commit(NamedTuple):
    """A commit and what it changed. With no `id`, it stands for the work that is not committed."""

    id: str
    change: list[FileChange]
    time: float = float("inf")
    parents: Sequence[str] = ()
    author: str = ""
    day: str = ""
    subject: str = ""


def log(folder: Path, *arguments: str) -> list[Commit]:
    """Run `git log`, and return its commits with their blobs. Without history there are none.

    A merge changes nothing, unless `-c` is given. It then has each file once for each parent.
    """
    options = ("--no-notes", "--root", "--no-renames", "--no-relative", *_RAW, _FORMAT)
    printed = runner.run(folder, "log", *options, *arguments)
    if printed.returncode:
        runner.require_working(folder)
    return _commits_in(printed.stdout)[1:]


def changed_files(repo: Path, command: str, *arguments: str, **options: Any) -> list[FileChange]:
    """Run `diff-index` or `diff-tree`, and return the files with their blobs."""
    printed = runner.output(repo, command, *_RAW, *arguments, "--", **options)
    return [file for commit in _commits_in(printed) for file in commit.change]


def between_pairs(repo: Path, pairs: bytes) -> list[Commit]:
    """Return the files that differ for each line of `pairs`: a commit, and one to compare with."""
    asked = ("diff-tree", "--stdin", "--root", "--always", *_RAW, _FORMAT)
    return _commits_in(runner.output(repo, *asked, stdin=pairs))[1:]


def _commits_in(printed: bytes) -> list[Commit]:
    """Read git's raw format. The first commit returned has the files that belong to no commit."""
    commits = [Commit("", [])]
    fields = iter(os.fsdecode(printed).split("\0"))
    for field in fields:
        header = field.lstrip("\n")
        if header.startswith(_COMMIT_MARK):
            # A subject or a name need not be UTF-8, and is shown to people.
            about = header[1:].encode(errors="replace").decode()
            commit, time, parents, *signature = about.split("\n", 5)
            commits.append(Commit(commit, [], int(time or 0), parents.split(), *signature))
        elif header.startswith(":"):
            # A colon for each parent, then the modes, then the blobs, and a status such as R100.
            *words, status = header.lstrip(":").split()
            old_path = next(fields)
            path = next(fields) if status[0] in "RC" and status[1:].isdigit() else old_path
            sides = zip(words, words[len(words) // 2 :], strict=False)
            *olds, new = (_blob(mode, blob, path) for mode, blob in sides)
            commits[-1].change.extend(
                FileChange(path, old_path, old_blob=old, new_blob=new) for old in olds
            )
    return commits


def _blob(mode: str, blob: str, path: str) -> str | None:
    if mode in ("000000", git.SUBMODULE):
        return None
    return blob if blob.strip("0") else ON_DISK + path


def blobs_of(change: Iterable[FileChange]) -> set[str]:
    """Return the old and new blobs of some files, as far as git has stored them."""
    blobs = (blob for file in change for blob in (file.old_blob, file.new_blob))
    return {blob for blob in blobs if blob and not blob.startswith(ON_DISK)}


def staged(repo: Path) -> list[FileChange]:
    """Return what the next commit would change."""
    return _read(repo, "diff-index", "--cached", "--ita-invisible-in-index", _head(repo))


def between(repo: Path, old: str, new: str) -> list[FileChange]:
    """Return the change from one commit or tree to another."""
    return _read(repo, "diff-tree", "-r", old, new)


def since(
    repo: Path, commit: str | None = None, *, timeout: float | None = None, may_fetch: bool = False
) -> list[FileChange]:
    """Return the change from a commit, by default HEAD, to the disk, untracked files included.

    With `may_fetch`, a partial clone fetches the old versions that it lacks.
    """
    change = _read(repo, "diff-index", commit or _head(repo), timeout=timeout, may_fetch=may_fetch)
    room = MAX_CHANGE_BYTES
    for path in git.untracked(repo, timeout=timeout):
        if (repo / path).is_symlink():  # it may lead out of the repository
            change.append(FileChange(path, path))
            continue
        text = disk.read_code(repo / path) if room > 0 else None
        room -= len(text or "")
        change.append(of_new_file(path.rstrip("/"), text))
    return change


def latest(repo: Path, count: int) -> Iterator[Commit]:
    """Yield the latest commits with their lines. Merges only repeat others, and are left out."""
    # The oldest commit of a shallow clone has no parent there, and would seem to add every file.
    parents = ("--no-merges", f"--min-parents={int(git.is_shallow(repo))}")
    commits = runner.answer(repo, "rev-list", f"-{count}", *parents, "HEAD", "--").split()
    command = ("diff-tree", "-r", "--root")
    for start in range(0, len(commits), _COMMITS_AT_ONCE):
        some = commits[start : start + _COMMITS_AT_ONCE]
        try:
            asked = (*command, "--stdin", "--always", "--format=%x00")
            printed = _patch(repo, *asked, stdin=git.as_lines(some), timeout=_SECONDS)
        except GitError:  # the clone lacks a file of theirs
            for commit in some:
                with suppress(GitError):  # it lacks even this commit's list of files
                    yield Commit(commit, _read(repo, *command, commit, timeout=_SECONDS))
        else:
            # A line of a file has a prefix in a patch, so none starts with the format's NUL.
            patches = (b"\n" + printed).split(b"\n\0")[1:]
            yield from map(Commit, some, map(parse, patches))


def _patch(repo: Path, command: str, *arguments: str, **options: Any) -> bytes:
    """Run `diff-index` or `diff-tree` with the options that `parse` expects."""
    return runner.output(repo, *_SETTINGS, command, *_PATCH, *arguments, **options)


def _read(
    repo: Path, *command: str, timeout: float | None = None, may_fetch: bool = False
) -> list[FileChange]:
    """Run a command that compares revisions. A file that the clone lacks has unknown lines."""
    try:
        return parse(_patch(repo, *command, "--", timeout=timeout))
    except runner.GitTimeoutError:
        raise
    except GitError:
        files = changed_files(repo, *command, timeout=timeout)
    if may_fetch:
        git.fetch_blobs(repo, blobs_of(files))
        return _read(repo, *command, timeout=timeout)
    # Git gives up at the first missing file, so the others have to be named to it.
    missing = git.missing_blobs(repo, blobs_of(files))
    change = [file._replace(is_read=False) for file in files if missing & blobs_of([file])]
    readable = [file.path for file in files if not missing & blobs_of([file])]
    for start in range(0, len(readable), _PATHS_AT_ONCE):
        paths = readable[start : start + _PATHS_AT_ONCE]
        change += parse(_patch(repo, *command, "--", *paths, timeout=timeout))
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
    return git.commit_of(repo) or runner.answer(repo, "hash-object", "-t", "tree", "--stdin")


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
            sign, text = line[:1], without_bom(line[1:].removesuffix("\r"))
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
