"""Run git."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from budmem.errors import GitError
from budmem.store.programs import error_of, run_git, verb_of

# A partial clone would fetch what it lacks, and reading history must not use the network.
OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


def output(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> bytes:
    done = run_git(folder, *arguments, stdin=stdin, env=env, timeout=timeout)
    if done.returncode:
        raise GitError(f"`git {verb_of(arguments)}` failed: {error_of(done)}")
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
    """Return each path from `ls-tree -z` or `ls-files --stage -z`, with the fields before it."""
    rows = (row.partition("\t") for row in paths(folder, *arguments))
    return [(path, fields.split()) for fields, _, path in rows]


def blobs(folder: Path, ids: Sequence[str]) -> list[bytes | None]:
    """The content of each blob, from one run of git; None for one that is missing."""
    stream = io.BytesIO(
        output(folder, "cat-file", "--batch", stdin="\n".join(ids).encode()) if ids else b""
    )
    sizes = (stream.readline().split()[-1] for _ in ids)
    return [stream.read(int(size) + 1)[:-1] if size.isdigit() else None for size in sizes]
