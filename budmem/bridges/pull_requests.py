"""Fetch the review comments of pull requests through the user's own `gh`, and batch them.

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
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from email.message import Message
from email.parser import HeaderParser
from email.utils import parsedate_to_datetime
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from budmem.entry import shorten
from budmem.errors import BudmemError
from budmem.learning.batches import Batch, Quote, fitting
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, disk
from budmem.store.git import git
from budmem.store.local import review_comments
from budmem.store.local.review_comments import MOMENT, Comment, FetchedSpan

_PAGE_SIZE = 100  # the most that GitHub gives
_TEAM = ("OWNER", "MEMBER", "COLLABORATOR")
_MAX_TEXT = 2000  # characters. Even in four-byte characters, one comment then fits a batch.
_CODE_LINES, _CODE_WIDTH = 4, 160

Progress = Callable[[int, int], None]  # given the pages done, and how many there are in all

DEFAULT_DAYS = 90
# GitHub has nothing older, and some systems cannot convert much older days.
_EARLIEST = date(2008, 1, 1)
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
_GITHUB = "github.com"
# The order is gh's own: a fork's pull requests are upstream.
_PREFERRED_REMOTES = ("upstream", "github", "origin")
_HOST = r"(?P<host>[a-z0-9][a-z0-9._-]*)"
_NAME = r"(?P<name>\w[\w.-]*/(?!\.+$)[\w.-]+?)"
_URL = re.compile(rf"(?ai)(?:[a-z+]+://)?(?:[^/@]+@)?{_HOST}(?::\d+/|[:/]/?){_NAME}(?:\.git)?/?")
_GH_REPO = re.compile(rf"(?ai)(?:https://)?(?:{_HOST}/)?{_NAME}(?:\.git)?")


class Repository(NamedTuple):
    host: str
    name: str  # OWNER/REPO

    def __str__(self) -> str:
        return f"{self.host}/{self.name}"


def fetch(store: Store, repository: Repository, since: str, progress: Progress) -> None:
    """Fetch the comments written or edited from `since` on that no earlier run has fetched.

    Each request starts at the last moment of the page before. Page numbers would shift when
    somebody edits a comment meanwhile, and a comment would be skipped.
    """
    span = review_comments.fetched_span(store, str(repository))
    if span is None or not span.since <= since <= span.until:
        span = FetchedSpan(since, since)
    secrets = SecretFilter(store)
    page, pages_done = 1, 0
    while True:
        # Go back a second: `since` may exclude its own moment, which several comments can share.
        after = datetime.fromisoformat(span.until) - timedelta(seconds=1)
        query = (
            f"sort=updated&direction=asc&since={after:{MOMENT}}&per_page={_PAGE_SIZE}&page={page}"
        )
        response = _get(repository.host, f"repos/{repository.name}/pulls/comments?{query}")
        comments, latest = _read_page(secrets, response.body)
        pages_left = _pages_after(page, response.headers.get("link", "")) if response.body else 0
        # Only when a whole page has one moment does the next page need its number.
        page = 1 if latest > span.until else page + 1
        span = FetchedSpan(span.since, max(latest, span.until))
        review_comments.keep_page(store, str(repository), comments, span)
        pages_done += 1
        progress(pages_done, pages_done + pages_left)
        if not pages_left:
            return


def _pages_after(page: int, link_header: str) -> int:
    """Count the pages left. The header's addresses are not used: they could name any host."""
    if 'rel="next"' not in link_header:
        return 0
    last = re.search(r'[?&]page=(\d{1,9})[^>]*>; rel="last"', link_header)
    return max(int(last[1]) - page, 1) if last else 1


def _read_page(secrets: SecretFilter, body: Any) -> tuple[list[Comment], str]:
    """A page's comments, and the moment at which the latest of them was updated."""
    try:
        if not isinstance(body, list):
            raise TypeError
        comments = [_comment(secrets, each) for each in body]
        latest = max((_moment(each["updated_at"]) for each in body), default="")
    except (KeyError, TypeError, ValueError, AttributeError):
        raise GitHubError(
            "GitHub's answer is not a list of review comments. Run this again later."
        ) from None
    return [comment for comment in comments if comment.text], latest


def _comment(secrets: SecretFilter, given: Mapping[str, Any]) -> Comment:
    user = given.get("user") or {}  # null for a deleted account
    start_line, line = _lines(given)
    # The filter comes before any cut, since it would not know half a secret.
    text = secrets.hide((given["body"] or "").replace("\r\n", "\n").strip())
    diff = secrets.hide(given.get("diff_hunk") or "").splitlines()[1:]
    return Comment(
        id=int(given["id"]),
        thread=int(given.get("in_reply_to_id") or given["id"]),
        created=_moment(given["created_at"]),
        author=str(user.get("login") or "ghost"),
        is_from_team=given.get("author_association") in _TEAM,
        is_from_bot=user.get("type") == "Bot",
        text=_cut(text, _MAX_TEXT),
        path=secrets.hide(given["path"]),
        start_line=start_line,
        line=line,
        code="\n".join(_cut(each, _CODE_WIDTH) for each in diff[-_CODE_LINES:]),
        link=str(given["html_url"]),
    )


def _lines(given: Mapping[str, Any]) -> tuple[int | None, int | None]:
    """Return a comment's first and last line: the original lines, if those have since changed."""
    prefix = "" if given.get("line") else "original_"
    last = given.get(f"{prefix}line")
    if not last or given.get("subject_type") == "file":
        return None, None
    return int(given.get(f"{prefix}start_line") or last), int(last)


def _moment(text: str) -> str:
    """Return a time in a single format, since times are compared as text."""
    return datetime.fromisoformat(text).astimezone(UTC).strftime(MOMENT)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} […]"


class CommentFilter(NamedTuple):
    """Which comments are read.

    The default is the team's, since anybody can comment on a public repository.
    """

    since: date
    everyone: bool = False
    bots: bool = False

    @property
    def first_moment(self) -> str:
        """The start of the day `since`, as GitHub spells moments."""
        midnight = datetime.combine(max(self.since, _EARLIEST), datetime.min.time())
        return midnight.astimezone(UTC).strftime(MOMENT)

    def takes(self, comment: Comment) -> bool:
        if comment.is_from_bot:
            return self.bots
        return comment.is_from_team or self.everyone


class LeftOut(NamedTuple):
    """The unread comments that a wider selection would have."""

    outsiders: int
    bots: int


def next_batch(
    store: Store, repository: Repository, selection: CommentFilter
) -> tuple[Batch, LeftOut]:
    """Return the next unread comments: newest thread first, each thread in its own order."""
    unread = review_comments.unread(store, str(repository), selection.first_moment)
    chosen = sorted(
        filter(selection.takes, unread), key=lambda each: (-each.thread, each.created, each.id)
    )
    quotes, quoted = fitting(_quotes(chosen))
    cursor = review_comments.new_cursor(store, str(repository), quoted) if quotes else None
    bots = sum(comment.is_from_bot and not selection.takes(comment) for comment in unread)
    left_out = LeftOut(len(unread) - len(chosen) - bots, bots)
    return Batch(quotes, cursor, len(chosen) - len(quotes)), left_out


def _quotes(comments: Iterable[Comment]) -> Iterator[tuple[Quote, Comment]]:
    for _, thread in groupby(comments, lambda comment: comment.thread):
        for number, comment in enumerate(thread):
            yield _quote(comment, with_code=number == 0), comment


def _quote(comment: Comment, *, with_code: bool) -> Quote:
    day = datetime.fromisoformat(comment.created).astimezone().date().isoformat()
    place = comment.path
    if comment.line:
        place += f":{comment.start_line}"
        if comment.start_line != comment.line:
            place += f"-{comment.line}"
    return Quote(
        text=comment.text,
        group=place,
        speaker=f"{comment.author}, {day}, {comment.link}",
        before=comment.code if with_code else "",
        before_speaker="The diff",
        details={
            "path": comment.path,
            "start_line": comment.start_line,
            "line": comment.line,
            "link": comment.link,
            "author": comment.author,
            "day": day,
        },
    )


class GitHubError(BudmemError):
    """`gh` is missing or has no login, or GitHub did not answer."""


class _Response(NamedTuple):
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


def _get(host: str, path: str) -> _Response:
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


def _request(host: str, path: str) -> _Response:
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
    return _Response(int(found[1]), headers, body)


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


def _rate_limit_seconds(response: _Response) -> int:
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


def find_repository(clone: Path | None) -> Repository:
    """Return the repository that GH_REPO names, or else the best of the clone's remotes."""
    if chosen := os.environ.get("GH_REPO"):
        found = _GH_REPO.fullmatch(chosen)
        if not found:
            raise GitHubError("GH_REPO must be OWNER/REPO or HOST/OWNER/REPO.")
        return Repository(found["host"] or os.environ.get("GH_HOST") or _GITHUB, found["name"])
    remotes = _remotes(clone) if clone else []
    chosen_host = os.environ.get("GH_HOST", "").lower()
    # With GH_HOST set, gh passes over the remotes on other hosts, whatever their names.
    for remote in sorted(remotes, key=lambda remote: remote.host != chosen_host):
        if remote.host in (_GITHUB, chosen_host) or _is_logged_in_to(remote.host):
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
    # gh stores "base" for the remote's own repository, and OWNER/REPO for one that has no remote.
    chosen = {key.partition(".")[2].rpartition(".")[0]: value for key, value in marked}
    order = [*chosen, *_PREFERRED_REMOTES]
    names = git.remotes(clone)
    remotes = []
    for name in sorted(names, key=lambda name: order.index(name) if name in order else len(order)):
        url = git.remote_url(clone, name)
        found = _URL.fullmatch(url)
        if found and ":" in url:  # without a colon it is a folder
            host = found["host"] if url.startswith("http") else _behind_ssh_alias(found["host"])
            host = _GITHUB if host.lower().endswith(f".{_GITHUB}") else host.lower()
            default = _GH_REPO.fullmatch(chosen.get(name, ""))
            remotes.append(Repository(host, (default or found)["name"]))
    return remotes


def _behind_ssh_alias(host: str) -> str:
    """Return the host that the user's SSH settings give for a name, as gh does. Nothing is sent."""
    if host != _GITHUB and (ssh := disk.find_program("ssh")):
        printed = subprocess.run([ssh, "-G", host], input=b"", capture_output=True).stdout
        if found := re.search(rb"(?m)^hostname (\S+)", printed):
            return os.fsdecode(found[1])
    return host
