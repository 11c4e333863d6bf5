"""Ask GitHub's REST API through the user's own `gh`, so that budmem never sees a token.

Which repository on GitHub a clone belongs to.

No file of the working tree has a say. But a submodule's remote comes from `.gitmodules`, which is a
stranger's text, so a remote counts only if it is on a host that the user has chosen.
"""

import json
import logging
import os
import re
import subprocess
import time
from contextlib import suppress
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
_RESUMES = "What was fetched is kept, and the next run goes on from there."


class GitHubError(BudmemError):
    """`gh` is missing or has no login, or GitHub did not answer."""


class Response(NamedTuple):
    status: int
    headers: dict[str, str]  # by their names in lower case
    body: Any  # None if it is not JSON

    @property
    def message(self) -> str:
        """GitHub's own words on a failure."""
        said = self.body.get("message", "") if isinstance(self.body, dict) else ""
        return shorten(str(said), 200)


def is_logged_in_to(host: str) -> bool:
    """Whether the user has run `gh auth login` for a host. This uses no network.

    `gh auth token` will not do: with GH_ENTERPRISE_TOKEN set, it has a token for any host at all.
    """
    done = _run("config", "get", "user", "--host", host)
    return done.returncode == 0 and bool(done.stdout.strip())


def get(host: str, path: str) -> Response:
    """Return a successful answer to a GET, waiting out rate limits and retrying server errors."""
    for attempt in range(1, _MOST_ATTEMPTS + 1):
        response = _request(host, path)
        if response.status == 200:
            return response
        if attempt == _MOST_ATTEMPTS:
            break
        if _is_rate_limited(response):
            seconds = _seconds_to_wait(response)
            log.info(
                "GitHub's rate limit is reached. Waiting %s s, or stop and run this again later.",
                seconds,
            )
            time.sleep(seconds)
        elif response.status >= 500:
            time.sleep(2 ** (attempt - 1) / 2)
        else:
            break
    raise _refusal(host, path, response)


def _request(host: str, path: str) -> Response:
    done = _run("api", "--hostname", host, "--method", "GET", "--include", path)
    if done.returncode == _NEEDS_LOGIN:
        raise _no_login(host)
    head, *body = re.split(r"\r?\n\r?\n", done.stdout, maxsplit=1)
    status_line, _, header_lines = head.partition("\n")
    status = re.match(r"HTTP/\S+ (\d{3})", status_line)
    if not status:
        raise GitHubError(f"gh could not reach {host}: {shorten(done.stderr, 300)} {_RESUMES}")
    headers = {
        name.lower(): value.strip() for name, value in HeaderParser().parsestr(header_lines).items()
    }
    try:
        parsed = json.loads("".join(body))
    except ValueError:
        parsed = None
    return Response(int(status[1]), headers, parsed)


def _run(*arguments: str) -> subprocess.CompletedProcess[str]:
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


def _is_rate_limited(response: Response) -> bool:
    """Tell a rate limit from a missing permission, which also has the status 403."""
    if response.status != 403:
        return response.status == 429
    is_used_up = response.headers.get("x-ratelimit-remaining") == "0"
    return (
        is_used_up or "retry-after" in response.headers or "rate limit" in response.message.lower()
    )


def _seconds_to_wait(response: Response) -> int:
    headers = response.headers
    seconds = _DEFAULT_WAIT_SECONDS
    with suppress(KeyError, ValueError):
        if "retry-after" in headers:
            seconds = int(headers["retry-after"])
        elif headers.get("x-ratelimit-remaining") == "0":
            # Use GitHub's clock, since the local clock may be wrong.
            now = parsedate_to_datetime(headers["date"]).timestamp()
            seconds = int(headers["x-ratelimit-reset"]) - int(now) + 1
    return min(max(seconds, 1), _LONGEST_WAIT_SECONDS)


def _no_login(host: str) -> GitHubError:
    return GitHubError(f"gh has no valid login for {host}. Run `gh auth login --hostname {host}`.")


def _refusal(host: str, path: str, response: Response) -> GitHubError:
    if response.status == 401:
        return _no_login(host)
    reason, endpoint = response.message or "no reason", path.partition("?")[0]
    answered = f"{host} answered {response.status} ({reason}) for {endpoint}."
    if response.status in (403, 404) and not _is_rate_limited(response):
        return GitHubError(
            f"{answered} Check with `gh auth status` that your account may read that repository."
        )
    return GitHubError(f"{answered} {_RESUMES}")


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
        if remote.host in known_hosts or is_logged_in_to(remote.host):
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
