"""Share the repository's rule files with the agents that do not load them. Nothing is copied."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from budmem.entry import Entry
from budmem.errors import InvalidInputError, StoreError
from budmem.findings import Finding
from budmem.markdown.rule_file import Scope, parse_rules
from budmem.operations.enrich import most_to_gain
from budmem.recall import rule_copies
from budmem.recall.corpus import Corpus, reconciled
from budmem.review.dismissals import dismiss
from budmem.store import Store, hashlist, rule_files
from budmem.store.git.privacy import private_paths, tell_left_out
from budmem.writing import replacing_copies
from budmem.writing.replacing_copies import Fate

log = logging.getLogger(__name__)


class Offer(NamedTuple):
    """A markdown file to suggest sharing with agents, because a shared rule file links to it."""

    path: str
    rules: int  # how many of the file's bullets and paragraphs are worded as instructions
    texts: int


class Shared(NamedTuple):
    """What `import --rules` did, or would do in a dry run. Paths are relative to the git root."""

    # Maps each rule file that is shared (given to every agent) to its number of rules.
    files: dict[str, int]
    new: list[str]  # the paths in `files` that were not shared before
    linked: list[Offer]
    # An earlier import may have copied rules from these files into entries. Such entries are
    # redundant once the files are shared. This says whether each was removed, retired or kept.
    copies: list[Fate]
    # An entry in `copies` may have guards or "Applies when" phrases, which are passed on to the
    # rule that it was copied from. This is how many rules received some.
    annotated: int


@reconciled
def share(
    corpus: Corpus, documents: Sequence[Path] = (), *, include_private: bool = False, dry_run: bool
) -> Shared:
    """Record all rule files, and `documents`, as shared, so that every agent gets their rules.

    Entries that an earlier import copied from those files are replaced by the rules themselves.
    """
    store = corpus.store
    if store.personal:
        raise InvalidInputError(
            "Rule files belong to a repository. To copy one to your own store, import it by name."
        )
    corpus = corpus.unscreened
    with store.locked():
        corpus.refresh()
        before = hashlist.shared_paths(store)
        named = [_document(store, path) for path in documents]
        files = _public_files(corpus, [*named, *before], include_private=include_private)
        wanted = [*files, *named]
        if not dry_run:
            hashlist.share(store, sorted(wanted))
            hashlist.unshare(
                store, [path for path in before if not os.path.lexists(store.base / path)]
            )
            corpus.refresh()
        fates, annotated = replacing_copies.replace_copies(corpus, dry_run=dry_run)
    counts = Counter(rule.path for rule in corpus.index.rules())
    shared = {path: counts[file.path] for path, file in files.items()}
    shared |= {path: len(_texts_in(store, path)) for path in named}
    new = [path for path in dict.fromkeys(wanted) if path not in before]
    return Shared(shared, new, _offers(store, shared), fates, annotated)


def _offers(store: Store, shared: Collection[str]) -> list[Offer]:
    """Return the unshared files that the shared files link to, if they contain any rules.

    Files with the highest proportion of rules come first. The links of a file that is mostly rules
    are followed too, since it may be an index of other rule files.
    """
    follow = partial(rule_files.follow_on_disk, store)
    read = partial(rule_files.read_on_disk, store)
    offers: dict[str, Offer] = {}
    linking = list(shared)
    while linking:
        linked = rule_files.linked_from(dict.fromkeys(linking, Scope()), follow, read)
        new = [
            path
            for path in linked
            if path not in shared and path not in offers and not store.excludes(path)
        ]
        for path in sorted(set(new) - _private(store, new)):
            texts = _texts_in(store, path)
            offers[path] = Offer(path, len(most_to_gain(texts, ())), len(texts))
        linking = [
            path for path in new if path in offers and 2 * offers[path].rules > offers[path].texts
        ]
    with_rules = (offer for offer in offers.values() if offer.rules)
    return sorted(with_rules, key=lambda offer: -offer.rules / offer.texts)


def _public_files(
    corpus: Corpus, chosen: Collection[str], *, include_private: bool
) -> dict[str, rule_files.RuleFile]:
    """Return the rule files that may be shared, keyed by their paths from the git root.

    A file that git ignores is left out, unless it is in `chosen` or `include_private` is set.
    """
    store = corpus.store
    found = (
        file
        for file in corpus.index.rule_files()
        if file.names or file.imported_by or file.is_shared
    )
    files = {_from_root(store, store.root / file.path): file for file in found}
    private = set() if include_private else _private(store, files.keys() - set(chosen))
    tell_left_out(sorted(private))
    return {path: file for path, file in files.items() if path not in private}


def _private(store: Store, paths: Iterable[str]) -> set[str]:
    absolute = {str(store.base / path): path for path in paths}
    return {absolute[path] for path in private_paths(store, absolute)}


def _from_root(store: Store, file: Path) -> str:
    return Path(os.path.relpath(file, store.base)).as_posix()


def _document(store: Store, given: Path) -> str:
    real = rule_files.follow_on_disk(store, str(given.absolute()))
    if real is None:
        raise InvalidInputError(
            f"{given} is not a file of this repository. To copy its rules, leave out --rules."
        )
    if not (rule_files.scope_of(real) or rule_files.can_be_shared(real)):
        raise InvalidInputError(
            f"{given} cannot be shared: it is not markdown, or it is part of the memory."
        )
    if store.excludes(real):
        raise InvalidInputError(
            f"{given} cannot be shared, since `exclude` in budmem.toml leaves it out."
        )
    return real


def _texts_in(store: Store, path: str) -> list[Entry]:
    try:
        return parse_rules(rule_files.read_on_disk(store, path), path, Scope()).entries
    except StoreError as error:
        log.warning("%s", error)
        return []


@reconciled
def adopt(corpus: Corpus, copies: Sequence[Entry]) -> None:
    """Stop `budmem review` from warning if the user deletes a rule file after importing it.

    `copies` are entries that were just imported from files such as CLAUDE.md. If such a file were
    later deleted, `budmem review` would report that the entries' source is gone. This dismisses
    that report in advance.
    """
    sources = rule_copies.by_source(corpus, copies)
    findings = [
        Finding(rule_copies.finding_id(path, gone=True), "rule-copies", path, 1, "")
        for path in sources
    ]
    if findings:
        dismiss(corpus.store, findings)
