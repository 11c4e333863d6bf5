"""Archive old logs."""

from collections.abc import Sequence

from budmem import dates
from budmem.entry import Entry
from budmem.errors import InvalidInputError
from budmem.recall.corpus import Corpus, rebuilding, reconciled
from budmem.store import logs
from budmem.store.local import journal
from budmem.store.logs import Move


@reconciled
def archive(corpus: Corpus, *, days: int | None = None, dry_run: bool = False) -> list[Move]:
    """Move the logs that are more than `days` old by their names."""
    store = corpus.store
    days = store.config.archive_days if days is None else days
    if days < 0:
        raise InvalidInputError("The number of days must be 0 or more.")
    before = dates.days_ago(days).isoformat()
    moves = logs.plan_archive(store, before)
    if moves and not dry_run:
        with journal.timed(store, "clean", files=len(moves)), store.locked():
            moves = logs.plan_archive(store, before)
            logs.archive(store, moves)
        corpus.index.refresh()
    return moves


@rebuilding
def entries_in(corpus: Corpus, moves: Sequence[Move]) -> list[Entry]:
    return [entry for move in moves for entry in corpus.index.select("path = ?", move.source)]
