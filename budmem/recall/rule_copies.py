"""Find the entries that were imported from a rule file, and those that no longer match it."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable

from budmem.entry import Entry, derived_id, fingerprint, normalise
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.store import Store, hashlist, rule_files
from budmem.store.location import IMPORTED, imported_path, is_imported


def imported(corpus: Corpus) -> list[Entry]:
    clause = (
        "origin != 'instructions' AND id IN (SELECT id FROM places WHERE path GLOB ?) ORDER "
        "BY path, line"
    )
    return corpus.index.select(clause, f"{IMPORTED}*")


def by_source(corpus: Corpus, entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Group the imported copies among `entries` by their rule file's path from the store."""
    store, found = corpus.store, defaultdict(list)
    candidates = [entry for entry in entries if is_imported(entry) and entry.is_of_project]
    if not candidates:
        return {}
    files = corpus.index.rule_files()
    real_paths = {name: file.path for file in files for name in file.names}
    # A copy with no Source is known only by the name of its file. The rule file nearest to the root
    # fits best.
    nearest_last = sorted(real_paths, key=len, reverse=True)
    by_home = {imported_path(posixpath.basename(name)): real_paths[name] for name in nearest_last}
    for entry in candidates:
        home = entry.log_path or entry.path
        if not entry.source:
            path = by_home.get(home)
        elif home.endswith(imported_path(posixpath.basename(entry.source)).removeprefix(IMPORTED)):
            path = real_paths.get(entry.source) or rule_files.from_store(store, entry.source)
        else:
            path = None
        # A file that is there, but is no rule file of this repository, is not compared.
        if path and (any(file.path == path for file in files) or is_gone(store, path)):
            found[path].append(entry)
    return found


def is_gone(store: Store, source: str) -> bool:
    return not os.path.lexists(store.root / source)


def was_made_from(copy: Entry, text: str) -> bool:
    """Whether a copy was imported with this text, which its unchanging id was derived from."""
    name = posixpath.basename(copy.log_path or copy.path)
    # The id is of the rule's own words, before a heading or a lead-in was put in front.
    starts = [0, *(index + 2 for index in range(len(text)) if text.startswith(": ", index))]
    ids = {derived_id(name, normalise(text[start:]), "0") for start in starts}
    # A nested rule file's ids are derived from its folder too. `.claude/rules` lies two levels
    # below that.
    folders = (copy.source or "").split("/")[:-1]
    nested = {
        derived_id("/".join(folders[: depth + 1]), each)
        for depth in range(len(folders))
        for each in ids
    }
    return copy.id in ids | nested


def drifted(corpus: Corpus, entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """By source: the current copies whose rules have changed or gone, unless dismissed."""
    sources = by_source(corpus, (entry for entry in entries if entry.state == "current"))
    if not sources:
        return {}
    dismissed = hashlist.dismissed_ids(corpus.store)
    found = {}
    for source, copies in sources.items():
        if finding_id(source, gone=is_gone(corpus.store, source)) in dismissed:
            continue
        unmatched = [
            copy
            for copy in copies
            if not queries.rules_with_fingerprints(corpus.index, [fingerprint(copy.text)])
        ]
        rules = queries.in_file(corpus.index, source) if unmatched else []
        if changed := [copy for copy in unmatched if not _is_edited_copy_of(copy, rules)]:
            found[source] = changed
    return found


def _is_edited_copy_of(copy: Entry, rules: Iterable[Entry]) -> bool:
    """Whether somebody has reworded the copy, while its rule stands as it was."""
    return not was_made_from(copy, copy.text) and any(
        was_made_from(copy, rule.text) for rule in rules
    )


def finding_id(source: str, *, gone: bool) -> str:
    """The id of `review`'s finding on a file's copies. Dismissing the finding keeps the copies."""
    return derived_id("rule-copies", source, "gone" if gone else "changed")
