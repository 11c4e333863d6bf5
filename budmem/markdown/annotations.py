"""An annotation holds the cues and guards of a rule that stands in a rule file. This finds its rule again.

An annotation is an entry of the store. Its `Annotates` field names the rule's file and headings, and
its text quotes the rule as it was when the annotation was last written. The quote only serves to find
the rule: agents get the file's present words. No git history is needed, so every clone agrees.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from budmem.entry import GATHERED_LISTS, MAX_LIST, SECTION_SEPARATOR, Entry, Tie, derived_id, file_of_rule, normalise
from budmem.markdown.rule_file import forbids
from budmem.text.negation import content_stems, polarities

ADDED_FIELDS = (*GATHERED_LISTS, "confirmed")  # what an annotation can add to its rule

# The likeness that a reworded rule must keep. A rule that has also moved needs more.
_IN_SAME_SECTION, _IN_SAME_FILE, _IN_RENAMED_FILE, _IN_OTHER_FILE = 0.4, 0.5, 0.55, 0.72
_CLEAR_LEAD = 0.1  # over the next best candidate
_WORTH_A_LOOK = 0.3  # a rule that is this alike is suggested to the user, and not followed
_BY_CHANCE = 2  # words that a long rule may share with any short one
_CODE_SPAN = re.compile(r"`([^`\n]+)`")


def reference_to(rule: Entry, rules: Sequence[Entry]) -> dict[str, Any]:
    """The fields by which an annotation finds its rule among all the rules.

    `lookalikes` marks the other rules that resemble it now. If the rule is deleted, none of them is
    taken for its new wording.
    """
    others = (other for other in rules if normalise(other.wording) != normalise(rule.wording))
    alike = [other for other in others if _likeness(rule.wording, other.wording) >= _IN_SAME_SECTION]
    alike.sort(key=lambda other: -_likeness(rule.wording, other.wording))
    return {
        "text": rule.wording,
        "annotates": _place_of(rule),
        "lookalikes": tuple(dict.fromkeys(map(_mark_of, alike)))[:MAX_LIST],
    }


def joined(rule: Entry, annotation: Entry) -> Entry:
    """The rule in its file's words, with the id and the added fields of its annotation."""
    added = {name: getattr(annotation, name) for name in ADDED_FIELDS}
    added["when"] = tuple(dict.fromkeys(rule.when + annotation.when))  # a Cursor rule's description is a cue
    return replace(rule, **added, id=annotation.id, annotates=annotation.annotates, log_path=annotation.path)


def follow(annotations: Sequence[Entry], rules: Sequence[Entry]) -> list[Tie]:
    """Find the rule of each annotation, by its words and its place."""
    by_wording = defaultdict(list)
    for rule in rules:
        by_wording[normalise(rule.wording)].append(rule)
    # A rule that some annotation quotes is no rewording of another annotation's rule.
    quoted = {normalise(annotation.text) for annotation in annotations}
    unclaimed = [rule for rule in rules if normalise(rule.wording) not in quoted]
    return [_tie(each, by_wording.get(normalise(each.text), []), unclaimed) for each in annotations]


def _tie(annotation: Entry, same_words: Sequence[Entry], others: Sequence[Entry]) -> Tie:
    """A rewording in the rule's own file comes before the old words in another file."""
    if in_own_file := [rule for rule in same_words if rule.path == file_of_rule(annotation)]:
        return _judged(annotation, max(in_own_file, key=lambda rule: _place_of(rule) == annotation.annotates))
    reworded, nearest = _reworded(annotation, others)
    if same_words and not (reworded and reworded.path == file_of_rule(annotation)):
        return _judged(annotation, same_words[0])
    return _judged(annotation, reworded) if reworded else Tie(annotation, "gone", nearest)


def _reworded(annotation: Entry, rules: Sequence[Entry]) -> tuple[Entry | None, Entry | None]:
    """The rule that is clearly the annotated one in other words, and the one that is nearest."""
    best: dict[str, tuple[float, Entry]] = {}  # for each wording, since two files may have the same rule
    is_file_gone = all(rule.path != file_of_rule(annotation) for rule in rules)
    for rule in rules:
        likeness = _likeness(annotation.text, rule.wording)
        if likeness >= _WORTH_A_LOOK and _mark_of(rule) not in annotation.lookalikes:
            mark, surplus = _mark_of(rule), likeness - _needed(annotation, rule, is_file_gone=is_file_gone)
            if mark not in best or surplus > best[mark][0]:
                best[mark] = surplus, rule
    ranked = sorted(best.values(), key=lambda pair: -pair[0])
    if not ranked:
        return None, None
    surplus, nearest = ranked[0]
    has_rival = len(ranked) > 1 and surplus - ranked[1][0] < _CLEAR_LEAD
    return (None if surplus < 0 or has_rival else nearest), nearest


def _needed(annotation: Entry, rule: Entry, *, is_file_gone: bool) -> float:
    if _place_of(rule) == annotation.annotates:
        return _IN_SAME_SECTION
    if rule.path == file_of_rule(annotation):
        return _IN_SAME_FILE
    return _IN_RENAMED_FILE if is_file_gone else _IN_OTHER_FILE


def _judged(annotation: Entry, rule: Entry) -> Tie:
    return Tie(annotation, "reversed" if _is_reversed(annotation, rule) else "followed", rule)


def _is_reversed(annotation: Entry, rule: Entry) -> bool:
    """Whether the rule may now say the opposite. In doubt it does, since that is reported and a wrong guard is not."""
    if (annotation.text, annotation.annotates) == (rule.wording, _place_of(rule)):
        return False
    old_headings = (annotation.annotates or "").split(SECTION_SEPARATOR)[1:]
    was_wanted, was_banned = _sense(annotation.text, old_headings)
    is_wanted, is_banned = _sense(rule.wording, (rule.section or "").split(SECTION_SEPARATOR))
    if was_wanted & is_banned or was_banned & is_wanted:
        return True
    # "Use uv" forbids pip without naming it. Such a guard must end when the rule comes to ask for pip.
    newly_wanted = is_wanted - _stems(annotation.text)
    programs = (pattern.split()[0] for pattern in annotation.forbid_commands if pattern.strip("! "))
    if any(_stems(program) & newly_wanted for program in programs if not program.startswith("!")):
        return True
    old_code, new_code = (_stems(" ".join(_CODE_SPAN.findall(text))) for text in (annotation.text, rule.wording))
    return bool(old_code and new_code) and old_code.isdisjoint(new_code)


def _sense(text: str, headings: Sequence[str]) -> tuple[set[str], set[str]]:
    """The stems of what a rule asks for, and of what it rules out. Under "Avoid", all of it is ruled out."""
    denials = list(filter(forbids, headings))
    if denials:
        return set(), content_stems(text.removeprefix(f"{denials[-1]}: "))
    return polarities(text)


def _likeness(old: str, new: str) -> float:
    """From 0 to 1. Half of it is how far one text holds the other, since rules often gain or lose a sentence."""
    first, second = _stems(old), _stems(new)
    shared = len(first & second)
    if not shared:
        return 0.0
    contained = shared / (min(len(first), len(second)) + _BY_CHANCE)
    return (contained + shared / len(first | second)) / 2


@lru_cache(maxsize=20_000)
def _stems(text: str) -> frozenset[str]:
    return frozenset(content_stems(text))


def _place_of(rule: Entry) -> str:
    return SECTION_SEPARATOR.join(filter(None, (rule.path, rule.section)))


def _mark_of(rule: Entry) -> str:
    return derived_id(normalise(rule.wording))
