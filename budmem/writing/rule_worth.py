"""Rank the rules of rule files by how much they would gain from cues and guards.

A rule's wording only orders and shortens the list. The agent that reads the list decides.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from budmem.entry import Entry
from budmem.text.terms import STOP_WORDS

_ABSOLUTE = re.compile(
    r"(?i)\b(?:never|always|must|do not|don['’]t|forbidden|banned|prohibited|not allowed"
    r"|mandatory|is required)\b"
)
_ADVICE = re.compile(
    r"(?i)\b(?:should|avoid|prefer|instead of|rather than|make sure|be sure|needs? to|ha(?:ve|s)"
    r" to)\b"
)
_VERBS = """
    add annotate apply ask assert assign avoid build bump call catch change check choose commit
    consider consolidate convert create declare define delete deprecate describe document edit
    enable ensure export expose extend extract fail fix follow format generate give group guard
    handle implement import include inherit inline install keep leave link list log maintain make
    mark match mock move name omit order pass pin place prefix preserve promote provide put raise
    read record refactor register regenerate reject remove rename replace require return reuse run
    scope set show skip sort specify split start store structure test treat update use validate
    verify wait wrap write
"""
# A verb gives an order where it opens a sentence, or follows a label or a condition.
_ORDER = re.compile(
    r"(?i)(?:^|[.:;,!] |\n"
    rf")[-*_ ]*(?:only |also |then )?(?:{'|'.join(_VERBS.split())}) (?!of\b|is\b)"
)
_CODE_BLOCK = re.compile(r"(?s)(```|~~~).*?(?:\1|\Z)")
_CODE_SPAN = re.compile(r"`[^`\n]+`")
_DEFINED_NAME = re.compile(r": `[^`\n]+` [-–—] ")
_ENGLISH_SHARE = 0.05  # of words such as "the" and "of". Even terse English lists have more.


def most_to_gain(rules: Sequence[Entry], unloaded_files: Collection[str]) -> list[Entry]:
    """The texts that are rules, those that a pattern could check first.

    `unloaded_files` are those that no client loads. Only cues bring their rules to an agent.
    """
    force = {rule: _force(rule) for rule in rules}
    foreign = _files_in_other_languages(rules)

    def gain(rule: Entry) -> int:
        names_code = bool(_CODE_SPAN.search(_prose(rule)))
        return force[rule] + (2 if names_code else 0) + (1 if rule.path in unloaded_files else 0)

    kept = [
        rule for rule in rules if force[rule] or (rule.path in foreign and _prose(rule).strip())
    ]
    return sorted(kept, key=gain, reverse=True)


def _force(rule: Entry) -> int:
    """3 for an absolute rule, 2 for advice, 1 for a plain order, and 0 for a description."""
    # In a list of names with their meanings, an order in the list's lead-in is not about each item.
    prose = _CODE_SPAN.sub("code", _DEFINED_NAME.split(_prose(rule), maxsplit=1)[-1])
    if _ABSOLUTE.search(prose):
        return 3
    if _ADVICE.search(prose):
        return 2
    return 1 if _ORDER.search(prose) else 0


def _prose(rule: Entry) -> str:
    return _CODE_BLOCK.sub("", rule.wording)


def _files_in_other_languages(rules: Sequence[Entry]) -> set[str]:
    """Return the files that are not in English, where wording cannot tell which are rules."""
    words_by_file = defaultdict[str, list[str]](list)
    for rule in rules:
        words_by_file[rule.path] += re.findall(
            r"[^\W\d_]{2,}", _CODE_SPAN.sub("", _prose(rule)).lower()
        )
    return {
        path
        for path, words in words_by_file.items()
        if sum(word in STOP_WORDS for word in words) < _ENGLISH_SHARE * len(words)
    }
