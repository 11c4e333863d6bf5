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

    The message is `problem` and then `advice`. A front end that has its own way on, such as a
    question or a `doctor` fix, shows the problem alone.
    """

    field: str | None = None  # the field at fault, beside which a form shows the message

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}".strip())
        self.problem, self.advice = problem, advice


class InvalidInputError(BudmemError):
    """Text, a field or a setting that budmem cannot take."""


class NoStoreError(BudmemError):
    """There is no store where one is needed."""


class StoreError(BudmemError):
    """A file of the store cannot be read or written."""


class GitError(BudmemError):
    """Git is missing, or a git command failed."""


class UnknownEntryError(BudmemError):
    """An id or some words name no entry, or more than one."""


class SecretError(BudmemError):
    """The text holds a secret, and the settings say to block it."""


class GuardedError(BudmemError):
    """The change would end a guard, and the user has not said so.

    `problem` says which guard, for a front end that can ask. The message adds how else to get
    consent.
    """

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem}.", advice)
        self.problem = problem


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Name `field` as the one at fault in any expected failure of this block."""
    try:
        yield
    except BudmemError as error:
        error.field = field
        raise


def install_command(*requirements: str) -> str:
    """The command that adds packages to budmem's own environment, which is seldom on PATH."""
    from importlib.util import find_spec

    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    installer = (
        f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    )
    return " ".join([installer, *(f'"{each}"' for each in requirements)])


def warn(source: str, message: str, *values: object) -> None:
    """Log a warning, for the modules that every hook imports. `logging` is slow to import."""
    import logging

    logging.getLogger(source).warning(message, *values)
