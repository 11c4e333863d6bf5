"""The steps of `intake.admit` that differ for an import: how its entries are checked, and how they are written."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from budmem.curate.arrivals import Register
from budmem.curate.comparing.duplicates import find_matches
from budmem.curate.plans import Plan, held_back, merged
from budmem.entry import AddResult, Entry, Match, is_curated
from budmem.errors import BudmemError, StoreError
from budmem.markdown import placing
from budmem.recall.corpus import Corpus
from budmem.store import Store, documents
from budmem.store.location import log_date


def check(corpus: Corpus, plans: Sequence[Plan]) -> None:
    """Give each plan its result or its refusal, and its log entry if that is to be written."""
    register = Register(corpus)
    has_entries = bool(corpus.index.select("origin != 'instructions' LIMIT 1"))
    for plan in plans:
        assert plan.place
        try:
            entry, known = register.identify(plan.entry)
            entry, logged = register.settle(entry, plan.place)
            plan.result = _judge(corpus, plan, entry, known, has_entries=has_entries)
        except BudmemError as error:
            plan.refusal = error
            continue
        plan.logged = logged if plan.result.status == "added" or (known and _lacks_its_log(known, entry)) else None


def _judge(corpus: Corpus, plan: Plan, entry: Entry, known: Entry | None, *, has_entries: bool) -> AddResult:
    if known:
        return held_back([Match(known, "duplicate", 1.0)])
    if plan.merge:
        return merged(corpus, plan.merge, entry)
    if plan.answered or not has_entries:
        return AddResult("added", entry)
    replaced = [old for old_id in entry.supersedes for old in corpus.index.select("id = ? AND NOT superseded", old_id)]
    matches = [Match(old, "conflict", 1.0) for old in replaced if old.origin != "instructions"]
    if not (matches or entry.superseded):
        matches = [*plan.suspects] or find_matches(corpus, entry.text, by_meaning=False, instructions=False, limit=1)
    return held_back(matches) if matches else AddResult("added", entry)


def _lacks_its_log(known: Entry, entry: Entry) -> bool:
    """Whether a file holds this very entry with no log entry, as an import that was cut short leaves it."""
    same = (known.id, known.path, known.text) == (entry.id, entry.path, entry.text)
    return same and bool(known.line) and not known.log_path


def write(store: Store, plans: Sequence[Plan]) -> None:
    """A file that cannot be written refuses the plans that it was to hold, and no others."""
    found = [(plan, plan.result.entry) for plan in plans if plan.result.entry]
    added = [(entry, plan.logged) for plan, entry in found if plan.result.status == "added"]
    owed = [plan.logged for plan in plans if plan.logged and plan.result.status == "duplicate"]
    heads = {entry.id: plan.place.table_head for plan, entry in found if plan.place}
    # MEMORY.md first: a crash here leaves bullets without their logs, which the next import adds.
    failed = _write_file(store, store.curated, [entry for entry, _ in added if is_curated(entry.path)], heads)
    plain = [entry for entry, _ in added if not is_curated(entry.path)]
    promoted = [logged for entry, logged in added if logged and entry.id not in failed]
    for path, entries in _by_log(plain, promoted + owed).items():
        failed |= _write_file(store, path, entries, heads)
    for plan, entry in found:
        plan.refusal = failed.get(entry.id)


def _by_log(plain: Sequence[Entry], promoted: Sequence[Entry]) -> dict[str, list[Entry]]:
    """Each log's entries in their own order, with those of bullets fitted in by their times."""
    logs: defaultdict[str, tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
    for entry in plain:
        logs[entry.path][0].append(entry)
    for entry in sorted(promoted, key=_time):
        logs[entry.path][1].append(entry)
    return {path: list(heapq.merge(*both, key=_time)) for path, both in logs.items()}


def _time(entry: Entry) -> str:
    return entry.time or ""


def _write_file(store: Store, path: str, entries: list[Entry], heads: Mapping[str, str]) -> dict[str, StoreError]:
    """Returns, by id, why the entries could not be written."""
    if not entries:
        return {}
    place = partial(placing.place, entries=entries, day=log_date(path), heads=heads)
    try:
        documents.extend(store, path, entries, place)
    except StoreError:
        try:
            # In a file that is one entry as a whole, only a log entry stands apart.
            documents.extend(store, path, entries, partial(place, bullets=False))
        except StoreError as error:
            return dict.fromkeys((entry.id for entry in entries), error)
    return {}
