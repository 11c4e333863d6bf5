"""How near a text is to the entries that have each category or service."""

from collections import defaultdict

import numpy as np

from budmem.recall.corpus import Corpus
from budmem.recall.index import queries
from budmem.recall.model import Floats, unit

# Entries sampled for one field, and the fewest for one label. More would slow every add.
_SAMPLE = 100
_LEAST_SAMPLE = 8
_MAX_LABELS = 50
# A label with this many entries counts half, so that a store's first few do not decide everything.
_HALF_TRUST = 3


def fits(corpus: Corpus, field: str, vector: Floats) -> dict[str, float]:
    """A text's cosine with each label's centroid, after subtracting the mean of all entries."""
    sample, known = corpus.derived(_samples)[field], corpus.derived(_vectors)
    assert corpus.meaning
    known |= corpus.meaning.pooled({row for rows in sample.values() for row in rows} - known.keys())
    examples = {
        label: [known[row] for row in rows if row in known] for label, rows in sample.items()
    }
    examples = {label: vectors for label, vectors in examples.items() if vectors}
    if len(examples) < 2:
        return {}
    middle = np.mean([each for vectors in examples.values() for each in vectors], axis=0)
    found = {}
    for label, vectors in examples.items():
        cosine = float(unit(np.mean(vectors, axis=0) - middle) @ unit(vector - middle))
        found[label] = cosine * len(vectors) / (len(vectors) + _HALF_TRUST)
    return found


def _samples(corpus: Corpus) -> dict[str, dict[str, list[int]]]:
    """For each field, some rows of each of its labels, which are in lower case."""
    categories, services = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for category, names, rows in queries.rows_by_labels(corpus.index):
        for name in category:
            categories[name] += rows
        for name in names:
            services[name] += rows
    return {"category": _sample_evenly(categories), "services": _sample_evenly(services)}


def _sample_evenly(labels: dict[str, list[int]]) -> dict[str, list[int]]:
    """Rows of the most used labels, taken at even steps through the store."""
    most_used = sorted(labels, key=lambda label: -len(labels[label]))[:_MAX_LABELS]
    size = max(_LEAST_SAMPLE, _SAMPLE // max(1, len(most_used)))
    sample = {}
    for label in most_used:
        rows = labels[label]
        sample[label] = sorted({rows[step * len(rows) // size] for step in range(size)})
    return sample


def _vectors(corpus: Corpus) -> dict[int, Floats]:
    """A cache, which spares the texts of a batch from reading the same vectors again."""
    return {}
