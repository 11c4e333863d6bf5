"""Entries in the order of how much they matter."""

from budmem.entry import Entry
from budmem.recall.corpus import Corpus
from budmem.recall.index.index import NEWEST_FIRST
from budmem.store.local import uses


def worthiest(corpus: Corpus, limit: int, condition: str, *parameters: object) -> list[Entry]:
    """Current entries that meet an SQL condition: MEMORY.md's, then by importance, by searches here, and newest."""
    times = {entry_id: use.times for entry_id, use in uses.read(corpus.store).items()}
    query = f"SELECT row, id, promoted, importance FROM entries WHERE {corpus.index.current} AND {condition} {NEWEST_FIRST}"
    listed = corpus.index.db.execute(query, parameters).fetchall()
    rows = [
        row
        for row, *_ in sorted(
            listed, key=lambda each: (-each[2], -each[3], -times.get(each[1], 0))
        )[:limit]
    ]
    entries = corpus.index.load(rows)
    return [entries[row] for row in rows]
