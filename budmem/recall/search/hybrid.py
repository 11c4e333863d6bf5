"""Search by meaning and keywords: gather candidates cheaply, then score them word by word."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from budmem.entry import Entry, Hit
from budmem.recall.embedding.meaning import Meaning, best_rows
from budmem.recall.embedding.model import Floats
from budmem.recall.search import keywords, late_interaction, neighbours, ranking
from budmem.recall.search.keywords import Keywords
from budmem.recall.search.late_interaction import Likeness, Probe
from budmem.recall.search.query import Query, content_words, read_query
from budmem.recall.search.scope import Scope
from budmem.text.sentences import typed_sentences
from budmem.text.terms import words

_CANDIDATES = 50  # from each source
_PART_CANDIDATES = 15
_TOP_HITS_TO_EXPAND = 20  # the best candidates, whose neighbours become candidates too

# An entry that has a word of the query matches it at least this well, whatever the model makes of
# it.
_HELD_WORD = 0.7
# Stand-in values for an entry without vectors: about what the model gives for an identical word,
# for an unrelated word, and as the cosine if all words match.
_UNSEEN_WORD, _MISSING_WORD, _UNSEEN_COSINE = np.float32(0.85), np.float32(0.4), 0.7
# Weights of the cosine and of BM25. They matter mainly for words that the model does not know.
_COSINE = 0.1
_KEYWORDS = 0.02
_UNFAMILIAR_KEYWORDS = 0.3  # for a query of nothing but words that the model does not know
# A penalty for matching several words of the query with the same word of the entry.
_CROWDING = 0.08

# Weights of the evidence that an entry bears on a query, fitted to recognise off-topic queries.
# Even a true answer matches a longer query less fully, so a query gets an allowance for its length,
# up to about a sentence.
_EVIDENCE_COSINE = 0.5
_EVIDENCE_TERMS, _MOST_TERMS = 0.1, 10
_EVIDENCE_WORDS, _MOST_WORDS = 0.05, 12

_MAX_PARTS = 16
_PART_HANDICAP = 0.02
_PART_WORDS = 30  # a sentence with more is cut at its commas
_LONG_QUERY = 8  # words that are not stop words


@dataclass(frozen=True)
class Scored:
    hit: Hit
    evidence: float
    cosine: float
    coverage: float


def score(meaning: Meaning, scope: Scope, query: Query, limit: int) -> dict[int, Scored]:
    """Each candidate's score, for the whole query or for the part that suits the entry best."""
    queries = [query, *(replace(read_query(part), period=query.period) for part in _parts(query))]
    probes = ((part, late_interaction.probe(meaning, part.text)) for part in queries)
    probed = [(part, probe) for part, probe in probes if probe]
    if not probed:
        return {}
    rows, cosines = meaning.cosines(
        np.array([probe.embedding.pooled for _, probe in probed]), centred=True
    )
    best: dict[int, Scored] = {}
    for (part, probe), closeness in zip(probed, cosines, strict=True):
        wanted = max(_CANDIDATES if part is query else _PART_CANDIDATES, limit)
        found = keywords.look_up(scope, part, wanted)
        candidates = found.rows + closest(scope, rows, closeness, wanted)
        if part.period:
            candidates += closest(
                scope.around(part.period, keywords.NEAR_PERIOD), rows, closeness, wanted
            )
        # A short part is easier to match than the whole.
        handicap = 0 if part is query else _PART_HANDICAP + _allowance(query) - _allowance(part)
        for row, scored in _score_rows(
            meaning, scope, probe, found, set(candidates), handicap
        ).items():
            if row not in best or scored.hit.score > best[row].hit.score:
                best[row] = scored
    return best


def closest(scope: Scope, rows: NDArray[np.int64], cosines: Floats, limit: int) -> list[int]:
    """The rows in scope with the highest cosines, in order."""
    rows = np.abs(rows)  # an entry is as close as its wording or its cues
    best = [row for row, _ in best_rows(rows, cosines, 2 * limit)]
    allowed = scope.among(best)
    if len(best) < 2 * limit or len(allowed) >= limit:
        return [row for row in best if row in allowed][:limit]
    inside = np.isin(rows, np.array(scope.rows(), np.int64))
    return [row for row, _ in best_rows(rows[inside], cosines[inside], limit)]


def _score_rows(
    meaning: Meaning, scope: Scope, probe: Probe, found: Keywords, rows: set[int], handicap: float
) -> dict[int, Scored]:
    """Score the candidates, and the items next to the best of them."""
    entries = scope.index.load(rows)
    matches = _match(meaning, probe, found, entries)
    own = {
        row: _parts_of_score(probe, found, row, entry, matches[row])
        for row, entry in entries.items()
    }
    leaders = sorted(own, key=lambda row: -sum(own[row].values()))[:_TOP_HITS_TO_EXPAND]
    runs = neighbours.runs(scope.index, (entries[row] for row in leaders))
    nearby = scope.index.load({row for run in runs for row in run} - entries.keys())
    entries, matches = entries | nearby, matches | _match(meaning, probe, found, nearby)
    own |= {
        row: _parts_of_score(probe, found, row, nearby[row], matches[row])
        for row in scope.among(nearby)
    }
    lent = neighbours.lend(runs, entries, {row: match.words for row, match in matches.items()})
    scored, allowance = {}, _allowance(found.query)
    for row, parts in own.items():
        evidence = sum(parts[name] for name in ("meaning", "keywords", "exact", "date"))
        evidence += _EVIDENCE_COSINE * matches[row].cosine + allowance
        borrowed = float(probe.weights @ (lent[row] - matches[row].words)) if row in lent else 0.0
        hit = ranking.hit(entries[row], parts | {"neighbours": borrowed, "part": -handicap})
        scored[row] = Scored(hit, evidence, matches[row].cosine, found.coverage(row))
    return scored


def _match(
    meaning: Meaning, probe: Probe, found: Keywords, entries: dict[int, Entry]
) -> dict[int, Likeness]:
    """The model's comparison, filled out with what the keyword index knows."""
    matches = late_interaction.match(meaning, probe, entries)
    holders = [found.holders.get(word, set()) for word in probe.words]
    for row in entries:
        held = np.array([_HELD_WORD if row in rows else 0 for rows in holders], np.float32)
        if row not in matches:
            matches[row] = Likeness(
                np.where(held, _UNSEEN_WORD, _MISSING_WORD), _UNSEEN_COSINE * found.coverage(row)
            )
        # The model has not seen an entry's headings and tags. A long entry, though, holds most
        # words somewhere.
        elif not matches[row].is_long:
            matches[row] = replace(matches[row], words=np.maximum(matches[row].words, held))
    return matches


def _parts_of_score(
    probe: Probe, found: Keywords, row: int, entry: Entry, match: Likeness
) -> dict[str, float]:
    return {
        "meaning": float(probe.weights @ match.words),
        "cosine": _COSINE * match.cosine,
        "crowding": -_CROWDING * match.crowding,
        "keywords": (_KEYWORDS + _UNFAMILIAR_KEYWORDS * probe.unfamiliar**2) * found.strength(row),
        "exact": found.exact(row, entry),
        **ranking.boosts(entry, found.query),
    }


def _allowance(query: Query) -> float:
    terms, count = min(len(query.terms), _MOST_TERMS), min(len(words(query.text)), _MOST_WORDS)
    return _EVIDENCE_TERMS * math.log(terms + 1) + _EVIDENCE_WORDS * math.log(count + 2)


def _parts(query: Query) -> list[str]:
    """The sentences of a long query, joined in runs if there are too many."""
    if len(query.terms) < _LONG_QUERY:
        return []
    sentences = typed_sentences(query.text, semicolons=True)
    clauses = (
        part
        for text in sentences
        for part in (text.split(", ") if len(text.split()) > _PART_WORDS else [text])
    )
    parts = [part for part in dict.fromkeys(clauses) if len(content_words(part)) > 1]
    if len(parts) < 2:
        return []
    step = math.ceil(len(parts) / _MAX_PARTS)
    return [" ".join(parts[start : start + step]) for start in range(0, len(parts), step)]
