"""What an agent would be given or denied, and why. A trial counts and records nothing."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from budmem.entry import Entry
from budmem.errors import InvalidInputError, blaming
from budmem.guards.breaches import CallVerdict
from budmem.guards.due import WATCHING
from budmem.guards.guard import Call, Change, Write
from budmem.operations import context, guards, watch_trials
from budmem.operations.guards import Standing
from budmem.recall import links
from budmem.recall.context import Notes
from budmem.recall.corpus import Corpus, reconciled
from budmem.text.terms import stems

if TYPE_CHECKING:
    from budmem.recall.prompts.choice import Pick


class Scored(NamedTuple):
    pick: "Pick"
    given: bool
    cue: str | None  # the one that is nearest to the prompt


class Judgement(NamedTuple):
    verdict: CallVerdict
    guards: list[Standing]  # all that apply to this kind of call
    watched: watch_trials.Watched


@reconciled
def try_start(corpus: Corpus) -> Notes:
    """Return the opening notes for an agent that has read no rule file of its own."""
    return context.for_start(corpus, corpus.store.config.context_budget)


@reconciled
def try_prompt(corpus: Corpus, prompt: str) -> tuple[Notes, list[Scored]]:
    """Return the notes for a prompt, and the scores of the given entries and the next best."""
    notes, choice = context.preview(corpus, corpus.store.folder, prompt)
    picks = (*choice.given, *choice.passed_over)
    return notes, [
        Scored(pick, pick.hit.entry in notes.entries, _nearest_cue(corpus, pick)) for pick in picks
    ]


def _nearest_cue(corpus: Corpus, pick: "Pick") -> str | None:
    def nearness(cue: str) -> float:
        if meaning := corpus.meaning:
            return float(meaning.embed(cue).pooled @ meaning.embed(pick.passage).pooled)
        return len({*stems(cue)} & {*stems(pick.passage)})

    return max(pick.hit.entry.when, key=nearness, default=None)


def try_file(corpus: Corpus, file: str) -> tuple[Notes, dict[Entry, str]]:
    """The notes for the first touch of a file, and why each entry bears on it."""
    path = _path(corpus, file, "path")
    return _for_file(corpus.for_paths(path), path)


@reconciled
def _for_file(corpus: Corpus, path: str) -> tuple[Notes, dict[Entry, str]]:
    found = dict(context.for_file(corpus, path))
    entries: Sequence[Entry] = context.nearest_to_file(found) + [
        entry for entry in found if found[entry] == "package"
    ]
    return context.whole(corpus, entries, context.budget_for_file(corpus, entries)), found


def try_edit(corpus: Corpus, file: str, text: str) -> Judgement:
    """Judge an edit of a file. `text` is what the edit adds, if that is known."""
    write = Write(
        corpus.store.base / _path(corpus, file, "path"), (Change("", text),) if text else ()
    )
    return _judge(
        corpus,
        Call(corpus.store.folder, writes=(write,)),
        ("forbid_edits", "forbid_texts", *WATCHING),
    )


def try_command(corpus: Corpus, command: str, folder: str) -> Judgement:
    """Judge a command without running it."""
    start = (
        corpus.store.base / _path(corpus, folder, "folder")
        if folder.strip()
        else corpus.store.folder
    )
    return _judge(corpus, Call(start, command), ("forbid_commands", "check_before"))


def _judge(corpus: Corpus, call: Call, fields: Sequence[str]) -> Judgement:
    stores, here = guards.stores_from(corpus.store.root), corpus.store.folder
    stores = [store for store in stores if store.config.hooks and store.config.guards]
    standings = [
        each
        for each in guards.standings(stores, here)
        if any(getattr(each.guard, name) for name in fields)
    ]
    return Judgement(
        guards.try_call(stores, call, here), standings, watch_trials.try_call(stores, call)
    )


def _path(corpus: Corpus, given: str, field: str) -> str:
    """Read a path as relative to the git root, wherever the program was started."""
    whole = Path(os.path.join(corpus.store.base, given.strip().replace("\\", "/")))
    with blaming(field):
        if "\0" in given or not (path := links.repository_path(corpus.store, whole)):
            raise InvalidInputError(
                "That is not in this repository. Give a path from the git root."
            )
    return path
