"""Give cues to the entries that have none."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from budmem.curate import editing, lookup
from budmem.curate.drafts import accepted
from budmem.entry import Entry
from budmem.errors import BudmemError, InvalidInputError
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.worth import worthiest
from budmem.secrets.filter import SecretFilter
from budmem.store.local import journal

BATCH = 20  # about as many as a person will read the cues of
MAX_BATCH = 200


@reconciled
def lacking(corpus: Corpus, limit: int = BATCH) -> tuple[list[Entry], int]:
    """The most important of the store's current entries that have no cues, and how many there are in all."""
    if not 1 <= limit <= MAX_BATCH:
        raise InvalidInputError(f"The limit must be from 1 to {MAX_BATCH}.")
    return worthiest(corpus, limit, "cues IS NULL"), corpus.index.count_without_cues()


@reconciled
def add_cues(corpus: Corpus, batch: Iterable[tuple[str, Sequence[str]]]) -> list[Entry]:
    """Add cues to entries, given by their ids, and keep those that they have. If any is refused, none is written."""
    batch = list(batch)
    if len(batch) > MAX_BATCH:
        raise InvalidInputError(f"There are cues for {len(batch):,} entries, and the limit is {MAX_BATCH} at a time.")
    with ExitStack() as locks:
        with _naming():
            owners = [lookup.owner(corpus, lookup.get(corpus, entry_id)) for entry_id, _ in batch]
        for owner in (each for each in corpus.stores if each in owners):
            locks.enter_context(owner.store.locked())
        corpus.refresh()
        planned: dict[Entry, tuple[str, ...]] = {}
        for (entry_id, cues), owner in zip(batch, owners, strict=True):
            with _naming(f"{entry_id}: "):
                entry = lookup.get(corpus, entry_id)
                planned[entry] = _checked(owner, entry, planned.get(entry, entry.when), cues)
        return [_write(lookup.owner(corpus, entry), entry, cues) for entry, cues in planned.items()]


@contextmanager
def _naming(subject: str = "") -> Iterator[None]:
    try:
        yield
    except BudmemError as error:
        raise type(error)(f"{subject}{error} Nothing was saved.") from None


def _checked(corpus: Corpus, entry: Entry, old: Sequence[str], new: Sequence[str]) -> tuple[str, ...]:
    if not new:
        raise InvalidInputError("No cue follows the id.")
    editing.writable_paths(corpus, entry, always=True)
    return tuple(accepted(corpus.store, SecretFilter(corpus.store), {"when": [*old, *new]})["when"])


def _write(corpus: Corpus, entry: Entry, cues: tuple[str, ...]) -> Entry:
    with journal.timed(corpus.store, "edit", id=entry.id, fields=["when"]):
        return editing.change(corpus, entry, {"when": cues})
