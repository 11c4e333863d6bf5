"""The commit that is checked out. This module is apart so that hooks can import it quickly."""

from typing import NamedTuple

from budmem.errors import GitError
from budmem.store.programs import error_of, run_git
from budmem.store.store import Store


class Head(NamedTuple):
    commit: str
    is_shallow: bool

    @property
    def key(self) -> str:
        """A cache key that changes whenever the available history does."""
        return f"{self.commit} shallow" if self.is_shallow else self.commit


def find_head(store: Store) -> Head:
    if store.repo is None:
        raise GitError("The store is not in a git repository.")
    done = run_git(
        store.repo, "rev-parse", "--is-shallow-repository", "--quiet", "--verify", "HEAD"
    )
    if done.returncode:
        raise GitError(error_of(done) or "The repository has no commit yet.")
    shallow, commit = done.stdout.decode().split()
    return Head(commit, shallow == "true")
