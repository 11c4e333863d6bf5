"""The title, category, services and tags of a text that came without them."""

from collections.abc import Sequence

from budmem.curate.metadata import profiles
from budmem.curate.metadata.categories import cue_scores
from budmem.curate.metadata.tags import derive_tags
from budmem.curate.metadata.titles import derive_title
from budmem.curate.services import known_services, linked_services, named_services
from budmem.entry import CATEGORIES, GENERAL, MAX_LIST
from budmem.recall.corpus import Corpus

__all__ = ["derive_tags", "derive_title", "detect_category", "detect_services"]

# These are sized against the cosine to a label's entries, over random halves of four projects' learnings.
CUE_WEIGHT = 0.15
CATEGORY_PRIOR = 2.0
GENERAL_PRIOR = 1.0
STYLE_WEIGHT = 0.15
# A wrong service hides an entry and `general` does not, so a service must lead it: a little, and by more the larger
# the share of the store that is `general`.
SERVICE_MARGIN, GENERAL_HABIT = 0.005, 0.13
# And the text must be this near to the service's entries, as a cosine of meaning or of terms.
NEAR = 0.15


def detect_category(corpus: Corpus, text: str, *, by_meaning: bool = True) -> str:
    """The category that the wording suggests, and whose entries, here and in other projects, the text is most like."""
    leanings = _leanings(corpus, text) if by_meaning else {}
    prior = {category: CATEGORY_PRIOR * leanings.get(category, 0) for category in CATEGORIES}
    scores = {category: CUE_WEIGHT * cue + prior[category] for category, cue in cue_scores(text).items()}
    start = CUE_WEIGHT + max(prior.values())  # a store's own category has no cues and no prior
    for category, fit in _fits(corpus, "category", text, by_meaning).items():
        scores[category] = scores.get(category, start) + fit.distinct
    return max(scores, key=scores.__getitem__)


def detect_services(
    corpus: Corpus, text: str, links: Sequence[str] = (), *, by_meaning: bool = True
) -> tuple[str, ...]:
    """The services that the links lead into or the text names; else the one whose entries it is like, or `general`."""
    known = known_services(corpus)
    if not known:
        return (GENERAL,)
    if certain := [*linked_services(corpus, links), *named_services(corpus, text)]:
        return tuple(dict.fromkeys(certain))[:MAX_LIST]
    fits, odds = _fits(corpus, "services", text, by_meaning), profiles.odds_by_style(corpus, text)
    totals = {name: fit.distinct + STYLE_WEIGHT * odds.get(name, 0) for name, fit in fits.items()}
    scores = {known[name]: total for name, total in totals.items() if name in known and fits[name].plain >= NEAR}
    general = totals.get(GENERAL, 0.0)
    general += GENERAL_PRIOR * _leanings(corpus, text).get(GENERAL, 0) if by_meaning else 0.0
    scores[GENERAL] = max(0.0, general) + SERVICE_MARGIN + GENERAL_HABIT * profiles.share(corpus, "services", GENERAL)
    return (max(scores, key=scores.__getitem__),)


def _fits(corpus: Corpus, field: profiles.Field, text: str, by_meaning: bool) -> dict[str, profiles.Fit]:
    fits = profiles.fits_by_meaning(corpus, field, text) if by_meaning else None
    return fits or profiles.fits_by_terms(corpus, field, text)


def _leanings(corpus: Corpus, text: str) -> dict[str, float]:
    if corpus.meaning is None:
        return {}
    from budmem.curate.metadata import priors

    return priors.leanings(corpus.meaning, text)
