"""Match a passage in a language that the model does not know.

An English model finds any two non-English texts alike, so a passage that resembles a fixed
non-English text is taken to be foreign. Such a passage is matched by how its words begin, which
needs no stemmer or stop words for its language.
"""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING

from budmem.entry import cue_text
from budmem.recall.index import frequencies
from budmem.recall.search import keywords
from budmem.recall.search.query import content_words
from budmem.recall.search.scope import Scope

if TYPE_CHECKING:
    from budmem.recall.embedding.meaning import Meaning

# Any non-English text would serve. It need not include the passage's language.
_NOT_ENGLISH = (
    "Bonvolu montri ĝin al ni. Das ist doch nicht nötig. Je ne sais pas pourquoi. Não sei o "
    "que fazer."
)
# With `_NOT_ENGLISH`, 99 in 100 English passages have a cosine under 0.11, and prompts in seven
# other languages about 0.3.
_ALIKE = 0.13

_STEM = 5  # letters
# Shorter words are mostly grammar. A four-letter word may be, so it counts half.
_SHORTEST = 4
_BEST_WORDS = 3
_MOST_WORDS = 48
_CANDIDATES = 32
# Weights of a score's parts. One shared rare word brings a note in a small store, and a large store
# needs more.
_WORDS, _COVERED = 0.22, 0.45


def is_foreign(meaning: "Meaning", passage: str) -> bool:
    if meaning.model.multilingual:
        return False
    return float(meaning.embed(passage).pooled @ meaning.embed(_NOT_ENGLISH).pooled) > _ALIKE


def score_parts(scope: Scope, passage: str, also: Collection[int]) -> dict[int, dict[str, float]]:
    """Return the parts of each candidate's score, by its row.

    The rows in `also` are always candidates.
    """
    index, size = scope.index, scope.index.count()
    matches = {stem: f'"{stem}"*' for stem in _stems(passage)[:_MOST_WORDS]}
    counts = {stem: frequencies.count(index, match) for stem, match in matches.items()}
    worth = {stem: _worth(stem, count, size) for stem, count in counts.items() if count}
    rows = keywords.best_rows(scope, " OR ".join(matches[stem] for stem in worth), _CANDIDATES)
    parts = {}
    for row, entry in index.load({*rows, *also}).items():
        phrases = [set(_stems(text)) for text in (entry.wording, *cue_text(entry).split(";"))]
        shared = sorted(worth[stem] for stem in worth if any(stem in phrase for phrase in phrases))
        parts[row] = {
            "covered": _COVERED
            * max(len(phrase & worth.keys()) / (len(phrase) + 1) for phrase in phrases),
            "words": _WORDS * math.sqrt(sum(shared[-_BEST_WORDS:])),
        }
    return parts


def _stems(text: str) -> list[str]:
    return list(
        dict.fromkeys(word[:_STEM] for word in content_words(text) if len(word) >= _SHORTEST)
    )


def _worth(stem: str, count: int, size: int) -> float:
    """From 0 to 1, by how few of the store's entries have a stem."""
    rarity = frequencies.rarity(count, size) / frequencies.rarity(1, size)
    return rarity / 2 if len(stem) == _SHORTEST else rarity
