"""Choose what an agent is told, and in how much detail."""

import os
from collections.abc import Callable
from functools import partial

from budmem.entry import Entry
from budmem.errors import InvalidInputError
from budmem.recall import context
from budmem.recall.context import Notes
from budmem.recall.corpus import Corpus, reconciled

DETAILS = ("titles", "full", "files")
_HITS = 10


@reconciled
def brief(
    corpus: Corpus,
    query: str | None = None,
    *,
    file: str | os.PathLike[str] | None = None,
    budget: int | None = None,
    detail: str = "full",
) -> Notes:
    """MEMORY.md and the last week; or, given a query or a file, the entries of any age that bear on it."""
    budget = corpus.store.config.context_budget if budget is None else budget
    if not 0 < budget < 10**9:
        raise InvalidInputError("The budget must be 1 or more, and under a billion.")
    if detail not in DETAILS:
        raise InvalidInputError(f"The detail must be one of {', '.join(DETAILS)}.")
    entries, beyond = (_bearing(corpus, query, file), 0) if query or file else context.standing(corpus, budget)
    levels: list[Callable[[Entry], str]] = [context.title_note, context.note, partial(with_files, corpus)]
    return context.fit(entries, budget, levels[: DETAILS.index(detail) + 1], beyond)


def _bearing(corpus: Corpus, query: str | None, file: str | os.PathLike[str] | None) -> list[Entry]:
    from budmem.operations.search import search_all
    from budmem.recall import links

    entries = []
    if file and (path := links.repository_path(corpus.store, file)):
        entries += [entry for entry, _ in links.for_file(corpus, path)]
    if query:
        hits = search_all(corpus, query, instructions=False, limit=_HITS)
        entries += [hit.entry for hit in hits if not hit.entry.stale]
    return sorted(dict.fromkeys(entries), key=lambda entry: (entry.origin == "personal", not entry.promoted))


def with_files(corpus: Corpus, entry: Entry) -> str:
    from budmem.curate.linked_lines import linked_lines

    quoted = [f"\n{found.path}:{found.line}\n{found.text}" for found in linked_lines(corpus.store, entry)]
    return context.note(entry) + context.inert("".join(quoted))
