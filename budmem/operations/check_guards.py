"""The guards that a change to the repository breaks, whoever made it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from budmem.curate.findings import Finding
from budmem.entry import GUARD_FIELDS, shorten
from budmem.operations import guards
from budmem.recall.guarded import guards_of
from budmem.rules import patterns, places, texts, wording
from budmem.rules.guard import Breach, Guard
from budmem.rules.time_limit import Clock, share
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, code_files, listing, relatives
from budmem.store.git import changed_files, trees
from budmem.store.git.changed_files import Changed

log = logging.getLogger(__name__)

_RULE_WIDTH = 240
_FILES_AT_ONCE = 200


def in_staged(store: Store) -> list[Finding]:
    """By the guards that hold in this clone, so with the personal ones and without those that are lifted."""
    changed = changed_files.staged(store.base)
    stores = relatives.read_with(store, changed_files.paths_of(changed))
    own = [guard for each in guards.in_force(stores, store.base).values() for guard in each]
    return _findings(store, own, changed) if own else []


def in_change(store: Store, changed: Sequence[Changed]) -> list[Finding]:
    """By the guards that the repository names, so that every clone gets the same answer."""
    stores = relatives.read_with(store, changed_files.paths_of(changed)) if store.config.guards else []
    committed = (each for each in stores if not each.personal and each.root.is_relative_to(store.base))
    own = [guard for each, held in guards_of(committed).items() if held for guard in _as_committed(each, held)]
    return _findings(store, own, changed) if own else []


def _as_committed(store: Store, held: Sequence[Guard]) -> list[Guard]:
    """Return the guards as the files that git does not ignore have them."""
    from budmem.operations.public import private_files, without_private
    from budmem.recall.corpus import Corpus

    with closing(Corpus(store, reads_rules=False)) as corpus, corpus.steady():
        entries = without_private(corpus, corpus.index.select("guarded"), private_files(corpus))
    by_id = {guard.id: guard for guard in held}
    names = ("text", "title", *GUARD_FIELDS)
    return [
        by_id[each.id]._replace(**{name: getattr(each, name) for name in names}) for each in entries if each.id in by_id
    ]


def _findings(store: Store, own: Sequence[Guard], changed: Sequence[Changed]) -> list[Finding]:
    """Their paths are from the git root. The text that matched is not repeated, since a guard may be about secrets."""
    secrets, found = SecretFilter(store), dict[str, Finding]()
    for breach in _breaches(store.base, own, changed):
        guard, path = breach.guard, secrets.hide(breach.path)
        subject = wording.matched(breach._replace(found="", path="", pattern=secrets.hide(breach.pattern)))
        message = f"{subject} Rule {guard.id}: {shorten(secrets.hide(guard.text), _RULE_WIDTH)}"
        finding = Finding.of("guard", path, breach.line, message, [guard.id], about=[path, str(breach.line)])
        found.setdefault(finding.id, finding)
    return sorted(found.values(), key=lambda finding: (finding.path, finding.line))


def _breaches(repo: Path, own: Sequence[Guard], changed: Sequence[Changed]) -> Iterator[Breach]:
    trials = [
        Breach(guard, field, pattern, "")
        for guard in own
        for field in ("forbid_edits", "forbid_texts")
        for pattern in getattr(guard, field)
        if not any(patterns.faults({field: [pattern]}))
    ]
    for file, before, after in _with_texts(repo, changed, [guard for guard in own if guard.forbid_texts]):
        found, late = share({n: partial(_try, trial, file, before, after) for n, trial in enumerate(trials)})
        yield from (breach for each in found.values() for breach in each)
        for trial in (trials.pop(number) for number in reversed(late)):
            log.warning("A pattern of %s ran out of time on %s, and is not tried again.", trial.guard.id, file.path)


def _try(trial: Breach, file: Changed, before: str, after: str, clock: Clock) -> list[Breach]:
    guard = trial.guard
    paths = [path for path in dict.fromkeys((file.old_path, file.path)) if guard.holds_in(path)]
    if trial.field == "forbid_edits":
        listed = places.with_exceptions(trial.pattern, guard.forbid_edits)
        return [trial._replace(path=path) for path in paths if places.covers(listed, path, clock)]
    if not (after and file.path in paths and places.is_within(guard.forbid_in, file.path, clock)):
        return []
    found = texts.on_new_lines(trial.pattern, before, after, clock)
    return [trial._replace(path=file.path, line=each.line) for each in found]


def _with_texts(repo: Path, changed: Sequence[Changed], own: Sequence[Guard]) -> Iterator[tuple[Changed, str, str]]:
    """Each file with its text before and after, or with none if no guard can concern its text."""
    for start in range(0, len(changed), _FILES_AT_ONCE):
        batch = changed[start : start + _FILES_AT_ONCE]
        wanted = {
            file
            for file in batch
            if file.new_blob is not None
            and not listing.quotes_rules(file.path)
            and any(places.may_be_within(guard.forbid_in, file.path) for guard in own)
        }
        blobs = trees.contents(repo, {blob for file in wanted for blob in (file.old_blob, file.new_blob) if blob})
        for file in batch:
            yield file, *(_versions(repo, file, blobs) if file in wanted else ("", ""))


def _versions(repo: Path, file: Changed, blobs: Mapping[str, bytes]) -> tuple[str, str]:
    def text(blob: str) -> str | None:
        return texts.decode(blobs[blob]) if blob in blobs else None

    on_disk = None if file.new_blob or (repo / file.path).is_symlink() else code_files.read(repo / file.path)
    before, after = text(file.old_blob) if file.old_blob else "", text(file.new_blob) if file.new_blob else on_disk
    return ("", "") if before is None or after is None else (before, after)
