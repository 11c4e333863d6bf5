"""Merge three versions of a rule file that budmem has published to."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from budmem.markdown.merge.threeway import LineMerger, Merged, agree, choose
from budmem.markdown.published import SEAL_LINE, Item, lay_out, lists_in, read, with_rules


def merge_rule_file(base: str, ours: str, theirs: str, merge_lines: LineMerger) -> Merged:
    """Merge a rule file: budmem's lists rule by rule, and all else by line."""
    texts = (base, ours, theirs)
    old, mine, other = map(lists_in, texts)
    lists = {
        key: _merged_list(old.get(key, ""), mine[key], other[key])
        for key in mine.keys() & other.keys()
    }
    return merge_lines(*(with_rules(text, lists) for text in texts))


def _merged_list(base: str, ours: str, theirs: str) -> str:
    """What either side added stays, and what either removed goes."""
    if agree(base, ours, theirs):
        return choose(base, ours, theirs)
    titles, (old, mine, other) = zip(*map(read, (base, ours, theirs)), strict=True)
    my_keys, other_keys = _keys(mine), _keys(other)
    removed = set(_keys(old)) - (set(my_keys) & set(other_keys))
    merged: dict[tuple[str, str], Item] = {}
    for _, start, end, other_start, other_end in SequenceMatcher(
        None, my_keys, other_keys, False
    ).get_opcodes():
        # Sorted, so that the result is the same whichever branch is merged into which.
        runs = sorted(
            [mine[start:end], other[other_start:other_end]],
            key=lambda run: [each.text for each in run],
        )
        for run in runs:
            for key, item in zip(_keys(run), run, strict=True):
                if key not in removed and (key not in merged or SEAL_LINE.search(item.text)):
                    merged[key] = item
    return lay_out(choose(*titles), merged.values())


def _keys(items: Sequence[Item]) -> list[tuple[str, str]]:
    """A rule is the same with or without its seal, which earlier releases did not write."""
    return [(item.heading, SEAL_LINE.sub("", item.text).rstrip() or item.text) for item in items]
