"""Let an item of a list match a query through the items next to it, as in a dialogue."""

from collections.abc import Iterable, Mapping

import numpy as np

from budmem.entry import Entry
from budmem.filenames import is_curated
from budmem.recall.embedding.model import Floats
from budmem.recall.index.index import Index
from budmem.recall.search.ranking import label

# The share of its match that the item at each distance lends, fitted on LoCoMo. Earlier items set
# the subject.
_SHARES = {-1: 0.88, -2: 0.85, -3: 0.8, 1: 0.85, 2: 0.8, 3: 0.75}
_FROM_QUESTION = 1.0  # to the item after it, which is its answer
# A further discount for lists that are not dialogues, whose items may be unrelated.
_WITHOUT_TURNS = 0.7
_REACH = 4


def runs(index: Index, entries: Iterable[Entry]) -> list[list[int]]:
    """For each entry that is a list item, the rows of the item and its neighbours, in order."""
    found = []
    for entry in entries:
        if not is_curated(entry.path) and not entry.is_rule:
            onward = _walk(index, entry, ">=", "ASC", _REACH + 1)
            if not onward:
                continue
            run = _walk(index, entry, "<", "DESC", _REACH)[::-1] + onward
            if len(run) > 1:
                found.append(run)
    return found


def lend(
    runs: list[list[int]], entries: Mapping[int, Entry], matches: Mapping[int, Floats]
) -> dict[int, Floats]:
    """For each row, the best match of each query word in the row or, discounted, its neighbours."""
    lent: dict[int, Floats] = {}
    for run in runs:
        if not all(row in matches for row in run):
            continue
        labels = [name for row in run if (name := label(entries[row]))]
        is_dialogue = 1 < len(set(labels)) < len(labels) and 2 * len(labels) > len(run)
        cohesion = 1.0 if is_dialogue else _WITHOUT_TURNS
        for place, row in enumerate(run):
            offers = [lent.get(row, matches[row])]
            for distance, share in _SHARES.items():
                if 0 <= place + distance < len(run):
                    other = run[place + distance]
                    asks = distance == -1 and "?" in entries[other].text
                    offers.append(
                        matches[other] * np.float32(cohesion * (_FROM_QUESTION if asks else share))
                    )
            lent[row] = np.max(offers, axis=0)
    return lent


def _walk(index: Index, entry: Entry, side: str, order: str, limit: int) -> list[int]:
    query = (
        f"SELECT row, form, section FROM entries WHERE path = ? AND line {side} ? ORDER BY "
        f"line {order} LIMIT ?"
    )
    rows = []
    for row, form, section in index.db.execute(query, (entry.path, entry.line, limit)).fetchall():
        if form != "item" or section != entry.section:
            break
        rows.append(row)
    return rows
