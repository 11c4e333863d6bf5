"""The user's answers to what waits in the inbox."""

from collections.abc import Sequence
from typing import Any

from budmem.curate.capture import offers
from budmem.curate.drafts import Draft
from budmem.entry import AddResult
from budmem.errors import BudmemError, UnknownEntryError
from budmem.recall.corpus import Corpus, reconciled
from budmem.store.local import inbox, journal
from budmem.store.local.inbox import Item


@reconciled
def waiting(corpus: Corpus) -> list[Item]:
    """The inbox, less what has been stored since by another way."""
    items = inbox.waiting(corpus.store)
    if stored := {item.id for item in items if offers.is_stored(corpus, item.text)}:
        inbox.settle(corpus.store, stored, "saved")
    return [item for item in items if item.id not in stored]


def pick(items: Sequence[Item], ids: Sequence[str]) -> list[Item]:
    """The items with these ids, or the only ones whose ids start so."""
    picked = {}
    for given in ids:
        found = [item for item in items if given.strip() and item.id.startswith(given.strip().lower())]
        if len(found) > 1:
            raise UnknownEntryError(f"{given!r} matches {len(found)} candidates. Give more of the id.")
        if not found:
            raise UnknownEntryError(f"No waiting candidate has the id {given[:70]!r}. `budmem flush` lists them.")
        picked[found[0].id] = found[0]
    return list(picked.values())


def as_draft(item: Item, **answer: Any) -> Draft:
    known = {"category": "preference"} if item.reason == inbox.PREFERENCE else {}
    return Draft(item.text, known | dict(item.fields), **answer)


def accept(
    source: Corpus, target: Corpus, drafts: Sequence[tuple[Item, Draft]], *, dry_run: bool = False
) -> list[AddResult | BudmemError]:
    """Add items of the inbox of `source` to `target`. One that is refused or needs a decision goes on waiting."""
    from budmem.curate.intake import admit

    outcomes = admit(target, [draft for _, draft in drafts], dry_run=dry_run) if drafts else []
    pairs = zip(drafts, outcomes, strict=True)
    if not dry_run and (ids := [item.id for (item, _), each in pairs if isinstance(each, AddResult) and each.entry]):
        inbox.settle(source.store, ids, "saved")
    return outcomes


def decline(corpus: Corpus, items: Sequence[Item]) -> None:
    if ids := [item.id for item in items]:
        inbox.settle(corpus.store, ids, "declined")
        journal.record(corpus.store, "decline", candidates=ids[: journal.MOST_IDS])
