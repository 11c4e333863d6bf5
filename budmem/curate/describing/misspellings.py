"""Point out a mistyped category or service. Later entries would be given it too, since a store's labels are learnt."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from budmem.entry import CATEGORIES
from budmem.recall.corpus import Corpus

log = logging.getLogger(__name__)

_ALIKE = 0.8  # one letter in five


def warn_of_near_misses(corpus: Corpus, fields: Mapping[str, Any]) -> None:
    if (category := fields.get("category")) and category not in CATEGORIES:
        used = corpus.index.select("row IN (SELECT min(row) FROM entries GROUP BY category)")
        _compare("category", category, [*CATEGORIES, *(entry.category for entry in used if entry.category)])
    known = corpus.index.services() if fields.get("services") else []
    for service in fields.get("services") or ():
        _compare("service", service, known)


def _compare(field: str, name: str, known: Collection[str]) -> None:
    spellings = {each.lower(): each for each in known}
    if name.lower() not in spellings:
        from difflib import get_close_matches

        for close in get_close_matches(name.lower(), spellings, 1, _ALIKE):
            log.warning("%s is a new %s, beside %s. `budmem edit` corrects a slip.", name, field, spellings[close])
