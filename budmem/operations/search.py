"""Search and list as users ask for it. A search takes in the personal store too."""

from collections.abc import Sequence

from budmem.entry import MAX_QUERY, Entry, Hit
from budmem.errors import InvalidInputError
from budmem.recall.corpus import Corpus, reconciled
from budmem.recall.index.filters import Filters
from budmem.store.local import uses

MODES = ("hybrid", "keyword", "rrf")
# Hits further down are listed but seldom read, so they do not count as recalled.
_COUNTED_HITS = 3


@reconciled
def search_all(corpus: Corpus, query: str, *, mode: str, filters: Filters, limit: int) -> list[Hit]:
    from budmem.recall.search.search import search

    query = query.encode(errors="replace").decode()
    if not query.strip():
        raise InvalidInputError("The query is empty. Say what to look for.")
    if len(query) > MAX_QUERY:
        raise InvalidInputError(f"The query is longer than the limit of {MAX_QUERY:,} characters.")
    if mode not in MODES:
        raise InvalidInputError(f"The mode must be one of {', '.join(MODES)}.")
    hits = search(corpus, query, mode=mode, filters=filters, limit=_checked_limit(limit))
    own = search(corpus.personal, query, mode=mode, filters=filters, limit=limit) if corpus.personal else []
    count_uses(corpus, [hit.entry for hit in (*hits[:_COUNTED_HITS], *own[:1])])
    return below(hits, own, limit)


@reconciled
def list_entries(corpus: Corpus, filters: Filters, limit: int | None) -> list[Entry]:
    return corpus.index.entries(filters, None if limit is None else _checked_limit(limit))


def _checked_limit(limit: int) -> int:
    if not 1 <= limit < 10**9:
        raise InvalidInputError("The limit must be 1 or more, and under a billion.")
    return limit


def below(project: list[Hit], personal: list[Hit], limit: int) -> list[Hit]:
    """Personal hits follow the project's, and are sure of a third of the places."""
    personal = personal[: max(limit - len(project), limit // 3)]
    return project[: limit - len(personal)] + personal


def count_uses(corpus: Corpus, entries: Sequence[Entry]) -> None:
    """Each store counts its own, so that no personal id is written into a repository."""
    uses.record(corpus.store, [entry.id for entry in entries if entry.origin == corpus.store.origin])
    if corpus.personal:
        count_uses(corpus.personal, entries)
