"""The files that the index stands for, as they were listed at one moment."""

import sqlite3
from typing import NamedTuple

from budmem.store import disk, listing
from budmem.store.store import Store


class Survey(NamedTuple):
    files: listing.Listing
    rules: listing.Listing
    refused: listing.Refusals

    def differences(self, db: sqlite3.Connection) -> tuple[list[str], list[str]]:
        """The paths that have changed since the index read them, newest log first, and those that only it has."""
        known = dict(db.execute("SELECT path, stamp FROM files"))
        listed = self.files | self.rules
        changed = [path for path, status in listed.items() if known.pop(path, None) != disk.stamp(status)]
        return sorted(changed, reverse=True), list(known)


def survey(store: Store) -> Survey:
    refused: listing.Refusals = []
    files = listing.memory_files(store, refused)
    rules = {path: status for path, status in listing.instruction_files(store).items() if path not in files}
    return Survey(files, rules, refused)
