"""Take rows into a store, and settle those that resemble or contradict its entries.

A row from a file that git ignores goes only into a file that git ignores.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from budmem.bridges.export_format import Row, files_of
from budmem.config import is_curated
from budmem.entry import (
    GATHERED_LISTS,
    AddResult,
    Decision,
    Entry,
    Match,
    derived_id,
    fingerprint,
    shorten,
)
from budmem.errors import InvalidInputError
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter, lead_of
from budmem.store import Store, hashlist
from budmem.store.git.privacy import private_paths, why_private
from budmem.text.lines import well_formed, without_bom
from budmem.writing import life_cycle
from budmem.writing.drafts import Draft, options_of
from budmem.writing.imports import admit

log = logging.getLogger(__name__)

_IDS_WIDTH = 200
_ENDED = "Current there, and retired or superseded here: %s. `budmem restore ID` brings one back."
_UNPROMOTED = "In MEMORY.md there, and only in a log here: %s. `budmem promote ID` puts one there."


@dataclass(frozen=True, kw_only=True)
class Imported(AddResult):
    """The result of importing one row, which is one record of the file being imported.

    The inherited field `text` holds the row's text only if the user needs to see it. They do if
    they must decide what to do with the row, or compare it with a stored entry.
    """

    row: Row

    @property
    def superseded(self) -> list[Entry]:
        """The stored entries in `matches` that the imported row says it supersedes."""
        return [match.entry for match in self.matches if match.entry.id in self.row.supersedes]

    @property
    def regained(self) -> list[str]:
        """The names of the fields that gained values when the row was merged into a stored entry.

        Only these list fields are compared: the guards, "Applies when" and "Repeated".
        """
        if self.status != "merged" or not self.matches:
            return []
        old, new = vars(self.matches[0].entry), vars(self.entry)
        return [name for name in GATHERED_LISTS if len(new[name]) > len(old[name])]


Answer = Decision | Literal["skip"] | None  # None leaves the row undecided until a later run
# A callback that gets the rows that resemble or contradict an entry, and returns an answer for
# each, in order. If it returns fewer answers, the remaining rows stay undecided.
Decide = Callable[[Sequence[Imported]], Sequence[Answer]]


def take_in(
    corpus: Corpus,
    rows: Sequence[Row],
    decide: Decide,
    *,
    dry_run: bool = False,
    suspects: Mapping[str, tuple[Match, ...]] | None = None,
) -> list[Imported]:
    """Import rows, and return a result for each.

    Rows that need no decision are written first. `decide` is then asked about those that resemble
    or contradict an entry. `suspects` maps a row's id to similar entries that the caller has
    already found.
    """
    secrets, settled = SecretFilter(corpus.store), hashlist.read(corpus.store, hashlist.FORGOTTEN)
    results = [Imported("skipped", row=row) for row in rows]

    def write(drafts: Mapping[int, Draft]) -> None:
        written = admit(corpus, list(drafts.values()), dry_run=dry_run) if drafts else []
        for number, result in zip(drafts, written, strict=True):
            results[number] = _imported(secrets, rows[number], result)

    drafts = {}
    for number, row in enumerate(rows):
        if row.problem:
            results[number] = Imported("refused", error=InvalidInputError(row.problem), row=row)
        elif _settled_mark(row) not in settled:
            drafts[number] = Draft(row.text, row.record, matches=(suspects or {}).get(row.id, ()))
    write(drafts)
    waiting = {number: result for number, result in enumerate(results) if result.is_open}
    answers = dict(zip(waiting, decide(list(waiting.values())), strict=False))
    decided = {}
    for number, answer in answers.items():
        if answer == "skip":
            results[number] = replace(results[number], status="skipped")
        elif answer:
            other = results[number].matches[0].entry.id
            decided[number] = replace(drafts[number], **options_of(answer, other))
    write(decided)
    if not dry_run:
        _keep_answers(corpus, [(results[number], answer) for number, answer in answers.items()])
    _offer_to_restore(results)
    return results


def _imported(secrets: SecretFilter, row: Row, result: AddResult) -> Imported:
    """Combine a row with the result of adding it.

    The status becomes "differs" if the store has an entry with the row's id but a different text.
    """
    imported, entry = Imported(**vars(result), row=row), result.entry
    is_reworded = (
        result.status == "duplicate" and entry and fingerprint(entry.text) != text_key(row.text)
    )
    if is_reworded or result.is_open:
        imported = replace(imported, text=secrets.hide(row.text, lead_of(row.record)))
        if (
            entry
            and entry.id == row.id
            and text_key(imported.text) != fingerprint(secrets.hide_in(entry).text)
        ):
            return replace(imported, status="differs")
    return imported


def _offer_to_restore(results: Sequence[Imported]) -> None:
    """Tell the user about imported entries whose status in this store differs from the source's.

    There are two cases. An entry is current in the source, but retired or superseded here. Or it is
    in MEMORY.md in the source, but only in a log here. The import changes neither, since the source
    may be out of date. Each message names the command that makes the change.
    """
    ended, unpromoted = [], []
    for result in results:
        record, entry = result.row.record, result.entry
        if entry is None or record.get("stale") or record.get("superseded"):
            continue
        if entry.state != "current":
            ended.append(entry.id)
        elif is_curated(str(record.get("path"))) and not is_curated(entry.path):
            unpromoted.append(entry.id)
    for ids, message in (
        (ended, _ENDED),
        (unpromoted, _UNPROMOTED),
    ):
        if ids:
            log.info(message, shorten(", ".join(dict.fromkeys(ids)), _IDS_WIDTH))


def _keep_answers(corpus: Corpus, answered: Sequence[tuple[Imported, Answer]]) -> None:
    """Finish applying the user's answers about imported rows that resemble or contradict entries.

    If the user chose "replace", one old entry has been superseded already. The row's Supersedes
    field may list more entries, so supersede those too. If the user chose to merge or skip the row,
    record that in memory/.forgotten, so that the next import does not ask again.
    """
    marks = []
    for result, answer in answered:
        if result.status in ("merged", "skipped"):
            marks.append(_settled_mark(result.row))
        elif answer == "replace" and result.status == "added" and result.entry:
            _supersede_rest(corpus, result.entry)
    if marks:
        hashlist.add(corpus.store, hashlist.FORGOTTEN, marks)


@reconciled
def _supersede_rest(corpus: Corpus, entry: Entry) -> None:
    """Mark every entry that `entry.supersedes` lists as superseded by `entry`.

    Adding an entry replaces only one old entry, but an imported entry may list several.
    """
    for old_id in entry.supersedes:
        for old in queries.with_id(corpus.index, old_id):
            if old.id != entry.id and not old.superseded and not old.is_rule:
                life_cycle.supersede(corpus, old, entry, by_user=True)


def _settled_mark(row: Row) -> str:
    """Return the hash that records that the user chose to merge or skip this row.

    The hash is kept in memory/.forgotten, so that later imports do not ask about the row again.
    """
    return derived_id("settled", ascii(row.id), text_key(row.text))


def text_key(text: str) -> str:
    """Return the fingerprint of raw text, which may have a byte-order mark or invalid Unicode."""
    return fingerprint(without_bom(well_formed(text)))


def shown_name(file: Path) -> str:
    """Return a file's path for messages: relative if it is under the current folder."""
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)


def take_in_privately(
    corpus: Corpus, rows: Sequence[Row], decide: Decide, *, dry_run: bool
) -> list[Imported]:
    """Import as `take_in` does, but keep private rows out of files that git would commit.

    A row is private if git ignored the file that it came from. Such a row is refused if it would be
    written to a committed file, and is not merged into a committed entry.
    """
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
    """Warn if text from a file that git ignores was saved in a file that git will commit.

    `named` is the file that the user asked budmem to read.
    """
    written = [each.entry for each in results if each.entry and each.status in ("added", "merged")]
    ignored = why_private(store, [str(named.absolute())]) if written else {}
    committed = _committed(store, written) if ignored else []
    if committed:
        (file,) = ignored.values()
        log.warning(
            "Git ignores %s, but will commit text from it in %s.", shown_name(file), committed[0]
        )


def _targets(trial: Imported) -> set[str]:
    """Return the files that importing a private row would write its text to.

    A row is private if it came from a file that git ignores. `trial` is the result of importing the
    row in a dry run.
    """
    if trial.entry is None:
        return set()
    entry, files, listed = trial.entry, files_of(trial.row.record), trial.row.private
    # An entry can be in two files: in MEMORY.md as a bullet, and in its daily log. `files` then has
    # both paths, in that order. `listed` has the paths that git ignored in the store that the row
    # was exported from. If git ignored only one file, only the copy in that file is private.
    is_bullet_private = len(files) < 2 or listed != files[1:]
    is_log_private = len(files) < 2 or listed != files[:1]
    if trial.status == "merged":  # a stored entry gains the row's guards and search hints
        return {entry.log_path or entry.path} if is_log_private else set()
    if trial.status != "added":
        # This store already has the entry, so normally nothing is written. But if the entry is only
        # in MEMORY.md, the import adds the missing copy in the daily log.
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
