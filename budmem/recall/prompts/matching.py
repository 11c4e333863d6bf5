"""Score entries against a passage. Unrelated words in the passage do not lower a score."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from budmem.entry import Entry, Hit, cue_text
from budmem.recall.index import frequencies
from budmem.recall.prompts import foreign
from budmem.recall.search import keywords, ranking
from budmem.recall.search.keywords import Keywords
from budmem.recall.search.query import content_words, read_query
from budmem.recall.search.scope import Scope
from budmem.recall.search.search import can_read
from budmem.text.terms import stems

if TYPE_CHECKING:
    from budmem.recall.embedding.meaning import Meaning

Scores = dict[int, Hit]  # by row

# Candidates by meaning: for all passages together, and the fewest for one passage. Keywords add
# half as many.
_CANDIDATES, _FEWEST_CANDIDATES = 32, 12
_BEST_WORDS = 5  # only this many of a passage's best-matched words count
# The weights of a score's parts: see docs/benchmarks.md.
_COVERED, _WORDS, _COSINE, _EXACT = 0.29, 0.47, 0.24, 0.1
# A penalty for entries with cues, since one of several cues is more easily matched by chance.
_CUED = 0.02


def score(
    meaning: "Meaning | None",
    scope: Scope,
    passages: Sequence[str],
    also: Collection[int],
    scale: float,
    share: float,
    preferred: Scope | None,
) -> dict[str, Scores]:
    """Score each passage's candidates: by meaning if the model can read it, else by keywords.

    The rows in `also` are always candidates, and so are a few from `preferred`, which is a part of
    the scope. Stores that are read together divide the other candidates by their `share` of the
    entries.
    """
    scored = {}
    if meaning:
        in_script = [passage for passage in passages if can_read(meaning, read_query(passage))]
        scored = {
            each: _by_spelling(scope, each, also)
            for each in in_script
            if foreign.is_foreign(meaning, each)
        }
        understood = [passage for passage in in_script if passage not in scored]
        scored |= _by_meaning(meaning, scope, understood, also, scale, share, preferred)
    return scored | {
        each: _by_keywords(scope, each, also, scale) for each in passages if each not in scored
    }


def _by_keywords(scope: Scope, passage: str, also: Collection[int], scale: float) -> Scores:
    found = keywords.look_up(scope, read_query(passage), _CANDIDATES)
    entries = scope.index.load({*found.rows, *also})
    return {
        row: _hit(found, row, entry, _keyword_parts(found, row, entry, scale))
        for row, entry in entries.items()
    }


def _by_spelling(scope: Scope, passage: str, also: Collection[int]) -> Scores:
    """Score a passage in a language that the model does not know."""
    found = keywords.look_up(scope, read_query(passage), _FEWEST_CANDIDATES)
    parts = foreign.score_parts(scope, passage, {*found.rows, *also})
    return {
        row: _hit(found, row, entry, parts[row]) for row, entry in scope.index.load(parts).items()
    }


def _by_meaning(
    meaning: "Meaning",
    scope: Scope,
    passages: Sequence[str],
    also: Collection[int],
    scale: float,
    share: float,
    preferred: Scope | None,
) -> dict[str, Scores]:
    import numpy as np

    from budmem.recall.search import hybrid, late_interaction

    probes = ((passage, late_interaction.probe(meaning, passage)) for passage in passages)
    probed = [(passage, probe) for passage, probe in probes if probe]
    if not probed:
        return {}
    scored = {}
    wanted = max(
        _FEWEST_CANDIDATES // 2, round(share * max(_FEWEST_CANDIDATES, _CANDIDATES // len(probed)))
    )
    rows, cosines = meaning.cosines(
        np.array([probe.embedding.pooled for _, probe in probed]), centred=True
    )
    for (passage, probe), closeness in zip(probed, cosines, strict=True):
        found = keywords.look_up(scope, read_query(passage), wanted // 2)
        candidates = {*found.rows, *hybrid.closest(scope, rows, closeness, wanted), *also}
        if preferred:
            candidates.update(hybrid.closest(preferred, rows, closeness, wanted // 4))
        entries = scope.index.load(candidates)
        among = np.flatnonzero(np.isin(np.abs(rows), list(entries)))
        # Sorted, so that each row keeps the cosine of its best chunk.
        chunks = sorted(zip(closeness[among].tolist(), rows[among].tolist(), strict=True))
        centred = {row: cosine for cosine, row in chunks}
        matches = late_interaction.match(meaning, probe, entries, cover=True)
        scores = {}
        for row, entry in entries.items():
            if row in matches and row in centred:
                weighted = matches[row].words ** 2 * probe.weights / probe.weights.max()
                best = np.sort(weighted)[-_BEST_WORDS:]
                parts = {
                    "covered": _COVERED * matches[row].covered,
                    "words": _WORDS * float(best.sum()) / _BEST_WORDS,
                    "cosine": _COSINE * (centred[row] + centred.get(-row, centred[row])) / 2,
                }
            else:
                parts = _keyword_parts(found, row, entry, scale)
            scores[row] = _hit(found, row, entry, parts)
        scored[passage] = scores
    return scored


def _keyword_parts(found: Keywords, row: int, entry: Entry, scale: float) -> dict[str, float]:
    """A score's parts without vectors. `scale` makes it comparable with a score by meaning."""
    said = set(stems(" ".join(found.query.terms)))
    phrases = (
        set(stems(" ".join(content_words(text))))
        for text in (entry.wording, *cue_text(entry).split(";"))
    )
    shared = sorted(found.rarity[term] for term, rows in found.holders.items() if row in rows)
    rarest = frequencies.rarity(1, found.size)
    return {
        "covered": scale * max(len(phrase & said) / (len(phrase) + 1) for phrase in phrases),
        "words": scale * sum(shared[-_BEST_WORDS:]) / rarest / _BEST_WORDS,
    }


def _hit(found: Keywords, row: int, entry: Entry, parts: dict[str, float]) -> Hit:
    more = {"exact": _EXACT * found.exact(row, entry), "chance": -_CUED if entry.when else 0.0}
    return ranking.hit(entry, parts | more | ranking.merits(entry))
