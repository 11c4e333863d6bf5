"""Find and run programs, but never from the working folder, which may be an untrusted clone."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from budmem.errors import GitError
from budmem.store import disk


def find(name: str) -> str | None:
    """Find a program on PATH.

    On Windows, `shutil.which` looks in the working folder first, and Python 3.11 cannot be told not
    to.
    """
    if not disk.WINDOWS or os.path.dirname(name):
        return shutil.which(name)
    endings = [""] if os.path.splitext(name)[1] else os.environ.get("PATHEXT", ".EXE").split(";")
    folders = filter(os.path.isabs, os.get_exec_path())
    candidates = (os.path.join(folder, name + end) for folder in folders for end in endings)
    return next(filter(os.path.isfile, candidates), None)


def run_git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git whatever its exit status. A path among the arguments is never a pattern."""
    with _git(arguments) as command:
        environment = {**os.environ, **(env or {})}
        return subprocess.run(
            command, cwd=folder, input=stdin, capture_output=True, env=environment, timeout=timeout
        )


def start_git(
    folder: Path, *arguments: str, stdin: "IO[bytes] | int", env: Mapping[str, str]
) -> "subprocess.Popen[bytes]":
    """Start git with a pipe from its output. The process ends when its input does."""
    with _git(arguments) as command:
        pipe, environment = subprocess.PIPE, {**os.environ, **env}
        return subprocess.Popen(
            command,
            cwd=folder,
            stdin=stdin,
            stdout=pipe,
            stderr=subprocess.DEVNULL,
            env=environment,
        )


def error_of(done: subprocess.CompletedProcess[bytes]) -> str:
    """Return what a program wrote to stderr, on one line."""
    return " ".join(done.stderr.decode(errors="replace").split())


def verb_of(arguments: Sequence[str]) -> str:
    """Return git's subcommand, which may follow settings given with `-c`."""
    return verb_of(arguments[2:]) if arguments[0] == "-c" else arguments[0]


@contextmanager
def _git(arguments: Sequence[str]) -> Iterator[list[str]]:
    try:
        if not (program := find("git.exe") if disk.WINDOWS else "git"):
            raise FileNotFoundError
        yield [program, "--literal-pathspecs", "--no-optional-locks", *arguments]
    except FileNotFoundError:
        raise GitError("This needs git, which is not on PATH.") from None
    except subprocess.TimeoutExpired as late:
        raise GitError(
            f"`git {verb_of(arguments)}` did not finish in {late.timeout:g} seconds."
        ) from None
