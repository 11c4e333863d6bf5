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

_PAGE_SIZE = 100  # the largest page that GitHub's API allows
_TEAM = ("OWNER", "MEMBER", "COLLABORATOR")
# A review comment is truncated to this many characters. The agent reads the comments in batches of
# limited size, and one comment must fit in a batch even if every character takes four bytes.
_MAX_TEXT = 2000
_CODE_LINES, _CODE_WIDTH = 4, 160

Progress = Callable[[int, int], None]  # called with the pages fetched and the total pages

DEFAULT_DAYS = 90
# Earlier dates are clamped to this. GitHub has nothing older, and some systems cannot convert much
# earlier dates to UTC.
_EARLIEST = date(2008, 1, 1)
log = logging.getLogger(__name__)
_NEEDS_LOGIN = 4  # gh's exit status when the user is not logged in
_TIMEOUT_SECONDS = 120
_MOST_ATTEMPTS = 5
_DEFAULT_WAIT_SECONDS = 60  # GitHub's advice for a rate limit that names no time to wait
_LONGEST_WAIT_SECONDS = 3660  # GitHub's rate limits reset every hour
# These variables are removed from gh's environment, or it would colour its JSON even in a pipe.
_FORCES_COLOUR = ("GH_FORCE_TTY", "CLICOLOR_FORCE")
_HTTP_ANSWER = re.compile(r"HTTP/\S+ (\d{3}).*\n")
_RESUMES = "What was fetched is kept, and the next run goes on from there."
_GITHUB = "github.com"
# Remote names in the order that gh prefers them. "upstream" is first, because a fork's pull
# requests are in the upstream repository.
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
    """Fetch and save the review comments written or edited from the time `since` on.

    Comments that an earlier run fetched are skipped. Each request asks for the comments updated
    since the latest timestamp of the previous page. Page numbers alone would shift if somebody
    edited a comment meanwhile, and a comment would be missed.
    """
    span = review_comments.fetched_span(store, str(repository))
    if span is None or not span.since <= since <= span.until:
        span = FetchedSpan(since, since)
    secrets = SecretFilter(store)
    page, pages_done = 1, 0
    while True:
        # Go back a second, since GitHub's `since` may exclude comments with exactly that timestamp,
        # and several comments can share one.
        after = datetime.fromisoformat(span.until) - timedelta(seconds=1)
        query = (
            f"sort=updated&direction=asc&since={after:{MOMENT}}&per_page={_PAGE_SIZE}&page={page}"
        )
        response = _get(repository.host, f"repos/{repository.name}/pulls/comments?{query}")
        comments, latest = _read_page(secrets, response.body)
        pages_left = _pages_after(page, response.headers.get("link", "")) if response.body else 0
        # Normally the next request asks for page 1 of the comments updated since `latest`. But if
        # this page had nothing newer than `span.until`, that request would return the same comments
        # forever. In that case, keep the time and ask for the next page number.
        page = 1 if latest > span.until else page + 1
        span = FetchedSpan(span.since, max(latest, span.until))
        review_comments.keep_page(store, str(repository), comments, span)
        pages_done += 1
        progress(pages_done, pages_done + pages_left)
        if not pages_left:
            return


def _pages_after(page: int, link_header: str) -> int:
    """Return how many pages follow `page`, according to GitHub's `Link` header.

    Only the page number is taken from it. Its URLs are never requested, as they could name any
    host.
    """
    if 'rel="next"' not in link_header:
        return 0
    last = re.search(r'[?&]page=(\d{1,9})[^>]*>; rel="last"', link_header)
    return max(int(last[1]) - page, 1) if last else 1


def _read_page(secrets: SecretFilter, body: Any) -> tuple[list[Comment], str]:
    """Return the non-empty comments in a page of GitHub's answer, and its latest update time."""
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
    # Redact secrets before truncating, since the filter would not recognise half a secret.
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
    """Return the first and last line number that a review comment is on.

    If the code has since changed, return the original numbers. Return (None, None) for a comment on
    a whole file, or with no line.
    """
    prefix = "" if given.get("line") else "original_"
    last = given.get(f"{prefix}line")
    if not last or given.get("subject_type") == "file":
        return None, None
    return int(given.get(f"{prefix}start_line") or last), int(last)


def _moment(text: str) -> str:
    """Normalise an ISO timestamp to one format in UTC, so that timestamps compare as strings."""
    return datetime.fromisoformat(text).astimezone(UTC).strftime(MOMENT)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]} […]"


class CommentFilter(NamedTuple):
    """Selects which review comments to read.

    By default only the team's comments are read, since anybody can comment on a public repository.
    """

    since: date
    everyone: bool = False
    bots: bool = False

    @property
    def first_moment(self) -> str:
        """Local midnight at the start of the day `since`, as a UTC timestamp in GitHub's format."""
        midnight = datetime.combine(max(self.since, _EARLIEST), datetime.min.time())
        return midnight.astimezone(UTC).strftime(MOMENT)

    def takes(self, comment: Comment) -> bool:
        if comment.is_from_bot:
            return self.bots
        return comment.is_from_team or self.everyone


class LeftOut(NamedTuple):
    """How many unread comments were filtered out: from people outside the team, and from bots."""

    outsiders: int
    bots: int


def next_batch(
    store: Store, repository: Repository, selection: CommentFilter
) -> tuple[Batch, LeftOut]:
    """Return the next unread comments, as many as fit in one output for the agent to read.

    The newest thread comes first, and each thread's comments are oldest first. Also return how many
    unread comments `selection` excludes.
    """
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
        """The error message in GitHub's response, shortened, or "" if it has none."""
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
    """Return how many seconds to wait for a rate limit, or 0 if the response is not one.

    GitHub also answers 403 for a missing permission, so a 403 counts only if its headers or its
    message indicate a rate limit.
    """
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
    # Try the remotes on GH_HOST first, because gh ignores remotes on other hosts when it is set.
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
    """Return the repositories that a clone's remotes point to, best first.

    The choice of `gh repo set-default` comes first, then `_PREFERRED_REMOTES`, then the rest.
    """
    marked = git.settings(clone, r"^remote\..*\.gh-resolved$")
    # Map a remote's name to what `gh repo set-default` stored for it: "base" for the remote's own
    # repository, or OWNER/REPO if the user chose a repository that has no remote.
    chosen = {key.partition(".")[2].rpartition(".")[0]: value for key, value in marked}
    order = [*chosen, *_PREFERRED_REMOTES]
    names = git.remotes(clone)
    remotes = []
    for name in sorted(names, key=lambda name: order.index(name) if name in order else len(order)):
        url = git.remote_url(clone, name)
        found = _URL.fullmatch(url)
        if found and ":" in url:  # a URL without a colon is a local path
            host = found["host"] if url.startswith("http") else _behind_ssh_alias(found["host"])
            host = _GITHUB if host.lower().endswith(f".{_GITHUB}") else host.lower()
            default = _GH_REPO.fullmatch(chosen.get(name, ""))
            remotes.append(Repository(host, (default or found)["name"]))
    return remotes


def _behind_ssh_alias(host: str) -> str:
    """Resolve a host alias through the user's SSH config, as gh does. This uses no network."""
    if host != _GITHUB and (ssh := disk.find_program("ssh")):
        printed = subprocess.run([ssh, "-G", host], input=b"", capture_output=True).stdout
        if found := re.search(rb"(?m)^hostname (\S+)", printed):
            return os.fsdecode(found[1])
    return host
