"""Derive a title, category, services and tags for a text that was added without them.

The category and the service are chosen by two scores. One is the similarity to the centroid of the
entries with each label. The other comes from a ridge regression over the default model's vectors,
and is skipped if another model is configured. benchmarks/priors/fit.py fits the regression to
model-written and model-labelled learnings.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from budmem.duplicate_check import (
    OPENING,
    known_services,
    linked_services,
    named_services,
    reader_of,
)
from budmem.entry import CATEGORIES, GENERAL, MAX_LIST, TITLE_WIDTH
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.tfidf import bag
from budmem.text.quantities import read_quantity
from budmem.text.sentences import CHOOSING, is_name, sentences, statements, typed_words
from budmem.text.terms import STOP_WORDS

if TYPE_CHECKING:
    from budmem.recall.model import Embedding, Floats

# The labels that the pretrained classifier (a ridge regression) scores, in the order of its output.
LABELS = (*CATEGORIES, GENERAL)
WEIGHTS = Path(__file__).with_name("label_priors.npy")
DEFAULT_CATEGORY = "convention"
# A category's score adds two parts: the pretrained regression's output times this weight, and the
# text's cosine similarity to the store's entries of that category.
_CATEGORY_PRIOR = 2.0
_DEFAULT_LEAD = 0.3  # the margin by which another category must outscore the default
# Labelling an entry with the wrong service hides the entry, while `general` is harmless. So a
# service is chosen only if it outscores `general` by this much.
_SERVICE_MARGIN = 0.02
# A label, such as one category or one service, is represented by the average vector of a sample of
# its entries. These limits keep that from slowing every add. About `_SAMPLE` entries are shared out
# among all the categories, but each gets a share of at least `_LEAST_SAMPLE`. Only the
# `_MAX_LABELS` most used categories are sampled. The same limits apply to services.
_SAMPLE, _LEAST_SAMPLE, _MAX_LABELS = 100, 8, 50
# A label, such as a category, is less reliable if few entries have it. So a text's similarity to a
# label with n sampled entries is multiplied by n / (n + _HALF_TRUST). Otherwise a store's first few
# entries would decide the labels of all later ones.
_HALF_TRUST = 3


MAX_TAGS = 5
# An ordinary word (not a name or an existing tag) becomes a tag only while there are fewer tags
# than this.
_MAX_WITH_PLAIN_WORDS = 3
_MAX_KNOWN = 300  # only this many of a store's most used tags are considered for reuse
_OPENING_LENGTH = 600  # characters
_TAG = re.compile(r"[^\W\d_][\w.+#-]{1,29}")
# Words that make poor tags: verbs and adverbs that start many rules, whatever the rule is about.
_NO_SUBJECTS = CHOOSING | frozenset(
    """
    also always every instead rather
    add apply ask assert avoid batch build bump cache call catch check choose clear close commit
    compare compile configure convert copy create declare define delete deploy disable do document
    don't drop emit enable ensure escape export fetch filter fix follow format generate give guard
    handle hash import include indent inject install keep leave let limit load lock log make manage
    mark measure merge mock move name never open parse pass pin poll prefer protect push put raise
    read rebase record register reject release remove rename render replace reset restart retry
    return reuse review run sanitise sanitize save send serialize set share sign skip sort split
    start stop store stream stub tag take test throw treat try turn update use validate verify wait
    wrap write
    """.split()  # noqa: SIM905
)


_SHORTEST_TITLE = 16  # characters; a shorter title is not enough to recognise the entry by
_MARKUP = re.compile(r"(?:[#>]+ ?|[-*+] (?:\[[ xX]\] )?|\d{1,3}[.)] )*")
_FENCE_OR_RULE = re.compile(r"```|~~~|[-=*_ ]{3,}$")
_LOOSE_ENDS = STOP_WORDS - {"off", "on", "out", "up", "down", "it", "them", "once"}
# The places at which a long title may be cut, from the most natural to the least.
_BREAKS = (
    re.compile(r"[;:] | [-–—]+ | \(|[；：]"),
    re.compile(
        r", |[，、]| (?=(?:because|since|so|but|unless|which|when|while|if|instead|rather) )"
    ),
    re.compile(
        r" (?=(?:and|or|plus|with|for|in|on|at|to|from|over|before|after|by|via|through|that) )"
    ),
    re.compile(" "),
)


def detect_category(corpus: Corpus, text: str, *, by_meaning: bool = True) -> str:
    """Return the category that best fits a text.

    The score combines the text's similarity to this store's entries of each category with a
    pretrained regression. Without `by_meaning`, the default category is returned.
    """
    fits, leanings = _evidence(corpus, "category", text) if by_meaning else ({}, {})
    scores = {name: _CATEGORY_PRIOR * leanings.get(name, 0) for name in CATEGORIES}
    # The pretrained regression knows only the built-in categories. In place of a regression score,
    # a store's custom category gets the highest score of any built-in one.
    best_prior = max(scores.values())
    scores[DEFAULT_CATEGORY] += _DEFAULT_LEAD
    for name, fit in fits.items():
        scores[name] = scores.get(name, best_prior) + fit
    return max(scores, key=scores.__getitem__)


def detect_services(
    corpus: Corpus, text: str, links: Sequence[str] = (), *, by_meaning: bool = True
) -> tuple[str, ...]:
    """Return the services (parts of the project, such as billing) that a text is about.

    These are the services that contain a file in `links`, and those that the text names. If there
    are none, return the service whose entries are most like the text, or `general`.
    """
    if certain := [*linked_services(corpus, links), *named_services(corpus, text)]:
        return tuple(dict.fromkeys(certain))[:MAX_LIST]
    known = known_services(corpus)
    fits, leanings = _evidence(corpus, "services", text) if known and by_meaning else ({}, {})
    scores = {known[name]: fit for name, fit in fits.items() if name in known}
    scores[GENERAL] = max(0.0, fits.get(GENERAL, 0) + leanings.get(GENERAL, 0)) + _SERVICE_MARGIN
    return (max(scores, key=scores.__getitem__),)


def _evidence(corpus: Corpus, field: str, text: str) -> tuple[dict[str, float], dict[str, float]]:
    """Score a text against each label of `field`, which is "category" or "services".

    Return two maps from label to score. The first has the cosine similarity between the text and
    the average vector of the entries with that label. The second has the output of the pretrained
    regression. A map is empty if it cannot be computed.
    """
    meaning = reader_of(corpus, text)
    if not meaning:
        return {}, {}
    from budmem.recall.model import unit

    embedding, fits, leanings = meaning.embed(text[:OPENING]), {}, {}
    examples = corpus.derived(_examples)[field]
    if len(examples) > 1:
        middle = sum(total for total, _ in examples.values()) / sum(n for _, n in examples.values())
        for label, (total, n) in examples.items():
            cosine = unit((total / n - middle).astype("float32")) @ unit(embedding.pooled - middle)
            fits[label] = float(cosine) * n / (n + _HALF_TRUST)
    if meaning.model.is_default and embedding.ids:
        scores = _weights() @ [*features(embedding).tolist(), 1]
        leanings = dict(zip(LABELS, scores.tolist(), strict=True))
    return fits, leanings


def _examples(corpus: Corpus) -> "dict[str, dict[str, tuple[Floats, int]]]":
    """Sample the vectors of the store's entries, for computing each label's centroid.

    Return `{field: {label: (sum of vectors, number of vectors)}}` for the commonest labels.
    """
    assert corpus.meaning
    # The result is not needed. The call copies cached vectors into the index, which has none if it
    # was just built.
    corpus.meaning.unembedded()
    found = defaultdict[str, dict[str, "tuple[Floats, int]"]](dict)
    for field, labels in queries.rows_by_labels(corpus.index).items():
        most_used = sorted(labels.items(), key=lambda pair: -len(pair[1]))[:_MAX_LABELS]
        for label, rows in most_used:
            size = max(_LEAST_SAMPLE, _SAMPLE // len(most_used))
            sample = {rows[step * len(rows) // size] for step in range(size)}
            if vectors := list(corpus.meaning.pooled(sample).values()):
                found[field][label] = sum(vectors[1:], vectors[0]), len(vectors)
    return found


def features(embedding: "Embedding") -> "Floats":
    """Return the regression's input for a text, as three concatenated vectors.

    The first is the pooled vector, which carries the text's topic. The other two are the first
    token's vector and the mean token vector, each with its component along the pooled vector
    removed. They carry how the text is phrased.
    """
    import numpy as np

    from budmem.recall.model import unit

    subject = embedding.pooled
    tokens = np.array([embedding.tokens[0], embedding.tokens.mean(axis=0)])
    return np.concatenate([subject, *unit(tokens - np.outer(tokens @ subject, subject))])


@cache
def _weights() -> "Floats":
    import numpy as np

    return np.asarray(np.load(WEIGHTS), np.float32)


def derive_tags(corpus: Corpus, text: str) -> tuple[str, ...]:
    """Return up to five tags for a text.

    Tags that the store already uses and that occur in the text come first, then names in the text,
    then ordinary words.
    """
    opening = unicodedata.normalize("NFC", text[:_OPENING_LENGTH])
    said, words = bag(opening).tokens, list(_candidates(opening))
    offers = [(tag, MAX_TAGS) for tag, terms in corpus.derived(_tags_in_use) if terms <= said]
    offers += [(word, MAX_TAGS) for word, is_a_name in words if is_a_name]
    offers += [(word, _MAX_WITH_PLAIN_WORDS) for word, _ in words]
    tags: list[str] = []
    services, taken = known_services(corpus), set[str]()
    for tag, room in offers:
        if len(tags) < room and not bag(tag).tokens <= taken and tag not in services:
            tags.append(tag)
            taken |= bag(tag).tokens
    return tuple(tags)


def _tags_in_use(corpus: Corpus) -> list[tuple[str, frozenset[str]]]:
    """Return the store's tags, most used first, each with its set of search terms."""
    most_used = queries.tag_uses(corpus.index).most_common(_MAX_KNOWN)
    return [(tag, bag(tag).tokens) for tag, _ in most_used if bag(tag).counts]


def _candidates(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each word that could be a tag, in lower case, and whether it seems to be a name."""
    for sentence in statements(text):
        typed = typed_words(sentence.lower() if sentence.isupper() else sentence)
        for at, spelt in enumerate(typed):
            word = spelt.lower()
            if (
                not _TAG.fullmatch(word)
                or word in STOP_WORDS
                or word in ("e.g", "i.e")
                or read_quantity([word])
            ):
                continue
            if is_name(spelt, opens_sentence=at == 0):
                yield word, True
            elif _is_subject(word):
                yield word, at > 0 and typed[at - 1].lower() in CHOOSING


def _is_subject(word: str) -> bool:
    is_verb = (
        word in _NO_SUBJECTS
        or word.removesuffix("s") in _NO_SUBJECTS
        or word.endswith(("ed", "ly"))
    )
    return not is_verb and len(word) > 2


def derive_title(text: str) -> str:
    """Return the text's first sentence, cut at a natural break if it exceeds 60 characters."""
    line = _first_line(text)
    ends = (
        start + len(body)
        for start, body, stop in sentences(line)
        if stop.endswith(tuple(".!?。！？"))
    )
    sentence = (
        line[: next((end for end in ends if end >= _SHORTEST_TITLE), None)].rstrip(".:。 ") or line
    )
    if len(sentence) <= TITLE_WIDTH:
        return sentence
    for pattern in _BREAKS:
        cuts = (sentence[: cut.start()] for cut in pattern.finditer(sentence))
        fitting = [
            cut for cut in cuts if _SHORTEST_TITLE <= len(cut) <= TITLE_WIDTH and _is_closed(cut)
        ]
        if fitting:
            return _without_loose_end(fitting[-1])
    return sentence[: TITLE_WIDTH - 1] + "…"


def _first_line(text: str) -> str:
    lines = [" ".join(line[: 8 * TITLE_WIDTH].split()) for line in text.strip().splitlines()[:20]]
    prose = (_MARKUP.sub("", line, count=1) for line in lines if not _FENCE_OR_RULE.match(line))
    return next(filter(None, prose), lines[0] if lines else "")


def _is_closed(text: str) -> bool:
    """Return whether every code span, quotation, bold span and bracket in a text is closed."""
    return not (
        text.count("`") % 2
        or text.count('"') % 2
        or text.count("**") % 2
        or text.count("(") > text.count(")")
    )


def _without_loose_end(title: str) -> str:
    words = title.split(" ")
    while len(words) > 2 and words[-1] in _LOOSE_ENDS:
        words.pop()
    return " ".join(words).rstrip(",;:")
