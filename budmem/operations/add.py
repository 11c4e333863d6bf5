"""Add entries, choose the store to add to, and list the choices for a text that is held back."""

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
    """Add a text as an entry, unless it duplicates, resembles or contradicts a stored entry.

    `force` adds the text despite a similar or conflicting entry. `merge` is the id of an entry to
    merge the text into. That entry's text becomes `wording`, or by default holds both texts, so
    that nothing is lost.

    `supersedes` is the id of an entry to replace. Its guards are dropped, unless the new entry has
    the same guards or `keep_guards` is set. Dropping a guard is allowed only with `by_user`.

    A field that is None is copied from the replaced entry, or derived from the text.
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
    """Add the drafts that are not stored yet, in one step, and return a result for each draft.

    With `strict`, a refused draft raises an error before anything is written.
    """
    secrets = SecretFilter(corpus.store)
    results = admit_all(corpus, drafts, dry_run=dry_run, strict=strict)
    _tell_reach(corpus.store, added(results))
    return [
        replace(result, text=secrets.hide(draft.text))
        for draft, result in zip(drafts, results, strict=True)
    ]


def _tell_reach(store: Store, entries: Sequence[Entry]) -> None:
    # Import only if an entry has a guard, so that other adds do not pay for the slow import.
    if any(map(is_guarding, entries)):
        from budmem.operations.guard_reach import tell_reach

        tell_reach(store, entries)


def added(results: Iterable[AddResult]) -> list[Entry]:
    return [each.entry for each in results if each.status == "added" and each.entry]


def answers_to(target: Store, result: AddResult) -> dict[str, dict[str, Any]]:
    """Return the user's choices for a text that was not added because it matches an entry.

    Each choice maps to the keyword arguments for `add` that carry it out. "keep both" is always
    offered. "merge" and "replace" depend on where the matched entry is stored:

    - In a file that budmem never writes to, such as CLAUDE.md or a file of an organisation's shared
      store: neither is offered.
    - In a parent folder's store: "merge" is not offered, since a subfolder's store must not change
      its parent's store.
    - In the personal store, while `target` is a project's store: "replace" is not offered. The
      project's files would otherwise refer to a personal entry.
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
    """Open the store called `name` for adding to. An empty name means the current store.

    `replacing` is an entry that the new entry will replace. If it is given, `name` is ignored. If
    that entry is in the personal store, or in a subfolder's store such as packages/web, that store
    is opened. Otherwise the current store is opened.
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
    """Compare a text that is meant for the personal store with the project's entries.

    An agent in this project gets entries from both stores, so the text may repeat or contradict one
    of the project's. An ordinary add to the personal store does not check for that.

    Return the result of a dry-run add to the project, so that the user can be asked about the
    matches. Return None if nothing matches, or if only personal entries do.
    """
    draft = Draft(SecretFilter(personal.store).hide(text), given(services=services))
    result = admit_one(project, draft, dry_run=True)
    if all(match.entry.is_personal for match in result.matches):
        return None
    # Report a duplicate as only "similar", so that the user may keep both: a personal copy of a
    # project's entry is useful in other projects.
    if result.status == "duplicate":
        return replace(result, status="similar", entry=None)
    return result
