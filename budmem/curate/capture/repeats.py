"""Which candidates say the same thing in other words."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from budmem.curate.conflicts.conflicts import new_specifics, subject
from budmem.curate.similarity import tfidf
from budmem.curate.similarity.duplicates import contradicts
from budmem.recall.corpus import Corpus

if TYPE_CHECKING:
    from budmem.recall.embedding.model import Floats

# The mean of the model's cosine and the share of terms in common, or without a model that share. Set on `additions`.
SAME = 0.5
SAME_TERMS = 0.7
SAME_MEANING = 0.75  # the least cosine, since short orders on two subjects share most of their terms
_MOST_EMBEDDED = 1000
_RARE = 50  # texts; a term that more of them have finds no partner
_OPENING = 400  # characters
_TRIED = 3
_REWORDED = 3  # terms


def leaders(corpus: Corpus, texts: Sequence[str]) -> list[int]:
    """For each text, the place of the earliest one that it repeats, or else its own."""
    terms = [frozenset(tfidf.analyze(text[:_OPENING])) for text in texts]
    vectors = _vectors(corpus, texts[:_MOST_EMBEDDED])
    holders: defaultdict[str, list[int]] = defaultdict(list)
    found = []

    def margin(one: int, other: int) -> float:
        shared = len(terms[one] & terms[other]) / len(terms[one] | terms[other])
        if one in vectors and other in vectors:
            cosine = float(vectors[one] @ vectors[other])
            return min((shared + cosine) / 2 - SAME, cosine - SAME_MEANING)
        return shared - SAME_TERMS

    for at, text in enumerate(texts):
        near = {other for term in terms[at] if len(holders[term]) < _RARE for other in holders[term]}
        best = sorted((-each, other) for other in near if (each := margin(at, other)) >= 0)[:_TRIED]
        found.append(next((other for _, other in best if _agree(corpus, text, texts[other])), at))
        for term in terms[at] if found[at] == at else ():
            holders[term].append(at)
    return found


def _agree(corpus: Corpus, text: str, other: str) -> bool:
    """Two wordings that each have a word or two of their own are two rules of one pattern."""
    mine, theirs = subject(text), subject(other)
    is_swap = 0 < min(len(mine - theirs), len(theirs - mine)) < _REWORDED
    are_two_facts = is_swap or (new_specifics(text, other) and new_specifics(other, text))
    return not (are_two_facts or contradicts(corpus, text, other, corpus.meaning))


def _vectors(corpus: Corpus, texts: Sequence[str]) -> "dict[int, Floats]":
    if len(texts) < 2 or not (meaning := corpus.meaning):
        return {}
    from budmem.curate.similarity.likeness import understands

    read = {at: text[:_OPENING] for at, text in enumerate(texts) if understands(meaning, text)}
    return {at: meaning.model.embed([text])[0].pooled for at, text in read.items()}
