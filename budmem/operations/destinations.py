"""Find the stores that can be added to from the current store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from budmem.entry import AddResult, Entry, store_of
from budmem.errors import InvalidInputError
from budmem.operations.browse import every_store
from budmem.recall.corpus import Corpus, opened, reconciled
from budmem.secrets.filter import SecretFilter
from budmem.store import location
from budmem.writing.drafts import Draft, given
from budmem.writing.intake import admit_one


@reconciled
def destinations(corpus: Corpus) -> dict[str, Path]:
    """Map names to the roots of the writable stores, the current store first.

    The personal store is listed even if it does not exist yet.
    """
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
    """The question that a personal text would get if it were for the team. Nothing is written.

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
