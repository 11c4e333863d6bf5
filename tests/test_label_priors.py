import numpy as np

from benchmarks.priors.fit import fit
from budmem import derived_labels
from budmem.recall.model import DEFAULT_MODEL, load, unit


def test_the_shipped_weights_are_those_that_the_examples_give():
    shipped, fitted = np.load(derived_labels.WEIGHTS).astype(np.float32), fit(load(DEFAULT_MODEL))
    # A quantised model's vectors differ a little from one processor to the next.
    assert (unit(shipped) * unit(fitted)).sum(axis=1).min() > 0.95
