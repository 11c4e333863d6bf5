"""Read a store's guards from its index. This runs before every tool call, so it loads little while no file changes."""

import json
import sqlite3
from contextlib import closing, suppress

from budmem.recall.index import database
from budmem.rules.guard import Guard
from budmem.store import Store
from budmem.store.listing import survey
from budmem.store.local.state import FAILURES


def guards_of(store: Store) -> list[Guard]:
    """Those of its entries that are neither superseded nor stale."""
    with suppress(OSError, *FAILURES), closing(database.connect(database.locate(store))) as db:
        db.execute("BEGIN")
        if not any(survey(store).differences(db.execute(database.STAMPS))):
            return _read(db)
    from budmem.recall.corpus import Corpus, rebuilding

    with closing(Corpus(store)) as corpus:
        return rebuilding(lambda corpus: _read(corpus.index.db))(corpus)


def _read(db: sqlite3.Connection) -> list[Guard]:
    rows = db.execute("SELECT data FROM entries WHERE guarded ORDER BY path, line").fetchall()
    try:
        return [Guard.of(json.loads(data)) for (data,) in rows]
    except (ValueError, TypeError, KeyError) as error:
        raise sqlite3.DatabaseError("an entry is damaged") from error
