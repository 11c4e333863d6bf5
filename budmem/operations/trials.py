"""Preview what an agent would be sent or denied, and why, without counting or recording it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from budmem.entry import Entry
from budmem.errors import GitError, InvalidInputError
from budmem.guards import (
    branches,
    explanations,
    judge_change,
    never_fires,
    path_patterns,
    pattern_limits,
    shell_walker,
)
from budmem.guards.guard import Breach, Call, Change, Guard, Write, judges_changes
from budmem.operations import audit, context, guards, raised_rules, replay
from budmem.recall import links
from budmem.recall.context import Notes
from budmem.recall.corpus import Corpus, reconciled
from budmem.store import Store
from budmem.store.git import diffs, git
from budmem.text.terms import stems

if TYPE_CHECKING:
    from budmem.recall.prompts.choice import Pick

# By default, a branch is compared with the first of these refs that exists.
_MAIN_BRANCHES = ("main", "master", "origin/HEAD", "HEAD")
# The two lines that open a file in the output of `diff -u`, with the file's old and new name.
_PLAIN_HEADER = r"(?m)^--- (?:a/)?([^\t\n]+).*\n\+\+\+ (?:b/)?([^\t\n]+).*$"
# Matches a diff header with any two different prefixes, such as `diff --git i/x.py w/x.py`. Git
# prints i/ and w/ in place of a/ and b/ if `diff.mnemonicPrefix` is set.
_PREFIXED_HEADER = r"(?m)^diff --git (?P<old>[^/\s]+)/(?P<path>.+) (?!(?P=old)/)[^/\s]+/(?P=path)$"


class TriedPick(NamedTuple):
    pick: "Pick"
    given: bool
    # The entry's cue (a phrase of its "Applies when" field) that is most similar to the prompt.
    # None if the entry has no cues.
    cue: str | None


class TriedCall(NamedTuple):
    breaches: list[Breach]
    late: list[str]  # the ids of guards that ran out of time
    unreadable: bool  # the command could not be parsed
    # The rules that the agent would be asked to check, if this edit were its only change.
    raised: list[raised_rules.Rule]
    checked_before: list[Guard]  # the guards whose `Check before` field matches the command
    # All guards for this kind of call (a command or an edit), even those temporarily lifted.
    guards: list[guards.Standing]


@reconciled
def try_start(corpus: Corpus) -> Notes:
    """Return the entries that budmem would send to an agent at the start of a conversation.

    This assumes that the agent loads the project's rule files, such as AGENTS.md, by itself.
    """
    return context.for_start(corpus, corpus.store.config.context_budget)


@reconciled
def try_prompt(corpus: Corpus, prompt: str) -> tuple[Notes, list[TriedPick]]:
    """Return the notes that an agent would be sent for a prompt, and the scored candidates.

    The candidates are the entries that were chosen, followed by the runners-up.
    """
    notes, choice = context.preview(corpus, corpus.store.folder, prompt)
    picks = (*choice.given, *choice.passed_over)
    return notes, [
        TriedPick(pick, pick.hit.entry in notes.entries, _nearest_cue(corpus, pick))
        for pick in picks
    ]


def _nearest_cue(corpus: Corpus, pick: "Pick") -> str | None:
    def nearness(cue: str) -> float:
        if meaning := corpus.meaning:
            return float(meaning.embed(cue).pooled @ meaning.embed(pick.passage).pooled)
        return len({*stems(cue)} & {*stems(pick.passage)})

    return max(pick.hit.entry.when, key=nearness, default=None)


def try_file(corpus: Corpus, file: str) -> tuple[Notes, dict[Entry, str]]:
    """Return the notes that an agent would be sent when it first reads or edits a file.

    Also return, for each entry, the reason why it applies to the file.
    """
    path = _path(corpus, file)
    return _for_file(corpus.for_paths(path), path)


@reconciled
def _for_file(corpus: Corpus, path: str) -> tuple[Notes, dict[Entry, str]]:
    found = dict(context.for_file(corpus, path))
    entries: Sequence[Entry] = context.nearest_to_file(found) + [
        entry for entry in found if found[entry] == "package"
    ]
    return context.whole(corpus, entries, context.budget_for_file(corpus, entries)), found


def try_edit(corpus: Corpus, file: str, text: str) -> TriedCall:
    """Check an imagined edit of a file against the guards. `text` is the added text, or ""."""
    write = Write(corpus.store.base / _path(corpus, file), (Change("", text),) if text else ())
    return _as_the_hook(corpus.store, Call(corpus.store.folder, writes=(write,)))


def try_command(corpus: Corpus, command: str, folder: str) -> TriedCall:
    """Check a command against the guards, without running it."""
    start = corpus.store.base / _path(corpus, folder) if folder.strip() else corpus.store.folder
    return _as_the_hook(corpus.store, Call(start, command))


def _as_the_hook(store: Store, call: Call) -> TriedCall:
    stores = guards.stores_from(store.root)
    return try_call([each for each in stores if each.config.hooks and each.config.guards], call)


def _path(corpus: Corpus, given: str) -> str:
    """Resolve a typed path against the git root, not the current directory, and normalise it."""
    whole = Path(os.path.join(corpus.store.base, given.strip().replace("\\", "/")))
    if "\0" in given or not (path := links.repository_path(corpus.store, whole)):
        raise InvalidInputError("That is not in this repository. Give a path from the git root.")
    return path


def try_call(stores: Sequence[Store], call: Call) -> TriedCall:
    """Check a command or an edit against every kind of guard: forbid, watch and require."""
    held = guards.in_force(stores, call.folder)
    raised = [rule for store in held for rule in _raised_by_edit(store, held[store], call)]
    waiting = [guard for store in held for guard in _checked_before(store, held[store], call)]
    concerned = [
        each
        for each in guards.standings(stores, call.folder)
        if (_is_about_commands(each.guard) if call.command else judges_changes(each.guard))
    ]
    return TriedCall(*guards.judge_call(held, call), raised, waiting, concerned)


def _is_about_commands(guard: Guard) -> bool:
    return bool(guard.forbid_commands or guard.check_before)


def _raised_by_edit(store: Store, own: Sequence[Guard], call: Call) -> list[raised_rules.Rule]:
    change = []
    for write in call.writes:
        if path := next(path_patterns.names_of(store, call.folder, write.file), None):
            text = "\n".join(each.new for each in write.changes).replace("\r\n", "\n")
            change.append(diffs.of_new_file(path, text))
    return raised_rules.by_rule(judge_change.judge(own, change), [store], with_bans=False)


def _checked_before(store: Store, own: Sequence[Guard], call: Call) -> Iterator[Guard]:
    with suppress(shell_walker.UnreadableError):
        run = shell_walker.read(
            call.command, call.folder, call.dialect, store.config.wrappers
        ).commands
        for guard in own:
            if any(pattern_limits.is_among(guard.check_before, each) for each in run):
                yield guards.shown(store, guard)


def try_diff(corpus: Corpus, diff: str) -> audit.Audit:
    """Audit a pasted diff, as if it were made on the present branch."""
    # A diff shows an unchanged empty line as one space, which pasting drops. Put it back.
    text = re.sub(r"(?m)^$", " ", diff.replace("\r\n", "\n"))
    if "diff --git " not in text:
        text = re.sub(_PLAIN_HEADER, _git_header, text)
    text = re.sub(_PREFIXED_HEADER, r"diff --git a/\g<path> b/\g<path>", text)
    with suppress(ValueError):
        if change := diffs.parse(text.encode(errors="replace")):
            return audit.of_change(corpus, change, branches.current(corpus.store.base))
    raise InvalidInputError("That is not a diff. Paste it with the lines that name its files.")


def _git_header(plain: re.Match[str]) -> str:
    old, new = plain.groups()
    path = old if new == "/dev/null" else new
    # `diff -ru before after` prints before/PATH and after/PATH, so strip that first folder.
    below_folder = new.partition("/")[2]
    if old != new and below_folder and below_folder == old.partition("/")[2]:
        path = below_folder
    return f"diff --git a/{path} b/{path}"


def try_branch(corpus: Corpus, branch: str, base: str) -> audit.Audit:
    """Audit what a branch has changed since it forked from `base`, by default the main branch.

    If `branch` is empty, audit the working tree, as `budmem audit` does.
    """
    repo = corpus.store.repo
    for ref in filter(None, (branch, base)):
        if not (repo and ref.isprintable() and git.commit_of(repo, ref)):
            raise GitError(f"Git knows no commit {ref[:70]!r} here.")
    if not (repo and branch):
        return audit.audit(corpus, base=base or None)
    base = base or next((ref for ref in _MAIN_BRANCHES if git.commit_of(repo, ref)), branch)
    tip = git.commit_of(repo, branch)
    fork = git.merge_base(repo, git.commit_of(repo, base), tip)
    if not fork:
        raise GitError(f"This clone has no history that {branch} and {base} have in common.")
    name, change = branch.removeprefix("origin/"), diffs.between(repo, fork, tip)
    return audit.of_change(corpus, change, name)._replace(diff=f"git diff {base}...{branch}")


def branches_of(store: Store) -> list[str]:
    refs = git.refs(store.repo, "refs/heads", "refs/remotes") if store.repo else {}
    return [ref.split("/", 2)[2] for ref in refs]


def try_draft(
    store: Store, entry_id: str, fields: Mapping[str, Any]
) -> tuple[list[str], list[replay.Replay]]:
    """Validate the guards in `fields`, which are not saved yet, and run them on recent commits.

    Return (validation problems, results on the commits). If there are any problems, the guards are
    not run, and the results are empty.
    """
    problems = [explanations.unfit(*fault) for fault in pattern_limits.faults(fields)]
    problems = problems or [why for _, why in never_fires.reasons(fields, store.base)]
    draft = Entry(id=entry_id or "draft", title="", text="", **fields)
    return problems, [] if problems else replay.of_saved(store, [draft])
