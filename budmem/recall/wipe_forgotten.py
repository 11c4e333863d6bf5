"""Wipe a forgotten entry from the index, the caches, the log, the inbox and the undo record."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from budmem.entry import Entry, cue_text, normalise
from budmem.errors import StoreError
from budmem.recall.corpus import Corpus
from budmem.recall.index import database, queries
from budmem.store import Store, other_stores
from budmem.store.local import activity_log, inbox, state, turn_state, undo_log

log = logging.getLogger(__name__)


_SHORTEST_PART = 3  # words; a shorter excerpt could match a forgotten entry by chance


class Traces(NamedTuple):
    ids: set[str]
    texts: set[str]  # each version of the entries' texts, normalised and without punctuation
    vectors: set[str]  # the keys of the entries' vectors in the vector cache

    def are_in(self, text: str) -> bool:
        """Whether `text` contains a forgotten entry's text, or is itself an excerpt of that text.

        An excerpt may be, for example, one paragraph that was merged into the entry.
        """
        words = _bare(text).split()
        if any(f" {each} " in f" {' '.join(words)} " for each in self.texts):
            return True
        # budmem's log truncates long texts with "…", often in mid-word, so drop that last word.
        part = " ".join(words[:-1] if text.endswith("…") else words)
        return len(words) >= _SHORTEST_PART and any(
            f" {part} " in f" {each} " for each in self.texts
        )


def _bare(text: str) -> str:
    """Normalise a text and strip its punctuation, so that differently punctuated copies match."""
    return " ".join("".join(each if each.isalnum() else " " for each in normalise(text)).split())


def of(owner: Corpus, entries: Sequence[Entry]) -> Traces:
    """Collect the ids, texts and vector keys of entries that are about to be forgotten.

    They are read from the index, so call this before the entries are removed.
    """
    found = Traces({entry.id for entry in entries}, set(), set())
    # Collect each text twice: as typed, and with its secrets redacted. budmem's own files, such as
    # its activity log, may hold the redacted form, which a search for the typed form would miss.
    for index in (owner.unscreened.index, replace(owner, screens=True).index):
        for entry_id in found.ids:
            for each in (*index.places(entry_id), *queries.with_id(index, entry_id)):
                found.texts.add(_bare(each.text))
                found.vectors.update(map(database.content_key, (each.wording, cue_text(each))))
    found.texts.discard("")
    return found


def wipe(opener: Corpus, owner: Corpus, found: Traces) -> None:
    """Remove forgotten entries from budmem's own files: index, caches, inbox, log and undo record.

    `owner` is the store that held the entries. `opener` is the store that the user works in, and
    may be a different one. Hooks that ran in `opener` may have saved copies of the entries there,
    so both stores are cleaned.
    """
    with _despite_failure():
        _wipe_index(owner)
    for store in (owner.store, opener.store):
        with _despite_failure():
            undo_log.clear(store)
    with _despite_failure():
        _wipe_caches(owner.store, found)
    # Hooks and `budmem capture` save text in whichever store they ran in. So clean every store that
    # applies to some part of this repository, and not only `owner`.
    nearby = {
        store.root: store for store in (owner.store, *other_stores.read_with_packages(opener.store))
    }
    for store in nearby.values():
        with _despite_failure():
            _wipe_inbox(store, found)
        with _despite_failure():
            activity_log.drop_texts(store, found.ids, found.are_in)
        with _despite_failure():
            state.wipe(store.state_dir, "sessions", "held", "instr(text, ?)", found.ids)
    with _despite_failure():
        turn_state.wipe(found.ids)


@contextmanager
def _despite_failure() -> Iterator[None]:
    """Log a failure and go on: the entry is already gone, and other files still need wiping."""
    try:
        yield
    except (StoreError, OSError) as error:
        log.warning("The forgotten text may still be in one of budmem's own files. %s", error)


def _wipe_index(owner: Corpus) -> None:
    index = owner.index
    if not index.compact() and not owner.discard_index():
        raise StoreError(
            "Stop any other budmem that has the index open, and run `budmem index --rebuild`."
        )
    # The store may have a second index, under `state_dir`. For example, one is made there when a
    # store in `packages/api/` is read from the root of a monorepo. That index could hold the
    # forgotten text too, so delete it.
    for other in (owner.store.state_dir / "work").glob("*/index-*.sqlite"):
        if other != index.file.path:
            database.discard(other)


def _wipe_inbox(store: Store, found: Traces) -> None:
    holding = [
        item.id
        for item in inbox.waiting(store)
        if any(map(found.are_in, (item.text, item.reason, *item.evidence)))
    ]
    if holding:
        inbox.settle(store, holding, "saved")
        log.info(
            "These candidates had the same text, and have left the inbox: %s.", ", ".join(holding)
        )


def _wipe_caches(store: Store, found: Traces) -> None:
    folder = store.state_dir
    for path in folder.glob("vectors-*.sqlite"):
        state.wipe(folder, path.stem, "vectors", "content = ?", found.vectors)
    state.wipe(folder, "verdicts", "verdicts", "instr(key, ?) = 1", found.ids)
