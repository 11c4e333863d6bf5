"""Keep an import from sharing ignored files that it finds in a folder or through an `@path`.

Import rows from files that git ignores only into files that git ignores.

The record of a private row has the key `private`. Its value is true, or lists which of the record's
`path` and `log_path` were ignored.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from budmem.bridges.importing import Answer, Decide, Outcome, take_in
from budmem.bridges.records import Row, files_of
from budmem.entry import AddResult, Entry
from budmem.filenames import is_curated
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.git.privacy import private_paths, tell_left_out, why_private

log = logging.getLogger(__name__)


class PrivateFiles:
    """Decides which ignored files an import may read.

    A file's home is the store's file that takes its entries, and `home_of` gives that for a file's
    name. An ignored file is read only if git also ignores its home, or if it is `named`: the file
    that the user asked for.
    """

    def __init__(
        self,
        store: Store,
        home_of: Callable[[str], str],
        *,
        include_private: bool,
        named: Path | None = None,
    ) -> None:
        self._store, self._home_of, self._include_private = store, home_of, include_private
        self._named = named.resolve() if named else None
        self._ignored: set[str] = set()  # by the names that their rows have
        self.left_out: set[Path] = set()

    def unwanted(self, files: Iterable[Path]) -> set[Path]:
        """Return the files that an import must not read."""
        return self._unwanted({file: self._home_of(file.name) for file in files})

    def wanted(self, homes: Mapping[Path, str]) -> dict[Path, str]:
        """Return the files that may be read, with their homes. The others count as left out."""
        self.left_out |= self._unwanted(homes)
        return {file: home for file, home in homes.items() if file not in self.left_out}

    def _unwanted(self, homes: Mapping[Path, str]) -> set[Path]:
        if self._include_private:
            return set()
        files = {str(file.absolute()): file for file in homes if file.resolve() != self._named}
        ignored = [files[path] for path in private_paths(self._store, files)]
        self._ignored.update(map(shown_name, ignored))
        private_homes = private_paths(self._store, (homes[file] for file in ignored))
        return {file for file in ignored if homes[file] not in private_homes}

    def finish(self, rows: list[Row]) -> list[Row]:
        """Say what was left out, and mark the rows of the ignored files that were read."""
        if self.left_out:
            ignored = why_private(self._store, (str(file.absolute()) for file in self.left_out))
            tell_left_out(map(shown_name, ignored.values()))
            log.info("To share such a file, import it by its name, or give --include-private.")
        return [
            replace(row, record=row.record | {"private": True})
            if row.path in self._ignored
            else row
            for row in rows
        ]


def shown_name(file: Path) -> str:
    """Return a file's path from the working folder, if it lies there."""
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)


log = logging.getLogger(__name__)


def take_in_privately(
    corpus: Corpus, rows: Sequence[Row], decide: Decide, *, include_private: bool, dry_run: bool
) -> list[Outcome]:
    """Import as `take_in` does, but refuse a private row that git would commit here.

    `include_private` lets every row in.
    """
    plain = [_unmarked(row) for row in rows]
    private = {number: row for number, row in enumerate(rows) if row.record.get("private")}
    if include_private or corpus.store.repo is None or not private:
        return take_in(corpus, plain, decide, dry_run=dry_run)
    trial = take_in(
        corpus, [plain[number] for number in private], lambda outcome: "keep both", dry_run=True
    )
    targets = {
        number: _targets(private[number], outcome)
        for number, outcome in zip(private, trial, strict=True)
    }
    ignored = private_paths(corpus.store, (path for paths in targets.values() for path in paths))
    for number, paths in targets.items():
        if committed := sorted(paths - ignored):
            advice = "Have git ignore that file, or share the entry with --include-private."
            problem = f"It is private, and git would commit it in {committed[0]}. {advice}"
            plain[number] = replace(plain[number], problem=problem)
    private_ids = {row.record["id"] for row in private.values()}

    def decide_privately(outcome: Outcome) -> Answer | None:
        answer = decide(outcome)
        if answer == "merge" and outcome.row.record["id"] in private_ids:
            other = outcome.matches[0].entry
            if _committed(corpus.holder_of(other).store, [other]):
                log.warning(
                    "%s is private, so it is not merged into %s, which git commits.",
                    outcome.row.place,
                    other.id,
                )
                return None
        return answer

    return take_in(corpus, plain, decide_privately, dry_run=dry_run)


def tell_if_shared(store: Store, named: Path, outcomes: Sequence[Outcome | AddResult]) -> None:
    """Warn if the user named an ignored file, and git will commit text that came from it."""
    written = [each.entry for each in outcomes if each.entry and each.status in ("added", "merged")]
    ignored = why_private(store, [str(named.absolute())]) if written else {}
    committed = _committed(store, written) if ignored else []
    if committed:
        (file,) = ignored.values()
        log.warning(
            "Git ignores %s, but will commit text from it in %s.", shown_name(file), committed[0]
        )


def _unmarked(row: Row) -> Row:
    record = dict(row.record)
    record.pop("private", None)
    return replace(row, record=record)


def _targets(row: Row, trial: Outcome) -> set[str]:
    """Return the files that would get a row's private part. `trial` is from a dry run."""
    if trial.entry is None:
        return set()
    entry, files, listed = trial.entry, files_of(row.record), row.record["private"]
    # A promoted entry has a bullet and a log entry, and it may be that only one of them is private.
    is_bullet_private = len(files) < 2 or listed != files[1:]
    is_log_private = len(files) < 2 or listed != files[:1]
    if trial.status == "merged":  # the row gives its cues and guards to a stored entry
        return {entry.log_path or entry.path} if is_log_private else set()
    if trial.status != "added":
        # An import gives a bullet that is already here the log entry that it lacks.
        lacks_its_log = is_curated(entry.path) and not entry.log_path
        return set(files[1:]) if lacks_its_log and is_log_private else set()
    if not entry.log_path:
        return {entry.path}
    targets = {entry.path} if is_bullet_private else set()
    return targets | {entry.log_path} if is_log_private else targets


def _committed(store: Store, entries: Sequence[Entry]) -> list[str]:
    """Return the files that hold the entries, without those that git ignores."""
    paths = {path for entry in entries for path in (entry.path, entry.log_path) if path}
    return sorted(paths - private_paths(store, paths)) if store.repo else []
