"""The inbox: candidate entries that wait in this clone for the user to save or decline them.

Callers filter secrets out first.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from budmem.store.local import state
from budmem.store.store import Store

Outcome = Literal["saved", "declined"]

SAID = "said in conversation"
PREFERENCE = "a preference, for the team or personal"
UNCONFIRMED = "may have come from a hook"
CLIENT_NOTE = "in an agent's own memory"

# Once a proposed entry is saved or declined, its row keeps only the id and the outcome.
# `secure_delete` makes SQLite overwrite the removed text on disk. This matters if the user saved
# the entry to their personal store, because the project's folder must then keep no trace of it.
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS candidates (id TEXT PRIMARY KEY, state TEXT NOT NULL, data TEXT);
CREATE TABLE IF NOT EXISTS saved_as (id TEXT PRIMARY KEY, entry TEXT NOT NULL) WITHOUT ROWID;
"""
_DATABASE = state.Database("inbox", _SCHEMA)


@dataclass(frozen=True)
class Item:
    """A proposed entry that waits in the inbox for the user to save or decline it.

    `reason` says why it was not saved at once. `fields` are the entry's fields if it is saved.
    """

    id: str
    text: str
    reason: str
    action: Literal["save", "offer"] = "offer"
    fields: Mapping[str, Any] = field(default_factory=dict)
    # One note for each time that somebody said this, such as a quote and its date. An agent writes
    # these notes.
    evidence: Sequence[str] = ()


def put(store: Store, items: Iterable[Item], *, despite: Collection[Outcome] = ()) -> list[Item]:
    """Add items to the inbox, and return the items that were added or updated.

    An item that was already saved or declined is skipped, unless that outcome is in `despite`.
    """
    added = []
    with _DATABASE.open(store.state_dir) as db:
        db.execute("BEGIN IMMEDIATE")
        for item in items:
            known = db.execute("SELECT state FROM candidates WHERE id = ?", (item.id,)).fetchone()
            if not known or known[0] in ("waiting", *despite):
                data = json.dumps(vars(item) | {"fields": dict(item.fields)})
                db.execute("REPLACE INTO candidates VALUES (?, 'waiting', ?)", (item.id, data))
                added.append(item)
    return added


def settle(store: Store, ids: Iterable[str], outcome: Outcome) -> None:
    """Permanently record that the proposed entries with these ids were saved, or were declined.

    This also works for a proposed entry that was never put in the inbox.
    """
    rows = ((key, outcome) for key in ids)
    _DATABASE.write(store.state_dir, "REPLACE INTO candidates VALUES (?, ?, NULL)", *rows)


def rows_of(store: Store, key: str) -> str:
    """Return a waiting candidate's database row as JSON, so that `put_back` can restore it."""
    query = "SELECT id, data FROM candidates WHERE id = ? AND state = 'waiting'"
    return json.dumps({"candidates": _DATABASE.run(store.state_dir, query, key)})


def put_back(store: Store, key: str, rows: str) -> None:
    """Undo the saving or declining of a candidate. `rows` is what `rows_of` returned earlier."""
    with _DATABASE.open(store.state_dir) as db:
        db.execute("DELETE FROM candidates WHERE id = ? AND state != 'waiting'", (key,))
        db.executemany(
            "REPLACE INTO candidates VALUES (?, 'waiting', ?)", json.loads(rows)["candidates"]
        )
        db.execute("DELETE FROM saved_as WHERE id = ?", (key,))


def settle_as_saved(store: Store, entries: Mapping[str, str]) -> None:
    """Mark candidates as saved. `entries` maps each candidate's id to the id of its entry."""
    _DATABASE.write(store.state_dir, "REPLACE INTO saved_as VALUES (?, ?)", *entries.items())
    settle(store, entries, "saved")


def saved_as(store: Store) -> dict[str, str]:
    return dict(_DATABASE.run(store.state_dir, "SELECT id, entry FROM saved_as"))


def waiting(store: Store) -> list[Item]:
    """Return the waiting candidates, oldest first."""
    rows = _DATABASE.run(
        store.state_dir, "SELECT data FROM candidates WHERE state = 'waiting' ORDER BY rowid"
    )
    try:
        return [_item_from(data) for (data,) in rows]
    except (ValueError, TypeError, AttributeError):
        raise state.DamagedError(_DATABASE.path(store.state_dir)) from None


def _item_from(data: str) -> Item:
    values = json.loads(data)
    return Item(**values | {"evidence": tuple(values.get("evidence", ()))})


def states(store: Store) -> dict[str, str]:
    """Return the state of every known candidate by its id: "waiting", "saved" or "declined"."""
    return dict(_DATABASE.run(store.state_dir, "SELECT id, state FROM candidates"))
