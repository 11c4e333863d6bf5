"""Entries in the order of how much they matter."""

from budmem.entry import Entry
from budmem.recall.corpus import Corpus
from budmem.recall.index.index import NEWEST_FIRST
from budmem.store.local import uses


def worthiest(corpus: Corpus, limit: int, condition: str, *parameters: object) -> list[Entry]:
    """Current entries that meet an SQL condition, best first.

    Promoted entries lead. Ties go by importance, then by local use, then to the newest.
    """
    times = {entry_id: use.times for entry_id, use in uses.read(corpus.store).items()}
    query = (
        f"SELECT row, id, promoted, importance FROM entries WHERE {corpus.index.current} AND "
        f"{condition} {NEWEST_FIRST}"
    )
    listed = corpus.index.db.execute(query, parameters).fetchall()
    rank = {
        row: (-promoted, -importance, -times.get(entry_id, 0))
        for row, entry_id, promoted, importance in listed
    }
    rows = sorted(rank, key=rank.__getitem__)[:limit]
    entries = corpus.index.load(rows)
    return [entries[row] for row in rows]
