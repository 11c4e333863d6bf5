"""Find the entries and guards that a branch adds, and that its base has had and removed.

A squash merge copies a branch's changes, so git takes them for new when the branch is merged again.
"""

from collections.abc import Iterable, Iterator, Mapping

from budmem.entry import GUARD_FIELDS, Entry
from budmem.file_checks.scanned_file import Scanned
from budmem.findings import Finding
from budmem.markdown.parse import parse
from budmem.store.git import trees
from budmem.store.snapshot import Snapshot
from budmem.store.store import Store

# An entry's id with one of its guard's fields and a pattern of it. With neither, the entry itself.
_Part = tuple[str, str, str]


def find(
    store: Store, ref: str, before: Snapshot, after: Snapshot, files: Mapping[str, Scanned]
) -> Iterator[Finding]:
    """`before` is the merge base with `ref`, and `files` are those of `after`."""
    changed = [path for path, text in after.memory.items() if text != before.memory.get(path)]
    added = _parts_in((path, after.memory[path]) for path in changed)
    added -= _parts_in(
        each for each in before.memory.items() if each[1] != after.memory.get(each[0])
    )
    if not added:
        return
    tip = trees.read(store, trees.committed(store, ref))
    removed = _parts_in(trees.texts_since_fork(store, ref, changed))
    removed |= {(entry_id, "", "") for entry_id in tip.forgotten}
    back = added & removed
    if back:
        back -= _parts_in(tip.memory.items())
    # The plain check judges the ids that the branch has put on, or taken off, the forgotten list.
    judged = before.forgotten | after.forgotten
    for file in (files[path] for path in changed):
        for entry in file.document.entries:
            if entry.id in judged or back.isdisjoint(_parts(entry)):
                continue
            what, remedy = "A guard of {0}", "Take it out with `budmem edit {0}`"
            if (entry.id, "", "") in back:
                what, remedy = "{0}", "Run `budmem forget {0}`"
            message = f"{what} was removed on the base branch, and this branch brings it back."
            yield file.about("left-behind", entry, f"{message} {remedy}.")


def _parts_in(texts: Iterable[tuple[str, str]]) -> set[_Part]:
    return {
        part
        for path, text in texts
        for entry in parse(text, path).entries
        for part in _parts(entry)
    }


def _parts(entry: Entry) -> set[_Part]:
    patterns = {
        (entry.id, name, pattern) for name in GUARD_FIELDS for pattern in getattr(entry, name)
    }
    return {(entry.id, "", ""), *patterns}
