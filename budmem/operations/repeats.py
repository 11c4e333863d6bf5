"""Record that somebody had to say an entry again, and count how often that happens."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, timedelta
from typing import Any, NamedTuple

from budmem.entry import Entry, is_guarding, to_json
from budmem.errors import InvalidInputError
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.store.local import journal
from budmem.text import dates
from budmem.text.plurals import count
from budmem.text.repeat_marks import Repeat, read_marks
from budmem.writing import annotating, editing, life_cycle, lookup, promoting, repeating

_MOST_REPEATED = 5


class Said(NamedTuple):
    """Which entry was said again, on what day, and where if that place has a link."""

    entry_id: str
    day: str
    link: str


class Recorded(NamedTuple):
    entry: Entry
    days: list[str]  # of its new repeats; none if their links had been counted already

    def describe(self, *, dry_run: bool = False) -> str:
        name = lookup.name_of(self.entry)
        if not self.days:
            return f"That repeat of {name} is counted already."
        verb = "Would record" if dry_run else "Recorded"
        total = len(read_marks(self.entry.repeats))
        told = f"{verb} {count(len(self.days), 'repeat')} of {name}, which makes {total:,}."
        if repeating.unanswered(self.entry):
            told += " It needs a better guard." if is_guarding(self.entry) else " It needs a guard."
        return told

    def as_json(self) -> dict[str, Any]:
        return {"entry": to_json(self.entry), "days": self.days}


def read_said(given: str) -> Said:
    """Read `ID`, `ID@DAY` or `ID@DAY@LINK`."""
    entry_id, _, rest = given.partition("@")
    spelled_day, _, link = rest.partition("@")
    day = dates.parse_day(spelled_day) if spelled_day else date.today()
    # Allow tomorrow, which it may already be in the speaker's time zone.
    if day > date.today() + timedelta(days=1):
        raise InvalidInputError(f"{day} is in the future. Give the day on which it was said.")
    return Said(entry_id, day.isoformat(), link.strip())


@reconciled
def record(corpus: Corpus, given: Sequence[str], *, dry_run: bool = False) -> list[Recorded]:
    """Add a repeat for each of `given`, as `read_said` reads them. One refusal stops them all."""
    sayings = [read_said(each) for each in given]
    with ExitStack() as locks:
        owners = {
            lookup.owner_of_cues(corpus, lookup.get(corpus, said.entry_id)) for said in sayings
        }
        if not dry_run:
            for owner in sorted(owners, key=lambda each: each.store.root):
                locks.enter_context(owner.store.locked())
            corpus.refresh()
        planned = _plan(corpus, sayings)
        written = {
            entry: _write(corpus, entry, new, dry_run=dry_run) for entry, new in planned.items()
        }
    return [
        Recorded(written[entry], [repeat.day for repeat in new]) for entry, new in planned.items()
    ]


def _plan(corpus: Corpus, sayings: Iterable[Said]) -> dict[Entry, list[Repeat]]:
    """Each entry's new repeats. Whatever could refuse a write is checked here, before the first."""
    planned: dict[Entry, list[Repeat]] = {}
    for said in sayings:
        # A guard's digest is of its patterns as they were typed.
        entry = lookup.get(corpus.unscreened, said.entry_id)
        life_cycle.check_revivable(corpus, entry)
        if entry.state == "retired":
            raise InvalidInputError(
                f"{entry.id} is retired. If it holds again, first run `budmem restore {entry.id}`."
            )
        owner = lookup.owner_of_cues(corpus, entry)
        editing.writable_paths(owner, entry, always=True)
        repeat = repeating.new_repeat(owner.store, entry, said.day, said.link)
        new = planned.setdefault(entry, [])
        if repeat.tag not in {known.tag for known in (*read_marks(entry.repeats), *new)}:
            new.append(repeat)
    annotating.refuse_private(corpus, [entry for entry in planned if entry.is_rule])
    return planned


def _write(corpus: Corpus, entry: Entry, new: Sequence[Repeat], *, dry_run: bool) -> Entry:
    def with_new(marks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted([*marks, *(repeat.spelled() for repeat in new)]))

    owner = lookup.owner_of_cues(corpus, entry)
    if dry_run or not new:
        return replace(editing.as_shown(owner, entry), repeats=with_new(entry.repeats))
    with journal.timed(owner.store, "repeat", id=entry.id):
        if entry.is_rule:
            return annotating.annotate(owner, {entry: {"repeats": with_new(entry.repeats)}})[0]
        entry = promoting.tied(owner, entry)
        return editing.change(owner, entry, {"repeats": with_new(entry.repeats)})


class Count(NamedTuple):
    """A current entry's repeats, split by whether the entry had a guard at the time."""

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
    """The figures on repeats that `status`, `stats` and the web page show first."""

    total: int  # with the repeats of entries that have ended since
    months: dict[str, int]  # the earliest first
    most_repeated: list[Count]
    guarded: int  # the repeated entries that have a guard now, which the next two figures are about
    before_guard: int
    after_guard: int

    @property
    def about_guards(self) -> str:
        if not self.guarded:
            return "No repeated rule has a guard yet."
        return (
            f"{count(self.guarded, 'rule')} with a guard: {count(self.before_guard, 'repeat')}"
            f" before it, {self.after_guard:,} after."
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
    """Count the repeats of one store's entries, and of the rules that it annotates."""
    entries = queries.repeated(corpus.index)
    # A successor may hold the marks of the entry that it replaced, so count each mark once.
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


def _count(entry: Entry) -> Count:
    repeats = read_marks(entry.repeats)
    after_guard = sum(bool(repeat.guard) for repeat in repeats)
    return Count(entry, len(repeats) - after_guard, after_guard)
