"""Search by meaning and keywords: gather candidates cheaply, then score them word by word.

A score is the sum of the parts that `search --explain` prints:

meaning     The mean match of the query's words, with rare words counting more. Most of the score.
cosine      Likeness of the query and the entry as wholes.
keywords    BM25. It counts for little unless the query's words are strange to the model.
exact       An identifier, code or path as it is spelt, and the query's words in their order.
date        Being dated on or near a date in the query.
neighbours  Words matched by the adjacent turns of a dialogue in a log.
part        A deduction when only one sentence of a long query matched, which is easier.
"""

import json
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from budmem.entry import Hit
from budmem.recall.index.index import Index
from budmem.recall.index.word_index import Selection
from budmem.recall.meaning import Meaning
from budmem.recall.search.keywords import Keywords, hit
from budmem.recall.search.parse_query import Query, content_words, read_query
from budmem.recall.search.word_matching import Likeness, Probe, probes
from budmem.text.sentences import joined_in_runs, typed_sentences
from budmem.text.terms import words

# How many candidates keyword search and vector search each fetch: for the whole query, and for each
# sentence of a long query.
_CANDIDATES, _PART_CANDIDATES = 50, 15

# The lowest match score for a query word that the entry actually contains, however low the model
# rates it.
_HELD_WORD = 0.7
# Stand-in scores for an entry that has no embedding yet, roughly what the model would give.
# `_UNSEEN_WORD` is the score for a query word that the entry contains, and `_MISSING_WORD` for a
# query word that it lacks. `_UNSEEN_COSINE` is the cosine similarity to assume if the entry
# contains every query word.
_UNSEEN_WORD, _MISSING_WORD, _UNSEEN_COSINE = 0.85, 0.4, 0.7
_COSINE, _KEYWORDS = 0.1, 0.02
# The keyword score gets extra weight if the embedding model does not know some of the query's
# words. This is the maximum extra weight, which is reached if the model knows none of them.
_UNFAMILIAR_KEYWORDS = 0.3

# Matches a speaker's name, such as "Ann: ", at the start of a line of dialogue. An answer seldom
# repeats the words of its question, so a search would find only the question. To fix that, the
# lines near a top hit get partial credit for the query words that the hit matches. The line right
# after the hit gets the most. On the LoCoMo benchmark, this raises recall in the top ten from 0.74
# to 0.82.
_SPEAKER = re.compile(r"[^\W\d][\w .'-]{0,30}: ")
_TOP_HITS_TO_EXPAND, _NEIGHBOUR_SHARE, _LOSS_PER_LINE = 20, 0.92, 0.03
_NEIGHBOURS = """
    SELECT a.row, b.row, b.line - a.line FROM json_each(?)
    CROSS JOIN entries a ON a.row = value
    CROSS JOIN entries b ON b.path = a.path AND b.line BETWEEN a.line - 3 AND a.line + 3
    WHERE a.form = 'item' AND b.form = 'item' AND a.section IS b.section AND a.row != b.row
    AND a.origin != 'instructions' AND lower(a.path) != 'memory.md'
"""

# The weights of the `evidence` score, which measures whether an entry is relevant at all. A query
# counts as off-topic if the evidence is too low, and the weights were fitted for that test. A long
# query gets low scores, since even the correct entry matches only part of it. So `evidence`
# includes a bonus for query length, which stops growing at about one sentence.
_EVIDENCE_COSINE = 0.5
_EVIDENCE_TERMS, _MOST_TERMS = 0.1, 10
_EVIDENCE_WORDS, _MOST_WORDS = 0.05, 12

_MAX_PARTS = 16
_PART_HANDICAP = 0.02
_PART_WORDS = 30  # a query sentence with more words than this is split at its commas
_LONG_QUERY = 8  # a query with this many terms or more is also matched sentence by sentence


class Scored(NamedTuple):
    hit: Hit
    evidence: float  # how relevant the entry is at all, for detecting off-topic queries
    # The fraction of the query's terms that occur in the entry. Rare terms count for more.
    coverage: float


def score(meaning: Meaning, selection: Selection, query: Query, limit: int | None) -> list[Scored]:
    """Find candidate entries for a query, and score them.

    A long query is searched both as a whole and one sentence at a time. Each entry keeps its best
    score from those searches.

    Normally only the top results of keyword search and vector search are candidates. If there is no
    `limit`, so is every entry that contains all the query's words.
    """
    best: dict[int, Scored] = {}
    for text, probe in probes(meaning, [query.text, *_parts(query)]).items():
        part, wanted, handicap = query, _CANDIDATES, 0.0
        if text != query.text:
            part, wanted = read_query(text)._replace(period=query.period), _PART_CANDIDATES
            handicap = _PART_HANDICAP + _allowance(query) - _allowance(part)
        wanted = max(wanted, limit or 0)
        found = Keywords(selection, part, wanted)
        rows = found.rows.union(*(probe.closest(each, wanted) for each in found.selections))
        if not limit and part is query:
            rows |= selection.among(set.intersection(*found.holders.values()))
        for row, scored in _score_rows(selection, probe, found, rows, handicap).items():
            if row not in best or scored.hit.score > best[row].hit.score:
                best[row] = scored
    return list(best.values())


def _score_rows(
    selection: Selection, probe: Probe, found: Keywords, rows: set[int], handicap: float
) -> dict[int, Scored]:
    """Score the candidate rows, and any lines of dialogue next to the best candidates.

    In a logged dialogue ("Ann: ...", "Bob: ..."), an answer seldom repeats the words of its
    question. So a line gets partial credit for the query words that a nearby line matches.
    `handicap` is subtracted from every score.
    """
    compared = _compare(selection.index, probe, found, rows)
    leaders = sorted(compared, key=lambda row: -compared[row][0].score)[:_TOP_HITS_TO_EXPAND]
    turns = [row for row in leaders if _SPEAKER.match(compared[row][0].entry.text)]
    pairs = selection.index.db.execute(_NEIGHBOURS, (json.dumps(turns),)).fetchall()
    compared |= _compare(selection.index, probe, found, {row for _, row, _ in pairs} - rows)
    lent = {row: likeness.words for row, (_, likeness) in compared.items()}
    for one, other, lines_on in pairs:
        for giver, taker, onward in ((one, other, lines_on), (other, one, -lines_on)):
            offer = compared[giver][1].words * (_NEIGHBOUR_SHARE - _LOSS_PER_LINE * abs(onward - 1))
            lent[taker] = np.maximum(lent[taker], offer)
    scored, allowance = {}, _allowance(found.query)
    for row in selection.among(compared):
        own, likeness = compared[row]
        evidence = sum(own.parts.get(name, 0) for name in ("meaning", "keywords", "exact", "date"))
        evidence += _EVIDENCE_COSINE * likeness.cosine + allowance
        borrowed = float(probe.weights @ (lent[row] - likeness.words))
        whole = hit(own.entry, **own.parts, neighbours=borrowed, part=-handicap)
        scored[row] = Scored(whole, evidence, found.coverage(row))
    return scored


def _compare(
    index: Index, probe: Probe, found: Keywords, rows: Iterable[int]
) -> dict[int, tuple[Hit, Likeness]]:
    """Return, for each row, its scored hit and how well it matches each word of the query.

    The embedding model's word matches are combined with what the keyword index found.
    """
    entries = index.load(rows)
    matches, compared = probe.match(entries), {}
    keyword_weight = _KEYWORDS + _UNFAMILIAR_KEYWORDS * probe.unfamiliar**2
    for row, entry in entries.items():
        held = np.array([row in found.holders.get(word, ()) for word in probe.words])
        match = matches.get(row) or Likeness(
            np.where(held, _UNSEEN_WORD, _MISSING_WORD), _UNSEEN_COSINE * found.coverage(row)
        )
        # The model does not see an entry's headings and tags, but the keyword index does. So a
        # query word that the index found in the entry scores at least `_HELD_WORD`. Long entries do
        # not get this minimum, because they contain most words by chance.
        if not match.is_long:
            match = match._replace(words=np.maximum(match.words, np.where(held, _HELD_WORD, 0)))
        own = hit(
            entry,
            meaning=float(probe.weights @ match.words),
            cosine=_COSINE * match.cosine,
            keywords=keyword_weight * found.strength(row),
            exact=found.exact(row, entry),
            date=found.query.date_worth(entry.date),
        )
        compared[row] = own, match
    return compared


def _allowance(query: Query) -> float:
    terms, count = min(len(query.terms), _MOST_TERMS), min(len(words(query.text)), _MOST_WORDS)
    return _EVIDENCE_TERMS * math.log(terms + 1) + _EVIDENCE_WORDS * math.log(count + 2)


def _parts(query: Query) -> list[str]:
    """Split a long query into sentences to match separately. Return [] for a short query.

    If there are too many sentences, adjacent ones are joined.
    """
    clauses = (
        part
        for text in typed_sentences(query.text, semicolons=True)
        for part in (text.split(", ") if len(text.split()) > _PART_WORDS else [text])
    )
    parts = [part for part in dict.fromkeys(clauses) if len(content_words(part)) > 1]
    if len(parts) < 2 or len(query.terms) < _LONG_QUERY:
        return []
    return joined_in_runs(parts, _MAX_PARTS)
