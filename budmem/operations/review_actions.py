"""Carry out the answers to review's findings, and say in a sentence what each did."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from budmem.entry import Entry
from budmem.errors import InvalidInputError, UnknownEntryError
from budmem.findings import Finding
from budmem.operations import promote
from budmem.operations.edit import edit, fold
from budmem.operations.review import ABOUT_CODE, KINDS, review
from budmem.operations.verify import confirm
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.recall.links import repository_path
from budmem.review import copies, dead_links, dismissals
from budmem.secrets.filter import SecretFilter
from budmem.store.local import journal
from budmem.writing import annotating, editing, life_cycle, lookup
from budmem.writing.drafts import accepted

log = logging.getLogger(__name__)

# The kinds of finding that each answer is for.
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
_FOR_ENTRIES = ("confirm", "promote", "retire")  # answers that need no finding
# The kinds of finding that need no comparison of the whole store.
_QUICK_KINDS = (*ABOUT_CODE, "copies", "unused", "detached", "rule-copies")


class Answered(NamedTuple):
    answer: str
    id: str
    message: str
    merged: Entry | None = None  # the entry that a merge has kept


def answers_for(finding: Finding) -> list[str]:
    """Return the answers that can work for a finding. Rule files are never written to."""
    writable = sum(not entry.is_rule for entry in finding.entries)
    needed = {"merge": 2, "confirm": 0, "dismiss": 0}
    return [
        name
        for name, kinds in ANSWERS.items()
        if finding.kind in kinds and writable >= needed.get(name, 1)
    ]


@reconciled
def named(
    corpus: Corpus, answers: Mapping[str, Sequence[str]]
) -> list[tuple[str, Finding | Entry]]:
    """Pair each answer with the targets that its ids name.

    An id names a finding, or an entry if the answer needs no finding, or else that entry's
    findings.
    """
    wanted = [(answer, given.strip().lower()) for answer, ids in answers.items() for given in ids]
    if not all(given for _, given in wanted):
        raise InvalidInputError(
            "The id is empty. `budmem review` shows the ids of findings and entries."
        )
    to_dismiss = {given for answer, given in wanted if answer == "dismiss"}
    for given in dismissals.Dismissals(corpus.store).ids & to_dismiss:
        log.info("%s is already dismissed.", given)
        wanted = [step for step in wanted if step != ("dismiss", given)]
    pairs = [
        (answer, _pair(corpus, given))
        for answer, given in wanted
        if answer == "dismiss" and "+" in given
    ]
    wanted = [
        (answer, given) for answer, given in wanted if answer != "dismiss" or "+" not in given
    ]
    unknown = [
        (answer, given)
        for answer, given in wanted
        if answer not in _FOR_ENTRIES or not _is_entry(corpus, given)
    ]
    findings = review(corpus, _QUICK_KINDS) if unknown else []
    quick = {finding.id for finding in findings}
    if not all(
        given in quick or (answer == "fix" and _is_entry(corpus, given))
        for answer, given in unknown
    ):
        findings = review(corpus)
    steps = (
        (answer, target)
        for answer, given in wanted
        for target in _targets(corpus, answer, given, findings)
    )
    return list(dict.fromkeys([*pairs, *steps]))


def _pair(corpus: Corpus, given: str) -> Finding:
    """`A+B` names two entries to keep side by side, whether or not review would bring them up."""
    first, second = (lookup.get(corpus, each) for each in given.split("+", 1))
    return Finding.on("conflict", [first, second], "")


def _is_entry(corpus: Corpus, given: str) -> bool:
    return any(entry.id == given for entry in lookup.with_prefix(corpus, given))


def _targets(
    corpus: Corpus, answer: str, given: str, findings: Sequence[Finding]
) -> Sequence[Finding | Entry]:
    found = [finding for finding in findings if finding.id.startswith(given)]
    entries = lookup.with_prefix(corpus, given)
    if not found and not entries:
        raise UnknownEntryError(
            f"No open finding and no entry has the id {given[:70]!r}. `budmem review` lists what"
            " is open."
        )
    if len(found) + bool(entries) > 1:
        raise UnknownEntryError(f"{given!r} starts more than one id. Give more of it.")
    if found:
        if answer not in (possible := answers_for(found[0])):
            if found[0].entries and len(possible) == 1:
                # For a rule, this raises the error that says to edit the file by hand.
                lookup.owner(corpus, found[0].entries[0])
            flags = ", ".join(f"--{name}" for name in possible)
            raise InvalidInputError(f"--{answer} does not answer {found[0].id}. These do: {flags}.")
        return found
    entry = lookup.get(corpus, given)
    return [entry] if answer in _FOR_ENTRIES else _findings_of(entry, answer, findings)


def _findings_of(entry: Entry, answer: str, findings: Sequence[Finding]) -> list[Finding]:
    """Return an entry's findings that an answer fits.

    As with `add`, the named entry is the one that a merge keeps, or the one that is superseded.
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


def keeping(finding: Finding | Entry, entry_id: str) -> Finding:
    """The finding with another of its entries as the one to keep."""
    if isinstance(finding, Entry) or len(finding.entries) < 2:
        raise InvalidInputError("--keep is for a finding on several entries.")
    kept = [entry for entry in finding.entries if entry.id.startswith(entry_id.strip().lower())]
    if len(kept) != 1:
        raise InvalidInputError(f"--keep must be one of {_ids(finding.entries)}.")
    return replace(
        finding, entries=(kept[0], *(entry for entry in finding.entries if entry is not kept[0]))
    )


def is_open(corpus: Corpus, finding: Finding) -> bool:
    return bool(still_open(corpus, [finding]))


@reconciled
def still_open(corpus: Corpus, findings: Sequence[Finding]) -> list[Finding]:
    """Return the findings that no answer has settled, with their entries as they are now."""
    found = []
    has_copies = any(finding.kind == "copies" for finding in findings)
    differing = {finding.id for finding in copies.find(corpus)} if has_copies else set()
    for finding in findings:
        now = [
            each
            for entry in finding.entries
            for each in queries.with_id(corpus.index, entry.id)[:1]
        ]
        promoting = finding.kind in ANSWERS["promote"]
        is_settled = any(each.state != "current" or (promoting and each.promoted) for each in now)
        if finding.kind == "copies":  # the entry may have been retired before the review
            is_settled = finding.id not in differing
        elif finding.kind == "detached":
            is_settled = any(each.state != "detached" for each in now)
        if len(now) == len(finding.entries) and not is_settled:
            found.append(replace(finding, entries=tuple(now)))
    return found


@reconciled
def apply(
    corpus: Corpus,
    answer: str,
    target: Finding | Entry,
    *,
    to: str | None = None,
    wording: str | None = None,
) -> str:
    """Carry out one answer, and say what it did.

    `to` is the new path for a fix, or the id of the rule that takes a detached annotation.
    `wording` is the text of a merged entry, which otherwise has all the texts.
    """
    if answer == "confirm":
        (entry,) = confirm(
            corpus, [(target if isinstance(target, Entry) else target.entries[0]).id]
        )
        return f"Confirmed {lookup.name_of(entry)}."
    if isinstance(target, Entry):
        return _promote(corpus, target) if answer == "promote" else _retire(corpus, [target])
    if answer == "dismiss":
        dismissals.dismiss(corpus.store, [target])
        return f"Dismissed {target.id} ({target.kind})."
    with corpus.store.locked():
        if not is_open(corpus, target):
            return f"{target.id} is already answered."
        return _answer(corpus, answer, target, to, wording)


def _answer(
    corpus: Corpus, answer: str, finding: Finding, to: str | None, wording: str | None
) -> str:
    first, *others = finding.entries
    if answer == "merge":
        return _merge(corpus, finding, wording)
    if answer == "fix" and finding.kind == "detached":
        return _attach(corpus, finding, to)
    if answer == "fix":
        return _fix(corpus, finding, to) if finding.dead_path else _reconcile(corpus, first)
    if answer == "promote":
        return _promote(corpus, first)
    if answer == "retire":
        return _retire(corpus, _writable(others or [first]))
    return _supersede(corpus, finding)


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
    """The entry that a merge of this finding has kept, unless an earlier answer had removed it."""
    return next(iter(queries.with_id(corpus.index, _writable(finding.entries)[0].id)), None)


def _supersede(corpus: Corpus, finding: Finding) -> str:
    """Supersede the other entries by the first. Only a duplicate passes its guards on."""
    kept, others = finding.entries[0], _writable(finding.entries[1:])
    for other in others:
        with journal.timed(corpus.store, "supersede", id=kept.id, superseded=other.id):
            life_cycle.supersede(
                corpus, other, kept, by_user=True, keep_guards=finding.kind == "duplicate"
            )
    winner = f"{kept.path}:{kept.line}" if kept.is_rule else kept.id
    return f"{winner} supersedes {_ids(others)}."


def _attach(corpus: Corpus, finding: Finding, to: str | None) -> str:
    wanted = (to or finding.target or "").strip().lower()
    if not wanted:
        raise InvalidInputError(
            "No rule resembles it. Name one by its id, which `budmem search` shows."
        )
    annotation = editing.current(corpus, finding.entries[0])
    rules = [each for each in queries.with_id(corpus.index, wanted) if each.is_rule]
    with journal.timed(corpus.store, "edit", id=annotation.id):
        rule = annotating.attach(
            corpus, annotation, rules[0] if rules else lookup.get(corpus, wanted)
        )
    return (
        f"The cues and guards of {annotation.id} now hold for {rule.path}:{rule.line}"
        f" ({rule.label})."
    )


def _reconcile(corpus: Corpus, entry: Entry) -> str:
    with journal.timed(corpus.store, "edit", id=entry.id):
        copies.reconcile(corpus, entry)
    return f"MEMORY.md and the log now agree on {entry.id}."


def _fix(corpus: Corpus, finding: Finding, to: str | None) -> str:
    path, target = finding.dead_path, finding.target if to is None else _existing(corpus, to)
    entry = editing.current(corpus, finding.entry)
    edit(corpus, entry.id, dead_links.repaired(entry, finding, target), filters=False)
    return (
        f"{entry.id} now has {target} in place of {path}."
        if target
        else f"{entry.id} no longer links to {path}."
    )


def _existing(corpus: Corpus, given: str) -> str:
    path = repository_path(corpus.store, given)
    if path is None or path == "." or not os.path.lexists(corpus.store.base / path):
        raise InvalidInputError("The new path must be a file or folder in the repository.")
    return path


def _promote(corpus: Corpus, entry: Entry) -> str:
    entry = promote.promote(corpus, entry.id)
    return f"Promoted {entry.id} to {entry.path}:{entry.line} under {entry.section}."


def _retire(corpus: Corpus, entries: Sequence[Entry]) -> str:
    sentences = []
    for entry in entries:
        with journal.timed(lookup.owner(corpus, entry).store, "retire", id=entry.id):
            retired = life_cycle.retire(corpus, entry)
        sentences.append(f"Retired {lookup.name_of(retired)}: it is stale since {retired.stale}.")
    return " ".join(sentences)


def answer_all(
    corpus: Corpus,
    answers: Mapping[str, Sequence[str]],
    *,
    keep: str | None = None,
    to: str | None = None,
    wording: str | None = None,
) -> Iterator[Answered]:
    """Apply each answer to the findings or entries with its ids.

    Every id is looked up before anything is written.
    """
    steps = [
        (answer, keeping(target, keep) if keep is not None and answer in KEEPS_ONE else target)
        for answer, target in named(corpus, answers)
    ]
    fixed = [target for answer, target in steps if answer == "fix" and isinstance(target, Finding)]
    if to is not None and len({finding.dead_path for finding in fixed if finding.dead_path}) > 1:
        raise InvalidInputError(
            "--to is for one path, and these findings are about several. Name one finding."
        )
    if wording is not None and [answer for answer, _ in steps].count("merge") != 1:
        raise InvalidInputError("--wording is for one merge. Name one finding after --merge.")
    for answer, target in steps:
        target_id = target.id
        message = apply(corpus, answer, target, to=to, wording=wording)
        merged = (
            merged_entry(corpus, target)
            if answer == "merge" and isinstance(target, Finding)
            else None
        )
        yield Answered(answer, target_id, message, merged)
