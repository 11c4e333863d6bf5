"""Take rows into a store, and settle those that resemble or contradict its entries."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from budmem.bridges.records import Row
from budmem.entry import (
    GATHERED_LISTS,
    AddResult,
    Decision,
    Entry,
    Match,
    derived_id,
    fingerprint,
    shorten,
)
from budmem.filenames import is_curated
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter, lead_of
from budmem.store import hashlist
from budmem.writing import life_cycle
from budmem.writing.drafts import Draft, options_of
from budmem.writing.imports import admit

log = logging.getLogger(__name__)

_IDS_WIDTH = 200

Answer = Decision | Literal["skip"]
Status = Literal[
    "added",
    "merged",
    "duplicate",
    "differs",
    "forgotten",
    "skipped",
    "similar",
    "conflict",
    "invalid",
]


@dataclass(frozen=True)
class Outcome:
    """What became of a row."""

    row: Row
    status: Status
    entry: Entry | None = None
    matches: tuple[Match, ...] = ()
    text: str = ""  # after the secret filter; set only where the user has to see it
    error: str | None = None
    regained: tuple[str, ...] = ()  # the fields in which a stored entry got cues or guards back

    @property
    def is_open(self) -> bool:
        return self.status in ("similar", "conflict")

    @property
    def superseded(self) -> list[Entry]:
        """The matches that the row itself says it supersedes."""
        return [match.entry for match in self.matches if match.entry.id in self.row.supersedes]


Decide = Callable[[Outcome], Answer | None]


def take_in(
    corpus: Corpus,
    rows: Sequence[Row],
    decide: Decide,
    *,
    dry_run: bool = False,
    suspects: Mapping[str, tuple[Match, ...]] | None = None,
) -> list[Outcome]:
    """Import rows, and return an outcome for each.

    New entries are written before `decide` is asked anything. `suspects` has, by a row's id, the
    similar entries that a bridge has found.
    """
    settled = hashlist.read(corpus.store, hashlist.FORGOTTEN)
    outcomes = [
        Outcome(row, "invalid" if row.problem else "skipped", error=row.problem) for row in rows
    ]
    drafts = {
        number: Draft(
            row.record["text"], row.record, matches=(suspects or {}).get(row.record["id"], ())
        )
        for number, row in enumerate(rows)
        if not row.problem and _settled_mark(row) not in settled
    }
    _admit(corpus, drafts, outcomes, dry_run)
    answers = {
        number: decide(outcome) for number, outcome in enumerate(outcomes) if outcome.is_open
    }
    again = {
        n: _answered(drafts[n], outcomes[n], answer)
        for n, answer in answers.items()
        if answer not in (None, "skip")
    }
    _admit(corpus, again, outcomes, dry_run)
    for number, answer in answers.items():
        outcome = outcomes[number]
        added = outcome.entry if outcome.status == "added" else None
        if answer == "skip":
            outcomes[number] = replace(outcome, status="skipped")
        elif answer == "replace" and added and len(added.supersedes) > 1 and not dry_run:
            _supersede_rest(corpus, added)
    marks = [
        _settled_mark(rows[number])
        for number in answers
        if outcomes[number].status in ("merged", "skipped")
    ]
    if marks and not dry_run:
        hashlist.add(corpus.store, hashlist.FORGOTTEN, marks)
    _offer_to_restore(outcomes)
    return outcomes


def _offer_to_restore(outcomes: Sequence[Outcome]) -> None:
    """Say which rows are current or promoted in the source, but not in this store.

    An import changes neither, since the row may be older than the decision that was made here.
    """
    ended, unpromoted = [], []
    for outcome in outcomes:
        record, entry = outcome.row.record, outcome.entry
        if entry is None or record.get("stale") or record.get("superseded"):
            continue
        if entry.state != "current":
            ended.append(entry.id)
        elif is_curated(str(record.get("path"))) and not is_curated(entry.path):
            unpromoted.append(entry.id)
    if ended:
        log.info(
            "Current there, and retired or superseded here: %s."
            " `budmem restore ID` brings one back.",
            _listed(ended),
        )
    if unpromoted:
        log.info(
            "In MEMORY.md there, and only in a log here: %s."
            " `budmem promote ID` puts one in MEMORY.md.",
            _listed(unpromoted),
        )


def _listed(ids: Sequence[str]) -> str:
    return shorten(", ".join(dict.fromkeys(ids)), _IDS_WIDTH)


@reconciled
def _supersede_rest(corpus: Corpus, entry: Entry) -> None:
    """Supersede the other entries that a row names, since a draft replaces only the first."""
    for old_id in entry.supersedes:
        for old in queries.with_id(corpus.index, old_id):
            if old.id != entry.id and not old.superseded and not old.is_rule:
                life_cycle.supersede(corpus, old, entry, by_user=True)


def _settled_mark(row: Row) -> str:
    """Return the mark in memory/.forgotten that keeps a merged or skipped row from coming up."""
    return derived_id("settled", ascii(row.record["id"]), text_key(row.record["text"]))


def text_key(text: str) -> str:
    """The fingerprint of a text that nothing has checked yet."""
    return fingerprint(text.encode(errors="replace").decode().removeprefix("\ufeff"))


def _answered(draft: Draft, outcome: Outcome, answer: Answer | None) -> Draft:
    assert answer and answer != "skip"
    return replace(draft, **options_of(answer, outcome.matches[0].entry.id))


def _admit(
    corpus: Corpus, drafts: Mapping[int, Draft], outcomes: list[Outcome], dry_run: bool
) -> None:
    secrets = SecretFilter(corpus.store)
    results = admit(corpus, list(drafts.values()), dry_run=dry_run) if drafts else []
    for number, result in zip(drafts, results, strict=True):
        outcomes[number] = _outcome(secrets, outcomes[number].row, result)


def _outcome(secrets: SecretFilter, row: Row, result: AddResult) -> Outcome:
    if result.status == "forgotten":
        return Outcome(row, "forgotten")
    if result.status == "refused":
        return Outcome(row, "invalid", error=str(result.error))
    if result.entry and result.status == "merged" and result.matches:
        old, new = vars(result.matches[0].entry), vars(result.entry)
        regained = tuple(name for name in GATHERED_LISTS if len(new[name]) > len(old[name]))
        return Outcome(row, "merged", result.entry, regained=regained)
    if result.entry and (
        result.status != "duplicate"
        or fingerprint(result.entry.text) == text_key(row.record["text"])
    ):
        return Outcome(row, result.status, result.entry)
    text = secrets.hide(row.record["text"], lead_of(row.record))
    if not result.entry:
        return Outcome(row, result.status, None, result.matches, text)
    same = text_key(text) == fingerprint(secrets.hide_in(result.entry).text)
    is_own = result.entry.id == row.record["id"]
    return Outcome(row, "differs" if is_own and not same else "duplicate", result.entry, text=text)
