"""What of the memory may be shown to anyone who can read the repository."""

import logging
import posixpath
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from budmem.entry import FIELDS, Entry, file_of
from budmem.errors import InvalidInputError
from budmem.operations.browse import every_store
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.filters import Filters
from budmem.secrets.filter import SecretFilter
from budmem.store import Store
from budmem.store.git import git
from budmem.store.location import LOGS

log = logging.getLogger(__name__)

_FREE_TEXT = ("title", "text", "section", "path", "log_path", *(name for name in FIELDS if FIELDS[name].is_free_text))


class Public(NamedTuple):
    entries: list[Entry]  # the newest first, superseded ones too
    services: list[str]  # all that are known


@reconciled
def public(corpus: Corpus) -> Public:
    """The repository's stores, less the files that git ignores. Secrets are redacted, whatever the settings say."""
    store = corpus.store
    if store.personal:
        raise InvalidInputError("A site is for publishing, so your personal store is never exported as one.")
    entries, services = list[Entry](), list[str]()
    for each in every_store(corpus).values():
        if not each.store.personal and each.store.root.is_relative_to(store.base):
            hide = cache(_strict_filter(each.store).hide)
            own = _not_ignored(each.store, each.index.entries(Filters(superseded=True, instructions=False)))
            cleaned = [replace(e, **{name: _hidden(hide, getattr(e, name)) for name in _FREE_TEXT}) for e in own]
            for entry in (new for old, new in zip(own, cleaned, strict=True) if old != new):
                log.warning("A secret in %s:%d was redacted for the site.", file_of(entry), entry.line)
            entries += cleaned
            services += map(hide, [*each.index.outline()["services"], *each.store.config.services])
    return Public(sorted(entries, key=lambda entry: (entry.date or "", entry.time or ""), reverse=True), services)


def _strict_filter(store: Store) -> SecretFilter:
    strict = copy(store)
    strict.config = store.config._replace(secrets="redact")
    return SecretFilter(strict)


def _hidden(hide: Any, value: Any) -> Any:
    return tuple(map(hide, value)) if isinstance(value, tuple) else hide(value) if isinstance(value, str) else value


def _not_ignored(store: Store, entries: list[Entry]) -> list[Entry]:
    asked = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", LOGS, store.curated)
    ignored = set(git.paths(store.root, *asked)) if store.repo else set()
    if left_out := sorted(ignored & {entry.path for entry in entries}):
        more = f" and {len(left_out) - 1:,} more" * (len(left_out) > 1)
        log.warning("Left out, because git ignores it: %s%s.", posixpath.join(store.place, left_out[0]), more)
    return [entry for entry in entries if entry.path not in ignored]
