"""The questions that the rest of budmem asks of the index.

No SQL on the index stands outside `recall/`.

An "own" entry is one of the store's files, and not a rule of a rule file. Unless a question says
otherwise, its answer has retired and superseded entries too, in the order of their files.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from budmem.entry import Entry, fingerprint
from budmem.recall.index.database import HAS_REPEATS
from budmem.recall.index.filters import Filters
from budmem.recall.index.index import NEWEST_FIRST, ONCE, Index
from budmem.store.local import uses
from budmem.store.location import IMPORTED

_OWN = "origin != 'instructions'"
_RULE = "origin = 'instructions'"
_IN_FORCE = "NOT superseded AND NOT stale"
_IN_ORDER = "ORDER BY path, line"
# The rules that a prompt may bring: rules that have cues, and every rule of the given files.
RULES_FOR_PROMPTS = """(
    entries.origin = 'instructions' AND NOT entries.superseded AND NOT entries.stale AND (
        entries.annotated AND entries.cues IS NOT NULL
        OR entries.path IN (SELECT value FROM json_each(?))
    )
)"""


def with_id(index: Index, entry_id: str) -> list[Entry]:
    """The entries with an id, own entries first. A rule can share a detached annotation's id."""
    return index.select(f"id = ? ORDER BY {_RULE}, row", entry_id)


def with_id_prefix(index: Index, prefix: str) -> list[Entry]:
    return index.select("id > ? AND id < ?", prefix, prefix + "~")


def with_text(index: Index, text: str) -> list[Entry]:
    """The entries and rules that have these words, whatever their case and spacing."""
    return index.select("fingerprint = ?", fingerprint(text))


def with_same_text_as(index: Index, entry_id: str) -> list[Entry]:
    """The other entries that have an entry's words as its file has them, with any secret."""
    return index.select(
        "fingerprint IN (SELECT fingerprint FROM entries WHERE id = ?1) AND id != ?1", entry_id
    )


def first_with_text(index: Index, text: str, filters: Filters) -> Entry | None:
    """An entry with this text: a current entry if any, then a retired entry, then a rule."""
    condition, parameters = index.where(filters)
    clause = f"fingerprint = ? AND {condition} ORDER BY {_RULE}, stale LIMIT 1"
    return next(iter(index.select(clause, fingerprint(text), *parameters)), None)


def in_file(index: Index, path: str) -> list[Entry]:
    return index.select("path = ? ORDER BY line", path)


def first_in_file(index: Index, path: str) -> Entry | None:
    return next(iter(index.select("path = ? ORDER BY line LIMIT 1", path)), None)


def at_line(index: Index, path: str, line: int) -> list[Entry]:
    return index.select("path = ? AND line = ?", path, line)


def own(index: Index) -> list[Entry]:
    return index.select(f"{_OWN} {_IN_ORDER}")


def has_own(index: Index) -> bool:
    return bool(index.select(f"{_OWN} LIMIT 1"))


def latest(index: Index, limit: int) -> list[Entry]:
    """The newest own entries that are not superseded."""
    return index.select(f"NOT superseded AND {_OWN} {NEWEST_FIRST} LIMIT ?", limit)


def in_force(index: Index) -> list[Entry]:
    """The current entries, and all the rules."""
    return index.select(f"{_IN_FORCE} {_IN_ORDER}")


def for_prompts(index: Index, rule_files: Sequence[str], limit: int) -> list[Entry]:
    """Some of the entries and rules that a prompt may bring."""
    # Every store of a repository indexes its rule files. Only the opened store's count.
    rules = f"{RULES_FOR_PROMPTS} AND {index.store.seen_from is None}"
    clause = f"{index.current} OR {rules} ORDER BY row DESC LIMIT ?"
    return index.select(clause, json.dumps(rule_files), limit)


def distinct_in_force(index: Index) -> dict[int, Entry]:
    """By row: the current entries, and the rules that repeat no entry or earlier rule."""
    rows = index.column(f"SELECT row FROM entries WHERE {_IN_FORCE} AND {ONCE} {_IN_ORDER}")
    entries = index.load(rows)
    return {row: entries[row] for row in rows}


def rules(index: Index) -> list[Entry]:
    """The rules of the rule files, each with what its annotation adds."""
    return index.select(f"{_RULE} {_IN_ORDER}")


def bare_rules(index: Index) -> list[Entry]:
    """The distinct rules that have been given neither cues nor guards."""
    # An annotation may hold only repeats.
    is_bare = "(NOT annotated OR (cues IS NULL AND NOT guarded))"
    return index.select(f"{_RULE} AND {is_bare} AND NOT superseded AND {ONCE} {_IN_ORDER}")


def rules_with_fingerprints(index: Index, fingerprints: Iterable[str]) -> list[Entry]:
    return index.select(
        f"{_RULE} AND fingerprint IN (SELECT value FROM json_each(?))",
        json.dumps(list(fingerprints)),
    )


def rule_fingerprints(index: Index) -> set[str]:
    return set(index.column(f"SELECT fingerprint FROM entries WHERE {_RULE}"))


def guarded(index: Index) -> list[Entry]:
    """The entries and rules whose guards are in force."""
    return index.select(f"guarded {_IN_ORDER}")


def promoted(index: Index) -> list[Entry]:
    return index.select(f"promoted AND {_OWN} {_IN_ORDER}")


def repeated(index: Index) -> list[Entry]:
    """The entries and rules that somebody had to say again."""
    return index.select(f"{HAS_REPEATS} {_IN_ORDER}")


def superseding(index: Index, entry_id: str) -> list[Entry]:
    """The entries that have an id in their Supersedes field."""
    found = index.select("supersedes IS NOT NULL AND instr(supersedes, ?)", entry_id)
    return [entry for entry in found if entry_id in entry.supersedes]


def retired_by(index: Index, day: str) -> list[Entry]:
    """The own entries that were retired on this day or earlier."""
    return index.select(f"json_extract(data, '$.stale') <= ? AND {_OWN} {_IN_ORDER}", day)


def files_with_tables(index: Index) -> set[str]:
    """The store's files in which some entry is a row of a table."""
    return set(index.column(f"SELECT DISTINCT path FROM entries WHERE form = 'row' AND {_OWN}"))


def sizes_of_files(index: Index) -> dict[str, int]:
    """How many entries each file holds."""
    return dict(index.db.execute("SELECT path, count(*) FROM places GROUP BY path"))


def lines_in_file(index: Index, path: str) -> list[int]:
    """The first line of each of a file's entries that is not superseded."""
    return index.column(
        "SELECT line FROM entries WHERE path = ? AND NOT superseded ORDER BY line", path
    )


def categories(index: Index) -> list[str]:
    used = index.select("row IN (SELECT min(row) FROM entries GROUP BY category)")
    return [entry.category for entry in used if entry.category]


def tag_uses(index: Index) -> Counter[str]:
    """How many entries that are not superseded have each tag, in lower case."""
    found = index.column("SELECT tags FROM entries WHERE length(tags) > 1 AND NOT superseded")
    return Counter("".join(found).split("\n"))


def rows_by_labels(index: Index) -> dict[str, dict[str, list[int]]]:
    """For "category" and "services": each name's own entries that are not superseded."""
    found = {field: defaultdict[str, list[int]](list) for field in ("category", "services")}
    query = f"""SELECT json_group_array(row), category, services FROM entries
        WHERE NOT superseded AND {_OWN} GROUP BY category, services"""
    for rows, *columns in index.db.execute(query):
        for by_name, column in zip(found.values(), columns, strict=True):
            for name in filter(None, column.split("\n")):
                by_name[name] += json.loads(rows)
    return dict(found)


def curated(index: Index, limit: int) -> list[Entry]:
    """MEMORY.md's current entries, the most important first."""
    clause = f"path = ? AND {index.current} ORDER BY importance DESC, line LIMIT ?"
    return index.select(clause, index.store.curated, limit)


def standing(index: Index, since: str, limit: int) -> tuple[list[Entry], int]:
    """MEMORY.md's entries and then the logs' from a day on, and how many there are in all."""
    found, parameters = curated(index, limit), (since, index.store.curated)
    recent = f"date >= ? AND path != ? AND {index.current} {NEWEST_FIRST} LIMIT ?"
    found += index.select(recent, *parameters, limit - len(found))
    return found, _count_current(index, "(date >= ? OR path = ?)", parameters)


def older(index: Index, before: str, limit: int) -> tuple[list[Entry], int]:
    """The best log entries from before a day, and how many there are in all."""
    # A rule that was imported for some paths waits for their files.
    condition = "coalesce(date, '') < ? AND path != ? AND (links IS NULL OR path NOT LIKE ?)"
    parameters = before, index.store.curated, f"{IMPORTED}%"
    found = _best(index, limit, condition, parameters) if limit else []
    return found, _count_current(index, condition, parameters)


def _count_current(index: Index, condition: str, parameters: Sequence[str]) -> int:
    query = f"SELECT count(*) FROM entries WHERE {condition} AND {index.current}"
    return index.number(query, *parameters)


def worthiest(index: Index, limit: int, *, without: Literal["cues", "links"]) -> list[Entry]:
    """The best current entries that have no cues, or no links."""
    return _best(index, limit, f"{without} IS NULL", ())


def _best(index: Index, limit: int, condition: str, parameters: Sequence[str]) -> list[Entry]:
    """Current entries that meet a condition: promoted first, then by importance, use and date."""
    times = {entry_id: use.times for entry_id, use in uses.read(index.store).items()}
    listed = index.db.execute(
        "SELECT row, id, promoted, importance FROM entries"
        f" WHERE {index.current} AND {condition} {NEWEST_FIRST}",
        parameters,
    )
    rank = {
        row: (-promoted, -importance, -times.get(entry_id, 0))
        for row, entry_id, promoted, importance in listed
    }
    rows = sorted(rank, key=rank.__getitem__)[:limit]
    entries = index.load(rows)
    return [entries[row] for row in rows]


def rows_by_link(index: Index) -> dict[str, list[int]]:
    """The rows of the current entries that have each link."""
    rows = defaultdict(list)
    query = f"SELECT row, links FROM entries WHERE links IS NOT NULL AND {index.current}"
    for row, links in index.db.execute(query):
        for link in links.split("\n"):
            rows[link].append(row)
    return rows


def is_sound(index: Index) -> bool:
    return index.column("PRAGMA quick_check(1)") == ["ok"]
