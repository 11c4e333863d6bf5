"""Choose the next batch of review comments for the agent to read."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time
from itertools import groupby
from typing import NamedTuple

from budmem.bridges.reviews.remotes import Repository
from budmem.learning.batches import Batch, Quote, fitting
from budmem.store import Store
from budmem.store.local import review_comments
from budmem.store.local.review_comments import MOMENT, Comment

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
