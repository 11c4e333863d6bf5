"""Check the memory files for damage and secrets, and a change for the rules that it breaks."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial

from budmem.config import FILE_NAME
from budmem.entry import GUARD_FIELDS, shorten
from budmem.file_checks.damage import Checker, Scanned
from budmem.findings import Finding
from budmem.guards import branches, explanations, judge_change
from budmem.guards.guard import Guard, bans_of
from budmem.guards.judge_change import Raised
from budmem.operations import guards, raised_rules
from budmem.recall.index import queries
from budmem.recall.stored_guards import guards_of
from budmem.secrets.filter import SecretFilter
from budmem.store import Store, other_stores, snapshot
from budmem.store.git import diffs, git, trees
from budmem.store.git.diffs import FileChange

log = logging.getLogger(__name__)


def check_files(store: Store) -> list[Finding]:
    """Check the memory files on disk, in this store and in the stores of its subfolders."""
    for message in store.hidden:
        log.warning("%s", message)
    if store.repo and (refusal := git.refusal(store.repo)):
        log.warning("The stores of packages are not checked. %s", refusal)
    return _on_disk(store) + _in_packages(store, None, _on_disk)


def check_staged(store: Store) -> list[Finding]:
    """Check the staged memory files, in this store and in the stores of its subfolders.

    Report the problems in the files that the commit changes, and any new problems that it causes in
    other files.
    """
    return _staged(store) + _in_packages(store, diffs.paths_of(diffs.staged(store.base)), _staged)


def _in_packages(
    store: Store, paths: list[str] | None, check: Callable[[Store], list[Finding]]
) -> list[Finding]:
    problems: list[str] = []
    found = [
        each.within(one.place)
        for one in other_stores.kept_within(store, paths, problems)
        for each in check(one)
    ]
    return found + [
        Finding.of("unreadable", FILE_NAME, 1, problem, about=[problem]) for problem in problems
    ]


def _on_disk(store: Store) -> list[Finding]:
    return Checker(store).check(snapshot.on_disk(store))


def _staged(store: Store) -> list[Finding]:
    new, old = trees.staged(store), trees.committed(store)
    if new == old:
        return []
    before = old.memory | old.lists
    changed = {path for path, blob in (new.memory | new.lists).items() if before.get(path) != blob}
    checker = Checker(store)
    findings = checker.check(trees.read(store, new), changed)
    if all(finding.path in changed for finding in findings):
        return findings
    standing = {finding.id for finding in checker.check(trees.read(store, old), ())}
    return [
        finding for finding in findings if finding.path in changed or finding.id not in standing
    ]


def check_text(store: Store, text: str) -> list[Finding]:
    """Return a finding for each secret in a text that is about to be saved.

    The checks for damaged files are skipped, since budmem itself formats the text when saving it.
    """
    return [finding for _, finding in Scanned("-", text, SecretFilter(store)).secrets()]


_RULE_WIDTH = 240


def in_staged(store: Store) -> list[Finding]:
    """Return a finding for each place where the staged change does what a guard forbids.

    The guards are those in force in this clone: personal guards count, and guards that the user has
    temporarily lifted do not.
    """
    change = diffs.staged(store.base)
    held = guards.in_force(other_stores.read_with(store, diffs.paths_of(change)), store.base)
    breaches, left_out = _check(
        store, {each: list(map(bans_of, own)) for each, own in held.items()}, change
    )
    for sentence in left_out:
        log.warning("%s", sentence)
    return [each for each in breaches if each.kind == "guard"]


def in_change(store: Store, change: Sequence[FileChange]) -> tuple[list[Finding], list[str]]:
    """Check a change against the committed guards only, so that every clone gets the same result.

    Return the findings, and sentences that say what could not be checked.
    """
    stores = other_stores.read_with(store, diffs.paths_of(change)) if store.config.guards else []
    committed = (
        each for each in stores if not each.personal and each.root.is_relative_to(store.base)
    )
    return _check(
        store,
        {each: _as_committed(each, own) for each, own in guards_of(committed).items() if own},
        change,
    )


def _as_committed(store: Store, held: Sequence[Guard]) -> list[Guard]:
    """Return the guards as a fresh clone would have them, with nothing from git-ignored files."""
    from budmem.operations.public_view import private_files, without_private
    from budmem.recall.corpus import Corpus

    with closing(Corpus(store, reads_rules=False)) as corpus, corpus.steady():
        entries = without_private(corpus, queries.guarded(corpus.index), private_files(corpus))
    by_id = {guard.id: guard for guard in held}
    names = ("text", "title", *GUARD_FIELDS)
    return [
        by_id[each.id]._replace(**{name: getattr(each, name) for name in names})
        for each in entries
        if each.id in by_id
    ]


def _check(
    store: Store, held: Mapping[Store, Sequence[Guard]], change: Sequence[FileChange]
) -> tuple[list[Finding], list[str]]:
    """Check a change against guards. Return the findings, and sentences on what went unchecked.

    A finding's kind is "guard" if the change does something forbidden, and "raised" if it only
    triggers a rule that should be reviewed. Paths are relative to the git root. No finding quotes
    the matched text, which may be a secret.
    """
    own = [guard for each in held.values() for guard in each]
    branch = partial(branches.current, store.base)
    judgement = judge_change.judge(
        own, change, branch=branch, seconds=judge_change.patience_for(change)
    )
    secrets = SecretFilter(store)
    breaches = [
        _finding("guard", each, secrets) for each in judgement.raised if each.kind == "forbidden"
    ]
    watched = raised_rules.by_rule(judgement, held, with_bans=False)
    breaches = list({each.id: each for each in reversed(breaches)}.values())
    breaches.sort(key=lambda each: (each.path, each.line))
    raised = [_finding("raised", each, secrets) for rule in watched for each in rule.places]
    return breaches + raised, list(map(secrets.hide, judgement.left_out))


def _finding(kind: str, raised: Raised, secrets: SecretFilter) -> Finding:
    guard, path = raised.guard, secrets.hide(raised.path)
    reason = explanations.raised(
        raised._replace(found="", path="", pattern=secrets.hide(raised.pattern))
    )
    message = f"{reason} Rule {guard.id}: {shorten(secrets.hide(guard.text), _RULE_WIDTH)}"
    about = [path, str(raised.line)] if kind == "guard" else [path, str(raised.line), raised.kind]
    return Finding.of(kind, path, raised.line, message, [guard.id], about=about)
