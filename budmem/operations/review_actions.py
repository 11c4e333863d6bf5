"""Apply the user's answers to review findings, and describe the result of each in a sentence."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

from budmem.entry import Entry, by_prefix
from budmem.errors import InvalidInputError
from budmem.findings import Finding
from budmem.operations.edit import edit, fold
from budmem.operations.promote import promote
from budmem.operations.review import ABOUT_CODE, KINDS, review
from budmem.operations.verify import confirm
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.recall.links import repository_path
from budmem.review import dead_links, dismissals, drifted_copies
from budmem.secrets.filter import SecretFilter
from budmem.store import writer
from budmem.store.local import activity_log
from budmem.writing import annotating, editing, life_cycle, lookup
from budmem.writing.drafts import accepted

log = logging.getLogger(__name__)

# Maps each way to answer a review finding to the kinds of finding that accept that answer.
ANSWERS = {
    "merge": ("duplicate", "related"),
    "supersede": ("conflict", "duplicate", "related"),
    "fix": ("stale-link", "copies", "detached"),
    "confirm": ("outdated",),
    "promote": ("promote", "unused"),
    "retire": KINDS,
    "dismiss": KINDS,
}
KEEPS_ONE = ("merge", "supersede", "retire")
# Answers that can also be applied directly to an entry that has no finding.
_FOR_ENTRIES = ("confirm", "promote", "retire")
_IN_ONE_WRITE = (*_FOR_ENTRIES, "dismiss")
# The `kind` of a placeholder finding. Such a finding reports no problem. It wraps an entry so that
# an answer such as "retire" can be applied to that entry.
_ENTRY = "entry"
_ANSWERED = "{} is already answered."
# The kinds of finding that are quick to compute, since entries need not be compared pairwise.
_QUICK_KINDS = (*ABOUT_CODE, "copies", "unused", "detached", "rule-copies")


class Answered(NamedTuple):
    answer: str
    id: str
    message: str
    merged: Entry | None = None  # the entry that a merge has kept


def answers_for(finding: Finding) -> list[str]:
    """Return the answers, such as "merge" or "retire", that can be applied to a finding.

    budmem never edits rule files, so an answer is left out if it would have to change a rule.
    """
    writable = sum(not entry.is_rule for entry in finding.entries)
    needed = {"merge": 2, "confirm": 0, "dismiss": 0}
    return [
        name
        for name, kinds in ANSWERS.items()
        if finding.kind in kinds and writable >= needed.get(name, 1)
    ]


def on_entry(entry: Entry) -> Finding:
    """Wrap an entry in a placeholder finding, so that an answer can be applied directly to it."""
    return Finding(entry.id, _ENTRY, entry.path, entry.line, "", entries=(entry,))


@reconciled
def named(corpus: Corpus, answers: Mapping[str, Sequence[str]]) -> list[tuple[str, Finding]]:
    """Resolve the ids that the user gave with each answer, and return (answer, finding) pairs.

    `answers` maps an answer, such as "merge", to ids of review findings or of entries. The answers
    "confirm", "promote" and "retire" can act on any entry, so the entry is wrapped in a placeholder
    finding. For any other answer, an entry's id stands for the open findings about that entry.
    """
    if not all(given.strip() for ids in answers.values() for given in ids):
        raise InvalidInputError(
            "The id is empty. `budmem review` shows the ids of findings and entries."
        )
    dismissed = dismissals.Dismissals(corpus.store).ids
    quick, every = (cache(partial(review, corpus, kinds)) for kinds in (_QUICK_KINDS, KINDS))
    steps: list[tuple[str, Finding]] = []
    for answer, ids in answers.items():
        for given in (each.strip().lower() for each in ids):
            is_entry = any(entry.id == given for entry in lookup.with_prefix(corpus, given))
            if answer == "dismiss" and given in dismissed:
                log.info("%s is already dismissed.", given)
            elif answer == "dismiss" and "+" in given:
                # `ID+ID` dismisses a pair of entries, even if review does not report that pair now.
                pair = [lookup.get(corpus, each) for each in given.split("+", 1)]
                steps.append((answer, Finding.on("conflict", pair, "")))
            elif is_entry and answer in _FOR_ENTRIES:
                steps.append((answer, on_entry(lookup.get(corpus, given))))
            else:
                is_quick = (is_entry and answer == "fix") or any(
                    each.id == given for each in quick()
                )
                found = _targets(corpus, answer, given, quick() if is_quick else every())
                steps += [(answer, finding) for finding in found]
    return list(dict.fromkeys(steps))


def _targets(corpus: Corpus, answer: str, given: str, findings: Sequence[Finding]) -> list[Finding]:
    """Return the review findings that `answer`, such as "merge", should be applied to.

    `given` is the id of a finding or of an entry, or a prefix of such an id. Raise
    InvalidInputError if the finding does not accept this answer.
    """
    by_id = {finding.id: finding for finding in findings}
    ids = [*by_id, *(entry.id for entry in lookup.with_prefix(corpus, given))]
    found = by_prefix(
        ids, given, "open finding and no entry", "`budmem review` lists what is open."
    )
    if found not in by_id:
        entry = lookup.get(corpus, found)
        return (
            [on_entry(entry)] if answer in _FOR_ENTRIES else _findings_of(entry, answer, findings)
        )
    finding = by_id[found]
    possible = answers_for(finding)
    if answer not in possible:
        if finding.entries and len(possible) == 1:
            # If the entry is a rule in a file such as CLAUDE.md, `lookup.owner` raises an error
            # that says to edit the file by hand. That helps more than the error below.
            lookup.owner(corpus, finding.entry)
        flags = ", ".join(f"--{name}" for name in possible)
        raise InvalidInputError(f"--{answer} does not answer {found}. These do: {flags}.")
    return [finding]


def _findings_of(entry: Entry, answer: str, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings on `entry` that accept `answer`. Raise an error if there are none.

    For the answers "merge" and "supersede", each finding is reordered so that the entry to keep
    comes first. "merge" keeps `entry`, while "supersede" replaces `entry` with the other entry.
    This agrees with `budmem add`, where `--merge ID` keeps ID and `--supersedes ID` replaces it.
    """
    found = [
        finding
        for finding in findings
        if entry.id in finding.ids and answer in answers_for(finding)
    ]
    if not found:
        raise InvalidInputError(f"{entry.id} has no open finding that --{answer} answers.")
    if answer == "supersede" and len(found) > 1:
        named = ", ".join(f"{finding.id} ({finding.kind})" for finding in found)
        raise InvalidInputError(
            f"{entry.id} is in {len(found)} findings: {named}. Name one of them."
        )
    if answer == "supersede":
        winner = next(other for other in found[0].entries if other.id != entry.id)
        return [replace(found[0], entries=(winner, entry))]
    return [keeping(finding, entry.id) for finding in found] if answer == "merge" else found


def keeping(finding: Finding, entry_id: str) -> Finding:
    """Return the finding with `entry_id` moved first, which marks it as the entry to keep."""
    if len(finding.entries) < 2:
        raise InvalidInputError("--keep is for a finding on several entries.")
    advice = f"--keep must be one of {_ids(finding.entries)}."
    kept = by_prefix(finding.ids, entry_id, "entry of that finding", advice)
    return replace(finding, entries=tuple(sorted(finding.entries, key=lambda e: e.id != kept)))


def is_open(corpus: Corpus, finding: Finding) -> bool:
    return bool(still_open(corpus, [finding]))


@reconciled
def still_open(corpus: Corpus, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings that are still unresolved, with their entries reloaded from the index."""
    found = []
    has_copies = any(finding.kind == "copies" for finding in findings)
    differing = {finding.id for finding in drifted_copies.find(corpus)} if has_copies else set()
    for finding in findings:
        indexes = ((corpus.holder_of(entry).index, entry.id) for entry in finding.entries)
        now = [each for index, key in indexes for each in queries.with_id(index, key)[:1]]
        promoting = finding.kind in ANSWERS["promote"]
        is_settled = any(each.state != "current" or (promoting and each.promoted) for each in now)
        if finding.kind == _ENTRY:
            is_settled = False
        elif finding.kind == "copies":
            # This finding says that an entry's copy in MEMORY.md differs from its copy in a log. It
            # is resolved only when the two agree. A retired state does not count as resolving it,
            # since the entry may have been retired before the review.
            is_settled = finding.id not in differing
        elif finding.kind == "detached":
            is_settled = any(each.state != "detached" for each in now)
        if len(now) == len(finding.entries) and not is_settled:
            found.append(replace(finding, entries=tuple(now)))
    return found


def apply(
    corpus: Corpus,
    answer: str,
    finding: Finding,
    *,
    to: str | None = None,
    wording: str | None = None,
) -> str:
    """Apply one answer to a review finding, and return a sentence that describes the result.

    `to` is for the answer "fix". If the finding is a dead link, `to` is the new path. The finding
    may instead be about guards or search hints that were saved for a rule in a file such as
    CLAUDE.md, when that rule can no longer be found. Then `to` is the id of the rule to move them
    to.

    `wording` is for the answer "merge", and is the text of the merged entry. By default the
    entries' texts are combined.
    """
    if answer in _IN_ONE_WRITE:
        return _apply_to_all(corpus, answer, [finding])[0]
    if finding.dead_path:
        return _fix_links(corpus, [finding], to)[0]
    with corpus.store.locked():
        if not is_open(corpus, finding):
            return _ANSWERED.format(finding.id)
        if answer == "merge":
            return _merge(corpus, finding, wording)
        if answer == "supersede":
            return _supersede(corpus, finding)
        with editing.journaled(corpus, "edit", finding.entries):
            if finding.kind == "detached":
                return _attach(corpus, finding, to)
            drifted_copies.reconcile(corpus, finding.entry)
        return f"MEMORY.md and the log now agree on {finding.entry.id}."


@reconciled
def _apply_to_all(corpus: Corpus, answer: str, findings: Sequence[Finding]) -> list[str]:
    """Dismiss, confirm, promote or retire several findings in one write. Return a message each."""
    if answer == "dismiss":
        dismissals.dismiss(corpus.store, findings)
        return [f"Dismissed {finding.id} ({finding.kind})." for finding in findings]
    if answer == "confirm":
        confirm(corpus, [finding.entry.id for finding in findings])
        return [f"Confirmed {lookup.name_of(finding.entry)}." for finding in findings]
    with corpus.store.locked():
        chosen: dict[str, list[Entry]] = {}
        entries: dict[str, Entry] = {}
        for finding in still_open(corpus, findings):
            # Skip this finding if one of its entries was already chosen for an earlier finding.
            # Retiring or promoting that entry resolves both findings.
            if entries.keys().isdisjoint(finding.ids):
                others = finding.entries[1:]
                chosen[finding.id] = _writable(others) if others else [finding.entry]
                entries |= {entry.id: entry for entry in chosen[finding.id]}
        if answer == "promote":
            done = promote(corpus, list(entries))
            said = [f"Promoted {e.id} to {e.path}:{e.line} under {e.section}." for e in done]
        else:
            with editing.journaled(corpus, "retire", [*entries.values()]):
                done = life_cycle.retire(corpus, [*entries.values()])
            said = [f"Retired {lookup.name_of(e)}, as of {e.stale}." for e in done]
    by_id = dict(zip(entries, said, strict=True))
    return [
        " ".join(by_id[entry.id] for entry in chosen.get(each.id, ())) or _ANSWERED.format(each.id)
        for each in findings
    ]


def _writable(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries that are not in rule files. Raises an error if there are none."""
    writable = [entry for entry in entries if not entry.is_rule]
    if not writable:
        other = entries[0]
        raise InvalidInputError(
            f"{other.id} is in {other.path}, which budmem never writes to."
            f" Edit that file by hand, or let it win with --keep {other.id}."
        )
    return writable


def _ids(entries: Sequence[Entry]) -> str:
    return ", ".join(entry.id for entry in entries)


def _merge(corpus: Corpus, finding: Finding, wording: str | None) -> str:
    kept, *others = _writable(finding.entries)
    if wording is not None:  # refuse a bad wording before anything is written
        accepted(corpus.store, SecretFilter(corpus.store), {"text": wording})
    for other in others:
        kept = fold(corpus, kept.id, other.id)
    if wording is not None:
        kept = edit(corpus, kept.id, {"text": wording})
    return f"Merged {_ids(others)} into {kept.id} in {kept.path}:{kept.line}."


@reconciled
def merged_entry(corpus: Corpus, finding: Finding) -> Entry | None:
    """Return the entry into which this finding's entries were merged.

    Return None if that entry no longer exists. The answer to an earlier finding may have removed
    it.
    """
    return next(iter(queries.with_id(corpus.index, _writable(finding.entries)[0].id)), None)


def _supersede(corpus: Corpus, finding: Finding) -> str:
    """Make the finding's first entry supersede the others, and return a message that says so.

    The first entry takes over the others' guards only if the finding is of the kind "duplicate".
    """
    kept, others = finding.entries[0], _writable(finding.entries[1:])
    for other in others:
        with activity_log.timed(corpus.store, "supersede", id=kept.id, superseded=other.id):
            life_cycle.supersede(
                corpus, other, kept, by_user=True, keep_guards=finding.kind == "duplicate"
            )
    winner = f"{kept.path}:{kept.line}" if kept.is_rule else kept.id
    return f"{winner} supersedes {_ids(others)}."


def _attach(corpus: Corpus, finding: Finding, to: str | None) -> str:
    """Attach an orphaned annotation to another rule, and return a message that says so.

    An annotation is an entry that holds the guards and search hints for a rule in a file such as
    CLAUDE.md. It is orphaned if that rule was deleted or changed.

    `to` is the id of the new rule, and defaults to the rule that the finding suggests. If the new
    rule already has an annotation, the two annotations are merged.
    """
    wanted = (to or finding.target or "").strip().lower()
    if not wanted:
        raise InvalidInputError(
            "No rule resembles it. Name one by its id, which `budmem search` shows."
        )
    annotation = editing.as_typed(corpus, finding.entry)
    # A rule's guards and search hints are saved in a separate entry, called an annotation. An
    # annotation whose rule is gone may have the same id as the rule that we want. So take the last
    # result, since `with_id` lists rules last.
    rule = (queries.with_id(corpus.index, wanted) or [lookup.get(corpus, wanted)])[-1]
    if not rule.is_rule:
        raise InvalidInputError(
            f"{rule.id} is not a rule of a rule file. `budmem search` shows those with their ids."
        )
    fields = annotating.united(rule, annotation)
    # `log_path` is the file of the rule's annotation, the entry that holds its guards and search
    # hints. If the rule has no annotation yet, it adopts this one. It takes over the annotation's
    # id as well, since people may already refer to that id.
    if not rule.log_path:
        rule = replace(rule, id=annotation.id, log_path=annotation.path)
    rule = editing.change(corpus, rule, fields)
    if rule.id != annotation.id:
        writer.revise(corpus.store, annotation.path, {annotation.id: lambda _: None})
    return (
        f"The cues and guards of {annotation.id} now hold for "
        f"{rule.path}:{rule.line} ({rule.label})."
    )


def _fix_links(corpus: Corpus, findings: Sequence[Finding], to: str | None) -> list[str]:
    """Repair dead links in one write, and return a message for each finding.

    A link gets the path `to`, or else the finding's suggested path. With neither, it is removed.
    """
    said, changes = {}, dict[Entry, dict[str, Any]]()
    with corpus.store.locked():
        left = still_open(corpus, findings)
        tied = {each: editing.tied(corpus, each) for each in dict.fromkeys(f.entry for f in left)}
        for finding in left:
            entry, path = editing.as_typed(corpus, tied[finding.entry]), finding.dead_path
            target = finding.target if to is None else _existing(corpus, to)
            fields = changes.setdefault(entry, {})  # one entry may have several dead paths
            repaired = dead_links.repaired(replace(entry, **fields), finding, target)
            fields |= accepted(corpus.store, None, repaired)
            done = f"now has {target} in place of" if target else "no longer links to"
            said[finding.id] = f"{entry.id} {done} {path}."
        with editing.journaled(corpus, "edit", list(changes)):
            editing.change_all(corpus, changes, by_user=True)
    return [said.get(finding.id) or _ANSWERED.format(finding.id) for finding in findings]


def _existing(corpus: Corpus, given: str) -> str:
    path = repository_path(corpus.store, given)
    if path is None or path == "." or not os.path.lexists(corpus.store.base / path):
        raise InvalidInputError("The new path must be a file or folder in the repository.")
    return path


def answer_all(
    corpus: Corpus,
    answers: Mapping[str, Sequence[str]],
    *,
    keep: str | None = None,
    to: str | None = None,
    wording: str | None = None,
) -> Iterator[Answered]:
    """Apply each answer to the findings or entries whose ids it maps to, and yield the results.

    Every id is looked up before anything is written.
    """
    steps = [
        (answer, keeping(target, keep) if keep is not None and answer in KEEPS_ONE else target)
        for answer, target in named(corpus, answers)
    ]
    fixed = [target for answer, target in steps if answer == "fix"]
    if to is not None and len({finding.dead_path for finding in fixed if finding.dead_path}) > 1:
        raise InvalidInputError(
            "--to is for one path, and these findings are about several. Name one finding."
        )
    if wording is not None and [answer for answer, _ in steps].count("merge") != 1:
        raise InvalidInputError("--wording is for one merge. Name one finding after --merge.")
    for answer, group in groupby(steps, key=lambda step: step[0]):
        findings = [finding for _, finding in group]
        if answer in _IN_ONE_WRITE:
            messages: Iterable[str] = _apply_to_all(corpus, answer, findings)
        elif all(finding.dead_path for finding in findings):
            messages = _fix_links(corpus, findings, to)
        else:  # apply these one at a time, since each must see what the previous one wrote
            messages = (apply(corpus, answer, each, to=to, wording=wording) for each in findings)
        for finding, message in zip(findings, messages, strict=True):
            merged = merged_entry(corpus, finding) if answer == "merge" else None
            yield Answered(answer, finding.id, message, merged)
