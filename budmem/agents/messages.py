"""The learnings in one message, at a cost that is bounded however long the message is."""

from collections.abc import Sequence

from budmem.entry import Candidate

# Of a longer message, only the two ends are read. This many characters take about 0.15 s.
_MOST_READ = 250_000
_END = 20_000
_MOST_FROM_A_PROMPT = 50  # each is compared with the store while the user waits


def is_cut(words: str) -> bool:
    return len(words) > _MOST_READ


def find_learnings(words: str) -> list[Candidate]:
    """Find a message's learnings. Of a very long message, only the two ends are read.

    A learning that is marked at the far end is only offered, since it may lie within pasted text.
    """
    from budmem.learning import learnings

    if not is_cut(words):
        return learnings.find_learnings(words)
    start, end = words[:_END].rpartition("\n")[0], words[-_END:].partition("\n")[2]
    found = {each.text: each for each in learnings.find_learnings(start)}
    for each in learnings.find_learnings(end):
        found.setdefault(each.text, Candidate(each.text, "offer"))
    return list(found.values())


def first_learnings(found: Sequence[Candidate]) -> list[Candidate]:
    """Return as many learnings as a prompt's hook takes, those that the user marked first."""
    return sorted(found, key=lambda each: each.action != "save")[:_MOST_FROM_A_PROMPT]


def left_out(words: str, found: Sequence[Candidate]) -> list[str]:
    """What the user must know of a prompt that was not taken in whole."""
    said = []
    if is_cut(words):
        said.append(
            f"This prompt is over {_MOST_READ:,} characters, so only its two ends were read."
        )
    if len(found) > _MOST_FROM_A_PROMPT:
        said.append(
            f"Only {_MOST_FROM_A_PROMPT} of this prompt's {len(found):,} learnings were taken in."
            " `budmem flush` takes a longer list on standard input."
        )
    return said
