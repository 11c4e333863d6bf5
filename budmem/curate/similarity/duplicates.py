"""The check before an append: which entries a text repeats, resembles or contradicts."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from budmem.curate.conflicts.conflicts import find_conflict, new_specifics, rivals_of
from budmem.curate.services import are_apart, differ_in_scope, named_services
from budmem.curate.similarity import tfidf
from budmem.entry import Entry, Match, fingerprint
from budmem.recall.corpus import Corpus
from budmem.recall.index.filters import Filters
from budmem.recall.search.scope import Scope
from budmem.secrets.leak import without_redactions

if TYPE_CHECKING:
    from budmem.recall.embedding.meaning import Meaning

MAX_MATCHES = 5
_CANDIDATES = 6

JACCARD = 0.6
# These were measured on `additions` and `stsb`: see docs/benchmarks.md. Lower ones stop more new facts.
SIMILAR_TERMS = 0.55
SIMILAR_MEANING = 0.58
# An entry that is far closer than the next few is on the text's very subject, and not just in its field. This share of
# its lead over them, less the usual lead, is added to its score.
STANDING_OUT = 0.25
_USUAL_LEAD, _GREATEST_LEAD, _NEXT_FEW = 0.2, 0.35, 3
# A contradiction differs in the very words that count most, and its clauses must match, so less is asked of it.
RELATED_TOKENS = 1 / 3
RELATED_TERMS = 0.35
RELATED_MEANING = 0.5
# What a name or number that the entry lacks takes off a score, for up to two: it marks a new fact on an old subject.
NEW_SPECIFIC = 0.07
# The most that is taken off for being short: a few words are often alike by chance.
BREVITY = 0.05
_FULL_SENTENCE = 20  # words
# An entry this far behind the best match is not shown.
ALSO_RAN = 0.25


class _Scores(NamedTuple):
    jaccard: float
    cosine: float
    meaning: float

    @property
    def share_words(self) -> bool:
        return self.jaccard >= RELATED_TOKENS or self.cosine >= RELATED_TERMS


def find_matches(
    corpus: Corpus,
    text: str,
    *,
    pending: Sequence[Entry] = (),
    by_meaning: bool = True,
    instructions: bool = True,
    limit: int = MAX_MATCHES,
) -> list[Match]:
    """The current entries, `pending` among them, that a text should be shown beside, best first."""
    key = fingerprint(text)
    same = stored_copy(corpus, key, instructions=instructions)
    if meaning := _meaning_for(corpus, text) if by_meaning and not same else None:
        meaning.catch_up()
        same = stored_copy(corpus, key, instructions=instructions)  # other processes' entries show now
    counts = tfidf.counts(corpus)
    counts.expect(pending)
    if entry := same or counts.pending_by_fingerprint.get(key):
        return [Match(entry, "duplicate", 1.0)]
    text = without_redactions(text).strip() or text  # that both had a secret makes no two texts alike
    rows = _candidates(counts, text)
    alike: dict[int, float] = {}
    if meaning:
        from budmem.curate.similarity import likeness

        entries = _load(corpus, rows + likeness.nearest(meaning, text, pending), pending)
        alike = likeness.likenesses(meaning, text, entries, len(pending))
    else:
        entries = _load(corpus, rows, pending)
    rules = [row for row, entry in entries.items() if entry.origin == "instructions"]
    counted = Scope(corpus.index, *corpus.index.where(Filters())).among(rules) if instructions and rules else ()
    wanted = {row: entry for row, entry in entries.items() if row not in rules or row in counted}
    matches: list[Match] = []
    for entry, scores in _ranked(counts, text, wanted, alike):
        if len(matches) == limit or (matches and max(scores) < matches[0].score - ALSO_RAN):
            break
        if match := _match(corpus, text, entry, scores, meaning, _lead(scores.meaning, alike.values())):
            matches.append(match)
    return matches


def judge(corpus: Corpus, first: Entry, second: Entry) -> Match | None:
    """How two stored entries relate, if they do. The match names `second`; their order changes nothing else."""
    if fingerprint(first.text) == fingerprint(second.text):
        return Match(second, "duplicate", 1.0)
    counts = tfidf.counts(corpus)
    counts.expect(())
    cosine = tfidf.cosine(*(counts.vector(tfidf.bag(entry.wording)) for entry in (first, second)))
    matches = []
    for new, known in ((first, second), (second, first)):
        meaning, alike = _meaning_for(corpus, new.text), 0.0
        if meaning:
            from budmem.curate.similarity import likeness

            alike = likeness.likeness(meaning, *(likeness.embed(meaning, entry.wording) for entry in (new, known)))
        matches.append(_match(corpus, new.text, known, _Scores(_jaccard(new.text, known), cosine, alike), meaning))
    best = max(filter(None, matches), key=lambda match: (match.relation == "conflict", match.score), default=None)
    return best and Match(second, "similar" if differ_in_scope(first, second) else best.relation, best.score)


def stored_copy(corpus: Corpus, key: str, *, instructions: bool) -> Entry | None:
    """An entry with this fingerprint that is not superseded: a current one, a retired one, or else a rule file's."""
    condition, _ = corpus.index.where(Filters(instructions=instructions))
    same = corpus.index.select(f"fingerprint = ? AND {condition} ORDER BY origin = 'instructions', stale LIMIT 1", key)
    return next(iter(same), None)


def _candidates(counts: tfidf.Counts, text: str) -> list[int]:
    new = tfidf.bag(text)
    rows = counts.candidates(new.counts or new.tokens, len(text), _CANDIDATES)
    for rival in sorted(rivals := rivals_of(new.counts)):  # "use npm" has no term in common with "use pnpm"
        rows += counts.candidates({rival, *(new.counts.keys() - rivals_of(rivals))}, len(text), 2)
    return rows


def _ranked(
    counts: tfidf.Counts, text: str, entries: Mapping[int, Entry], alike: Mapping[int, float]
) -> list[tuple[Entry, _Scores]]:
    """Entries with their scores, in the order of each one's highest. `alike` has the scores by meaning."""
    new = tfidf.bag(text)
    vector = counts.vector(new, new)
    scored = []
    for row, entry in entries.items():
        cosine = tfidf.cosine(vector, counts.vector(tfidf.bag(entry.wording), new))
        scored.append((entry, _Scores(_jaccard(text, entry), cosine, alike.get(row, 0.0))))
    return sorted(scored, key=lambda pair: -max(pair[1]))


def _meaning_for(corpus: Corpus, text: str) -> "Meaning | None":
    if corpus.meaning is None:
        return None
    from budmem.curate.similarity import likeness

    return corpus.meaning if likeness.understands(corpus.meaning, text) else None


def _load(corpus: Corpus, rows: list[int], pending: Sequence[Entry]) -> dict[int, Entry]:
    loaded = corpus.derived(_no_entries)
    if missing := [row for row in rows if row >= 0 and row not in loaded]:
        loaded |= corpus.index.load(missing)
    entries = {row: pending[~row] if row < 0 else loaded.get(row) for row in rows}
    return {row: entry for row, entry in entries.items() if entry and not entry.superseded}


def _no_entries(corpus: Corpus) -> dict[int, Entry]:
    return {}


def _jaccard(text: str, entry: Entry) -> float:
    return tfidf.jaccard(tfidf.bag(text), tfidf.bag(entry.text))


def _match(
    corpus: Corpus, text: str, entry: Entry, scores: _Scores, meaning: "Meaning | None", lead: float = _USUAL_LEAD
) -> Match | None:
    if not scores.share_words and scores.meaning < RELATED_MEANING:
        return None
    if contradicts(corpus, text, entry.text, meaning):
        return Match(entry, "conflict", max(scores))
    return Match(entry, "similar", max(scores)) if _repeats(text, entry, scores, lead) else None


def _lead(score: float, scores: Iterable[float]) -> float:
    others = sorted(scores, reverse=True)[1 : 1 + _NEXT_FEW]
    return min(_GREATEST_LEAD, max(0, score - sum(others) / _NEXT_FEW)) if len(others) == _NEXT_FEW else _USUAL_LEAD


def _repeats(text: str, entry: Entry, scores: _Scores, lead: float) -> bool:
    terms = tfidf.bag(text).counts.keys()
    contained = len(terms) > 1 and terms <= tfidf.bag(entry.wording).tokens
    if scores.jaccard > JACCARD or (contained and scores.share_words):
        return True
    brevity = BREVITY * max(0, 1 - len(tfidf.bag(text).tokens) / _FULL_SENTENCE)
    meaning = scores.meaning + STANDING_OUT * (lead - _USUAL_LEAD)
    margin = max(scores.cosine - SIMILAR_TERMS, meaning - SIMILAR_MEANING) - brevity
    return margin >= 0 and margin >= NEW_SPECIFIC * min(2, new_specifics(text, entry.wording))


def contradicts(corpus: Corpus, text: str, known: str, meaning: "Meaning | None") -> bool:
    if meaning:
        from budmem.curate.similarity import likeness

        reason = find_conflict(text, known, is_rare=partial(likeness.is_rare, meaning))
    else:
        reason = find_conflict(text, known)
    return reason is not None and not are_apart(named_services(corpus, text), named_services(corpus, known))
