"""Read changes from git: the files of a change or a commit, and the lines added and removed.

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

# Once this much text of a change has been read, the remaining files are listed by path only,
# without their lines.
MAX_CHANGE_BYTES = 20 * 1024 * 1024
CONTEXT_LINES = 3
# A working-tree file that git has not stored yet has no blob id. It gets this prefix and its path
# instead, such as "/src/new.py".
ON_DISK = "/"
_PATHS_AT_ONCE = 200  # paths per git command, since the length of a command line is limited
_COMMITS_AT_ONCE = 50
_SECONDS = 20  # the timeout for reading the patches of one batch of commits
_RAW = ("--raw", "-r", "-z", "--no-abbrev")
_COMMIT_MARK = "\x01"
_FORMAT = "--format=%x01%H%n%ct%n%P%n%aN%n%as%n%s"
_PATCH = ("-p", f"-U{CONTEXT_LINES}", "--find-renames", "--ignore-submodules=dirty")
# Git treats a file larger than `core.bigFileThreshold` as binary, so this setting keeps it from
# diffing the lines of huge files.
_SETTINGS = (
    "-c",
    f"core.bigFileThreshold={disk.MAX_CODE_BYTES}",
    "-c",
    "diff.suppressBlankEmpty=false",
)
_LINK_OR_SUBMODULE = re.compile(
    rb"^(?:index|new file mode|deleted file mode) .*\b1[26]0000$", re.MULTILINE
)

Lines = Mapping[int, str]  # the text of each line, keyed by its line number, starting at 1
_NO_LINES: Lines = {}


class FileChange(NamedTuple):
    """The change to one file, with paths from the git root. A deletion has only removed lines.

    `log` and `changed_files` fill in the blob ids but not the lines. The functions that read
    patches, such as `staged` and `since`, fill in the lines but not the blob ids.
    """

    path: str
    old_path: str  # differs from `path` after a rename
    added: Lines = _NO_LINES
    removed: Lines = _NO_LINES
    # The changed lines with a few lines of context, in the old and the new file. They are needed to
    # match multi-line patterns.
    before: Lines = _NO_LINES
    after: Lines = _NO_LINES
    is_read: bool = True  # false if the lines are unknown: binary, too large or a missing blob
    old_blob: str | None = None  # None if the file is absent on that side, or is a submodule
    new_blob: str | None = None


class Commit(NamedTuple):
    """A commit and the files that it changed. An empty `id` means the uncommitted changes."""

    id: str
    change: list[FileChange]
    time: float = float("inf")
    parents: Sequence[str] = ()
    author: str = ""
    day: str = ""
    subject: str = ""


def log(folder: Path, *arguments: str) -> list[Commit]:
    """Run `git log`, and return its commits with the blob ids of their changed files.

    Return [] if the repository has no commits. A merge commit lists no files, unless `-c` is among
    the arguments. Then it lists each file once for each parent.
    """
    options = ("--no-notes", "--root", "--no-renames", "--no-relative", *_RAW, _FORMAT)
    printed = runner.run(folder, "log", *options, *arguments)
    if printed.returncode:
        runner.require_working(folder)
    return _commits_in(printed.stdout)[1:]


def changed_files(repo: Path, command: str, *arguments: str, **options: Any) -> list[FileChange]:
    """Run `diff-index` or `diff-tree`, and return the changed files with blob ids, but no lines."""
    printed = runner.output(repo, command, *_RAW, *arguments, "--", **options)
    return [file for commit in _commits_in(printed) for file in commit.change]


def between_pairs(repo: Path, pairs: bytes) -> list[Commit]:
    """Diff many pairs of commits in one git run, and return a `Commit` with each pair's files.

    Each line of `pairs` has a commit id, and then the id of the commit to compare it with.
    """
    asked = ("diff-tree", "--stdin", "--root", "--always", *_RAW, _FORMAT)
    return _commits_in(runner.output(repo, *asked, stdin=pairs))[1:]


def _commits_in(printed: bytes) -> list[Commit]:
    """Parse the `--raw -z` output of git into commits.

    The first item is always a dummy commit. It holds any files listed before the first commit
    header, which for `diff-index` is all of them.
    """
    commits = [Commit("", [])]
    fields = iter(os.fsdecode(printed).split("\0"))
    for field in fields:
        header = field.lstrip("\n")
        if header.startswith(_COMMIT_MARK):
            # The subject and author may not be valid UTF-8. They are displayed, so replace invalid
            # bytes.
            about = header[1:].encode(errors="replace").decode()
            commit, time, parents, *signature = about.split("\n", 5)
            commits.append(Commit(commit, [], int(time or 0), parents.split(), *signature))
        elif header.startswith(":"):
            # A raw diff line has a colon for each parent, then the file modes, then the blob ids,
            # and then a status such as R100.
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
    """Return the old and new blob ids of changed files, skipping versions that are only on disk."""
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
    """Return the changes from a commit (default HEAD) to the working tree, with untracked files.

    With `may_fetch`, a partial clone fetches the old versions that it lacks.
    """
    change = _read(repo, "diff-index", commit or _head(repo), timeout=timeout, may_fetch=may_fetch)
    room = MAX_CHANGE_BYTES
    for path in git.untracked(repo, timeout=timeout):
        if (repo / path).is_symlink():  # do not read it: it may point outside the repository
            change.append(FileChange(path, path))
            continue
        text = disk.read_code(repo / path) if room > 0 else None
        room -= len(text or "")
        change.append(of_new_file(path.rstrip("/"), text))
    return change


def latest(repo: Path, count: int) -> Iterator[Commit]:
    """Yield the latest `count` commits with their changed lines.

    Merge commits are skipped, since they only repeat the changes of other commits.
    """
    # In a shallow clone, skip the oldest commit: its parent is missing, so it would seem to add
    # every file.
    parents = ("--no-merges", f"--min-parents={int(git.is_shallow(repo))}")
    commits = runner.answer(repo, "rev-list", f"-{count}", *parents, "HEAD", "--").split()
    command = ("diff-tree", "-r", "--root")
    for start in range(0, len(commits), _COMMITS_AT_ONCE):
        some = commits[start : start + _COMMITS_AT_ONCE]
        try:
            asked = (*command, "--stdin", "--always", "--format=%x00")
            printed = _patch(repo, *asked, stdin=git.as_lines(some), timeout=_SECONDS)
        except GitError:  # a partial clone lacks a blob, so retry one commit at a time
            for commit in some:
                # `_read` can list a commit's files without their blobs. If even that fails, skip
                # the commit.
                with suppress(GitError):
                    yield Commit(commit, _read(repo, *command, commit, timeout=_SECONDS))
        else:
            # Split at the NUL that the format prints for each commit. File content cannot be
            # mistaken for it, since every content line of a patch starts with "+", "-" or a space.
            patches = (b"\n" + printed).split(b"\n\0")[1:]
            yield from map(Commit, some, map(parse, patches))


def _patch(repo: Path, command: str, *arguments: str, **options: Any) -> bytes:
    """Run `diff-index` or `diff-tree` with the options that `parse` expects."""
    return runner.output(repo, *_SETTINGS, command, *_PATCH, *arguments, **options)


def _read(
    repo: Path, *command: str, timeout: float | None = None, may_fetch: bool = False
) -> list[FileChange]:
    """Run a git diff command, and return the changed files with their lines.

    If a partial clone lacks a file's blob, it is fetched when `may_fetch` is set. Otherwise the
    file is returned with no lines and `is_read` false.
    """
    try:
        return parse(_patch(repo, *command, "--", timeout=timeout))
    except runner.GitTimeoutError:
        raise
    except GitError:
        files = changed_files(repo, *command, timeout=timeout)
    if may_fetch:
        git.fetch_blobs(repo, blobs_of(files))
        return _read(repo, *command, timeout=timeout)
    # Git aborts a diff at the first missing blob, so ask again for only the files that it can read.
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
    """Parse the patch that `git diff` prints into a `FileChange` for each file."""
    change = []
    room = MAX_CHANGE_BYTES
    # Splitting at the header is safe: content lines start with "+", "-" or a space, so none can
    # look like a header.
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
    """Return the id of HEAD, or of the empty tree if there is no commit yet."""
    return git.commit_of(repo) or runner.answer(repo, "hash-object", "-t", "tree", "--stdin")


def _paths(header: bytes) -> tuple[str, str]:
    """Return a file's old and new path."""
    if renamed := re.search(rb"\nrename from (.*)\nrename to (.*)", header):
        return _unquoted(renamed[1]), _unquoted(renamed[2])
    # The first line is "a/PATH b/PATH". The path may contain spaces, so split the line in the
    # middle, which works because both halves are equally long.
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
