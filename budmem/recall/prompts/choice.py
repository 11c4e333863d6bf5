"""Decide whether a prompt or a failure gets any notes, and which."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from budmem.entry import Entry, Hit
from budmem.recall.corpus import Corpus
from budmem.recall.index.index import Index
from budmem.recall.prompts import matching, mentions
from budmem.recall.prompts.passages import ends, passages
from budmem.recall.search import ranking
from budmem.recall.search.query import read_query
from budmem.recall.search.scope import Scope
from budmem.recall.search.search import can_read
from budmem.store import Store


class Occasion(NamedTuple):
    most: int  # notes
    needed: tuple[float, ...]  # by the best entry, for each size of store
    behind: float  # how far the other notes may be behind that level
    keywords: float  # the scale of a score without the model


# Fitted so that about four in five prompts that need nothing get nothing, and as many hard failures.
TASK = Occasion(5, (0.19, 0.265, 0.303, 0.335), 0.03, 0.62)
FAILURE = Occasion(2, (0.36, 0.42, 0.46, 0.49), 0.0, 0.42)

_TRAILING = 0.15  # so far behind the best entry, a note only fills the list
_MOST_LINKED = 3  # notes that a mention alone brings, so that a folder's many entries leave room for others
_LINKED_CANDIDATES = 30
_RUNNERS_UP = 5
_OF_RULE_FILES = "entries.origin = 'instructions' AND entries.path IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True)
class Pick:
    hit: Hit
    passage: str  # the one that it matches best
    needed: float  # in its store
    mention: str = ""  # the path or the name in the prompt that leads to one of its links


@dataclass(frozen=True)
class Choice:
    given: tuple[Pick, ...] = ()
    passed_over: tuple[Pick, ...] = ()  # the next best
    known: tuple[Pick, ...] = ()  # they fit the text, but the agent has them already

    @property
    def entries(self) -> list[Entry]:
        return [pick.hit.entry for pick in self.given]


def choose(
    corpus: Corpus,
    project: Store,
    text: str,
    occasion: Occasion = TASK,
    *,
    rule_files: Collection[str] = (),
    unknown: Callable[[list[Entry]], Collection[Entry]] = list,
) -> Choice:
    """Choose the notes from all stores for a text. Paths and names in it are those of `project`.

    The rules of `rule_files`, which are paths as the index has them, compete with the entries.
    `unknown` returns those of some entries that the agent lacks. The others give up their places,
    but still set the level that a note must reach, so that no weaker note moves up for them.
    """
    leaders: list[Pick] = []
    followers: list[Pick] = []
    scored: list[Pick] = []
    scopes = {each: _scope(each.index, rule_files if each is corpus else ()) for each in corpus.stores}
    sizes = {each: each.index.count(instructions=False) for each in corpus.stores}
    sizes[corpus] += _count_rules(corpus.index, rule_files)
    for each, size in sizes.items():
        if not size:
            continue
        by_passage = _score(each, scopes[each], project, text, occasion, size, size / sum(sizes.values()))
        own = _best_first([pick for ranked in by_passage for pick in ranked])
        leaders += [pick for pick in own if pick.mention][:_MOST_LINKED]
        # The best of each passage lead, so that no part of a task goes without.
        leaders += _best_first([ranked[0] for ranked in by_passage if ranked[0].hit.score >= ranked[0].needed])
        if own and own[0].hit.score >= own[0].needed:
            floor = max(own[0].needed - occasion.behind, own[0].hit.score - _TRAILING)
            followers += [pick for pick in own if pick.hit.score >= floor]
        scored += own
    fitting = _distinct(leaders + _best_first(followers))
    new = set(unknown([pick.hit.entry for pick in fitting]))
    given = _best_first([pick for pick in fitting if pick.hit.entry in new][: occasion.most])
    known = [pick for pick in fitting if pick.hit.entry not in new]
    others = _distinct(given + known + _best_first(scored))[len(given) + len(known) :]
    return Choice(tuple(given), tuple(others[:_RUNNERS_UP]), tuple(known))


def _scope(index: Index, rule_files: Collection[str]) -> Scope:
    if not rule_files:
        return Scope(index, index.current, [])
    return Scope(index, f"(({index.current}) OR ({_OF_RULE_FILES}))", [json.dumps(list(rule_files))])


def _count_rules(index: Index, rule_files: Collection[str]) -> int:
    if not rule_files:
        return 0
    return len(Scope(index, _OF_RULE_FILES, [json.dumps(list(rule_files))]).rows())


def _score(
    corpus: Corpus, scope: Scope, project: Store, text: str, occasion: Occasion, size: int, share: float
) -> list[list[Pick]]:
    """For each passage that has candidates, those, best first."""
    if not (parts := passages(corpus.index, text)):
        return []
    meaning = corpus.meaning
    if meaning:
        meaning.catch_up()
    # A failure names files that have nothing to do with its cause.
    linked = mentions.linked(corpus.index, project, ends(text)) if occasion is TASK else {}
    also = list(linked)[-_LINKED_CANDIDATES:]
    read = [part for part in parts if meaning and can_read(meaning, read_query(part))]
    scored = matching.by_meaning(meaning, scope, read, also, occasion.keywords, share) if meaning and read else {}
    scored |= {part: matching.by_keywords(scope, part, also, occasion.keywords) for part in parts if part not in scored}
    needed = ranking.for_size(occasion.needed, size)
    picks = (
        [Pick(hit, part, needed, linked.get(row, "")) for row, hit in hits.items()] for part, hits in scored.items()
    )
    return [_best_first(each) for each in picks if each]


def _best_first(picks: Sequence[Pick]) -> list[Pick]:
    return _distinct(sorted(picks, key=lambda pick: ranking.standing(pick.hit), reverse=True))


def _distinct(picks: Sequence[Pick]) -> list[Pick]:
    """Keep the first pick of each entry. A rule that two files have word for word counts once."""
    first: dict[object, Pick] = {}
    for pick in picks:
        entry = pick.hit.entry
        first.setdefault(entry.wording if entry.origin == "instructions" else entry, pick)
    return list(first.values())
