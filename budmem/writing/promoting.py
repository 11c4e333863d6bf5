"""Write the bullets that stand for promoted entries in MEMORY.md."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from budmem.entry import SECTION_SEPARATOR, Entry
from budmem.filenames import is_curated
from budmem.markdown import sections
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.store import writer
from budmem.store.git.privacy import private_paths
from budmem.writing import editing


def leaking(corpus: Corpus, entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries whose logs git ignores, if git would commit their bullets."""
    logs, curated = {entry.path for entry in entries}, corpus.store.curated
    private = private_paths(corpus.store, [*logs, curated]) if logs - {curated} else set()
    return [] if curated in private else [entry for entry in entries if entry.path in private]


def write_bullets(
    corpus: Corpus, entries: Sequence[Entry], section: tuple[str, ...] | None
) -> None:
    """Put a store's entries under `section`, or where each belongs. The caller holds the lock."""
    store = corpus.store
    flags = defaultdict[str, dict[str, Callable[[Entry], Entry]]](dict)
    for entry in entries:
        for place in corpus.index.places(entry.id):
            if not is_curated(place.path):
                flags[place.path][entry.id] = partial(replace, promoted=True)
    for path in flags:
        writer.load(store, path)
    # MEMORY.md first: a crash here leaves an unflagged copy, which the next promote finishes.
    _add_bullets(corpus, [entry for entry in entries if not is_curated(entry.path)], section)
    if section:
        moved = [each for each in entries if is_curated(each.path) and not _is_under(each, section)]
        editing.change_all(corpus, {entry: {} for entry in moved})  # writes the ids to move by
        for entry in moved:
            writer.move_bullet(store, entry.id, section)
    for path, changes in flags.items():
        writer.revise(store, path, changes)


def _add_bullets(corpus: Corpus, entries: Sequence[Entry], section: tuple[str, ...] | None) -> None:
    """Add bullets to MEMORY.md. A bullet that was copied there by hand only gets its entry's id."""
    store, curated = corpus.store, corpus.store.curated
    copied: dict[str, Callable[[Entry], Entry]] = {}
    new = defaultdict(list)
    for entry in entries:
        for copy in queries.with_text(corpus.index, entry.text):
            is_loose = (copy.path, copy.state, copy.log_path) == (curated, "current", None)
            if is_loose and copy.id not in copied:
                copied[copy.id] = partial(replace, id=entry.id)
                break
        else:
            new[section or sections.home_of(entry)].append(entry)
    if copied:
        writer.revise(store, curated, copied)
    for home, group in new.items():
        writer.add_bullets(store, home, group)


def _is_under(entry: Entry, section: tuple[str, ...]) -> bool:
    names = (entry.section or "").split(SECTION_SEPARATOR)[-len(section) :]
    return list(map(sections.key, names)) == list(map(sections.key, section))
