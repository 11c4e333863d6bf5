"""Find the entries of a store that need attention or deserve promotion. Nothing is written."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date

from budmem.config import is_curated
from budmem.entry import Entry, fingerprint, is_guarding
from budmem.findings import Finding
from budmem.operations.promote import IMPORTANT, worth_promoting
from budmem.operations.repeats import unanswered
from budmem.operations.verify import Progress, state_of_code, verify
from budmem.recall.context import curated_overflow
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.review import drifted_copies
from budmem.review.dead_links import find_dead_links, is_link
from budmem.review.dismissals import Dismissals
from budmem.store.local import recall_counts
from budmem.store.local.recall_counts import Use
from budmem.store.location import is_imported
from budmem.text import date_formats
from budmem.text.plurals import count
from budmem.writing.lookup import name_and_place, name_of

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


def review(corpus: Corpus, kinds: Collection[str] = KINDS) -> list[Finding]:
    """Return the undismissed findings of these kinds, in the order of `KINDS`."""
    return review_with_gaps(corpus, kinds)[0]


@reconciled
def review_with_gaps(
    corpus: Corpus, kinds: Collection[str], progress: Progress | None = None
) -> tuple[list[Finding], list[str]]:
    """Return the findings that nobody has dismissed, and messages on what could not be checked.

    The messages come from the check that compares entries with the code. For example, one says that
    a shallow clone lacks the older commits.
    """
    by_row = queries.distinct_in_force(corpus.index)
    entries = list(by_row.values())
    rules = _rules(corpus, entries)
    overlaps: list[Finding] = []
    if {"conflict", "duplicate", "related"} & set(kinds) and len(entries) > 1:
        from budmem.review.overlaps import find_overlaps

        overlaps = find_overlaps(corpus, by_row, rules)
    found = [
        *_repeated(entries),
        *map(drifted_copies.detached, corpus.index.detached()),
        *drifted_copies.drifted_copies(corpus),
        *_unfinished_successions(entries, overlaps),
        *overlaps,
    ]
    if "copies" in kinds:
        found += drifted_copies.find(corpus)
    dead = find_dead_links(corpus.store, entries) if "stale-link" in kinds else []
    # A rule file can list the paths that it applies to, and each of its rules then links to those
    # paths. It is no fault if such a path does not exist. So report the path only if it is known to
    # have moved, in which case `target` is its new location.
    dead = [
        each
        for each in dead
        if each.target or not (each.entry in rules and is_link(each.entry, each.dead_path))
    ]
    found += dead
    unchecked: list[str] = []
    if "outdated" in kinds and not corpus.store.personal:
        verified = verify(corpus, progress=progress)
        found += _beyond_dead_links(verified.outdated, dead)
        unchecked = verified.unchecked
    if overflow := curated_overflow(corpus):
        found.append(Finding.of("promote", corpus.store.curated, 1, overflow, about=["budget"]))
    logged = [entry for entry in entries if _is_only_logged(entry)]
    for entry, reason in worth_promoting(corpus, logged, by_category=False):
        found.append(
            Finding.on("promote", [entry], f"{name_of(entry)} is worth promoting: {reason}")
        )
    found += _unused(logged, recall_counts.read(corpus.store))
    dismissed = Dismissals(corpus.store)
    return [each for each in found if each.kind in kinds and not dismissed.cover(each)], unchecked


@reconciled
def state_of(corpus: Corpus, kinds: Collection[str]) -> object:
    """Return a cache key that changes when the review findings of these kinds may have changed.

    The key ignores how often entries were recalled, although some findings depend on that.
    """
    code = state_of_code(corpus.store) if {*ABOUT_CODE} & {*kinds} else None
    return (
        corpus.index.generation,
        corpus.store.config,
        Dismissals(corpus.store).ids,
        date.today(),
        code,
    )


def _rules(corpus: Corpus, entries: Iterable[Entry]) -> set[Entry]:
    """Return the entries that are in a rule file such as AGENTS.md, or are copies of such rules.

    A copy is an entry that was imported into the store and has the same text as a rule.
    """
    texts = queries.rule_fingerprints(corpus.index)
    copies = {entry for entry in entries if is_imported(entry) and fingerprint(entry.text) in texts}
    return copies | {entry for entry in entries if entry.is_rule}


def _unfinished_successions(entries: Sequence[Entry], known: Iterable[Finding]) -> list[Finding]:
    """Return a conflict for each entry that is still current although another supersedes it.

    A hand edit or a crash can leave that state. Findings that are in `known` are left out.
    """
    by_id = {entry.id: entry for entry in entries}
    reported = {finding.id for finding in known}
    findings = []
    for new in entries:
        for old in (by_id[each] for each in new.supersedes if each in by_id and each != new.id):
            message = (
                f"{name_of(new)} says that it supersedes {name_and_place(old)}, which is still"
                " current"
            )
            findings.append(Finding.on("conflict", [new, old], message))
    return [finding for finding in findings if finding.id not in reported]


def _beyond_dead_links(outdated: Iterable[Finding], dead: Iterable[Finding]) -> Iterator[Finding]:
    """Yield the `outdated` findings, except those that only repeat a dead link.

    An entry can look outdated because a file that it names is gone. If `dead` already reports each
    such file, and there is no other evidence, the finding is skipped.
    """
    told = {(each.entry.id, each.dead_path) for each in dead}
    for each in outdated:
        if not all((each.entry.id, evidence.about) in told for evidence in each.evidence):
            yield each


def _is_only_logged(entry: Entry) -> bool:
    return not entry.is_rule and not entry.promoted and not is_curated(entry.path)


def _repeated(entries: Iterable[Entry]) -> Iterator[Finding]:
    """Yield a finding for each entry that people had to tell an agent again, most often first.

    `entry.repeats` records each such occasion. The finding's id is derived from those records. So
    if the user dismisses the finding, it comes back when another occasion is recorded.
    """
    found = [(entry, unanswered(entry)) for entry in entries if entry.repeats]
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
        yield Finding.on("repeated", [entry], message, about=marks)


def _unused(entries: Iterable[Entry], used: Mapping[str, Use]) -> Iterator[Finding]:
    since = date_formats.days_ago(UNUSED_DAYS).isoformat()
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
            yield Finding.on("unused", [entry], message)
