"""Work out which rules an agent loads by itself, so that hooks do not send them again."""

import fnmatch
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from budmem.agents.events import Event, Folder, Loaded
from budmem.entry import Entry, file_of, fingerprint, normalise
from budmem.errors import StoreError
from budmem.markdown import rule_file
from budmem.markdown.rule_file import Scope
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.links import covers
from budmem.store import Store, rule_files
from budmem.store.rule_files import RuleFile

_PUBLISHED = "<!-- budmem"  # the start of the HTML comments that `budmem publish` writes


class LoadedRules:
    """The rule files that an event's agent has loaded, or will load by itself when they apply.

    `paths` are the files that the agent is working on, relative to the git root. Folders are
    searched for rule files lazily, so the cost does not grow with the size of the repository.
    """

    def __init__(self, corpus: Corpus, event: Event, paths: Collection[str] = ()) -> None:
        self._corpus, self._store = corpus, corpus.store
        self._client, self._paths = event.client, paths
        self._read = cache(partial(text_of, corpus.store))
        self._from_root = cache(partial(from_root, corpus.store))
        self._indexed = {self._from_root(file.path): file for file in corpus.index.rule_files()}
        base, start = corpus.store.base, Path(os.path.realpath(event.project or corpus.store.base))
        # The folder where the user started the agent. If the agent has since moved to another
        # worktree, use that worktree's root instead.
        self.start = start if _are_nested(start, base) else base
        # A rule may be limited to certain paths. This list holds `self.start`, relative to the git
        # root, so that it can be matched against those paths. The list is empty unless `self.start`
        # is a subfolder of the git root.
        self.start_paths = [self._from_root(self.start)] if base in self.start.parents else []
        self._seen: set[Path] = set()
        # The loaded text of each file, by its path from the git root.
        self._texts: dict[str, str] = {}
        above_paths = (folder for path in paths for folder in (base / path).parents)
        self._look_in([self.start, *self.start.parents, *above_paths])

    def has(self, file: RuleFile) -> bool:
        """Whether the agent loads the whole of a file."""
        path = self._from_root(file.path)
        return self._loaded_text(path) == self._read(path)

    def among(self, entries: Sequence[Entry]) -> set[Entry]:
        """Return those of `entries` that the agent loads by itself.

        Either the entry is in a file that the agent loads, or such a file has the same text.
        """
        texts = {entry: fingerprint(entry.text) for entry in entries}
        twins = defaultdict(list)
        for rule in queries.rules_with_fingerprints(self._corpus.index, texts.values()):
            twins[fingerprint(rule.text)].append(rule)
        found = {
            entry
            for entry in entries
            if self._is_in_loaded_file(entry)
            or any(self._replaces(rule, entry) for rule in twins[texts[entry]])
        }
        for path, text in self._texts.items():
            if _PUBLISHED in text:
                from budmem.markdown.published_block import published_in

                found |= published_in(text, entries)
            if path not in self._indexed:
                found |= _rules_in(text, entries)
        return found

    def _is_in_loaded_file(self, entry: Entry) -> bool:
        """Whether an entry's lines are within the part of its file that the agent loads.

        The file is a rule file, or a MEMORY.md that a rule file includes with an `@path` import.
        """
        if entry.is_from_outside:
            return False
        text = self._loaded_text(self._from_root(file_of(entry)))
        return text is not None and entry.end_line <= text.count("\n") + 1

    def _replaces(self, rule: Entry, entry: Entry) -> bool:
        """Whether `entry` need not be sent, because the agent loads a `rule` with the same text.

        A rule may be limited to certain files. It then counts only if the entry is limited to the
        same files, or if the agent is working on one of the rule's files.
        """
        here = [*self._paths, *self.start_paths]
        is_in_scope = not rule.links or rule.links == entry.links or applies_to(rule.links, here)
        return is_in_scope and _have_same_words(rule, entry) and self._is_in_loaded_file(rule)

    def _loaded_text(self, path: str) -> str | None:
        """Return as much of a file as the agent loads, or None if it does not load the file.

        The agent may load the file indirectly. For example, web/CLAUDE.md may be a symlink to the
        file, or may import it with `@path`. So first scan the folders that hold such rule files
        (here, web/) for what the agent loads.
        """
        if path not in self._texts and (file := self._indexed.get(path)):
            scopes = filter(None, map(rule_files.scope_of, (*file.names, *file.imported_by)))
            self._look_in(self._store.base / scope.folder for scope in scopes)
        return self._texts.get(path)

    def _look_in(self, folders: Iterable[Path]) -> None:
        """Find the rule files that the agent loads from `folders`, and cache their text."""
        base = self._store.base
        for folder in folders:
            # Agents load rule files only from the folder where they were started, its ancestors and
            # its descendants, so skip any other folder.
            if (
                folder not in self._seen
                and _are_nested(folder, self.start)
                and folder.is_relative_to(base)
            ):
                self._seen.add(folder)
                for loaded in self._client.rule_files(Folder(folder, self.start, base)):
                    for name in self._matching(self._from_root(folder / loaded.pattern)):
                        self._load(name, loaded)

    def _matching(self, pattern: str) -> list[str]:
        """Return the paths of the files that match a name or a glob.

        A glob is matched against the rule files in the index, to avoid listing folders on disk.
        """
        if "*" not in pattern:
            return [pattern] if os.path.isfile(self._store.base / pattern) else []
        names = (name for path, file in self._indexed.items() for name in (path, *file.names))
        return fnmatch.filter(names, pattern.replace("[", "[[]").replace("**/", "*"))

    def _load(self, name: str, loaded: Loaded) -> None:
        """Cache the text that the agent loads from one rule file, and from its `@path` imports."""
        follow = partial(rule_files.follow_on_disk, self._store)
        if not (path := follow(name)):
            return
        text = self._read(path)
        if loaded.most_bytes is not None and len(text.encode()) > loaded.most_bytes:
            text = text.encode()[: loaded.most_bytes].rpartition(b"\n")[0].decode()
        self._texts[path] = text
        if loaded.follows_imports and "@" in text:
            for file in rule_files.with_imports({name: Scope()}, follow, self._read):
                self._texts[file.path] = self._read(file.path)
                # `with_imports` skips an imported MEMORY.md, since that is not a rule file. The
                # agent loads it all the same, so add it here.
                for imported in rule_file.imports(self._texts[file.path]):
                    beside = os.path.normpath(os.path.join(os.path.dirname(file.path), imported))
                    if imported.endswith(self._store.curated) and (memory := follow(beside)):
                        self._texts[memory] = self._read(memory)


def _are_nested(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def from_root(store: Store, path: str | Path) -> str:
    """Convert an absolute or store-relative path to one relative to the git root."""
    return os.path.relpath(os.path.join(store.root, path), store.base).replace(os.sep, "/")


def applies_to(links: Iterable[str], paths: Collection[str]) -> bool:
    return any(covers(link, path) for link in links for path in paths)


def text_of(store: Store, path: str) -> str:
    """Return the text of a rule file, given its path from the git root."""
    with suppress(StoreError):  # ignore a read error, which is reported when the file is indexed
        return rule_files.read_on_disk(store, path)
    return ""


def _have_same_words(rule: Entry, entry: Entry) -> bool:
    return normalise(rule.wording) in (normalise(entry.wording), normalise(entry.text))


def _rules_in(text: str, entries: Sequence[Entry]) -> set[Entry]:
    """Return the entries that also appear as rules in `text`.

    `text` is that of a rule file that is not in the index, such as CLAUDE.local.md.
    """
    words = normalise(text)
    # Do a cheap substring test before parsing. The parser may prefix a rule with its heading, as
    # "Heading: rule", so search only for the part after the last ": ".
    likely = [entry for entry in entries if normalise(entry.text).rpartition(": ")[2] in words]
    if not likely:
        return set()
    from budmem.markdown.rule_file import parse_rules

    rules = {fingerprint(rule.text): rule for rule in parse_rules(text, "", Scope()).entries}
    pairs = ((rules.get(fingerprint(entry.text)), entry) for entry in likely)
    return {entry for rule, entry in pairs if rule and _have_same_words(rule, entry)}
