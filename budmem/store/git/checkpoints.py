"""Record the state of a working tree, so that `own_work` can later find what has changed since.

A git diff cannot do that: the tree may be uncommitted, and storing it in git would copy its files.
A checkpoint holds a checksum of each line of the uncommitted files, and none of their text. Nothing
is written to the repository, and files that git ignores are not opened.
"""

import os
import stat
import time
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from budmem.store import disk, location
from budmem.store.git import runner

MAX_FILE_BYTES = 1024 * 1024  # a larger file is only reported as changed, without its lines
GIT_SECONDS = 10

# Limits on how much is read for a checkpoint (a record of the uncommitted files). They are low
# because the user is waiting while it is taken.
_MOST_FILES = 500
_MOST_BYTES = 2 * 1024 * 1024

_MOST_STASHES = 5
_REFLOG_MARK_ENTRIES = 3
# The number of fields before the path in each kind of row of `git status --porcelain=v2`.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1}


class Version(NamedTuple):
    """A file's content, as one checksum for the whole file and one for each line.

    Line checksums ignore spaces and tabs, so a re-indented line does not count as new.
    """

    checksum: int
    lines: tuple[int, ...] | None  # None if the file is binary or was not read


NO_FILE = Version(-1, ())
NOT_READ = Version(-2, None)


class Status(NamedTuple):
    """What `git status` says. Paths are from the git root."""

    head: str  # empty before the first commit
    paths: list[str]  # every path that differs from HEAD, tracked files first
    staged: dict[str, str]  # the blob of each path that differs between HEAD and the index
    untracked: set[str]
    unmerged: set[str]


class Checkpoint(NamedTuple):
    time: float
    head: str
    files: dict[str, Version]  # the files that differ from HEAD
    stashes: list[str]
    reflog_mark: list[str]  # the newest entries of HEAD's reflog


def take(repo: Path) -> Checkpoint:
    started = time.time()
    now = status(repo)
    contents = read_files(repo, now.paths, _MOST_FILES, _MOST_BYTES)
    files = {path: version_of(content) for path, content in contents.items()}
    for path in now.paths:
        if path not in files:
            files[path] = NOT_READ if os.path.lexists(os.path.join(repo, path)) else NO_FILE
    stashes = runner.answer(
        repo, "rev-list", "--walk-reflogs", f"-{_MOST_STASHES}", "refs/stash", "--"
    )
    return Checkpoint(started, now.head, files, stashes.split(), reflog(repo, _REFLOG_MARK_ENTRIES))


def resumed(repo: Path, start: Checkpoint, paused: float) -> Checkpoint:
    """Return the checkpoint `start`, updated with the file changes made after the time `paused`.

    A checkpoint records the working tree. Whatever later differs from the checkpoint counts as the
    agent's work. But the agent stopped working at `paused`, so the changes after that time are the
    user's. Adding them to the checkpoint keeps them from counting as the agent's. Changes made
    before `paused` still count.

    If HEAD has moved after `paused`, return a fresh checkpoint instead.
    """
    now = take(repo)
    if now.reflog_mark != start.reflog_mark and not is_older(
        location.git_dir(repo) / "logs/HEAD", paused
    ):
        return now
    later = {}
    for path, version in now.files.items():
        # A deleted file has no modification time, so use that of its nearest existing folder, which
        # the deletion updated.
        nearest = next(filter(os.path.lexists, (repo / path, *(repo / path).parents)))
        if not is_older(nearest, paused):
            later[path] = version
    return start._replace(files=start.files | later)


def is_older(file: Path, moment: float) -> bool:
    try:
        found = file.lstat()
    except OSError:
        return False
    return max(found.st_mtime, found.st_ctime) < moment


def without_lines(checkpoint: Checkpoint) -> Checkpoint:
    """Drop the per-line checksums. The smaller checkpoint can still show which files changed."""
    files = {path: version._replace(lines=None) for path, version in checkpoint.files.items()}
    return checkpoint._replace(files=files)


def packed(checkpoint: Checkpoint) -> tuple[Any, ...]:
    """Return a checkpoint in built-in types, which `marshal` can store."""
    files = {path: tuple(version) for path, version in checkpoint.files.items()}
    return checkpoint.time, checkpoint.head, files, checkpoint.stashes, checkpoint.reflog_mark


def unpacked(stored: tuple[Any, ...]) -> Checkpoint:
    checkpoint = Checkpoint(*stored)
    return checkpoint._replace(
        files={path: Version(*version) for path, version in checkpoint.files.items()}
    )


def status(repo: Path, timeout: float | None = GIT_SECONDS) -> Status:
    options = (
        "--branch",
        "--no-ahead-behind",
        "--no-renames",
        "--untracked-files=all",
        "--ignore-submodules=all",
    )
    rows = runner.fields(repo, "status", "--porcelain=v2", "-z", *options, timeout=timeout)
    head, paths, staged, untracked, unmerged = "", [], {}, set(), set()
    for row in rows:
        if row.startswith("# branch.oid ") and not row.endswith("(initial)"):
            head = row.split()[-1]
        kind = row[:1]
        # A row that ends in a slash is another repository within this one.
        if kind not in _FIELDS_BEFORE_PATH or row.endswith("/"):
            continue
        *fields, path = row.split(" ", _FIELDS_BEFORE_PATH[kind])
        paths.append(path)
        if kind == "?":
            untracked.add(path)
        elif kind == "u":
            unmerged.add(path)
        elif not fields[1].startswith("."):
            staged[path] = fields[7]
    return Status(head, paths, staged, untracked, unmerged)


def reflog(repo: Path, count: int) -> list[str]:
    """Return HEAD's latest reflog entries, newest first, each as "HASH HEAD@{TIME} ACTION"."""
    options = ("--walk-reflogs", "--date=unix", "--format=%H %gd %gs", f"-{count}")
    printed = runner.answer(repo, "log", *options, "HEAD", "--")
    return [entry.partition(":")[0] for entry in printed.split("\n") if entry]


def read_files(
    repo: Path, paths: Sequence[str], most_files: int, most_bytes: int
) -> dict[str, bytes | None]:
    """Return the content of as many files as the limits allow, with None for a deleted file.

    Files that are unreadable or over the limits are left out. A symbolic link is never followed: as
    in git, its content is its target path.
    """
    contents: dict[str, bytes | None] = {}
    real_folders: dict[str, bool] = {}
    for path in _bulk_last(paths):
        if len(contents) == most_files:
            break
        file = os.path.join(repo, os.path.normpath(path))
        folder = os.path.dirname(file)
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder) == folder
        try:
            found = os.lstat(file)
            if not real_folders[folder] or stat.S_ISDIR(found.st_mode):
                contents[path] = None
            elif stat.S_ISLNK(found.st_mode):
                contents[path] = os.fsencode(os.readlink(file))
            elif stat.S_ISREG(found.st_mode) and found.st_size <= min(MAX_FILE_BYTES, most_bytes):
                most_bytes -= found.st_size
                with open(file, "rb") as opened:
                    contents[path] = opened.read(MAX_FILE_BYTES)
        except (FileNotFoundError, NotADirectoryError):
            contents[path] = None
        except OSError:
            continue
    return contents


def _bulk_last(paths: Sequence[str]) -> list[str]:
    """Sort paths so that those in folders with many listed files come last.

    This keeps generated files from using up the read limits before the other files are read.
    """
    in_top = Counter(path.partition("/")[0] for path in paths)
    in_folder = Counter(path.rpartition("/")[0] for path in paths)
    return sorted(
        paths, key=lambda path: (in_top[path.partition("/")[0]], in_folder[path.rpartition("/")[0]])
    )


def version_of(content: bytes | None) -> Version:
    if content is None:
        return NO_FILE
    if disk.is_binary(content):
        return Version(zlib.crc32(content), None)
    text = _normalized(content)
    lines = text.translate(None, b" \t").split(b"\n") if text else []
    return Version(zlib.crc32(text), tuple(map(zlib.crc32, lines)))


def lines_of(content: bytes) -> list[bytes]:
    """Split a file into lines as `version_of` does, so that line n matches its line checksum n."""
    return _normalized(content).split(b"\n")


def _normalized(content: bytes) -> bytes:
    """Drop the BOM and normalize line ends, which git may convert as it stores a file."""
    return content.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n").removesuffix(b"\n")
