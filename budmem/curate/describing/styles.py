"""How a text spells its identifiers. That hints at a programming language, and so at a service."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

_STYLES = {
    "snake_case": r"[a-z]_[a-z]",
    "camelCase": r"\b[a-z]{1,30}[A-Z]",
    "PascalCase": r"\b[A-Z][a-z]{1,30}[A-Z]",
    "UPPER_CASE": r"[A-Z]_[A-Z]",
    "package.Name": r"[a-z]\.[A-Z]",
    "dotted.name": r"[a-z]\.[a-z]",
    "call()": r"\w\(",
    "scoped::name": r"::",
    "@annotation": r"@\w",
}
_EXTENSION = r"\w\.([a-z]{1,4})\b(?!\()"
_SMOOTHING = 2  # entries


def styles(text: str) -> set[str]:
    """The ways of spelling that a text uses, and its file extensions."""
    return {name for name, pattern in _STYLES.items() if re.search(pattern, text)} | set(re.findall(_EXTENSION, text))


def log_odds(used: set[str], examples: Mapping[str, Sequence[set[str]]]) -> dict[str, float]:
    """Naive Bayes: how much more often than the others each label's examples use some styles."""
    counts = {label: Counter(style for each in found for style in each & used) for label, found in examples.items()}
    everywhere, size = sum(counts.values(), Counter[str]()), sum(map(len, examples.values()))
    return {
        label: sum(
            math.log((counts[label][style] + _SMOOTHING) / (len(found) * count / size + _SMOOTHING))
            for style, count in everywhere.items()
        )
        for label, found in examples.items()
    }
