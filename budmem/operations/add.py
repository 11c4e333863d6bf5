"""Add learnings, and say how a question about one can be answered."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from budmem.entry import GUARD_FIELDS, AddResult, Entry
from budmem.errors import BudmemError, InvalidInputError
from budmem.operations.edit import edit
from budmem.operations.guard_reach import tell_reach
from budmem.recall.corpus import Corpus
from budmem.secrets.filter import SecretFilter
from budmem.store import Store
from budmem.writing.drafts import Draft, accepted, given, warn_of_missing_files
from budmem.writing.intake import admit, admit_one

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """What became of one of several learnings."""

    text: str  # without secrets
    result: AddResult | BudmemError
    candidate: str | None = None  # the learning's id in the inbox, if it came from there


def add(
    corpus: Corpus,
    text: str,
    *,
    force: bool = False,
    merge: str | None = None,
    wording: str | None = None,
    supersedes: str | None = None,
    dry_run: bool = False,
    by_user: bool = False,
    keep_guards: bool = False,
    **fields: Any,
) -> AddResult:
    """Add one learning. A field that is None comes from the replaced entry, or is derived.

    The replaced entry's guards end, unless the new entry has the same guards or `keep_guards` is
    set. Ending a guard needs `by_user`.

    After a merge the entry reads as `wording`, or else has both texts, so that nothing is lost.
    """
    if wording is not None:
        if merge is None:
            raise InvalidInputError(
                "A joined wording goes with a merge. Name the entry to merge into."
            )
        wording = accepted(corpus.store, SecretFilter(corpus.store), {"text": wording})["text"]
    draft = Draft(text, given(**fields), force, merge, supersedes, by_user, keep_guards)
    result = admit_one(corpus, draft, dry_run=dry_run)
    if wording is not None and result.entry:
        joined = (
            replace(result.entry, text=wording)
            if dry_run
            else edit(corpus, result.entry.id, {"text": wording})
        )
        result = replace(result, entry=joined)
    if fields.get("links") and result.entry and result.status != "duplicate":
        warn_of_missing_files(corpus.store, result.entry)
    guarded = any(map(fields.get, GUARD_FIELDS))
    if (
        result.status == "duplicate"
        and result.entry
        and not supersedes
        and (fields.get("when") or guarded)
    ):
        kept = "guards" if guarded else "cues"
        log.info(
            "The %s of %s stay as they are. `budmem enrich -` adds more.", kept, result.entry.id
        )
    elif guarded and result.entry:
        tell_reach(corpus.store, [result.entry])
    return result


def add_all(
    corpus: Corpus, drafts: Sequence[Draft], *, dry_run: bool = False, strict: bool = False
) -> list[Outcome]:
    """Add the new drafts in one step. With `strict`, a refusal is raised before any write."""
    secrets = SecretFilter(corpus.store)
    results = admit(corpus, drafts, dry_run=dry_run, strict=strict)
    outcomes = [
        Outcome(secrets.hide(draft.text), result)
        for draft, result in zip(drafts, results, strict=True)
    ]
    tell_reach(corpus.store, added(outcomes))
    return outcomes


def added(outcomes: Iterable[Outcome]) -> list[Entry]:
    results = (outcome.result for outcome in outcomes)
    return [
        each.entry
        for each in results
        if isinstance(each, AddResult) and each.status == "added" and each.entry
    ]


def answers_to(target: Store, result: AddResult) -> dict[str, dict[str, Any]]:
    """Return the choices for a text that was held back, each with its options for `add`.

    A rule file or a shared store is never written to, a package leaves the stores above it
    unchanged, and a project's entry never names a personal entry.
    """
    entry = result.matches[0].entry
    answers: dict[str, dict[str, Any]] = {"keep both": {"force": True}}
    if entry.is_writable and entry.line:
        if not entry.is_inherited:
            answers = {"merge": {"merge": entry.id}, **answers}
        if not entry.is_personal or target.personal:
            answers["replace"] = {"supersedes": entry.id}
    return answers
