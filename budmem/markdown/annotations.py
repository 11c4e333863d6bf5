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

# An annotation is an entry that adds fields, such as guards, to a rule in a rule file like
# AGENTS.md. These are the fields that it can add.
ADDED_FIELDS = (*GATHERED_LISTS, "confirmed")

# The minimum similarity, from 0 to 1, for a rule to count as a rewording of an annotated rule. The
# further the rule has moved, the more similar it must be.
_IN_SAME_SECTION, _IN_SAME_FILE, _IN_RENAMED_FILE, _IN_OTHER_FILE = 0.4, 0.5, 0.55, 0.72
_CLEAR_LEAD = 0.1  # the margin by which the best candidate rule must beat the second best
# The minimum similarity for a rule to be suggested to the user as a possible match.
_WORTH_A_LOOK = 0.3
# A very short rule can share about this many words with any long rule, purely by chance.
# `Rules.alike` divides the number of shared words by the shorter rule's length. It adds this
# constant to that length, so that a chance overlap scores low.
_BY_CHANCE = 2
_MOST_CANDIDATES = 60  # only this many rules, those sharing the most words with a text, are scored

_CODE_SPAN = re.compile(r"`([^`\n]+)`")
_ANSWER_IN_TABLE = re.compile(r"(?i): (yes|no|✅|❌)\W*(?:;|$)")
_REGEX_ESCAPE = re.compile(r"\\[A-Za-z]")


class Rules:
    """An index of the rules in a repository's files such as AGENTS.md, for finding them by text."""

    def __init__(self, rules: Sequence[Entry]) -> None:
        self.by_id = {rule.id: rule for rule in rules}
        self.paths = {rule.path for rule in rules}
        self.by_mark = defaultdict[str, list[Entry]](list)
        for rule in rules:
            self.by_mark[_mark_of(rule.wording)].append(rule)

    def alike(self, text: str) -> list[tuple[float, str]]:
        """Return (similarity, hash of the wording) for the rules that resemble `text`, best first.

        Rules with the same wording as `text` are left out. Similarity is from 0 to 1, and is the
        average of two measures. One is the Jaccard index of the two texts' word stems. The other is
        the share of the shorter text that is also in the longer. That second measure stays high
        when a rule only gains or loses a sentence, as rules often do.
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
    """Return the fields by which an annotation can find `rule` again after the rule is edited.

    An annotation is an entry that adds guards or other fields to a rule in a file like AGENTS.md.
    `lookalikes` has the hashes of other rules that already resemble `rule`. If `rule` is later
    deleted, none of those is mistaken for a rewording of it.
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
    """Return `rule` with the id, guards and other added fields of its annotation.

    budmem never edits a rule in a file like AGENTS.md. It keeps the rule's extra fields in a
    separate entry, the annotation.
    """
    added = {name: getattr(annotation, name) for name in ADDED_FIELDS}
    # `when` holds cues: phrases that say when a rule applies, such as "adding a migration". Keep
    # the rule's own cues too. A Cursor rule has one, because its file's description counts as a
    # cue.
    added["when"] = tuple(dict.fromkeys(rule.when + annotation.when))
    added |= {
        name: added[name] or paths for name, paths in implied_limits(rule, annotation).items()
    }
    return replace(
        rule, **added, id=annotation.id, annotates=annotation.annotates, log_path=annotation.path
    )


def implied_limits(rule: Entry, guarded: Entry) -> dict[str, tuple[str, ...]]:
    """Return defaults for `forbid_in` and `watch_in`, the files in which text patterns apply.

    `guarded` holds the patterns for `rule`. The default is the paths that `rule` applies to (its
    `links`). So a rule for `src/api/` forbids or watches a text only in `src/api/**`.
    """
    paths = tuple(f"{link}**" if link.endswith("/") else link for link in rule.links)
    limits = {}
    # Set no default if commands are forbidden too. `Forbid in` would then also limit those commands
    # to certain working folders, which is not what the rule's paths mean.
    if guarded.forbid_texts and not guarded.forbid_commands:
        limits["forbid_in"] = paths
    if guarded.watch_texts:
        limits["watch_in"] = paths
    return limits


def follow(annotations: Sequence[Entry], rules: Sequence[Entry]) -> list[Tie]:
    """Find the rule that each annotation belongs to, even if the rule was reworded or moved.

    An annotation is an entry that adds guards or other fields to a rule in a file like AGENTS.md.
    It records the rule's wording, file and section, and the rule is found by those.
    """
    known = Rules(rules)
    # An annotation's `lookalikes` field lists, by hash, the rules that resemble the annotated rule
    # but are known to be different rules. Make that relation work both ways: if the annotation of
    # rule A lists rule B, also treat A as a lookalike of B. Then neither rule is mistaken for a
    # rewording of the other.
    stood_beside = defaultdict(set)
    for annotation in annotations:
        for mark in annotation.lookalikes:
            stood_beside[mark].add(_mark_of(annotation.text))
    return [
        _tie(each, known, {*each.lookalikes, *stood_beside[_mark_of(each.text)]})
        for each in annotations
    ]


def _tie(annotation: Entry, rules: Rules, lookalikes: set[str]) -> Tie:
    """Find the rule that `annotation` belongs to, and report whether its meaning has changed.

    An annotation holds extra fields, such as guards, for a rule in a file like AGENTS.md. It also
    records the wording, file and section that the rule had.

    The candidates are the rules with exactly that wording, plus at most one rule that is clearly a
    rewording. A rule whose hash is in `lookalikes` never counts as a rewording. The candidate
    nearest to the recorded file and section wins. If two are equally near, the exact wording wins.
    """
    quoted = annotation
    if "[REDACTED:" in annotation.text and annotation.id in rules.by_id:
        # A secret was redacted from the annotation's copy of the rule, so the texts cannot match.
        # Find the rule by its id, which was derived from the unredacted text.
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
    """Look for a reworded version of the rule whose old wording is in `annotation`.

    Return (sure match, best guess). The best guess is the rule that scores highest, or None if no
    rule is similar at all. That rule is also the sure match if it is similar enough, and no other
    rule scores almost as well. Otherwise the sure match is None.
    """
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
    """Return how far `rule` is from the file and section that `annotation` has recorded.

    0 means the same section, 1 another section of the same file, and 2 another file.
    """
    if _place_of(rule) == annotation.annotates:
        return 0
    return 1 if rule.path == file_of_rule(annotation) else 2


def _place_of(rule: Entry) -> str:
    return SECTION_SEPARATOR.join(filter(None, (rule.path, rule.section)))


def _mark_of(wording: str) -> str:
    """Return a short hash of a rule's wording, ignoring case and spacing."""
    return derived_id(normalise(wording))


def _may_be_reversed(annotation: Entry, rule: Entry) -> bool:
    """Whether an edit or a move may have changed the meaning of a rule.

    `annotation` holds the rule's guards and its old wording. When in doubt, return True: the guards
    then stop applying, and the user is told. A wrong False is worse, because an outdated guard
    would be enforced and nobody would be told.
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
        # The new wording still forbids what the guards forbid, so the rule probably means the same.
        # `flipped` has the words that changed from wanted to forbidden, or the reverse. Keep only
        # those that the old wording had in backticks, and ignore ordinary words.
        flipped &= _code_words(old)
    # A rule such as "Use uv" can have a guard against pip without naming pip. So also treat the
    # rule as reversed if it now asks for a program that its guard forbids.
    programs = [
        pattern.split()[0]
        for pattern in annotation.forbid_commands
        if pattern.strip() and pattern[0] != "!"
    ]
    newly_wanted = is_wanted - content_stems(old)
    flipped.discard("us")  # the stem of "use"
    return bool(flipped or newly_wanted & content_stems(" ".join(programs)))


def _lost_its_subject(annotation: Entry, new: str) -> bool:
    """Whether a rule's new wording, `new`, seems to have another subject than its old wording.

    `annotation` holds the old wording and the rule's guards. The subject has changed if all the
    code in backticks was replaced. It has also changed if the rule dropped the words that it shared
    with a guard's pattern, such as "pip" for a guard on `pip install`.
    """
    old_words, new_words = content_stems(annotation.text), content_stems(new)
    old_code, new_code = _code_words(annotation.text), _code_words(new)
    if old_code and new_code and old_code.isdisjoint(new_code):
        return True
    for words in _pattern_words(annotation):
        named = words & old_words
        lost, kept = len(named - new_words), len(named & new_words)
        # `named` has the pattern's words that the old wording used. The new wording may drop up to
        # half of them: "Never pip" still fits a guard on `pip install`. But if it drops exactly
        # half, it must not add new code in backticks: a rule about `terraform import` does not fit
        # a guard on `terraform destroy`.
        if lost > kept or (lost == kept > 0 and new_code - old_words):
            return True
    return False


def _pattern_words(annotation: Entry) -> list[set[str]]:
    """Return the word stems of each pattern that forbids something or requires a command."""
    texts = (_REGEX_ESCAPE.sub(" ", pattern) for pattern in annotation.forbid_texts)
    patterns = (
        *annotation.forbid_commands,
        *annotation.forbid_edits,
        *annotation.require_commands,
        *texts,
    )
    return [content_stems(pattern) for pattern in patterns if not pattern.startswith("!")]


def _sense(text: str, headings: Sequence[str]) -> tuple[set[str], set[str]]:
    """Return two sets of word stems: what a rule asks for, and what it forbids.

    Under a heading such as "Avoid", every word counts as forbidden.
    """
    denials = list(filter(forbids, headings))
    if denials:
        return set(), content_stems(text.removeprefix(f"{denials[-1]}: "))
    return polarities(text)


def _code_words(text: str) -> set[str]:
    return content_stems(" ".join(_CODE_SPAN.findall(text)))


def _answers(text: str) -> list[str]:
    """Return the yes-or-no values in a rule that was read from a row of a markdown table.

    For example, return ["no"] for "Tool: pip; Allowed: No".
    """
    return [answer.lower() for answer in _ANSWER_IN_TABLE.findall(text)]
