"""Run git."""

from budmem.store.git.runner import error_of, start
from budmem.store.git.runner import run as run_git

__all__ = ["error_of", "run_git", "start"]
