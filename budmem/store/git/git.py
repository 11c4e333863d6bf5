"""Run git."""

import io
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from budmem.errors import BudmemError
from budmem.store import disk


class GitError(BudmemError):
    """Git is missing, or a git command failed."""


def run(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git whatever its exit status. A path among the arguments is never a pattern."""
    try:
        return subprocess.run(
            [_program(), "--literal-pathspecs", "--no-optional-locks", *arguments],
            cwd=folder,
            input=stdin,
            capture_output=True,
            env={**os.environ, **(env or {})},
            timeout=timeout,
        )
    except FileNotFoundError:
        raise GitError("This needs git, which is not on PATH.") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"`git {arguments[0]}` did not finish in {timeout:g} seconds.") from None


def _program() -> str:
    """Windows would look for a bare name in the working folder first."""
    if not disk.WINDOWS:
        return "git"
    from budmem.store import programs

    if program := programs.find("git.exe"):
        return program
    raise FileNotFoundError


def output(folder: Path, *arguments: str, stdin: bytes = b"", timeout: float | None = None) -> bytes:
    done = run(folder, *arguments, stdin=stdin, timeout=timeout)
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise GitError(f"`git {arguments[0]}` failed: {reason}")
    return done.stdout


def answer(folder: Path, *arguments: str) -> str:
    """What git prints, or nothing if it has no answer."""
    try:
        return output(folder, *arguments).decode(errors="replace").strip()
    except GitError:
        return ""


def paths(folder: Path, *arguments: str) -> list[str]:
    """The paths that a command given `-z` prints."""
    return [os.fsdecode(path) for path in output(folder, *arguments).split(b"\0") if path]


def listed(folder: Path, *arguments: str) -> list[tuple[str, list[str]]]:
    """Each path that `ls-tree -z` or `ls-files --stage -z` prints, with the fields that stand before it."""
    rows = (row.partition("\t") for row in paths(folder, *arguments))
    return [(path, fields.split()) for fields, _, path in rows]


def blobs(folder: Path, ids: Sequence[str]) -> list[bytes | None]:
    """The content of each blob, from one run of git; None for one that is missing."""
    stream = io.BytesIO(output(folder, "cat-file", "--batch", stdin="\n".join(ids).encode()) if ids else b"")
    sizes = (stream.readline().split()[-1] for _ in ids)
    return [stream.read(int(size) + 1)[:-1] if size.isdigit() else None for size in sizes]
