"""Resolve git merge conflicts in the rule files that `budmem publish` generates."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

from budmem.bridges import file_edits, publishing
from budmem.bridges.file_edits import Edit
from budmem.errors import StoreError
from budmem.findings import Finding
from budmem.markdown import published_block
from budmem.markdown.merge_basics import take_apart
from budmem.markdown.published_block import merge_rule_file
from budmem.recall.corpus import Corpus
from budmem.store.git import git, resolve
from budmem.store.git.merge_driver import merge_lines
from budmem.store.git.resolve import BASE, EDITED, OURS, THEIRS, Stages, outcome

_WAITING = "It is published from the memory. Settle that first, and run `budmem resolve` again."
_MARKERS = "The published rules have conflict markers. Run `budmem publish --force`."
_BY_HAND = (
    "The conflict is in text that budmem did not write. Keep what is right, remove the markers, "
    "run `budmem publish`, and `git add` the file."
)
_HAND_EDIT = (
    "The published rules were edited by hand on one side."
    " Make any change that you want in MEMORY.md, "
    "run `budmem publish --force`, and `git add` the file."
)


def repair(corpus: Corpus, *, is_memory_settled: bool) -> list[Finding]:
    """Regenerate each published rule file that has a merge conflict, and stage it.

    Nothing is regenerated unless `is_memory_settled`, meaning that the memory's own conflicts are
    resolved. Return one finding for each file: its message is empty if the file was resolved, and
    otherwise says what the user must do.
    """
    # Read the entries without redacting secrets. Publishing leaves out any entry that has a secret,
    # and could not detect a secret that was already redacted.
    corpus, store = corpus.unscreened, corpus.store
    if store.repo is None:
        return []
    messages = {}
    for name, stages in _unmerged(store.repo).items():
        try:
            messages[name] = _mend(corpus, name, stages) if is_memory_settled else _WAITING
        except StoreError as error:
            messages[name] = str(error)
    # Ignore a failure to check the published rules here, since `budmem status` reports it.
    with suppress(StoreError):
        if is_memory_settled and publishing.targets(store):
            for update in publishing.plan(corpus).updates:
                if update.by_hand and take_apart(update.edit.old or ""):
                    # Git no longer lists the file as unmerged, but its conflict markers were
                    # committed.
                    messages.setdefault(update.name, _MARKERS)
    return [
        outcome(Path(os.path.relpath(store.base / name, store.root)).as_posix(), message)
        for name, message in messages.items()
    ]


def _unmerged(repo: Path) -> dict[str, Stages]:
    """Return the unmerged files that contain rules published by budmem.

    Each file's path from the git root maps to its text at each merge stage (base, ours, theirs).
    """
    files: dict[str, Stages] = defaultdict(dict)
    for name, mode, blob, stage in git.in_index(repo):
        if stage and mode.startswith(git.REGULAR) and name.endswith((".md", ".mdc")):
            data = git.as_checked_out(repo, name, blob)
            files[name][stage] = data.decode(errors="replace")
    return {
        name: stages
        for name, stages in files.items()
        if any(map(published_block.holds_rules, stages.values()))
    }


def _mend(corpus: Corpus, name: str, stages: Stages) -> str:
    """Resolve a conflicted rule file by regenerating its published rules, and stage it.

    Return "" on success. If that would be unsafe, change nothing and return instructions for the
    user.
    """
    store = corpus.store
    path = file_edits.confined(store.base / name, store.base)
    current = file_edits.read(path)
    sides = [stages[stage] for stage in (OURS, THEIRS) if stage in stages]
    if any(publishing.is_edited_by_hand(store, text) for text in sides):
        return _HAND_EDIT
    if len(sides) == 2:
        base, ours, theirs = (
            publishing.with_blank_seal(store, stages.get(stage, ""))
            for stage in (BASE, OURS, THEIRS)
        )
        text, conflicts = merge_rule_file(
            base, ours, theirs, partial(merge_lines, option="--marker-size=7")
        )
    else:
        # One side deleted the file. That is no conflict if budmem generated the whole file. The
        # call to `publishing.plan` below then decides whether the file should exist.
        text = "".join(sides)
        conflicts = not all(publishing.is_own_file(store, each) for each in sides)
    if conflicts:
        return _BY_HAND
    is_settled_by_hand = current and not take_apart(current) and current not in stages.values()
    if is_settled_by_hand or (current and resolve.has_new_lines(current, stages.values())):
        return EDITED
    # The result of this first `plan` is unused. It is called so that, if publishing is going to
    # fail, the error is raised before the file is changed.
    publishing.plan(corpus)
    file_edits.apply([Edit(path, current, text or None, "the rules")])
    file_edits.apply(
        update.edit for update in publishing.plan(corpus).updates if update.edit.path == path
    )
    git.stage(store.base, name)
    return ""
