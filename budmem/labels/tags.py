"""Tags for a text: the store's existing tags first, then names, then other words."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from budmem.comparing.services import known_services
from budmem.recall import tfidf
from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.text.quantities import read_quantity
from budmem.text.terms import STOP_WORDS
from budmem.text.words import CHOOSING, is_name, statements, typed_words

MAX_TAGS = 5
_MAX_WITH_PLAIN_WORDS = 3  # ordinary words are added only up to this many tags
_MAX_KNOWN = 300  # the most used tags of a store
_OPENING_LENGTH = 600  # characters
_TAG = re.compile(r"[^\W\d_][\w.+#-]{1,29}")
# Verbs and the like, which open many rules and say nothing of their subjects.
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


def derive_tags(corpus: Corpus, text: str) -> tuple[str, ...]:
    """Up to five tags in lower case, none of them a service."""
    opening = unicodedata.normalize("NFC", text[:_OPENING_LENGTH])
    tokens = tfidf.bag(opening).tokens
    in_use = corpus.derived(_tags_in_use)
    found = [use for term in tokens for use in in_use.get(term, ()) if use[2] <= tokens]
    offers = [(tag, keys, MAX_TAGS) for _, tag, keys in sorted(found)]
    words = list(_candidates(opening))
    offers += [(word, tfidf.bag(word).tokens, MAX_TAGS) for word, named in words if named]
    offers += [(word, tfidf.bag(word).tokens, _MAX_WITH_PLAIN_WORDS) for word, _ in words]
    tags: list[str] = []
    services, taken = known_services(corpus), set[str]()
    for tag, keys, room in offers:
        if len(tags) < room and not keys <= taken and tag not in services:
            tags.append(tag)
            taken |= keys
    return tuple(tags)


def _candidates(text: str) -> Iterator[tuple[str, bool]]:
    """The words that could be tags, in lower case, each with whether it is a name."""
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


def _tags_in_use(corpus: Corpus) -> dict[str, list[tuple[int, str, frozenset[str]]]]:
    """The store's tags as (rank, tag, terms), each filed under one of its terms."""
    uses = queries.tag_uses(corpus.index)
    by_term = defaultdict(list)
    for rank, (tag, _) in enumerate(uses.most_common(_MAX_KNOWN)):
        if (terms := tfidf.bag(tag)).counts:
            by_term[min(terms.counts)].append((rank, tag, terms.tokens))
    return by_term
