"""Complete the search index: fetch the model if it is missing, and embed every entry."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from budmem.errors import BudmemError, StoreError
from budmem.recall.corpus import Corpus, reconciled

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Indexed:
    entries: int
    model: bool  # false if the model could not be fetched, so that search uses keywords only


@reconciled
def complete(
    corpus: Corpus, *, rebuild: bool = False, progress: Callable[[int, int], None] | None = None
) -> Indexed:
    if rebuild and not corpus.discard_index():
        raise StoreError(
            "The index cannot be deleted. Stop any `budmem watch` or `budmem mcp`, and try again."
        )
    # The corpus may have cached that the embedding model is missing. Closing it clears that cache,
    # so that it can use the model that is fetched next.
    corpus.close()
    if has_model := fetch_model(corpus.store.config.model):
        for each in corpus.stores:
            if each.meaning:
                each.meaning.complete(progress)
    return Indexed(corpus.index.count(instructions=False), has_model)


def fetch_model(name: str) -> bool:
    from budmem.recall.model import fetch

    try:
        fetch(name)
    except BudmemError as error:
        log.warning(
            "%s Only keywords are used until `budmem index` gets the model.",
            str(error).rstrip(".") + ".",
        )
        return False
    return True
