"""Gather the rules that a git change should be reviewed against.

These are the rules whose guard patterns the change matches, and every rule that applies to the
changed files.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from budmem.entry import Entry, fingerprint
from budmem.errors import GitError, InvalidInputError
from budmem.guards import branches, judge_change
from budmem.operations import guards, raised_rules
from budmem.operations.context import project_of
from budmem.recall import links
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.secrets.filter import SecretFilter
from budmem.store.git import diffs, trees


class Audit(NamedTuple):
    """The rules to review a change against.

    Paths are relative to the git root. Everything here has passed the secret filter.
    """

    paths: list[str]
    raised: list[raised_rules.Rule]  # the rules whose patterns matched, most certain first
    rules: list[Entry]  # every rule that applies to the changed files, including those in `raised`
    left_out: list[str]  # sentences that say which files or guards could not be checked
    diff: str = ""  # the git command that shows the change
    is_staged: bool = False


def audit(corpus: Corpus, *, base: str | None = None, staged: bool = False) -> Audit:
    """Return the rules to review a change against, without recording anything.

    The change is the uncommitted work by default, the staged work with `staged`, or with `base`
    everything since the merge base of HEAD and `base`.
    """
    if staged and base is not None:
        raise InvalidInputError("Give a base or ask for the staged change, not both.")
    project = project_of(corpus, Path.cwd())
    if project.repo is None:
        raise GitError(
            f"{project.root} is not in a git repository, so there is no change to audit."
        )
    if staged:
        change, diff = diffs.staged(project.repo), "git diff --cached"
    else:
        commit = None if base is None else trees.merge_base(project, base)
        change = diffs.since(project.repo, commit, may_fetch=True)
        diff = f"git diff {commit or 'HEAD'}"
    found = of_change(corpus, change, branches.current(project.repo))
    return found._replace(diff=diff, is_staged=staged)


def of_change(corpus: Corpus, change: Sequence[diffs.FileChange], branch: str) -> Audit:
    paths = diffs.paths_of(change)
    corpus = replace(corpus, paths=tuple(paths), screens=True)
    stores = [each.store for each in corpus.stores if each.store.exists]
    folder = project_of(corpus, Path.cwd()).base
    held = [guard for own in guards.in_force(stores, folder).values() for guard in own]
    seconds = judge_change.patience_for(change)
    judgement = judge_change.judge(held, change, branch=lambda: branch, seconds=seconds)
    raised = raised_rules.by_rule(judgement, stores, with_bans=True)
    rules = _in_scope(corpus, paths, {rule.guard.id for rule in raised}) if paths else []
    hide = SecretFilter(corpus.store).hide
    return Audit(list(map(hide, paths)), raised, rules, list(map(hide, judgement.left_out)))


@reconciled
def _in_scope(corpus: Corpus, paths: Sequence[str], raised: Collection[str]) -> list[Entry]:
    """Return the current entries and rules that apply to a changed file or to all files.

    `raised` has the ids of the entries whose guard patterns matched the change. Those are always
    included. Entries that link to specific paths are sorted first.
    """

    @cache
    def is_touched(link: str) -> bool:
        return any(links.covers(link, path) for path in paths)

    # Keyed by wording, because several files may hold the same rule.
    found: dict[str, Entry] = {}
    for each in corpus.stores:
        services = each.store.config.services
        for entry in queries.in_force(each.index):
            scope = entry.links or _paths_of_services(entry, services)
            if entry.state != "current":
                continue
            if entry.id in raised:
                found[fingerprint(entry.wording)] = entry
            elif not scope or any(map(is_touched, scope)):
                found.setdefault(fingerprint(entry.wording), entry)
    return sorted(found.values(), key=lambda entry: not entry.links)


def _paths_of_services(entry: Entry, mapped: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the paths that budmem.toml maps an entry's services to.

    If any of the services has no path, the entry could apply anywhere, so return an empty list.
    """
    if not all(map(mapped.get, entry.services)):
        return []
    return [path for service in entry.services for path in mapped[service]]
