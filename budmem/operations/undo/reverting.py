"""Work out the text that a file has once a recorded change is taken back, with later edits kept."""

from budmem.errors import StoreError
from budmem.markdown import splice
from budmem.markdown.parse import parse
from budmem.store import hashlist
from budmem.store.git.merge_driver import merge_texts
from budmem.store.local.undo_log import Change


def reverted(change: Change, now: str) -> str:
    """`now` is the file's present text, which is empty if the file is not there."""
    before = change.before or ""
    if now in (change.after, before):
        return before
    if change.path in hashlist.ALL:
        old, new = set(hashlist.items_of(before)), set(hashlist.items_of(change.after))
        return hashlist.with_items(hashlist.without_items(now, new - old), sorted(old - new))
    if not now:
        raise StoreError(f"{change.path} has been moved or deleted since.")
    if parse(now, change.path).conflicted:
        raise StoreError(f"{change.path} has git conflict markers. Run `budmem resolve` first.")
    if change.before is None:  # somebody has added to the new file, so its title stays
        before = splice.without_entries(parse(change.after, change.path))
    # Taking a change back is a merge, in which one side has edited the file and the other has
    # undone the change.
    text, conflicts = merge_texts(change.after, now, before, path=change.path)
    if conflicts:
        raise StoreError(
            f"What it wrote in {change.path} has been changed since, and that change would be lost."
        )
    return text
