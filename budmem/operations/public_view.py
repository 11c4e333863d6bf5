"""Select the entries that may be shown to anyone who can read the repository."""

import logging
import posixpath
from collections.abc import Collection, Sequence
from copy import copy
from typing import NamedTuple

from budmem.config import FILE_NAME
from budmem.entry import Entry, file_of
from budmem.errors import InvalidInputError
from budmem.operations.browse import every_store
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.recall.index.filters import Filters
from budmem.recall.index.reconcile import memories_of
from budmem.secrets.filter import SecretFilter
from budmem.store import Store
from budmem.store.git.privacy import private_paths, tell_left_out

log = logging.getLogger(__name__)


class Public(NamedTuple):
    entries: list[Entry]  # newest first, including superseded entries
    services: list[str]  # the names of all known services


@reconciled
def private_files(corpus: Corpus) -> set[str]:
    """Return the store's memory files that git ignores."""
    return private_paths(corpus.store, corpus.index.paths())


@reconciled
def private_ids(corpus: Corpus) -> set[str]:
    """Return the ids of the entries that appear only in files that git ignores."""
    private = private_files(corpus)
    found = {entry.id for path in private for entry in queries.in_file(corpus.index, path)}
    return {
        each for each in found if all(place.path in private for place in corpus.index.places(each))
    }


def without_private(
    corpus: Corpus, entries: Sequence[Entry], private: Collection[str]
) -> list[Entry]:
    """Return a store's entries as they would be if the files in `private` did not exist.

    A promoted entry is in two files, MEMORY.md and its daily log. If only one of them is private,
    the entry is rebuilt from the other. A warning tells the user which files were left out. Call
    this inside a `@reconciled` function, so that the index is up to date.
    """
    left_out = {
        path
        for entry in entries
        for path in (entry.path, entry.log_path)
        if path and path in private
    }
    tell_left_out(posixpath.join(corpus.store.place, path) for path in left_out)
    affected = {
        entry.id for entry in entries if entry.path in left_out or entry.log_path in left_out
    }
    kept, done = [], set()
    for entry in entries:
        if entry.id not in affected:
            kept.append(entry)
        elif entry.id not in done:
            done.add(entry.id)
            kept += memories_of(
                [place for place in corpus.index.places(entry.id) if place.path not in private]
            )
    return kept


@reconciled
def public(corpus: Corpus) -> Public:
    """Return the entries and services of the repository's stores, for publishing as a site.

    Files that git ignores are left out. Secrets are redacted, whatever the settings say.
    """
    store = corpus.store
    if store.personal:
        raise InvalidInputError(
            "A site is for publishing, so your personal store is never exported as one."
        )
    entries, services = list[Entry](), list[str]()
    for each in every_store(corpus).values():
        if not each.store.personal and each.store.root.is_relative_to(store.base):
            secrets = _strict_filter(each.store)
            private = private_paths(each.store, [*each.index.paths(), FILE_NAME])
            own = without_private(
                each, each.index.entries(Filters(superseded=True, instructions=False)), private
            )
            cleaned = list(map(secrets.hide_in, own))
            for old, new in zip(own, cleaned, strict=True):
                if old != new:
                    log.warning(
                        "A secret in %s:%d was redacted for the site.", file_of(new), new.line
                    )
            entries += cleaned
            if each.store.curated not in private:
                services += map(secrets.hide, each.index.outline()["services"])
            if FILE_NAME not in private and not each.store.included_by:
                services += map(secrets.hide, each.store.config.services)
    return Public(
        sorted(entries, key=lambda entry: (entry.date or "", entry.time or ""), reverse=True),
        services,
    )


def _strict_filter(store: Store) -> SecretFilter:
    strict = copy(store)
    strict.config = store.config._replace(secrets="redact")
    return SecretFilter(strict)
