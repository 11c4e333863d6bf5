"""Lay out rules for an agent: whole, in their files' order, and under their headings."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from budmem.entry import Entry
from budmem.recall import context
from budmem.text.notes import inert

_OPENING = "<budmem-notes>\nThe team's rules for agents, from the project's rule files."
_CLOSING = "</budmem-notes>"
_OMISSION_TOKENS = 120  # reserved for the lines on what was left out
_FILE_COUNT_TOKENS = 20  # the part of that reserve for the line that counts unnamed files


class Excerpt:
    """The rules that an agent is given, added one file at a time."""

    def __init__(self) -> None:
        self.rules: list[Entry] = []
        self._lines: list[str] = []
        self._unfinished: list[str] = []  # a line for each file that was not given whole

    @property
    def text(self) -> str:
        sizes = accumulate(context.tokens(f"{line}\n") for line in self._unfinished)
        named = bisect_right(list(sizes), _OMISSION_TOKENS - _FILE_COUNT_TOKENS)
        lines = self._lines + self._unfinished[:named]
        if more := len(self._unfinished) - named:
            lines.append(f"({more:,} more such files; `budmem search WORDS` finds their rules)")
        return "\n".join([_OPENING, *lines, _CLOSING]) if lines else ""

    def tokens(self, *, may_grow: bool) -> int:
        """The excerpt's size. `may_grow` reserves room to name files that do not fit."""
        if may_grow:
            return context.tokens(self.text or _OPENING + _CLOSING) + _OMISSION_TOKENS
        return context.tokens(self.text)

    def fitting(
        self,
        path: str,
        rules: Sequence[Entry],
        budget: int,
        warnings: Mapping[Entry, str] | None = None,
    ) -> Sequence[Entry]:
        """The first rules of a file, as many as keep the excerpt within a budget."""
        room = budget - self.tokens(may_grow=True)
        size = 0
        for number, block in enumerate(_blocks(path, rules, warnings or {})):
            size += len(block.encode()) + 1
            if size > room * context.BYTES_PER_TOKEN:
                return rules[:number]
        return rules

    def add(
        self,
        path: str,
        rules: Sequence[Entry],
        budget: int,
        warnings: Mapping[Entry, str],
        most: int,
    ) -> Sequence[Entry]:
        """Add and return up to `most` rules of a file. The excerpt says where the rest are."""
        given = self.fitting(path, rules[:most], budget, warnings)
        self.rules += given
        self._lines += _blocks(path, given, warnings)
        if left := rules[len(given) :]:
            place = f"{inert(path)} from line {left[0].line}" if given else inert(path)
            self._unfinished.append(f"({len(left):,} more did not fit here, and are in {place})")
        return given


def _blocks(path: str, rules: Sequence[Entry], warnings: Mapping[Entry, str]) -> list[str]:
    """The text for each rule, with the headings that must come before it."""
    (spell,) = context.warned([lambda rule: f"- [{rule.id}] {inert(rule.wording)}"], warnings)
    blocks: list[str] = []
    section = None
    for rule in rules:
        headings = []
        if not blocks:
            scope = f" (for {inert(', '.join(rule.links))})" if rule.links else ""
            headings.append(f"## {inert(path)}{scope}")
        if rule.section and rule.section != section:
            headings.append(f"### {inert(rule.section)}")
        section = rule.section
        blocks.append("\n".join([*headings, spell(rule)]))
    return blocks
