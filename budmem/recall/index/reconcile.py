"""Bring the index's rows for changed files up to date. Imported only when a file has changed.

Readers update the index without taking the store's lock. So a file is only read, or judged to be
deleted, while holding the index's write lock. Otherwise one process could overwrite another's newer
data with older data.
"""

import json
import os
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from budmem.config import is_curated
from budmem.entry import (
    FIELDS,
    GENERAL,
    TITLE_WIDTH,
    Entry,
    cue_text,
    fingerprint,
    gathered_lists,
    has_own_title,
    is_guarding,
    opens,
    shorten,
)
from budmem.errors import StoreError
from budmem.markdown import annotations, sections
from budmem.markdown.document import Document
from budmem.markdown.parse import parse
from budmem.markdown.rule_file import Scope, parse_rules
from budmem.recall.index.database import STAMPS, content_key, places_in_role, read_entry
from budmem.recall.index.filters import as_column
from budmem.secrets.filter import could_leak, wordings
from budmem.store.listing import Survey, is_racy, stamp_of, survey
from budmem.store.store import Store
from budmem.text.terms import indexable

# Commit after this many files, so that an interrupted first run keeps its progress and other
# processes can take the write lock in between.
_FILES_PER_COMMIT = 200
_MAX_DOUBTS = 3
# These parsing problems are stored in the index, so that every command reports them until they are
# fixed. Other problems are reported only when the file is parsed.
_PERSISTENT_PROBLEMS = ("conflict-markers", "unreadable", "mixed")
# Matches the markup that the Prettier formatter may rewrite: list markers, horizontal rules,
# backslash escapes, whitespace, and repeated `*`, `_` or backticks.
_RESPELLED = re.compile(r"(?m)^ *\d+[.)] |^[-+*_ ]+|\\|\s|(?<=[*_])[*_]+|(?<=`)`+")
_UNANNOTATED = """
    SELECT data, form, context FROM places WHERE id = ? AND NOT EXISTS (
        SELECT 1 FROM ties
        WHERE (rule, path, line, fate) = (places.id, places.path, places.line, 'followed')
    ) ORDER BY path, line
"""
_RULE_OF_ANNOTATION = """
    SELECT data, form, context FROM ties
    JOIN places ON (id, places.path, places.line) = (rule, ties.path, ties.line)
    WHERE annotation = ? AND fate = 'followed'
"""


class _Place(NamedTuple):
    entry: Entry
    form: str
    context: str


def reconcile(
    db: sqlite3.Connection, store: Store, seen: Survey, changed: list[str], *, moved: bool
) -> tuple[Survey, list[str]]:
    """Index the changed files and drop the deleted ones.

    `seen` is the caller's listing of the files on disk. `moved` is true if some indexed files are
    missing from that listing, because they were moved or deleted. Return the latest listing, and
    warnings about minor parsing problems.
    """
    doubts: list[str] = []
    for start in range(0, len(changed) or 1, _FILES_PER_COMMIT):
        with db:
            db.execute("BEGIN IMMEDIATE")
            batch = changed[start : start + _FILES_PER_COMMIT]
            read = [_update_file(db, store, path, seen, doubts) for path in batch]
            moved |= None in read
            if moved and start + _FILES_PER_COMMIT >= len(changed):
                # Some files seem to be gone. List the files again before dropping those from the
                # index, this time under the index's write lock. Another process may have created
                # and indexed a file since the first listing, and that file must not be dropped. The
                # new listing also finds the new path of a moved file.
                seen = survey(store, seen.rules)
                late, gone = seen.differences(db.execute(STAMPS))
                read += [_update_file(db, store, path, seen, doubts) for path in late]
                read += [_drop_file(db, path) for path in gone]
            # Update the `entries` table only after all the files are read, so that an entry that
            # moved between files keeps its row.
            touched = dict.fromkeys(entry_id for ids in read for entry_id in ids or ())
            touched |= dict.fromkeys(_update_ties(db, touched))
            for entry_id in touched:
                _update_entries(db, entry_id)
            if touched:
                db.execute("UPDATE meta SET value = value + 1 WHERE key = 'generation'")
    if len(doubts) > _MAX_DOUBTS:
        doubts[_MAX_DOUBTS:] = [
            f"`budmem check` lists {len(doubts) - _MAX_DOUBTS} more like these."
        ]
    return seen, doubts


def _drop_file(db: sqlite3.Connection, path: str) -> list[str]:
    db.execute("DELETE FROM files WHERE path = ?", (path,))
    return _update_places(db, path, [])


def _update_file(
    db: sqlite3.Connection, store: Store, path: str, seen: Survey, doubts: list[str]
) -> list[str] | None:
    """Reindex one file. Return the ids of the entries that changed, or None if the file is gone."""
    scope = (seen.rules or {}).get(path)
    stamp = _stamp(store, path, scope)
    try:
        text, warnings = store.read(path), []
    except StoreError as error:
        text, warnings = "", [str(error)]
    if stamp is None or not (text or os.path.exists(store.root / path)):
        return None
    digest = content_key(text + "".join(warnings) + ascii(scope))
    if db.execute(
        "UPDATE files SET stamp = ? WHERE path = ? AND digest = ?", (stamp, path, digest)
    ).rowcount:
        return []
    document = parse_rules(text, path, scope) if scope else parse(text, path)
    if not scope:
        for problem in document.problems:
            messages = warnings if problem.kind in _PERSISTENT_PROBLEMS else doubts
            messages.append(f"{path}:{problem.line}: {problem.message}")
    values = (path, stamp, digest, "\n".join(warnings) or None, _outline(document))
    db.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", values)
    origin = "instructions" if scope else "personal" if store.personal else "project"
    places = []
    for span in document.spans:
        entry = span.entry
        role = "rule" if scope else "annotation" if entry.annotates else None
        data = _dump(vars(entry) | {"origin": origin})
        places.append((entry.id, path, entry.line, span.form, span.context, data, role))
    return _update_places(db, path, zip(places, document.entries, strict=True))


def _stamp(store: Store, path: str, scope: Scope | None) -> str | None:
    try:
        status = (store.root / path).stat()
    except OSError:
        return None
    # A file that changed just now could change again without changing its timestamps. Return an
    # empty stamp for it, so that the next refresh compares the content.
    return "" if is_racy(status) else stamp_of(status, scope)


def _outline(document: Document) -> str | None:
    if not is_curated(document.path):
        return None
    headings = [(heading.level, heading.name, heading.line + 1) for heading in document.headings]
    return _dump([headings, sections.service_names(document)])


def _update_places(
    db: sqlite3.Connection, path: str, places: Iterable[tuple[tuple[Any, ...], Entry]]
) -> list[str]:
    old = {
        tuple(row[1:-1]): row[0]
        for row in db.execute("SELECT rowid, * FROM places WHERE path = ?", (path,))
    }
    added = [
        (*place, could_leak("\n".join(wordings(entry))))
        for place, entry in places
        if old.pop(place, None) is None
    ]
    db.executemany("DELETE FROM places WHERE rowid = ?", [(rowid,) for rowid in old.values()])
    db.executemany("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, ?, ?)", added)
    return [place[0] for place in (*added, *old)]


def _update_ties(db: sqlite3.Connection, touched: Collection[str]) -> list[str]:
    """Rebuild the `ties` table, which matches each annotation to its rule.

    An annotation is an entry that holds extra fields, such as guards, for a rule in a file like
    AGENTS.md. `touched` has the ids that changed. Do nothing unless one of them is a rule or an
    annotation. Return the ids of the rules and annotations whose entries must be updated.
    """
    old = set(db.execute("SELECT * FROM ties"))
    if not old and not db.execute("SELECT 1 FROM places WHERE role = 'annotation'").fetchone():
        return []
    involved = {
        entry_id for (entry_id,) in db.execute("SELECT id FROM places WHERE role IS NOT NULL")
    }
    if involved.union(*(tie[:2] for tie in old)).isdisjoint(touched):
        return []
    in_force = [
        each for each in places_in_role(db, "annotation") if not (each.stale or each.superseded)
    ]
    new = {
        (annotation.id, rule.id, rule.path, rule.line, fate)
        if rule
        else (annotation.id, None, None, None, fate)
        for annotation, fate, rule in annotations.follow(in_force, places_in_role(db, "rule"))
    }
    db.execute("DELETE FROM ties")
    db.executemany("INSERT INTO ties VALUES (?, ?, ?, ?, ?)", new)
    changed = (old ^ new) | {tie for tie in new if tie[1] in touched}
    return [entry_id for tie in changed for entry_id in tie[:2] if entry_id]


def _places_of(db: sqlite3.Connection, entry_id: str) -> list[_Place]:
    """Return each occurrence of an entry id in the indexed files.

    The id may be that of an annotation: an entry that holds extra fields, such as guards, for a
    rule in a file like AGENTS.md. The annotation and its rule are then combined into one
    occurrence, which has the annotation's id.
    """
    found = db.execute(_UNANNOTATED, (entry_id,))
    places = []
    for data, form, context in found.fetchall():
        entry = read_entry(data)
        if entry.is_annotation and (
            rule := db.execute(_RULE_OF_ANNOTATION, (entry_id,)).fetchone()
        ):
            rule_data, form, context = rule
            entry = annotations.joined(read_entry(rule_data), entry)
        elif entry.state == "detached":
            # This entry holds extra fields for a rule in a file such as AGENTS.md, but that rule
            # can no longer be found. Mark the entry as superseded, so that every query for current
            # entries skips it.
            entry = replace(entry, superseded=True)
        places.append(_Place(entry, form, context))
    return places


def _update_entries(db: sqlite3.Connection, entry_id: str) -> None:
    """Rebuild the index's rows for one entry id, from every place where the files have that id.

    This updates the `entries` table and the full-text index. An entry whose searchable text is
    unchanged keeps its row number. Its embedding vectors are stored under that number, so they need
    not be computed again.
    """
    places = _places_of(db, entry_id)
    old = dict(db.execute("SELECT words, row FROM entries WHERE id = ?", (entry_id,)))
    for entry, form, context in _memories(places):
        around = _context_words(entry, context)
        words = content_key(f"{entry.wording}\0{around}\0{cue_text(entry)}")
        kept = old.pop(words, None)
        row = db.execute(
            _INSERT, (kept, *_columns(entry, form), words, _dump(vars(entry)))
        ).lastrowid
        if kept is None:
            values = (row, indexable(entry.wording), indexable(around), indexable(cue_text(entry)))
            db.execute("INSERT INTO words (rowid, body, context, cues) VALUES (?, ?, ?, ?)", values)
    for row in old.values():
        db.execute("DELETE FROM entries WHERE row = ?", (row,))
        db.execute("DELETE FROM vectors WHERE row IN (?1, -?1)", (row,))
        db.execute("DELETE FROM words WHERE rowid = ?", (row,))


_INSERT = f"INSERT OR REPLACE INTO entries VALUES ({', '.join('?' * 26)})"


def _columns(entry: Entry, form: str) -> tuple[object, ...]:
    place = (entry.id, entry.path, entry.line, form, entry.section, entry.date, entry.time)
    category, kind = ((name,) if name else () for name in (entry.category, entry.kind))
    lists = map(as_column, (category, entry.services, entry.tags, kind))
    flags = (entry.importance, entry.promoted, entry.superseded, bool(entry.stale), entry.origin)
    hashes = (
        fingerprint(entry.text),
        content_key(entry.wording),
        content_key(cue_text(entry)) if entry.when else None,
    )
    links, supersedes = ("\n".join(items) or None for items in (entry.links, entry.supersedes))
    annotated = entry.is_rule and bool(entry.log_path)
    guarded = is_guarding(entry) and (annotated or not entry.is_rule)
    return *place, *flags, *lists, links, *hashes, guarded, supersedes, annotated


def _context_words(entry: Entry, context: str) -> str:
    """Return the extra text that an entry is searchable by: `context`, and fields such as tags."""
    values = (getattr(entry, name) for name, field in FIELDS.items() if field.searched)
    items = (item for value in values for item in (value if isinstance(value, tuple) else (value,)))
    return "\n".join(item for item in (context, *items) if item and item != GENERAL)


def memories_of(places: Sequence[Entry]) -> list[Entry]:
    """Merge the occurrences of one id in the files into entries, as the index does.

    A MEMORY.md bullet is merged with its log entry, and copies of the same text are dropped.
    `places` must be sorted by path and line.
    """
    return [place.entry for place in _memories([_Place(entry, "", "") for entry in places])]


def _memories(places: list[_Place]) -> Iterator[_Place]:
    """Merge a MEMORY.md bullet with its log entry, and drop copies of the same text."""
    bullets = [place for place in places if is_curated(place.entry.path)]
    logs = [
        place for place in places if not is_curated(place.entry.path) and not place.entry.is_rule
    ]
    seen: set[str] = set()
    if bullets and logs:
        yield _joined(bullets[0], logs[0])
        seen = {fingerprint(bullets[0].entry.text), fingerprint(logs[0].entry.text)}
    yield from _distinct(places, seen) if len(places) > 1 else places


def _distinct(places: Iterable[_Place], seen: set[str]) -> Iterator[_Place]:
    for place in places:
        if (key := fingerprint(place.entry.text)) not in seen or place.entry.is_annotation:
            seen.add(key)
            yield place


def _joined(curated: _Place, logged: _Place) -> _Place:
    bullet, log = curated.entry, logged.entry
    # The Prettier formatter may change the markup of the bullet in MEMORY.md, but it leaves the
    # quoted copy in the log alone. That difference is not a rewording, so ignore markup when
    # comparing the two texts.
    reworded = (
        len({_RESPELLED.sub("", text).replace("_", "*") for text in (bullet.text, log.text)}) > 1
    )
    text = bullet.text if reworded else log.text
    if has_own_title(bullet) and not opens(bullet.title, text):
        title = bullet.title
    else:
        outdated = not has_own_title(log) or (
            opens(log.title, log.text) and not opens(log.title, text)
        )
        title = shorten(text, TITLE_WIDTH) if outdated else log.title
    entry = replace(
        log,
        **gathered_lists(log, bullet),
        title=title,
        text=text,
        path=bullet.path,
        line=bullet.line,
        end_line=bullet.end_line,
        log_path=log.path,
        date=log.date or bullet.date,
        section=bullet.section,
        promoted=True,
        superseded=bullet.superseded or log.superseded,
    )
    logged_words = log.wording if log.wording != entry.wording else ""
    return _Place(entry, curated.form, "\n".join((curated.context, logged.context, logged_words)))


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
