"""Add learnings: to which store, and how a question about one can be answered."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from budmem.entry import GUARD_FIELDS, AddResult, Decision, Entry, is_guarding, store_of
from budmem.errors import InvalidInputError
from budmem.recall.corpus import Corpus, opened, reconciled
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, location
from budmem.writing.drafts import Draft, accepted, given, options_of, warn_of_missing_files
from budmem.writing.intake import admit_all, admit_one

log = logging.getLogger(__name__)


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
    entry = result.entry
    if entry is None:
        return result
    if wording is not None:
        from budmem.operations.edit import edit

        entry = (
            replace(entry, text=wording) if dry_run else edit(corpus, entry.id, {"text": wording})
        )
    is_known, guarded = result.status == "duplicate", any(map(fields.get, GUARD_FIELDS))
    if fields.get("links") and not is_known:
        warn_of_missing_files(corpus.store, entry)
    if is_known and not supersedes and (guarded or fields.get("when")):
        kept = "guards" if guarded else "cues"
        log.info("The %s of %s stay as they are. `budmem enrich -` adds more.", kept, entry.id)
    elif guarded:
        _tell_reach(corpus.store, [entry])
    return replace(result, entry=entry)


def add_all(
    corpus: Corpus, drafts: Sequence[Draft], *, dry_run: bool = False, strict: bool = False
) -> list[AddResult]:
    """Add the new drafts in one step. With `strict`, a refusal is raised before any write."""
    secrets = SecretFilter(corpus.store)
    results = admit_all(corpus, drafts, dry_run=dry_run, strict=strict)
    _tell_reach(corpus.store, added(results))
    return [
        replace(result, text=secrets.hide(draft.text))
        for draft, result in zip(drafts, results, strict=True)
    ]


def _tell_reach(store: Store, entries: Sequence[Entry]) -> None:
    if any(map(is_guarding, entries)):  # the import would slow every other add
        from budmem.operations.guard_reach import tell_reach

        tell_reach(store, entries)


def added(results: Iterable[AddResult]) -> list[Entry]:
    return [each.entry for each in results if each.status == "added" and each.entry]


def answers_to(target: Store, result: AddResult) -> dict[str, dict[str, Any]]:
    """Return the choices for a text that was held back, each with its options for `add`.

    A rule file or a shared store is never written to, a package leaves the stores above it
    unchanged, and a project's entry never names a personal entry.
    """
    entry = result.matches[0].entry
    is_stored = entry.is_writable and bool(entry.line)
    possible: dict[Decision, bool] = {
        "merge": is_stored and not entry.is_inherited,
        "keep both": True,
        "replace": is_stored and (target.personal or not entry.is_personal),
    }
    return {each: options_of(each, entry.id) for each in possible if possible[each]}


@reconciled
def destinations(corpus: Corpus) -> dict[str, Path]:
    """Map names to the roots of the writable stores, the current store first.

    The personal store is listed even if it does not exist yet.
    """
    from budmem.operations.browse import every_store

    writable = {
        name: each.store.root
        for name, each in every_store(corpus).items()
        if not each.store.included_by
    }
    return writable | {"personal": location.personal_root()}


@contextmanager
def destination(corpus: Corpus, name: str, replacing: Entry | None = None) -> Iterator[Corpus]:
    """Open the store to add to.

    A replacement goes to the old entry's store, unless the old entry is inherited.
    """
    if replacing:
        name = store_of(replacing) if replacing.is_personal or replacing.is_of_package else ""
    if not (root := destinations(corpus).get(name or corpus.store.label)):
        raise InvalidInputError(f"There is no store {name[:70]!r} to add to.")
    with (
        nullcontext(corpus)
        if root == corpus.store.root
        else opened(root, screens=corpus.screens) as target
    ):
        yield target


def question_from_project(
    project: Corpus, personal: Corpus, text: str, services: Sequence[str] | None = None
) -> AddResult | None:
    """Return the question that a personal text would get if it were the team's. Write nothing.

    The personal store is opened alone, so adding to it meets none of the project's rules, although
    an agent that works here is given both.
    """
    draft = Draft(SecretFilter(personal.store).hide(text), given(services=services))
    result = admit_one(project, draft, dry_run=True)
    if all(match.entry.is_personal for match in result.matches):
        return None
    # A personal copy is of use in other projects, so the user may keep both.
    if result.status == "duplicate":
        return replace(result, status="similar", entry=None)
    return result
