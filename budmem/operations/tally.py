"""Count a store's entries: by state, by label, by month, and by their use in this clone.

`stats`, the page's list and overview, and the exported site all count here, so their figures
agree, and each figure is the length or the sum of a list that can be shown.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple, get_args

from budmem.entry import Entry, is_guarding
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.filters import Filters
from budmem.recall.index.typed_secrets import screen_for
from budmem.store import Store
from budmem.store.local import activity_log, guard_state, recall_counts
from budmem.text.repeats import read_marks

NONE = "none"  # the label for entries that have no category or no date
# When entries are counted by store, the rules from files like AGENTS.md are counted under this name
# too, as if they were a store.
RULE_FILES = "rule files"

_STARTS = ("startup", "resume", "clear", "compact")
_MOST_PERIODS = 36
_SHORT_HISTORY = timedelta(days=180)  # up to this age, growth is counted by the week

# How often an entry was used, by the kind of use. See `usage_in`.
Usage = Counter[str]
_UNUSED = Usage()


def _is_current(entry: Entry) -> bool:
    return entry.state == "current"


def _is_given(usage: Usage) -> bool:
    return bool(usage["recalled"] or usage["at start"] or usage["loaded"])


def _times(kind: str) -> Callable[[Entry, Usage], int]:
    return lambda entry, usage: usage[kind] if _is_current(entry) else 0


# The groups in which entries are counted, here called states. Each function returns whether an
# entry belongs to the group, as for "retired". For a group that is based on usage, such as
# "recalled", the function returns a count instead: how often that entry was recalled.
STATES: dict[str, Callable[[Entry, Usage], int]] = {
    "current": lambda entry, _: _is_current(entry),
    "promoted": lambda entry, _: entry.promoted and _is_current(entry),
    "guarded": lambda entry, _: is_guarding(entry),
    "without cues": lambda entry, _: not entry.when and _is_current(entry),
    "retired": lambda entry, _: entry.state == "retired",
    "superseded": lambda entry, _: entry.superseded,
    "all": lambda *_: True,
    "recalled": _times("recalled"),
    "at start": _times("at start"),
    "loaded": _times("loaded"),
    "never recalled": lambda entry, usage: not usage["recalled"] and _is_current(entry),
    "never given": lambda entry, usage: not _is_given(usage) and _is_current(entry),
    # These counts include retired and superseded entries.
    "denials": lambda _, usage: usage["denials"],
    "raised": lambda _, usage: usage["raised"],
    "changed": lambda _, usage: usage["changed"],
    "repeated": lambda _, usage: usage["repeated"],
}
# The counts for these keys of `STATES` also include the rules in files like AGENTS.md. Such a rule
# can have guards, which the first four keys are about. It can also be "repeated", which means that
# a user had to tell an agent the rule again.
STATES_WITH_RULES = ("guarded", "denials", "raised", "changed", "repeated")

LABELS: dict[str, Callable[[Entry], Sequence[str]]] = {
    "service": lambda entry: entry.services,
    "category": lambda entry: [entry.category or NONE],
    "tag": lambda entry: entry.tags,
    "store": lambda entry: (
        [entry.store or "project", RULE_FILES] if entry.is_rule else [entry.store or entry.origin]
    ),
}


class Figure(NamedTuple):
    entries: int
    times: int  # the sum of the entries' counts, such as how often they were recalled


class GrowthStep(NamedTuple):
    first: date
    last: date
    added: int
    total: int  # the number of entries at the end of the period


class Growth(NamedTuple):
    unit: str
    periods: list[GrowthStep]
    undated: int


class Tally:
    """Computes statistics about a store's entries.

    `entries` is sorted newest first. It includes retired and superseded entries, and the rules from
    files like AGENTS.md.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        known_services: Iterable[str],
        usage: Mapping[str, Usage] | None = None,
    ) -> None:
        self.entries, self.known_services, self._usage = entries, known_services, usage or {}

    def having(self, state: str, *, with_rules: bool = False) -> list[tuple[Entry, int]]:
        """Return (entry, count) for each entry in the group `state`, the highest count first.

        `state` is a key of `STATES`. For "recalled", the count is how often the entry was recalled.
        For a yes-or-no group such as "retired", the count is always 1.
        """
        measure, with_rules = STATES[state], with_rules or state in STATES_WITH_RULES
        counted = (
            (entry, int(measure(entry, self._usage.get(entry.id, _UNUSED))))
            for entry in self.entries
            if with_rules or not entry.is_rule
        )
        return sorted((pair for pair in counted if pair[1]), key=lambda pair: -pair[1])

    def figure(self, state: str) -> Figure:
        found = self.having(state)
        return Figure(len(found), sum(times for _, times in found))

    def oldest(self, state: str) -> list[Entry]:
        entries = (entry for entry, _ in self.having(state))
        return sorted(entries, key=lambda entry: (entry.date or NONE, entry.time or ""))

    @cached_property
    def current(self) -> list[Entry]:
        return [entry for entry, _ in self.having("current")]

    def by_label(self, label: str) -> dict[str, int]:
        return count_labels(self.current, label, self.known_services)

    def by_month(self) -> dict[str, int]:
        return dict(Counter(sorted((entry.date or NONE)[:7] for entry in self.current)))

    def growth(self) -> Growth:
        """Count the current entries by week or month, up to today.

        Entries that are older than the first period count in that period's total.
        """
        last = date.today()
        days = [min(date.fromisoformat(each.date), last) for each in self.current if each.date]
        unit = "week" if last - min(days, default=last) <= _SHORT_HISTORY else "month"
        periods, total = list[GrowthStep](), len(days)
        while total and len(periods) < _MOST_PERIODS:
            first = last - timedelta(days=last.weekday() if unit == "week" else last.day - 1)
            added = sum(first <= day <= last for day in days)
            periods.append(GrowthStep(first, last, added, total))
            total, last = total - added, first - timedelta(days=1)
        return Growth(unit, periods[::-1], len(self.current) - len(days))


def count_labels(
    entries: Iterable[Entry], label: str, known_services: Iterable[str] = ()
) -> dict[str, int]:
    """Count the entries for each value of a label such as "tag", the most common value first.

    Case is ignored, as it is when filtering. A known service that no entry has is listed with 0.
    """
    typed = Counter(name for entry in entries for name in LABELS[label](entry))
    if label == "service":
        typed.update(dict.fromkeys(known_services, 0))
    spellings, counts = dict[str, str](), Counter[str]()
    for name, number in typed.items():
        counts[spellings.setdefault(name.lower(), name)] += number
    return dict(counts.most_common())


def tally(corpus: Corpus) -> Tally:
    """Gather a store's entries and their usage counts.

    Call this from a function decorated with `@reconciled`, so that the index matches the files.
    """
    entries, services = corpus.derived(_entries_and_services)
    usage = usage_in(corpus.store)
    # A repeat is a record that somebody had to state a rule again. An entry may have copied the
    # repeats of the entry that it superseded, so the same repeat can be on both. Count it once, for
    # the current entry: current entries are sorted last, so they overwrite the others in `holders`.
    repeated = sorted((entry for entry in entries if entry.repeats), key=_is_current)
    holders = {
        (repeat.day, repeat.tag or entry.id): entry.id
        for entry in repeated
        for repeat in read_marks(entry.repeats)
    }
    for entry_id in holders.values():
        usage[entry_id]["repeated"] += 1
    return Tally(entries, services, usage)


def _entries_and_services(corpus: Corpus) -> tuple[list[Entry], Sequence[str]]:
    named = Entry(id="", title="", text="", services=tuple(corpus.index.services()))
    entries = corpus.index.entries(Filters(superseded=True))
    if corpus.store.seen_from:
        # This store was opened alongside the user's main store. Both index the same rule files,
        # such as AGENTS.md, so drop those rules here to avoid counting them twice. Keep a rule only
        # if this store adds its own fields to it, such as guards. Such a rule has a `log_path`.
        entries = [entry for entry in entries if entry.log_path or not entry.is_rule]
    return entries, screen_for(corpus.store)(named).services


def usage_in(store: Store) -> defaultdict[str, Usage]:
    """Map each entry's id to how often the entry was used in this clone, by kind of use.

    "recalled" means that the entry was retrieved for a prompt, a file, a failure or a search.

    "at start" means that budmem sent it at the start of a conversation. "loaded" means that the
    agent read it at the start by itself, from a file like AGENTS.md. These two counts go back only
    as far as the local activity log does.

    The other kinds count what the entry's guards did, such as "denials" for tool calls that they
    blocked. See `guard_state.Event`.
    """
    usage = defaultdict[str, Usage](Usage)
    for entry_id, use in recall_counts.read(store).items():
        usage[entry_id]["recalled"] = use.recalls
    for event in get_args(guard_state.Event):
        for entry_id, times in guard_state.counts(store, event).items():
            usage[entry_id][event] = times
    for record in activity_log.read(store):
        if record.get("reason") in _STARTS:
            for entry_id in record.get("ids", ()):
                usage[entry_id]["loaded" if record.get("kind") == "loaded" else "at start"] += 1
    return usage


@reconciled
def stats(corpus: Corpus) -> tuple[Tally, dict[str, int]]:
    """Return the store's tally, and a dict with its file count and index and vector sizes."""
    index = corpus.index
    found = {"files": len(index.paths()), "index_bytes": 0, "vector_bytes": 0}
    for name, files in (
        (
            "index_bytes",
            index.file.path.parent.glob(f"{index.file.path.name}*") if index.file.path else (),
        ),
        ("vector_bytes", corpus.store.state_dir.glob("vectors-*")),
    ):
        for file in files:
            with suppress(OSError):  # skip a temporary file that another process has just removed
                found[name] += file.stat().st_size
    return tally(corpus), found
