"""Find the entries of a store that have gone bad or deserve promotion. Nothing is written."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from budmem.entry import Entry, fingerprint, is_guarding
from budmem.filenames import is_curated
from budmem.findings import Finding
from budmem.operations.promote import IMPORTANT, OFTEN
from budmem.operations.verify import Outdated, Progress, state_of_code, verify
from budmem.recall.context import curated_overflow
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.review import copies, rule_changes
from budmem.review.dead_links import DeadLink, find_dead_links, is_link
from budmem.review.dismissals import Dismissals
from budmem.store.local import uses
from budmem.store.local.uses import Use
from budmem.store.location import is_imported
from budmem.text import dates
from budmem.text.plurals import count
from budmem.text.repeat_marks import read_marks
from budmem.writing import repeating
from budmem.writing.lookup import name_of

KINDS = (
    "repeated",
    "detached",
    "rule-copies",
    "conflict",
    "duplicate",
    "related",
    "copies",
    "stale-link",
    "outdated",
    "promote",
    "unused",
)
ABOUT_CODE = ("outdated", "stale-link")
UNUSED_DAYS = 180
OFTEN_REPEATED = 2
_NAMED_IN_MESSAGE = 4


@dataclass(frozen=True)
class Case:
    """A finding, with what an answer needs. Of several entries, the first is the one to keep."""

    finding: Finding
    entries: tuple[Entry, ...] = ()
    link: DeadLink | None = None
    rule: Entry | None = None  # the likeliest one for a detached annotation


def review(corpus: Corpus, kinds: Collection[str] = KINDS) -> list[Case]:
    """The findings that are not dismissed, in the order of `KINDS`."""
    return review_with_gaps(corpus, kinds)[0]


@reconciled
def review_with_gaps(
    corpus: Corpus, kinds: Collection[str], progress: Progress | None = None
) -> tuple[list[Case], list[str]]:
    """The findings of `review`, and what could not be compared with the code."""
    by_row = queries.distinct_in_force(corpus.index)
    entries = list(by_row.values())
    rules = _rules(corpus, entries)
    dismissed, used = Dismissals(corpus.store), uses.read(corpus.store)
    cases: list[Case] = []
    if {"conflict", "duplicate", "related"} & set(kinds) and len(entries) > 1:
        from budmem.review.overlaps import find_overlaps

        overlaps = find_overlaps(corpus, by_row, rules)
        cases += [_pair("conflict", "contradicts", *pair) for pair in overlaps.conflicts]
        cases += map(_duplicate, overlaps.clusters)
        cases += [_pair("related", "is on the same subject as", *pair) for pair in overlaps.related]
    cases = [
        *_repeated(entries),
        *rule_cases(corpus),
        *_unfinished_successions(entries, cases),
        *cases,
    ]
    if "copies" in kinds:
        cases += [Case(finding, (entry,)) for finding, entry in copies.find(corpus)]
    dead = find_dead_links(corpus.store, entries) if "stale-link" in kinds else []
    # A rule file's scope does not say that such files exist.
    dead = [
        each
        for each in dead
        if each.successor or not (each.entry in rules and is_link(each.entry, each.path))
    ]
    cases += map(_stale_link, dead)
    unchecked: list[str] = []
    if "outdated" in kinds and not corpus.store.personal:
        verified = verify(corpus, progress=progress)
        cases += _outdated(verified.outdated, dead)
        unchecked = verified.unchecked
    if overflow := curated_overflow(corpus):
        cases.append(
            Case(Finding.of("promote", corpus.store.curated, 1, overflow, about=["budget"]))
        )
    logged = [entry for entry in entries if _is_only_logged(entry)]
    cases += _to_promote(logged, used)
    cases += _unused(logged, used)
    return [
        case for case in cases if case.finding.kind in kinds and not dismissed.cover(case.finding)
    ], unchecked


def rule_cases(corpus: Corpus) -> list[Case]:
    """What changes to the rule files have left behind."""
    cases = [
        Case(rule_changes.detached(tie), (tie.annotation,), rule=tie.rule)
        for tie in corpus.index.detached()
    ]
    return cases + [Case(finding) for finding in rule_changes.drifted_copies(corpus)]


@reconciled
def state_of(corpus: Corpus, kinds: Collection[str]) -> object:
    """Return a cache key for the findings of these kinds. The key does not cover use counts."""
    code = state_of_code(corpus.store) if {*ABOUT_CODE} & {*kinds} else None
    return (
        corpus.index.generation,
        corpus.store.config,
        Dismissals(corpus.store).ids,
        date.today(),
        code,
    )


def _rules(corpus: Corpus, entries: Iterable[Entry]) -> set[Entry]:
    """Return the entries that are rules of rule files, or imported copies of such rules."""
    texts = queries.rule_fingerprints(corpus.index)
    copies = {entry for entry in entries if is_imported(entry) and fingerprint(entry.text) in texts}
    return copies | {entry for entry in entries if entry.is_rule}


def _case(kind: str, message: str, entries: Sequence[Entry], link: DeadLink | None = None) -> Case:
    ids, about = (entry.id for entry in entries), [link.path] if link else []
    return Case(
        Finding.of(kind, entries[0].path, entries[0].line, message, ids, about=about),
        tuple(entries),
        link,
    )


def _name_and_place(entry: Entry) -> str:
    return f"{name_of(entry)} at {entry.path}:{entry.line}"


def _pair(kind: str, verb: str, newer: Entry, older: Entry) -> Case:
    return _case(kind, f"{name_of(newer)} {verb} {_name_and_place(older)}", [newer, older])


def _unfinished_successions(entries: Sequence[Entry], known: Iterable[Case]) -> list[Case]:
    """Find entries that name another under Supersedes while the other is still current.

    A hand edit or a crash can leave that state.
    """
    by_id = {entry.id: entry for entry in entries}
    reported = {case.finding.id for case in known}
    cases = []
    for new in entries:
        for old in (by_id[each] for each in new.supersedes if each in by_id and each != new.id):
            message = (
                f"{name_of(new)} says that it supersedes {_name_and_place(old)}, which is still"
                " current"
            )
            cases.append(_case("conflict", message, [new, old]))
    return [case for case in cases if case.finding.id not in reported]


def _duplicate(cluster: Iterable[Entry]) -> Case:
    """Make the case for a cluster of duplicates, with the entry to keep first.

    That is the entry that agents already see, or else the longest, or else the earliest.
    """
    first, *others = sorted(
        cluster,
        key=lambda e: (
            not e.is_rule,
            not is_curated(e.path),
            -len(e.text),
            e.date or "",
            e.path,
            e.line,
        ),
    )
    named = ", ".join(map(_name_and_place, others[:_NAMED_IN_MESSAGE]))
    if len(others) > _NAMED_IN_MESSAGE:
        named += f" and {len(others) - _NAMED_IN_MESSAGE:,} more"
    return _case("duplicate", f"{name_of(first)} is repeated by {named}", [first, *others])


def _stale_link(dead: DeadLink) -> Case:
    verb = "links to" if is_link(dead.entry, dead.path) else "names"
    fate = f"was renamed to {dead.successor}" if dead.successor else "is gone"
    return _case(
        "stale-link", f"{name_of(dead.entry)} {verb} {dead.path}, which {fate}", [dead.entry], dead
    )


def _outdated(outdated: Iterable[Outdated], dead: Iterable[DeadLink]) -> Iterator[Case]:
    """Yield the outdated entries, except those whose only evidence is reported as a stale link."""
    told = {(each.entry.id, each.path) for each in dead}
    for each in outdated:
        if not all((each.entry.id, evidence.about) in told for evidence in each.evidence):
            yield Case(each.finding, (each.entry,))


def _is_only_logged(entry: Entry) -> bool:
    return not entry.is_rule and not entry.promoted and not is_curated(entry.path)


def _repeated(entries: Iterable[Entry]) -> Iterator[Case]:
    """Yield the entries that had to be said again, the most repeated first.

    A finding's id depends on the repeats, so a new repeat undoes a dismissal.
    """
    found = [(entry, repeating.unanswered(entry)) for entry in entries if entry.repeats]
    for entry, repeats in sorted(found, key=lambda pair: -len(pair[1])):
        if not repeats or entry.state != "current":
            continue
        need = (
            "despite its guard, so it needs a better one"
            if is_guarding(entry)
            else "so it needs a guard"
        )
        times = f"{count(len(repeats), 'time')} (last on {repeats[-1].day})"
        message = f"{name_of(entry)} had to be said again {times}, {need}"
        marks = [repeat.spelled() for repeat in repeats]
        yield Case(
            Finding.of("repeated", entry.path, entry.line, message, [entry.id], about=marks),
            (entry,),
        )


def _to_promote(entries: Iterable[Entry], used: Mapping[str, Use]) -> Iterator[Case]:
    for entry in entries:
        recalls = used[entry.id].times if entry.id in used else 0
        reasons = []
        if entry.importance >= IMPORTANT:
            reasons.append(f"importance {entry.importance}")
        if recalls >= OFTEN:
            reasons.append(f"recalled {recalls:,} times")
        repeats = len(read_marks(entry.repeats))
        if repeats >= OFTEN_REPEATED:
            reasons.append(f"repeated {repeats:,} times")
        if reasons:
            yield _case(
                "promote", f"{name_of(entry)} is worth promoting: {', '.join(reasons)}", [entry]
            )


def _unused(entries: Iterable[Entry], used: Mapping[str, Use]) -> Iterator[Case]:
    since = dates.days_ago(UNUSED_DAYS).isoformat()
    for entry in entries:
        recalled = entry.id in used and used[entry.id].last >= since
        if (
            entry.date
            and entry.date < since
            and entry.importance < IMPORTANT
            and not (recalled or is_guarding(entry))
        ):
            message = (
                f"{name_of(entry)} is from {entry.date}, and was not recalled in this clone in"
                f" {UNUSED_DAYS} days"
            )
            yield _case("unused", message, [entry])
