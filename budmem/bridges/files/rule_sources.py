"""Read rule files for `import`, following their `@path` imports and taking each rule once."""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from budmem.bridges.files.private_files import PrivateFiles
from budmem.entry import MAX_LIST, Entry, fingerprint
from budmem.errors import StoreError
from budmem.filenames import is_curated
from budmem.markdown import rule_file, rule_scope
from budmem.markdown.rule_scope import Scope
from budmem.store import Store, location, rule_files

log = logging.getLogger(__name__)


class RuleSources:
    """Finds the rule files among the files of an import, and the paths that each is for.

    `in_place` has the rule files of the store's own repository, whose scopes are already known.
    """

    def __init__(self, store: Store, private: PrivateFiles) -> None:
        """Files that `private` rejects give no rule or scope, and their imports are not read."""
        self._store, self._private = store, private
        found = rule_files.on_disk(store)
        self.unwanted = private.unwanted((store.root / path).resolve() for path in found)
        if self.unwanted:
            found = rule_files.on_disk(store, without=self.unwanted)
        self.in_place = {(store.root / path).resolve(): scope for path, scope in found.items()}

    def scopes(self, file: Path, text: str) -> dict[Path, Scope]:
        """Return the scopes of a rule file and of all that it imports. Other files have none."""
        top, name = _top_and_name(file)
        scope = self.in_place.get(file.resolve()) or rule_files.scope_of(name)
        if not (
            scope
            or file.suffix.lower() == ".mdc"
            or file.parent.name == "rules"
            or rule_scope.has_scope(text)
        ):
            return {}
        home = self._store if top == self._store.base else Store(top)
        real = rule_files.follow_on_disk(home, name) or name

        def follow(path: str) -> str | None:
            found = path if path == real else rule_files.follow_on_disk(home, path)
            return None if found and found != real and home.excludes(found) else found

        def read(path: str) -> str:
            return text if path == real else rule_files.read_on_disk(home, path)

        start = {real: scope or Scope()}
        found = rule_files.scopes_of(rule_files.with_imports(start, follow, read))
        reached = set(found)
        unwanted = self._private.unwanted(
            top / path for path in reached - {real} if top / path not in self.in_place
        )
        if unwanted:
            self._private.left_out |= unwanted
            follow_wanted = rule_files.skipping(follow, top, unwanted)
            found = rule_files.scopes_of(rule_files.with_imports(start, follow_wanted, read))
        for path in found:
            with suppress(StoreError):
                _tell_of_losses(home, path, read(path), reached)
        return {
            file if path == real else top / path: self.in_place.get(top / path, each)
            for path, each in found.items()
        }

    def once(self, rules: Iterable[Entry]) -> Iterator[Entry | None]:
        """Yield each rule with the paths of all files that have its text, or None for a repeat."""
        rules = list(rules)
        if not rules:
            return
        scopes = defaultdict(list)
        for entry in (*rules, *self._rules_in_place()):
            scopes[fingerprint(entry.text)].append(entry.links)
        for entry in rules:
            same = scopes.pop(fingerprint(entry.text), None)
            if same is None:
                yield None
                continue
            links = tuple(dict.fromkeys(link for each in same for link in each))
            yield replace(entry, links=links if all(same) and len(links) <= MAX_LIST else ())

    def _rules_in_place(self) -> Iterator[Entry]:
        for file, scope in self.in_place.items():
            with suppress(StoreError):
                yield from rule_file.parse_rules(
                    self._store.read(str(file)), file.name, scope
                ).entries


def name_of(file: Path) -> str:
    """Return a file's path from the git root or, outside git, its name."""
    return _top_and_name(file)[1]


def _top_and_name(file: Path) -> tuple[Path, str]:
    folder = file.absolute().parent.resolve()
    top = location.find_repo(folder) or folder
    return top, (folder / file.name).relative_to(top).as_posix()


def _tell_of_losses(home: Store, path: str, text: str, found: Container[str]) -> None:
    for name in rule_scope.imports(text):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        real = rule_files.follow_on_disk(home, target)
        if (
            name.lower().endswith(rule_scope.PROSE)
            and real not in found
            and not is_curated(posixpath.basename(name))
        ):
            cause = "not in this repository"
            if real:
                cause = "excluded" if home.excludes(real) else "too many steps away"
            log.info("%s imports %s, which is not read: it is %s.", path, name, cause)
    if excepted := rule_scope.exceptions(text):
        log.warning(
            "A link has no exceptions, so the rules of %s come up for %s too.",
            path,
            ", ".join(excepted),
        )
