"""Tags for a text: those that the store already uses, then names, then its first other words."""

import re
import unicodedata
from collections import Counter, defaultdict

from budmem.curate.conflicts.clauses import CHOOSING, Word, read, statements
from budmem.curate.metadata.categories import ORDERS
from budmem.curate.services import known_services
from budmem.curate.similarity import tfidf
from budmem.recall.corpus import Corpus

MAX_TAGS = 5
_ENOUGH = 3  # ordinary words only make up this many
_MAX_KNOWN = 300  # the most used tags of a store
_READ = 600  # characters
_TAG = re.compile(r"[^\W\d_][\w.+#-]{1,29}")


def derive_tags(corpus: Corpus, text: str) -> tuple[str, ...]:
    """Up to five tags in lower case, none of them a service."""
    opening = unicodedata.normalize("NFC", text[:_READ])
    tokens = tfidf.bag(opening).tokens
    in_use = corpus.derived(_tags_in_use)
    found = [use for term in tokens for use in in_use.get(term, ()) if use[2] <= tokens]
    offers = [(tag, keys, MAX_TAGS) for _, tag, keys in sorted(found)]
    words = [word for sentence in statements(opening) for word in read(sentence) if _could_be_tag(word)]
    offers += [(word.text, word.keys, MAX_TAGS) for word in words if _is_name(word)]
    offers += [(word.text, word.keys, _ENOUGH) for word in words]
    tags: list[str] = []
    services, taken = known_services(corpus), set[str]()
    for tag, keys, room in offers:
        if len(tags) < room and not keys <= taken and tag not in services:
            tags.append(tag)
            taken |= keys
    return tuple(tags)


def _is_name(word: Word) -> bool:
    return word.name or word.lead in CHOOSING


def _could_be_tag(word: Word) -> bool:
    if word.quantity or word.scale is not None or word.text in CHOOSING or not _TAG.fullmatch(word.text):
        return False
    verb = word.text in ORDERS or word.text.removesuffix("s") in ORDERS or word.text.endswith(("ed", "ly"))
    return word.name or (not verb and len(word.text) > 2 and len(word.keys) < 4)


def _tags_in_use(corpus: Corpus) -> dict[str, list[tuple[int, str, frozenset[str]]]]:
    """Each tag with its rank and its terms, under one of those terms."""
    uses: Counter[str] = Counter()
    query = "SELECT tags FROM entries WHERE length(tags) > 1 AND NOT superseded"
    uses.update("".join(tags for (tags,) in corpus.index.db.execute(query)).split("\n"))
    by_term = defaultdict(list)
    for rank, (tag, _) in enumerate(uses.most_common(_MAX_KNOWN)):
        if (terms := tfidf.bag(tag)).counts:
            by_term[min(terms.counts)].append((rank, tag, terms.tokens))
    return by_term
