"""What the entries of each category and service are like, so that a new text can be given the nearest."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from budmem.curate.similarity import tfidf
from budmem.recall.corpus import Corpus

Field = Literal["category", "services"]
_Vector = TypeVar("_Vector")
_Terms = dict[str, float]

# How many entries are read for one field, and at least for one of its labels. More would slow down every add.
_SAMPLE = 100
_LEAST_SAMPLE = 8
_MAX_LABELS = 50
# A label with this many entries counts half. Without it, a store's first few entries would decide everything.
_HALF_TRUST = 3
_READ = 1500  # characters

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


@dataclass(frozen=True)
class Fit:
    """How near a text is to a label's entries: `plain` as a cosine, and `distinct` apart from what all labels share."""

    plain: float
    distinct: float


class _Profiles(Generic[_Vector]):
    def __init__(
        self,
        examples: Mapping[str, Sequence[_Vector]],
        mean: Callable[[Sequence[_Vector]], _Vector],
        dot: Callable[[_Vector, _Vector], float],
    ) -> None:
        self._dot = dot
        self._centres = {label: mean(vectors) for label, vectors in examples.items() if vectors}
        self._trust = {label: len(vectors) / (len(vectors) + _HALF_TRUST) for label, vectors in examples.items()}
        if self._centres:
            self._middle = mean([vector for vectors in examples.values() for vector in vectors])
            self._square = dot(self._middle, self._middle)
            self._products = {label: (dot(c, c), dot(c, self._middle)) for label, c in self._centres.items()}

    def fits(self, vector: _Vector) -> dict[str, Fit]:
        """Cosines about the middle of all examples, from dot products alone so that sparse vectors stay sparse."""
        if not self._centres:
            return {}
        along = self._dot(vector, self._middle)
        reach = 1 - 2 * along + self._square
        fits = {}
        for label, centre in self._centres.items():
            (square, central), product = self._products[label], self._dot(vector, centre)
            spread = math.sqrt(max(1e-6, reach * (square - 2 * central + self._square)))
            distinct = (product - along - central + self._square) / spread
            fits[label] = Fit(product / math.sqrt(max(1e-6, square)), distinct * self._trust[label])
        return fits


def fits_by_terms(corpus: Corpus, field: Field, text: str) -> dict[str, Fit]:
    learnt = corpus.derived(_term_profiles)
    if field not in learnt:
        sample = corpus.derived(_samples)[field]
        entries = corpus.index.load(row for rows in sample.values() for row in rows)
        bags = {row: tfidf.bag(entry.text[:_READ]).tokens for row, entry in entries.items()}
        frequencies = Counter(term for tokens in bags.values() for term in tokens)
        weights = {term: 1 + math.log((1 + len(bags)) / (1 + count)) for term, count in frequencies.items()}
        examples = {label: [_weigh(bags[r], weights) for r in rows if r in bags] for label, rows in sample.items()}
        learnt[field] = _Profiles(examples, _mean, _dot), weights
    profiles, weights = learnt[field]
    return profiles.fits(_weigh(tfidf.bag(text[:_READ]).tokens, weights))


def fits_by_meaning(corpus: Corpus, field: Field, text: str) -> dict[str, Fit] | None:
    """None without a model, for a text that it cannot read, and while most entries have no vectors."""
    if (meaning := corpus.meaning) is None:
        return None
    from budmem.curate.similarity import likeness

    if not likeness.understands(meaning, text):
        return None
    sample, known = corpus.derived(_samples)[field], corpus.derived(_vectors)
    wanted = {row for rows in sample.values() for row in rows}
    known |= meaning.openings(wanted - known.keys())
    if 2 * len(wanted & known.keys()) <= len(wanted):
        return None
    examples = {label: [known[row] for row in rows if row in known] for label, rows in sample.items()}
    profiles: _Profiles[Any] = _Profiles(examples, lambda each: sum(each) / len(each), lambda a, b: float(a @ b))
    return profiles.fits(likeness.embed(meaning, text).pooled)


def odds_by_style(corpus: Corpus, text: str) -> dict[str, float]:
    """The log odds of each service, from how the text spells its identifiers."""
    used = styles(text[:_READ])
    return log_odds(used, corpus.derived(_service_styles)) if used else {}


def share(corpus: Corpus, field: Field, label: str) -> float:
    """How much of the store's use of a field goes to one label."""
    labels = corpus.derived(_labelled)[field]
    return len(labels.get(label, ())) / max(1, sum(map(len, labels.values())))


def _samples(corpus: Corpus) -> dict[Field, dict[str, list[int]]]:
    """Some rows for each label, spread evenly over the store."""
    return {field: _spread(labels) for field, labels in corpus.derived(_labelled).items()}


def _labelled(corpus: Corpus) -> dict[Field, defaultdict[str, list[int]]]:
    """The rows of each label, in lower case."""
    labelled: dict[Field, defaultdict[str, list[int]]] = {"category": defaultdict(list), "services": defaultdict(list)}
    query = """SELECT category, services, json_group_array(row) FROM entries
        WHERE NOT superseded AND origin != 'instructions' GROUP BY category, services"""
    for category, services, found in corpus.index.db.execute(query):
        rows = json.loads(found)
        for labels, column in zip(labelled.values(), (category, services), strict=True):
            for label in filter(None, column.split("\n")):
                labels[label] += rows
    return labelled


def _spread(labels: Mapping[str, list[int]]) -> dict[str, list[int]]:
    most = sorted(labels, key=lambda label: -len(labels[label]))[:_MAX_LABELS]
    each = max(_LEAST_SAMPLE, _SAMPLE // max(1, len(most)))
    return {label: sorted({labels[label][n * len(labels[label]) // each] for n in range(each)}) for label in most}


def _service_styles(corpus: Corpus) -> dict[str, list[set[str]]]:
    return {
        service: [styles(entry.text[:_READ]) for entry in corpus.index.load(rows).values()]
        for service, rows in corpus.derived(_samples)["services"].items()
    }


def _term_profiles(corpus: Corpus) -> dict[Field, tuple[_Profiles[_Terms], _Terms]]:
    return {}


def _vectors(corpus: Corpus) -> dict[int, Any]:
    return {}


def _weigh(tokens: Iterable[str], weights: _Terms) -> _Terms:
    unseen = 1 + math.log(1 + _SAMPLE)
    vector = {term: weights.get(term, unseen) for term in tokens}
    length = math.hypot(*vector.values())
    return {term: weight / length for term, weight in vector.items()}


def _mean(vectors: Sequence[_Terms]) -> _Terms:
    total: defaultdict[str, float] = defaultdict(float)
    for vector in vectors:
        for term, weight in vector.items():
            total[term] += weight / len(vectors)
    return dict(total)


def _dot(first: _Terms, second: _Terms) -> float:
    return sum(weight * second.get(term, 0.0) for term, weight in first.items())


def styles(text: str) -> set[str]:
    """How a text spells identifiers, and its file extensions. They hint at a language, and so at a service."""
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
