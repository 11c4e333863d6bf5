"""Tell whether an edited or moved rule may no longer mean what its annotation was written for."""

import re
from collections.abc import Sequence

from budmem.entry import SECTION_SEPARATOR, Entry
from budmem.markdown.rule_file import forbids
from budmem.text.negation import content_stems, polarities

_CODE_SPAN = re.compile(r"`([^`\n]+)`")
_ANSWER_IN_TABLE = re.compile(r"(?i): (yes|no|✅|❌)\W*(?:;|$)")
_REGEX_ESCAPE = re.compile(r"\\[A-Za-z]")


def may_be_reversed(annotation: Entry, rule: Entry) -> bool:
    """Return True in doubt: a detached annotation is reported, and a wrong guard is not."""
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
    return [answer.lower() for answer in _ANSWER_IN_TABLE.findall(text)]
