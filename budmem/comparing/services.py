"""The services that a text names, and those that its links lead into."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import product

from budmem.entry import GENERAL, MAX_LIST, Entry
from budmem.recall.corpus import Corpus
from budmem.recall.links import covers, split_link


def known_services(corpus: Corpus) -> dict[str, str]:
    """The spelling of each service but `general`, by its name in lower case."""
    return corpus.derived(_spellings)


def named_services(corpus: Corpus, text: str) -> list[str]:
    """The services that a text names, in its order. "billing-api" does not name `api`."""
    known = known_services(corpus)
    if not known:
        return []
    found = corpus.derived(_name_pattern).findall(unicodedata.normalize("NFC", text).lower())
    return [known[name] for name in dict.fromkeys(found)]


def linked_services(corpus: Corpus, links: Sequence[str]) -> list[str]:
    """The services whose paths or globs, in the settings, cover a link."""
    paths = [split_link(link)[0].rstrip("/") for link in links]
    return [
        known_services(corpus).get(name.lower(), name)
        for name, globs in corpus.store.config.services.items()
        if any(covers(glob, path) for glob in globs for path in paths)
    ]


def are_apart(mine: Collection[str], theirs: Collection[str]) -> bool:
    """Whether two texts both have services but share none, so that both rules can hold."""
    return bool(mine and theirs) and set(mine).isdisjoint(theirs)


def differ_in_scope(first: Entry, second: Entry) -> bool:
    """Whether two entries are filed under different services, or link to different places."""
    mine, theirs = (
        {service.lower() for service in entry.services} - {GENERAL} for entry in (first, second)
    )
    links = [[split_link(link)[0] for link in entry.links[:MAX_LIST]] for entry in (first, second)]
    meet = any(
        covers(one, other.rstrip("/")) or covers(other, one.rstrip("/"))
        for one, other in product(*links)
    )
    return are_apart(mine, theirs) or (all(links) and not meet)


def _spellings(corpus: Corpus) -> dict[str, str]:
    return {name.lower(): name for name in corpus.index.services() if name and name != GENERAL}


def _name_pattern(corpus: Corpus) -> re.Pattern[str]:
    names = "|".join(map(re.escape, sorted(known_services(corpus), key=len, reverse=True)))
    return re.compile(rf"(?<![\w-])({names})s?(?![\w-])")
