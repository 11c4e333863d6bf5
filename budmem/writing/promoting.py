"""Write a promoted entry's bullet, and pair a bullet with its log entry where no id ties them.

People and other tools promote by copying the text to MEMORY.md and marking the log `[PROMOTED]`.
The index has such a pair as two entries, until a move gives both the same id.
"""

from dataclasses import replace
from functools import partial

from budmem.entry import SECTION_SEPARATOR, Entry
from budmem.filenames import is_curated
from budmem.markdown import sections
from budmem.markdown.parse import parse
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.index.reconcile import memories_of
from budmem.store import writer
from budmem.store.git.privacy import private_paths
from budmem.writing import editing


def would_leak(corpus: Corpus, entry: Entry) -> bool:
    """Whether git ignores the entry's log, and would commit its bullet."""
    if is_curated(entry.path):
        return False
    return private_paths(corpus.store, [entry.path, corpus.store.curated]) == {entry.path}


def other_copy(corpus: Corpus, entry: Entry) -> Entry | None:
    """The bullet or the marked log entry that has the same text and another id."""
    if not entry.promoted or entry.log_path:
        return None
    for other in queries.with_same_text_as(corpus.index, entry.id):
        if (
            other.promoted
            and not other.log_path
            and is_curated(other.path) != is_curated(entry.path)
        ):
            return other
    return None


def as_one(corpus: Corpus, entry: Entry) -> Entry:
    """An entry as it would be if it shared its id with its other copy. Nothing is written."""
    other = other_copy(corpus, entry)
    return joined(*_id_keeper_first(corpus, entry, other)) if other else entry


def joined(entry: Entry, other: Entry) -> Entry:
    return memories_of([entry, replace(other, id=entry.id)])[0]


def tied(corpus: Corpus, entry: Entry, other: Entry | None = None) -> Entry:
    """Give an entry and its other copy the same id, and return the entry as `editing.current` does.

    The caller holds the lock.
    """
    entry = editing.current(corpus, entry)
    other = other or other_copy(corpus, entry)
    if not other:
        return entry
    kept, renamed = _id_keeper_first(corpus, entry, other)
    for each in (kept, renamed):
        writer.revise(corpus.store, each.path, {each.id: partial(replace, id=kept.id)})
    return editing.current(corpus, kept)


def _id_keeper_first(corpus: Corpus, entry: Entry, other: Entry) -> tuple[Entry, Entry]:
    """Order two copies so that the first is the copy whose id is kept.

    That is `entry`, unless the id of `other` is written in its file, where other clones may have
    seen it.
    """
    spans = parse(corpus.store.read(other.path), other.path).spans
    is_written = any(span.has_id and span.entry.id == other.id for span in spans)
    return (other, entry) if is_written else (entry, other)


def write_bullet(corpus: Corpus, entry: Entry, section: tuple[str, ...] | None) -> None:
    """Put an entry under `section`, or where it belongs. The caller holds the lock."""
    store = corpus.store
    logs = [place for place in corpus.index.places(entry.id) if not is_curated(place.path)]
    for place in logs:
        writer.load(store, place.path)
    # MEMORY.md first: a crash here leaves an unflagged copy, which the next promote finishes.
    if not is_curated(entry.path):
        _add_bullet(corpus, entry, section or sections.home_of(entry))
    elif section and not _is_under(entry, section):
        editing.change(corpus, entry, {})  # writes its id, by which it is moved
        writer.move_bullet(store, entry.id, section)
    for place in logs:
        writer.revise(store, place.path, {entry.id: partial(replace, promoted=True)})


def _add_bullet(corpus: Corpus, entry: Entry, section: tuple[str, ...]) -> None:
    """Add an entry's bullet to MEMORY.md. A bullet that was copied by hand only gets the id."""
    store = corpus.store
    for copy in queries.with_text(corpus.index, entry.text):
        if copy.path == store.curated and copy.state == "current" and copy.log_path is None:
            writer.revise(store, store.curated, {copy.id: partial(replace, id=entry.id)})
            return
    writer.add_bullets(store, section, [entry])


def _is_under(entry: Entry, section: tuple[str, ...]) -> bool:
    names = (entry.section or "").split(SECTION_SEPARATOR)[-len(section) :]
    return list(map(sections.key, names)) == list(map(sections.key, section))
