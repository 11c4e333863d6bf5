"""What other projects' learnings say about a text: its category, and whether it is for the whole
team.

It is a linear model over the default model's vectors. benchmarks/priors/fit.py makes the weights.
"""

from functools import cache
from pathlib import Path

import numpy as np

from budmem.entry import CATEGORIES, GENERAL
from budmem.recall.model import Embedding, Floats, unit

LABELS = (*CATEGORIES, GENERAL)
WEIGHTS = Path(__file__).with_suffix(".npy")


def leanings(embedding: Embedding) -> dict[str, float]:
    """About how much likelier each label is than usual, for an embedding by the default model."""
    return dict(zip(LABELS, (_weights() @ np.append(features(embedding), 1)).tolist(), strict=True))


def features(embedding: Embedding) -> Floats:
    """A text's pooled vector, then its first and mean token vectors with that direction removed.

    The pooled vector carries the text's subject, and the remainders carry its form.
    """
    subject = embedding.pooled
    tokens = np.array([embedding.tokens[0], embedding.tokens.mean(axis=0)])
    return np.concatenate([subject, *unit(tokens - np.outer(tokens @ subject, subject))])


@cache
def _weights() -> Floats:
    return np.asarray(np.load(WEIGHTS), np.float32)
