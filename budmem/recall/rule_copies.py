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
    """Group the entries that were imported from rule files by the file that each came from.

    The keys are paths relative to the store. Other entries are left out.
    """
    store, found = corpus.store, defaultdict(list)
    candidates = [entry for entry in entries if is_imported(entry) and entry.is_of_project]
    if not candidates:
        return {}
    files = corpus.index.rule_files()
    real_paths = {name: file.path for file in files for name in file.names}
    # An imported entry with no Source field can be traced only by file name. If several rule files
    # have that name, choose the one with the shortest path.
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
        # Keep the entry only if its source is one of this repository's rule files, or has been
        # deleted.
        if path and (any(file.path == path for file in files) or is_gone(store, path)):
            found[path].append(entry)
    return found


def is_gone(store: Store, source: str) -> bool:
    return not os.path.lexists(store.root / source)


def was_made_from(copy: Entry, text: str) -> bool:
    """Whether the imported entry `copy` had `text` when it was imported.

    An entry's id is derived from its text on import and never changes, so this derives the ids that
    `text` could have had, and looks for the copy's id among them.
    """
    name = posixpath.basename(copy.log_path or copy.path)
    # A rule's text may start with a prefix that budmem added, such as "Avoid: " from its heading.
    # The id was derived from the text without that prefix. So also try the text after each ": ".
    starts = [0, *(index + 2 for index in range(len(text)) if text.startswith(": ", index))]
    ids = {derived_id(name, normalise(text[start:]), "0") for start in starts}
    # For a rule file in a subfolder, the id also depends on the folder that the file applies to.
    # That need not be the file's own folder: `api/.claude/rules/a.md` applies to `api`. So try
    # every folder on the file's path.
    folders = (copy.source or "").split("/")[:-1]
    nested = {
        derived_id("/".join(folders[: depth + 1]), each)
        for depth in range(len(folders))
        for each in ids
    }
    return copy.id in ids | nested


def drifted(corpus: Corpus, entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """Find the current entries that were imported from a rule that has since changed or gone.

    Return them grouped by the rule's file, such as CLAUDE.md. `budmem review` reports each such
    file. If the user has dismissed that report, the file's entries are left out.
    """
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
    """Whether an imported entry was edited, while its original is still unchanged among `rules`."""
    return not was_made_from(copy, copy.text) and any(
        was_made_from(copy, rule.text) for rule in rules
    )


def finding_id(source: str, *, gone: bool) -> str:
    """Return the id of the `review` finding that entries imported from `source` are out of date.

    The user dismisses this id to keep the entries as they are.
    """
    return derived_id("rule-copies", source, "gone" if gone else "changed")
