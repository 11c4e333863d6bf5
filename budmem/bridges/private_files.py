"""Import rows from files that git ignores only into files that git ignores."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from budmem.bridges.importing import Answer, Decide, Outcome, take_in
from budmem.bridges.records import Row, files_of
from budmem.entry import AddResult, Entry
from budmem.filenames import is_curated
from budmem.recall.corpus import Corpus
from budmem.store import Store
from budmem.store.git.privacy import private_paths, why_private

log = logging.getLogger(__name__)


def shown_name(file: Path) -> str:
    """Return a file's path from the working folder, if it lies there."""
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)


def take_in_privately(
    corpus: Corpus, rows: Sequence[Row], decide: Decide, *, include_private: bool, dry_run: bool
) -> list[Outcome]:
    """Import as `take_in` does, but refuse a private row that git would commit here.

    `include_private` lets every row in.
    """
    plain = list(rows)
    private = {number: row for number, row in enumerate(rows) if row.private}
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


def _targets(row: Row, trial: Outcome) -> set[str]:
    """Return the files that would get a row's private part. `trial` is from a dry run."""
    if trial.entry is None:
        return set()
    entry, files, listed = trial.entry, files_of(row.record), row.private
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
