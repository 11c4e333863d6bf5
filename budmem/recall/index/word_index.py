"""Query the full-text index. This is the one place where a user's text becomes FTS5 syntax."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from budmem.recall.index.filters import Filters
from budmem.recall.index.index import NEWEST_FIRST, Index
from budmem.text.terms import is_unspaced, words

_PHRASE_WORDS = 48  # a phrase query is cut to this many words, which is enough to identify a line


def phrase(text: str) -> str:
    """Return an FTS5 phrase query for a text's words.

    Only letters and digits are kept, so nothing needs escaping. Scripts without spaces, such as
    Chinese, are indexed as pairs of characters. If the query ends in a single such character, it
    gets a `*`, so that it also matches any pair that starts with that character.
    """
    said = words(text)[:_PHRASE_WORDS] or [""]
    is_prefix = len(said[-1]) == 1 and is_unspaced(said[-1])
    return f'"{" ".join(said)}"{"*" if is_prefix else ""}'


def frequency(index: Index, text: str) -> int:
    """Count the entries that contain `text` as a word or a phrase, after stemming."""
    return count(index, phrase(text))


def count(index: Index, match: str) -> int:
    return index.number("SELECT count(*) FROM words WHERE words MATCH ?", match)


def holders(index: Index, match: str) -> set[int]:
    """Return the row numbers of the entries that match an FTS5 query."""
    (rows,) = index.column("SELECT json_group_array(rowid) FROM words WHERE words MATCH ?", match)
    return set(json.loads(rows))


def rarity(count: int, size: int) -> float:
    """Return the inverse document frequency of a word that is in `count` of `size` entries."""
    return math.log(1 + (max(size - count, 0) + 0.5) / (count + 0.5))


def relative_rarity(count: int, size: int) -> float:
    """Return a word's inverse document frequency, scaled so that a word in one entry scores 1.

    The word is in `count` of `size` entries. The commoner it is, the closer the result is to 0.
    """
    return rarity(count, size) / rarity(1, size)


def stem_frequency(index: Index, stem: str) -> int:
    """Count the entries with a word stem in their text, ignoring headings and "Applies when"."""
    index.db.execute(
        "CREATE VIRTUAL TABLE IF NOT EXISTS temp.stems USING fts5vocab(main, words, col)"
    )
    return sum(index.column("SELECT doc FROM stems WHERE term = ? AND col = 'body'", stem))


@dataclass(frozen=True)
class Selection:
    """The entries that a search may return, as an SQL condition on the `entries` table."""

    index: Index
    condition: str
    parameters: Sequence[str] = ()

    @classmethod
    def of(cls, index: Index, filters: Filters) -> "Selection":
        return cls(index, *index.where(filters))

    def narrowed(self, condition: str, *parameters: str) -> "Selection":
        both = f"({self.condition}) AND ({condition})"
        return Selection(self.index, both, [*self.parameters, *parameters])

    def on_days(self, is_wanted: Callable[[str], bool]) -> "Selection":
        days = filter(is_wanted, self.index.column("SELECT DISTINCT date FROM entries"))
        return self.narrowed("date IN (SELECT value FROM json_each(?))", json.dumps(list(days)))

    def rows(self, order: str = NEWEST_FIRST, limit: int = -1) -> list[int]:
        query = f"SELECT row FROM entries WHERE {self.condition} {order} LIMIT ?"
        return self.index.column(query, *self.parameters, limit)

    def among(self, rows: Iterable[int]) -> set[int]:
        """Return those of `rows` whose entries meet this selection's condition."""
        query = f"""SELECT row FROM json_each(?) AS given CROSS JOIN entries ON row = given.value
            WHERE {self.condition}"""
        return set(self.index.column(query, json.dumps(list(rows)), *self.parameters))

    def first(self, ranked: Iterable[tuple[int, float]], limit: int) -> dict[int, float]:
        """Return the first `limit` rows of `ranked` that are in this selection, with their scores.

        A negative row number, such as -7, means that the "Applies when" phrases of row 7 matched.
        It counts as row 7. Most searches exclude few entries, so the top of the ranking is usually
        enough. The ranking is therefore checked in growing batches, and not all at once.
        """
        found: dict[int, float] = {}
        remaining, size = iter(ranked), 2 * limit
        while len(found) < limit and (batch := list(islice(remaining, size))):
            selected = self.among(abs(row) for row, _ in batch)
            for row, score in batch:
                if abs(row) in selected and len(found) < limit:
                    found.setdefault(abs(row), score)
            size *= 4
        return found

    def best(self, matches: Iterable[str], limit: int, spelling: str = "") -> dict[int, float]:
        """Return the rows that best match any of the FTS5 queries, with their BM25 scores.

        Entries that contain `spelling` as an exact substring come first. A match in an entry's text
        or "Applies when" phrases weighs twice as much as a match in its headings or tags.
        """
        query = """SELECT rowid, -bm25(words, 1.0, 0.5, 1.0) FROM words WHERE words MATCH ?1
            ORDER BY CASE WHEN ?2 != '' THEN instr(body, ?2) > 0 END DESC, 2 DESC"""
        match = " OR ".join(matches) or '""'
        return self.first(self.index.db.execute(query, (match, spelling)), limit)
