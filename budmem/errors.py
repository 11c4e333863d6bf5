"""Expected failures. Each message says what happened and what to do."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

# What each extra installs, as in pyproject.toml.
EXTRAS = {
    "mcp": ("mcp>=2.4,<3",),
    "mem0": ("mem0ai>=2.2.1,<3",),
    "ui": ("jinja2>=3.1.6,<4", "starlette>=1.0,<2", "uvicorn>=0.35,<1"),
}
UI_MODULES = ("jinja2", "markupsafe", "starlette", "uvicorn")


class BudmemError(Exception):
    """The base of every failure that budmem expects.

    The message is `problem` followed by `advice`. A front end that offers its own remedy, such as a
    prompt or a fix suggested by `doctor`, shows only `problem`.
    """

    # The name of the entry field that caused the error. A web form shows the message beside it.
    field: str | None = None

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}".strip())
        self.problem, self.advice = problem, advice


class InvalidInputError(BudmemError):
    """A text, a field or a setting is invalid."""


class NoStoreError(BudmemError):
    """There is no store where one is needed."""


class StoreError(BudmemError):
    """A file of the store cannot be read or written."""


class GitError(BudmemError):
    """Git is missing, or a git command failed."""


class UnknownEntryError(BudmemError):
    """An id or a phrase that should identify one entry matches none, or more than one."""


class SecretError(BudmemError):
    """The text holds a secret, and the settings say to block it."""


class GuardedError(BudmemError):
    """The change would remove or weaken a guard, and the user has not agreed to that.

    `problem` names the guard, for a front end that can ask the user to confirm. The full message
    adds how to give consent without a prompt.
    """

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem}.", advice)
        self.problem = problem


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Set `error.field` to `field` on any `BudmemError` that is raised in the block."""
    try:
        yield
    except BudmemError as error:
        error.field = field
        raise


def install_command(*requirements: str) -> str:
    """Return the shell command that installs packages into budmem's own Python environment.

    It names the interpreter by its full path, because that environment is seldom on PATH.
    """
    from importlib.util import find_spec

    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    installer = (
        f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    )
    return " ".join([installer, *(f'"{each}"' for each in requirements)])


def warn(source: str, message: str, *values: object) -> None:
    """Log a warning, importing `logging` only when there is something to log.

    Modules that every hook imports use this, because `logging` is slow to import.
    """
    import logging

    logging.getLogger(source).warning(message, *values)
