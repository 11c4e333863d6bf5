"""Hide secrets that somebody typed into entries.

Indexing flags the entries that may hold a secret, so that only those need the secret filter. The
flag depends only on the file's content. The settings and the allowlist are applied later, when a
flagged entry is read.
"""

import posixpath
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from budmem.entry import Entry, file_of
from budmem.errors import StoreError
from budmem.secrets.filter import SecretFilter, wordings
from budmem.store import hashlist
from budmem.store.store import Store

_MOST_NAMED = 3


def screen_for(store: Store) -> Callable[[Entry], Entry]:
    """Return a function that redacts the secrets in an entry.

    If the `secrets` setting is `warn` or `off`, the function returns the entry unchanged.
    """
    if store.config.secrets in ("warn", "off"):
        return lambda entry: entry
    allowed: set[str] = set()
    for each in filter(None, (store, store.seen_from)):
        with suppress(StoreError):
            allowed |= hashlist.read(each, hashlist.ALLOWLIST)
    secrets = SecretFilter(store, allowed=allowed)

    def screened(entry: Entry) -> Entry:
        if not any(map(secrets.find, wordings(entry))):
            return entry
        return replace(secrets.hide_in(entry), path=entry.path, log_path=entry.log_path)

    return screened


def warnings(store: Store, places: Iterable[Entry]) -> list[str]:
    """Return one warning with the locations of the first few secrets, or [] if there are none."""
    screen = screen_for(store)
    found = islice((each for each in places if screen(each) != each), _MOST_NAMED + 1)
    named = [f"{posixpath.normpath(file_of(each))}:{each.line}" for each in found]
    if not named:
        return []
    where = ", ".join(named[:_MOST_NAMED])
    if len(named) > _MOST_NAMED:
        where += " and more"
    flag = " --global" if store.personal else ""
    return [
        f"There may be a secret in {where}. budmem hides it from agents. "
        f"`budmem check{flag}` says what to do."
    ]
