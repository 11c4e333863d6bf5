"""Find the rule, in a rule file, whose cues and guards an annotation holds.

An annotation is an entry of the store. Its `Annotates` field names the rule's file and headings,
and its text quotes the rule as it was when the annotation was last written. The quote only serves
to find the rule: agents get the file's present words. No git history is needed, so every clone
agrees. An annotation stops following a rule that may have come to mean something else.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from budmem.entry import (
    GATHERED_LISTS,
    MAX_LIST,
    SECTION_SEPARATOR,
    Entry,
    Tie,
    derived_id,
    file_of_rule,
    normalise,
)
from budmem.markdown.rule_file import forbids
from budmem.text.negation import content_stems, polarities

ADDED_FIELDS = (*GATHERED_LISTS, "confirmed")  # what an annotation can add to its rule

# The likeness that a reworded rule must keep. A rule that has also moved needs more.
_IN_SAME_SECTION, _IN_SAME_FILE, _IN_RENAMED_FILE, _IN_OTHER_FILE = 0.4, 0.5, 0.55, 0.72
_CLEAR_LEAD = 0.1  # over the next best candidate
_WORTH_A_LOOK = 0.3  # a rule that is this alike is suggested to the user, and not followed
_BY_CHANCE = 2  # words that a long rule may share with any short one
_MOST_CANDIDATES = 60  # of the rules that share most words with a text

_CODE_SPAN = re.compile(r"`([^`\n]+)`")
_ANSWER_IN_TABLE = re.compile(r"(?i): (yes|no|✅|❌)\W*(?:;|$)")
_REGEX_ESCAPE = re.compile(r"\\[A-Za-z]")


class Rules:
    """All the rules of a repository, to be looked up by their words."""

    def __init__(self, rules: Sequence[Entry]) -> None:
        self.by_id = {rule.id: rule for rule in rules}
        self.paths = {rule.path for rule in rules}
        self.by_mark = defaultdict[str, list[Entry]](list)
        for rule in rules:
            self.by_mark[_mark_of(rule.wording)].append(rule)

    def alike(self, text: str) -> list[tuple[float, str]]:
        """Return the likeness and mark of each other wording that resembles a text, closest first.

        Likeness is from 0 to 1. Half of it is how far one text holds the other, since rules often
        gain or lose a sentence.
        """
        own = content_stems(text)
        shared_by_mark = Counter[str]()
        for stem in sorted(own):
            shared_by_mark.update(self._marks_by_stem.get(stem, ()))
        del shared_by_mark[_mark_of(text)]
        found = []
        for mark, shared in shared_by_mark.most_common(_MOST_CANDIDATES):
            size = len(self._stems[mark])
            contained = shared / (min(len(own), size) + _BY_CHANCE)
            found.append(((contained + shared / (len(own) + size - shared)) / 2, mark))
        return sorted((pair for pair in found if pair[0] >= _WORTH_A_LOOK), reverse=True)

    @cached_property
    def _stems(self) -> dict[str, set[str]]:
        return {mark: content_stems(rules[0].wording) for mark, rules in self.by_mark.items()}

    @cached_property
    def _marks_by_stem(self) -> dict[str, list[str]]:
        marks = defaultdict(list)
        for mark, stems in self._stems.items():
            for stem in stems:
                marks[stem].append(mark)
        return marks


def reference_to(rule: Entry, rules: Rules) -> dict[str, Any]:
    """The fields by which an annotation finds its rule again.

    `lookalikes` marks the other rules that resemble it now. If the rule is deleted, none of them is
    taken for its new wording.
    """
    lookalikes = [
        mark for likeness, mark in rules.alike(rule.wording) if likeness >= _IN_SAME_SECTION
    ]
    return {
        "text": rule.wording,
        "annotates": _place_of(rule),
        "lookalikes": tuple(lookalikes[:MAX_LIST]),
    }


def joined(rule: Entry, annotation: Entry) -> Entry:
    """Return a rule in its file's words, with the id and the added fields of its annotation."""
    added = {name: getattr(annotation, name) for name in ADDED_FIELDS}
    # A Cursor rule's description is a cue, so the rule may have cues of its own.
    added["when"] = tuple(dict.fromkeys(rule.when + annotation.when))
    added |= {
        name: added[name] or paths for name, paths in implied_limits(rule, annotation).items()
    }
    return replace(
        rule, **added, id=annotation.id, annotates=annotation.annotates, log_path=annotation.path
    )


def implied_limits(rule: Entry, guarded: Entry) -> dict[str, tuple[str, ...]]:
    """Return the rule's paths as the default scope of its text patterns, by field."""
    paths = tuple(f"{link}**" if link.endswith("/") else link for link in rule.links)
    limits = {}
    # `Forbid in` also limits commands to a working folder, which a rule's paths do not mean.
    if guarded.forbid_texts and not guarded.forbid_commands:
        limits["forbid_in"] = paths
    if guarded.watch_texts:
        limits["watch_in"] = paths
    return limits


def follow(annotations: Sequence[Entry], rules: Sequence[Entry]) -> list[Tie]:
    """Find the rule of each annotation, by its words and its place."""
    known = Rules(rules)
    # An annotation's lookalikes stood beside its rule, so its rule is no rewording of any of them.
    stood_beside = defaultdict(set)
    for annotation in annotations:
        for mark in annotation.lookalikes:
            stood_beside[mark].add(_mark_of(annotation.text))
    return [
        _tie(each, known, {*each.lookalikes, *stood_beside[_mark_of(each.text)]})
        for each in annotations
    ]


def _tie(annotation: Entry, rules: Rules, lookalikes: set[str]) -> Tie:
    """Tie an annotation to the candidate nearest to its rule's old place.

    At equal distance, the old wording beats a rewording.
    """
    quoted = annotation
    if "[REDACTED:" in annotation.text and annotation.id in rules.by_id:
        # The quote lacks a secret that the rule has. The id was derived from the unredacted rule.
        quoted = replace(annotation, text=rules.by_id[annotation.id].wording)
    candidates = list(rules.by_mark.get(_mark_of(quoted.text), ()))
    nearest = None
    if all(_distance(quoted, rule) for rule in candidates):
        reworded, nearest = _reworded(quoted, rules, lookalikes)
        if reworded:
            candidates.append(reworded)
    if not candidates:
        return Tie(annotation, "gone", nearest)
    rule = min(candidates, key=lambda rule: _distance(quoted, rule))
    is_unchanged = (quoted.text, quoted.annotates) == (rule.wording, _place_of(rule))
    return Tie(
        annotation,
        "followed" if is_unchanged or not _may_be_reversed(quoted, rule) else "reversed",
        rule,
    )


def _reworded(
    annotation: Entry, rules: Rules, lookalikes: set[str]
) -> tuple[Entry | None, Entry | None]:
    """Return the rule that clearly rewords the annotated rule, and the most similar rule."""
    elsewhere = _IN_OTHER_FILE if file_of_rule(annotation) in rules.paths else _IN_RENAMED_FILE
    needed_at_distance = _IN_SAME_SECTION, _IN_SAME_FILE, elsewhere
    ranked = []
    for likeness, mark in rules.alike(annotation.text):
        if mark not in lookalikes:
            rule = min(rules.by_mark[mark], key=lambda rule: _distance(annotation, rule))
            ranked.append((likeness - needed_at_distance[_distance(annotation, rule)], rule))
    if not ranked:
        return None, None
    ranked.sort(key=lambda pair: -pair[0])
    surplus, nearest = ranked[0]
    has_rival = len(ranked) > 1 and surplus - ranked[1][0] < _CLEAR_LEAD
    return (None if surplus < 0 or has_rival else nearest), nearest


def _distance(annotation: Entry, rule: Entry) -> int:
    """Return 0 for a rule in the annotated section, 1 elsewhere in that file, and otherwise 2."""
    if _place_of(rule) == annotation.annotates:
        return 0
    return 1 if rule.path == file_of_rule(annotation) else 2


def _place_of(rule: Entry) -> str:
    return SECTION_SEPARATOR.join(filter(None, (rule.path, rule.section)))


def _mark_of(wording: str) -> str:
    """A short hash that stands for a wording."""
    return derived_id(normalise(wording))


def _may_be_reversed(annotation: Entry, rule: Entry) -> bool:
    """Whether an edited or moved rule may no longer mean what its annotation was written for.

    In doubt this is True: a detached annotation is reported, and a wrong guard is not.
    """
    old, new = annotation.text, rule.wording
    is_struck_out = rule.superseded or new.count("~~") > old.count("~~")
    if is_struck_out or _answers(old) != _answers(new) or _lost_its_subject(annotation, new):
        return True
    was_wanted, was_banned = _sense(old, (annotation.annotates or "").split(SECTION_SEPARATOR)[1:])
    is_wanted, is_banned = _sense(new, (rule.section or "").split(SECTION_SEPARATOR))
    flipped = (was_wanted & is_banned) | (was_banned & is_wanted)
    guarded = set[str]().union(*_pattern_words(annotation)) & was_banned
    if guarded and guarded <= is_banned:
        # What the guards forbid is still forbidden, so only code that changed sides counts.
        flipped &= _code_words(old)
    # "Use uv" forbids pip without naming it. A guard on pip must end once the rule asks for pip.
    programs = [
        pattern.split()[0]
        for pattern in annotation.forbid_commands
        if pattern.strip() and pattern[0] != "!"
    ]
    newly_wanted = is_wanted - content_stems(old)
    flipped.discard("us")  # the stem of "use"
    return bool(flipped or newly_wanted & content_stems(" ".join(programs)))


def _lost_its_subject(annotation: Entry, new: str) -> bool:
    """Whether the rule has lost the code that it named, or the words it shared with a guard."""
    old_words, new_words = content_stems(annotation.text), content_stems(new)
    old_code, new_code = _code_words(annotation.text), _code_words(new)
    if old_code and new_code and old_code.isdisjoint(new_code):
        return True
    for words in _pattern_words(annotation):
        named = words & old_words
        lost, kept = len(named - new_words), len(named & new_words)
        # "Never pip" may stand for `pip install`, but `terraform import` does not for `terraform
        # destroy`.
        if lost > kept or (lost == kept > 0 and new_code - old_words):
            return True
    return False


def _pattern_words(annotation: Entry) -> list[set[str]]:
    """The stems of each pattern that forbids or requires something."""
    texts = (_REGEX_ESCAPE.sub(" ", pattern) for pattern in annotation.forbid_texts)
    patterns = (
        *annotation.forbid_commands,
        *annotation.forbid_edits,
        *annotation.require_commands,
        *texts,
    )
    return [content_stems(pattern) for pattern in patterns if not pattern.startswith("!")]


def _sense(text: str, headings: Sequence[str]) -> tuple[set[str], set[str]]:
    """Return the stems of what a rule asks for, and of what it rules out.

    Under a heading such as "Avoid", every word is ruled out.
    """
    denials = list(filter(forbids, headings))
    if denials:
        return set(), content_stems(text.removeprefix(f"{denials[-1]}: "))
    return polarities(text)


def _code_words(text: str) -> set[str]:
    return content_stems(" ".join(_CODE_SPAN.findall(text)))


def _answers(text: str) -> list[str]:
    """Return the yes-or-no cells of a rule that was a table's row."""
    return [answer.lower() for answer in _ANSWER_IN_TABLE.findall(text)]
