"""Find the entries that code changes may have outdated, and confirm those that are still true."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date

from budmem.entry import MAX_LIST, Entry, derived_id
from budmem.errors import GitError, InvalidInputError
from budmem.findings import Evidence, Finding, summary_of
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.review.dismissals import Dismissals, dismiss
from budmem.store import Store, disk, listing
from budmem.store.git import git, trees
from budmem.store.git.code_history import Versions
from budmem.store.git.diffs import FileChange
from budmem.store.local import verify_cache
from budmem.store.local.verify_cache import CodeState, Verdict
from budmem.writing import lookup

Progress = Callable[[int, int], None]

_MOST_NAMED = 3


@dataclass(frozen=True)
class Verification:
    checked: int
    outdated: list[Finding]
    unchecked: list[str]  # messages on what could not be checked, and why


@reconciled
def verify(
    corpus: Corpus, *, base: str | None = None, progress: Progress | None = None
) -> Verification:
    """Compare the current entries with the code, and report those that may be outdated.

    `base` is a git revision, such as "main". If it is given, only the code changes since this
    branch forked from `base` can make an entry outdated.
    """
    store, entries = corpus.store, list(queries.distinct_in_force(corpus.index).values())
    start = None if base is None else trees.merge_base(store, base)
    found, unchecked = _verdicts(store, entries, progress, are_all=True, since=start)
    if start:
        own = {"", *git.commits_since(store.base, start)}
        found = {
            entry: Verdict(tuple(e for e in each.evidence if e.commit in own))
            for entry, each in found.items()
        }
    return Verification(len(entries), open_findings(store, found.items()), unchecked)


def verify_one(corpus: Corpus, entry: Entry) -> Finding | None:
    """Compare one entry with the code, and return a finding if it may be outdated, or else None.

    Personal, shared, superseded and retired entries are not checked.
    """
    if entry.is_from_outside or entry.superseded or entry.stale:
        return None
    store = corpus.holder_of(entry).store
    return next(iter(open_findings(store, _verdicts(store, [entry], None)[0].items())), None)


def state_of_code(store: Store) -> CodeState | None:
    """Return a cache key for HEAD and the uncommitted changes, or None if git fails."""
    with suppress(GitError):
        head = git.head(store.repo)
        return _uncommitted(head, Versions(store.base, head.commit))[0]
    return None


def open_findings(store: Store, found: Iterable[tuple[Entry, Verdict]]) -> list[Finding]:
    """Return the findings on outdated entries that nobody has confirmed or dismissed."""
    unseen = (
        (entry, tuple(each for each in own.evidence if each.digest not in entry.confirmed))
        for entry, own in found
    )
    outdated = [_finding(entry, evidence) for entry, evidence in unseen if evidence]
    dismissed = Dismissals(store).ids if outdated else ()
    return [each for each in outdated if each.id not in dismissed]


def _finding(entry: Entry, evidence: tuple[Evidence, ...]) -> Finding:
    message = f"{lookup.name_of(entry)} may be outdated: {summary_of(evidence)}"
    changes = [each for each in evidence if not each.is_path] or evidence
    about = sorted(each.digest for each in changes)
    return Finding.on("outdated", [entry], message, about=about, evidence=evidence)


@reconciled
def confirm(corpus: Corpus, ids: Sequence[str]) -> list[Entry]:
    """Record that entries are still true, although `verify` has reported them as outdated.

    `verify` then stops reporting the evidence that it has found so far, such as a deleted file.
    Each of `ids` is the id of an entry, or of a finding from `verify`. All are looked up before
    anything is written.
    """
    from budmem.writing import editing

    unknown = [given for given in ids if not lookup.with_prefix(corpus, given)]
    by_finding = {each.id: each.entry for each in verify(corpus).outdated} if unknown else {}
    entries = list(
        dict.fromkeys(
            by_finding.get(given.strip().lower()) or lookup.get(corpus, given) for given in ids
        )
    )
    if corpus.store.personal or any(entry.is_personal for entry in entries):
        raise InvalidInputError(
            "A personal entry belongs to no repository, so there is nothing to confirm."
        )
    foreign = next((entry for entry in entries if entry.store), None)
    if foreign:
        corpus.holder_of(foreign).store.refuse_if_included()
        raise InvalidInputError(
            f"{foreign.id} is of another store. Confirm it there, with `--store {foreign.store}`."
        )
    found, _ = _verdicts(corpus.store, entries, None)
    # A confirmation is written into the entry, but budmem never writes to rule files such as
    # CLAUDE.md. So for a rule from such a file, dismiss its finding instead.
    if findings := open_findings(corpus.store, (pair for pair in found.items() if pair[0].is_rule)):
        dismiss(corpus.store, findings)
    own, today = [entry for entry in entries if not entry.is_rule], date.today().isoformat()
    seen = [(today, *dict.fromkeys(each.digest for each in found[entry].evidence)) for entry in own]
    with (
        editing.journaled(corpus, "edit", own, fields=["confirmed"]),
        editing.locked(corpus, own) as now,
    ):
        changes = {e: {"confirmed": marks[:MAX_LIST]} for e, marks in zip(now, seen, strict=True)}
        confirmed = dict(zip(own, editing.change_all(corpus, changes), strict=True))
    return [confirmed.get(entry, entry) for entry in entries]


def _verdicts(
    store: Store,
    entries: Sequence[Entry],
    progress: Progress | None,
    *,
    are_all: bool = False,
    since: str | None = None,
) -> tuple[dict[Entry, Verdict], list[str]]:
    """Compare entries with the code. Return verdicts, and messages on what was not checked."""
    if store.personal:
        return dict.fromkeys(entries, Verdict()), [
            "Personal entries belong to no repository, so none was checked."
        ]
    try:
        head = git.head(store.repo)
        found = _compared(store, head, entries, progress, are_all, since)
    except GitError as error:
        return _by_links(store, dict.fromkeys(entries, Verdict())), [
            f"Only links were checked. {error}"
        ]
    unchecked = []
    if undated := sum(not each.is_dated for each in found.values()):
        unchecked.append(
            f"Entries with no date and no commit were compared with HEAD only: {undated:,}."
        )
    if long := [entry.id for entry, each in found.items() if not each.is_whole]:
        more = f" and {len(long) - _MOST_NAMED:,} more" if len(long) > _MOST_NAMED else ""
        named = ", ".join(long[:_MOST_NAMED])
        unchecked.append(f"Entries that are so long that only a part was read: {named}{more}.")
    if any(each.lacks_files for each in found.values()):
        unchecked.append(
            "This clone lacks some versions of its files, as a partial clone does, so changes to"
            " them were not seen."
        )
    early = {entry: each for entry, each in found.items() if each.is_early}
    if head.is_shallow and early:
        found |= _by_links(store, early)
        unchecked.append(
            "This clone is shallow, so changes before its first commit were not seen. Entries"
            f" that may be older: {len(early):,}. {git.FULL_HISTORY}"
        )
    return found, unchecked


def _compared(
    store: Store,
    head: git.Head,
    entries: Sequence[Entry],
    progress: Progress | None,
    are_all: bool,
    since: str | None,
) -> dict[Entry, Verdict]:
    with closing(Versions(store.base, head.commit)) as versions:
        code, uncommitted = _uncommitted(head, versions)
        known = {
            entry: each
            for entry, (state, each) in verify_cache.read(store, entries).items()
            if state == code
        }
        if unknown := [entry for entry in entries if entry not in known]:
            from budmem.verifying.compare_and_explain import compare

            known |= compare(store, versions, unknown, uncommitted, progress, since)
            # With `since`, the verdicts cover only part of the history, so do not cache them.
            if since is None:
                verify_cache.write(store, code, known, are_all=are_all)
    return {entry: known[entry] for entry in entries}


def _uncommitted(head: git.Head, versions: Versions) -> tuple[CodeState, list[FileChange]]:
    """Return a cache key for the working tree's code, and the uncommitted changes since HEAD."""
    change = [file for file in versions.uncommitted() if not listing.quotes_rules(file.path)]
    stamps = [ascii(file) for file in change]
    for file in change:
        with suppress(OSError):
            stamps.append(disk.stamp(os.lstat(versions.repo / file.path)))
    return CodeState(*head, derived_id(*stamps) if change else ""), change


def _by_links(store: Store, found: dict[Entry, Verdict]) -> dict[Entry, Verdict]:
    """For each entry that links to a missing file, add that as evidence that it is outdated.

    This is the fallback when git history is unavailable or incomplete. The history then cannot show
    whether the file ever existed, so assume that it existed and was deleted.
    """
    from budmem.review.dead_links import missing_links

    for entry, path in missing_links(store, list(found)):
        if all(each.about != path for each in found[entry].evidence):
            found[entry] = found[entry]._replace(
                evidence=(*found[entry].evidence, Evidence.of_path(path))
            )
    return found
