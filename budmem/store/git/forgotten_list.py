"""Read the history of memory/.forgotten, to find the ids that were taken off that list."""

import re

from budmem.store import hashlist, programs
from budmem.store.git import git
from budmem.store.store import Store

_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40,})")
_DIFFS = ("--patch", "--unified=0", "--no-color", "--no-ext-diff", "--no-textconv")


def taken_back(store: Store) -> set[str]:
    """The ids whose latest listing somebody has undone, by editing the list or with `git revert`.

    Git merges the list by union. That keeps a removed line if the other side changed the next one.
    """
    reverted = _reverted_commits(store)
    is_listed: dict[str, bool] = {}
    options = ("--full-history", "--topo-order", "--diff-merges=first-parent", "--format=%x00%H %P")
    for record in _log(store, *options, *_DIFFS, "--", hashlist.FORGOTTEN).split("\0")[1:]:
        header, *lines = record.splitlines()
        commit, *parents = header.split()
        added = hashlist.values("\n".join(line[1:] for line in lines if line.startswith("+")))
        removed = hashlist.values("\n".join(line[1:] for line in lines if line.startswith("-")))
        # A merge only repeats a commit on its branch, so it counts only if it was reverted.
        if len(parents) < 2 or commit in reverted:
            for value in added ^ removed:
                is_listed.setdefault(value, value in added and commit not in reverted)
    return {value for value, listed in is_listed.items() if not listed}


def _reverted_commits(store: Store) -> set[str]:
    """Return the commits whose revert still stands, or is about to be committed."""
    reverted = set(
        git.answer(store.root, "rev-parse", "--quiet", "--verify", "REVERT_HEAD").split()
    )
    reverts = _log(store, "--topo-order", "--grep=This reverts commit", "--format=%x00%H %B")
    for record in reverts.split("\0")[1:]:
        if record.split()[0] not in reverted:
            reverted.update(_REVERTS.findall(record))
    return reverted


def _log(store: Store, *arguments: str) -> str:
    """Return the output of `git log`, or "" if there is no history."""
    if store.repo is None:
        return ""
    done = programs.run_git(store.root, "log", "--no-show-signature", *arguments, env=git.OFFLINE)
    return done.stdout.decode(errors="replace")
