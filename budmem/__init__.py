"""A memory for coding agents and their team, kept as plain markdown in git."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from budmem.entry import AddResult, Candidate, Entry, Hit, Match
    from budmem.errors import BudmemError
    from budmem.learning.lesson_phrases import find_learnings
    from budmem.memory import Memory

__version__ = "1.3.0"
__all__ = [
    "AddResult",
    "BudmemError",
    "Candidate",
    "Entry",
    "Hit",
    "Match",
    "Memory",
    "find_learnings",
]

_HOMES = {"Memory": "memory", "find_learnings": "learning.lesson_phrases", "BudmemError": "errors"}


def __getattr__(name: str) -> object:
    """Import a public name, such as `Memory`, only when it is first used.

    Every hook and command imports this package, so importing all the names here would slow them.
    """
    if name not in __all__:
        raise AttributeError(f"module 'budmem' has no attribute {name!r}")
    return getattr(import_module(f"budmem.{_HOMES.get(name, 'entry')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
