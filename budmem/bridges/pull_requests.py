"""Fetch the review comments of a repository's pull requests, and choose the next batch to read."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from typing import Any, NamedTuple

from budmem.bridges import github
from budmem.bridges.github import Repository
from budmem.learning.batches import Batch, Quote, fitting
from budmem.secrets.filter import SecretFilter
from budmem.store import Store
from budmem.store.local import review_comments
from budmem.store.local.review_comments import MOMENT, Comment, Span

_PAGE_SIZE = 100  # the most that GitHub gives
_TEAM = ("OWNER", "MEMBER", "COLLABORATOR")
_MAX_TEXT = 2000  # characters. Even in four-byte characters, one comment then fits a batch.
_CODE_LINES, _CODE_WIDTH = 4, 160

Progress = Callable[[int, int], None]  # given the pages done, and how many there are in all


def fetch(store: Store, repository: Repository, since: str, progress: Progress) -> None:
    """Fetch the comments written or edited from `since` on that no earlier run has fetched.

    Each request starts at the last moment of the page before. Page numbers would shift when
    somebody edits a comment meanwhile, and a comment would be skipped.
    """
    span = review_comments.fetched_span(store, str(repository))
    if span is None or not span.since <= since <= span.until:
        span = Span(since, since)
    secrets = SecretFilter(store)
    page, pages_done = 1, 0
    while True:
        # Go back a second: `since` may exclude its own moment, which several comments can share.
        after = datetime.fromisoformat(span.until) - timedelta(seconds=1)
        query = (
            f"sort=updated&direction=asc&since={after:{MOMENT}}&per_page={_PAGE_SIZE}&page={page}"
        )
        response = github.get(repository.host, f"repos/{repository.name}/pulls/comments?{query}")
        comments, latest = _read_page(secrets, response.body)
        pages_left = _pages_after(page, response.headers.get("link", "")) if response.body else 0
        # Only when a whole page has one moment does the next page need its number.
        page = 1 if latest > span.until else page + 1
        span = Span(span.since, max(latest, span.until))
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
        raise github.GitHubError(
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


DEFAULT_DAYS = 90
# GitHub has nothing older, and some systems cannot convert much older days.
_EARLIEST = date(2008, 1, 1)


class Selection(NamedTuple):
    """Which comments are read.

    The default is the team's, since anybody can comment on a public repository.
    """

    since: date
    everyone: bool = False
    bots: bool = False

    @property
    def first_moment(self) -> str:
        """The start of the day `since`, as GitHub spells moments."""
        midnight = datetime.combine(max(self.since, _EARLIEST), time())
        return midnight.astimezone(UTC).strftime(MOMENT)

    def takes(self, comment: Comment) -> bool:
        if comment.is_from_bot:
            return self.bots
        return comment.is_from_team or self.everyone


class LeftOut(NamedTuple):
    """The unread comments that a wider selection would have."""

    outsiders: int
    bots: int


def next_batch(store: Store, repository: Repository, selection: Selection) -> tuple[Batch, LeftOut]:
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
