"""Choose the entries, if any, to send to an agent as notes on a prompt or a failed command."""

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
    """The limits on the entries sent to an agent, for a user's task or for a failed command."""

    most: int  # the most entries to send
    # The score that the best entry needs in order to be sent. It rises with the size of the store:
    # the values are for stores of 1, 30, 150 and 1,000 entries.
    needed: tuple[float, ...]
    # Once the best entry reaches `needed`, other entries may fall short of `needed` by this much.
    behind: float
    keywords: float  # multiplies keyword-only scores, to match the scale of the model's scores


# The thresholds are tuned so that about four in five prompts that need no entry get none. The same
# holds for failed commands that no entry explains.
TASK = Occasion(5, (0.19, 0.265, 0.303, 0.335), 0.03, 0.62)
FAILURE = Occasion(2, (0.36, 0.42, 0.46, 0.49), 0.0, 0.42)

_TRAILING = 0.15  # an entry is dropped if its score is below the best score minus this
# The most entries chosen only because the prompt mentions a linked file, and likewise the most
# chosen only because it requests their action. This leaves room for other entries.
_MOST_LINKED = 3
_LINKED_CANDIDATES = 30
_RUNNERS_UP = 5

# The constants below were tuned on real conversations, with `benchmarks/conversations.py`.
# The score bonus for an entry about an action that the prompt requests, such as committing.
_ACTION = 0.15
# A longer prompt matches more entries by chance, so an entry must score higher to be sent. The
# extra score is 0 for a prompt of up to 20 words, and rises to 0.08 at 55 words.
_PLAIN_LENGTH, _LONG_LENGTH, _FOR_LENGTH = 20, 55, 0.08
# The extra score that an entry needs if entries on the same subject were already sent to the agent
# for an earlier prompt.
_FOLLOW_UP = 0.05


class Pick(NamedTuple):
    hit: Hit
    passage: str  # the passage of the prompt that the entry matches best
    needed: float  # the score that an entry of this store needs in order to be sent to the agent
    mention: str = ""  # the path or identifier in the prompt that matched one of the entry's links

    @property
    def is_for_action(self) -> bool:
        return "action" in self.hit.parts


class Choice(NamedTuple):
    given: tuple[Pick, ...] = ()
    passed_over: tuple[Pick, ...] = ()  # the best of the entries that were not chosen
    known: tuple[Pick, ...] = ()  # chosen, but not sent because the agent already has them

    @property
    def entries(self) -> list[Entry]:
        return [pick.hit.entry for pick in self.given]

    @property
    def entries_for_follow_up(self) -> list[Entry]:
        """Return the entries to send if the prompt continues an earlier prompt's subject.

        Those that were chosen by score alone need a higher score here. Otherwise every turn on one
        subject would send the agent a few more weak matches.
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
    """Choose the entries, from all stores, to send to an agent for a prompt or an error text.

    Paths and identifiers in the text are looked up in `project`.

    A rule from a file like AGENTS.md can be chosen too, in two cases. Either the rule has cues
    (phrases that say when it applies), or its file is in `rule_files`. The paths in `rule_files`
    must be written as the index has them.

    `unknown` takes entries and returns those that the agent does not have yet. Only those are sent.
    An entry that the agent already has still uses up one of the `occasion.most` places, because the
    next best entry is seldom useful.

    If `by_meaning` is false, only keywords are scored and the model is not loaded.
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
        # Every store in a repository indexes the same rule files, so take the rules from only one.
        if each is corpus:
            selection = replace(rules, condition=f"({selection.condition} OR {rules.condition})")
        # Look for requested actions, files and services only in a task. An error requests nothing,
        # and the files and services that it names are often not its cause.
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
            # Put each passage's best entry first, so that every part of the task gets an entry.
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
    """Adjust a hit's score for the action that the prompt requests and the services it names."""
    action = _ACTION if is_for_action else 0.0
    return hit(found.entry, **found.parts, action=action, service=services.preference(found.entry))


def _for_length(text: str) -> float:
    """Return how much higher an entry must score for this text: long texts match more by chance."""
    length = min(max(len(text.split()), _PLAIN_LENGTH), _LONG_LENGTH)
    return _FOR_LENGTH * math.log(length / _PLAIN_LENGTH, _LONG_LENGTH / _PLAIN_LENGTH)


def _best_first(picks: Iterable[Pick]) -> list[Pick]:
    return _distinct(sorted(picks, key=lambda pick: standing(pick.hit), reverse=True))


def _distinct(picks: Sequence[Pick]) -> list[Pick]:
    """Keep only the first pick of each entry. Identical rules from two files count as one entry."""
    first: dict[object, Pick] = {}
    for pick in picks:
        entry = pick.hit.entry
        first.setdefault(entry.wording if entry.is_rule else entry, pick)
    return list(first.values())
