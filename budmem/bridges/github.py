"""Find a clone's repository on GitHub, and ask GitHub's API through the user's own `gh`.

budmem never sees a token. No file of the working tree has a say in which host is asked. But a
submodule's remote comes from `.gitmodules`, which is a stranger's text, so a remote counts only if
it is on a host that the user has chosen.
"""

import json
import logging
import os
import re
import subprocess
import time
from contextlib import suppress
from email.message import Message
from email.parser import HeaderParser
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, NamedTuple

from budmem.entry import shorten
from budmem.errors import BudmemError
from budmem.store import disk
from budmem.store.git import git

log = logging.getLogger(__name__)

_NEEDS_LOGIN = 4  # gh's exit status
_TIMEOUT_SECONDS = 120
_MOST_ATTEMPTS = 5
_DEFAULT_WAIT_SECONDS = 60  # what GitHub asks for when it names no time
_LONGEST_WAIT_SECONDS = 3660  # its limits are by the hour
# With these set, gh would colour its JSON even into a pipe.
_FORCES_COLOUR = ("GH_FORCE_TTY", "CLICOLOR_FORCE")
_HTTP_ANSWER = re.compile(r"HTTP/\S+ (\d{3}).*\n")
_RESUMES = "What was fetched is kept, and the next run goes on from there."


class GitHubError(BudmemError):
    """`gh` is missing or has no login, or GitHub did not answer."""


class Response(NamedTuple):
    status: int
    headers: Message
    body: Any  # None if it is not JSON

    @property
    def message(self) -> str:
        """GitHub's own words on a failure."""
        said = self.body.get("message", "") if isinstance(self.body, dict) else ""
        return shorten(str(said), 200)


def _is_logged_in_to(host: str) -> bool:
    """Whether the user has run `gh auth login` for a host. This uses no network.

    `gh auth token` will not do: with GH_ENTERPRISE_TOKEN set, it has a token for any host at all.
    """
    done = _run_gh("config", "get", "user", "--host", host)
    return done.returncode == 0 and bool(done.stdout.strip())


def get(host: str, path: str) -> Response:
    """Return a successful answer to a GET, waiting out rate limits and retrying server errors."""
    for attempt in range(1, _MOST_ATTEMPTS + 1):
        response = _request(host, path)
        if response.status == 200:
            return response
        limit_seconds = _rate_limit_seconds(response)
        if attempt == _MOST_ATTEMPTS or not (limit_seconds or response.status >= 500):
            break
        if limit_seconds:
            advice = "or stop and run this again later"
            log.info("GitHub's rate limit is reached. Waiting %s s, %s.", limit_seconds, advice)
        time.sleep(limit_seconds or 2**attempt / 4)
    advice = _RESUMES
    if response.status in (403, 404) and not limit_seconds:
        advice = "Check with `gh auth status` that your account may read that repository."
    reason, endpoint = response.message or "no reason", path.partition("?")[0]
    raise GitHubError(f"{host} answered {response.status} ({reason}) for {endpoint}. {advice}")


def _request(host: str, path: str) -> Response:
    done = _run_gh("api", "--hostname", host, "--method", "GET", "--include", path)
    found = _HTTP_ANSWER.match(done.stdout)
    if done.returncode == _NEEDS_LOGIN or (found and found[1] == "401"):
        raise GitHubError(
            f"gh has no valid login for {host}. Run `gh auth login --hostname {host}`."
        )
    if not found:
        raise GitHubError(f"gh could not reach {host}: {shorten(done.stderr, 300)} {_RESUMES}")
    headers, body = HeaderParser().parsestr(done.stdout[found.end() :]), None
    with suppress(ValueError):
        body = json.loads(done.stdout.partition("\n\n")[2])
    return Response(int(found[1]), headers, body)


def _run_gh(*arguments: str) -> subprocess.CompletedProcess[str]:
    program = disk.find_program("gh")
    if not program:
        raise GitHubError(
            "This needs GitHub's `gh`, which is not on PATH."
            " Install it from https://cli.github.com,"
            " and run `gh auth login`."
        )
    environment = {name: value for name, value in os.environ.items() if name not in _FORCES_COLOUR}
    try:
        return subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise GitHubError(f"gh did not answer in {_TIMEOUT_SECONDS} seconds. {_RESUMES}") from None


def _rate_limit_seconds(response: Response) -> int:
    """Return how long a rate limit lasts, or 0. A missing permission has the status 403 too."""
    headers = response.headers
    is_used_up = headers["x-ratelimit-remaining"] == "0"
    says_so = is_used_up or "retry-after" in headers or "rate limit" in response.message.lower()
    if not (response.status == 429 or (response.status == 403 and says_so)):
        return 0
    seconds = _DEFAULT_WAIT_SECONDS
    with suppress(TypeError, ValueError):
        if "retry-after" in headers:
            seconds = int(headers["retry-after"])
        elif is_used_up:
            # Use GitHub's clock, since the local clock may be wrong.
            now = parsedate_to_datetime(headers["date"]).timestamp()
            seconds = int(headers["x-ratelimit-reset"]) - int(now) + 1
    return min(max(seconds, 1), _LONGEST_WAIT_SECONDS)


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
            raise GitHubError("GH_REPO must be OWNER/REPO or HOST/OWNER/REPO.")
        return Repository(found["host"] or os.environ.get("GH_HOST") or _GITHUB, found["name"])
    remotes = _remotes(clone) if clone else []
    known_hosts = (_GITHUB, os.environ.get("GH_HOST", "").lower())
    for remote in remotes:
        if remote.host in known_hosts or _is_logged_in_to(remote.host):
            return remote
    advice = (
        "Add one with `git remote add origin URL`, or name the repository in GH_REPO=OWNER/REPO."
    )
    if remotes:
        host = remotes[0].host
        advice += f" If {host} is your GitHub Enterprise, run `gh auth login --hostname {host}`."
    raise GitHubError(f"This project has no remote on GitHub. {advice}")


def _remotes(clone: Path) -> list[Repository]:
    """Return a clone's remotes: the choice of `gh repo set-default`, then the preferred names."""
    marked = git.settings(clone, r"^remote\..*\.gh-resolved$")
    chosen = [key.partition(".")[2].rpartition(".")[0] for key, value in marked if value == "base"]
    order = [*chosen, *_PREFERRED_REMOTES]
    names = git.remotes(clone)
    remotes = []
    for name in sorted(names, key=lambda name: order.index(name) if name in order else len(order)):
        url = git.remote_url(clone, name)
        found = _URL.fullmatch(url)
        if found and ":" in url:  # without a colon it is a folder
            host = found["host"].lower()
            remotes.append(
                Repository(_GITHUB if host.endswith(f".{_GITHUB}") else host, found["name"])
            )
    return remotes
