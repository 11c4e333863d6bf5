"""Ask GitHub's REST API through the user's own `gh`, so that budmem never sees a token."""

import json
import logging
import os
import re
import subprocess
import time
from contextlib import suppress
from email.parser import HeaderParser
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from budmem.entry import shorten
from budmem.errors import BudmemError
from budmem.store import programs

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
    program = programs.find("gh")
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
