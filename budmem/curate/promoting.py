"""Copy an entry to MEMORY.md, and keep a private one out of it."""

from dataclasses import replace

from budmem.curate import editing
from budmem.entry import SECTION_SEPARATOR, Entry, fingerprint
from budmem.filenames import is_curated
from budmem.markdown import sections
from budmem.recall.corpus import Corpus
from budmem.store import writer
from budmem.store.git.privacy import private_paths


def would_leak(corpus: Corpus, entry: Entry) -> bool:
    """Whether git ignores the entry's log, and would commit its bullet."""
    if is_curated(entry.path):
        return False
    return private_paths(corpus.store, [entry.path, corpus.store.curated]) == {entry.path}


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
        writer.revise(store, place.path, {entry.id: lambda logged: replace(logged, promoted=True)})


def _add_bullet(corpus: Corpus, entry: Entry, section: tuple[str, ...]) -> None:
    """A bullet that somebody copied there by hand only needs the id."""
    store = corpus.store
    copies = corpus.index.select("fingerprint = ? AND path = ?", fingerprint(entry.text), store.curated)
    copies = [copy for copy in copies if copy.state == "current" and copy.log_path is None]
    if copies:
        writer.revise(store, store.curated, {copies[0].id: lambda bullet: replace(bullet, id=entry.id)})
    else:
        writer.add_bullets(store, section, [entry])


def _is_under(entry: Entry, section: tuple[str, ...]) -> bool:
    names = (entry.section or "").split(SECTION_SEPARATOR)[-len(section) :]
    return list(map(sections.key, names)) == list(map(sections.key, section))
