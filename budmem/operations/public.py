"""What of the memory may be shown to anyone who can read the repository."""

import logging
import posixpath
from copy import copy
from typing import NamedTuple

from budmem.entry import Entry, file_of
from budmem.errors import InvalidInputError
from budmem.operations.browse import every_store
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.filters import Filters
from budmem.secrets.filter import SecretFilter
from budmem.store import Store
from budmem.store.git import git

log = logging.getLogger(__name__)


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
            secrets = _strict_filter(each.store)
            own = _not_ignored(each.store, each.index.entries(Filters(superseded=True, instructions=False)))
            cleaned = list(map(secrets.hide_in, own))
            for entry in (new for old, new in zip(own, cleaned, strict=True) if old != new):
                log.warning("A secret in %s:%d was redacted for the site.", file_of(entry), entry.line)
            entries += cleaned
            services += map(secrets.hide, [*each.index.outline()["services"], *each.store.config.services])
    return Public(sorted(entries, key=lambda entry: (entry.date or "", entry.time or ""), reverse=True), services)


def _strict_filter(store: Store) -> SecretFilter:
    strict = copy(store)
    strict.config = store.config._replace(secrets="redact")
    return SecretFilter(strict)


def _not_ignored(store: Store, entries: list[Entry]) -> list[Entry]:
    """By the outer repository, to which a clone within it is one folder."""
    home = store.root.relative_to(store.base).as_posix()
    asked = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", "--")
    hidden = git.paths(store.base, *asked, home.partition("/")[0]) if store.repo else []
    starts = tuple(f"{each.rstrip('/')}/" for each in hidden)
    paths = {entry.path for entry in entries}
    ignored = {path for path in paths if f"{posixpath.normpath(f'{home}/{path}')}/".startswith(starts)}
    if left_out := sorted(ignored):
        more = f" and {len(left_out) - 1:,} more" * (len(left_out) > 1)
        log.warning("Left out, because git ignores it: %s%s.", posixpath.join(store.place, left_out[0]), more)
    return [entry for entry in entries if entry.path not in ignored]
