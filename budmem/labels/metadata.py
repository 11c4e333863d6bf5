"""The title, category, services and tags of a text that came without them."""

from collections.abc import Sequence

from budmem.comparing.comparison import embedding_of
from budmem.comparing.services import known_services, linked_services, named_services
from budmem.entry import CATEGORIES, GENERAL, MAX_LIST
from budmem.labels.tags import derive_tags
from budmem.labels.titles import derive_title
from budmem.recall.corpus import Corpus

__all__ = ["derive_tags", "derive_title", "detect_category", "detect_services"]

DEFAULT_CATEGORY = "convention"
# The regression's weight, relative to the cosine with a label's entries.
CATEGORY_PRIOR = 2.0
GENERAL_PRIOR = 1.0
DEFAULT_LEAD = 0.3  # by which another category must beat the default
# A wrong service hides an entry and `general` does not, so a service must lead it by this much.
SERVICE_MARGIN = 0.02


def detect_category(corpus: Corpus, text: str, *, by_meaning: bool = True) -> str:
    """The category whose entries, here and in other projects, the text is most like."""
    fits, leanings = _evidence(corpus, "category", text) if by_meaning else ({}, {})
    scores = {name: CATEGORY_PRIOR * leanings.get(name, 0) for name in CATEGORIES}
    best_prior = max(scores.values())  # the regression does not know a store's own categories
    scores[DEFAULT_CATEGORY] += DEFAULT_LEAD
    for name, fit in fits.items():
        scores[name] = scores.get(name, best_prior) + fit
    return max(scores, key=scores.__getitem__)


def detect_services(
    corpus: Corpus, text: str, links: Sequence[str] = (), *, by_meaning: bool = True
) -> tuple[str, ...]:
    """The services that the links lead into or the text names.

    Failing that, the service whose entries are most like the text, or `general`.
    """
    known = known_services(corpus)
    if certain := [*linked_services(corpus, links), *named_services(corpus, text)]:
        return tuple(dict.fromkeys(certain))[:MAX_LIST]
    if not (known and by_meaning):
        return (GENERAL,)
    fits, leanings = _evidence(corpus, "services", text)
    scores = {known[name]: fit for name, fit in fits.items() if name in known}
    general = fits.get(GENERAL, 0) + GENERAL_PRIOR * leanings.get(GENERAL, 0)
    scores[GENERAL] = max(0.0, general) + SERVICE_MARGIN
    return (max(scores, key=scores.__getitem__),)


def _evidence(corpus: Corpus, field: str, text: str) -> tuple[dict[str, float], dict[str, float]]:
    """Two scores by label: the text's fit to this store's entries, and the regression's."""
    embedding = embedding_of(corpus, text)
    if not (embedding and corpus.meaning and len(embedding.ids)):
        return {}, {}
    from budmem.labels import centroids, priors

    leanings = priors.leanings(embedding) if corpus.meaning.model.is_default else {}
    return centroids.fits(corpus, field, embedding.pooled), leanings
