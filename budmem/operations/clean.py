"""Archive old logs."""

from collections.abc import Sequence

from budmem.entry import Entry
from budmem.errors import InvalidInputError
from budmem.recall.corpus import Corpus, rebuilding, reconciled
from budmem.store import archive
from budmem.store.archive import Move
from budmem.store.local import journal
from budmem.text import dates


@reconciled
def archive_logs(corpus: Corpus, *, days: int | None = None, dry_run: bool = False) -> list[Move]:
    """Move the logs that are more than `days` old by their names."""
    store = corpus.store
    days = store.config.archive_days if days is None else days
    if days < 0:
        raise InvalidInputError("The number of days must be 0 or more.")
    before = dates.days_ago(days).isoformat()
    moves = archive.plan(store, before)
    if moves and not dry_run:
        with journal.timed(store, "clean", files=len(moves)), store.locked():
            moves = archive.plan(store, before)
            archive.move_all(store, moves)
        corpus.index.refresh()
    return moves


@rebuilding
def entries_in(corpus: Corpus, moves: Sequence[Move]) -> list[Entry]:
    return [entry for move in moves for entry in corpus.index.select("path = ?", move.source)]
