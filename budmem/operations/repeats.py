"""Record that somebody had to repeat an entry to an agent, and count how often that happens.

Each recorded repeat holds a digest of the guard that the entry had at the time. So counting needs
no git history, and every clone gets the same figures.
"""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from typing import Any, NamedTuple

from budmem.entry import GUARD_FIELDS, Entry, derived_id, is_guarding, new_id, to_json
from budmem.errors import GitError, InvalidInputError
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.store import Store
from budmem.text import date_formats
from budmem.text.plurals import count
from budmem.text.repeats import CODE_LENGTH, Repeat, read_marks
from budmem.writing import lookup

_MOST_REPEATED = 5


class Recorded(NamedTuple):
    entry: Entry
    days: list[str]  # the date of each new repeat; empty if all were recorded before

    def describe(self, *, dry_run: bool = False) -> str:
        name = lookup.name_of(self.entry)
        if not self.days:
            return f"That repeat of {name} is counted already."
        verb = "Would record" if dry_run else "Recorded"
        total = len(read_marks(self.entry.repeats))
        told = f"{verb} {count(len(self.days), 'repeat')} of {name}"
        told += "." if total == len(self.days) else f", which makes {total:,}."
        if unanswered(self.entry):
            told += " It needs a better guard." if is_guarding(self.entry) else " It needs a guard."
        return told

    def as_json(self) -> dict[str, Any]:
        return {"entry": to_json(self.entry), "days": self.days}


def _read_said(given: str) -> tuple[str, str, str]:
    """Parse `ID`, `ID@DAY` or `ID@DAY@LINK` into (id, day, link). The day defaults to today."""
    entry_id, _, rest = given.partition("@")
    spelled_day, _, link = rest.partition("@")
    day = date_formats.parse_day(spelled_day) if spelled_day else date.today()
    # Allow tomorrow's date, since it may already be tomorrow for a user in another time zone.
    if day > date.today() + timedelta(days=1):
        raise InvalidInputError(f"{day} is in the future. Give the day on which it was said.")
    return entry_id, day.isoformat(), link.strip()


@reconciled
def record(corpus: Corpus, given: Sequence[str], *, dry_run: bool = False) -> list[Recorded]:
    """Record that somebody had to tell an agent again what an entry already says.

    Each item of `given` is one such repeat, as `ID`, `ID@DAY` or `ID@DAY@LINK`. LINK is where it
    was said, such as the URL of a review comment. If any item is rejected, nothing is written.
    """
    # Imported here so that `budmem status`, which only counts repeats, does not load them.
    from budmem.writing import editing, life_cycle

    sayings = [_read_said(each) for each in given]
    entries = [lookup.get(corpus, entry_id) for entry_id, _, _ in sayings]
    with editing.locked(corpus, entries, tie=not dry_run) as entries:
        added: dict[Entry, list[Repeat]] = {entry: [] for entry in entries}
        for entry, (_, day, link) in zip(entries, sayings, strict=True):
            if entry.state != "current":
                raise life_cycle.not_current(corpus, entry)
            # `tag` identifies this repeat. `link` is where it was said, such as the URL of a review
            # comment. Teammates who record the same link get the same tag, so the repeat counts
            # once.
            tag = (derived_id(entry.id, link) if link else new_id())[:CODE_LENGTH]
            if all(tag != known.tag for known in (*read_marks(entry.repeats), *added[entry])):
                then = _as_it_was(corpus.holder_of(entry).store, entry, day)
                added[entry].append(Repeat(day, tag, _guard_digest(then)))
        editing.check_writable(corpus, added)
        marks = {
            entry: tuple(sorted([*entry.repeats, *(repeat.spelled() for repeat in new)]))
            for entry, new in added.items()
        }
        changes = {entry: {"repeats": marks[entry]} for entry in added if added[entry]}
        if not dry_run:
            with editing.journaled(corpus, "repeat", list(changes)):
                editing.change_all(corpus, changes)
    return [
        Recorded(replace(shown, repeats=marks[entry]), [repeat.day for repeat in added[entry]])
        for entry, shown in zip(added, editing.as_shown(corpus, added), strict=True)
    ]


def _guard_digest(entry: Entry) -> str:
    """Return a short digest of an entry's guard, or '' if the entry has no guard."""
    if not is_guarding(entry):
        return ""
    patterns = {name: sorted(getattr(entry, name)) for name in GUARD_FIELDS if getattr(entry, name)}
    return derived_id(json.dumps(patterns, sort_keys=True))[:CODE_LENGTH]


def unanswered(entry: Entry) -> list[Repeat]:
    """Return the entry's repeats that happened while its guard was the same as it is now.

    A repeat is a time when somebody had to tell an agent again what the entry already says. If the
    entry has no guard now, return the repeats from when it had no guard.
    """
    guard = _guard_digest(entry)
    return [repeat for repeat in read_marks(entry.repeats) if repeat.guard == guard]


def _as_it_was(store: Store, entry: Entry, day: str) -> Entry:
    """Return the entry with the guard that it had at the start of `day`, going by git history.

    For today or later, return the entry unchanged. If the entry did not exist yet, return it with
    no guard.
    """
    from budmem.store.git.entry_history import revisions

    today = date.today().isoformat()
    if day >= today:
        return entry
    # Read the history of the file that stores the guard fields. If they are stored apart from the
    # entry's text, `log_path` names that file. For an entry that was copied to MEMORY.md, it is the
    # original daily log. For a rule in AGENTS.md, it is the separate file in which budmem keeps
    # extra fields for such rules.
    holder = replace(entry, path=entry.log_path or entry.path, log_path=None)
    written_on = entry.date or today
    # Outside a repository there is no history, so only the entry's date is used.
    with suppress(GitError):
        for revision in revisions(store, holder):
            changed_on = revision.commit.day or today
            if revision.came_into:
                written_on = entry.date or changed_on
            elif changed_on >= day:
                changes = revision.changes.items()
                entry = replace(
                    entry, **{name: old for name, (old, _) in changes if name in GUARD_FIELDS}
                )
    if written_on >= day:
        return Entry(id=entry.id, title=entry.title, text=entry.text)
    return entry


class RepeatCount(NamedTuple):
    """How often somebody had to repeat a current entry, before and after it got a guard."""

    entry: Entry
    before_guard: int
    after_guard: int

    @property
    def repeats(self) -> int:
        return self.before_guard + self.after_guard

    @property
    def about_guard(self) -> str:
        return f"{self.after_guard:,} since its guard" if is_guarding(self.entry) else "no guard"


class RepeatTally(NamedTuple):
    """Statistics on how often people had to repeat entries, for `status`, `stats` and the web."""

    total: int  # includes the repeats of entries that are now retired or superseded
    months: dict[str, int]  # the number of repeats in each month, the earliest month first
    most_repeated: list[RepeatCount]
    # The number of repeated entries that now have a guard. The next two fields count the repeats of
    # those entries only.
    guarded: int
    before_guard: int
    after_guard: int

    @property
    def about_guards(self) -> str:
        if not self.guarded:
            return "No repeated rule has a guard yet."
        return (
            f"{count(self.guarded, 'repeated rule')} with a guard:"
            f" {count(self.before_guard, 'repeat')} before it, {self.after_guard:,} after."
        )

    def as_json(self) -> dict[str, Any]:
        most = [
            {"entry": to_json(each.entry), "repeats": each.repeats}
            | {"before_guard": each.before_guard, "after_guard": each.after_guard}
            for each in self.most_repeated
        ]
        return self._asdict() | {"most_repeated": most}


@reconciled
def tally_repeats(corpus: Corpus) -> RepeatTally:
    """Count repeats: times when somebody had to tell an agent again what an entry already says.

    This covers the store's own entries, and the rules in files such as AGENTS.md.
    """
    entries = queries.repeated(corpus.index)
    # When a new entry replaces an old one, it may copy the old entry's record of repeats. Use a
    # set, so that such a repeat is not counted twice.
    marks = {
        (repeat.day, repeat.tag or entry.id)
        for entry in entries
        for repeat in read_marks(entry.repeats)
    }
    months = Counter(day[:7] for day, _ in sorted(marks))
    counts = [
        _count(entry) for entry in entries if entry.state == "current" and read_marks(entry.repeats)
    ]
    guarded = [each for each in counts if is_guarding(each.entry)]
    return RepeatTally(
        total=len(marks),
        months=dict(months),
        most_repeated=sorted(counts, key=lambda each: -each.repeats)[:_MOST_REPEATED],
        guarded=len(guarded),
        before_guard=sum(each.before_guard for each in guarded),
        after_guard=sum(each.after_guard for each in guarded),
    )


def _count(entry: Entry) -> RepeatCount:
    repeats = read_marks(entry.repeats)
    after_guard = sum(bool(repeat.guard) for repeat in repeats)
    return RepeatCount(entry, len(repeats) - after_guard, after_guard)
