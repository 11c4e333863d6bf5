"""Score entries against the passages of a prompt. Unrelated words do not lower a score.

A score is the sum of the parts that `context --prompt --explain` prints:

covered  How much of one cue, or of the entry's text, the passage covers.
words    The words of the passage that the entry matches best, with rare words counting more.
cosine   Likeness of the passage and the entry as wholes.
exact    An identifier, error code or path as it is spelt.
chance   A deduction for having cues, since one of several is more easily matched by luck.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from budmem.entry import Entry, Hit, cue_text
from budmem.recall.index import word_index
from budmem.recall.index.word_index import Selection
from budmem.recall.search.keywords import Keywords, hit
from budmem.recall.search.parse_query import content_words, read_query
from budmem.text.terms import stems

if TYPE_CHECKING:
    from budmem.recall.meaning import Meaning
    from budmem.recall.search.word_matching import Probe

Scores = dict[int, Hit]  # keyed by the entry's row in the index

# Vector search fetches `_CANDIDATES` entries for a prompt, divided among the prompt's passages.
# Each passage gets at least `_FEWEST_CANDIDATES`. Keyword search then fetches half as many entries
# as vector search did.
_CANDIDATES, _FEWEST_CANDIDATES = 32, 12
_BEST_WORDS = 5  # only this many of a passage's best-matched words count
# The weights of a score's parts, fitted with `benchmarks/quality.py`.
_COVERED, _WORDS, _COSINE, _EXACT, _CHANCE = 0.29, 0.47, 0.24, 0.1, -0.02

# An English embedding model finds any two non-English texts similar. So a passage that is similar
# to this sample is probably not in English. For 99 in 100 English passages, the cosine with the
# sample is under 0.11. For prompts in seven other languages, it is about 0.3.
_NOT_ENGLISH = (
    "Bonvolu montri ĝin al ni. Das ist doch nicht nötig. Je ne sais pas pourquoi. Não sei o "
    "que fazer."
)
_FOREIGN_COSINE = 0.13
# A non-English passage is matched by the first five letters of its words, which needs no stemmer
# for its language. Words under four letters are mostly function words, and are skipped. A
# four-letter word may be a function word too, so it counts half.
_OPENING_LETTERS, _SHORTEST_WORD, _MOST_OPENINGS, _BEST_OPENINGS = 5, 4, 48, 3
# The weights of the two parts of an entry's score for a non-English passage. `words` measures how
# rare the words are that the two share. `covered` measures how much of the entry's wording is in
# the passage. With these weights, one shared rare word is enough for an entry of a small store to
# be sent to the agent. In a large store, one word is not enough.
_FOREIGN_WORDS, _FOREIGN_COVERED = 0.22, 0.45


class Scorer(NamedTuple):
    """Scores the passages of one prompt against one store."""

    selection: Selection
    also: Collection[int]  # the index rows of entries to score even if no search finds them
    # The entries of the services that the prompt names. Extra candidates are fetched from these.
    preferred: Selection | None
    share: float  # this store's share of the vector-search candidates, when several are read
    scale: float  # multiplies keyword-only scores, to match the scale of the model's scores

    def score(self, passages: Sequence[str], meaning: "Meaning | None") -> dict[str, Scores]:
        """Return the scored candidate entries for each passage.

        The embedding model scores the passages that it can read. The rest are scored by their
        words, as are all passages if `meaning` is None.
        """
        scored = {}
        if meaning:
            from budmem.recall.search.word_matching import probes

            in_script = [each for each in passages if read_query(each).suits(meaning.model)]
            scored = {
                each: self._by_openings(each) for each in in_script if _is_foreign(meaning, each)
            }
            probed = probes(meaning, (each for each in in_script if each not in scored))
            for passage, probe in probed.items():
                usual = max(_FEWEST_CANDIDATES, _CANDIDATES // len(probed))
                wanted = max(_FEWEST_CANDIDATES // 2, round(self.share * usual))
                scored[passage] = self._by_meaning(passage, probe, wanted)
        return scored | {each: self._by_keywords(each) for each in passages if each not in scored}

    def _gather(
        self, passage: str, wanted: int, more: Iterable[int] = ()
    ) -> tuple[Keywords, dict[int, Entry]]:
        found = Keywords(self.selection, read_query(passage), wanted)
        return found, self.selection.index.load({*found.rows, *self.also, *more})

    def _by_keywords(self, passage: str) -> Scores:
        found, entries = self._gather(passage, _CANDIDATES)
        return {row: self._keyword_hit(found, row, entry) for row, entry in entries.items()}

    def _keyword_hit(self, found: Keywords, row: int, entry: Entry) -> Hit:
        said = set(stems(" ".join(found.query.terms)))
        covered = _covered(entry, said, lambda text: stems(" ".join(content_words(text))))
        shared = sorted(found.rarity[term] for term in found.held_by(row))[-_BEST_WORDS:]
        words = sum(shared) / word_index.rarity(1, found.size) / _BEST_WORDS
        return _hit(found, row, entry, covered=self.scale * covered, words=self.scale * words)

    def _by_meaning(self, passage: str, probe: "Probe", wanted: int) -> Scores:
        rows = probe.closest(self.selection, wanted)
        if self.preferred:
            rows |= probe.closest(self.preferred, wanted // 4)
        found, entries = self._gather(passage, wanted // 2, rows)
        matches, weights = probe.match(entries, cover=True), probe.weights / probe.weights.max()
        scores = {}
        for row, entry in entries.items():
            if row not in matches:  # the entry has no vectors yet, so score it by keywords
                scores[row] = self._keyword_hit(found, row, entry)
                continue
            best = sorted((matches[row].words ** 2 * weights).tolist())[-_BEST_WORDS:]
            cosine = probe.closeness.of(row) or 0.0
            scores[row] = _hit(
                found,
                row,
                entry,
                covered=_COVERED * matches[row].covered,
                words=_WORDS * sum(best) / _BEST_WORDS,
                cosine=_COSINE * (cosine + (probe.closeness.of(-row) or cosine)) / 2,
            )
        return scores

    def _by_openings(self, passage: str) -> Scores:
        """Score a passage in a language that the model does not know, by shared word prefixes."""
        index, worth = self.selection.index, {}
        for opening in _openings(passage)[:_MOST_OPENINGS]:
            if count := word_index.count(index, f'"{opening}"*'):
                rarity = word_index.relative_rarity(count, index.count())
                worth[opening] = rarity / 2 if len(opening) == _SHORTEST_WORD else rarity
        rows = self.selection.best((f'"{opening}"*' for opening in worth), _CANDIDATES)
        found, entries = self._gather(passage, _FEWEST_CANDIDATES, rows)
        scores = {}
        for row, entry in entries.items():
            own = _openings(f"{entry.wording} {cue_text(entry)}")
            shared = sorted(worth.get(opening, 0) for opening in own)[-_BEST_OPENINGS:]
            covered = _FOREIGN_COVERED * _covered(entry, set(worth), _openings)
            words = _FOREIGN_WORDS * math.sqrt(sum(shared))
            scores[row] = _hit(found, row, entry, covered=covered, words=words)
        return scores


def _is_foreign(meaning: "Meaning", passage: str) -> bool:
    if meaning.model.multilingual:
        return False
    cosine = meaning.embed(passage, True).pooled @ meaning.vector(_NOT_ENGLISH, keep=True)
    return float(cosine) > _FOREIGN_COSINE


def _openings(text: str) -> list[str]:
    long_enough = (word for word in content_words(text) if len(word) >= _SHORTEST_WORD)
    return list(dict.fromkeys(word[:_OPENING_LETTERS] for word in long_enough))


def _covered(entry: Entry, said: set[str], terms_of: Callable[[str], list[str]]) -> float:
    """Return how fully the terms in `said` cover the entry's text, or one of its cues.

    A cue is a short phrase for a task that the entry applies to, such as "adding a migration". The
    text and each cue are scored by the fraction of their terms that are in `said`, and the best
    score is returned. One is added to the divisor, so that a very short cue cannot get a full
    score.
    """
    phrases = (set(terms_of(text)) for text in (entry.wording, *cue_text(entry).split(";")))
    return max(len(terms & said) / (len(terms) + 1) for terms in phrases)


def _hit(found: Keywords, row: int, entry: Entry, **parts: float) -> Hit:
    exact = _EXACT * found.exact(row, entry)
    return hit(entry, **parts, exact=exact, chance=_CHANCE if entry.when else 0.0)
