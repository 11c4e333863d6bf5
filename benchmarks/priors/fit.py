"""Fit the weights that budmem/derived_labels.py reads, and write them over the shipped ones.

    python benchmarks/priors/fit.py

examples.tsv holds learnings from many kinds of project, model-written and model-labelled. Each has
its category, and its reach: `general` if it is for the whole team, `service` if it belongs to one
part of a system.
"""

from pathlib import Path

import numpy as np
from sklearn.linear_model import Ridge

from budmem import derived_labels
from budmem.recall.model import DEFAULT_MODEL, Floats, Model, fetch

RIDGE = 4  # accuracy on other projects' learnings is level from 4 to 10, and lower at 1


def fit(model: Model) -> Floats:
    """A row for each label, with its intercept last."""
    rows = [
        line.split("\t")
        for line in Path(__file__).with_name("examples.tsv").read_text("utf-8").splitlines()[1:]
    ]
    features = [
        derived_labels.features(embedding)
        for embedding in model.embed([text for _, _, text in rows])
    ]
    targets = np.array(
        [[label in row[:2] for label in derived_labels.LABELS] for row in rows], np.float32
    )
    ridge = Ridge(RIDGE).fit(features, targets - targets.mean(axis=0))
    return np.column_stack([ridge.coef_, ridge.intercept_])


if __name__ == "__main__":
    np.save(derived_labels.WEIGHTS, fit(fetch(DEFAULT_MODEL)).astype(np.float16))
