"""Which repository on GitHub a clone belongs to.

No file of the working tree has a say. But a submodule's remote comes from `.gitmodules`, which is a
stranger's text, so a remote counts only if it is on a host that the user has chosen.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from budmem.bridges.reviews import gh
from budmem.store.git import git

_GITHUB = "github.com"
# The order is gh's own: a fork's pull requests are upstream.
_PREFERRED_REMOTES = ("upstream", "github", "origin")
_HOST = r"(?P<host>[a-z0-9][a-z0-9.-]*)"
_NAME = r"(?P<name>\w[\w.-]*/(?!\.+$)[\w.-]+?)"
_URL = re.compile(rf"(?ai)(?:[a-z+]+://)?(?:[^/@]+@)?{_HOST}(?::\d+/|[:/]/?){_NAME}(?:\.git)?/?")
_GH_REPO = re.compile(rf"(?ai)(?:https://)?(?:{_HOST}/)?{_NAME}(?:\.git)?")


class Repository(NamedTuple):
    host: str
    name: str  # OWNER/REPO

    def __str__(self) -> str:
        return f"{self.host}/{self.name}"


def find_repository(clone: Path | None) -> Repository:
    """Return the repository that GH_REPO names, or else the best of the clone's remotes."""
    if chosen := os.environ.get("GH_REPO"):
        found = _GH_REPO.fullmatch(chosen)
        if not found:
            raise gh.GitHubError("GH_REPO must be OWNER/REPO or HOST/OWNER/REPO.")
        return Repository(found["host"] or os.environ.get("GH_HOST") or _GITHUB, found["name"])
    remotes = _remotes(clone) if clone else []
    known_hosts = (_GITHUB, os.environ.get("GH_HOST", "").lower())
    for remote in remotes:
        if remote.host in known_hosts or gh.is_logged_in_to(remote.host):
            return remote
    advice = (
        "Add one with `git remote add origin URL`, or name the repository in GH_REPO=OWNER/REPO."
    )
    if remotes:
        host = remotes[0].host
        advice += f" If {host} is your GitHub Enterprise, run `gh auth login --hostname {host}`."
    raise gh.GitHubError(f"This project has no remote on GitHub. {advice}")


def _remotes(clone: Path) -> list[Repository]:
    """Return a clone's remotes: the choice of `gh repo set-default`, then the preferred names."""
    marked = git.answer(clone, "config", "--get-regexp", r"^remote\..*\.gh-resolved$", "^base$")
    order = [*re.findall(r"(?m)^remote\.(.*)\.gh-resolved ", marked), *_PREFERRED_REMOTES]
    names = git.answer(clone, "remote").splitlines()
    remotes = []
    for name in sorted(names, key=lambda name: order.index(name) if name in order else len(order)):
        url = git.answer(clone, "remote", "get-url", "--", name)
        found = _URL.fullmatch(url)
        if found and ":" in url:  # without a colon it is a folder
            host = found["host"].lower()
            remotes.append(
                Repository(_GITHUB if host.endswith(f".{_GITHUB}") else host, found["name"])
            )
    return remotes
