"""Choose which entries are sent to an agent, and in how much detail."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from budmem.config import is_curated
from budmem.entry import Entry
from budmem.errors import InvalidInputError
from budmem.operations.outdated_warnings import warnings_for
from budmem.recall import context
from budmem.recall.context import Notes
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index import queries
from budmem.store import Store
from budmem.text.escaping import inert
from budmem.text.lines import well_formed

if TYPE_CHECKING:
    from budmem.recall.prompts.choice import Choice

DETAILS = ("titles", "full", "files")
_HITS = 10
_MOST_OF_PACKAGE = 100
PASSING_BUDGET = 800  # tokens, for entries sent in mid-conversation: with a prompt or for a file
# For one file, send at most this many entries that only mention its name or belong to its service.
# Entries that link to the file do not count towards this limit.
_BY_NAME = 12
_FOR_SERVICE = 5

# A filter that drops the entries that are already in the agent's context.
Unknown = Callable[[list[Entry]], list[Entry]]


@reconciled
def brief(
    corpus: Corpus,
    query: str | None = None,
    *,
    file: str | os.PathLike[str] | None = None,
    budget: int | None = None,
    detail: str = "full",
) -> Notes:
    """Format entries for an agent's context, within a token budget.

    With `query` or `file`, these are the relevant entries of any age. Otherwise they are the
    entries of MEMORY.md and of the last week's logs.
    """
    budget = _checked(corpus.store.config.context_budget if budget is None else budget, detail)
    entries, beyond = (
        (_relevant_entries(corpus, query, file), 0)
        if query or file
        else context.standing(corpus, budget)
    )
    return fit(corpus, entries, budget, detail, beyond)


@reconciled
def preview(
    corpus: Corpus, folder: Path, prompt: str, *, budget: int | None = None, detail: str = "full"
) -> "tuple[Notes, Choice]":
    """Return what the prompt hook would send to the agent for a prompt in a new conversation.

    The `Choice` says why those entries were chosen. No use is counted and nothing is recorded.
    """
    choice = for_prompt(corpus, folder, well_formed(prompt))
    budget = _checked(
        budget_for_prompt(corpus, choice.entries) if budget is None else budget, detail
    )
    if detail == "full":
        return whole(corpus, choice.entries, budget), choice
    return fit(corpus, choice.entries, budget, detail), choice


def for_start(corpus: Corpus, budget: int, unknown: Unknown = list) -> Notes:
    """Return the entries to send at the start of a conversation, within a token budget.

    First come MEMORY.md, the last week's logs, and the rules that a user has had to tell an agent
    again. Older entries follow if there is room.
    """
    foremost, beyond = _foremost(corpus, budget)
    wanted = unknown(foremost)
    is_full = beyond or context.tokens_for(wanted) > budget
    if is_full:
        wanted = _by_priority(corpus, wanted)
    older, further = context.older(corpus, 0 if is_full else budget)
    older = [entry for entry in older if not entry.repeats or entry not in foremost]
    return whole(corpus, wanted + unknown(older), budget, beyond + further)


def _foremost(corpus: Corpus, budget: int) -> tuple[list[Entry], int]:
    """Return the entries that every conversation should start with, and how many were not loaded.

    These are the entries of MEMORY.md and of the last week's logs. Added to them is every lesson
    that a user has had to tell an agent again, however old, and even if it is a rule in a file like
    AGENTS.md. Such a lesson is not added if it links to files, because it is sent later, when the
    agent works on one of those files.
    """
    standing, beyond = context.standing(corpus, budget)
    repeated = [
        entry
        for entry in queries.repeated(corpus.index)
        if entry.state == "current" and not entry.links and entry not in standing
    ]
    return standing + repeated, beyond


def tokens_for_start(corpus: Corpus) -> int:
    """Return the token budget needed for the entries that every conversation starts with.

    These are MEMORY.md, the last week's logs, and the rules that a user has had to tell an agent
    again. Even with no entries, the result leaves room for the line that says how many were left
    out.
    """
    foremost, _ = _foremost(corpus, corpus.store.config.context_budget)
    return context.tokens_for(foremost)


def _by_priority(corpus: Corpus, entries: Sequence[Entry]) -> list[Entry]:
    """Sort entries so that the most valuable come first, for a budget that cannot hold them all.

    Entries are sorted by store first, in the order of `corpus.stores`. Within a store, those with
    the most `repeats` (times that a user had to tell an agent the lesson again) come first. Then
    MEMORY.md goes before the daily logs, and then higher importance before lower. Among log entries
    of equal importance the shorter come first, since a long entry would take the room of several.
    """

    def priority(entry: Entry) -> tuple[int, int, bool, int, int]:
        is_logged = not is_curated(entry.path)
        store = corpus.stores.index(corpus.holder_of(entry))
        length = len(entry.wording) if is_logged else 0
        return store, -len(entry.repeats), is_logged, -entry.importance, length

    return sorted(entries, key=priority)


def for_prompt(
    corpus: Corpus,
    folder: Path,
    prompt: str,
    rule_files: Collection[str] = (),
    unknown: Unknown = list,
    *,
    by_meaning: bool = True,
) -> "Choice":
    """Choose the entries to send along with a prompt, for an agent that works in `folder`.

    Entries are matched against both what the user typed and what they pasted. But a prompt that has
    only pasted text is treated as empty.
    """
    from budmem.learning.lesson_phrases import own_words
    from budmem.recall.prompts import choice

    text = own_words(prompt) and own_words(prompt, pasted=True)
    return choice.choose(
        corpus,
        project_of(corpus, folder),
        text,
        rule_files=rule_files,
        unknown=unknown,
        by_meaning=by_meaning,
    )


def budget_for_prompt(corpus: Corpus, entries: Sequence[Entry]) -> int:
    """Return the token budget for the entries that are sent along with a prompt.

    It is normally `PASSING_BUDGET`. If the first entry alone needs more, the budget grows to fit
    that entry, but not beyond the `context_budget` setting.
    """
    return max(
        PASSING_BUDGET, min(context.tokens_for(entries[:1]), corpus.store.config.context_budget)
    )


def project_of(corpus: Corpus, folder: Path) -> Store:
    """Return the store of the project being worked on.

    The user's personal store belongs to no project. If that store is the open one, return a store
    at `folder` instead. File paths in a personal entry's links then refer to the repository that
    contains `folder`.
    """
    return Store(folder) if corpus.store.personal else corpus.store


def _checked(budget: int, detail: str) -> int:
    if not 0 < budget < 10**9:
        raise InvalidInputError("The budget must be 1 or more, and under a billion.")
    if detail not in DETAILS:
        raise InvalidInputError(f"The detail must be one of {', '.join(DETAILS)}.")
    return budget


def whole(corpus: Corpus, entries: Sequence[Entry], budget: int, beyond: int = 0) -> Notes:
    """Format entries for a hook to send, within a token budget.

    Each entry is included in full, with its "may be outdated" warning if it has one, or is left
    out. `beyond` counts the entries that the caller has already left out.
    """
    # Finding out whether an entry is outdated is slow, so check only the entries that fit the
    # budget.
    fitting = context.fit(entries, budget, [context.note], beyond)
    warnings = warnings_for(corpus, fitting.entries)
    if not warnings:
        return fitting
    return context.fit(
        fitting.entries, budget, context.warned([context.note], warnings), fitting.left_out
    )


def fit(
    corpus: Corpus, entries: Sequence[Entry], budget: int, detail: str = "full", beyond: int = 0
) -> Notes:
    """Format entries that were explicitly requested, within a token budget.

    Entries are shortened to their titles before any is left out. `beyond` counts the entries that
    the caller has already left out.
    """
    levels: list[context.Level] = [context.title_note, context.note, partial(with_files, corpus)]
    warned = context.warned(levels[: DETAILS.index(detail) + 1], warnings_for(corpus, entries))
    return context.fit(entries, budget, warned, beyond)


def _relevant_entries(
    corpus: Corpus, query: str | None, file: str | os.PathLike[str] | None
) -> list[Entry]:
    from budmem.operations.search import search_all
    from budmem.recall import links

    entries = []
    if file and (path := links.repository_path(corpus.store, file)):
        nearby = corpus.for_paths(path)
        with nearby.steady():
            entries += [entry for entry, _ in for_file(nearby, path)]
    if query:
        hits = search_all(corpus, query, instructions=False, limit=_HITS)
        entries += [hit.entry for hit in hits if not (hit.entry.stale or hit.weak)]
    return sorted(
        dict.fromkeys(entries),
        key=lambda entry: (
            not entry.is_of_package,
            not entry.is_of_project,
            not entry.promoted,
        ),
    )


def for_file(corpus: Corpus, path: str) -> list[tuple[Entry, str]]:
    """Return the entries of all stores that apply to a file, each with the reason.

    The reason is "link" if the entry links to the file, and "name" if it mentions the file. It is
    "service" if the entry and the file belong to the same part of the project, such as billing. It
    is "package" if the entry has no links and is in the store of a monorepo package, such as
    `packages/api`. Such an entry applies to every file of that package.
    """
    from budmem.recall import links

    found = [pair for each in corpus.stores for pair in links.for_file(each, path)]
    packages = (each for each in corpus.others if each.store.is_for_a_package)
    general = [
        entry
        for each in packages
        for entry in queries.worthiest(each.index, _MOST_OF_PACKAGE, without="links")
    ]
    reasons = {entry: reason for entry, reason in found if reason != "service"}
    for entry, reason in (*((entry, "package") for entry in general), *found):
        reasons.setdefault(entry, reason)
    return list(reasons.items())


def nearest_to_file(found: Mapping[Entry, str]) -> list[Entry]:
    """Select the entries most specific to a file, from a map of entries to why each applies.

    Return every entry that links to the file. Then add a limited number of others: first those that
    mention the file's name, then those for its service (a part of the project, such as billing).
    """
    linked, named, of_service = (
        [e for e in found if found[e] == each] for each in ("link", "name", "service")
    )
    return linked + (named + of_service[:_FOR_SERVICE])[:_BY_NAME]


def _is_set_of_rules(entries: Sequence[Entry]) -> bool:
    return len(entries) > _BY_NAME or any(entry.is_of_package for entry in entries)


def budget_for_file(corpus: Corpus, entries: Sequence[Entry]) -> int:
    """Return the token budget for the entries that an agent is sent when it works on a file.

    Normally this is the same small budget as for a prompt. The full `context_budget` setting is
    allowed in two cases: there are many entries, or one of them comes from the store of a monorepo
    package, such as `packages/api/`.
    """
    if _is_set_of_rules(entries):
        return max(PASSING_BUDGET, corpus.store.config.context_budget)
    return budget_for_prompt(corpus, entries)


def with_files(corpus: Corpus, entry: Entry) -> str:
    from budmem.operations.show import linked_lines

    quoted = [
        f"\n{found.path}:{found.line}\n{found.text}" for found in linked_lines(corpus.store, entry)
    ]
    return context.note(entry) + inert("".join(quoted))
