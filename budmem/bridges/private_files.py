"""Import rows from files that git ignores only into files that git ignores."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from budmem.bridges.importing import Answer, Decide, Imported, take_in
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
    corpus: Corpus, rows: Sequence[Row], decide: Decide, *, dry_run: bool
) -> list[Imported]:
    """Import as `take_in` does, but refuse a private row that git would commit here."""
    private = [row for row in rows if row.private and corpus.store.repo]
    trial = take_in(corpus, private, lambda waiting: ["keep both"] * len(waiting), dry_run=True)
    targets = {result.row.place: _targets(result) for result in trial}
    ignored = private_paths(corpus.store, set[str]().union(*targets.values()))

    def checked(row: Row) -> Row:
        if committed := targets.get(row.place, set()) - ignored:
            advice = "Have git ignore that file, or share the entry with --include-private."
            return replace(
                row, problem=f"It is private, and git would commit it in {min(committed)}. {advice}"
            )
        return row

    def decide_privately(waiting: Sequence[Imported]) -> list[Answer]:
        answers = list(decide(waiting))
        for number, answer in enumerate(answers):
            row, other = waiting[number].row, waiting[number].matches[0].entry
            if (
                answer == "merge"
                and row.private
                and _committed(corpus.holder_of(other).store, [other])
            ):
                log.warning(
                    "%s is private, so it is not merged into %s, which git commits.",
                    row.place,
                    other.id,
                )
                answers[number] = None
        return answers

    return take_in(corpus, list(map(checked, rows)), decide_privately, dry_run=dry_run)


def tell_if_shared(store: Store, named: Path, results: Sequence[AddResult]) -> None:
    """Warn if the user named an ignored file, and git will commit text that came from it."""
    written = [each.entry for each in results if each.entry and each.status in ("added", "merged")]
    ignored = why_private(store, [str(named.absolute())]) if written else {}
    committed = _committed(store, written) if ignored else []
    if committed:
        (file,) = ignored.values()
        log.warning(
            "Git ignores %s, but will commit text from it in %s.", shown_name(file), committed[0]
        )


def _targets(trial: Imported) -> set[str]:
    """Return the files that would get a row's private part. `trial` is from a dry run."""
    if trial.entry is None:
        return set()
    entry, files, listed = trial.entry, files_of(trial.row.record), trial.row.private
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
