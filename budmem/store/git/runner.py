"""Run git. Only this package imports this module, so all git commands are built here.

Every run behaves the same whatever the user's settings: a path is never a pattern, the index is not
refreshed, a log is plain UTF-8, and only `fetch` and `push` may use the network.
"""

import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from budmem.errors import GitError
from budmem.store import disk

AS_PATTERNS = "--no-literal-pathspecs"  # pass this to have git treat paths as globs
_OPTIONS = (
    "--literal-pathspecs",
    "--no-optional-locks",
    "-c",
    "i18n.logOutputEncoding=UTF-8",
    "-c",
    "log.showSignature=false",
)
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
# Git exits with this status on a real error. Status 1 usually just means that the answer is "no".
_FATAL = 128


class GitTimeoutError(GitError):
    """Git did not finish in the time that it was given."""


def run(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    timeout: float | None = None,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git and return the finished process. A non-zero exit status does not raise."""
    with _command(folder, arguments, env or {}) as command:
        return subprocess.run(**command, input=stdin, capture_output=True, timeout=timeout)


def start(
    folder: Path, *arguments: str, stdin: "IO[bytes] | int" = subprocess.PIPE
) -> "subprocess.Popen[bytes]":
    """Start git without waiting, with its stdout piped. The process exits when its stdin ends."""
    with _command(folder, arguments, {}) as command:
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        return subprocess.Popen(**command, stdin=stdin, stdout=pipe, stderr=nowhere)


def output(folder: Path, *arguments: str, **options: Any) -> bytes:
    """Return what git prints, or raise if it fails. The options are those of `run`."""
    done = run(folder, *arguments, **options)
    if done.returncode:
        raise GitError(f"`git {_verb_of(arguments)}` failed: {error_of(done)}")
    return done.stdout


def answer(folder: Path, *arguments: str, **options: Any) -> str:
    """Return git's stripped output, or "" if the command fails, as for an unknown commit.

    Git may also fail because it refuses the whole repository, as its `safe.directory` check can.
    The exit status does not tell that case from an ordinary fatal error. So after any fatal error,
    test whether git works here at all, and raise GitError if it does not.
    """
    done = run(folder, *arguments, **options)
    if done.returncode >= _FATAL:
        require_working(folder)
    return "" if done.returncode else done.stdout.decode(errors="replace").strip()


def require_working(folder: Path) -> None:
    """Raise if git is missing, or refuses the repository."""
    done = run(folder, "rev-parse", "--git-dir")
    if done.returncode:
        raise GitError(f"Git does not work in this repository: {error_of(done)}")


def fields(folder: Path, *arguments: str, **options: Any) -> list[str]:
    """Run a git command that has `-z`, and return its NUL-separated output as a list."""
    return os.fsdecode(output(folder, *arguments, **options)).split("\0")[:-1]


def error_of(done: subprocess.CompletedProcess[bytes]) -> str:
    """Return what git wrote to stderr, on one line."""
    return " ".join(done.stderr.decode(errors="replace").split())


def _verb_of(arguments: Sequence[str]) -> str:
    """Return the git subcommand in `arguments`, such as "fetch" for `-c name=value fetch`."""
    return next(word for word in arguments if not word.startswith("-") and "=" not in word)


@contextmanager
def _command(
    folder: Path, arguments: Sequence[str], env: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    """Yield the keyword arguments with which `subprocess` runs git.

    A missing git or a timeout inside the `with` block is raised as GitError.
    """
    # Drop variables such as GIT_ICASE_PATHSPECS, which git rejects with --literal-pathspecs.
    kept = {name: value for name, value in os.environ.items() if not name.endswith("_PATHSPECS")}
    if _verb_of(arguments) not in ("fetch", "push"):
        kept |= _OFFLINE
    try:
        program = disk.find_program("git.exe") if disk.WINDOWS else "git"
        if not program:
            raise FileNotFoundError
        yield {"args": [program, *_OPTIONS, *arguments], "cwd": folder, "env": {**kept, **env}}
    except FileNotFoundError:
        raise GitError("This needs git, which is not on PATH.") from None
    except subprocess.TimeoutExpired as late:
        message = f"`git {_verb_of(arguments)}` did not finish in {late.timeout:g} seconds."
        raise GitTimeoutError(message) from None
