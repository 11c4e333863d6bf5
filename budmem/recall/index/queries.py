"""The queries that the rest of budmem runs on the index.

All SQL on the index stays inside `recall/`.

An "own" entry is one that is stored in the store's files, as opposed to a rule of a rule file.
Unless a function says otherwise, its result includes retired and superseded entries, and is in file
order.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from budmem.entry import Entry, fingerprint
from budmem.recall.index.database import HAS_REPEATS
from budmem.recall.index.filters import Filters
from budmem.recall.index.index import NEWEST_FIRST, ONCE, Index
from budmem.store.local import recall_counts
from budmem.store.location import IMPORTED

_OWN = "origin != 'instructions'"
_RULE = "origin = 'instructions'"
_IN_FORCE = "NOT superseded AND NOT stale"
_IN_ORDER = "ORDER BY path, line"
# An SQL condition for the rules that may be sent to an agent along with a prompt. A rule qualifies
# if it has cues: tasks that it applies to, such as "adding an endpoint". It also qualifies if its
# file is listed in the one SQL parameter, which is a JSON list of paths.
RULES_FOR_PROMPTS = """(
    entries.origin = 'instructions' AND NOT entries.superseded AND NOT entries.stale AND (
        entries.annotated AND entries.cues IS NOT NULL
        OR entries.path IN (SELECT value FROM json_each(?))
    )
)"""


def with_id(index: Index, entry_id: str) -> list[Entry]:
    """Return the entries with this id. A rule of a rule file, such as AGENTS.md, comes last.

    There can be several. budmem stores a rule's extra fields, such as guards, in a separate entry
    called an annotation. An annotation that can no longer be matched to its rule is indexed on its
    own, and may have the same id as a rule.
    """
    return index.select(f"id = ? ORDER BY {_RULE}, row", entry_id)


def with_id_prefix(index: Index, prefix: str) -> list[Entry]:
    return index.select("id > ? AND id < ?", prefix, prefix + "~")


def with_text(index: Index, text: str) -> list[Entry]:
    """Return the entries and rules whose text equals `text`, ignoring case and spacing."""
    return index.select("fingerprint = ?", fingerprint(text))


def with_same_text_as(index: Index, entry_id: str) -> list[Entry]:
    """Return the other entries that have the same text as the entry with this id.

    The comparison uses the stored text, before any secret is redacted.
    """
    return index.select(
        "fingerprint IN (SELECT fingerprint FROM entries WHERE id = ?1) AND id != ?1", entry_id
    )


def first_with_text(index: Index, text: str, filters: Filters) -> Entry | None:
    """Return an entry with this text that passes the filters, or None if there is none.

    Prefer a current entry, then a retired entry, then a rule of a rule file.
    """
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
    """Return the newest entries, leaving out superseded entries and the rules of rule files."""
    return index.select(f"NOT superseded AND {_OWN} {NEWEST_FIRST} LIMIT ?", limit)


def in_force(index: Index) -> list[Entry]:
    """Return the entries and the rules of rule files that are neither superseded nor retired."""
    return index.select(f"{_IN_FORCE} {_IN_ORDER}")


def for_prompts(index: Index, rule_files: Sequence[str], limit: int) -> list[Entry]:
    """Return up to `limit` entries and rules that may be sent to an agent along with a prompt.

    These are the current entries, every rule in `rule_files`, and any other rule that has cues. A
    cue is a task that the rule applies to, such as "adding an endpoint". The most recently indexed
    come first.
    """
    # A repository can have several stores, and each of them indexes the same rule files. To avoid
    # duplicates, take rules only from the store that the user works in. Only that store has
    # `seen_from` set to None.
    rules = f"{RULES_FOR_PROMPTS} AND {index.store.seen_from is None}"
    clause = f"{index.current} OR {rules} ORDER BY row DESC LIMIT ?"
    return index.select(clause, json.dumps(rule_files), limit)


def distinct_in_force(index: Index) -> dict[int, Entry]:
    """Return the current entries and rules, keyed by row number.

    A rule is left out if it has the same text as an entry or an earlier rule.
    """
    rows = index.column(f"SELECT row FROM entries WHERE {_IN_FORCE} AND {ONCE} {_IN_ORDER}")
    entries = index.load(rows)
    return {row: entries[row] for row in rows}


def rules(index: Index) -> list[Entry]:
    """Return the rules of rule files such as AGENTS.md, with their cues and guards added.

    A cue is a task that the rule applies to, such as "adding an endpoint". Cues and guards are
    stored outside the rule file, in an entry called the rule's annotation.
    """
    return index.select(f"{_RULE} {_IN_ORDER}")


def bare_rules(index: Index) -> list[Entry]:
    """Return the rules of files such as AGENTS.md that have no cues or guards, without duplicates.

    A cue is a task that the rule applies to, such as "adding an endpoint".
    """
    # `annotated` means that budmem stores extra fields for the rule. That does not prove that the
    # rule has cues or guards. The only extra field may be the list of days on which a user had to
    # repeat the rule to an agent.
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
    """Return the entries and rules that have an active guard."""
    return index.select(f"guarded {_IN_ORDER}")


def promoted(index: Index) -> list[Entry]:
    return index.select(f"promoted AND {_OWN} {_IN_ORDER}")


def repeated(index: Index) -> list[Entry]:
    """Return the entries and rules that have a Repeated field.

    That field lists each time that a user had to tell an agent what the entry already says.
    """
    return index.select(f"{HAS_REPEATS} {_IN_ORDER}")


def superseding(index: Index, entry_id: str) -> list[Entry]:
    """Return the entries that list `entry_id` in their Supersedes field."""
    found = index.select("supersedes IS NOT NULL AND instr(supersedes, ?)", entry_id)
    return [entry for entry in found if entry_id in entry.supersedes]


def retired_by(index: Index, day: str) -> list[Entry]:
    """Return the entries that were retired on `day` or earlier, leaving out rule files' rules."""
    return index.select(f"json_extract(data, '$.stale') <= ? AND {_OWN} {_IN_ORDER}", day)


def files_with_tables(index: Index) -> set[str]:
    """Return the paths of the store's files in which some entry is a row of a markdown table."""
    return set(index.column(f"SELECT DISTINCT path FROM entries WHERE form = 'row' AND {_OWN}"))


def sizes_of_files(index: Index) -> dict[str, int]:
    """Return the number of entries in each file, keyed by path."""
    return dict(index.db.execute("SELECT path, count(*) FROM places GROUP BY path"))


def lines_in_file(index: Index, path: str) -> list[int]:
    """Return the line number at which each entry of a file starts, skipping superseded entries."""
    return index.column(
        "SELECT line FROM entries WHERE path = ? AND NOT superseded ORDER BY line", path
    )


def categories(index: Index) -> list[str]:
    used = index.select("row IN (SELECT min(row) FROM entries GROUP BY category)")
    return [entry.category for entry in used if entry.category]


def tag_uses(index: Index) -> Counter[str]:
    """Count the entries that have each tag (in lower case), skipping superseded entries."""
    found = index.column("SELECT tags FROM entries WHERE length(tags) > 1 AND NOT superseded")
    return Counter(filter(None, "".join(found).split("\n")))


def rows_by_labels(index: Index) -> dict[str, dict[str, list[int]]]:
    """Return the entries' row numbers, as `{"category": {name: rows}, "services": {name: rows}}`.

    Superseded entries and the rules of rule files are left out.
    """
    found = {field: defaultdict[str, list[int]](list) for field in ("category", "services")}
    query = f"""SELECT json_group_array(row), category, services FROM entries
        WHERE NOT superseded AND {_OWN} GROUP BY category, services"""
    for rows, *columns in index.db.execute(query):
        for by_name, column in zip(found.values(), columns, strict=True):
            for name in filter(None, column.split("\n")):
                by_name[name] += json.loads(rows)
    return dict(found)


def curated(index: Index, limit: int) -> list[Entry]:
    """Return MEMORY.md's current entries, the most important first."""
    clause = f"path = ? AND {index.current} ORDER BY importance DESC, line LIMIT ?"
    return index.select(clause, index.store.curated, limit)


def standing(index: Index, since: str, limit: int) -> tuple[list[Entry], int]:
    """Return MEMORY.md's current entries, followed by the log entries dated `since` or later.

    The result is a list of at most `limit` entries, and the count that there would be with no
    limit.
    """
    found, parameters = curated(index, limit), (since, index.store.curated)
    recent = f"date >= ? AND path != ? AND {index.current} {NEWEST_FIRST} LIMIT ?"
    found += index.select(recent, *parameters, limit - len(found))
    return found, _count_current(index, "(date >= ? OR path = ?)", parameters)


def older(index: Index, before: str, limit: int) -> tuple[list[Entry], int]:
    """Return the `limit` most valuable log entries dated before `before`, and the total count."""
    # Leave out imported rules that are limited to certain paths. An agent gets those only when it
    # works on a matching file.
    condition = "coalesce(date, '') < ? AND path != ? AND (links IS NULL OR path NOT LIKE ?)"
    parameters = before, index.store.curated, f"{IMPORTED}%"
    found = _best(index, limit, condition, parameters) if limit else []
    return found, _count_current(index, condition, parameters)


def _count_current(index: Index, condition: str, parameters: Sequence[str]) -> int:
    query = f"SELECT count(*) FROM entries WHERE {condition} AND {index.current}"
    return index.number(query, *parameters)


def worthiest(index: Index, limit: int, *, without: Literal["cues", "links"]) -> list[Entry]:
    """Return the top `limit` current entries that have no cues, or no links, as `without` says.

    A cue is a task that an entry applies to, such as "adding an endpoint". `_best` ranks the
    entries.
    """
    return _best(index, limit, f"{without} IS NULL", ())


def _best(index: Index, limit: int, condition: str, parameters: Sequence[str]) -> list[Entry]:
    """Return the top `limit` current entries that meet an SQL condition.

    Promoted entries (those copied to MEMORY.md) rank first. Ties go to the more important entry,
    then to the entry that was recalled more often, then to the newer entry.
    """
    times = {entry_id: use.times for entry_id, use in recall_counts.read(index.store).items()}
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
    """Map each link to the row numbers of the current entries that have it."""
    rows = defaultdict(list)
    query = f"SELECT row, links FROM entries WHERE links IS NOT NULL AND {index.current}"
    for row, links in index.db.execute(query):
        for link in links.split("\n"):
            rows[link].append(row)
    return rows


def is_sound(index: Index) -> bool:
    return index.column("PRAGMA quick_check(1)") == ["ok"]
