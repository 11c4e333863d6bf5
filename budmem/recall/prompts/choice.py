"""Decide whether a prompt or a failure gets any notes, and which."""

import json
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from budmem.entry import Entry, Hit
from budmem.recall.corpus import Corpus
from budmem.recall.index.queries import RULES_FOR_PROMPTS
from budmem.recall.index.word_index import Selection
from budmem.recall.prompts import mentions
from budmem.recall.prompts.matching import Scorer
from budmem.recall.prompts.passages import ends, for_actions, passages
from budmem.recall.search.keywords import for_size, hit, standing
from budmem.store import Store


class Occasion(NamedTuple):
    """The limits on notes for a task, or for a failure."""

    most: int  # notes
    needed: tuple[float, ...]  # the score that the best entry needs, for each size of store
    behind: float  # how far below that score the other notes may be
    keywords: float  # the scale of a score without the model


# Fitted so that about four in five prompts that need nothing get nothing, and as many hard
# failures.
TASK = Occasion(5, (0.19, 0.265, 0.303, 0.335), 0.03, 0.62)
FAILURE = Occasion(2, (0.36, 0.42, 0.46, 0.49), 0.0, 0.42)

_TRAILING = 0.15  # a note further than this behind the best entry is dropped
_MOST_LINKED = 3  # notes brought by a mention or an action alone, to leave room for other notes
_LINKED_CANDIDATES = 30
_RUNNERS_UP = 5

# These were chosen on real conversations, with `benchmarks/conversations.py`.
_ACTION = 0.15  # added to the score of an entry for an action that the prompt asks for
# A longer prompt matches more entries by chance. So the needed score rises from 20 words on, and is
# 0.08 higher at 55.
_PLAIN_LENGTH, _LONG_LENGTH, _FOR_LENGTH = 20, 55, 0.08
# The extra score that a note needs once an earlier prompt has had notes on the same subject.
_FOLLOW_UP = 0.05


class Pick(NamedTuple):
    hit: Hit
    passage: str  # the passage that the entry matches best
    needed: float  # the score that a note needs in the entry's store
    mention: str = ""  # the path or the name in the prompt that leads to one of its links

    @property
    def is_for_action(self) -> bool:
        return "action" in self.hit.parts


class Choice(NamedTuple):
    given: tuple[Pick, ...] = ()
    passed_over: tuple[Pick, ...] = ()  # the next best
    known: tuple[Pick, ...] = ()  # they would be given, but the agent has them already

    @property
    def entries(self) -> list[Entry]:
        return [pick.hit.entry for pick in self.given]

    @property
    def entries_for_follow_up(self) -> list[Entry]:
        """The entries worth giving if the prompt continues an earlier prompt's subject.

        Without this limit, each turn on a subject would bring a few more weak matches.
        """
        return [
            pick.hit.entry
            for pick in self.given
            if pick.mention or pick.is_for_action or pick.hit.score >= pick.needed + _FOLLOW_UP
        ]


def choose(
    corpus: Corpus,
    project: Store,
    text: str,
    occasion: Occasion = TASK,
    *,
    rule_files: Collection[str] = (),
    unknown: Callable[[list[Entry]], Collection[Entry]] = list,
    by_meaning: bool = True,
) -> Choice:
    """Choose the notes from all stores for a text. Paths and names in it are those of `project`.

    Rules that were given cues compete with the entries. So do all the rules of `rule_files`,
    which are paths as the index has them.
    `unknown` filters entries down to those that the agent lacks. Known entries still take up
    their places, because the notes that would replace them are seldom of use.
    Without `by_meaning`, keywords decide and the model is not loaded.
    """
    leaders: list[Pick] = []
    followers: list[Pick] = []
    scored: list[Pick] = []
    rules = Selection(corpus.index, RULES_FOR_PROMPTS, [json.dumps(list(rule_files))])
    sizes = {each: each.index.count(instructions=False) for each in corpus.stores}
    sizes[corpus] += len(rules.rows(""))
    for each, size in sizes.items():
        parts = passages(each.index, text) if size else []
        if not parts:
            continue
        meaning = each.meaning if by_meaning else None
        if meaning:
            meaning.catch_up()
        selection = Selection(each.index, each.index.current)
        if each is corpus:  # every store of a repository has its rules, and they count once
            selection = replace(rules, condition=f"({selection.condition} OR {rules.condition})")
        # A failure asks for nothing, and names files and services that are not its cause.
        asked = ends(text) if occasion is TASK else ""
        linked = mentions.linked(each.index, project, asked)
        actions, services = for_actions(selection, asked), mentions.Services(each.index, asked)
        needed = for_size(occasion.needed, size) + _for_length(asked)
        also = [*list(linked)[-_LINKED_CANDIDATES:], *actions]
        share = size / sum(sizes.values())
        scorer = Scorer(selection, also, services.narrowed(selection), share, occasion.keywords)
        by_passage = [
            _best_first(
                Pick(_preferred(found, row in actions, services), part, needed, linked.get(row, ""))
                for row, found in hits.items()
            )
            for part, hits in scorer.score(parts, meaning).items()
        ]
        own = _best_first(chain(*by_passage))
        leaders += [pick for pick in own if pick.mention][:_MOST_LINKED]
        leaders += [pick for pick in own if pick.is_for_action][:_MOST_LINKED]
        if own and own[0].hit.score >= needed:
            # The best of each passage lead, so that no part of a task goes without.
            firsts = _best_first(ranked[0] for ranked in by_passage if ranked)
            leaders += [pick for pick in firsts if pick.hit.score >= needed]
            floor = max(needed - occasion.behind, own[0].hit.score - _TRAILING)
            followers += [pick for pick in own if pick.hit.score >= floor]
        scored += own
    chosen = _best_first(_distinct(leaders + _best_first(followers))[: occasion.most])
    new = set(unknown([pick.hit.entry for pick in chosen]))
    return Choice(
        given=tuple(pick for pick in chosen if pick.hit.entry in new),
        passed_over=tuple(_distinct(chosen + _best_first(scored))[len(chosen) :][:_RUNNERS_UP]),
        known=tuple(pick for pick in chosen if pick.hit.entry not in new),
    )


def _preferred(found: Hit, is_for_action: bool, services: mentions.Services) -> Hit:
    """Add to a hit's score what the prompt as a whole says for or against its entry."""
    action = _ACTION if is_for_action else 0.0
    return hit(found.entry, **found.parts, action=action, service=services.preference(found.entry))


def _for_length(text: str) -> float:
    """The extra score that a note needs for a text of this length."""
    length = min(max(len(text.split()), _PLAIN_LENGTH), _LONG_LENGTH)
    return _FOR_LENGTH * math.log(length / _PLAIN_LENGTH, _LONG_LENGTH / _PLAIN_LENGTH)


def _best_first(picks: Iterable[Pick]) -> list[Pick]:
    return _distinct(sorted(picks, key=lambda pick: standing(pick.hit), reverse=True))


def _distinct(picks: Sequence[Pick]) -> list[Pick]:
    """Keep the first pick of each entry. A rule that two files have word for word counts once."""
    first: dict[object, Pick] = {}
    for pick in picks:
        entry = pick.hit.entry
        first.setdefault(entry.wording if entry.is_rule else entry, pick)
    return list(first.values())
